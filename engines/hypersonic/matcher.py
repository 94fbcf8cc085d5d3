"""The matching kernels, with the room that they work in. One matcher serves one process."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.hypersonic import matching
from cepsim.engines.hypersonic.automaton import Chain, Query, State
from cepsim.engines.hypersonic.items import BINDINGS, LAST, LENGTH, ROW, WINDOW
from cepsim.engines.hypersonic.matching import Made, Pairs
from cepsim.events.kinds import Ints
from cepsim.kernels.bits import Bits, no_rows
from cepsim.kernels.matches import Matches
from cepsim.kernels.memory import empty
from cepsim.kernels.state import (
    NEEDS_SCRATCH,
    PARTIALS,
    VALUES,
    VARIABLE_BITS,
    Allowance,
    Found,
    Scratch,
    Workspace,
)
from cepsim.sim.settings import KERNEL_WORK

NO_EVENTS = np.empty((0, 2), np.int64)

_MOST_AT_ONCE = 1 << 14  # outputs, unless one partial match alone makes more


def events_of(query: Query, wanted: Bits, start: int, stop: int) -> Ints:
    """The wanted events at positions `start` up to `stop`."""
    events = np.empty((min(stop, len(query.row_at)) - start, 2), np.int64)
    return events[: matching.pick_events(wanted, query.row_at, start, events)]


def first_partials(chain: Chain, start: int, stop: int) -> Ints:
    """The partial matches that a chain's windows open with, at these positions."""
    openers, is_bound = (
        events_of(chain.query, chain.openers, start, stop),
        chain.opens_as is not None,
    )
    opens, positions = chain.query.windows.opens, openers[:, LAST]
    partials = np.zeros((len(openers), BINDINGS + is_bound), np.int64)
    partials[:, WINDOW], partials[:, LAST] = opens.searchsorted(positions), positions
    if chain.opens_as is not None:
        partials[:, LENGTH] = 1
        partials[:, BINDINGS] = openers[:, ROW] << VARIABLE_BITS | chain.opens_as
    return partials


class Outcome(NamedTuple):
    done: int  # how many of the partial matches it covers
    looping: Ints
    onward: Ints
    work: dict[str, int]


class Matcher:
    def __init__(self, query: Query, allowance: Allowance) -> None:
        self._query, self._allowance = query, allowance
        self._workspace = Workspace(query.plan, allowance)
        self._offered = no_rows(len(query.rows.cells))
        self._room, self._negating_room = 256, 1

    def compare(self, state: State, partials: Ints, events: Ints) -> Outcome:
        """Take as many partial matches through a state as there is room for; at least one."""
        query, program, width = self._query, self._query.plan.program, partials.shape[1]
        pairs = Pairs(partials, events, self._offered, query.windows.spans)
        scratch = self._scratch(width)
        while True:
            if state.following is None:
                made = self._made(width + 1)
                done = matching.extend(program, query.rows, state.step, pairs, scratch, made)
            else:
                made = self._made(width + self._negating_room)
                done = matching.negate(
                    program, query.rows, state.step, state.following, query.consumable, pairs,
                    scratch, made,
                )  # fmt: skip
            looping, onward, widest = made.counts.tolist()
            if done < len(partials):
                self._make_room(done, state.is_negation and onward < self._room)
            if done:
                work = dict(zip(KERNEL_WORK[:-1], scratch.partial.counts.tolist(), strict=False))
                kept = made.looping[:looping, :widest].copy(), made.onward[:onward, :widest].copy()
                return Outcome(done, *kept, work)

    def matches(self, candidates: Ints) -> Matches:
        plan, query = self._query.plan, self._query
        heads = empty(len(candidates), VALUES + 2 * len(plan.values))
        bindings = empty(int(candidates[:, LENGTH].sum()))
        self._allowance.spend(heads.nbytes + bindings.nbytes, plan.name)
        matching.as_matches(
            plan.program, query.rows, query.windows.opens, candidates,
            self._scratch(candidates.shape[1]), Found(heads, bindings, np.zeros(2, np.int64)),
        )  # fmt: skip
        return Matches(heads, bindings)

    def _scratch(self, width: int) -> Scratch:
        while len(self._workspace.scratch.partial.path) < width:
            self._workspace.recover(NEEDS_SCRATCH)
        self._workspace.scratch.partial.counts[: PARTIALS + 1] = 0
        return self._workspace.scratch

    def _made(self, width: int) -> Made:
        if 16 * self._room * width > max(self._allowance.left, 1 << 24):
            raise self._allowance.exceeded(self._query.plan.name, "partial matches")
        return Made(empty(self._room, width), empty(self._room, width), np.zeros(3, np.int64))

    def _make_room(self, done: int, for_negating: bool) -> None:
        self._allowance.check()
        if for_negating:
            self._negating_room *= 2
        elif done == 0 or self._room < _MOST_AT_ONCE:
            self._room *= 4
