"""Algorithm 1: each event duplicates and advances the automata that wait for it."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.cdp.columns import Columns
from cepsim.engines.cdp.rings import BASE, HEAD, MASK, TAIL, Rings
from cepsim.engines.cdp.search import Rule, is_consumed, is_negated, locate
from cepsim.engines.cdp.sequences import CpuRule, Ledger, finish_event, generate, select
from cepsim.engines.cdp.shape import Batch
from cepsim.engines.cdp.transitions import Model, model_of
from cepsim.events.kinds import Ints
from cepsim.kernels.edges import earliest_clock
from cepsim.kernels.jit import hot_kernel, inlined, int64
from cepsim.kernels.qualify import passes
from cepsim.kernels.state import (
    CONDITIONS,
    DONE,
    HALTED,
    NEEDS_SCRATCH,
    PARTIALS,
    VISITS,
    Allowance,
    Partial,
)
from cepsim.query.plan import CLOCK, EACH, POSITION
from cepsim.sim.settings import Costs


class States(NamedTuple):
    """The automata in each state, in the order that they entered it (section 5.1)."""

    automata: Ints  # [automaton, step]: the rows of its events
    rings: Ints


@inlined
def _slot(states: States, step: int, number: int) -> np.uint64:
    return np.uint64(states.rings[step, BASE] + (number & states.rings[step, MASK]))


@inlined
def has_expired(rule: Rule, row: int, clock: int, span: int) -> bool:
    return rule.rows.cells[np.uint64(row), CLOCK] < earliest_clock(clock, span)


@inlined
def _satisfies_parameters(
    rule: Rule, model: Model, partial: Partial, automaton: Ints, step: int, row: int
) -> bool:
    cells, transition = rule.rows.cells, model.transitions[step]
    for join in range(int64(transition.joins_from), transition.joins_to):
        partial.counts[CONDITIONS] += 1
        own = cells[np.uint64(row), model.joins[join, 0]]
        other = cells[np.uint64(automaton[model.joins[join, 1]]), model.joins[join, 2]]
        if own != other or own == rule.rows.null:
            return False
    for earlier in range(step + 1, len(automaton)):
        partial.bound[earlier] = automaton[earlier]
    for test in range(int64(transition.tests_from), transition.tests_to):
        at, tried = model.tests[test, 0], partial.bound[model.tests[test, 1]]
        if not passes(rule.program, rule.rows, partial, at, at + 1, tried):
            return False
    return True


@inlined
def _is_selected(rule: Rule, partial: Partial, steps: int) -> bool:
    """An automaton knows nothing of the events that it passed over, so the columns are asked."""
    for step in range(steps):
        row = partial.bound[step]
        if step == 0 or rule.program.steps[step].policy == EACH:
            is_selected = not (is_consumed(rule, row) or is_negated(rule, partial, step))
        else:
            is_selected = select(rule, partial, step, locate(rule, partial, step), int64(0)) >= 0
            is_selected, partial.bound[step] = is_selected and partial.bound[step] == row, row
        if not is_selected:
            return False
    return True


@inlined
def _enter(rule: Rule, states: States, partial: Partial, step: int, ledger: Ledger) -> int:
    """The automaton in hand enters a state."""
    partial.counts[PARTIALS] += 1
    steps = len(states.rings)
    if step == 0:
        return generate(rule, partial, ledger) if _is_selected(rule, partial, steps) else DONE
    ring = states.rings[step]
    if ring[TAIL] - ring[HEAD] > ring[MASK]:
        return NEEDS_SCRATCH
    duplicate = states.automata[_slot(states, step, ring[TAIL])]
    for earlier in range(step, steps):
        duplicate[earlier] = partial.bound[earlier]
    ring[TAIL] += 1
    return DONE


@inlined
def _delete_expired(rule: Rule, states: States, step: int, clock: int) -> None:
    """A state's automata are in order of age, so the expired ones are at its head."""
    ring = states.rings[step]
    while ring[HEAD] < ring[TAIL] and has_expired(
        rule, states.automata[_slot(states, step, ring[HEAD]), step], clock, rule.links[step].span
    ):
        ring[HEAD] += 1


