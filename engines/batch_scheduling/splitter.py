"""The splitter: it cuts the stream into windows and sends their events to the instances."""

from bisect import insort
from operator import itemgetter

import numpy as np

from cepsim.engines.batch_scheduling import routing, timing
from cepsim.engines.batch_scheduling.messages import CLOSE, KIND_BITS, KIND_MASK, Batch, Feedback
from cepsim.engines.batch_scheduling.scheduler import Routed, Scheduler
from cepsim.engines.stream import MARK_BYTES, Stream, event_bytes
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.events.slack import assumed_slack
from cepsim.kernels.state import CONDITIONS, VISITS, new_partial
from cepsim.query.plan import LOOKING_BACK, Plan
from cepsim.sim.engine import Job
from cepsim.sim.intake import intake
from cepsim.sim.primitives import Link, Machine, Process, Queue, Receive, Send, Work

_FEEDBACKS_IN_A_SCOPE = 50
_OPEN_WINDOW_BYTES = 24
_ON_TIME = np.empty(0)


def goes_in_bundles(job: Job, machine: Machine) -> bool:
    """Times inside a bundle can be worked out where one query has the cores to itself."""
    settings = machine.settings
    is_alone = len(job.plans) == 1 and not settings.shares_cores
    return settings.pace == "trace" and machine.quantum > 1 and is_alone and _is_ordered(job)


def _is_ordered(job: Job) -> bool:
    return assumed_slack(job.events, job.slack) is None


def splitter(
    job: Job, machine: Machine, queries: list["QuerySplitter"], links: list[Link]
) -> Process:
    source, is_ordered = job.in_order(machine), _is_ordered(job)
    departures = timing.Departures() if goes_in_bundles(job, machine) else None
    while True:
        if departures:
            positions = yield from job.source.take(queries[0].feedback_ns)
        else:
            positions = yield from source.take()
        now_ns = np.full(len(positions), machine.now_ns)
        times_ns = job.source.arrived_ns[positions] if is_ordered else now_ns
        for index, query in enumerate(queries):
            routed, work = query.route(positions, times_ns, times_ns if departures else now_ns)
            machine.hold(f"splitter {index}", query.state_bytes(positions))
            began, ended = yield work
            items, causes, tally = routed
            if departures:
                costs = machine.costs
                busy_ns = len(positions) * costs.ingest_ns + len(items) * costs.hand_off_ns
                left_ns = departures.of(times_ns, ended - began + busy_ns, ended)[causes]
            start, size, early_ns = 0, event_bytes(query.stream), _ON_TIME
            for link, (stop, events) in zip(links, tally.tolist(), strict=True):
                if count := stop - start:
                    size_bytes = events * size + (count - events) * MARK_BYTES
                    if departures:
                        sending_ns = timing.bulk_ns(machine, count, size_bytes) + costs.hand_off_ns
                        early_ns = machine.now_ns - ended + sending_ns - left_ns[start:stop]
                    batch = Batch(index, items[start:stop], early_ns, query.feedback_ns)
                    yield Send(link, batch, count, events, size_bytes)
                start = stop
        if len(positions) == 0:
            break
    for link in links:
        yield Send(link, None)


def listener(
    machine: Machine, inbox: Queue, queries: list["QuerySplitter"], instances: int
) -> Process:
    """The part of the splitter that takes in feedback."""
    while instances:
        feedback = yield Receive(inbox)
        if feedback is None:
            instances -= 1
        else:
            due = machine.now_ns - feedback.early_ns, feedback
            insort(queries[feedback.query].unheard, due, key=itemgetter(0))


