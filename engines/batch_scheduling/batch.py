"""`batch`: the model-based controller of section 4."""

from bisect import bisect_right
from heapq import heapify, heapreplace
from typing import Literal

import numpy as np
from pydantic import Field

from cepsim.engines.batch_scheduling.forecast import Forecaster
from cepsim.engines.batch_scheduling.framework import Framework
from cepsim.engines.batch_scheduling.options import LONGEST_S, ModelOptions
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.query.plan import Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine


class BatchOptions(ModelOptions):
    latency_bound_s: float = Field(
        1,
        gt=0,
        le=LONGEST_S,
        examples=[1e-9, 1e-7, 1e-6, 1e-4],
        description="LB: the bound on each event's operational latency",
    )
    next_instance: Literal["first-free", "in-turn"] = Field(
        "first-free",
        description="where a new batch goes: the first instance with room, or the next (the paper)",
    )


class Controller(Forecaster):
    def __init__(
        self, options: BatchOptions, job: Job, machine: Machine, plan: Plan, stream: Stream
    ) -> None:
        super().__init__(options, job, machine, plan, stream)
        self.bound_ns = options.latency_bound_s * 1e9
        self.goes_in_turn = options.next_instance == "in-turn"
        self.current = -1

    def choose(self, windows: Ints, now_ns: int) -> Ints:
        """Figure 10, for as many windows at once as the current instance has room for."""
        instances, wanted = len(self.backlogs), len(windows)
        chosen: list[int] = []
        if self.model is None:  # nothing can be predicted yet, and spreading is the safe choice
            chosen = [(self.current + 1 + index) % instances for index in range(wanted)]
        loads, unsearched = self.open_windows.tolist(), iter(range(instances))
        while left := wanted - len(chosen):
            count = self._room(self.current % instances, loads, left, now_ns)
            if count:
                self.machine.probe("window batched")
            elif self.goes_in_turn:
                self.machine.probe("batch ended")
                self.current, count = self.current + 1, 1
            elif (instance := next(unsearched, None)) is not None:
                self.machine.probe("batch ended")
                self.current = instance
            else:
                self.machine.probe("no instance has room")
                chosen += self._balanced(loads, left, now_ns)
            loads[self.current % instances] += count
            chosen += [self.current % instances] * count
        self.current = chosen[-1]
        return np.array(chosen)

    def keeps_bound(self, open_windows: int, initial_queuing_ns: int) -> bool:
        return initial_queuing_ns + self.peak_ns(open_windows) <= self.bound_ns

    def _room(self, instance: int, loads: list[int], most: int, now_ns: int) -> int:
        """How many more windows an instance can take, up to `most`."""
        load, queued_ns = loads[instance], self.backlogs[instance].at(now_ns)
        if not self.keeps_bound(load + 1, queued_ns):
            return 0
        if self.keeps_bound(load + most, queued_ns):
            return most
        counts = range(load + 1, load + most)
        return bisect_right(counts, False, key=lambda count: not self.keeps_bound(count, queued_ns))

    def _balanced(self, loads: list[int], count: int, now_ns: int) -> list[int]:
        """With no room anywhere, each window goes where the peak is lowest. Around the mean load,
        the peak is taken to grow evenly."""
        mean = (sum(loads) + count) // len(loads) + 1
        each_ns, chosen = self.peak_ns(mean) / mean or 1, []
        heap = [
            (backlog.at(now_ns) + load * each_ns, instance)
            for instance, (backlog, load) in enumerate(zip(self.backlogs, loads, strict=True))
        ]
        heapify(heap)
        for _ in range(count):
            chosen.append(heapreplace(heap, (heap[0][0] + each_ns, heap[0][1]))[1])
        self.steps += count * len(loads).bit_length()
        return chosen


class Batch(Framework):
    """Windows go to one instance for as long as a latency model predicts that a bound holds."""

    Options = BatchOptions
    probes = (
        *Framework.probes, "feedback", "window batched", "batch ended", "no instance has room",
    )  # fmt: skip

    def scheduler(self, job: Job, machine: Machine, plan: Plan, stream: Stream) -> Scheduler:
        return Controller(self.options, job, machine, plan, stream)
