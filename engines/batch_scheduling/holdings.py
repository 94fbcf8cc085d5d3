"""What an operator instance holds for a query: events, windows and partial matches."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling.sleepers import Sleepers, bucket_of, key_of, put_to_sleep
from cepsim.engines.stream import Stream
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.bits import Bits, add, remove
from cepsim.kernels.jit import inlined, int64, kernel
from cepsim.kernels.window import RECORD_BINDINGS, RECORD_HELD, RECORD_LENGTH, RECORD_STEP
from cepsim.query.plan import POSITION, record

# What an instance knows of a window. Its partial matches are `length` words of the arena, and
# `asleep` nodes of the index. `listens` has a bit for each lane that can change those in the arena.
# Open windows are in two lists: their group's, newest first, and the instance's, oldest first.
HELD = record(
    offset=np.int64,
    length=np.int64,
    room=np.int64,
    listens=np.int64,
    free_at=np.float64,  # when its events so far would be done, on an instance of its own
    first=np.int32,
    done=np.int32,
    asleep=np.int32,
    older=np.int32,
    newer=np.int32,
    is_open=np.int32,
)

LANE_BITS = 62  # further lanes share these
EVERY_LANE = 1 << LANE_BITS

# `Holdings.cursors`. The events that an instance keeps are `retained[OLDEST_ROW:ROWS_END]`.
OLDEST_WINDOW, NEWEST_WINDOW, OLDEST_ROW, ROWS_END, ARENA_END, LIVE_WORDS = range(6)
NODES_END, ASLEEP, WOKEN = range(6, 9)


class Holdings(NamedTuple):
    present: Bits  # the events that have reached the instance and are not yet purged
    retained: Ints
    windows: np.ndarray  # HELD; one array serves all instances, since a window has one owner
    newest: np.ndarray  # by group
    arena: Ints
    sleepers: Sleepers
    listens: Ints  # by step: what a partial match that waits there adds to its window's
    cursors: Ints


@inlined
def retain(holdings: Holdings, row: int) -> None:
    add(holdings.present, row)
    holdings.retained[holdings.cursors[ROWS_END]] = row
    holdings.cursors[ROWS_END] += 1


@inlined
def is_before_windows(position: int, oldest_open: int) -> bool:
    """An event may be purged once it precedes every open window."""
    return position < oldest_open


@inlined
def purge_oldest(holdings: Holdings) -> None:
    remove(holdings.present, holdings.retained[holdings.cursors[OLDEST_ROW]])
    holdings.cursors[OLDEST_ROW] += 1


@inlined
def open_window(stream: Stream, holdings: Holdings, window: int) -> None:
    held, first, cursors = holdings.windows[window], stream.windows[window].first, holdings.cursors
    held.first, held.done, held.listens = first, first, EVERY_LANE
    held.is_open, held.newer = True, -1
    held.older = holdings.newest[stream.group_of[first]]
    holdings.newest[stream.group_of[first]] = window
    if cursors[OLDEST_WINDOW] < 0:
        cursors[OLDEST_WINDOW] = window
    else:
        holdings.windows[cursors[NEWEST_WINDOW]].newer = window
    cursors[NEWEST_WINDOW] = window


@inlined
def close_window(stream: Stream, holdings: Holdings, window: int) -> None:
    cursors, windows = holdings.cursors, holdings.windows
    windows[window].is_open = False
    cursors[ASLEEP] -= windows[window].asleep
    while cursors[OLDEST_WINDOW] >= 0 and not windows[cursors[OLDEST_WINDOW]].is_open:
        cursors[OLDEST_WINDOW] = windows[cursors[OLDEST_WINDOW]].newer
    oldest = (
        stream.windows[cursors[OLDEST_WINDOW]].opens if cursors[OLDEST_WINDOW] >= 0 else INT_MAX
    )
    while cursors[OLDEST_ROW] < cursors[ROWS_END] and is_before_windows(
        stream.rows.cells[holdings.retained[cursors[OLDEST_ROW]], POSITION], oldest
    ):
        purge_oldest(holdings)


@inlined
def next_open(holdings: Holdings, window: int) -> int:
    while window >= 0 and not holdings.windows[np.uint64(window)].is_open:
        window = int64(holdings.windows[np.uint64(window)].older)
    return window


@inlined
def _take_room(holdings: Holdings, held: np.record, words: int) -> None:
    held.offset, held.room = holdings.cursors[ARENA_END], words
    holdings.cursors[ARENA_END] += words


@inlined
def store(stream: Stream, holdings: Holdings, window: int, records: Ints, words: int) -> None:
    """Replace a window's partial matches in the arena. Those that can sleep go to the index."""
    held, cursors = holdings.windows[np.uint64(window)], holdings.cursors
    owner = window, stream.group_of[np.uint32(held.first)]
    if words > held.room:
        _take_room(holdings, held, words)
    at, end, listens = 0, held.offset, 0
    while at < words:
        step = records[np.uint64(at + RECORD_STEP)]
        size = RECORD_BINDINGS + records[np.uint64(at + RECORD_LENGTH)]
        if step == holdings.sleepers.step and put_to_sleep(
            holdings.sleepers, cursors[NODES_END], stream.rows, owner, records, at + RECORD_BINDINGS
        ):
            cursors[NODES_END] += 1
            cursors[ASLEEP] += 1
            held.asleep += 1
        else:
            listens, word = listens | holdings.listens[np.uint64(step)], at
            while word < at + size:
                holdings.arena[np.uint64(end)] = records[np.uint64(word)]
                end, word = end + 1, word + 1
        at += size
    cursors[LIVE_WORDS] += end - held.offset - held.length
    held.length, held.listens = end - held.offset, listens


