"""The machine, on real threads: one for each process. Time is the wall clock's.

A link is a queue here. `Work` takes no time, since the process has already done that work.
"""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from numba.core.event import install_recorder

from cepsim.errors import CepsimError
from cepsim.host import host_processors
from cepsim.sim.base import BaseMachine, Running, has_room, no_primitive, queue_of
from cepsim.sim.primitives import (
    Acquire,
    Core,
    Lock,
    Process,
    Queue,
    Receive,
    ReceiveAny,
    Release,
    Send,
    SleepUntil,
    Work,
)
from cepsim.sim.settings import Costs, Settings

T = TypeVar("T")


def with_kernels_loaded(timed_run: Callable[[], T]) -> T:
    """A run that had to load or compile a kernel has timed that too, so it is made again."""
    with install_recorder("numba:compiler_lock") as loads:
        outcome = timed_run()
    return timed_run() if loads.buffer else outcome


class _Stopped(Exception):
    """Another thread has failed."""


@dataclass(eq=False)
class Thread(Running):
    work: Counter[str] = field(default_factory=Counter)
    overheads: Counter[str] = field(default_factory=Counter)
    busy_ns: int = 0  # processor time
    resumed_ns: int = 0  # when its last request was met
    reply: Any = None  # left by whoever wakes it
    wake: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


@dataclass
class _QueueState:
    messages: deque[tuple[Send, int]] = field(default_factory=deque)
    load: int = 0
    delivered_ns: int = 0
    blocked: deque[tuple[Thread, Send]] = field(default_factory=deque)
    # Who waits for it, and at which place in their list of queues it stands.
    watchers: dict[Thread, int] = field(default_factory=dict)


