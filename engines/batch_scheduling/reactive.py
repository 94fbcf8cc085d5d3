"""`reactive`: the latency-reactive controller of section 3.2."""

import numpy as np
from pydantic import Field

from cepsim.engines.batch_scheduling.framework import Framework
from cepsim.engines.batch_scheduling.messages import Feedback
from cepsim.engines.batch_scheduling.options import LONGEST_S, FeedbackOptions
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.query.plan import Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine


class ReactiveOptions(FeedbackOptions):
    threshold_s: float = Field(
        0.1,
        gt=0,
        le=LONGEST_S,
        examples=[1e-9, 1e-7, 1e-4],
        description="TH: the operational latency at which windows move on to the next instance",
    )


class ByThreshold(Scheduler):
    needs_feedback = True

    def __init__(self, machine: Machine, threshold_s: float) -> None:
        self.machine, self.threshold_ns = machine, threshold_s * 1e9
        self.latencies_ns = [0.0] * len(machine.workers)  # as last reported
        self.current = 0

    def has_reached_threshold(self) -> bool:
        return self.latencies_ns[self.current] >= self.threshold_ns

    def assign(self, windows: Ints, now_ns: int) -> Ints:
        chosen, index = np.empty(len(windows), np.int64), 0
        while index < len(windows) and self.has_reached_threshold():
            self.machine.probe("threshold reached")
            chosen[index] = self.current = (self.current + 1) % len(self.latencies_ns)
            index += 1
        chosen[index:] = self.current
        self.steps += len(windows)
        return chosen

    def hear(self, feedback: Feedback) -> None:
        self.latencies_ns[feedback.instance] = feedback.latency_ns


class Reactive(Framework):
    """Windows go to one instance until its reported latency reaches a threshold."""

    Options = ReactiveOptions
    probes = (*Framework.probes, "feedback", "threshold reached")

    def scheduler(self, job: Job, machine: Machine, plan: Plan, stream: Stream) -> Scheduler:
        return ByThreshold(machine, self.options.threshold_s)
