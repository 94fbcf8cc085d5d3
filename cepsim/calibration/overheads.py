"""What each engine's Python takes on real threads, on top of the operations that it counts."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from operator import attrgetter
from typing import NamedTuple

from cepsim.calibration.fit import Timed, factor, prices
from cepsim.calibration.workloads import Workload
from cepsim.kernels.state import Allowance
from cepsim.refusals import refusal
from cepsim.sim.registry import load_engine
from cepsim.sim.schedule import Schedule
from cepsim.sim.settings import Costs
from cepsim.sim.simulate import Setup, Simulation
from cepsim.sim.threads import ThreadedMachine, with_kernels_loaded
from cepsim.task import Task

_ENGINES = ("round-robin", "hypersonic")
_TABLES = {1: "one_worker", 2: "more_workers"}
_KEPT_RUNS = 2  # the fastest; their schedules differ, which tells more kinds of work apart
_ALTERNATIONS = 4

_BY_KEY = "PARTITION BY key"
WORKLOADS = (
    Workload("AB", f"SEQ(A a, B b) {_BY_KEY} WHERE b.x > a.x + 600 WITHIN 4000", 500),
    Workload("AB", "SEQ(A a, B b) WITHIN 4"),
    Workload("ABC", "SEQ(A a, B b) WHERE b.x > a.x + 900 WITHIN 60"),
    Workload("ABCD", "SEQ(A a, B b) WHERE b.x > a.x - 999 AND b.x > a.x + 900 WITHIN 60"),
    Workload("ABCD", f"SEQ(A a, B b, C c, D d) {_BY_KEY} WHERE d.x > a.x + 700 WITHIN 30000", 3000),
    Workload("ABCDEF", "SEQ(A a, B b, C c) WHERE c.x > b.x + 900 WITHIN 40"),
    Workload("ABCDEFGHIJ", f"SEQ(A a, B b) {_BY_KEY} WHERE a.x < 300 WITHIN 9000", 200),
    Workload("ABCD", f"SEQ(A a, B b, !C c, D d) {_BY_KEY} WHERE d.x < a.x WITHIN 900", 100),
    Workload("ABCDE", "SEQ(A a, B{2} b, C c) WHERE b.x > a.x AND c.x > a.x + 300 WITHIN 20"),
    Workload("ABC", f"SEQ(A a, B b, C c) {_BY_KEY} WITHIN 10000", 20_000),
    Workload("ABC", f"SEQ(A a, B b, C c) {_BY_KEY} WHERE c.x < 30 WITHIN 200", 20),
    Workload("AB", f"SEQ(A a, B b) {_BY_KEY} WHERE b.x < 100 WITHIN 3 EVENTS", 2000),
    Workload("ABC", f"SEQ(A a, B b, C c) {_BY_KEY} WITHIN 50000 SELECT FIRST", 2000),
    Workload("ABCD", "SEQ(A a, B b, C c) WHERE c.x > a.x WITHIN 100 SELECT FIRST"),
    Workload("ABCD", "SEQ(A a, B b, !C c) WHERE c.x > b.x WITHIN 12"),
    Workload("ABCDEFGHIJKL", "SEQ(A a, B b, C c, D d, E e) WHERE a.x < 500 WITHIN 30"),
)  # fmt: skip


class _Run(NamedTuple):
    preparation: Timed
    span_ns: int  # from then until the last thread ended
    processes: list[Timed]  # each kind's work, and the time that the costs leave unexplained


def thread_overheads(
    costs: Costs, events: int, repeats: int, progress: Callable[[float], None]
) -> dict[str, dict[str, dict[str, float]]]:
    """By engine and table, the price of each kind of work."""
    tasks = [each.task(events) for each in WORKLOADS]
    able = {
        e: [task for task in tasks if not refusal(load_engine(e), task.queries)] for e in _ENGINES
    }
    runs: defaultdict[tuple[str, int, Task], list[_Run]] = defaultdict(list)
    # Repeats are far apart, so that a busy spell of the host spoils only one of them.
    turns = [
        (task, engine, workers)
        for _, task, engine, workers in product(range(repeats), tasks, _ENGINES, _TABLES)
        if task in able[engine]
    ]
    for done, (task, engine, workers) in enumerate(turns):
        machine = with_kernels_loaded(partial(_on_threads, task, engine, workers, costs))
        runs[engine, workers, task].append(_timed(machine))
        progress((done + 1) / len(turns))

    def preparing(engine: str, task: Task) -> Timed:
        """It is the same work for any number of workers."""
        each = (run.preparation for workers in _TABLES for run in runs[engine, workers, task])
        return min(each, key=attrgetter("nanoseconds"))

    def fitted(engine: str) -> dict[str, dict[str, float]]:
        quick: dict[int, list[Timed]] = {workers: [] for workers in _TABLES}
        for workers, task in product(_TABLES, able[engine]):
            by_speed = sorted(runs[engine, workers, task], key=attrgetter("span_ns"))
            quick[workers] += [each for run in by_speed[:_KEPT_RUNS] for each in run.processes]
        preparation = prices([preparing(engine, task) for task in able[engine]])
        return {_TABLES[workers]: own | preparation for workers, own in _by_workers(quick).items()}

    return {engine: fitted(engine) for engine in _ENGINES}


def _by_workers(runs: dict[int, list[Timed]]) -> dict[int, dict[str, float]]:
    """Separate fits would follow the noise. So the tables differ only in the price of a turn, which
    rises when the interpreter moves between cores, and by one factor on all else."""

    def with_own_turns(run: Timed, workers: int) -> Timed:
        counts = dict(run.counts)
        counts[f"turn {workers}"] = counts.pop("turn")
        return run._replace(counts=counts)

    named = {workers: [with_own_turns(run, workers) for run in runs[workers]] for workers in runs}
    factors = dict.fromkeys(runs, 1.0)
    for _ in range(_ALTERNATIONS):
        shared = prices(
            [
                run._replace(nanoseconds=run.nanoseconds / factors[workers])
                for workers in runs
                for run in named[workers]
            ]
        )
        factors = {workers: factor(shared, named[workers]) for workers in runs}
    common = {kind: price for kind, price in shared.items() if not kind.startswith("turn ")}
    return {
        workers: {
            kind: price * factors[workers]
            for kind, price in (common | {"turn": shared[f"turn {workers}"]}).items()
        }
        for workers in runs
    }


def _on_threads(task: Task, engine: str, workers: int, costs: Costs) -> ThreadedMachine:
    setup = Setup.of(load_engine(engine), workers, {"machine": "threads"})
    setup = replace(setup, costs=setup.costs.model_copy(update=dict(costs)))
    run = Simulation(
        setup, task.queries, task.events, None, Schedule(), Allowance(task.max_match_mb)
    )
    run.run()
    assert isinstance(run.machine, ThreadedMachine)
    return run.machine


def _timed(machine: ThreadedMachine) -> _Run:
    """Waits for the interpreter lock are spread over the processes, in proportion to their time."""
    wall_ns, span_ns = machine.now_ns, machine.now_ns - machine.prepared_ns
    stretch = span_ns / wall_ns / max(machine.utilisation().values())
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    left_ns: defaultdict[str, float] = defaultdict(float)
    for thread in machine.threads:
        kind = thread.name.split()[0]
        counts[kind] += thread.work + thread.overheads
        left_ns[kind] += thread.busy_ns * stretch - machine.costs.of(dict(thread.work))
    processes = [Timed(counts[kind], left_ns[kind], wall_ns) for kind in counts]
    return _Run(Timed(machine.prepared, machine.prepared_ns, wall_ns), span_ns, processes)
