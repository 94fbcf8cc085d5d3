"""Sequence construction: the sequences that contain one new instance, and no others.

From the instance it goes back along the RIPs to the first step, and then forward to the last.
"""

import numpy as np

from cepsim.engines.ais.automaton import Automaton
from cepsim.engines.ais.meter import OUTDATED, Meter
from cepsim.engines.ais.negation import is_negated
from cepsim.engines.ais.stacks import CLOCK, Arrival, Stacks, first_above
from cepsim.events.kinds import Ints
from cepsim.kernels.edges import earliest_clock, latest_clock
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.qualify import passes
from cepsim.kernels.state import (
    CANDIDATES,
    DONE,
    HALTED,
    NEEDS_SCRATCH,
    PARTIALS,
    VISITS,
    Partial,
    Rows,
    Scratch,
)
from cepsim.query import plan as p

# The search's place in one step's stack: instances `next` up to `stop` are still to be tried.
# None below `floor` can be in a sequence with the new instance.
PLACE = p.record(floor=np.int64, next=np.int64, stop=np.int64)


@inlined
def is_outdated(ts: int, clock: int, span: int) -> bool:
    """Only an event that arrives out of order can still make a sequence with it."""
    return clock - ts > span


@inlined
def _has_predecessors(stacks: Stacks, arrival: Arrival, at: int, counts: Ints) -> bool:
    for step in range(arrival.step - 1, -1, -1):
        at = stacks.rip[np.uint64(at)]
        counts[VISITS] += 1
        if at < stacks.bounds[np.uint64(arrival.group), step].bottom:
            return False
    return True


@inlined
def _earliest_end(
    automaton: Automaton,
    stacks: Stacks,
    arrival: Arrival,
    at: int,
    places: np.ndarray,
    counts: Ints,
) -> int:
    """Set the later steps' floors. Returns the first instance that can end a sequence, or -1."""
    for step in range(arrival.step + 1, automaton.length):
        stack, row = stacks.bounds[np.uint64(arrival.group), step], stacks.row[np.uint64(at)]
        at = first_above(stacks.row, stack.bottom, stack.top, row, counts, int64(VISITS))
        if at == stack.top:
            return -1
        places[step].floor = at
    return at


@inlined
def _first_in_reach(
    automaton: Automaton, stacks: Stacks, stack: np.record, end_ts: int, meter: Meter, counts: Ints
) -> int:
    """AIS partition. A sequence that ends at CLOCK needs only a stack's up-to-date part."""
    clock = stacks.totals[CLOCK]
    while stack.divider < stack.top and is_outdated(
        stacks.ts[np.uint64(stack.divider)], clock, automaton.span
    ):
        stack.divider += 1
        meter.tallies[OUTDATED] += 1
        meter.work[VISITS] += 1  # not the attempt's, since a second one would not do this again
    if end_ts == clock:
        return stack.divider
    too_old = earliest_clock(end_ts, automaton.span) - 1
    return first_above(stacks.ts, stack.bottom, stack.divider, too_old, counts, int64(VISITS))


@inlined
def _set_earlier_floors(
    automaton: Automaton,
    stacks: Stacks,
    arrival: Arrival,
    end_ts: int,
    places: np.ndarray,
    meter: Meter,
    counts: Ints,
) -> None:
    for step in range(arrival.step):
        stack = stacks.bounds[np.uint64(arrival.group), step]
        floor = stack.bottom
        if automaton.optimisations.stack_partition:
            floor = _first_in_reach(automaton, stacks, stack, end_ts, meter, counts)
        # Instances with nothing left before them would be dead ends.
        while step and floor < stack.top and stacks.rip[np.uint64(floor)] < places[step - 1].floor:
            floor += 1
            counts[VISITS] += 1
        places[step].floor = floor


@inlined
def _set_later_stops(
    stacks: Stacks, arrival: Arrival, deadline: int, places: np.ndarray, counts: Ints
) -> None:
    """Once the first event fixes the window, leave out the instances that nothing in it follows."""
    last = len(places) - 1
    top = stacks.bounds[np.uint64(arrival.group), last].top
    stop = first_above(stacks.ts, places[last].floor, top, deadline, counts, int64(VISITS))
    for step in range(last, arrival.step, -1):
        places[step].stop, stop = stop, stacks.rip[np.uint64(stop - 1)] + 1
        counts[VISITS] += 1


