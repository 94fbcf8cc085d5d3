"""An operator instance's compiled loop: each event is processed in each of its windows in turn."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling.stream import CLOSE, EVENT, KIND_BITS, OPEN, Stream
from cepsim.events.kinds import INT_MAX, Floats, Ints
from cepsim.kernels.bits import Bits, add, remove
from cepsim.kernels.jit import hot_kernel, inlined, int64, kernel
from cepsim.kernels.rule import History, detect
from cepsim.kernels.settle import settle
from cepsim.kernels.state import (
    CANDIDATES,
    DONE,
    MATCH_COUNT,
    PARKED,
    VISITS,
    WORK_KINDS,
    Found,
    Scratch,
)
from cepsim.kernels.window import Stretch, advance
from cepsim.query.plan import CLOCK, POSITION, Program, record

# What an instance knows of a window. Its partial matches are `length` words of the arena.
# Open windows are in two lists: their group's, newest first, and the instance's, oldest first.
HELD = record(
    done=np.int64,
    offset=np.int64,
    length=np.int64,
    older=np.int32,
    newer=np.int32,
    is_open=np.int32,
)

NEEDS_ARENA = -1

# `Holdings.cursors`. The events that an instance keeps are `retained[OLDEST_ROW:ROWS_END]`.
OLDEST_WINDOW, NEWEST_WINDOW, OLDEST_ROW, ROWS_END, ARENA_END, LIVE_WORDS = range(6)


class Holdings(NamedTuple):
    present: Bits  # the events that have reached the instance and are not yet purged
    retained: Ints
    windows: np.ndarray  # HELD; one array serves all instances, since a window has one owner
    newest: np.ndarray  # by group
    arena: Ints
    cursors: Ints


class Meter(NamedTuple):
    """The work of one batch."""

    prices_ns: Floats
    work: Ints
    spent_ns: Floats  # for each match found, the cost of the batch up to it


@inlined
def _charge(meter: Meter, scratch: Scratch, found: Found, matches_before: int) -> None:
    spent = 0.0
    for kind in range(WORK_KINDS):
        meter.work[kind] += scratch.partial.counts[kind]
        spent += meter.work[kind] * meter.prices_ns[kind]
    for match in range(matches_before, found.counts[MATCH_COUNT]):
        meter.spent_ns[match] = spent


@inlined
def _start_counting(scratch: Scratch) -> None:
    """Counts start anew for each step, so that one which is tried again is charged once."""
    for kind in range(WORK_KINDS):
        scratch.partial.counts[kind] = 0
    scratch.partial.counts[VISITS] = 1


@inlined
def _retain(holdings: Holdings, row: int) -> None:
    add(holdings.present, row)
    holdings.retained[holdings.cursors[ROWS_END]] = row
    holdings.cursors[ROWS_END] += 1


@inlined
def is_before_windows(position: int, oldest_open: int) -> bool:
    """An event may be purged once it precedes every open window."""
    return position < oldest_open


@inlined
def is_out_of_reach(clock: int, terminator_clock: int, span: int) -> bool:
    """An event may be purged once no later terminator can reach back to it."""
    return terminator_clock - clock > span


@inlined
def _purge_oldest(holdings: Holdings) -> None:
    remove(holdings.present, holdings.retained[holdings.cursors[OLDEST_ROW]])
    holdings.cursors[OLDEST_ROW] += 1


@inlined
def _open(stream: Stream, holdings: Holdings, window: int) -> None:
    held, first, cursors = holdings.windows[window], stream.windows[window].first, holdings.cursors
    held.done, held.length, held.is_open, held.newer = first, 0, True, -1
    held.older, holdings.newest[stream.group_of[first]] = (
        holdings.newest[stream.group_of[first]],
        window,
    )
    if cursors[OLDEST_WINDOW] < 0:
        cursors[OLDEST_WINDOW] = window
    else:
        holdings.windows[cursors[NEWEST_WINDOW]].newer = window
    cursors[NEWEST_WINDOW] = window


@inlined
def _close(stream: Stream, holdings: Holdings, window: int) -> None:
    cursors, windows = holdings.cursors, holdings.windows
    windows[window].is_open = False
    while cursors[OLDEST_WINDOW] >= 0 and not windows[cursors[OLDEST_WINDOW]].is_open:
        cursors[OLDEST_WINDOW] = windows[cursors[OLDEST_WINDOW]].newer
    oldest = (
        stream.windows[cursors[OLDEST_WINDOW]].opens if cursors[OLDEST_WINDOW] >= 0 else INT_MAX
    )
    while cursors[OLDEST_ROW] < cursors[ROWS_END] and is_before_windows(
        stream.rows.cells[holdings.retained[cursors[OLDEST_ROW]], POSITION], oldest
    ):
        _purge_oldest(holdings)


@inlined
def _advance(
    program: Program,
    stream: Stream,
    holdings: Holdings,
    window: int,
    stretch: Stretch,
    scratch: Scratch,
    found: Found,
) -> int:
    held, cursors, counts = holdings.windows[window], holdings.cursors, scratch.partial.counts
    state = holdings.arena[held.offset : held.offset + held.length]
    status = advance(program, stream.rows, holdings.present, stretch, state, scratch)
    if status != DONE:
        return status
    if cursors[ARENA_END] + counts[PARKED] + counts[CANDIDATES] > len(holdings.arena):
        return NEEDS_ARENA
    if counts[CANDIDATES]:
        status = settle(program, stream.rows, holdings.present, window, scratch, found)
        if status != DONE:
            return status
    if counts[PARKED] > held.length:
        held.offset, cursors[ARENA_END] = cursors[ARENA_END], cursors[ARENA_END] + counts[PARKED]
    for word in range(counts[PARKED]):
        holdings.arena[np.uint64(held.offset + word)] = scratch.parked[word]
    cursors[LIVE_WORDS] += counts[PARKED] - held.length
    held.done, held.length = stretch.stop, counts[PARKED]
    return DONE


@inlined
def _next_open(holdings: Holdings, window: int) -> int:
    while window >= 0 and not holdings.windows[window].is_open:
        window = holdings.windows[window].older
    return window


@hot_kernel
def process_forward(
    program: Program,
    stream: Stream,
    holdings: Holdings,
    items: Ints,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> tuple[int, int]:
    """Returns a status and how many items are finished. Matches name a window by its index."""
    for index in range(len(items)):
        kind, value = items[index] & (1 << KIND_BITS) - 1, items[index] >> KIND_BITS
        window = value
        if kind == OPEN:
            _open(stream, holdings, window)
            continue
        if kind == EVENT:
            add(holdings.present, value)
            group = stream.group_of[value]
            window = holdings.newest[group] = _next_open(holdings, int64(holdings.newest[group]))
        while window >= 0:
            held, first = holdings.windows[window], int64(stream.windows[window].first)
            stretch = Stretch(
                first, held.done, held.done if kind == CLOSE else value + 1, kind == CLOSE
            )
            is_new = kind == CLOSE or stretch.start < stretch.stop
            if is_new and (held.length or held.done == first < stretch.stop):
                _start_counting(scratch)
                matches_before = found.counts[MATCH_COUNT]
                status = _advance(program, stream, holdings, window, stretch, scratch, found)
                if status != DONE:
                    return status, index
                _charge(meter, scratch, found, matches_before)
            held.older = _next_open(holdings, int64(held.older))
            window = held.older if kind == EVENT else -1
        if kind == EVENT:
            _retain(holdings, value)
        else:
            _close(stream, holdings, value)
    return DONE, len(items)


@hot_kernel
def process_back(
    program: Program,
    stream: Stream,
    holdings: Holdings,
    items: Ints,
    span: int,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> tuple[int, int]:
    cells, cursors = stream.rows.cells, holdings.cursors
    for index in range(len(items)):
        kind, value = items[index] & (1 << KIND_BITS) - 1, items[index] >> KIND_BITS
        if kind == EVENT:
            _retain(holdings, value)
            continue
        first, terminator = (
            int64(stream.windows[value].first),
            int64(stream.windows[value].stop) - 1,
        )
        while cursors[OLDEST_ROW] < cursors[ROWS_END] and is_out_of_reach(
            cells[holdings.retained[cursors[OLDEST_ROW]], CLOCK], cells[terminator, CLOCK], span
        ):
            _purge_oldest(holdings)
        _start_counting(scratch)
        matches_before = found.counts[MATCH_COUNT]
        history = History(first, terminator, holdings.present, holdings.present)
        status = detect(program, stream.rows, history, value, scratch, found)
        if status != DONE:
            return status, index
        _charge(meter, scratch, found, matches_before)
    return DONE, len(items)


@kernel
def move_states(holdings: Holdings, arena: Ints) -> None:
    """Pack the open windows' partial matches into a new arena."""
    window, end = holdings.cursors[OLDEST_WINDOW], 0
    while window >= 0:
        held = holdings.windows[window]
        for word in range(held.length):
            arena[end + word] = holdings.arena[held.offset + word]
        held.offset, end, window = end, end + held.length, held.newer
    holdings.cursors[ARENA_END] = end
