"""An operator instance: it matches the windows that it was assigned, on the events it was sent."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling import processing
from cepsim.engines.batch_scheduling.merger import Report
from cepsim.engines.batch_scheduling.processing import Holdings, Meter
from cepsim.engines.batch_scheduling.stream import (
    CLOSE,
    KIND_BITS,
    MARK_BYTES,
    Stream,
    event_bytes,
)
from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.bits import no_rows
from cepsim.kernels.matches import Matches, collect, joined
from cepsim.kernels.state import CANDIDATES, DONE, PARKED, WINDOW, WORK_KINDS, Allowance, Workspace
from cepsim.query.plan import LOOKING_BACK, Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Link, Machine, Process, Queue, Receive, Send, Work

_WORK_NAMES = ("visit", "condition", "partial", "match")  # in the order that kernels count them


class Shared(NamedTuple):
    """What all of a query's instances start from."""

    stream: Stream
    held: np.ndarray  # HELD


def instance(job: Job, machine: Machine, shared: list[Shared], inbox: Queue, out: Link) -> Process:
    operators: dict[int, _Operator] = {}
    prices_ns = np.array([machine.costs.of({name: 1}) for name in _WORK_NAMES], np.float64)
    while (batch := (yield Receive(inbox))) is not None:
        query, items = batch
        if query not in operators:
            operators[query] = _Operator(job.plans[query], shared[query], prices_ns, job.allowance)
        operator = operators[query]
        matches, spent_ns, work = operator.process(items, machine)
        machine.hold(f"query {query} at {inbox.name}", operator.state_bytes())
        start, end = yield Work(**dict(zip(_WORK_NAMES, work.tolist(), strict=True)))
        closed = (items[items & (1 << KIND_BITS) - 1 == CLOSE] >> KIND_BITS).tolist()
        windows, tickets = matches.heads[:, WINDOW].tolist(), range(0)
        if windows:
            matches.heads[:, WINDOW] = shared[query].stream.windows["name"][windows]
            share = spent_ns / (float(work @ prices_ns) or 1)
            tickets = job.sinks[query].confirm(
                matches, start + (share * (end - start)).astype(np.int64)
            )
        if windows or closed:
            size_bytes = matches.heads.nbytes + matches.bindings.nbytes + len(closed) * MARK_BYTES
            report = Report(query, windows, tickets, closed)
            yield Send(out, report, len(windows) + len(closed), size_bytes=size_bytes)
    for query in operators:
        if job.plans[query].windowing.kind == LOOKING_BACK:  # only the stream's end frees a history
            machine.hold(f"query {query} at {inbox.name}", 0)
    yield Send(out, None)


class _Operator:
    """One query on one instance."""

    def __init__(self, plan: Plan, shared: Shared, prices_ns: Floats, allowance: Allowance) -> None:
        self.plan, self.stream, self.prices_ns = plan, shared.stream, prices_ns
        self.workspace = Workspace(plan, allowance)
        self.holdings = Holdings(
            no_rows(len(shared.stream.rows.cells)),
            np.empty(64, np.int64),
            shared.held,
            np.full(shared.stream.groups, -1, np.int32),
            np.empty(64, np.int64),
            np.array([-1, -1, 0, 0, 0, 0]),
        )

    def state_bytes(self) -> int:
        cursors = self.holdings.cursors.tolist()
        retained = cursors[processing.ROWS_END] - cursors[processing.OLDEST_ROW]
        return retained * event_bytes(self.stream) + 8 * cursors[processing.LIVE_WORDS]

    def process(self, items: Ints, machine: Machine) -> tuple[Matches, Floats, Ints]:
        """The matches of a batch, its cost up to each, and the work that it took."""
        self._make_room_to_retain(len(items))
        plan, workspace, cursors = self.plan, self.workspace, self.holdings.cursors
        work, parts, spent = np.zeros(WORK_KINDS, np.int64), [], []
        purged = cursors[processing.OLDEST_ROW]
        while True:
            meter = Meter(self.prices_ns, work, np.empty(len(workspace.found.heads)))
            head = plan.program, self.stream, self.holdings, items
            tail = meter, workspace.scratch, workspace.found
            if plan.windowing.kind == LOOKING_BACK:
                status, done = processing.process_back(*head, plan.windowing.span, *tail)
            else:
                status, done = processing.process_forward(*head, *tail)
            parts.append(collect(workspace).copy())
            spent.append(meter.spent_ns[: len(parts[-1].heads)])
            if status == DONE:
                break
            items = items[done:]
            if status == processing.NEEDS_ARENA:
                self._repack_arena(machine)
            else:
                workspace.recover(status)
        if cursors[processing.OLDEST_ROW] > purged:
            machine.probe("purge")
        return joined(parts, plan), np.concatenate(spent), work

    def _make_room_to_retain(self, more: int) -> None:
        retained, cursors = self.holdings.retained, self.holdings.cursors
        if cursors[processing.ROWS_END] + more > len(retained):
            kept = retained[cursors[processing.OLDEST_ROW] : cursors[processing.ROWS_END]]
            cursors[processing.OLDEST_ROW], cursors[processing.ROWS_END] = 0, len(kept)
            room = np.empty(len(kept) + 4 * more + 64, np.int64)
            self.holdings = self.holdings._replace(retained=np.concatenate([kept, room]))

    def _repack_arena(self, machine: Machine) -> None:
        counts, allowance = self.workspace.scratch.partial.counts, self.workspace.allowance
        needed = self.holdings.cursors[processing.LIVE_WORDS] + counts[PARKED] + counts[CANDIDATES]
        old = self.holdings.arena
        size = max(3 * int(needed), min(2 * len(old), 1 << 14), len(old))
        allowance.spend(8 * (size - len(old)), self.plan.name, "partial matches")
        processing.move_states(self.holdings, arena := np.empty(size, np.int64))
        self.holdings = self.holdings._replace(arena=arena)
        machine.probe("partial matches repacked")
