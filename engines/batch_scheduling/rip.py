"""`rip`: fixed chunks of the stream, dealt in turn. A baseline of the HYPERSONIC paper.

An instance matches the windows that open in its chunks. It also gets the events after a chunk for
as long as one of those windows needs them, which is the chunks' overlap.
"""

from pydantic import Field

from cepsim.engines.batch_scheduling.framework import Framework
from cepsim.engines.batch_scheduling.options import FrameworkOptions
from cepsim.engines.batch_scheduling.scheduler import Scheduler
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.query.plan import POSITION, Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine

_WINDOWS_IN_A_CHUNK = 4
_LEAST_CHUNKS_FOR_EACH_CORE = 32
_LEAST_CHUNKS_IN_A_QUEUE = 8


class RipOptions(FrameworkOptions):
    chunk_events: int | None = Field(
        None, ge=1, le=2**62, description="events in a chunk; by default it fits windows and cores"
    )


class ByChunk(Scheduler):
    def __init__(self, instances: int, stream: Stream, chunk_events: int) -> None:
        self.instances, self.chunk_events = instances, chunk_events
        self.opens = stream.windows["opens"]

    def assign(self, windows: Ints, now_ns: int) -> Ints:
        return self.opens[windows] // self.chunk_events % self.instances


def fitting_chunk(stream: Stream, machine: Machine) -> int:
    """What a user who knows the stream would set: long against a window, so that little is sent
    twice, but short enough to keep every core busy."""
    positions, windows = stream.rows.cells[:, POSITION], stream.windows
    lengths = positions[windows["stop"] - 1] - positions[windows["first"]] + 1
    limits = (
        _WINDOWS_IN_A_CHUNK * int(lengths.sum()) // max(len(lengths), 1),
        len(stream.row_at) // (_LEAST_CHUNKS_FOR_EACH_CORE * len(machine.workers)),
        machine.settings.queue_capacity // _LEAST_CHUNKS_IN_A_QUEUE,
    )
    return max(1, min(limits))


class Rip(Framework):
    """The stream is cut into overlapping chunks of a fixed size, dealt to the instances in turn."""

    Options = RipOptions

    def scheduler(self, job: Job, machine: Machine, plan: Plan, stream: Stream) -> Scheduler:
        chunk_events = self.options.chunk_events or fitting_chunk(stream, machine)
        return ByChunk(len(machine.workers), stream, chunk_events)
