"""Algorithm 2 on a CPU: at each terminator, build its sequences column by column."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.cdp.columns import Columns
from cepsim.engines.cdp.search import (
    COUNTS,
    LOOKUPS,
    Rule,
    Span,
    consume,
    folded,
    is_negated,
    locate,
    next_qualifying,
    partial_for,
    passes_filters,
    row_of,
    write_match,
)
from cepsim.engines.cdp.shape import TERMINATORS, Batch
from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.jit import hot_kernel, inlined, int64, part
from cepsim.kernels.memory import empty
from cepsim.kernels.rule import aggregate_value
from cepsim.kernels.state import (
    CONDITIONS,
    DONE,
    HALTED,
    MATCHES,
    NEEDS_OUTPUT,
    PARTIALS,
    VISITS,
    Allowance,
    Partial,
)
from cepsim.query.plan import EACH, LAST, RULE_FILTERS, RULE_NEGATIONS, RULE_OUTPUT_AGGREGATES
from cepsim.sim.settings import Costs

_PRICED = {
    "visit": VISITS, "condition": CONDITIONS, "partial": PARTIALS, "match": MATCHES,
    "lookup": LOOKUPS,
}  # fmt: skip


class Ledger(NamedTuple):
    """A batch's matches, and its work. An event's work enters once that event is finished."""

    found: Ints  # [match, cell]
    spent_ns: Floats  # for each match, the cost of the batch up to it
    work: Ints  # `work[MATCHES]` is how much of `found` is filled
    prices_ns: Floats
    halt: Ints


@part
def select(rule: Rule, partial: Partial, step: int, span: Span, tried: int) -> int:
    """Bind a step's next event. Returns how many candidates are then dealt with, or else -1."""
    policy = rule.program.steps[step].policy
    first, stride = (span.size - 1 - tried, -1) if policy == LAST else (tried, 1)
    rank = next_qualifying(rule, partial, step, span, first, stride)
    if rank < 0:
        return -1
    return rank + 1 if policy == EACH else span.size


@part
def generate(rule: Rule, partial: Partial, ledger: Ledger) -> int:
    """Compute a sequence's aggregates, and keep it as a match if its filters let it through."""
    entries = rule.program.entries
    for step in range(entries[RULE_FILTERS] + 1, entries[RULE_NEGATIONS] + 1):
        if step == entries[RULE_OUTPUT_AGGREGATES] and not passes_filters(rule, partial):
            return DONE
        if step < entries[RULE_NEGATIONS]:
            total = folded(rule, partial, step, locate(rule, partial, step), int64(0), int64(1))
            register = partial.registers[step - entries[RULE_FILTERS] - 1]
            register[0], register[1] = aggregate_value(rule.program.steps[step], total)
    match = ledger.work[MATCHES] + partial.counts[MATCHES]
    if match == len(ledger.found):
        return NEEDS_OUTPUT
    write_match(rule, partial, ledger.found[match])
    return DONE


@inlined
def finish_event(rule: Rule, partial: Partial, ledger: Ledger) -> None:
    """Consume what its matches take, and book its work."""
    first = ledger.work[MATCHES]
    stop, spent = first + partial.counts[MATCHES], 0.0
    if rule.consumes:
        for match in range(first, stop):
            consume(rule, partial, ledger.found[match])
    for kind in range(COUNTS):
        ledger.work[kind] += partial.counts[kind]
        spent += ledger.work[kind] * ledger.prices_ns[kind]
        partial.counts[kind] = 0
    for match in range(first, stop):
        ledger.spent_ns[match] = spent


@hot_kernel
def compute_sequences(
    rule: Rule, partial: Partial, stack: Ints, first: int, stop: int, ledger: Ledger
) -> tuple[int, int]:
    """Returns a status and the first unfinished terminator. Going depth first does the same work
    as going a column at a time, with no lists of partial sequences."""
    steps = rule.program.entries[RULE_FILTERS]
    for terminator in range(first, stop):
        step = int64(0)
        partial.bound[0] = row_of(rule, int64(TERMINATORS), terminator)
        is_bound = not is_negated(rule, partial, step)
        while not ledger.halt[0]:
            partial.counts[PARTIALS] += is_bound
            if is_bound and step + 1 < steps:
                step += 1
                frame = stack[step]
                frame[0], frame[1], frame[2], frame[3] = locate(rule, partial, step)
                frame[4] = 0
            elif not is_bound:
                step -= 1
            elif generate(rule, partial, ledger) != DONE:
                return NEEDS_OUTPUT, terminator
            if step <= 0:
                break
            frame = stack[step]
            span = Span(frame[0], frame[1], frame[2], frame[3])
            frame[4] = select(rule, partial, step, span, frame[4]) if frame[4] < span.size else -1
            is_bound = frame[4] >= 0
        if ledger.halt[0]:
            return HALTED, terminator
        finish_event(rule, partial, ledger)
    return DONE, stop


class Detected(NamedTuple):
    found: Ints
    spent_ns: Floats
    work: dict[str, int]


class CpuRule:
    """One rule on one core."""

    def __init__(self, columns: Columns, costs: Costs, allowance: Allowance) -> None:
        self.columns, self.shape, self.allowance = columns, columns.shape, allowance
        self.rule, self.partial = columns.rule(), partial_for(self.shape)
        self._stack = np.zeros((self.shape.steps, len(Span._fields) + 1), np.int64)
        prices_ns = np.zeros(COUNTS)
        prices_ns[list(_PRICED.values())] = [costs.of({kind: 1}) for kind in _PRICED]
        found, work = empty(4, self.shape.found_width), np.zeros(COUNTS, np.int64)
        self.ledger = Ledger(found, np.empty(4), work, prices_ns, allowance.halt)

    def detect(self, batch: Batch) -> Detected:
        self.ledger.work[:] = 0
        todo = self._items(batch)
        done = todo.start
        while done < todo.stop:
            self.partial.counts[:] = 0
            status, done = self._run(done, todo.stop)
            self.allowance.check()
            if status == NEEDS_OUTPUT:
                self._grow_output()
        work = self.ledger.work.tolist()
        found, spent_ns = self.ledger.found[: work[MATCHES]], self.ledger.spent_ns[: work[MATCHES]]
        self.allowance.spend(found.nbytes, self.shape.query.name)
        return Detected(found, spent_ns, {kind: work[at] for kind, at in _PRICED.items()})

    def state_bytes(self, position: int) -> int:
        """What it holds beside the columns, for the events from `position` on."""
        return 0

    def _items(self, batch: Batch) -> range:
        return self.columns.terminators(batch)

    def _run(self, first: int, stop: int) -> tuple[int, int]:
        return compute_sequences(self.rule, self.partial, self._stack, first, stop, self.ledger)

    def _grow_output(self) -> None:
        old = self.ledger
        size = min(4 * len(old.found), self.allowance.left // old.found[0].nbytes)
        if size <= len(old.found):
            raise self.allowance.exceeded(self.shape.query.name)
        self.ledger = old._replace(found=empty(size, old.found.shape[1]), spent_ns=np.empty(size))
        kept = old.work[MATCHES]
        self.ledger.found[:kept], self.ledger.spent_ns[:kept] = (
            old.found[:kept],
            old.spent_ns[:kept],
        )
