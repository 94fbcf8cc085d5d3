"""Where an engine's events come from: the source, and the K-slack stage behind it."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from cepsim.errors import CepsimError
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.events.slack import arrival_times, assumed_slack
from cepsim.events.table import EventTable
from cepsim.kernels import reorder
from cepsim.sim.primitives import Machine, Request, SleepUntil, Work
from cepsim.sim.settings import Settings

Batch = Generator[Request, Any, Ints]

NOT_YET = -1
_LONGEST_NS = 2**62


class Source:
    """Hands out events in arrival order. An event is its position, so `<` is stream order."""

    def __init__(
        self,
        events: EventTable,
        machine: Machine,
        settings: Settings,
        progress: Callable[[float], None],
    ) -> None:
        self.arrived_ns = np.full(len(events), NOT_YET, np.int64)  # by position
        self._machine, self._progress = machine, progress
        self._arrivals, self.taken = events.arrivals(), 0
        self._due_ns = _due_ns(events, settings.speedup) if settings.pace == "trace" else None

    def take(self, gather_ns: int = 0) -> Batch:
        """Wait for the next events, at most a quantum. None are left when the result is empty.

        At the trace's pace, it waits for those that arrive within `gather_ns` of the first.
        """
        machine, start = self._machine, self.taken
        stop = min(start + machine.quantum, len(self._arrivals))
        if self._due_ns is not None and start < stop:
            due = self._due_ns[start:stop]
            last = due.searchsorted(int(due[0]) + gather_ns, "right") - 1 if gather_ns else 0
            if due[last] > machine.now_ns:
                yield SleepUntil(int(due[last]))
            stop = start + int(due.searchsorted(machine.now_ns, "right"))
        positions, self.taken = self._arrivals[start:stop], stop
        self.arrived_ns[positions] = (
            machine.now_ns if self._due_ns is None else self._due_ns[start:stop]
        )
        self._progress(stop - start)
        yield Work(ingest=stop - start)
        return positions


def _due_ns(events: EventTable, speedup: float) -> Ints:
    if len(events) == 0:
        return np.empty(0, np.int64)
    if events.time.tick_ns is None:
        raise CepsimError("To play a trace at its own pace, say what ts counts with --time-unit.")
    ticks = arrival_times(events)
    due = (ticks - ticks[0]) * (float(events.time.tick_ns) / speedup)
    if due[-1] > _LONGEST_NS:
        raise CepsimError("At this speed-up the trace lasts over 146 years. Raise --speedup.")
    return due.round().astype(np.int64)


class InOrder:
    """The K-slack stage: a source whose events come in stream order.

    With no slack given it uses the smallest that loses nothing, and an ordered stream skips it.
    """

    def __init__(
        self, source: Source, events: EventTable, slack: int | None, machine: Machine
    ) -> None:
        self._source, self._ticks, self._machine = source, events.ticks, machine
        self._slack = assumed_slack(events, slack)
        room = 0 if self._slack is None else len(events)
        self._heap, self._released = np.empty((2, room), np.int64)
        self._state = np.array([0, INT_MIN, 0])
        self._event_bytes = 8 * len(events.cells)
        self._next = self._count = 0

    def take(self) -> Batch:
        if self._slack is None:
            return (yield from self._source.take())
        state, machine = self._state, self._machine
        while self._next == self._count:
            arrived = yield from self._source.take()
            if len(arrived) == 0 and state[reorder.HELD] == 0:
                break
            if len(arrived) and self._ticks[arrived].min() < state[reorder.CLOCK]:
                machine.probe("out-of-order arrival")
            self._next, state[reorder.STEPS] = 0, 0
            self._count = reorder.reorder(
                self._heap, state, self._ticks, self._slack, arrived, self._released
            )
            machine.hold("K-slack buffer", int(state[reorder.HELD]) * self._event_bytes)
            yield Work(reorder=int(state[reorder.STEPS]))
        start, self._next = self._next, min(self._next + machine.quantum, self._count)
        return self._released[start : self._next].copy()
