"""What the simulated machine and the one on real threads have in common."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cepsim.errors import EngineFailure
from cepsim.sim.primitives import (
    Acquire,
    Core,
    Link,
    Lock,
    Queue,
    Receive,
    ReceiveAny,
    Request,
    Send,
)
from cepsim.sim.settings import Costs, Settings


class Deadlock(EngineFailure):
    """No process can go on. The message says who waits for what."""


@dataclass(eq=False)
class Running:
    name: str
    core: Core
    request: Request | None = None
    finished: bool = False


class BaseMachine:
    """Cores, and the tallies that metrics are made of."""

    def __init__(self, cores: int, settings: Settings, costs: Costs, quantum: int) -> None:
        self.settings, self.costs, self.quantum = settings, costs, quantum
        self.work: Counter[str] = Counter()
        self.prepared: Counter[str] = Counter()
        self.probes: set[str] = set()
        self.held: dict[str, int] = {}
        self.events_sent = self.bytes_sent = self.peak_state_bytes = self._state_bytes = 0
        self._holders: dict[Lock, Running] = {}
        self._helpers, self._processors = 0, settings.processors()
        self._shared: list[Core] = []
        self._dealt = 0
        self.workers = [self._dealt_core(f"worker {index}") for index in range(cores)]

    def helper(self, name: str) -> Core:
        if self.settings.helper_cores:
            return self._dealt_core(name)
        self._helpers += 1
        return self.workers[(self._helpers - 1) % len(self.workers)]

    def prepare(self, **overheads: float) -> None:
        self.prepared.update(overheads)

    def hold(self, owner: str, size_bytes: int) -> None:
        self._state_bytes += size_bytes - self.held.get(owner, 0)
        self.held[owner] = size_bytes
        self.peak_state_bytes = max(self.peak_state_bytes, self._state_bytes)

    def probe(self, name: str) -> None:
        self.probes.add(name)

    def _new_core(self, name: str) -> Core:
        raise NotImplementedError

    def _dealt_core(self, name: str) -> Core:
        """On a host with few cores, workers and then helpers are dealt to them in turn. Each
        core keeps the name of the first."""
        if self._processors is None:
            return self._new_core(name)
        if len(self._shared) < self._processors:
            self._shared.append(self._new_core(name))
        self._dealt += 1
        return self._shared[(self._dealt - 1) % self._processors]

    def _count_sent(self, message: Send) -> None:
        self.events_sent += message.events
        self.bytes_sent += message.size_bytes

    def _give_up(self, lock: Lock, running: Running) -> None:
        if self._holders.get(lock) is not running:
            raise RuntimeError(f"{running.name} released '{lock.name}' without holding it")
        del self._holders[lock]

    def _deadlock(self, stuck: Iterable[Running]) -> Deadlock:
        return Deadlock(f"Deadlock: {'; '.join(map(self._waiting, stuck))}.")

    def _waiting(self, running: Running) -> str:
        match running.request:
            case Acquire(lock):
                holder = self._holders[lock].name
                return f"{running.name} waits for lock '{lock.name}', held by {holder}"
            case Send(to):
                return f"{running.name} waits for room in '{queue_of(to).name}'"
            case ReceiveAny(queues):
                names = " or ".join(f"'{queue.name}'" for queue in queues)
                return f"{running.name} waits for a message on {names}"
        assert isinstance(running.request, Receive)
        return f"{running.name} waits for a message on '{running.request.queue.name}'"


def queue_of(to: Queue | Link) -> Queue:
    return to.into if isinstance(to, Link) else to


def has_room(queue: Queue, load: int, items: int) -> bool:
    """A message larger than the queue gets in when the queue is empty."""
    return load == 0 or load + items <= queue.capacity


def no_primitive(running: Running, request: Any) -> TypeError:
    return TypeError(f"{running.name} yielded {request!r}, which is not a primitive")
