"""Advance one window of a PATTERN query over a range of rows.

The search is depth first. A partial match that runs out of rows is *parked*: written as a record
of step, events held, length and bindings. A window's whole state is those records, so it can be
copied, moved to another core, and resumed. Given all its rows at once, a window parks nothing.
"""

from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.bits import Bits, first_in_both, last_in_both
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.qualify import first_qualifying, passes
from cepsim.kernels.state import (
    CANDIDATES,
    DONE,
    HALTED,
    HORIZON,
    NEEDS_SCRATCH,
    PARKED,
    PARTIALS,
    REBOUND,
    TALLY_HEAD,
    TALLY_LEFT,
    VARIABLE_BITS,
    VARIABLE_MASK,
    Partial,
    Rows,
    Scratch,
)
from cepsim.kernels.watch import is_suppressed
from cepsim.query.plan import ANCHORED, EACH, END, NEXT, Program

RECORD_STEP, RECORD_HELD, RECORD_LENGTH, RECORD_BINDINGS = range(4)

# What a place's `stop` holds until its negations and policy have limited it, or if they remove it.
_ENTERING, _RESUMING, _REMOVED = -1, -2, -3


class Stretch(NamedTuple):
    """The rows of a window to take in now."""

    first: int  # the window's first row
    start: int
    stop: int
    closing: bool  # the window has no rows beyond `stop`


class _Place(NamedTuple):
    """A point in the search: look for an event for `step` among rows `cursor` up to `stop`."""

    step: int
    held: int  # events that the step's stage holds so far
    depth: int  # length of the partial match
    cursor: int
    member: int  # at `cursor`, the members before this one have been tried
    stop: int
    waits: int  # whether rows beyond the stretch could still serve


@inlined
def _entering(step: int, held: int, depth: int, cursor: int) -> _Place:
    return _Place(step, held, depth, cursor, int64(0), int64(_ENTERING), int64(0))


@inlined
def _save(scratch: Scratch, top: int, place: _Place) -> None:
    frame = scratch.stack[np.uint64(top)]
    frame.step, frame.held, frame.depth, frame.cursor, frame.member, frame.stop, frame.waits = place


@inlined
def _restore(scratch: Scratch, top: int) -> _Place:
    frame = scratch.stack[np.uint64(top)]
    return _Place(
        frame.step, frame.held, frame.depth, frame.cursor, frame.member, frame.stop, frame.waits
    )


@inlined
def bind(scratch: Scratch, depth: int, variable: int, row: int) -> None:
    partial = scratch.partial
    scratch.shadowed[np.uint64(depth)] = partial.bound[np.uint32(variable)]
    partial.bound[np.uint32(variable)] = row
    partial.path[np.uint64(depth)] = row << VARIABLE_BITS | variable
    partial.counts[REBOUND] = min(partial.counts[REBOUND], depth)


@inlined
def unwind(scratch: Scratch, depth: int, to: int) -> None:
    partial = scratch.partial
    while depth > to:
        depth -= 1
        variable = partial.path[np.uint64(depth)] & VARIABLE_MASK
        partial.bound[variable] = scratch.shadowed[np.uint64(depth)]


@inlined
def take_up(scratch: Scratch, records: Ints, at: int) -> int:
    """Make a record the partial match in hand. Returns its length."""
    length, depth = records[np.uint64(at + RECORD_LENGTH)], 0
    while depth < length:
        binding = records[np.uint64(at + RECORD_BINDINGS + depth)]
        bind(scratch, depth, binding & VARIABLE_MASK, binding >> VARIABLE_BITS)
        depth += 1
    return length


@inlined
def _write(scratch: Scratch, place: _Place, records: Ints, used: int) -> bool:
    """Append the partial match in hand to `records`, if there is room."""
    counts = scratch.partial.counts
    at = counts[used]
    if at + RECORD_BINDINGS + place.depth > len(records):
        return False
    records[np.uint64(at + RECORD_STEP)] = place.step
    records[np.uint64(at + RECORD_HELD)] = place.held
    records[np.uint64(at + RECORD_LENGTH)] = place.depth
    for depth in range(place.depth):
        records[np.uint64(at + RECORD_BINDINGS + depth)] = scratch.partial.path[np.uint64(depth)]
    counts[used] = at + RECORD_BINDINGS + place.depth
    return True


@inlined
def tally(partial: Partial, length: int) -> bool:
    """Count the words of a candidate that found no room, if the search is one that only counts."""
    counts = partial.counts
    if counts[TALLY_LEFT] <= 0:
        return False
    counts[TALLY_LEFT] -= counts[TALLY_HEAD] + length
    return True


