"""The event buffer, the match buffer and the agent-global buffer (section 3.2 of the paper)."""

import numpy as np
from numpy.typing import NDArray

from cepsim.engines.hypersonic.automaton import Query
from cepsim.engines.hypersonic.items import BINDINGS, EVENTS, LENGTH, ROW, pointers
from cepsim.events.kinds import Ints
from cepsim.kernels.jit import hot_kernel
from cepsim.kernels.state import VARIABLE_BITS
from cepsim.sim.primitives import Lock

_STAMP, _EXPIRY, _REACH = range(3)


class Fragment:
    """One worker's share of a buffer. An item has the stamp of its storing, and expires at a mark.

    Stored lines are never written again, so a view taken under the lock can be read after it.
    """

    def __init__(self, name: str, side: int) -> None:
        self.lock, self._side = Lock(name), side
        self._items = np.empty((0, 0), np.int64)
        self._notes = np.empty((3, 0), np.int64)  # _REACH is the latest expiry up to each item
        self._start = self._stop = 0

    def store(self, items: Ints, expiries: Ints, stamp: int, mark: int) -> int:
        """Add items, and purge up to a mark. Returns the change in pointers held."""
        change = pointers(self._side, items) + self.purge(mark)
        if self._stop + len(items) > len(self._items) or items.shape[1] > self._items.shape[1]:
            change += self._move(items, mark)
        start, self._stop = self._stop, self._stop + len(items)
        self._items[start : self._stop, : items.shape[1]] = items
        notes = self._notes[:, start : self._stop]
        notes[_STAMP], notes[_EXPIRY] = stamp, expiries
        np.maximum.accumulate(expiries, out=notes[_REACH])
        if start:
            np.maximum(notes[_REACH], self._notes[_REACH, start - 1], out=notes[_REACH])
        return change

    def purge(self, mark: int) -> int:
        """Drop the oldest items, up to the first that outlives a mark."""
        start = self._start
        if start == self._stop or self._notes[_REACH, start] > mark:
            return 0
        self._start = self._first_above(_REACH, mark)
        return -pointers(self._side, self._items[start : self._start])

    def stored_before(self, stamp: int) -> int:
        """Where the items with lower stamps end. The others' owner makes the comparison."""
        if self._start == self._stop or self._notes[_STAMP, self._stop - 1] < stamp:
            return self._stop
        return self._first_above(_STAMP, stamp - 1)

    def view(self, stamp: int, low: int, high: int) -> Ints:
        """The items stored before a stamp, less most that have no bearing on positions `low` up to
        `high`."""
        stop = self.stored_before(stamp)
        if self._side == EVENTS:  # a worker takes its events in order
            stop = min(stop, self._first_above(_REACH, high))
        return self._items[self._first_above(_REACH, low) : stop]

    def _first_above(self, note: int, value: int) -> int:
        notes = self._notes[note, self._start : self._stop]
        return self._start + int(notes.searchsorted(value, "right"))

    def _move(self, coming: Ints, mark: int) -> int:
        """Move to larger arrays, without the expired items that a longer-lived one shielded."""
        items, notes = (
            self._items[self._start : self._stop],
            self._notes[:, self._start : self._stop],
        )
        is_live, change = notes[_EXPIRY] > mark, 0
        if not is_live.all():
            change = -pointers(self._side, items[~is_live])
            items, notes = items[is_live], notes[:, is_live]
        size = 2 * (len(items) + len(coming)) + 16
        self._items = np.empty((size, max(items.shape[1], coming.shape[1])), np.int64)
        self._notes = np.empty((3, size), np.int64)
        self._start, self._stop = 0, len(items)
        self._items[: len(items), : items.shape[1]], self._notes[:, : len(items)] = items, notes
        return change


@hot_kernel
def _admit(present: NDArray[np.bool_], side: int, items: Ints) -> int:
    fresh = 0
    for index in range(len(items)):
        for depth in range(1 if side == EVENTS else items[index, LENGTH]):
            row = items[index, ROW]
            if side != EVENTS:
                row = items[index, BINDINGS + depth] >> VARIABLE_BITS
            fresh += not present[row]
            present[row] = True
    return fresh


class GlobalBuffer:
    """Each event that has entered an agent, alone or inside partial matches, held once."""

    def __init__(self, query: Query) -> None:
        self._row_at, self._purged_to, self.events = query.row_at, 0, 0
        self._present = np.zeros(len(query.rows.cells) + 1, np.bool_)  # row -1 is never present

    def admit(self, side: int, items: Ints) -> None:
        self.events += _admit(self._present, side, items)

    def purge(self, position: int) -> None:
        """Drop the events before a position."""
        if position > self._purged_to:
            rows, self._purged_to = self._row_at[self._purged_to : position], position
            self.events -= int(np.count_nonzero(self._present[rows]))
            self._present[rows] = False
