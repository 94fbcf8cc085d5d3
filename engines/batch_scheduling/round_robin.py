"""`round-robin`: the framework with the simplest scheduler."""

from pydantic import Field

from cepsim.engines.batch_scheduling.forecast import Forecaster
from cepsim.engines.batch_scheduling.framework import Framework
from cepsim.engines.batch_scheduling.options import ModelOptions
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.stream import Stream
from cepsim.errors import CepsimError
from cepsim.events.kinds import Ints
from cepsim.query.plan import Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine


class RoundRobinOptions(ModelOptions):
    batch_size: int = Field(
        1, ge=1, le=2**62, description="how many windows in a row go to one instance"
    )
    predict: bool = Field(
        False, description="record what the latency model predicts; its options apply only then"
    )


class InTurn(Scheduler):
    def __init__(self, instances: int, batch_size: int) -> None:
        self.instances, self.batch_size = instances, batch_size

    def assign(self, windows: Ints, now_ns: int) -> Ints:
        return windows // self.batch_size % self.instances


class Observer(Forecaster):
    """The latency model looks on, and another scheduler steers."""

    steering: Scheduler

    def choose(self, windows: Ints, now_ns: int) -> Ints:
        return self.steering.assign(windows, now_ns)


class RoundRobin(Framework):
    """A splitter deals windows in turn to operator instances, and a merger orders their matches."""

    Options = RoundRobinOptions
    threads_name = "round-robin"

    def scheduler(self, job: Job, machine: Machine, plan: Plan, stream: Stream) -> Scheduler:
        in_turn = InTurn(len(machine.workers), self.options.batch_size)
        if not self.options.predict:
            return in_turn
        if machine.settings.is_threaded:
            raise CepsimError("predict needs simulated times, so it does not run on threads.")
        observer = Observer(self.options, job, machine, plan, stream)
        observer.steering = in_turn
        return observer
