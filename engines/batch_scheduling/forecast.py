"""A scheduler that keeps the latency model up to date, and records what it predicts."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cepsim.engines.batch_scheduling.latency_model import (
    Bursts,
    Parameters,
    Prediction,
    predict,
)
from cepsim.engines.batch_scheduling.messages import CLOSE, EVENT, KIND_BITS, KIND_MASK, Feedback
from cepsim.engines.batch_scheduling.monitor import Monitor
from cepsim.engines.batch_scheduling.options import ModelOptions
from cepsim.engines.batch_scheduling.scheduler import Routed, Scheduler
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Floats, Ints
from cepsim.query.plan import LOOKING_BACK, Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine

_MOST_RECORDED = 2000  # windows of a query, evenly spread


class Backlog:
    """The initial queuing latency at one instance: the predicted cost of the events that it has
    not yet reported processed, less the time that it has had for them."""

    def __init__(self) -> None:
        self.costs_ns: deque[float] = deque()  # of each such batch
        self.total_ns = 0.0
        self.free_ns = self.sent_ns = 0

    def add(self, cost_ns: float, first_ns: int, last_ns: int) -> None:
        """A batch whose events leave the splitter between two times."""
        self.costs_ns.append(cost_ns)
        self.total_ns += cost_ns
        self.free_ns = max(max(self.free_ns, first_ns) + int(cost_ns), last_ns)
        self.sent_ns = first_ns

    def hear(self, feedback: Feedback) -> None:
        for _ in range(feedback.batches):
            self.total_ns -= self.costs_ns.popleft()
        self.free_ns = feedback.finished_ns
        if self.costs_ns:
            self.free_ns = max(
                self.free_ns + int(self.total_ns), self.sent_ns + int(self.costs_ns[-1])
            )

    def at(self, now_ns: int) -> int:
        return max(self.free_ns - now_ns, 0)


class Forecaster(Scheduler):
    """A subclass adds `choose`."""

    needs_feedback = needs_samples = True

    def __init__(
        self, options: ModelOptions, job: Job, machine: Machine, plan: Plan, stream: Stream
    ) -> None:
        self.machine, self.stream = machine, stream
        self.looks_back = plan.windowing.kind == LOOKING_BACK
        self.monitor = Monitor(options, stream.type_of, len(job.events.types), len(job.plans))
        self.model: tuple[Parameters, Bursts] | None = None
        self.open_windows = np.zeros(len(machine.workers), np.int64)
        self.backlogs = [Backlog() for _ in machine.workers]
        self.predictions: dict[int, Prediction] = {}  # by window
        self._stride = len(stream.windows) // _MOST_RECORDED + 1
        self._next_end = 0  # the earliest window that is recorded for ending a batch
        self._latest: tuple[int, Any] = -1, None  # the latest window's instance and prediction
        self._peaks_ns: dict[int, float] = {}  # by open windows, with an empty queue

    def choose(self, windows: Ints, now_ns: int) -> Ints:
        raise NotImplementedError

    def assign(self, windows: Ints, now_ns: int) -> Ints:
        chosen = self.choose(windows, now_ns)
        if self.model:
            self._record(windows, chosen, now_ns)
        np.add.at(self.open_windows, chosen, 1)
        return chosen

    def _record(self, windows: Ints, chosen: Ints, now_ns: int) -> None:
        """Keep a sample of the predictions, and one of those for the last window of a batch. Only
        for that window has the model been told of the whole batch."""
        instances, first = chosen.tolist(), int(windows[0])

        def prediction(index: int) -> Callable[[], Prediction]:
            assert self.model
            instance = instances[index]
            count = int(self.open_windows[instance]) + instances[: index + 1].count(instance)
            return partial(predict, *self.model, count, self.backlogs[instance].at(now_ns))

        previous, earlier = self._latest
        for index, instance in enumerate(instances):
            if instance != previous and (index or earlier) and first + index > self._next_end:
                self.predictions[first + index - 1] = (
                    prediction(index - 1) if index else earlier
                )()
                self._next_end = first + index + self._stride - 1
            previous = instance
        for index in range(-first % self._stride, len(instances), self._stride):
            self.predictions[first + index] = prediction(index)()
        self._latest = previous, prediction(len(instances) - 1)

    def peak_ns(self, open_windows: int) -> float:
        """The predicted peak at an instance with an empty queue."""
        assert self.model
        self.steps += 1
        if open_windows not in self._peaks_ns:
            self._peaks_ns[open_windows] = predict(*self.model, open_windows, 0).peak
            self.steps += len(self.model[0].iat_bins) + len(self.model[0].latency_bins)
        return self._peaks_ns[open_windows]

    def note(self, routed: Routed) -> None:
        first_ns, last_ns = int(routed.sent_ns[0]), int(routed.sent_ns[-1])
        costs_ns, start = self._costs_so_far_ns(routed.items).tolist(), 0
        for instance, stop in enumerate(routed.ends.tolist()):
            if stop > start:
                overlap = 1 if self.looks_back else self.open_windows[instance] * self.monitor.share
                cost_ns = (costs_ns[stop] - costs_ns[start]) * max(overlap, 1)
                self.backlogs[instance].add(cost_ns, first_ns, last_ns)
            start = stop
        np.subtract.at(self.open_windows, routed.closed_at, 1)
        self.monitor.note(routed)
        if self.monitor.has_ended(now_ns := int(routed.times_ns[-1])):
            parameters, bursts, measured = self.monitor.tumble(now_ns)
            self.model, self._peaks_ns = (parameters, bursts), {}
            self.steps += measured

    def _costs_so_far_ns(self, items: Ints) -> Floats:
        """The running sum of the items' in-window latencies, from 0."""
        is_costly = items & KIND_MASK == (CLOSE if self.looks_back else EVENT)
        rows, costs_ns = items[is_costly] >> KIND_BITS, np.zeros(len(items) + 1)
        if self.looks_back:
            rows = self.stream.windows["stop"][rows] - 1
        costs_ns[1:][is_costly] = self.monitor.means_ns[self.stream.type_of[rows]]
        return costs_ns.cumsum()

    def hear(self, feedback: Feedback) -> None:
        self.backlogs[feedback.instance].hear(feedback)
        if feedback.samples:
            self.monitor.hear(feedback.samples)
