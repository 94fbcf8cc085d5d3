"""All that an engine knows of the machine: what its processes yield, and what it can build."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cepsim.sim.settings import Costs, Settings


@dataclass(frozen=True, eq=False)
class Core:
    name: str


@dataclass(frozen=True, eq=False)
class Lock:
    name: str


@dataclass(frozen=True, eq=False)
class Queue:
    """First in, first out. Senders wait while it is full."""

    name: str
    capacity: int


@dataclass(frozen=True, eq=False)
class Link:
    """A network connection that delivers into a queue, in order."""

    name: str
    into: Queue


class Work:
    """Spend time on the process's core, as in `Work(visit=3, condition=2)`. The names are those of
    `Costs`. Gives back when the work started and ended, in nanoseconds."""

    __slots__ = ("counts", "overheads")

    def __init__(self, **counts: float) -> None:
        self.counts = counts
        self.overheads: dict[str, float] = {}

    def besides(self, **overheads: float) -> "Work":
        """Count what this Python does and the engine that it models would not. Only a simulation
        of real threads charges for that."""
        self.overheads = overheads
        return self


class Send(NamedTuple):
    """Gives back whether it had to wait for room."""

    to: Queue | Link
    payload: Any
    items: int = 1  # what it counts as in a queue, and in hand-offs
    events: int = 0  # how many of the items are events
    size_bytes: int = 0


class Receive(NamedTuple):
    """Wait for the next payload, and give it back."""

    queue: Queue


class ReceiveAny(NamedTuple):
    """`Receive` from the first of the queues that has a payload, or else from the next to get one.

    Of several waiting processes, the one that lists that queue earliest gets the payload.
    """

    queues: Sequence[Queue]


class Acquire(NamedTuple):
    """Gives back how long it waited for the lock, in nanoseconds."""

    lock: Lock


class Release(NamedTuple):
    lock: Lock


class SleepUntil(NamedTuple):
    time_ns: int


Request = Work | Send | Receive | ReceiveAny | Acquire | Release | SleepUntil
Process = Generator[Request, Any, None]


class Machine(Protocol):
    """Another process may run at each yield and, except on real threads, only there."""

    workers: list[Core]
    quantum: int  # most events to handle between two yields
    costs: Costs
    settings: Settings

    @property
    def now_ns(self) -> int: ...

    def helper(self, name: str) -> Core:
        """A core for a splitter, a merger or the like: its own, or else a worker's."""

    def device(self, name: str) -> Core:
        """An accelerator, which never shares a worker's core."""

    def queue(self, name: str, capacity: int | None = None) -> Queue: ...

    def delivered_ns(self, queue: Queue) -> int:
        """When the message that was last received from a queue had entered it."""

    def start(self, name: str, core: Core, process: Process) -> None: ...

    def prepare(self, **overheads: float) -> None:
        """Count work that `build` did ahead. As with `Work.besides`, only real threads pay."""

    def hold(self, owner: str, size_bytes: int) -> None:
        """Say how much state something holds from now on."""

    def probe(self, name: str) -> None:
        """Note that a rare path was taken, so that the verifier can tell whether it got there."""
