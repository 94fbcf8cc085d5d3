"""Run the GPU's threads on the CPU, and count their work for the modelled device."""

from collections.abc import Generator
from typing import Any

import numpy as np
from numba.extending import register_jitable

from cepsim.engines.cdp import threads
from cepsim.engines.cdp.columns import Columns
from cepsim.engines.cdp.device_columns import DeviceColumns
from cepsim.engines.cdp.residence import Residence
from cepsim.engines.cdp.search import PROBES, partial_for
from cepsim.engines.cdp.shape import Shape
from cepsim.engines.cdp.threads import END, INCREMENT, MAXIMUM, STARTING, Launch
from cepsim.events.kinds import Ints
from cepsim.kernels.jit import hot_kernel, inlined, int64
from cepsim.kernels.state import WORK_KINDS, Partial
from cepsim.sim.gpu import WARP, Gpu
from cepsim.sim.primitives import Machine, Process, Queue, Receive, Request, Send, Work

# A launch's tally. A warp takes as many steps as its slowest thread.
_WARP_STEPS, _LONGEST, _ATOMICS, _IN_WARP = range(4)
# A paused thread.
_REQUEST, _RANK, _OPERAND, _REPLY, _STEPS = range(5)

_WITH_ATOMICS = (threads.SELECT_EACH, threads.SELECT_ONE, threads.KEEP)
_NONE_PAUSED = np.zeros((0, _STEPS + 1), np.int64)


@register_jitable(forceinline=True)
def _apply(launch: Launch, request: int, item: int, operand: int) -> int:
    if request == INCREMENT:
        launch.counter[0] += 1
        return launch.counter[0] - 1
    old = launch.chosen[item]
    launch.chosen[item] = max(old, operand) if request == MAXIMUM else min(old, operand)
    return 0


@inlined
def _steps_taken(partial: Partial) -> int:
    steps, partial.counts[PROBES] = 1 + partial.counts[PROBES], 0
    for kind in range(WORK_KINDS):
        steps, partial.counts[kind] = steps + partial.counts[kind], 0
    return steps


@inlined
def _tally(tally: Ints, thread: int, steps: int) -> None:
    so_far = tally[_IN_WARP] if thread % WARP else 0
    tally[_IN_WARP] = max(so_far, steps)
    tally[_WARP_STEPS] += tally[_IN_WARP] - so_far
    tally[_LONGEST] = max(tally[_LONGEST], steps)


@hot_kernel
def _run_threads(
    kernel: int, launch: Launch, partial: Partial, span: Ints, paused: Ints, tally: Ints, halt: Ints
) -> None:
    """Run threads `span[0]` up to `span[1]`. Those with a row in `paused` stop at an atomic."""
    item, lane = divmod(span[0], launch.width)
    for thread in range(span[0], span[1]):
        pauses = thread < len(paused)
        rank, reply, steps = lane, int64(STARTING), 0
        if pauses:
            rank, reply = paused[thread, _RANK], paused[thread, _REPLY]
        while True:
            request, rank, operand = threads.resume(kernel, launch, partial, item, rank, reply)
            steps += _steps_taken(partial)
            tally[_ATOMICS] += request != END
            if pauses or request == END:
                break
            reply = _apply(launch, request, item, operand)
        if pauses:
            state = paused[thread]
            state[_REQUEST], state[_RANK], state[_OPERAND] = request, rank, operand
            state[_STEPS] += steps
        else:
            _tally(tally, thread, steps)
        item, lane = (item, lane + 1) if lane + 1 < launch.width else (item + 1, 0)
        if halt[0]:
            return


@hot_kernel
def _run_blocks(launch: Launch, partial: Partial, shared: Ints, tally: Ints, halt: Ints) -> None:
    """Between two barriers, no thread reads what another writes. So their order cannot matter."""
    barriers = 0
    while 1 << barriers < launch.width:
        barriers += 1
    for item in range(launch.items):
        for lane in range(launch.width):
            threads.reduce_share(launch, partial, item, lane, shared[lane])
            _tally(tally, item * launch.width + lane, _steps_taken(partial) + barriers)
        for barrier in range(barriers):
            stride = launch.width >> barrier + 1
            for lane in range(stride):
                threads.reduce_pair(launch, shared[lane], shared[lane + stride])
        threads.reduce_store(launch, item, shared[0])
        if halt[0]:
            return


