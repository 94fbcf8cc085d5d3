"""For many queries on one table: find each one's few events without reading all the others.

A column that many queries filter is sorted once. A query then looks up each lane's narrowest range,
and gathers its rows from those events alone.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from cepsim.events.kinds import INT_MAX, INT_MIN, Ints
from cepsim.events.table import EventTable
from cepsim.kernels.gather import Indexes, gather
from cepsim.kernels.memory import empty
from cepsim.kernels.state import Rows
from cepsim.query import plan as p

_LEAST_EVENTS = 100_000
_LEAST_QUERIES = 16  # sorting a column takes about as long as filtering it for so many
_MOST_SHARE = 1 / 16  # of the events; picking out more is slower than filtering them all
_SAMPLES = 4096
_POSITION_BITS = 32

Range = tuple[int, int, int]  # slot, low, high


class _SortedColumn:
    """Each word is a cell's leading bits, and then its position."""

    def __init__(self, events: EventTable, slot: int) -> None:
        column = next(each for each in events.columns.values() if each.slot == slot)
        self._least, self._most = int(column.least), int(max(column.least, column.most))
        self._shift = max((self._most - self._least).bit_length() - 30, 0)
        self._words = self._leading(events.cells[slot].clip(self._least, self._most))
        self._words |= np.arange(len(events))
        self._words.sort()

    def _leading(self, cells: Ints) -> Ints:
        return (cells >> self._shift) - (self._least >> self._shift) << _POSITION_BITS

    def positions(self, low: int, high: int) -> Ints:
        """Of the cells in a range, and perhaps of some others."""
        first, last = self._leading(np.array([low, high]).clip(self._least, self._most))
        start, stop = self._words.searchsorted([first, last + (1 << _POSITION_BITS)])
        return self._words[start:stop] & (1 << _POSITION_BITS) - 1


class Sieve:
    def __init__(self, plans: Sequence[p.Plan], events: EventTable, always: bool) -> None:
        """`always` is for tests: any two queries get it, on any stream."""
        self._most_share, least = (np.inf, 2) if always else (_MOST_SHARE, _LEAST_QUERIES)
        stride = len(events) // _SAMPLES | 1
        self._sample = cache(lambda slot: np.sort(events.cells[slot, ::stride]))
        self._sorted = cache(lambda slot: _SortedColumn(events, slot))
        uses: Counter[int] = Counter()
        if len(plans) >= least and len(events) >= (1 if always else _LEAST_EVENTS):
            for plan in plans:
                ranges = self._ranges(plan, range(len(events.cells)))
                uses.update({slot for slot, _, _ in ranges or ()})
        self._slots = [slot for slot, count in uses.items() if count >= least]

    def positions(self, plan: p.Plan) -> Ints | None:
        """In order, all the events that a query can use and few more. None if they are many."""
        if not self._slots or (ranges := self._ranges(plan, self._slots)) is None:
            return None
        found = [self._sorted(slot).positions(low, high) for slot, low, high in ranges]
        positions = np.sort(np.concatenate([np.empty(0, np.int64), *found]))
        return positions[np.diff(positions, prepend=-1) > 0]

    def _ranges(self, plan: p.Plan, slots: Collection[int]) -> set[Range] | None:
        ranges: set[Range] = set()
        for choices in _covers(plan.layout):
            usable = [each for each in choices if all(slot in slots for slot, _, _ in each)]
            if not usable:
                return None
            ranges.update(min(usable, key=self._share))
        return ranges if self._share(ranges) <= self._most_share else None

    def _share(self, ranges: Collection[Range]) -> float:
        share = 0.0
        for slot, low, high in ranges:
            sample = self._sample(slot)
            share += (sample.searchsorted(high, "right") - sample.searchsorted(low)) / len(sample)
        return share


def _covers(layout: p.Layout) -> list[list[list[Range]]]:
    """For each lane, some sets of ranges. Each set holds all the lane's events."""
    added: list[list[Range]] = [[] for _ in range(layout.lane_count)]
    kept: list[dict[int, Range]] = [{} for _ in added]
    for lane, action, slot, low, high in layout.filters.tolist():
        if action == p.ADD_RANGE:
            added[lane].append((slot, low, high))
        elif action == p.KEEP_RANGE:
            _, least, most = kept[lane].get(slot, (slot, INT_MIN, INT_MAX))
            kept[lane][slot] = slot, max(low, least), min(high, most)
    return [
        [types, *([each] if each[1] <= each[2] else [] for each in narrow.values())]
        for types, narrow in zip(added, kept, strict=True)
    ]


def gather_among(
    plan: p.Plan, events: EventTable, start: int, stop: int, positions: Ints
) -> tuple[Rows, Indexes]:
    """`gather`, given what `Sieve.positions` found."""
    layout, positions = plan.layout, positions[slice(*positions.searchsorted([start, stop]))]
    cells = empty(len(events.cells), len(positions))
    read = layout.filters["slot"], layout.common["slot"], layout.keys[:, 0], layout.slots
    for slot in set(np.concatenate(read).tolist()) - {-1}:
        cells[slot] = events.cells[slot][positions]
    rows, starts = gather(plan, replace(events, cells=cells), 0, len(positions))
    rows.cells[:, p.POSITION] = positions[rows.cells[:, p.POSITION]]
    if layout.clock == p.POSITIONS:
        rows.cells[:, p.CLOCK] = rows.cells[:, p.POSITION]
    return rows, starts
