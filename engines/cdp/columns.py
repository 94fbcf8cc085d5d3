"""A rule's columns in main memory.

They are laid out for the whole stream ahead of time. An event is paid for when it arrives, and
searches see only what lies between a column's head and its tail.
"""

import numpy as np

from cepsim.engines.cdp.rings import BASE, ENTRIES, HEAD, INDEXED, MASK, TAIL
from cepsim.engines.cdp.search import Rule, entry_of, rule_of
from cepsim.engines.cdp.shape import TERMINATORS, Batch, Shape
from cepsim.events.kinds import Ints
from cepsim.kernels.gather import gather
from cepsim.kernels.jit import hot_kernel
from cepsim.kernels.memory import empty
from cepsim.query.plan import POSITION
from cepsim.sim.primitives import Work


@hot_kernel
def _hash_column(rule: Rule, step: int, entries: Ints) -> None:
    for number in range(len(entries)):
        entries[number] = entry_of(rule, step, number)


class Columns:
    def __init__(self, shape: Shape, start: int, stop: int) -> None:
        self.shape = shape
        rows, _ = gather(shape.plan, shape.events, start, stop)
        lanes = np.unpackbits(rows.lanes.view(np.uint8), axis=1, bitorder="little")
        members = [np.flatnonzero(lanes[lane].view(bool)) for lane in shape.lanes]
        sizes = np.array([len(each) for each in members])
        self.table = np.zeros((len(sizes), ENTRIES + 1), np.int64)
        self.table[:, BASE], self.table[:, MASK] = np.cumsum(sizes) - sizes, -1
        self.cells = empty(int(sizes.sum()) + 1, shape.width)
        self.cells[:, -1] = 0
        self.positions = [rows.cells[each, POSITION] for each in members]
        for base, each in zip(self.table[:, BASE], members, strict=True):
            self.cells[base : base + len(each), :-1] = rows.cells.take(each, axis=0)

    def rule(self) -> Rule:
        """The columns for a CPU to search. Its key index stands for a hash table of lists."""
        entries = empty(len(self.cells) * bool(self.shape.indexed))
        rule = rule_of(self.shape, self.cells, self.table, entries)
        for column, step in self.shape.indexed.items():
            base, size = self.table[column, BASE], len(self.positions[column])
            _hash_column(rule, step, entries[base : base + size])
            entries[base : base + size].sort()
            self.table[column, INDEXED] = self.table[column, ENTRIES] = size
        return rule

    def add(self, start: int, stop: int) -> Work:
        """Take in the events that have arrived: Algorithm 2, lines 1 to 3."""
        before, layout = self.table[:, TAIL].tolist(), self.shape.plan.layout
        after = self.table[:, TAIL] = [int(each.searchsorted(stop)) for each in self.positions]
        added = [new - old for new, old in zip(after, before, strict=True)]
        return Work(
            filter=(stop - start) * len(layout.filters),
            condition=sum(added) * len(layout.residuals),
            visit=sum(added),
            lookup=sum(
                added[column] for column in self.shape.indexed if self.table[column, ENTRIES]
            ),
        )

    def delete_old_events(self, position: int) -> bool:
        """Drop what no terminator from `position` on can use. Returns whether there was any."""
        oldest = zip(self.positions, self.shape.oldest_needed(position), strict=True)
        heads = [int(positions.searchsorted(first)) for positions, first in oldest]
        has_moved = heads != self.table[:, HEAD].tolist()
        self.table[:, HEAD] = heads
        return has_moved

    def state_bytes(self) -> int:
        return int((self.table[:, TAIL] - self.table[:, HEAD]).sum()) * 8 * self.shape.width

    def terminators(self, batch: Batch) -> range:
        """Their numbers."""
        return range(*self.positions[TERMINATORS].searchsorted([batch.start, batch.stop]).tolist())

    def events(self, start: int, stop: int) -> list[Ints]:
        """For each column, its events at positions `start` up to `stop`."""
        ends = (each.searchsorted([start, stop]).tolist() for each in self.positions)
        bases = self.table[:, BASE].tolist()
        return [self.cells[base + a : base + b] for base, (a, b) in zip(bases, ends, strict=True)]
