"""Advance one window of a PATTERN query over a range of rows.

The search is depth first. A partial match that runs out of rows is *parked*: written as a record
of step, count, length and bindings. A window's whole state is those records, so it can be copied,
moved to another core, and resumed. Given all its rows at once, a window parks nothing.
"""

from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.bits import Bits, first_in_both, last_in_both
from cepsim.kernels.jit import inlined
from cepsim.kernels.qualify import first_qualifying, passes
from cepsim.kernels.state import (
    CANDIDATES,
    DONE,
    HALTED,
    HORIZON,
    NEEDS_SCRATCH,
    PARKED,
    PARTIALS,
    VARIABLE_BITS,
    VARIABLE_MASK,
    Rows,
    Scratch,
)
from cepsim.query.plan import ANCHORED, EACH, END, NEXT, Program

RECORD_STEP, RECORD_COUNT, RECORD_LENGTH, RECORD_BINDINGS = range(4)

# What `stop` holds in a frame that has not been looked at yet.
_ENTERING, _RESUMING = -1, -2


class Stretch(NamedTuple):
    """The rows of a window to take in now."""

    first: int  # the window's first row
    start: int
    stop: int
    closing: bool  # the window has no rows beyond `stop`


@inlined
def _push(scratch: Scratch, top: int, step: int, count: int, depth: int, cursor: int) -> int:
    frame = scratch.stack[np.uint64(top)]
    frame.step, frame.count, frame.depth, frame.member = step, count, depth, 0
    frame.cursor, frame.stop = cursor, _ENTERING
    return top + 1


@inlined
def bind(scratch: Scratch, depth: int, variable: int, row: int) -> int:
    partial = scratch.partial
    scratch.shadowed[np.uint64(depth)] = partial.bound[np.uint32(variable)]
    partial.bound[np.uint32(variable)] = row
    partial.path[np.uint64(depth)] = row << VARIABLE_BITS | variable
    return depth + 1


@inlined
def unwind(scratch: Scratch, depth: int, to: int) -> int:
    partial = scratch.partial
    while depth > to:
        depth -= 1
        variable = partial.path[np.uint64(depth)] & VARIABLE_MASK
        partial.bound[variable] = scratch.shadowed[np.uint64(depth)]
    return depth


@inlined
def take_up(scratch: Scratch, records: Ints, at: int) -> int:
    """Make a record the partial match in hand. Returns its length."""
    for depth in range(records[at + RECORD_LENGTH]):
        binding = records[np.uint64(at + RECORD_BINDINGS + depth)]
        bind(scratch, depth, binding & VARIABLE_MASK, binding >> VARIABLE_BITS)
    return records[at + RECORD_LENGTH]


@inlined
def _write(scratch: Scratch, frame: np.record, records: Ints, used: int) -> bool:
    """Append the partial match in hand to `records`, if there is room."""
    counts = scratch.partial.counts
    at = counts[used]
    if at + RECORD_BINDINGS + frame.depth > len(records):
        return False
    records[np.uint64(at + RECORD_STEP)] = frame.step
    records[np.uint64(at + RECORD_COUNT)] = frame.count
    records[np.uint64(at + RECORD_LENGTH)] = frame.depth
    for depth in range(frame.depth):
        records[np.uint64(at + RECORD_BINDINGS + depth)] = scratch.partial.path[np.uint64(depth)]
    counts[used] = at + RECORD_BINDINGS + frame.depth
    return True


@inlined
def _gap(scratch: Scratch, following: int, first_row: int) -> tuple[int, int]:
    """The rows strictly between the stage whose variables start at `following` and the one before."""
    path, depth = scratch.partial.path, 0
    while path[depth] & VARIABLE_MASK < following:
        depth += 1
    start = (path[depth - 1] >> VARIABLE_BITS) + 1 if depth else first_row
    return start, path[depth] >> VARIABLE_BITS


@inlined
def _limit(
    program: Program, rows: Rows, visible: Bits, stretch: Stretch, scratch: Scratch, frame: np.record
) -> bool:
    """Set how far a frame may look. Returns False if a negation removes it."""
    step = program.steps[np.uint32(frame.step)]
    stop, waits = stretch.stop, not stretch.closing
    for index in range(step.negations_from, step.negations_to if frame.count == 0 else 0):
        negation = program.steps[np.uint32(index)]
        gap_start, gap_stop = frame.cursor, stop
        if negation.reference >= 0:
            if frame.stop == _RESUMING:
                continue
            gap_start, gap_stop = _gap(scratch, negation.reference, stretch.first)
        row = first_qualifying(program, rows, visible, scratch.partial, negation, gap_start, gap_stop)
        if row < gap_stop:
            if negation.reference >= 0 or step.policy == END:
                return False
            # The gap ends at this step, whose event must come no later than the negating one.
            stop, waits = row + 1, False
    if frame.depth == 0 and program.window_kind == ANCHORED:
        stop, waits = stretch.first + 1, False
    elif step.policy == NEXT:
        row = first_in_both(visible, visible, frame.cursor, stop)
        if row < stop:
            stop, waits = row + 1, False
    elif step.policy == EACH and step.most > step.members and not waits:
        # Repeats past the next step's last chance would multiply without ever completing.
        following = program.steps[frame.step + 1]
        if following.members == 1:
            stop = last_in_both(rows.lanes[following.lane], visible, frame.cursor, stop)
            stop = max(stop, frame.cursor)
    frame.stop, frame.waits = stop, waits
    return True


