"""The machine, on SimPy. Time is a whole number of nanoseconds."""

from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import simpy

from cepsim.sim.base import BaseMachine, Running, has_room, no_primitive, queue_of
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


class SimulatedMachine(BaseMachine):
    def __init__(
        self, cores: int, settings: Settings, costs: Costs, schedule: Schedule, quantum: int = 1
    ) -> None:
        self.schedule = schedule
        self.overheads_ns: Mapping[str, float] = {}  # set to simulate real threads
        self.steps: list[Step] | None = None  # recorded if set to a list
        self._env = simpy.Environment()
        self._cores: dict[Core, _CoreState] = {}
        self._queues: dict[Queue, _QueueState] = {}
        self._links: dict[Link, _LinkState] = {}
        self._locks: dict[Lock, simpy.Resource] = {}
        self._processes: list[Running] = []
        self._ready: dict[int, simpy.Event] = {}
        self._watched: dict[simpy.Event, Sequence[Queue]] = {}
        self._handlers: dict[type, Callable[[Running, Any], Steps]] = {
            Work: self._work, Send: self._send, Receive: self._receive,
            ReceiveAny: self._receive_any,
            Acquire: self._acquire, Release: self._release, SleepUntil: self._sleep,
        }  # fmt: skip
        super().__init__(cores, settings, costs, quantum)

    # ---- What engines call

    @property
    def now_ns(self) -> int:
        return int(self._env.now)

    def device(self, name: str) -> Core:
        return self._new_core(name)

    def queue(self, name: str, capacity: int | None = None) -> Queue:
        queue = Queue(name, capacity or self.settings.queue_capacity)
        self._queues[queue] = _QueueState(simpy.Store(self._env))
        return queue

    def delivered_ns(self, queue: Queue) -> int:
        return self._queues[queue].delivered_ns

    def start(self, name: str, core: Core, process: Process) -> None:
        self._cores[core].processes += 1
        self._processes.append(Running(name, core))
        self._env.process(self._drive(len(self._processes) - 1, process))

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
        if stuck := [each for each in self._processes if not each.finished]:
            raise self._deadlock(stuck)

    def utilisation(self) -> dict[str, float]:
        return {
            core.name: state.busy_ns / max(self.now_ns, 1) for core, state in self._cores.items()
        }

    def _new_core(self, name: str) -> Core:
        core = Core(name)
        self._cores[core] = _CoreState(simpy.Resource(self._env), self.schedule.slowness())
        return core

    def _drive(self, number: int, process: Process) -> Steps:
        env, running, reply = self._env, self._processes[number], None
        if self.overheads_ns:
            yield env.timeout(round(self._overhead_ns(self.prepared)))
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
                raise no_primitive(running, request)
            if self.steps is None:
                reply = yield from self._handlers[type(request)](running, request)
                continue
            index, now = len(self.steps), self.now_ns
            self.steps.append(
                Step(running.name, running.core.name, _action(request), _line(process), now, now)
            )
            reply = yield from self._handlers[type(request)](running, request)
            self.steps[index] = self.steps[index]._replace(end_ns=self.now_ns)

    def _overhead_ns(self, counts: Mapping[str, float]) -> float:
        return sum(count * self.overheads_ns.get(f"{kind}_ns", 0) for kind, count in counts.items())

    # ---- The primitives

    def _work(self, running: Running, request: Work) -> Steps:
        core = self._cores[running.core]
        for kind, count in request.counts.items():
            self.work[kind] += count  # type: ignore[assignment]
        cost_ns = self.costs.of(request.counts)
        if self.overheads_ns:
            cost_ns += self._overhead_ns({**request.counts, **request.overheads, "turn": 1})
        planned, core.owed_ns = divmod(cost_ns * core.slowness + core.owed_ns, 1)
        duration = self.schedule.work_ns(int(planned))
        if duration and core.processes > 1:
            with core.turns.request() as turn:
                yield turn
                yield self._env.timeout(duration)
        elif duration:
            yield self._env.timeout(duration)
        core.busy_ns += duration
        return self.now_ns - duration, self.now_ns

    def _send(self, running: Running, request: Send) -> Steps:
        yield from self._work(running, Work(hand_off=request.items))
        queue = queue_of(request.to)
        state = self._queues[queue]
        if must_wait := bool(state.blocked) or not has_room(queue, state.load, request.items):
            self.probe("back pressure")
            state.blocked.append((request.items, room := self._env.event()))
            yield room
        else:
            state.load += request.items
        self._count_sent(request)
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

    def _receive(self, running: Running, request: Receive) -> Steps:
        return self._take(running, self._queues[request.queue].messages.get())

    def _receive_any(self, running: Running, request: ReceiveAny) -> Steps:
        states = [self._queues[queue] for queue in request.queues]
        for state in states:
            if len(state.messages.items) > len(state.messages.get_queue):
                return self._take(running, state.messages.get())
        self._watched[watcher := self._env.event()] = request.queues
        for place, state in enumerate(states):
            state.watchers.setdefault(watcher, place)
        return self._take(running, watcher)

    def _take(self, running: Running, arrival: simpy.Event) -> Steps:
        message, delivered_ns = yield arrival
        state = self._queues[queue := queue_of(message.to)]
        state.load, state.delivered_ns = state.load - message.items, delivered_ns
        while state.blocked and has_room(queue, state.load, state.blocked[0][0]):
            items, room = state.blocked.popleft()
            state.load += items
            room.succeed()
        yield from self._work(running, Work(hand_off=message.items))
        return message.payload

    def _acquire(self, running: Running, request: Acquire) -> Steps:
        if request.lock not in self._locks:
            self._locks[request.lock] = simpy.Resource(self._env)
        asked_ns = self.now_ns
        yield self._locks[request.lock].request()
        self._holders[request.lock], waited_ns = running, self.now_ns - asked_ns
        yield from self._work(running, Work(lock=1))
        return waited_ns

    def _release(self, running: Running, request: Release) -> Steps:
        self._give_up(request.lock, running)
        turns = self._locks[request.lock]
        yield turns.release(turns.users[0])

    def _sleep(self, running: Running, request: SleepUntil) -> Steps:
        yield self._env.timeout(max(0, request.time_ns - self.now_ns))


def _line(process: Any) -> str:
    while getattr(process.gi_yieldfrom, "gi_frame", None):
        process = process.gi_yieldfrom
    return f"{Path(process.gi_code.co_filename).name}, line {process.gi_frame.f_lineno}"


def _action(request: Request) -> str:
    match request:
        case Send(to):
            return f"send to {queue_of(to).name}"
        case Receive(queue):
            return f"receive from {queue.name}"
        case ReceiveAny(queues):
            return f"receive from {queues[0].name}{' or another' * (len(queues) > 1)}"
        case Acquire(lock) | Release(lock):
            return f"{type(request).__name__.lower()} {lock.name}"
    return "work" if isinstance(request, Work) else "sleep"
