"""An operator instance: it matches the windows that it was assigned, on the events it was sent."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling import timing
from cepsim.engines.batch_scheduling.messages import (
    CLOSE,
    KIND_BITS,
    KIND_MASK,
    Batch,
    Feedback,
    Report,
    Samples,
)
from cepsim.engines.batch_scheduling.query_operator import Blueprint, Operator, Processed
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.stream import MARK_BYTES
from cepsim.kernels.state import WINDOW
from cepsim.query.plan import LOOKING_BACK
from cepsim.sim.primitives import Link, Machine, Process, Queue, Receive, Send
from cepsim.sim.sink import Sink

_FEEDBACK_BYTES, _SAMPLE_BYTES = 32, 8
_MOST_SAMPLES = 32  # in one feedback, so that it stays small beside the events


class Deployed(NamedTuple):
    """A query, as its instances know it."""

    blueprint: Blueprint
    sink: Sink
    latencies: timing.Latencies
    scheduler: type[Scheduler]  # says what feedback it needs


class Connections(NamedTuple):
    inbox: Queue
    to_merger: Link
    to_splitter: Link | None


class Instance:
    def __init__(
        self, number: int, machine: Machine, queries: list[Deployed], connections: Connections
    ) -> None:
        self.number, self.machine, self.queries = number, machine, queries
        self.inbox, self.to_merger, self.to_splitter = connections
        self.operators: dict[int, Operator] = {}
        self.untold: dict[int, _Untold] = {}
        self.finished_ns = 0  # its latest batch

    def run(self) -> Process:
        machine = self.machine
        while (batch := (yield Receive(self.inbox))) is not None:
            delivered_ns, query = machine.delivered_ns(self.inbox), batch.query
            if query not in self.operators:
                self.operators[query] = Operator(self.queries[query].blueprint, machine)
                self.untold[query] = _Untold()
            arrivals_ns = delivered_ns - batch.early_ns if len(batch.early_ns) else delivered_ns
            processed = self.operators[query].process(batch.items, arrivals_ns)
            machine.hold(self._owner(query), self.operators[query].state_bytes())
            worked = yield processed.work
            slowness = self._serve(batch, processed, delivered_ns, worked)
            is_close = batch.items & KIND_MASK == CLOSE
            closed = int(np.count_nonzero(is_close))
            if closed or len(processed.found_at):
                yield self._report(batch, processed, is_close, delivered_ns, slowness)
            if self.to_splitter and (feedback := self._feedback(batch, processed.taken, closed)):
                samples = len(feedback.samples.types) if feedback.samples else 0
                size_bytes = _FEEDBACK_BYTES + samples * _SAMPLE_BYTES
                yield Send(self.to_splitter, feedback, size_bytes=size_bytes)
        for query, operator in self.operators.items():
            if operator.plan.windowing.kind == LOOKING_BACK:  # only the end frees a history
                machine.hold(self._owner(query), 0)
        yield Send(self.to_merger, None)
        if self.to_splitter:
            yield Send(self.to_splitter, None)

    def _owner(self, query: int) -> str:
        return f"query {query} at {self.inbox.name}"

    def _serve(
        self, batch: Batch, processed: Processed, delivered_ns: int, worked: tuple[int, int]
    ) -> float:
        """Record each item's times. Returns how many times its cost the work took."""
        start, end = worked
        latencies, taken = self.queries[batch.query].latencies, processed.taken
        slowness = (end - start) / (self.machine.costs.of(processed.work.counts) or 1)
        free_at, hand_off = start, 0.0  # the machine has charged the hand-offs before and after
        if len(batch.early_ns):
            free_at, hand_off = self.finished_ns, float(self.machine.costs.hand_off_ns)
        pace = slowness, hand_off
        took = timing.serve(
            taken, batch.early_ns, float(free_at - delivered_ns), pace, latencies.worst
        )
        self.finished_ns = delivered_ns + round(took)
        latencies.least_peak_ns = max(latencies.least_peak_ns, processed.least_peak_ns)
        if latencies.logs:
            latencies.logs[self.number].add(batch.items, taken)
        return slowness

    def _report(
        self,
        batch: Batch,
        processed: Processed,
        is_close: np.ndarray,
        delivered_ns: int,
        slowness: float,
    ) -> Send:
        matches, found_at, taken = processed.matches, processed.found_at, processed.taken
        deployed, closed = self.queries[batch.query], batch.items[is_close] >> KIND_BITS
        windows, tickets, found = matches.heads[:, WINDOW].copy(), range(0), np.empty(0)
        if len(windows):
            matches.heads[:, WINDOW] = deployed.blueprint.stream.windows["name"][windows]
            found = taken["start"][found_at["item"]] + found_at["cost"] * slowness
            tickets = deployed.sink.confirm(matches, delivered_ns + found.astype(np.int64))
        count, early_ns = len(windows) + len(closed), None
        size_bytes = matches.heads.nbytes + matches.bindings.nbytes + len(closed) * MARK_BYTES
        if len(batch.early_ns):
            ends = taken["start"] + taken["processing"]
            sent = (
                self.machine.now_ns - delivered_ns + timing.bulk_ns(self.machine, count, size_bytes)
            )
            early_ns = sent - np.concatenate([ends[found_at["item"]], ends[is_close]])
        report = Report(batch.query, windows, tickets, closed, early_ns)
        return Send(self.to_merger, report, count, size_bytes=size_bytes)

    def _feedback(self, batch: Batch, taken: np.ndarray, closed: int) -> Feedback | None:
        untold, operator = self.untold[batch.query], self.operators[batch.query]
        untold.taken.append(taken)
        untold.closed += closed
        is_bundle, is_busy = len(batch.early_ns) > 0, operator.has_open_windows
        if is_busy and not is_bundle and self.finished_ns - untold.since_ns < batch.feedback_ns:
            return None
        self.untold[batch.query] = _Untold(self.finished_ns)
        if len(untold.taken) > 1:  # NumPy joins records slowly
            taken = np.frombuffer(b"".join(each.tobytes() for each in untold.taken), taken.dtype)
        events, latency_ns, sampled = taken["overlap"].nonzero()[0], 0.0, None
        if len(events) and (is_busy or operator.plan.windowing.kind == LOOKING_BACK):
            latency_ns = taken["queuing"][events[-1]] + taken["processing"][events[-1]]
        if len(events) and self.queries[batch.query].scheduler.needs_samples:
            few = _spread_out(events)
            weights = taken["overlap"][few] * (len(events) / len(few))
            types = operator.stream.type_of[taken["row"][few]]
            sampled = Samples(types, taken["sample"][few], weights)
        early_ns = self.machine.now_ns - self.finished_ns if is_bundle else 0
        return Feedback(
            batch.query, self.number, len(untold.taken), untold.closed, self.finished_ns,
            latency_ns, sampled, early_ns,
        )  # fmt: skip


class _Untold:
    """What an instance has done for a query since its last feedback."""

    def __init__(self, since_ns: int = 0) -> None:
        self.since_ns, self.closed = since_ns, 0
        self.taken: list[np.ndarray] = []


def _spread_out(events: np.ndarray) -> np.ndarray:
    """At uneven steps, which cannot fall in with a stream whose types take turns."""
    if len(events) <= _MOST_SAMPLES:
        return events
    return events[(_GOLDEN_STEPS * len(events)).astype(np.int64)]


_GOLDEN_STEPS = np.arange(_MOST_SAMPLES) * 0.6180339887498949 % 1
