"""The merger: it holds matches back until every earlier window has closed."""

from collections import defaultdict
from typing import NamedTuple

from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine, Process, Queue, Receive, Work

_HELD_MATCH_BYTES = 48


class Report(NamedTuple):
    """From an instance. Windows are numbered in the order they opened."""

    query: int
    windows: list[int]  # one for each ticket
    tickets: range
    closed: list[int]


def merger(job: Job, machine: Machine, inbox: Queue, instances: int) -> Process:
    orders = [WindowOrder() for _ in job.plans]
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
        job.sinks[report.query].emit(released)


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
