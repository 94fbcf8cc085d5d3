"""Where an engine's matches go. The sink notes when, and changes nothing."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.matches import Matches, joined
from cepsim.kernels.state import VARIABLE_BITS
from cepsim.query.plan import Plan
from cepsim.sim.primitives import Machine


class Delivered(NamedTuple):
    """A query's matches as they were emitted, with each one's times."""

    matches: Matches
    confirmed_ns: Ints
    emitted_ns: Ints

    def last_arrival_ns(self, arrived_ns: Ints) -> Ints:
        if len(self.emitted_ns) == 0:
            return self.emitted_ns
        arrivals = arrived_ns[self.matches.bindings >> VARIABLE_BITS]
        return np.maximum.reduceat(arrivals, self.matches.offsets()[:-1])


class Sink:
    """One query's output. A worker confirms matches and gets a ticket for each; whoever puts them
    in order emits the tickets."""

    def __init__(self, plan: Plan, machine: Machine) -> None:
        self._plan, self._machine = plan, machine
        self._parts: list[Matches] = []
        self._confirmed_ns, self._emitted, self._emitted_ns = array("q"), array("q"), array("q")

    def confirm(self, matches: Matches, at_ns: Ints | None = None) -> range:
        """`at_ns` says when within the last quantum each match was found; by default, now."""
        first, count = len(self._confirmed_ns), len(matches.heads)
        if count:
            self._parts.append(matches)
            self._confirmed_ns.extend([self._machine.now_ns] * count if at_ns is None else at_ns.tolist())
        return range(first, first + count)

    def emit(self, tickets: Iterable[int]) -> None:
        self._emitted.extend(tickets)
        self._emitted_ns.extend([self._machine.now_ns] * (len(self._emitted) - len(self._emitted_ns)))

    def delivered(self) -> Delivered:
        order = np.array(self._emitted, np.int64)
        if len(order) and not 0 <= order.min() <= order.max() < len(self._confirmed_ns):
            raise IndexError("an emitted ticket is not one that confirm gave out")
        return Delivered(
            joined(self._parts, self._plan).take(order),
            np.array(self._confirmed_ns, np.int64)[order],
            np.array(self._emitted_ns, np.int64),
        )