@inlined
def _wake_one(holdings: Holdings, index: int, held: np.record) -> bool:
    sleepers, arena, cursors = holdings.sleepers, holdings.arena, holdings.cursors
    length = sleepers.bindings.shape[1]
    size, old = RECORD_BINDINGS + length, held.offset
    if held.length + size > held.room:
        if cursors[ARENA_END] + 2 * (held.length + size) > len(arena):
            return False
        _take_room(holdings, held, 2 * (held.length + size))
        for word in range(held.length):
            arena[held.offset + word] = arena[old + word]
    at = held.offset + held.length
    arena[at + RECORD_STEP], arena[at + RECORD_HELD] = sleepers.step, 0
    arena[at + RECORD_LENGTH] = length
    for depth in range(length):
        arena[at + RECORD_BINDINGS + depth] = sleepers.bindings[index, depth]
    held.length, held.asleep, held.listens = held.length + size, held.asleep - 1, EVERY_LANE
    cursors[LIVE_WORDS] += size
    cursors[ASLEEP] -= 1
    cursors[WOKEN] += 1
    return True


@inlined
def wake(stream: Stream, holdings: Holdings, row: int) -> bool:
    """Move the sleepers that wait for a row's value to the arena. False if that ran out of room."""
    sleepers = holdings.sleepers
    key = key_of(stream.rows.cells[row, sleepers.column], stream.group_of[row])
    bucket = bucket_of(sleepers, key)
    index, newer = int64(sleepers.buckets[bucket]), -1
    while index >= 0:
        node = sleepers.nodes[np.uint64(index)]
        held = holdings.windows[np.uint32(node.window)]
        if held.is_open and node.key != key:
            newer = index
        elif held.is_open and not _wake_one(holdings, index, held):
            return False
        elif newer < 0:
            node.window, sleepers.buckets[bucket] = -1, node.older
        else:
            node.window, sleepers.nodes[newer].older = -1, node.older
        index = int64(node.older)
    return True


@kernel
def move_states(windows: np.ndarray, cursors: Ints, old: Ints, arena: Ints) -> None:
    """Pack the open windows' partial matches into a new arena."""
    window, end = cursors[OLDEST_WINDOW], 0
    while window >= 0:
        held = windows[window]
        for word in range(held.length):
            arena[end + word] = old[held.offset + word]
        held.offset, held.room, end, window = end, held.length, end + held.length, held.newer
    cursors[ARENA_END] = end
