"""The three kinds of process. All state is in shared memory, so they only ever wake each other."""

from cepsim.engines.spectre.operator import Operator
from cepsim.engines.spectre.picture import Camera
from cepsim.engines.spectre.splitter import Splitter
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine, Process, Receive, Send


class Bell:
    """Wakes one process. Ringing costs nothing while that is awake, and is not forgotten."""

    def __init__(self, machine: Machine, name: str) -> None:
        self._queue = machine.queue(f"{name}'s bell")
        self._has_rung = self.is_awaited = False

    def ring(self) -> Process:
        self._has_rung = True
        if self.is_awaited:
            self.is_awaited = False
            yield Send(self._queue, None)

    def wait(self) -> Process:
        if not self._has_rung:
            self.is_awaited = True
            yield Receive(self._queue)
        self._has_rung = False


class Processes:
    def __init__(
        self, job: Job, machine: Machine, operators: list[Operator], cameras: list[Camera]
    ) -> None:
        self._job, self._machine, self._operators, self._cameras = job, machine, operators, cameras
        self._splitters = [Splitter(operator, job.events.ticks) for operator in operators]
        self._splitter_bell = Bell(machine, "splitter")
        self._scheduler_bell = Bell(machine, "scheduler")
        self._bells = [Bell(machine, f"instance {index}") for index in range(len(machine.workers))]
        self._stream_has_ended = self._all_is_settled = False

    def splitter(self) -> Process:
        source, arrived = self._job.in_order(self._machine), 0
        while not self._stream_has_ended:
            while self._is_congested():
                self._machine.probe("back pressure")
                yield from self._splitter_bell.wait()
            count = len((yield from source.take()))
            arrived, has_news = arrived + (count or 1), count == 0
            for query, splitter in enumerate(self._splitters):
                yield splitter.split(arrived)
                has_news |= splitter.admit()
                self._machine.hold(f"splitter {query}", splitter.state_bytes())
            self._stream_has_ended = count == 0
            if has_news:
                yield from self._scheduler_bell.ring()

    def scheduler(self) -> Process:
        while not (self._stream_has_ended and all(x.is_over() for x in self._operators)):
            yield from self._scheduler_bell.wait()
            for query in range(len(self._operators)):
                yield from self._cycle(query)
            if self._splitter_bell.is_awaited and not self._is_congested():
                yield from self._splitter_bell.ring()
        self._all_is_settled = True
        for bell in self._bells:
            yield from bell.ring()

    def instance(self, number: int) -> Process:
        while not self._all_is_settled:
            yield from self._bells[number].wait()
            while busy := [each for each in self._operators if each.hands[number] >= 0]:
                for operator in busy:
                    yield operator.take_turn(number)
                    has_news = operator.end_turn(number)
                    if (publishing := operator.work()).counts:
                        yield publishing
                    if has_news:
                        yield from self._scheduler_bell.ring()

    def _cycle(self, query: int) -> Process:
        operator, machine = self._operators[query], self._machine
        dealt, released, work = operator.cycle(), operator.released(), operator.work()
        if released is not None:
            work.counts["merge"] = len(released.heads)
        self._cameras[query].look(machine.now_ns)
        machine.hold(f"versions {query}", operator.state_bytes())
        yield work
        operator.emit(released)
        machine.hold(f"versions {query}", operator.state_bytes())
        machine.hold(f"splitter {query}", self._splitters[query].state_bytes())
        for number in dealt:
            yield from self._bells[number].ring()

    def _is_congested(self) -> bool:
        capacity = self._machine.settings.queue_capacity
        return any(splitter.is_congested(capacity) for splitter in self._splitters)
