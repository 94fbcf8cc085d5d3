"""`llsf`: least loaded server first. A baseline of the HYPERSONIC paper."""

from heapq import heapify, heapreplace

import numpy as np

from cepsim.engines.batch_scheduling.framework import Framework
from cepsim.engines.batch_scheduling.messages import Feedback
from cepsim.engines.batch_scheduling.options import FeedbackOptions
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.query.plan import Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine


class LeastLoaded(Scheduler):
    """An instance's load is the windows that it was given and has not yet reported finished.

    Those that wait in its queue count, so a slow instance gets fewer. And a window counts from the
    moment it is assigned, so late feedback cannot send a whole crowd to one instance.
    """

    needs_feedback = True

    def __init__(self, instances: int) -> None:
        self.loads = [0] * instances

    def assign(self, windows: Ints, now_ns: int) -> Ints:
        loads, chosen = self.loads, []
        heap = list(zip(loads, range(len(loads)), strict=True))
        heapify(heap)
        for _ in range(len(windows)):
            instance = heap[0][1]
            loads[instance] += 1
            heapreplace(heap, (loads[instance], instance))
            chosen.append(instance)
        self.steps += len(windows) * len(loads).bit_length()
        return np.array(chosen)

    def hear(self, feedback: Feedback) -> None:
        self.loads[feedback.instance] -= feedback.closed
        self.steps += len(self.loads).bit_length()


class Llsf(Framework):
    """Each window goes to the instance with the lowest load, as far as feedback has told."""

    Options = FeedbackOptions
    probes = (*Framework.probes, "feedback")

    def scheduler(self, job: Job, machine: Machine, plan: Plan, stream: Stream) -> Scheduler:
        return LeastLoaded(len(machine.workers))
