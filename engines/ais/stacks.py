"""The active instance stacks (AIS): one for each step and key, sorted in stream order.

An instance's RIP is the index of the most recent instance before it in the previous step's stack.
Purging only raises a stack's bottom, so a RIP below the bottom means that there is none.
"""

from typing import NamedTuple

import numpy as np

from cepsim.engines.ais.automaton import Automaton
from cepsim.engines.ais.meter import (
    APPENDED,
    PUSHES,
    REPAIRED,
    RIP_REPAIRS,
    SEARCH_STEPS,
    SHIFTS,
    SORTED_IN,
    Meter,
)
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.kernels.bits import member_count
from cepsim.kernels.gather import Indexes
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.memory import empty
from cepsim.kernels.state import Rows
from cepsim.query.plan import record

# A stack holds instances `bottom` up to `top`. Those below `divider` are known to be outdated.
STACK = record(bottom=np.int64, divider=np.int64, top=np.int64)

# `Stacks.totals`
CLOCK, INSTANCES = range(2)


class Stacks(NamedTuple):
    bounds: np.ndarray  # [group, step] STACK
    row: Ints  # by instance; within a group, rows order like `(ts, id)`
    ts: Ints
    rip: Ints
    ais_clock: Ints  # by group: the latest row in any of its stacks
    totals: Ints


class Arrival(NamedTuple):
    """An event at one of the steps that it qualifies for."""

    group: int
    step: int
    row: int
    ts: int


def room_bytes(automaton: Automaton, rows: Rows, groups: int, in_order: bool) -> int:
    """What `empty_stacks` allocates."""
    instances = sum(member_count(rows.lanes[lane]) for lane in automaton.lanes)
    return 3 * 8 * instances * (2 - in_order) + STACK.itemsize * groups * len(automaton.lanes)


def empty_stacks(automaton: Automaton, rows: Rows, starts: Indexes, in_order: bool) -> Stacks:
    """Each stack gets room for all that it will ever take, so that none has to move. Unless the
    events come `in_order`, it gets as much again below its bottom."""
    bounds, total = np.empty((len(starts) - 1, len(automaton.lanes)), STACK), 0
    for step, lane in enumerate(automaton.lanes):
        below = _members_below(rows.lanes[lane], starts)
        for field in ("bottom", "divider", "top"):
            bounds[field][:, step] = total + below[:-1] + below[1:] * (not in_order)
        total += int(below[-1]) * (2 - in_order)
    row, ts, rip = empty(3, total)
    return Stacks(bounds, row, ts, rip, np.full(len(bounds), -1), np.array([INT_MIN, 0]))


def _members_below(lane: np.ndarray, rows: Indexes) -> Ints:
    counts, words = np.bitwise_count(lane).astype(np.int64), rows >> 6
    from_row_on = np.bitwise_count(lane[words] >> (rows & 63))
    return np.cumsum(counts)[words] - from_row_on


@inlined
def first_above(values: Ints, start: int, stop: int, limit: int, counts: Ints, kind: int) -> int:
    """A binary search in a stack's rows or times. Its steps are counted as `kind`."""
    while start < stop:
        counts[kind] += 1
        middle = (start + stop) >> 1
        if values[np.uint64(middle)] > limit:
            stop = middle
        else:
            start = middle + 1
    return start


@inlined
def is_in_order(stacks: Stacks, arrival: Arrival) -> bool:
    """The AIS_CLOCK test. It compares ids too, since a tie in `ts` can be out of order."""
    return arrival.row > stacks.ais_clock[np.uint64(arrival.group)]


@inlined
def append(automaton: Automaton, stacks: Stacks, arrival: Arrival, meter: Meter) -> int:
    """Append semantics, for an event that follows all the others. Returns its instance."""
    group, step = np.uint64(arrival.group), arrival.step
    stack = stacks.bounds[group, step]
    at, stack.top = stack.top, stack.top + 1
    rip = stacks.bounds[group, step - 1].top - 1 if 0 < step < automaton.length else -1
    _write(stacks, at, arrival, rip, meter)
    meter.tallies[APPENDED] += 1
    return at


@inlined
def insert(automaton: Automaton, stacks: Stacks, arrival: Arrival, meter: Meter) -> int:
    """Sort semantics: place an event, set its RIP, and repair others'. Returns its instance."""
    group, step, rip = np.uint64(arrival.group), arrival.step, -1
    stack = stacks.bounds[group, step]
    at = _first_after(stacks, stack, arrival.row, meter)
    meter.work[SHIFTS] += stack.top - at
    # The modelled stack always moves its later instances up. To move the earlier ones down leaves
    # the same stack, and spares the simulator quadratic time on a stream that runs backwards.
    downwards = stack.top - at > at - stack.bottom
    if downwards:
        _lower(stacks, stack.bottom, at)
        stack.bottom, stack.divider = stack.bottom - 1, stack.divider - (at >= stack.divider)
        at -= 1
    else:
        _raise(stacks, at, stack.top)
        stack.top, stack.divider = stack.top + 1, stack.divider + (at < stack.divider)
    if 0 < step < automaton.length:
        rip = _first_after(stacks, stacks.bounds[group, step - 1], arrival.row - 1, meter) - 1
    _write(stacks, at, arrival, rip, meter)
    if step + 1 < automaton.length:
        repair_rips(stacks, stacks.bounds[group, step + 1], arrival.row, downwards, meter)
    meter.tallies[SORTED_IN] += 1
    return at


@inlined
def _lower(stacks: Stacks, start: int, stop: int) -> None:
    for field in (stacks.row, stacks.ts, stacks.rip):
        moved = field[start - 1 : stop]
        for index in range(stop - start):
            moved[np.uint64(index)] = moved[np.uint64(index + 1)]


@inlined
def _raise(stacks: Stacks, start: int, stop: int) -> None:
    for field in (stacks.row, stacks.ts, stacks.rip):
        moved = field[start : stop + 1]
        for index in range(stop - start, 0, -1):
            moved[np.uint64(index)] = moved[np.uint64(index - 1)]


@inlined
def repair_rips(
    stacks: Stacks, following: np.record, row: int, downwards: bool, meter: Meter
) -> None:
    """Each later instance now points at the new event, or at one that this has moved up."""
    first = _first_after(stacks, following, row, meter)
    start, stop, change = (following.bottom, first, -1) if downwards else (first, following.top, 1)
    for index in range(start, stop):
        stacks.rip[np.uint64(index)] += change
    meter.work[RIP_REPAIRS] += following.top - first
    meter.tallies[REPAIRED] += following.top - first


@inlined
def _first_after(stacks: Stacks, stack: np.record, row: int, meter: Meter) -> int:
    return first_above(stacks.row, stack.bottom, stack.top, row, meter.work, int64(SEARCH_STEPS))


@inlined
def _write(stacks: Stacks, at: int, arrival: Arrival, rip: int, meter: Meter) -> None:
    index = np.uint64(at)
    stacks.row[index], stacks.ts[index], stacks.rip[index] = arrival.row, arrival.ts, rip
    stacks.totals[INSTANCES] += 1
    meter.work[PUSHES] += 1