def atomic(launch: Launch, request: int, item: int, operand: int) -> Generator[Request, Any, int]:
    """Other threads may run before it and after it, but not within it."""
    yield Work()
    reply = _apply(launch, request, item, operand)
    yield Work()
    return reply


class ModelledDevice:
    """With a machine at quantum 1, the schedule interleaves each launch's first warp."""

    xp: Any = np

    def __init__(self, gpu: Gpu, halt: Ints, machine: Machine | None = None) -> None:
        self.gpu, self.halt, self.machine = gpu, halt, machine
        self.memory_bytes = gpu.memory_bytes
        self._partials: dict[Shape, Partial] = {}
        self._shared = np.zeros((threads.BLOCK, 3), np.int64)
        if machine:
            self._ended, self.core = machine.queue("ended threads"), machine.device("GPU")

    def upload(self, array: np.ndarray) -> np.ndarray:
        self.gpu.transfer(array.nbytes)
        return array

    download = upload

    def constant(self, array: np.ndarray) -> np.ndarray:
        """The host does not wait for it."""
        self.gpu.transfer(array.nbytes, waits=False)
        return array

    def array_work(self, items: int, passes: int = 1) -> None:
        for _ in range(passes):
            self.gpu.kernel(-(-items // WARP), 1, 0)

    def probe(self, name: str) -> None:
        if self.machine:
            self.machine.probe(name)

    def launch(self, kernel: int, launch: Launch, shape: Shape) -> Process:
        if shape not in self._partials:
            self._partials[shape] = partial_for(shape)
        partial, tally = self._partials[shape], np.zeros(_IN_WARP + 1, np.int64)
        span = np.array([0, launch.items * launch.width])
        if self.machine and self.machine.quantum == 1 and kernel in _WITH_ATOMICS:
            span[0] = min(span[1], WARP)
            yield from self._interleave(
                self.machine, _Warp(kernel, launch, partial, tally, self.halt)
            )
        if kernel == threads.REDUCE:
            _run_blocks(launch, partial, self._shared, tally, self.halt)
        elif span[0] < span[1]:
            _run_threads(kernel, launch, partial, span, _NONE_PAUSED, tally, self.halt)
        self.gpu.kernel(*tally[:_IN_WARP].tolist())

    def _interleave(self, machine: Machine, warp: "_Warp") -> Process:
        waiting = warp.start()
        if len(waiting) == 1:  # nothing can come between its steps
            list(warp.finish(waiting.pop()))
        for thread in waiting:
            machine.probe("threads interleaved")
            process = _then_report(warp.finish(thread), self._ended)
            machine.start(f"GPU thread {thread}", self.core, process)
        for _ in waiting:
            yield Receive(self._ended)
        warp.count()


def modelled_columns(columns: Columns, residence: Residence) -> DeviceColumns:
    """The host fills its own columns, and copies their events without waiting (section 5.3)."""

    def feed(start: int, stop: int) -> list[Ints]:
        return [residence.device.constant(events) for events in columns.events(start, stop)]

    return DeviceColumns(columns.shape, residence, feed)


def _then_report(thread: Process, ended: Queue) -> Process:
    yield from thread
    yield Send(ended, None, items=0)


class _Warp:
    """A launch's first threads, a step at a time."""

    def __init__(self, kernel: int, launch: Launch, partial: Partial, tally: Ints, halt: Ints):
        self.kernel, self.launch, self.partial = kernel, launch, partial
        self.tally, self.halt = tally, halt
        count = min(launch.items * launch.width, WARP)
        self.paused = np.zeros((count, _STEPS + 1), np.int64)
        self.paused[:, _RANK], self.paused[:, _REPLY] = np.arange(count) % launch.width, STARTING

    def start(self) -> list[int]:
        """The threads that have come to an atomic."""
        self._resume(0, len(self.paused))
        return np.flatnonzero(self.paused[:, _REQUEST] != END).tolist()

    def finish(self, thread: int) -> Process:
        state, item = self.paused[thread], thread // self.launch.width
        while state[_REQUEST] != END and not self.halt[0]:
            state[_REPLY] = yield from atomic(self.launch, state[_REQUEST], item, state[_OPERAND])
            self._resume(thread, thread + 1)

    def count(self) -> None:
        self.tally[_WARP_STEPS] = self.tally[_LONGEST] = self.paused[:, _STEPS].max()

    def _resume(self, first: int, stop: int) -> None:
        span = np.array([first, stop])
        _run_threads(
            self.kernel, self.launch, self.partial, span, self.paused, self.tally, self.halt
        )