class QuerySplitter:
    def __init__(
        self,
        job: Job,
        machine: Machine,
        plan: Plan,
        stream: Stream,
        scheduler: Scheduler,
        feedback_s: float | None,
    ) -> None:
        self.plan, self.stream, self.scheduler, self.machine = plan, stream, scheduler, machine
        self.looks_back = plan.windowing.kind == LOOKING_BACK
        self.partial = new_partial(plan)
        self.opens = np.ascontiguousarray(stream.windows["opens"])
        self.opened_ns = np.zeros(len(self.opens), np.int64)
        self.assigned = self.events_sent = 0
        self.unheard: list[tuple[int, Feedback]] = []  # by when it reached the splitter
        self.feedback_ns = round((feedback_s or 0) * 1e9)
        self._follows_scope = feedback_s is None
        self._is_watching = scheduler.needs_feedback or goes_in_bundles(job, machine)
        self._items = np.empty(0, np.int64)
        self._closed, self._scopes_ns = 0, 0.0
        self.rows_before = np.concatenate([[0], np.cumsum(stream.row_at >= 0)])
        tracked = np.zeros(len(stream.windows), routing.TRACKED)
        routing.set_deadlines(plan.windowing, stream, tracked)
        self.instance_of = tracked["instance"]
        self.routes = routing.Routes(
            tracked,
            np.argsort(tracked["latest"], kind="stable"),
            np.full(stream.groups, -1, np.int64),
            np.zeros((len(machine.workers), stream.rows.lanes.shape[1]), np.uint64),
            np.zeros(6, np.int64),
            plan.layout.clock,
            job.events.ticks,
        )

    def route(self, positions: Ints, times_ns: Ints, sent_ns: Ints) -> tuple[routing.Sorted, Work]:
        plan, stream, counts = self.plan, self.stream, self.partial.counts
        first = self.assigned
        if len(positions):
            self._schedule(positions, times_ns, sent_ns)
        counts[:] = self.routes.cursors[routing.MEMBERSHIPS :] = 0
        if self.looks_back:
            routed = routing.route_back(stream, self.routes, positions)
        else:
            routed = self._route_forward(positions, self.assigned - first)
        each, rows, (items, _, tally) = intake(plan.layout), stream.row_at[positions], routed
        if self._is_watching and len(positions):
            self._watch(rows, times_ns, sent_ns, routed, self.assigned - first)
        kept, events = int(np.count_nonzero(rows >= 0)), int(tally[:, 1].sum())
        self.events_sent += events
        work = Work(
            filter=len(positions) * each.filters,
            lookup=kept * each.lookups,
            window=len(items) - events,
            visit=int(counts[VISITS]),
            condition=int(counts[CONDITIONS]) + kept * each.conditions,
        ).besides(routing=int(self.routes.cursors[routing.MEMBERSHIPS]))
        if self.scheduler.needs_feedback:
            work.counts["schedule"], self.scheduler.steps = self.scheduler.steps, 0
        return routed, work

    def _route_forward(self, positions: Ints, opening: int) -> routing.Sorted:
        plan, routes, made = self.plan, self.routes, np.empty(len(positions), np.int64)
        if len(self._items) < (room := routing.most_items(routes, len(positions), opening)):
            self._items = np.empty(2 * room, np.int64)
        query = plan.windowing, plan.program, self.stream
        count = routing.route_forward(*query, routes, self.partial, positions, self._items, made)
        return routing.by_instance(self._items[:count], made, len(routes.sent))

    def _schedule(self, positions: Ints, times_ns: Ints, sent_ns: Ints) -> None:
        """Assign the windows that open, each knowing only the feedback that came before it."""
        first, unheard = self.assigned, self.unheard
        stop = self.assigned = max(first, int(self.opens.searchsorted(positions.max(), "right")))
        openers = np.minimum(positions.searchsorted(self.opens[first:stop]), len(positions) - 1)
        self.opened_ns[first:stop], decided_ns = times_ns[openers], sent_ns[openers]
        start = first
        while start < stop:
            now_ns, end = int(decided_ns[start - first]), stop
            self._hear(now_ns)
            if unheard:
                end = first + int(decided_ns.searchsorted(unheard[0][0]))
            self.instance_of[start:end] = self.scheduler.assign(np.arange(start, end), now_ns)
            start = end
        self._hear(int(sent_ns[-1]))

    def _hear(self, now_ns: int) -> None:
        while self.unheard and self.unheard[0][0] <= now_ns:
            self.machine.probe("feedback")
            self.scheduler.hear(self.unheard.pop(0)[1])

    def _watch(
        self, rows: Ints, times_ns: Ints, sent_ns: Ints, routed: routing.Sorted, opened: int
    ) -> None:
        items, causes, tally = routed
        is_close = items & KIND_MASK == CLOSE
        closed = items[is_close] >> KIND_BITS
        scopes_ns = times_ns[causes[is_close]] - self.opened_ns[closed]
        if self.scheduler.needs_feedback:
            sums = self.routes.cursors[routing.MEMBERSHIPS :]
            counts, closings = (
                (opened, int(sums[0]), int(sums[1])),
                (self.instance_of[closed], scopes_ns),
            )
            self.scheduler.note(
                Routed(rows, times_ns, sent_ns, items, tally[:, 0], *counts, *closings)
            )
        if self._follows_scope and self.assigned:
            self._closed += len(closed)
            self._scopes_ns += scopes_ns.sum(dtype=float)
            oldest_ns = times_ns[-1] - self.opened_ns[0]  # all that is known until one closes
            scope_ns = self._scopes_ns / self._closed if self._closed else oldest_ns
            self.feedback_ns = int(scope_ns / _FEEDBACKS_IN_A_SCOPE)

    def state_bytes(self, positions: Ints) -> int:
        """Its open windows; for a rule, the events that a later terminator can still reach."""
        if not self.looks_back or len(positions) == 0:
            return int(self.routes.cursors[routing.OPEN_NOW]) * _OPEN_WINDOW_BYTES
        ticks, last = self.routes.ticks, positions.max()
        oldest = ticks.searchsorted(max(int(ticks[last]) - self.plan.windowing.span, INT_MIN))
        return int(self.rows_before[last + 1] - self.rows_before[oldest]) * event_bytes(self.stream)