@inlined
def _gap(scratch: Scratch, following: int, first_row: int) -> tuple[int, int]:
    """The rows strictly between two stages; the second's variables start at `following`."""
    path, depth = scratch.partial.path, 0
    while path[depth] & VARIABLE_MASK < following:
        depth += 1
    start = (path[depth - 1] >> VARIABLE_BITS) + 1 if depth else first_row
    return start, path[depth] >> VARIABLE_BITS


@inlined
def _first_seen(
    program: Program,
    rows: Rows,
    visible: Bits,
    partial: Partial,
    step: np.record,
    start: int,
    stop: int,
) -> int:
    """The first row that qualifies for a step and is not suppressed, or else `stop`."""
    while True:
        row = first_qualifying(program, rows, visible, partial, step, start, stop)
        if row >= stop or not is_suppressed(partial, row):
            return row
        start = row + 1


@inlined
def next_seen(visible: Bits, partial: Partial, start: int, stop: int) -> int:
    """The one row that NEXT may take. It decides the outcome even if it does not qualify."""
    while True:
        row = first_in_both(visible, visible, start, stop)
        if row >= stop or not is_suppressed(partial, row):
            return row
        start = row + 1


@inlined
def _limit(
    program: Program, rows: Rows, visible: Bits, stretch: Stretch, scratch: Scratch, place: _Place
) -> tuple[int, bool]:
    """How far a place may look, and whether it may wait for more."""
    step = program.steps[np.uint64(place.step)]
    stop, waits = stretch.stop, not stretch.closing
    if place.depth == 0 and program.window_kind == ANCHORED:
        return stretch.first + 1, False
    for index in range(step.negations_from, step.negations_to if place.held == 0 else 0):
        negation = program.steps[np.uint32(index)]
        gap_start, gap_stop = place.cursor, stop
        if negation.reference >= 0:
            if place.stop == _RESUMING:
                continue
            gap_start, gap_stop = _gap(scratch, negation.reference, stretch.first)
        row = _first_seen(program, rows, visible, scratch.partial, negation, gap_start, gap_stop)
        if row < gap_stop:
            if negation.reference >= 0 or step.policy == END:
                return _REMOVED, False
            # The gap ends at this step, whose event must come no later than the negating one.
            stop, waits = row + 1, False
    if step.policy == NEXT:
        row = next_seen(visible, scratch.partial, place.cursor, stop)
        if row < stop:
            stop, waits = row + 1, False
    elif step.most > step.members and step.policy == EACH and stretch.closing:
        # Repeats past the next step's last chance would multiply without ever completing.
        following = program.steps[np.uint64(place.step + 1)]
        if following.members == 1:
            lane = rows.lanes[np.uint32(following.lane)]
            stop = min(
                stop, max(place.cursor, last_in_both(lane, visible, place.cursor, stretch.stop))
            )
    return stop, waits


@inlined
def _select(
    program: Program, rows: Rows, visible: Bits, scratch: Scratch, place: _Place
) -> tuple[int, int]:
    """The earliest row that one of the stage's free members qualifies for, and that member.

    A run that may end also tries the following stage, whose members are numbered after its own
    and win a tie. With no such row, the member is -1.
    """
    step = program.steps[np.uint64(place.step)]
    members = tried = int64(step.members)
    if step.policy != EACH and place.held >= step.least:
        tried += program.steps[np.uint64(place.step + members)].members
    best, chosen = place.stop, -1
    for member in range(tried):
        option = program.steps[np.uint64(place.step + member)]
        if members > 1 and scratch.partial.bound[option.variable] >= 0:
            continue
        start = place.cursor + (member < place.member)
        stop = best + (member >= members and 0 <= chosen < members)
        row = _first_seen(program, rows, visible, scratch.partial, option, start, stop)
        if row < stop:
            best, chosen = row, member
    return best, chosen


@inlined
def _park(program: Program, scratch: Scratch, place: _Place) -> bool:
    step, counts = program.steps[np.uint64(place.step)], scratch.partial.counts
    is_run = step.policy != EACH and place.held >= step.least
    if step.policy == END or (is_run and program.steps[place.step + 1].policy == END):
        # It can become a candidate with no further event, and later ones must not overtake it.
        last = scratch.partial.path[place.depth - 1] >> VARIABLE_BITS
        counts[HORIZON] = min(counts[HORIZON], last)
    return _write(scratch, place, scratch.parked, PARKED)


