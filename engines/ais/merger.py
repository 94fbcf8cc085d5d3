"""The merger: matches are found in no order, and it lets them out as their windows close."""

import heapq
from typing import NamedTuple

import numpy as np

from cepsim.engines.ais.automaton import Automaton
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.matches import Matches
from cepsim.kernels.state import VARIABLE_BITS, WINDOW
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine, Process, Queue, Receive, Work

# A waiting match: its opener's `ts`, its ticket, and then its events' positions.
_TS, _TICKET, _EVENTS = range(3)


class Report(NamedTuple):
    query: int
    clock: int
    matches: Matches | None = None
    tickets: range = range(0)


def earliest_open_ts(clock: int, span: int, slack: int) -> int:
    """A window that opened before this can gain no match, not even from a late event."""
    return clock - span - slack


def merger(job: Job, machine: Machine, automata: list[Automaton], inbox: Queue) -> Process:
    waiting = [_Waiting(job.events.ticks, automaton.length) for automaton in automata]

    def release(query: int, before_ts: int) -> Process:
        tickets = waiting[query].release(before_ts)
        machine.hold(f"merger {query}", waiting[query].size_bytes)
        if tickets:
            yield Work(merge=len(tickets))
            job.sinks[query].emit(tickets)

    while (report := (yield Receive(inbox))) is not None:
        automaton = automata[report.query]
        if report.matches is not None:
            waiting[report.query].add(report.matches, report.tickets)
        open_ts = earliest_open_ts(report.clock, automaton.span, automaton.slack)
        yield from release(report.query, open_ts)
    for query in range(len(automata)):
        yield from release(query, INT_MAX)


class _Waiting:
    """A heap of runs, one from each report, each sorted by its openers' `ts`."""

    def __init__(self, ticks: Ints, length: int) -> None:
        self._ticks, self._length = ticks, length
        self._runs: list[tuple[int, int, Ints]] = []
        self.size_bytes = 0

    def add(self, matches: Matches, tickets: range) -> None:
        run = np.empty((len(tickets), _EVENTS + self._length), np.int64)
        run[:, _TS] = self._ticks[matches.heads[:, WINDOW]]
        run[:, _TICKET] = np.arange(tickets.start, tickets.stop)
        run[:, _EVENTS:] = matches.bindings.reshape(-1, self._length) >> VARIABLE_BITS
        self._push(run[run[:, _TS].argsort()])
        self.size_bytes += run.nbytes

    def release(self, before_ts: int) -> list[int]:
        """The tickets of the windows that opened before a time, in the order of a result."""
        parts = []
        while self._runs and self._runs[0][0] < before_ts:
            run = heapq.heappop(self._runs)[-1]
            count = int(run[:, _TS].searchsorted(before_ts))
            parts.append(run[:count])
            if count < len(run):
                self._push(run[count:])
        if not parts:
            return []
        released = np.concatenate(parts)
        self.size_bytes -= released.nbytes
        events = released[:, _EVENTS:].T
        return released[np.lexsort((*events[-2:0:-1], events[-1], events[0])), _TICKET].tolist()

    def _push(self, run: Ints) -> None:
        heapq.heappush(self._runs, (int(run[0, _TS]), int(run[0, _TICKET]), run))
