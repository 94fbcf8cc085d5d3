"""`round-robin`: the framework with the simplest scheduler."""

from pydantic import Field

from cepsim.engines.batch_scheduling.framework import Framework
from cepsim.engines.batch_scheduling.options import FrameworkOptions, ShortcutOptions
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.batch_scheduling.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.query.plan import Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine

RoundRobinOptions = ShortcutOptions


class InTurnOptions(FrameworkOptions):
    batch_size: int = Field(
        1, ge=1, le=2**62, description="how many windows in a row go to one instance"
    )


class InTurn(Scheduler):
    def __init__(self, instances: int, batch_size: int) -> None:
        self.instances, self.batch_size = instances, batch_size

    def assign(self, windows: Ints, now_ns: int) -> Ints:
        return windows // self.batch_size % self.instances


class RoundRobin(Framework):
    """A splitter deals windows in turn to operator instances, and a merger orders their matches."""

    Options = InTurnOptions

    def scheduler(self, job: Job, machine: Machine, plan: Plan, stream: Stream) -> Scheduler:
        return InTurn(len(machine.workers), self.options.batch_size)
