"""The cost of each counted operation, in compiled code and on data that fits the cache."""

import time
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from cepsim.calibration.fit import Timed, prices
from cepsim.calibration.workloads import Workload
from cepsim.engines.batch_scheduling.merger import Merging
from cepsim.engines.batch_scheduling.messages import Report
from cepsim.events.kinds import INT_MIN
from cepsim.events.table import EventTable
from cepsim.kernels import reorder
from cepsim.kernels.bits import Bits, all_rows
from cepsim.kernels.cut import cut_windows
from cepsim.kernels.gather import gather
from cepsim.kernels.jit import hot_kernel, int64, kernel
from cepsim.kernels.qualify import first_qualifying
from cepsim.kernels.settle import settle
from cepsim.kernels.state import (
    CANDIDATES,
    CONDITIONS,
    DONE,
    VISITS,
    Allowance,
    Found,
    Partial,
    Rows,
    Scratch,
    Workspace,
    new_partial,
)
from cepsim.kernels.window import Stretch, advance
from cepsim.query.compile import Shortcuts, compile_plan
from cepsim.query.plan import Plan, Program
from cepsim.sim.intake import intake
from cepsim.sim.primitives import Process, Queue, Receive, Send
from cepsim.sim.settings import KERNEL_WORK, Costs, Settings
from cepsim.sim.threads import ThreadedMachine

_EVENTS = 1 << 16
_BATCH, _ITEM_WORDS = 4096, 4  # a full quantum, of events with a few attributes

_HOLDING = " AND ".join(f"b.x < a.x + {1000 + more}" for more in range(3))
# The second step is tried on every event: with no condition, with one, and with several.
_SCANS = (
    Workload("AB", "SEQ(A a, B b) WITHIN 2"),
    Workload("AB", "SEQ(A a, B b) WHERE b.x > a.x + 999 WITHIN 2"),
    Workload("AB", "SEQ(A a, B b) WHERE b.x < a.x + 1000 AND b.x > a.x + 999 WITHIN 2"),
    Workload("AB", "SEQ(A a, B b) WHERE b.x < a.x + 1000 AND b.key > a.key WITHIN 2"),
    Workload("AB", f"SEQ(A a, B b) WHERE {_HOLDING} AND b.x > a.x + 999 WITHIN 2"),
)
# From no match among the partial matches, to nearly all.
_SEARCHES = (
    Workload("ABC", "SEQ(A a, B b, C c) WHERE c.x > b.x + 999 WITHIN 15"),
    Workload("ABCD", "SEQ(A a, B b, C c, D d) WHERE d.x > a.x + 900 WITHIN 16"),
    Workload("ABC", "SEQ(A a, B b, C c) WHERE b.x > a.x WITHIN 15"),
    Workload("AB", "SEQ(A a, B b) WITHIN 12"),
)
_FILTERS = " AND ".join(f"{each}.x < 1000 AND {each}.key >= 0" for each in "abcd")
_INTAKES = (
    Workload("A", "SEQ(A a, A b) WHERE b.x > a.x WITHIN 2"),
    Workload("ABCD", f"SEQ(A a, B b, C c, D d) WHERE b.x > a.x AND {_FILTERS} WITHIN 2"),
    Workload("A", "SEQ(A a, A b) PARTITION BY key WHERE b.x > a.x WITHIN 2", 10_000),
)

_lock, _unlock, _new_lock = (
    numba.types.ExternalFunction(f"pthread_mutex_{name}", numba.intc(*[numba.uintp] * arguments))
    for name, arguments in (("lock", 1), ("unlock", 1), ("init", 2))
)


def operation_costs(repeats: int) -> dict[str, float]:
    scanning = prices([_scan(*_planned(each), repeats) for each in _SCANS])
    return {
        **prices([_intake(*_planned(each), repeats) for each in _INTAKES]),
        **scanning,
        **prices([_search(*_planned(each), repeats, scanning) for each in _SEARCHES]),
        "window": _window_ns(*_planned(_SEARCHES[0]), repeats),
        "reorder": _reorder_ns(repeats),
        "hand_off": min(_hand_off_ns() for _ in range(repeats)),
        "merge": _merge_ns(repeats),
        "lock": _least_ns(partial(_take_a_lock, _EVENTS), repeats) / _EVENTS,
    }


