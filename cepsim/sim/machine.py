"""The machine, on SimPy. Time is a whole number of nanoseconds."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import simpy

from cepsim.errors import EngineFailure
from cepsim.sim.primitives import (
    Acquire,
    Core,
    Link,
    Lock,
    Process,
    Queue,
    Receive,
    ReceiveAny,
    Release,
    Request,
    Send,
    SleepUntil,
    Work,
)
from cepsim.sim.schedule import Schedule
from cepsim.sim.settings import Costs, Settings

Steps = Generator[simpy.Event, Any, Any]


class Deadlock(EngineFailure):
    """No process can go on. The message says who waits for what."""


class Step(NamedTuple):
    """One request of one process, from when it was made until it was met."""

    process: str
    core: str
    action: str
    line: str  # of the yield
    start_ns: int
    end_ns: int


@dataclass
class _CoreState:
    turns: simpy.Resource
    slowness: float
    processes: int = 0
    busy_ns: int = 0
    owed_ns: float = 0  # the fraction of a nanosecond that rounding has left over


@dataclass
class _QueueState:
    messages: simpy.Store
    load: int = 0  # items sent and not yet received
    delivered_ns: int = 0
    blocked: deque[tuple[int, simpy.Event]] = field(default_factory=deque)
    # Who waits for it among other queues, and at which place in their list it stands.
    watchers: dict[simpy.Event, int] = field(default_factory=dict)


@dataclass
class _LinkState:
    backlog_ns: float = 0  # time that the wire still needed at `backlog_at_ns`
    backlog_at_ns: int = 0
    last_delivery_ns: int = 0


@dataclass
class _LockState:
    turns: simpy.Resource
    holder: "_Running | None" = None
    grant: Any = None


@dataclass(eq=False)
class _Running:
    name: str
    core: Core
    request: Request | None = None
    finished: bool = False


class SimulatedMachine:
    def __init__(
        self, cores: int, settings: Settings, costs: Costs, schedule: Schedule, quantum: int = 1
    ) -> None:
        self.settings, self.costs, self.schedule, self.quantum = settings, costs, schedule, quantum
        self.steps: list[Step] | None = None  # recorded if set to a list
        self.work: Counter[str] = Counter()
        self.probes: set[str] = set()
        self.held: dict[str, int] = {}
        self.events_sent = self.bytes_sent = self.peak_state_bytes = self._state_bytes = 0
        self._env = simpy.Environment()
        self._cores: dict[Core, _CoreState] = {}
        self._queues: dict[Queue, _QueueState] = {}
        self._links: dict[Link, _LinkState] = {}
        self._locks: dict[Lock, _LockState] = {}
        self._processes: list[_Running] = []
        self._ready: dict[int, simpy.Event] = {}
        self._watched: dict[simpy.Event, Sequence[Queue]] = {}
        self._helpers = 0
        self._handlers: dict[type, Callable[[_Running, Any], Steps]] = {
            Work: self._work, Send: self._send, Receive: self._receive,
            ReceiveAny: self._receive_any,
            Acquire: self._acquire, Release: self._release, SleepUntil: self._sleep,
        }  # fmt: skip
        self.workers = [self._core(f"worker {index}") for index in range(cores)]

    # ---- What engines call

    @property
    def now_ns(self) -> int:
        return int(self._env.now)

    def helper(self, name: str) -> Core:
        if self.settings.helper_cores:
            return self._core(name)
        self._helpers += 1
        return self.workers[(self._helpers - 1) % len(self.workers)]

    def device(self, name: str) -> Core:
        return self._core(name)

    def queue(self, name: str, capacity: int | None = None) -> Queue:
        queue = Queue(name, capacity or self.settings.queue_capacity)
        self._queues[queue] = _QueueState(simpy.Store(self._env))
        return queue

    def delivered_ns(self, queue: Queue) -> int:
        return self._queues[queue].delivered_ns

    def start(self, name: str, core: Core, process: Process) -> None:
        self._cores[core].processes += 1
        self._processes.append(_Running(name, core))
        self._env.process(self._drive(len(self._processes) - 1, process))

    def hold(self, owner: str, size_bytes: int) -> None:
        self._state_bytes += size_bytes - self.held.get(owner, 0)
        self.held[owner] = size_bytes
        self.peak_state_bytes = max(self.peak_state_bytes, self._state_bytes)

    def probe(self, name: str) -> None:
        self.probes.add(name)

    # ---- Running

    def run(self, on_turn: Callable[[], None] = lambda: None) -> None:
        """Run until every process has ended. `on_turn` may raise to stop the run."""
        env, self._on_turn = self._env, on_turn
        while True:
            due = env.peek()
            if self._ready and due > env.now:
                self._ready.pop(self.schedule.pick(sorted(self._ready))).succeed()
            elif due == simpy.core.Infinity:
                break
            env.step()
        if stuck := [self._waiting(each) for each in self._processes if not each.finished]:
            raise Deadlock(f"Deadlock: {'; '.join(stuck)}.")

    def utilisation(self) -> dict[str, float]:
        return {
            core.name: state.busy_ns / max(self.now_ns, 1) for core, state in self._cores.items()
        }

    def _core(self, name: str) -> Core:
        core = Core(name)
        self._cores[core] = _CoreState(simpy.Resource(self._env), self.schedule.slowness())
        return core

    def _drive(self, number: int, process: Process) -> Steps:
        env, running, reply = self._env, self._processes[number], None
        while True:
            # SimPy would break ties by insertion order, which hides races.
            if self._ready or env.peek() == env.now:
                self._ready[number] = env.event()
                yield self._ready[number]
            else:
                self.schedule.pick([number])
            self._on_turn()
            try:
                running.request = request = process.send(reply)
            except StopIteration:
                running.finished = True
                return
            if type(request) not in self._handlers:
                raise TypeError(f"{running.name} yielded {request!r}, which is not a primitive")
            if self.steps is None:
                reply = yield from self._handlers[type(request)](running, request)
                continue
            index, now = len(self.steps), self.now_ns
            self.steps.append(
                Step(running.name, running.core.name, _action(request), _line(process), now, now)
            )
            reply = yield from self._handlers[type(request)](running, request)
            self.steps[index] = self.steps[index]._replace(end_ns=self.now_ns)

    def _waiting(self, running: _Running) -> str:
        match running.request:
            case Acquire(lock):
                holder = self._locks[lock].holder
                return (
                    f"{running.name} waits for lock '{lock.name}', held by {holder and holder.name}"
                )
            case Send(to):
                return f"{running.name} waits for room in '{_queue_of(to).name}'"
            case ReceiveAny(queues):
                names = " or ".join(f"'{queue.name}'" for queue in queues)
                return f"{running.name} waits for a message on {names}"
        assert isinstance(running.request, Receive)
        return f"{running.name} waits for a message on '{running.request.queue.name}'"

    # ---- The primitives

    def _work(self, running: _Running, request: Work) -> Steps:
        core = self._cores[running.core]
        for kind, count in request.counts.items():
            self.work[kind] += count  # type: ignore[assignment]
        planned, core.owed_ns = divmod(
            self.costs.of(request.counts) * core.slowness + core.owed_ns, 1
        )
        duration = self.schedule.work_ns(int(planned))
        if duration and core.processes > 1:
            with core.turns.request() as turn:
                yield turn
                yield self._env.timeout(duration)
        elif duration:
            yield self._env.timeout(duration)
        core.busy_ns += duration
        return self.now_ns - duration, self.now_ns

    def _send(self, running: _Running, request: Send) -> Steps:
        yield from self._work(running, Work(hand_off=request.items))
        queue = _queue_of(request.to)
        state = self._queues[queue]
        if must_wait := bool(state.blocked) or not _has_room(queue, state, request.items):
            self.probe("back pressure")
            state.blocked.append((request.items, room := self._env.event()))
            yield room
        else:
            state.load += request.items
        self.events_sent += request.events
        self.bytes_sent += request.size_bytes
        if isinstance(request.to, Link):
            self._transmit(request.to, request)
        else:
            self._deliver(state, request)
        return must_wait

    def _deliver(self, state: _QueueState, message: Send) -> None:
        if not state.watchers:
            state.messages.put((message, self.now_ns))
            return
        watcher = min(state.watchers, key=state.watchers.__getitem__)
        for queue in self._watched.pop(watcher):
            self._queues[queue].watchers.pop(watcher, None)
        watcher.succeed((message, self.now_ns))

    def _transmit(self, link: Link, message: Send) -> None:
        settings, now = self.settings, self.now_ns
        if link not in self._links:
            self._links[link] = _LinkState()
        state = self._links[link]
        # Relative to now, since a float cannot tell nanoseconds apart over a long trace.
        backlog = max(state.backlog_ns - (now - state.backlog_at_ns), 0)
        state.backlog_ns = backlog + message.size_bytes * 8 / settings.link_gbit_s
        state.backlog_at_ns = now
        planned = round(state.backlog_ns + settings.link_latency_us * 1000)
        delay = self.schedule.link_ns(planned, round(settings.link_jitter_us * 1000))
        state.last_delivery_ns = max(state.last_delivery_ns, now + delay)
        into = self._queues[link.into]
        arrival = self._env.timeout(state.last_delivery_ns - now)
        arrival.callbacks.append(lambda _: self._deliver(into, message))

    def _receive(self, running: _Running, request: Receive) -> Steps:
        return self._take(running, self._queues[request.queue].messages.get())

    def _receive_any(self, running: _Running, request: ReceiveAny) -> Steps:
        states = [self._queues[queue] for queue in request.queues]
        for state in states:
            if len(state.messages.items) > len(state.messages.get_queue):
                return self._take(running, state.messages.get())
        self._watched[watcher := self._env.event()] = request.queues
        for place, state in enumerate(states):
            state.watchers.setdefault(watcher, place)
        return self._take(running, watcher)

    def _take(self, running: _Running, arrival: simpy.Event) -> Steps:
        message, delivered_ns = yield arrival
        state = self._queues[queue := _queue_of(message.to)]
        state.load, state.delivered_ns = state.load - message.items, delivered_ns
        while state.blocked and _has_room(queue, state, state.blocked[0][0]):
            items, room = state.blocked.popleft()
            state.load += items
            room.succeed()
        yield from self._work(running, Work(hand_off=message.items))
        return message.payload

    def _acquire(self, running: _Running, request: Acquire) -> Steps:
        if request.lock not in self._locks:
            self._locks[request.lock] = _LockState(simpy.Resource(self._env))
        state, asked_ns = self._locks[request.lock], self.now_ns
        yield (grant := state.turns.request())
        state.holder, state.grant, waited_ns = running, grant, self.now_ns - asked_ns
        yield from self._work(running, Work(lock=1))
        return waited_ns

    def _release(self, running: _Running, request: Release) -> Steps:
        state = self._locks.get(request.lock)
        if state is None or state.holder is not running:
            raise RuntimeError(f"{running.name} released '{request.lock.name}' without holding it")
        state.holder = None
        yield state.turns.release(state.grant)

    def _sleep(self, running: _Running, request: SleepUntil) -> Steps:
        yield self._env.timeout(max(0, request.time_ns - self.now_ns))


def _queue_of(to: Queue | Link) -> Queue:
    return to.into if isinstance(to, Link) else to


def _has_room(queue: Queue, state: _QueueState, items: int) -> bool:
    """A message larger than the queue gets in when the queue is empty."""
    return state.load == 0 or state.load + items <= queue.capacity


def _line(process: Any) -> str:
    while getattr(process.gi_yieldfrom, "gi_frame", None):
        process = process.gi_yieldfrom
    return f"{Path(process.gi_code.co_filename).name}, line {process.gi_frame.f_lineno}"


def _action(request: Request) -> str:
    match request:
        case Send(to):
            return f"send to {_queue_of(to).name}"
        case Receive(queue):
            return f"receive from {queue.name}"
        case ReceiveAny(queues):
            return f"receive from {queues[0].name}{' or another' * (len(queues) > 1)}"
        case Acquire(lock) | Release(lock):
            return f"{type(request).__name__.lower()} {lock.name}"
    return "work" if isinstance(request, Work) else "sleep"