@inlined
def _select(
    program: Program, rows: Rows, visible: Bits, scratch: Scratch, frame: np.record
) -> tuple[int, int]:
    """The earliest row that one of the stage's free members qualifies for, and that member.

    A run that may end also tries the following stage, whose members are numbered after its own
    and win a tie. With no such row, the member is -1.
    """
    step = program.steps[np.uint32(frame.step)]
    members = tried = np.int64(step.members)
    if step.policy != EACH and frame.count >= step.least:
        tried += program.steps[frame.step + members].members
    best, chosen = frame.stop, -1
    for member in range(tried):
        option = program.steps[np.uint64(frame.step + member)]
        if members > 1 and scratch.partial.bound[option.variable] >= 0:
            continue
        start = frame.cursor + (member < frame.member)
        stop = best + (member >= members and 0 <= chosen < members)
        row = first_qualifying(program, rows, visible, scratch.partial, option, start, stop)
        if row < stop:
            best, chosen = row, member
    return best, chosen


@inlined
def _park(program: Program, scratch: Scratch, frame: np.record) -> bool:
    step, counts = program.steps[frame.step], scratch.partial.counts
    is_run = step.policy != EACH and frame.count >= step.least
    if step.policy == END or (is_run and program.steps[frame.step + 1].policy == END):
        # It can become a candidate with no further event, and later ones must not overtake it.
        last = scratch.partial.path[frame.depth - 1] >> VARIABLE_BITS
        counts[HORIZON] = min(counts[HORIZON], last)
    return _write(scratch, frame, scratch.parked, PARKED)


@inlined
def _search(
    program: Program, rows: Rows, visible: Bits, stretch: Stretch, scratch: Scratch, depth: int
) -> int:
    """Explore everything that follows from the one frame on the stack."""
    partial, top, status = scratch.partial, 1, DONE
    while top > 0:
        if scratch.halt[0] or top + 2 > len(scratch.stack) or depth >= len(partial.path):
            status = HALTED if scratch.halt[0] else NEEDS_SCRATCH
            break
        top -= 1
        frame = scratch.stack[np.uint64(top)]
        depth = unwind(scratch, depth, frame.depth)
        if frame.stop < 0 and not _limit(program, rows, visible, stretch, scratch, frame):
            continue
        index, count = np.int64(frame.step), np.int64(frame.count)
        step, has_room = program.steps[np.uint64(index)], True
        row, member = _select(program, rows, visible, scratch, frame)
        if 0 <= member < step.members:
            if step.policy == EACH and (step.members > 1 or row + 1 < frame.stop or frame.waits):
                frame.cursor, frame.member, top = row, member + 1, top + 1
            depth = bind(scratch, depth, program.steps[np.uint64(index + member)].variable, row)
            partial.counts[PARTIALS] += 1
            if count + 1 < step.most:
                top = _push(scratch, top, index, count + 1, depth, row + 1)
            if count + 1 == step.most or (step.policy == EACH and count + 1 >= step.least):
                top = _push(scratch, top, index + step.members, 0, depth, row + 1)
        elif step.policy == END and not (frame.waits and step.negations_to):
            if passes(program, rows, partial, step.tests_from, step.tests_to, stretch.first):
                has_room = _write(scratch, frame, scratch.candidates, CANDIDATES)
        elif member < 0 and frame.waits:
            has_room = _park(program, scratch, frame)
        elif step.policy != EACH and count >= step.least:  # the run has ended
            after = (partial.path[depth - 1] >> VARIABLE_BITS) + 1
            top = _push(scratch, top, index + 1, 0, depth, after)
        if not has_room:
            status = NEEDS_SCRATCH
            break
    unwind(scratch, depth, 0)
    return status


@inlined
def advance(
    program: Program, rows: Rows, visible: Bits, stretch: Stretch, state: Ints, scratch: Scratch
) -> int:
    """Take a window from `state` through a stretch of rows, of which it sees the `visible` ones.

    Leaves the new state in `scratch.parked` and the candidates in `scratch.candidates`, for
    `settle`. `state` is not changed. The first stretch must hold the window's first row.
    """
    counts = scratch.partial.counts
    counts[PARKED], counts[CANDIDATES], counts[HORIZON] = 0, 0, INT_MAX
    scratch.partial.bound[-1] = stretch.first
    opening, at = stretch.start == stretch.first, 0
    while at < (len(program.entries) if opening else len(state)):
        depth = 0
        if opening:
            _push(scratch, 0, program.entries[at], 0, 0, stretch.start)
            at += 1
        else:
            if state[at + RECORD_LENGTH] >= len(scratch.partial.path):
                return NEEDS_SCRATCH
            depth = take_up(scratch, state, at)
            _push(scratch, 0, state[at + RECORD_STEP], state[at + RECORD_COUNT], depth, stretch.start)
            scratch.stack[0].stop = _RESUMING
            at += RECORD_BINDINGS + depth
        status = _search(program, rows, visible, stretch, scratch, depth)
        if status != DONE:
            return status
    return DONE