def _least_ns(work: Callable[[], object], repeats: int) -> float:
    """Whatever else the host does can only add time. The first run compiles."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter_ns()
        work()
        times.append(time.perf_counter_ns() - started)
    return min(times)


def _planned(workload: Workload) -> tuple[Plan, EventTable]:
    task = workload.task(_EVENTS)
    return compile_plan(task.queries[0], task.events, Shortcuts()), task.events


def _intake(plan: Plan, events: EventTable, repeats: int) -> Timed:
    spent = _least_ns(partial(gather, plan, events, 0, len(events)), repeats)
    filters, lookups, _ = intake(plan.layout)
    each = {"ingest": 1, "filter": filters, "lookup": lookups}
    return Timed({kind: count * len(events) for kind, count in each.items()}, spent, spent)


def _scan(plan: Plan, events: EventTable, repeats: int) -> Timed:
    rows, hand = gather(plan, events, 0, len(events))[0], new_partial(plan)
    visible, hand.bound[0] = all_rows(len(rows.cells)), 0
    spent = _least_ns(partial(_try_every_row, plan.program, rows, visible, hand), repeats)
    return Timed({"visit": hand.counts[VISITS], "condition": hand.counts[CONDITIONS]}, spent, spent)


@hot_kernel
def _try_every_row(program: Program, rows: Rows, visible: Bits, hand: Partial) -> None:
    hand.counts[VISITS] = hand.counts[CONDITIONS] = 0
    step, row, stop = program.steps[program.entries[0] + 1], int64(1), len(rows.cells)
    while row < stop:
        row = first_qualifying(program, rows, visible, hand, step, row, stop) + 1


def _window_ns(plan: Plan, events: EventTable, repeats: int) -> float:
    rows, starts = gather(plan, events, 0, len(events))
    cut = partial(cut_windows, plan, rows, starts, (0, len(events)))
    spent = _least_ns(lambda: cut(Allowance(1024)), repeats)
    return spent / len(cut(Allowance(1024))) / 2  # each opens and closes


def _search(plan: Plan, events: EventTable, repeats: int, scanning: dict[str, float]) -> Timed:
    """Whole windows through the window kernel, less the time of their visits and conditions."""
    workspace = Workspace(plan, Allowance(1024))
    rows, starts = gather(plan, events, 0, len(events))
    windows = cut_windows(plan, rows, starts, (0, len(events)), workspace.allowance)
    visible = all_rows(len(rows.cells))

    def search() -> None:
        while True:
            scratch, found = workspace.scratch, workspace.found
            scratch.partial.counts[:] = found.counts[:] = 0
            status = _match_windows(plan.program, rows, visible, windows, scratch, found)
            if status == DONE:
                return
            workspace.recover(status)

    spent = _least_ns(search, repeats)
    counts = dict(zip(KERNEL_WORK, workspace.scratch.partial.counts.tolist(), strict=False))
    known = sum(counts.pop(kind) * price for kind, price in scanning.items())
    return Timed(counts, spent - known, spent)


@hot_kernel
def _match_windows(
    program: Program, rows: Rows, visible: Bits, windows: np.ndarray, scratch: Scratch, found: Found
) -> int:
    """The search as engines have it, without the reference's indexes."""
    for index in range(len(windows)):
        first = int64(windows[index].first)
        whole = Stretch(first, first, int64(windows[index].stop), True)
        status = advance(program, rows, visible, whole, scratch.parked[:0], scratch)
        if status == DONE and scratch.partial.counts[CANDIDATES]:
            status = settle(program, rows, visible, index, scratch, found)
        if status != DONE:
            return status
    return DONE


def _reorder_ns(repeats: int) -> float:
    slack, ticks, state = 1000, np.arange(_EVENTS), np.zeros(3, np.int64)
    arrivals = np.argsort(ticks + np.random.default_rng(0).integers(slack, size=_EVENTS))
    heap, released = np.zeros((2, _EVENTS), np.int64)

    def run() -> None:
        state[:] = 0, INT_MIN, 0
        reorder.reorder(heap, state, ticks, slack, arrivals, released)

    return _least_ns(run, repeats) / int(state[reorder.STEPS])


def _merge_ns(repeats: int) -> float:
    """Two instances report on alternate windows, with none to three matches in each."""
    random, reports, ticket = np.random.default_rng(0), [], 0
    for batch in np.arange(_EVENTS).reshape(-1, _BATCH):
        for closed in (batch[1::2].copy(), batch[::2].copy()):
            windows = closed.repeat(random.integers(4, size=len(closed)))
            reports.append(Report(0, windows, range(ticket, ticket + len(windows)), closed))
            ticket += len(windows)

    def run() -> None:
        merging = Merging(_EVENTS)
        for report in reports:
            merging.take(report)

    return _least_ns(run, repeats) / (ticket + _EVENTS)


def _hand_off_ns() -> float:
    """One real thread writes batches of items and sends them, and another reads them."""
    items, batches = np.ones((_BATCH, _ITEM_WORDS), np.int64), 256

    def sender(queue: Queue) -> Process:
        for _ in range(batches):
            yield Send(queue, items.copy(), _BATCH)

    def receiver(queue: Queue) -> Process:
        for _ in range(batches):
            (yield Receive(queue)).max()

    machine = ThreadedMachine(2, Settings(machine="threads"), Costs(), _BATCH)
    queue = machine.queue("items", 16 * _BATCH)
    for process, core in zip((sender, receiver), machine.workers, strict=True):
        machine.start(process.__name__, core, process(queue))
    machine.run()
    return sum(thread.busy_ns for thread in machine.threads) / machine.work["hand_off"]


@kernel
def _take_a_lock(times: int) -> int:
    """A mutex of the C library, which nobody else wants."""
    room = np.zeros(16, np.int64)
    failures = _new_lock(room.ctypes.data, 0)
    for _ in range(times):
        failures += _lock(room.ctypes.data) + _unlock(room.ctypes.data)
    return failures + room[0]
