"""The splitter: it cuts the stream into windows and sends their events to the instances."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling import routing
from cepsim.engines.batch_scheduling.stream import MARK_BYTES, Stream, event_bytes
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.events.table import EventTable
from cepsim.kernels.state import CONDITIONS, VISITS, new_partial
from cepsim.query.plan import LOOKING_BACK, Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Link, Machine, Process, Send, Work

Scheduler = Callable[[Ints], Ints]  # from a query's newly opened windows to their instances


class Batch(NamedTuple):
    query: int
    items: Ints


def splitter(
    job: Job, machine: Machine, streams: list[Stream], links: list[Link], scheduler: Scheduler
) -> Process:
    source = job.in_order(machine)
    queries = [
        _QuerySplitter(plan, stream, job.events, len(links), scheduler)
        for plan, stream in zip(job.plans, streams, strict=True)
    ]
    while True:
        positions = yield from source.take()
        for index, query in enumerate(queries):
            items, tally, work = query.route(positions)
            machine.hold(f"splitter {index}", query.state_bytes(positions))
            yield work
            start, size = 0, event_bytes(query.stream)
            for link, (stop, events) in zip(links, tally.tolist(), strict=True):
                if count := stop - start:
                    size_bytes = events * size + (count - events) * MARK_BYTES
                    yield Send(link, Batch(index, items[start:stop]), count, events, size_bytes)
                start = stop
        if len(positions) == 0:
            break
    for link in links:
        yield Send(link, None)


class _QuerySplitter:
    def __init__(
        self, plan: Plan, stream: Stream, events: EventTable, instances: int, scheduler: Scheduler
    ) -> None:
        self.plan, self.stream, self.scheduler = plan, stream, scheduler
        self.looks_back = plan.windowing.kind == LOOKING_BACK
        self.partial = new_partial(plan)
        self.opens = np.ascontiguousarray(stream.windows["opens"])
        self.assigned = 0
        self.rows_before = np.concatenate([[0], np.cumsum(stream.row_at >= 0)])
        tracked = np.zeros(len(stream.windows), routing.TRACKED)
        routing.set_deadlines(plan.windowing, stream, tracked)
        self.routes = routing.Routes(
            tracked,
            np.argsort(tracked["latest"], kind="stable"),
            np.full(stream.groups, -1, np.int64),
            np.zeros((instances, stream.rows.lanes.shape[1]), np.uint64),
            np.zeros(3, np.int64),
            plan.layout.clock,
            events.ticks,
        )

    def route(self, positions: Ints) -> tuple[Ints, Ints, Work]:
        plan, stream, counts = self.plan, self.stream, self.partial.counts
        first = self.assigned
        if len(positions):
            self.assigned = max(first, int(self.opens.searchsorted(positions.max(), "right")))
        if self.assigned > first:
            instances = self.scheduler(np.arange(first, self.assigned))
            self.routes.windows["instance"][first : self.assigned] = instances
        counts[:] = 0
        if self.looks_back:
            items, tally = routing.route_back(stream, self.routes, positions)
        else:
            items, tally = routing.route_forward(
                plan.windowing, plan.program, stream, self.routes, self.partial, positions
            )
        layout, rows = plan.layout, stream.row_at[positions]
        kept = int(np.count_nonzero(rows >= 0))
        work = Work(
            filter=len(positions) * (len(layout.filters) + len(layout.common)),
            lookup=kept * (len(layout.keys) > 0),
            window=len(items) - int(tally[:, 1].sum()),
            visit=int(counts[VISITS]),
            condition=int(counts[CONDITIONS]) + kept * len(layout.residuals),
        )
        return items, tally, work

    def state_bytes(self, positions: Ints) -> int:
        """Its open windows; for a rule, the events that a later terminator can still reach."""
        if not self.looks_back or len(positions) == 0:
            return int(self.routes.cursors[routing.OPEN_NOW]) * routing.TRACKED.itemsize
        ticks, last = self.routes.ticks, positions.max()
        oldest = ticks.searchsorted(max(int(ticks[last]) - self.plan.windowing.span, INT_MIN))
        return int(self.rows_before[last + 1] - self.rows_before[oldest]) * event_bytes(self.stream)
