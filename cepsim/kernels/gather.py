"""Make a query's rows from a slice of the table: filter a column at a time, then group by key."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import ONE, Bits, first_in_both, has, lowest_bit, member_count, remove
from cepsim.kernels.evaluate import evaluate
from cepsim.kernels.guides import HASH
from cepsim.kernels.jit import helper, inlined, int64, kernel, part, prefetch
from cepsim.kernels.memory import empty
from cepsim.kernels.numbers import KNOWN
from cepsim.kernels.state import Partial, Rows, new_partial
from cepsim.query import plan as p

_BLOCK_WORDS = 32  # filters take turns on this much of the slice, while it is in cache
_BATCH_ROWS = 256
_AHEAD = 32
_SPARSE_GROUP = 4  # with fewer events than this to a group, most groups cannot match


Indexes = NDArray[np.uint32]


class _Slice(NamedTuple):
    """The events being gathered. They are indexed from the slice's start."""

    table: Ints
    null: int
    start: int
    stop: int
    lanes: Bits  # [lane, word]; one more lane holds the events that become rows


@inlined
def _in_range(cells: Ints, low: int, high: int) -> np.uint64:
    word = np.uint64(0)
    for bit in range(len(cells)):
        word |= np.uint64((cells[bit] >= low) & (cells[bit] <= high)) << np.uint64(bit)
    return word


@inlined
def _apply(cells: Ints, action: int, low: int, high: int, words: Bits) -> None:
    for index in range(len(words)):
        if index * 64 + 64 <= len(cells):
            word = np.uint64(0)
            for bit in range(64):  # a fixed count, so that it becomes vector code
                cell = cells[np.uint64(index * 64 + bit)]
                word |= np.uint64((cell >= low) & (cell <= high)) << np.uint64(bit)
        else:
            word = _in_range(cells[index * 64 :], low, high)
        if action == p.ADD_RANGE:
            words[index] |= word
        else:
            words[index] &= word if action == p.KEEP_RANGE else ~word


@kernel
def _filter(layout: p.Layout, events: _Slice) -> None:
    table, _, start, stop, lanes = events
    for first in range(0, lanes.shape[1], _BLOCK_WORDS):
        at, last = start + first * 64, min(first + _BLOCK_WORDS, lanes.shape[1])
        for each in layout.filters:
            words = lanes[each.lane][first:last]
            _apply(table[each.slot][at:stop], each.action, each.low, each.high, words)
        kept = lanes[layout.lane_count]
        for lane in range(layout.lane_count):
            for index in range(first, last):
                kept[index] |= lanes[lane, index]
        for each in layout.common:
            _apply(table[each.slot][at:stop], each.action, each.low, each.high, kept[first:last])


@inlined
def _list_members(bits: Bits, members: Indexes) -> None:
    count = 0
    for index in range(len(bits)):
        word = bits[index]
        while word:
            members[np.uint64(count)] = (index << 6) + lowest_bit(word)
            word, count = word & word - ONE, count + 1


@inlined
def _number_directly(key: Ints, events: _Slice, kept: Indexes, groups: Indexes) -> int:
    """A key with few possible values is its own group number."""
    cells, least, most = events.table[key[0]][events.start :], key[1], key[2]
    for index in range(len(kept)):
        cell = cells[kept[index]]
        groups[index] = most - least + 1 if cell == events.null else cell - least
    return most - least + 2


@inlined
def _number_by_hash(
    keys: Ints, events: _Slice, kept: Indexes, groups: Indexes, buckets: Indexes
) -> int:
    """Open addressing. A bucket holds one more than the index of its group's first event."""
    table, count = events.table, 0
    shift = np.uint64(64 - lowest_bit(np.uint64(len(buckets))))
    for index in range(len(kept)):
        position, hashed = np.uint64(events.start + kept[index]), np.uint64(0)
        for key in range(len(keys)):
            hashed = (hashed ^ np.uint64(table[np.uint64(keys[key, 0]), position])) * HASH
            hashed = (hashed ^ hashed >> np.uint64(32)) * HASH
        bucket = int64(hashed >> shift)
        while True:
            first = int64(buckets[np.uint64(bucket)]) - 1
            if first < 0:
                buckets[np.uint64(bucket)], groups[index], count = index + 1, count, count + 1
                break
            same, other = True, np.uint64(events.start + kept[np.uint64(first)])
            for key in range(len(keys)):
                slot = np.uint64(keys[key, 0])
                same &= table[slot, position] == table[slot, other]
            if same:
                groups[index] = groups[np.uint64(first)]
                break
            bucket = (bucket + 1) & (len(buckets) - 1)
    return count


@helper
def _buckets(events: int) -> Indexes:
    size = 2
    while size < 2 * events:
        size *= 2
    return np.zeros(size, np.uint32)


@inlined
def _drop_barren_groups(
    required: Ints, events: _Slice, kept: Indexes, groups: Indexes, seen: NDArray[np.uint8]
) -> int:
    """Keep only the events of groups that have every required lane. Returns how many."""
    for index in range(len(kept)):
        lanes = 0
        for bit in range(len(required)):
            lanes |= has(events.lanes[np.uint64(required[bit])], kept[index]) << bit
        seen[groups[index]] |= lanes
    count, every = 0, (1 << len(required)) - 1
    for index in range(len(kept)):
        event, group = kept[index], groups[index]
        kept[np.uint64(count)], groups[np.uint64(count)] = event, group
        count += seen[group] == every
    return count


