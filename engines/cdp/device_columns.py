"""A rule's columns on the device: rings of copies, and a key index over them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cepsim.engines.cdp.residence import Residence
from cepsim.engines.cdp.rings import ENTRIES, HEAD, INDEXED, MASK, TAIL, Array, Rings
from cepsim.engines.cdp.search import rule_of
from cepsim.engines.cdp.shape import Batch, Shape
from cepsim.engines.cdp.threads import HASH, Launch
from cepsim.sim.primitives import Process

# For each column, its events at the positions from one up to another, on the device.
Feed = Callable[[int, int], list[Array]]

_SORT_PASSES = 8  # a radix sort, a byte at a time


def is_worth_indexing(scanned: int, live: int) -> bool:
    """Sort a column again once scanning its unindexed events would cost as much."""
    return scanned >= live > 0


class DeviceColumns:
    def __init__(self, shape: Shape, residence: Residence, feed: Feed) -> None:
        self.shape, self.residence, self.feed, self.name = shape, residence, feed, shape.query.name
        self.device = device = residence.device
        self.rings = Rings(device.xp, len(shape.lanes), shape.width)
        self._entries = device.xp.zeros(len(shape.lanes), np.int64)
        self._copied, self._is_resident = 0, True
        self._scanned = dict.fromkeys(shape.indexed, 0)
        table, row = device.xp.zeros((1, 1), np.int64), device.xp.zeros(1, np.int64)
        rule = with_arrays(rule_of(shape, None, None, None), device.constant)  # type: ignore[arg-type]
        rule = rule._replace(rings=table, entries=row)
        self.blank = Launch(rule, 0, 0, 1, 0, table, table, row, table, row)

    def size_bytes(self, rows: int) -> int:
        return rows * 8 * (self.shape.width + 1)

    def swap_out(self) -> None:
        self.rings.cells, self._entries = self.device.download(self.rings.cells), None
        self.rings.table[:, INDEXED] = self.rings.table[:, ENTRIES] = 0
        self._is_resident = False

    def catch_up(self, batch: Batch) -> None:
        """Bring the rule in, delete its old events, and copy those that have arrived since."""
        rings, device, oldest = self.rings, self.device, self.shape.oldest_needed(batch.start)
        if not self._is_resident:
            self.residence.admit(self, self.size_bytes(len(rings.cells)))
            rings.cells, self._is_resident = device.upload(rings.cells), True
        rings.table[:, HEAD] = [rings.first_from(*each) for each in enumerate(oldest)]
        start, self._copied = max(self._copied, min(oldest)), batch.arrived
        arrivals = self.feed(start, batch.arrived)
        capacities = rings.capacities_for([len(events) for events in arrivals])
        self.residence.admit(self, self.size_bytes(sum(capacities)))
        if sum(capacities) > len(rings.cells):
            device.array_work(rings.live())
            device.probe("ring grown")
            rings.grow(capacities)
        if self._entries is None or len(self._entries) < len(rings.cells):
            self._entries = device.xp.empty(len(rings.cells), np.int64)
        for column, events in enumerate(arrivals):
            rings.append(column, events)
        if (rings.table[:, TAIL] > rings.table[:, MASK] + 1).any():
            device.probe("ring wrapped")

    def update_index(self, terminators: int) -> Process:
        table, launch = self.rings.table, None
        for column, step in self.shape.indexed.items():
            base, _, head, tail, indexed, _ = table[column].tolist()
            self._scanned[column] += (tail - max(head, indexed)) * terminators
            if is_worth_indexing(self._scanned[column], tail - head):
                launch, entries = launch or self.launch(), self._entries[base : base + tail - head]
                hashing = launch._replace(step=step, items=tail - head, limit=head, chosen=entries)
                yield from self.device.launch(HASH, hashing, self.shape)
                entries.sort()
                self.device.array_work(len(entries), _SORT_PASSES)
                self.device.probe("key index sorted")
                table[column, INDEXED], table[column, ENTRIES] = tail, len(entries)
                self._scanned[column] = 0

    def launch(self) -> Launch:
        """The arguments that all of the rule's kernels share, as the columns stand now."""
        rule = self.over(self.rings.cells).rule
        rings = self.device.constant(self.rings.table)
        return self.blank._replace(rule=rule._replace(rings=rings, entries=self._entries))

    def over(self, cells: Array) -> Launch:
        rule = self.blank.rule
        return self.blank._replace(rule=rule._replace(rows=rule.rows._replace(cells=cells)))


def with_arrays(value: Any, convert: Callable[[Array], Array]) -> Any:
    """Nested named tuples, with each array converted."""
    if isinstance(value, tuple):
        return type(value)(*(with_arrays(each, convert) for each in value))
    return convert(value) if getattr(value, "ndim", 0) else value
