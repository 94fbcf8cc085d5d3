"""Circular buffers that share one array, and grow rather than overwrite a live item."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cepsim.query.plan import POSITION

# A ring's row of the table. Its items are numbered as they come; HEAD up to TAIL are live.
# Those below INDEXED are in the key index, which has ENTRIES entries from BASE on.
BASE, MASK, HEAD, TAIL, INDEXED, ENTRIES = range(6)

Array = Any  # of NumPy, or of CuPy


def has_room(items: int, capacity: int) -> bool:
    return items <= capacity


class Rings:
    """`xp` is the module that makes its arrays."""

    def __init__(self, xp: Any, count: int, width: int) -> None:
        self.xp = xp
        self.table = np.zeros((count, ENTRIES + 1), np.int64)
        self.table[:, BASE] = np.arange(count)
        self.cells: Array = xp.zeros((count, width), np.int64)

    def live(self) -> int:
        return int((self.table[:, TAIL] - self.table[:, HEAD]).sum())

    def capacities_for(self, incoming: Sequence[int]) -> list[int]:
        capacities = []
        for (_, mask, head, tail, *_), more in zip(self.table.tolist(), incoming, strict=True):
            items = tail - head + more
            fits = has_room(items, mask + 1)
            capacities.append(mask + 1 if fits else 1 << (items - 1).bit_length())
        return capacities

    def grow(self, capacities: list[int]) -> None:
        """Items keep their numbers. The key index is lost."""
        live = [self._live_items(ring) for ring in range(len(capacities))]
        self.cells = self.xp.empty((sum(capacities), self.cells.shape[1]), np.int64)
        table = self.table
        table[:, MASK] = np.array(capacities) - 1
        table[:, BASE] = np.cumsum(capacities) - capacities
        table[:, TAIL], table[:, INDEXED], table[:, ENTRIES] = table[:, HEAD], 0, 0
        for ring, parts in enumerate(live):
            for items in parts:
                self.append(ring, items)

    def append(self, ring: int, items: Array) -> None:
        tail, done = int(self.table[ring, TAIL]), 0
        for rows in self._stretches(ring, tail, tail + len(items)):
            count = rows.stop - rows.start
            self.cells[rows], done = items[done : done + count], done + count
        self.table[ring, TAIL] += len(items)

    def first_from(self, ring: int, position: int) -> int:
        """The number of the first live event at or after a position."""
        wanted = self.xp.asarray(position)
        below = (self.xp.searchsorted(part[:, POSITION], wanted) for part in self._live_items(ring))
        return int(self.table[ring, HEAD]) + sum(map(int, below))

    def rows(self, ring: int, start: int, stop: int) -> Array:
        base, mask = self.table[ring, :HEAD].tolist()
        return base + (self.xp.arange(start, stop, dtype=np.int64) & mask)

    def _live_items(self, ring: int) -> list[Array]:
        head, tail = self.table[ring, HEAD : TAIL + 1].tolist()
        return [self.cells[rows] for rows in self._stretches(ring, head, tail)]

    def _stretches(self, ring: int, start: int, stop: int) -> Iterator[slice]:
        base, mask = self.table[ring, :HEAD].tolist()
        while start < stop:
            count = min(stop - start, mask + 1 - (start & mask))
            yield slice(base + (start & mask), base + (start & mask) + count)
            start += count