@inlined
def _skip_other_keys(
    rule: Rule, model: Model, states: States, partial: Partial, step: int, number: int
) -> int:
    """Most automata fail on their first parameter, so that test has a short loop of its own."""
    join, ring = model.joins[model.transitions[step].joins_from], states.rings[step + 1]
    cells, automata, start = rule.rows.cells, states.automata, number
    head, base, mask = ring[HEAD], ring[BASE], ring[MASK]
    wanted = cells[partial.bound[step], join[0]]
    held, column = np.uint64(join[1]), np.uint64(join[2])
    while number >= head:
        if cells[np.uint64(automata[np.uint64(base + (number & mask)), held]), column] == wanted:
            break
        number -= 1
    partial.counts[VISITS] += start - number
    partial.counts[CONDITIONS] += start - number
    return number


@inlined
def _next_to_advance(
    rule: Rule, model: Model, states: States, partial: Partial, step: int, number: int, only: int
) -> int:
    """Going back from `number`, the first automaton that the new event advances; or else -1.

    If `only` is a row, the search ends at an automaton whose latest event is another.
    """
    row, transition = partial.bound[step], model.transitions[step]
    while True:
        if only < 0 and transition.joins_to > transition.joins_from:
            number = _skip_other_keys(rule, model, states, partial, step, number)
        if number < states.rings[step + 1, HEAD]:
            return -1
        automaton = states.automata[_slot(states, step + 1, number)]
        partial.counts[VISITS] += 1
        if only >= 0 and automaton[step + 1] != only:
            return -1
        is_too_old = has_expired(rule, automaton[-1], rule.rows.cells[row, CLOCK], model.reach)
        if not is_too_old and _satisfies_parameters(rule, model, partial, automaton, step, row):
            return number
        number -= 1


@hot_kernel
def advance_automata(
    rule: Rule, model: Model, states: States, partial: Partial, arrivals: Ints, ledger: Ledger
) -> tuple[int, int]:
    """`arrivals` are pairs of a step and a row. Returns a status, and how many are finished."""
    for done in range(len(arrivals)):
        step, only = arrivals[done, 0], int64(-1)
        partial.bound[step] = arrivals[done, 1]
        is_first, tail = step + 1 == len(states.rings), states.rings[step, TAIL]
        number = 1
        if not is_first:
            _delete_expired(rule, states, step + 1, rule.rows.cells[partial.bound[step], CLOCK])
            number = states.rings[step + 1, TAIL]
        while number > 0:
            number -= 1
            if not is_first:
                number = _next_to_advance(rule, model, states, partial, step, number, only)
            if number < 0:
                break
            status = HALTED if ledger.halt[0] else _enter(rule, states, partial, step, ledger)
            if status != DONE:
                states.rings[step, TAIL] = tail
                return status, done
            if model.transitions[step].stops_early:
                only = partial.bound[step + 1]
        finish_event(rule, partial, ledger)
    return DONE, len(arrivals)


@hot_kernel
def _sweep(rule: Rule, states: States, clock: int) -> None:
    """Automata also expire where no event comes to find them so."""
    for step in range(1, len(states.rings)):
        _delete_expired(rule, states, step, clock)


class AipRule(CpuRule):
    def __init__(self, columns: Columns, costs: Costs, allowance: Allowance) -> None:
        super().__init__(columns, costs, allowance)
        steps = self.shape.steps
        self.model, self.rings = model_of(self.shape), Rings(np, steps, steps)
        of_steps = self.shape.links["column"][:steps]
        rows = [columns.table[c, BASE] + np.arange(len(columns.positions[c])) for c in of_steps]
        pairs = np.column_stack([np.repeat(range(steps), list(map(len, rows))), np.hstack(rows)])
        positions = columns.cells[pairs[:, 1], POSITION]
        # An event tries later states first, so that it never follows itself.
        order = np.argsort(positions, kind="stable")
        self._arrivals, self._positions = pairs[order], positions[order]

    def state_bytes(self, position: int) -> int:
        _sweep(self.rule, self._states(), self.shape.clock(position))
        return self.rings.live() * 8 * self.shape.steps

    def _states(self) -> States:
        return States(self.rings.cells, self.rings.table)

    def _items(self, batch: Batch) -> range:
        return range(*self._positions.searchsorted([batch.start, batch.stop]).tolist())

    def _run(self, first: int, stop: int) -> tuple[int, int]:
        status, done = advance_automata(
            self.rule, self.model, self._states(), self.partial, self._arrivals[first:stop],
            self.ledger,
        )  # fmt: skip
        if status == NEEDS_SCRATCH:
            step, capacities = self._arrivals[first + done, 0], self.rings.table[:, MASK] + 1
            more_bytes = int(capacities[step]) * 8 * self.shape.steps
            self.allowance.spend(more_bytes, self.shape.query.name, "automata")
            capacities[step] *= 2
            self.rings.grow(capacities.tolist())
        return status, first + done
