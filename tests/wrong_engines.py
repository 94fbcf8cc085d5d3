"""Engines that go wrong on purpose, each in its own way."""

import os
import random
import signal
import sys

from cepsim.engines.batch_scheduling.round_robin import RoundRobin
from cepsim.sim.engine import Engine
from cepsim.sim.primitives import Work


class _WithExtra(RoundRobin):
    def build(self, job, machine):
        super().build(job, machine)
        if len(job.events) >= 3:
            machine.start("extra", machine.workers[0], self.extra(job, machine))


class Raises(_WithExtra):
    def extra(self, job, machine):
        yield Work(visit=1 // 0)


class Segfaults(_WithExtra):
    def extra(self, job, machine):
        yield os.kill(os.getpid(), signal.SIGSEGV)


class Spins(_WithExtra):
    def extra(self, job, machine):
        while True:
            pass
        yield


class NeverEnds(_WithExtra):
    def extra(self, job, machine):
        while True:
            yield Work(visit=1e9)


class Leaks(_WithExtra):
    def extra(self, job, machine):
        yield Work()
        machine.hold("cache", 8)


class Unseeded(_WithExtra):
    def extra(self, job, machine):
        yield Work(visit=1e12 + random.SystemRandom().randrange(10**9))


class Peeks(_WithExtra):
    def extra(self, job, machine):
        last = job.events.arrivals()[-1]
        job.sinks[0].emit(job.sinks[0].confirm_one(last, {"a": last}))
        yield Work()


class Repeats(RoundRobin):
    def build(self, job, machine):
        emit = job.sinks[0].emit
        job.sinks[0].emit = lambda tickets: emit([*tickets, *tickets[-1:]])
        super().build(job, machine)


class Exits(RoundRobin):
    def build(self, job, machine):
        sys.exit("bad configuration")


class CannotRefuse(RoundRobin):
    @classmethod
    def refusal(cls, query):
        return query.no_such_thing


class Hoards(RoundRobin):
    def build(self, job, machine):
        job.allowance.spend(2**60, job.plans[0].name)


class Plain(Engine):
    """It has nothing of its own, not even a way to run."""
