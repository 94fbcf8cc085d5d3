"""From the rows that detection finds, in any order, to matches in their final order."""

from typing import Any

import numpy as np

from cepsim.engines.cdp.rings import Array
from cepsim.engines.cdp.shape import Shape
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.matches import Matches
from cepsim.kernels.state import LENGTH, VALUES, VARIABLE_BITS, WINDOW
from cepsim.sim.sink import Sink


def order_of(xp: Any, shape: Shape, found: Array) -> Array:
    """A rule goes by its steps as listed; a pattern by its first, its last, then the others."""
    last = shape.steps - 1
    keys = [last, 0, *range(last - 1, 0, -1)] if shape.is_pattern else range(shape.steps)
    return xp.lexsort(xp.stack([found[:, step] for step in reversed(keys)]))


def matches_of(xp: Any, shape: Shape, found: Array) -> Matches:
    positions = found[:, : shape.steps][:, :: -1 if shape.is_pattern else 1]
    heads = xp.empty((len(found), VALUES + found.shape[1] - shape.steps), np.int64)
    heads[:, WINDOW], heads[:, LENGTH] = positions[:, 0], shape.steps
    heads[:, VALUES:] = found[:, shape.steps :]
    return Matches(heads, (positions << VARIABLE_BITS | xp.arange(shape.steps)).reshape(-1))


class Output:
    """A pattern's matches are found by their last event and go out by their first, so they wait."""

    def __init__(self, shape: Shape, sink: Sink) -> None:
        self.shape, self.sink = shape, sink
        self._held: list[Ints] = []  # [match, (its positions, its ticket)]
        self._oldest, self._count = INT_MAX, 0

    def confirm(self, found: Ints, at_ns: Ints | None) -> None:
        if len(found):
            tickets = self.sink.confirm(matches_of(np, self.shape, found), at_ns)
            tail = np.arange(tickets.start, tickets.stop)
            self._held.append(np.column_stack([found[:, : self.shape.steps], tail]))
            self._oldest = min(self._oldest, int(self._windows(found).min()))
            self._count += len(found)

    def release(self, first_open: int) -> list[int]:
        """The tickets of the windows before a position, in order."""
        if self._oldest >= first_open:
            return []
        held = np.concatenate(self._held)
        is_due = self._windows(held) < first_open
        due, kept = held[is_due], held[~is_due]
        self._held, self._count = [kept], len(kept)
        self._oldest = int(self._windows(kept).min(initial=INT_MAX))
        return due[order_of(np, self.shape, due), -1].tolist()

    def state_bytes(self) -> int:
        return self._count * 8 * self.shape.found_width

    def _windows(self, found: Ints) -> Ints:
        return found[:, self.shape.steps - 1 if self.shape.is_pattern else 0]
