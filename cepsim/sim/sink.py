"""Where an engine's matches go. The sink notes when, and changes nothing."""

import threading
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.matches import Matches, joined
from cepsim.kernels.numbers import KNOWN, UNKNOWN
from cepsim.kernels.state import VARIABLE_BITS, WINDOW
from cepsim.query.plan import HOPPING, Plan
from cepsim.sim.primitives import Machine
from cepsim.sim.source import Source


class Delivered(NamedTuple):
    """A query's matches as they were emitted, with each one's times."""

    matches: Matches
    confirmed_ns: Ints
    emitted_ns: Ints
    events_seen: Ints  # how many events had arrived when it was confirmed

    def last_arrival_ns(self, arrived_ns: Ints) -> Ints:
        return latest_of_each(self.matches, arrived_ns)


def latest_of_each(matches: Matches, times: Ints) -> Ints:
    """For each match, the latest of its events' times, which are given by position."""
    if len(matches.heads) == 0:
        return np.empty(0, np.int64)
    return np.maximum.reduceat(times[matches.bindings >> VARIABLE_BITS], matches.offsets()[:-1])


class Sink:
    """One query's output. A worker confirms matches and gets a ticket for each; whoever puts them
    in order emits the tickets."""

    def __init__(self, plan: Plan, events: EventTable, source: Source, machine: Machine) -> None:
        self._plan, self._events, self._source, self._machine = plan, events, source, machine
        self._events_seen, self._numbering = array("q"), threading.Lock()
        self._parts: list[Matches] = []
        self._confirmed_ns, self._emitted, self._emitted_ns = array("q"), array("q"), array("q")

    def confirm(self, matches: Matches, at_ns: Ints | None = None) -> range:
        """`at_ns` says when within the last quantum each match was found; by default, now."""
        count = len(matches.heads)
        with self._numbering:  # workers may be real threads
            first = len(self._confirmed_ns)
            if count:
                self._parts.append(matches)
                self._events_seen.frombytes(np.full(count, self._source.taken).tobytes())
                self._confirmed_ns.frombytes(self._times(count, at_ns))
        return range(first, first + count)

    def confirm_one(
        self,
        window: int,
        events: Mapping[str, int | Sequence[int]],
        values: Mapping[str, Any] | None = None,
    ) -> range:
        """For engines in plain Python. Events, and a window that opens at one, are positions."""
        variables = self._plan.outline.variables
        bindings = sorted(
            int(position) << VARIABLE_BITS | variables.index(name)
            for name, held in events.items()
            for position in np.atleast_1d(held)
        )
        head = [window, len(bindings)]
        for wanted in self._plan.values:
            value = (values or {})[wanted.name]
            is_stored = value is not None and wanted.text is None
            head += [self._events.encode(value, wanted.kind), KNOWN] if is_stored else [0, UNKNOWN]
        return self.confirm(Matches(np.array([head], np.int64), np.array(bindings, np.int64)))

    def emit(self, tickets: Iterable[int], at_ns: Ints | None = None) -> None:
        """`at_ns` says when each match went out; by default, now."""
        if isinstance(tickets, np.ndarray):
            self._emitted.frombytes(tickets.astype(np.int64, casting="same_kind").tobytes())
        else:
            self._emitted.extend(tickets)
        self._emitted_ns.frombytes(self._times(len(self._emitted) - len(self._emitted_ns), at_ns))

    def _times(self, count: int, at_ns: Ints | None) -> bytes:
        if at_ns is None:
            at_ns = np.full(count, self._machine.now_ns)
        if len(at_ns) != count:
            raise ValueError(f"at_ns has {len(at_ns)} times for {count} matches")
        return np.asarray(at_ns, np.int64).tobytes()

    def delivered(self) -> Delivered:
        order = np.array(self._emitted, np.int64)
        if len(order) and not 0 <= order.min() <= order.max() < len(self._confirmed_ns):
            raise IndexError("an emitted ticket is not one that confirm gave out")
        matches = joined(self._parts, self._plan).take(order)
        positions = [matches.bindings >> VARIABLE_BITS]
        positions += [matches.heads[:, WINDOW]] * (self._plan.windowing.kind != HOPPING)
        if any(len(x) and not 0 <= x.min() <= x.max() < len(self._events) for x in positions):
            raise IndexError("a match names an event or a window by something that is no position")
        return Delivered(
            matches,
            np.array(self._confirmed_ns, np.int64)[order],
            np.array(self._emitted_ns, np.int64),
            np.array(self._events_seen, np.int64)[order],
        )