@inlined
def _passes_checks(
    program: p.Program, automaton: Automaton, rows: Rows, partial: Partial, step: int, start: int
) -> bool:
    """The conditions that binding `step` completes, in a search that started at step `start`."""
    entry = np.uint64(step if step <= start else automaton.length + step)
    for index in range(automaton.checks_from[entry], automaton.checks_from[entry + np.uint64(1)]):
        check = automaton.checks[np.uint64(index)]
        if check.owner <= max(step, start) and not passes(
            program, rows, partial, check.test, check.test + 1, partial.bound[check.owner]
        ):
            return False
    return True


@inlined
def _enter(
    stacks: Stacks, arrival: Arrival, step: int, at: int, places: np.ndarray, partial: Partial
) -> None:
    """Start on a step's stack. `at` is the instance that was bound last."""
    place = places[np.uint64(step)]
    if step < arrival.step:
        place.next, place.stop = place.floor, stacks.rip[np.uint64(at)] + 1
    else:
        row, counts = partial.bound[step - 1], partial.counts
        place.next = first_above(stacks.row, place.floor, place.stop, row, counts, int64(VISITS))


@inlined
def _step_at(depth: int, start: int) -> int:
    return start - depth if depth <= start else depth


@inlined
def _search(
    program: p.Program,
    automaton: Automaton,
    rows: Rows,
    stacks: Stacks,
    arrival: Arrival,
    end_ts: int,
    places: np.ndarray,
    scratch: Scratch,
) -> int:
    partial, length, depth = scratch.partial, automaton.length, 0
    counts, deadline = partial.counts, end_ts
    while depth >= 0:
        step = _step_at(depth, arrival.step)
        place = places[np.uint64(step)]
        at = place.next
        if at >= place.stop:
            if scratch.halt[0]:
                return HALTED
            depth -= 1
            continue
        place.next, partial.bound[np.uint64(step)] = at + 1, stacks.row[np.uint64(at)]
        counts[VISITS] += 1
        if step == 0:
            deadline = latest_clock(stacks.ts[np.uint64(at)], automaton.span)
            if deadline < end_ts:
                continue
        if not _passes_checks(program, automaton, rows, partial, step, arrival.step):
            continue
        counts[PARTIALS] += 1
        if step == 0 and depth + 1 < length:
            _set_later_stops(stacks, arrival, deadline, places, counts)
        if depth + 1 < length:
            depth += 1
            _enter(stacks, arrival, _step_at(depth, arrival.step), at, places, partial)
        elif not is_negated(program, automaton, rows, stacks, arrival.group, partial):
            if counts[CANDIDATES] + length > len(scratch.candidates):
                return NEEDS_SCRATCH
            for each in range(length):
                scratch.candidates[np.uint64(counts[CANDIDATES] + each)] = partial.bound[each]
            counts[CANDIDATES] += length
    return DONE


@inlined
def construct(
    program: p.Program,
    automaton: Automaton,
    rows: Rows,
    stacks: Stacks,
    arrival: Arrival,
    at: int,
    places: np.ndarray,
    meter: Meter,
    scratch: Scratch,
) -> int:
    """Leave the sequences with instance `at` in `scratch.candidates`, a row for each step."""
    counts = scratch.partial.counts
    counts[CANDIDATES] = 0
    if not _has_predecessors(stacks, arrival, at, counts):
        return DONE
    end = _earliest_end(automaton, stacks, arrival, at, places, counts)
    if end < 0 or stacks.ts[np.uint64(end)] > latest_clock(arrival.ts, automaton.span):
        return DONE
    end_ts = stacks.ts[np.uint64(end)]
    _set_earlier_floors(automaton, stacks, arrival, end_ts, places, meter, counts)
    places[arrival.step].next, places[arrival.step].stop = at, at + 1
    return _search(program, automaton, rows, stacks, arrival, end_ts, places, scratch)