@inlined
def _search(
    program: Program, rows: Rows, visible: Bits, stretch: Stretch, scratch: Scratch, place: _Place
) -> int:
    """Explore everything that follows from a place. The stack holds the choices not yet made."""
    partial, top = scratch.partial, 0
    while True:
        index, held, depth, cursor, tried, stop, waits = place
        step = program.steps[np.uint64(index)]
        if stop < 0:
            stop, waits = _limit(program, rows, visible, stretch, scratch, place)
            place = _Place(index, held, depth, cursor, tried, stop, int64(waits))
        if top + 2 > len(scratch.stack) or depth >= len(partial.path):
            return NEEDS_SCRATCH
        if stop == _REMOVED:
            pass
        elif step.most == 1:  # the common stage, kept short
            row = _first_seen(program, rows, visible, partial, step, cursor, stop)
            if row < stop:
                if step.policy == EACH:
                    later = first_in_both(rows.lanes[np.uint32(step.lane)], visible, row + 1, stop)
                    _save(
                        scratch,
                        top,
                        _Place(index, held, depth, min(later, stop), tried, stop, int64(waits)),
                    )
                    top += (later < stop) | (waits != 0)
                bind(scratch, depth, step.variable, row)
                partial.counts[PARTIALS] += 1
                place = _entering(index + 1, held, depth + 1, row + 1)
                continue
            if waits and not _park(program, scratch, place):
                return NEEDS_SCRATCH
        elif step.policy == END and not (waits and step.negations_to):
            holds = passes(program, rows, partial, step.tests_from, step.tests_to, stretch.first)
            if holds and not (
                _write(scratch, place, scratch.candidates, CANDIDATES) or tally(partial, depth)
            ):
                return NEEDS_SCRATCH
        else:
            row, member = _select(program, rows, visible, scratch, place)
            if 0 <= member < step.members:
                bind(scratch, depth, program.steps[np.uint64(index + member)].variable, row)
                partial.counts[PARTIALS] += 1
                onward = _entering(index + step.members, int64(0), depth + 1, row + 1)
                if step.policy == EACH:
                    _save(
                        scratch,
                        top,
                        _Place(index, held, depth, row, member + 1, stop, int64(waits)),
                    )
                    _save(scratch, top + 1, onward)
                    top += 1 + (step.least <= held + 1 < step.most)
                place = (
                    onward
                    if held + 1 == step.most
                    else _entering(index, held + 1, depth + 1, row + 1)
                )
                continue
            if member < 0 and waits:
                if not _park(program, scratch, place):
                    return NEEDS_SCRATCH
            elif step.policy != EACH and held >= step.least:  # the run has ended
                after = (partial.path[depth - 1] >> VARIABLE_BITS) + 1
                place = _entering(index + 1, int64(0), depth, after)
                continue
        if top == 0 or scratch.halt[0]:
            if program.unbinds:
                unwind(scratch, depth, 0)
            return HALTED if scratch.halt[0] else DONE
        top -= 1
        place = _restore(scratch, top)
        if program.unbinds:
            unwind(scratch, depth, place.depth)


@inlined
def advance(
    program: Program, rows: Rows, visible: Bits, stretch: Stretch, state: Ints, scratch: Scratch
) -> int:
    """Take a window from `state` through a stretch of rows, of which it sees the `visible` ones.

    Leaves the new state in `scratch.parked` and the candidates in `scratch.candidates`, for
    `settle`. `state` is not changed. The first stretch must hold the window's first row.
    """
    counts, zero = scratch.partial.counts, int64(0)
    counts[PARKED], counts[CANDIDATES], counts[HORIZON] = 0, 0, INT_MAX
    scratch.partial.bound[-1] = stretch.first
    opening, at = stretch.start == stretch.first, 0
    while at < (len(program.entries) if opening else len(state)):
        if opening:
            place, at = _entering(program.entries[np.uint64(at)], zero, zero, stretch.start), at + 1
        elif state[np.uint64(at + RECORD_LENGTH)] >= len(scratch.partial.path):
            return NEEDS_SCRATCH
        else:
            step, held = state[np.uint64(at + RECORD_STEP)], state[np.uint64(at + RECORD_HELD)]
            depth = take_up(scratch, state, at)
            place = _Place(step, held, depth, stretch.start, zero, int64(_RESUMING), zero)
            at += RECORD_BINDINGS + depth
        status = _search(program, rows, visible, stretch, scratch, place)
        if status != DONE:
            return status
    return DONE
