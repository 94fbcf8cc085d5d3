"""One query's shared memory, and the calls that the instances and the scheduler make on it."""

from heapq import heappop, heappush

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre import processing, scheduling
from cepsim.engines.spectre.dozing import awaited_by
from cepsim.engines.spectre.markov import Learner, first_model
from cepsim.engines.spectre.options import SpectreOptions
from cepsim.engines.spectre.windows import cut
from cepsim.engines.stream import stream_for
from cepsim.kernels.bits import all_rows, no_rows
from cepsim.kernels.matches import Matches, collect
from cepsim.kernels.state import DONE, MATCH_COUNT, VALUES, WINDOW, Workspace
from cepsim.kernels.watch import Watched
from cepsim.query.plan import LOOKING_BACK
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine, Work

_TICKET_BITS = 32
_WAITING_MATCH_BYTES = 48
_SEGMENTS_EACH = 2  # so that an instance finds a new one while older ones are still being repaired
_FIRST_VERSIONS, _FIRST_WORDS = 8, 256


class Operator:
    def __init__(self, query: int, job: Job, machine: Machine, options: SpectreOptions) -> None:
        self.plan = plan = job.plans[query]
        self.stream = stream_for(plan, job.events, job.allowance)
        self.looks_back = plan.windowing.kind == LOOKING_BACK
        self.windows, self.until_work = cut(plan, self.stream, job.events, job.allowance)
        self.counters = np.zeros(m.COUNTER_COUNT, np.int64)
        self.counters[[m.FIRST_FREE, m.FIRST_REPORT]] = m.NONE
        self.shared = self._first_memory(machine, options, is_only_query=len(job.plans) == 1)
        self._awaited = awaited_by(plan)
        self.hands = self.shared.instances["hand"]
        self.learner = Learner(self.shared.model, options, job.allowance.halt)
        self._allowance, self._sink = job.allowance, job.sinks[query]
        self._workspace, self._output = (Workspace(plan, job.allowance) for _ in range(2))
        self._bench = self._new_bench()
        self._program, self._turn = plan.program, processing.forward_turn
        if self.looks_back:  # until its window is settled, what a rule consumes is only claimed
            self._program = plan.program._replace(consumes=np.zeros_like(plan.program.consumes))
            self._turn = processing.backward_turn
        self._dealt = np.empty(len(machine.workers) + 1, np.int64)
        self._waiting: list[int] = []  # a heap of valid matches, by window and ticket

    # ---- For an operator instance

    def take_turn(self, instance: int) -> Work:
        while status := self._turn(
            self._program, self.stream.rows, self.shared, instance, self._bench
        ):
            if status == m.NEEDS_WORDS:
                self._add_words()
            else:
                self._workspace.recover(status)
            self._bench = self._new_bench()
        return self.work()

    def end_turn(self, instance: int) -> bool:
        return processing.end_turn(self.shared, instance)

    # ---- For the scheduler

    def cycle(self) -> list[int]:
        """Returns the instances that were given something to do."""
        while True:
            status, hands = scheduling.cycle(self.shared, self._output.found, self._dealt)
            if status == DONE:
                break
            if status == m.NEEDS_VERSIONS:
                self._add_versions()
            else:
                self._output.recover(status)
        self.counters[m.CYCLES] += 1
        if self.counters[m.MEASURED] >= self.learner.due and self.counters[m.MEAN_ROWS]:
            model = self.learner.update(self.shared.model, self.counters)
            self.shared = self.shared._replace(model=model)
        return self._dealt[:hands].tolist()

    def released(self) -> Matches | None:
        """The matches that the last cycle found valid. They name their window by its number."""
        return collect(self._output).copy() if self._output.found.counts[MATCH_COUNT] else None

    def emit(self, released: Matches | None) -> None:
        """Valid matches wait until all earlier windows, of every tree, are settled."""
        waiting = self._waiting
        if released is not None:
            windows = released.heads[:, WINDOW].copy()
            released.heads[:, WINDOW] = self.stream.windows["name"][windows]
            tickets = self._sink.confirm(released)
            for key in (windows << _TICKET_BITS | np.arange(tickets.start, tickets.stop)).tolist():
                heappush(waiting, key)
        limit, due = int(self.counters[m.OLDEST]) + 1 << _TICKET_BITS, []
        while waiting and waiting[0] < limit:
            due.append(heappop(waiting) & (1 << _TICKET_BITS) - 1)
        if due:
            self._sink.emit(due)

    def is_over(self) -> bool:
        return self.counters[m.OLDEST] == len(self.windows) and not self.counters[m.LIVE_VERSIONS]

    def state_bytes(self) -> int:
        versions, words = int(self.counters[m.LIVE_VERSIONS]), int(self.counters[m.LIVE_WORDS])
        return versions * m.VERSION.itemsize + 8 * words + len(self._waiting) * _WAITING_MATCH_BYTES

    def work(self) -> Work:
        """What the kernels have counted since the last call."""
        counts = self.counters[: len(m.WORK_NAMES)]
        work = Work(**{k: n for k, n in zip(m.WORK_NAMES, counts.tolist(), strict=True) if n})
        counts[:] = 0
        return work

    # ---- Memory

    def _first_memory(
        self, machine: Machine, options: SpectreOptions, is_only_query: bool
    ) -> m.Shared:
        plan, stream, counters = self.plan, self.stream, self.counters
        is_undisturbed = is_only_query and not (machine.settings.shares_cores or plan.consumes)
        policy = m.Policy(
            speculates=plan.consumes,
            repairs=options.speculation == "repair",
            learns=options.completion_probability is None and not self.looks_back,
            early_finish=options.early_finish,
            turn=min(machine.quantum, options.check_every) if plan.consumes else machine.quantum,
            joins_turns=is_undisturbed and machine.quantum > 1,
            check_every=options.check_every,
            segment=max(options.lookahead, 1),
            depth=options.lookahead * _SEGMENTS_EACH * len(machine.workers) * plan.consumes,
            head_words=VALUES + 2 * len(plan.values),
        )
        key_groups = np.zeros((stream.groups, 2), np.int64)
        key_groups[:, m.FIRST_SLEEPER] = m.NONE
        instances = np.zeros(len(machine.workers), m.INSTANCE)
        instances["hand"] = m.NONE
        versions, words = np.zeros(0, m.VERSION), np.empty(0, np.int64)
        return m.Shared(
            m.Forest(self.windows, versions, key_groups, no_rows(len(self.windows)), counters),
            m.Store(words, words.view(np.uint64), counters),
            first_model(plan, options),
            policy,
            instances,
            all_rows(len(stream.rows.cells)),
            stream.row_at,
            plan.program.consumes,
        )

    def _new_bench(self) -> processing.Bench:
        scratch, watch = self._workspace.scratch, np.zeros(3, np.int64)
        watched = Watched(*scratch.partial, self.shared.store.marks, watch)
        return processing.Bench(
            scratch._replace(partial=watched),  # type: ignore[arg-type]
            self._workspace.found,
            all_rows(len(self.stream.rows.cells)),
            self._awaited,
        )

    def _grown(self, array: np.ndarray, least: int) -> np.ndarray:
        more = max(len(array), least)
        self._allowance.spend(more * array.itemsize, self.plan.name, "window versions")
        grown = np.zeros(len(array) + more, array.dtype)
        grown[: len(array)] = array
        return grown

    def _add_words(self) -> None:
        words = self._grown(self.shared.store.words, _FIRST_WORDS)
        store = m.Store(words, words.view(np.uint64), self.counters)
        self.shared = self.shared._replace(store=store)

    def _add_versions(self) -> None:
        forest = self.shared.forest
        versions, had = self._grown(forest.versions, _FIRST_VERSIONS), len(forest.versions)
        versions["index"] = np.arange(len(versions))
        versions["next_free"][had:] = np.append(np.arange(had + 1, len(versions)), m.NONE)
        versions["is_gone"][had:] = True
        self.counters[m.FIRST_FREE] = had
        self.shared = self.shared._replace(forest=forest._replace(versions=versions))
