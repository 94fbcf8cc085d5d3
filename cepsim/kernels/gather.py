"""Make a query's rows from a slice of the table: filter a column at a time, then group by key."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import ONE, Bits, add, first_in_both, lowest_bit, remove
from cepsim.kernels.evaluate import evaluate
from cepsim.kernels.jit import inlined, kernel, part
from cepsim.kernels.numbers import KNOWN
from cepsim.kernels.state import Partial, Rows, new_partial
from cepsim.query import plan as p

_BLOCK_WORDS = 32  # filters take turns on this much of the slice, while it is in cache
_HASH = np.uint64(0x9E3779B97F4A7C15)


class Grouping(NamedTuple):
    """Where a slice's events went. Indexes count from the slice's start."""

    start: int
    row_at: NDArray[np.int32]  # -1 for an event that the query cannot use
    group_at: NDArray[np.int32]
    group_starts: NDArray[np.int32]  # rows, with one more for the last group's end
    lanes: Bits  # [lane, word], by event and before the residual conditions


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


@part
def _filter(layout: p.Layout, table: Ints, null: int, start: int, stop: int, lanes: Bits) -> None:
    """Fill each lane, and in one more the events that any lane holds."""
    for first in range(0, lanes.shape[1], _BLOCK_WORDS):
        at, last = start + first * 64, first + _BLOCK_WORDS
        for each in layout.filters:
            words = lanes[each.lane][first:last]
            _apply(table[each.slot][at:stop], each.action, each.low, each.high, words)
        for lane in range(layout.lane_count):
            for slot in layout.needed:
                _apply(table[slot][at:stop], p.REMOVE_RANGE, null, null, lanes[lane][first:last])
            for index in range(first, min(last, lanes.shape[1])):
                lanes[layout.lane_count, index] |= lanes[lane, index]


@part
def list_members(bits: Bits, members: NDArray[np.int32]) -> int:
    count = 0
    for index in range(len(bits)):
        word = bits[index]
        while word:
            members[np.uint64(count)] = (index << 6) + lowest_bit(word)
            word, count = word & word - ONE, count + 1
    return count


@part
def _group_directly(
    keys: Ints, null: int, least: int, most: int, kept: NDArray[np.int32], group_at: NDArray[np.int32]
) -> None:
    for event in kept:
        key = keys[np.uint32(event)]
        group_at[np.uint32(event)] = most - least + 1 if key == null else key - least


@part
def _group_by_hash(
    keys: Ints, table: Ints, start: int, kept: NDArray[np.int32], group_at: NDArray[np.int32],
    buckets: NDArray[np.int32],
) -> int:  # fmt: skip
    """Open addressing. A bucket holds one more than the first event of its group."""
    groups, shift = 0, np.uint64(64 - lowest_bit(np.uint64(len(buckets))))
    for event in kept:
        hashed = np.uint64(0)
        for key in range(len(keys)):
            hashed = (hashed ^ np.uint64(table[keys[key, 0], start + event])) * _HASH
            hashed = (hashed ^ hashed >> np.uint64(32)) * _HASH
        bucket = np.int64(hashed >> shift)
        while True:
            other = buckets[bucket] - 1
            if other < 0:
                buckets[bucket], group_at[event], groups = event + 1, groups, groups + 1
                break
            same = True
            for key in range(len(keys)):
                same &= table[keys[key, 0], start + event] == table[keys[key, 0], start + other]
            if same:
                group_at[event] = group_at[other]
                break
            bucket = (bucket + 1) & (len(buckets) - 1)
    return groups


@part
def _place(layout: p.Layout, table: Ints, kept: NDArray[np.int32], grouping: Grouping, rows: Rows) -> None:
    """A counting sort by group. `group_starts` comes in as zeros."""
    starts, row_at, group_at = grouping.group_starts, grouping.row_at, grouping.group_at
    if len(starts) == 2:
        starts[1] = len(kept)
        for row in range(len(kept)):
            row_at[np.uint32(kept[row])] = row
    else:
        for event in kept:
            starts[np.uint32(group_at[np.uint32(event)] + 1)] += 1
        total = 0
        for group in range(1, len(starts)):
            starts[group], total = total, total + starts[group]
        for event in kept:
            following = np.uint32(group_at[np.uint32(event)] + 1)
            row_at[np.uint32(event)] = starts[following]
            starts[following] += 1
    for event in kept:
        row, position = np.uint32(row_at[np.uint32(event)]), grouping.start + event
        for column in range(2, len(layout.slots)):
            rows.cells[row, column] = table[np.uint64(layout.slots[column]), np.uint64(position)]
        rows.cells[row, p.POSITION] = position
        if layout.clock == p.TICKS:
            rows.cells[row, p.CLOCK] = table[np.uint64(layout.slots[p.CLOCK]), np.uint64(position)]
        elif layout.clock == p.POSITIONS:
            rows.cells[row, p.CLOCK] = position
        else:
            rows.cells[row, p.CLOCK] = np.int64(row) - starts[group_at[event]]
    for lane in range(layout.lane_count):
        for index in range(grouping.lanes.shape[1]):
            word = grouping.lanes[lane, index]
            while word:
                add(rows.lanes[lane], row_at[np.uint64((index << 6) + lowest_bit(word))])
                word &= word - ONE


@part
def _apply_residuals(residuals: Ints, code: np.ndarray, rows: Rows, partial: Partial) -> None:
    for index in range(len(residuals)):
        lane, entry = rows.lanes[residuals[index, 0]], residuals[index, 1]
        row = first_in_both(lane, lane, np.int64(0), len(rows.cells))
        while row < len(rows.cells):
            outcome, state = evaluate(code, entry, rows, partial, row)
            if state != KNOWN or outcome == 0:
                remove(lane, row)
            row = first_in_both(lane, lane, row + 1, len(rows.cells))


@kernel
def _gather(
    layout: p.Layout, code: np.ndarray, table: Rows, start: int, stop: int, partial: Partial
) -> tuple[Rows, Grouping]:
    lanes = np.zeros((layout.lane_count + 1, (stop - start) // 64 + 1), np.uint64)
    _filter(layout, table.cells, table.null, start, stop, lanes)
    kept = np.empty(stop - start, np.int32)
    kept = kept[: list_members(lanes[layout.lane_count], kept)]
    group_at, groups, keys = np.zeros(stop - start, np.int32), 1, layout.keys
    if len(keys) == 1 and (keys[0, 2] >> 1) - (keys[0, 1] >> 1) < min(len(kept), 2**29):
        cells = table.cells[keys[0, 0]][start:stop]
        _group_directly(cells, table.null, keys[0, 1], keys[0, 2], kept, group_at)
        groups = keys[0, 2] - keys[0, 1] + 2
    elif len(keys):
        size = 2
        while size < 2 * len(kept):
            size *= 2
        groups = _group_by_hash(keys, table.cells, start, kept, group_at, np.zeros(size, np.int32))
    row_at = np.empty(stop - start, np.int32)
    row_at[:] = -1
    grouping = Grouping(start, row_at, group_at, np.zeros(groups + 1, np.int32), lanes)
    rows = Rows(
        np.empty((len(kept), len(layout.slots)), np.int64),
        np.zeros((layout.lane_count, len(kept) // 64 + 1), np.uint64),
        table.null,
        table.list_offsets,
        table.list_items,
    )
    _place(layout, table.cells, kept, grouping, rows)
    _apply_residuals(layout.residuals, code, rows, partial)
    return rows, grouping


def gather(plan: p.Plan, events: EventTable, start: int, stop: int) -> tuple[Rows, Grouping]:
    """The rows of the events at positions `start` up to `stop`."""
    table = Rows(events.cells, np.empty((0, 0), np.uint64), events.null, *events.lists)
    return _gather(plan.layout, plan.program.code, table, start, stop, new_partial(plan))