@kernel
def _group(layout: p.Layout, events: _Slice, kept: Indexes, places: Indexes) -> Indexes:
    """List the events that some lane holds, and give each its row. Returns the groups' starts."""
    keys = layout.keys
    _list_members(events.lanes[-1], kept)
    if len(keys) == 0:
        for index in range(len(kept)):
            places[index] = index
        return np.array([0, len(kept)], np.uint32)
    if len(keys) == 1 and (keys[0, 2] >> 1) - (keys[0, 1] >> 1) < len(kept):
        count = _number_directly(keys[0], events, kept, places)
    else:
        count = _number_by_hash(keys, events, kept, places, _buckets(len(kept)))
    if len(layout.required) > 1 and len(kept) < _SPARSE_GROUP * count:
        left = _drop_barren_groups(layout.required, events, kept, places, np.zeros(count, np.uint8))
        kept, places = kept[:left], places[:left]
        if _SPARSE_GROUP * left < count * 2:
            count = _number_by_hash(keys, events, kept, places, _buckets(left))
    # A counting sort. Each group's cursor ends up as the next group's start.
    starts = np.zeros(count + 1, np.uint32)
    cursors, total = starts[1:], 0
    for index in range(len(kept)):
        cursors[places[index]] += 1
    for group in range(count):
        cursors[group], total = total, total + cursors[group]
    for index in range(len(kept)):
        group = places[index]
        places[index] = cursors[group]
        cursors[group] += 1
    return starts


@inlined
def group_of(starts: Indexes, row: int, group: int) -> int:
    """A row's group, given that of an earlier row."""
    while starts[np.uint64(group + 1)] <= row:
        group += 1
    return group


@inlined
def _copy_lane(by_event: Bits, batch: Indexes, targets: Indexes, by_row: Bits) -> None:
    for index in range(len(batch)):
        row = np.uint64(targets[index])
        by_row[row >> np.uint64(6)] |= np.uint64(has(by_event, batch[index])) << (
            row & np.uint64(63)
        )


@part
def _apply_residuals(residuals: Ints, code: np.ndarray, rows: Rows, partial: Partial) -> None:
    for index in range(len(residuals)):
        lane, entry = rows.lanes[residuals[index, 0]], residuals[index, 1]
        row = first_in_both(lane, lane, int64(0), len(rows.cells))
        while row < len(rows.cells):
            outcome, state = evaluate(code, entry, rows, partial, row)
            if state != KNOWN or outcome == 0:
                remove(lane, row)
            row = first_in_both(lane, lane, row + 1, len(rows.cells))


@kernel
def _fill(
    layout: p.Layout,
    code: np.ndarray,
    events: _Slice,
    placed: Indexes,
    starts: Indexes,
    rows: Rows,
    partial: Partial,
) -> None:
    cells, table, kept, places = rows.cells, events.table, placed[0][: len(rows.cells)], placed[1]
    ticks = table[layout.slots[p.CLOCK]]
    # Short batches keep their rows in cache from one column to the next.
    for first in range(0, len(kept), _BATCH_ROWS):
        batch, targets = kept[first : first + _BATCH_ROWS], places[first : first + _BATCH_ROWS]
        for index in range(len(batch)):
            prefetch(
                cells,
                places[np.uint64(min(first + index + _AHEAD, len(kept) - 1))] * cells.shape[1],
            )
            position = events.start + batch[index]
            clock = ticks[np.uint64(position)] if layout.clock == p.TICKS else position
            cells[targets[index], p.CLOCK], cells[targets[index], p.POSITION] = clock, position
        for column in range(2, len(layout.slots)):
            source = table[layout.slots[column]][events.start :]
            for index in range(len(batch)):
                cells[targets[index], column] = source[batch[index]]
        for lane in range(layout.lane_count):
            _copy_lane(events.lanes[lane], batch, targets, rows.lanes[lane])
    if layout.clock == p.PER_KEY:
        for group in range(len(starts) - 1):
            for row in range(int64(starts[group]), starts[group + 1]):
                cells[row, p.CLOCK] = row - starts[group]
    _apply_residuals(layout.residuals, code, rows, partial)


def gather(plan: p.Plan, table: EventTable, start: int, stop: int) -> tuple[Rows, Indexes]:
    """The rows of the events at positions `start` up to `stop`, and where each group starts."""
    layout = plan.layout
    lanes = np.zeros((layout.lane_count + 1, (stop - start) // 64 + 1), np.uint64)
    events = _Slice(table.cells, table.null, start, stop, lanes)
    _filter(layout, events)
    count = member_count(lanes[-1])
    placed = empty(2, count, dtype=np.uint32)
    starts = _group(layout, events, *placed)
    count = int(starts[-1])
    row_lanes = np.zeros((layout.lane_count, count // 64 + 1), np.uint64)
    rows = Rows(empty(count, len(layout.slots)), row_lanes, table.null, *table.lists)
    _fill(layout, plan.program.code, events, placed, starts, rows, new_partial(plan))
    return rows, starts