class ThreadedMachine(BaseMachine):
    """One mutex guards all queues and locks, and is never held while a process runs."""

    def __init__(self, cores: int, settings: Settings, costs: Costs, quantum: int) -> None:
        self._pins: dict[Core, int] = {}
        super().__init__(cores, settings, costs, quantum)
        self.threads: dict[Thread, Process] = {}
        self._guard, self._failed = threading.Lock(), threading.Event()
        self._failure: BaseException | None = None
        self._queues: dict[Queue, _QueueState] = {}
        self._contenders: dict[Lock, deque[Thread]] = {}
        self._watched: dict[Thread, Sequence[Queue]] = {}
        self._awake = self.prepared_ns = 0
        self._started_ns, self._ended_ns = time.perf_counter_ns(), 0
        self._handlers: dict[type, Callable[[Thread, Any], Any]] = {
            Work: self._work, Send: self._send, Receive: self._receive, ReceiveAny: self._receive,
            Acquire: self._acquire, Release: self._release, SleepUntil: self._sleep,
        }  # fmt: skip

    # ---- What engines call

    @property
    def now_ns(self) -> int:
        return (self._ended_ns or time.perf_counter_ns()) - self._started_ns

    def device(self, name: str) -> Core:
        raise CepsimError("A modelled device cannot run on real threads.")

    def queue(self, name: str, capacity: int | None = None) -> Queue:
        queue = Queue(name, capacity or self.settings.queue_capacity)
        self._queues[queue] = _QueueState()
        return queue

    def delivered_ns(self, queue: Queue) -> int:
        return self._queues[queue].delivered_ns

    def start(self, name: str, core: Core, process: Process) -> None:
        self.threads[Thread(name, core)] = process

    def hold(self, owner: str, size_bytes: int) -> None:
        with self._guard:
            super().hold(owner, size_bytes)

    # ---- Running

    def run(self, on_turn: Callable[[], None] = lambda: None) -> None:
        """Run until every process has ended. `on_turn` may raise to stop the run."""
        self._on_turn, self._awake, started = on_turn, len(self.threads), []
        self.prepared_ns = self.now_ns
        try:
            for thread in self.threads:
                real = threading.Thread(target=self._drive, args=[thread], daemon=True)
                real.start()
                started.append(real)
        except RuntimeError:
            self._fail(CepsimError(f"This host cannot start {len(self.threads):,} threads."))
        for real in started:
            real.join()
        self._ended_ns = time.perf_counter_ns()
        if self._failure:
            raise self._failure
        for thread in self.threads:
            self.work.update(thread.work)

    def utilisation(self) -> dict[str, float]:
        shares = dict.fromkeys((core.name for core in self._pins), 0.0)
        for thread in self.threads:
            shares[thread.core.name] += thread.busy_ns / max(self.now_ns, 1)
        return shares

    def _new_core(self, name: str) -> Core:
        available = host_processors()
        if len(self._pins) == len(available):
            raise CepsimError(f"host_cores is more than the {len(available)} that this host has.")
        self._pins[core := Core(name)] = available[len(self._pins)]
        return core

    def _drive(self, thread: Thread) -> None:
        process, reply = self.threads[thread], None
        try:
            if hasattr(os, "sched_setaffinity"):  # macOS places threads as it likes
                os.sched_setaffinity(0, {self._pins[thread.core]})
            while not self._failure:
                self._on_turn()
                thread.resumed_ns = self.now_ns
                thread.request = request = process.send(reply)
                if type(request) not in self._handlers:
                    raise no_primitive(thread, request)
                reply = self._handlers[type(request)](thread, request)
        except StopIteration:
            with self._guard:
                thread.finished = True
                self._leave()
        except BaseException as error:
            self._fail(error)
        thread.busy_ns = time.thread_time_ns()

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._failed.set()
        for thread in self.threads:
            thread.wake.release()

    def _leave(self) -> None:
        """A thread has ended or is about to wait. If it was the last, nobody can wake the rest."""
        self._awake -= 1
        if not self._awake and (stuck := [each for each in self.threads if not each.finished]):
            self._fail(self._deadlock(stuck))

    def _wait(self, thread: Thread) -> Any:
        thread.wake.acquire()
        if self._failure:
            raise _Stopped
        return thread.reply

    def _wake(self, thread: Thread, reply: Any = None) -> None:
        self._awake, thread.reply = self._awake + 1, reply
        thread.wake.release()

    # ---- The primitives

    def _work(self, thread: Thread, request: Work) -> tuple[int, int]:
        thread.work.update(request.counts)
        thread.overheads.update(request.overheads, turn=1)
        return thread.resumed_ns, self.now_ns

    def _send(self, thread: Thread, request: Send) -> bool:
        self._work(thread, Work(hand_off=request.items))
        state = self._queues[queue := queue_of(request.to)]
        with self._guard:
            if not state.blocked and has_room(queue, state.load, request.items):
                self._deliver(state, request)
                return False
            self.probe("back pressure")
            state.blocked.append((thread, request))
            self._leave()
        self._wait(thread)
        return True

    def _deliver(self, state: _QueueState, message: Send) -> None:
        self._count_sent(message)
        if not state.watchers:
            state.messages.append((message, self.now_ns))
            state.load += message.items
            return
        watcher = min(state.watchers, key=state.watchers.__getitem__)
        for queue in self._watched.pop(watcher):
            self._queues[queue].watchers.pop(watcher, None)
        state.delivered_ns = self.now_ns
        self._wake(watcher, message)

    def _receive(self, thread: Thread, request: Receive | ReceiveAny) -> Any:
        queues = request.queues if isinstance(request, ReceiveAny) else [request.queue]
        with self._guard:
            filled = next((queue for queue in queues if self._queues[queue].messages), None)
            if filled:
                message = self._take(filled)
            else:
                self._watched[thread] = queues
                for place, queue in enumerate(queues):
                    self._queues[queue].watchers.setdefault(thread, place)
                self._leave()
        if not filled:
            message = self._wait(thread)
        self._work(thread, Work(hand_off=message.items))
        return message.payload

    def _take(self, queue: Queue) -> Send:
        state = self._queues[queue]
        message, state.delivered_ns = state.messages.popleft()
        state.load -= message.items
        while state.blocked and has_room(queue, state.load, state.blocked[0][1].items):
            sender, waiting = state.blocked.popleft()
            self._deliver(state, waiting)
            self._wake(sender)
        return message

    def _acquire(self, thread: Thread, request: Acquire) -> int:
        self._work(thread, Work(lock=1))
        with self._guard:
            if request.lock not in self._holders:
                self._holders[request.lock] = thread
                return 0
            self._contenders.setdefault(request.lock, deque()).append(thread)
            self._leave()
        asked_ns = self.now_ns
        self._wait(thread)
        return self.now_ns - asked_ns

    def _release(self, thread: Thread, request: Release) -> None:
        with self._guard:
            self._give_up(request.lock, thread)
            if contenders := self._contenders.get(request.lock):
                self._holders[request.lock] = following = contenders.popleft()
                self._wake(following)

    def _sleep(self, thread: Thread, request: SleepUntil) -> None:
        while (left_ns := request.time_ns - self.now_ns) > 0 and not self._failed.wait(
            min(left_ns / 1e9, 0.1)
        ):
            self._on_turn()
