"""The merger: it holds matches back until every earlier window has closed."""

from collections import defaultdict

import numpy as np

from cepsim.engines.batch_scheduling.messages import Report
from cepsim.events.kinds import Ints
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine, Process, Queue, Receive, Work

_HELD_MATCH_BYTES = 48


def merger(job: Job, machine: Machine, inbox: Queue, instances: int) -> Process:
    orders = [WindowOrder() for _ in job.plans]
    clock = _BundleClock()
    while instances:
        report = yield Receive(inbox)
        if report is None:
            instances -= 1
            continue
        order = orders[report.query]
        released = order.take(report)
        if order.held:
            machine.probe("match held for order")
        machine.hold(f"merger {report.query}", order.held * _HELD_MATCH_BYTES)
        yield Work(merge=len(report.tickets) + len(report.closed))
        if report.early_ns is None:
            job.sinks[report.query].emit(released)
        else:
            job.sinks[report.query].emit(released, clock.emitted_ns(report, released, machine))
            clock.move_on_to(order.current)


class WindowOrder:
    def __init__(self) -> None:
        self.current = 0  # the earliest window that has not closed
        self.closed: set[int] = set()
        self.waiting: defaultdict[int, list[int]] = defaultdict(list)
        self.held = 0

    def may_move_on(self) -> bool:
        return self.current in self.closed

    def take(self, report: Report) -> list[int]:
        """The tickets that a report lets out."""
        waiting = self.waiting
        for window, ticket in zip(report.windows, report.tickets, strict=True):
            waiting[window].append(ticket)
        self.closed.update(report.closed)
        released = waiting.pop(self.current, [])
        while self.may_move_on():
            self.closed.discard(self.current)
            self.current += 1
            released += waiting.pop(self.current, ())
        self.held += len(report.tickets) - len(released)
        return released


class _BundleClock:
    """When matches would have come out, had they and the closings been reported one by one."""

    def __init__(self) -> None:
        self.found: dict[int, tuple[int, int]] = {}  # by ticket: its window, and when it came
        self.closed_ns: dict[int, int] = {}
        self.window = self.free_ns = 0  # this window's matches have been free to go since then

    def emitted_ns(self, report: Report, released: list[int], machine: Machine) -> Ints:
        assert report.early_ns is not None
        costs, count = machine.costs, len(report.tickets)
        bulk_ns = (len(report.early_ns) - 1) * (costs.hand_off_ns + costs.merge_ns)
        came = (machine.now_ns - (report.early_ns + bulk_ns).round().astype(np.int64)).tolist()
        self.found.update(zip(report.tickets, zip(report.windows, came, strict=False), strict=True))
        self.closed_ns.update(zip(report.closed, came[count:], strict=True))
        times = []
        for window, came_ns in map(self.found.pop, released):
            self.move_on_to(window)
            times.append(max(came_ns, self.free_ns))
        return np.array(times, np.int64)

    def move_on_to(self, window: int) -> None:
        while self.window < window:
            self.free_ns = max(self.free_ns, self.closed_ns.pop(self.window, 0))
            self.window += 1
