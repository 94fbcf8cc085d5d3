"""The merger: it holds matches back until every earlier window has closed."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling.messages import Report
from cepsim.events.kinds import Ints
from cepsim.kernels.jit import hot_kernel, inlined, int64
from cepsim.query.plan import record
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine, Process, Queue, Receive, Work

_HELD_MATCH_BYTES = 48

# A window's tickets form a list. They are stored plus one, so that zeros are empty lists.
_WINDOW = record(first=np.int64, last=np.int64, is_closed=np.int64)


def merger(job: Job, machine: Machine, inbox: Queue, instances: int, windows: list[int]) -> Process:
    """`windows` is how many each query will have."""
    orders = [Merging(count) for count in windows]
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


class Order(NamedTuple):
    windows: np.ndarray  # _WINDOW, and one more that never closes
    following: Ints  # by ticket: the next of its window


@inlined
def may_move_on(order: Order, current: int) -> bool:
    return order.windows[current].is_closed != 0


@hot_kernel
def _merge(
    order: Order, current: int, windows: Ints, ticket: int, closed: Ints, released: Ints
) -> tuple[int, int]:
    """Take tickets in, from `ticket` on. Returns the current window, and how many come out."""
    for index in range(len(windows)):
        waiting, stored = order.windows[windows[index]], ticket + index + 1
        if waiting.first:
            order.following[waiting.last - 1] = stored
        else:
            waiting.first = stored
        waiting.last, order.following[stored - 1] = stored, 0
    for index in range(len(closed)):
        order.windows[closed[index]].is_closed = True
    count = 0
    while True:
        stored, order.windows[current].first = int64(order.windows[current].first), 0
        while stored:
            released[count], stored = stored - 1, order.following[stored - 1]
            count += 1
        if not may_move_on(order, current):
            return current, count
        current += 1


class Merging:
    def __init__(self, windows: int) -> None:
        self.current = 0  # the earliest window that has not closed
        self.held = 0
        self._order = Order(np.zeros(windows + 1, _WINDOW), np.empty(0, np.int64))
        self._released = np.empty(0, np.int64)

    def take(self, report: Report) -> Ints:
        """The tickets that a report lets out, until the next call."""
        tickets, following = report.tickets, self._order.following
        if tickets.stop > len(following):
            room = np.empty(tickets.stop, np.int64)
            self._order = self._order._replace(following=np.concatenate([following, room]))
        self.held += len(tickets)
        if self.held > len(self._released):
            self._released = np.empty(2 * self.held, np.int64)
        self.current, count = _merge(
            self._order, self.current, report.windows, tickets.start, report.closed, self._released
        )
        self.held -= count
        return self._released[:count]


class _BundleClock:
    """When matches would have come out, had they and the closings been reported one by one."""

    def __init__(self) -> None:
        self.found: dict[int, tuple[int, int]] = {}  # by ticket: its window, and when it came
        self.closed_ns: dict[int, int] = {}
        self.window = self.free_ns = 0  # this window's matches have been free to go since then

    def emitted_ns(self, report: Report, released: Ints, machine: Machine) -> Ints:
        assert report.early_ns is not None
        costs, count = machine.costs, len(report.tickets)
        bulk_ns = (len(report.early_ns) - 1) * (costs.hand_off_ns + costs.merge_ns)
        came = (machine.now_ns - (report.early_ns + bulk_ns).round().astype(np.int64)).tolist()
        found = zip(report.windows.tolist(), came, strict=False)
        self.found.update(zip(report.tickets, found, strict=True))
        self.closed_ns.update(zip(report.closed.tolist(), came[count:], strict=True))
        times = []
        for window, came_ns in map(self.found.pop, released.tolist()):
            self.move_on_to(window)
            times.append(max(came_ns, self.free_ns))
        return np.array(times, np.int64)

    def move_on_to(self, window: int) -> None:
        while self.window < window:
            self.free_ns = max(self.free_ns, self.closed_ns.pop(self.window, 0))
            self.window += 1
