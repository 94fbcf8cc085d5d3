"""The operator: one process that runs every query's scan, and reports to the merger."""

import numpy as np

from cepsim.engines.ais import scan
from cepsim.engines.ais.automaton import Automaton
from cepsim.engines.ais.construction import PLACE
from cepsim.engines.ais.merger import Report
from cepsim.engines.ais.meter import TALLY_NAMES, WORK_NAMES, Meter
from cepsim.engines.ais.negation import nothing_held, with_room
from cepsim.engines.ais.picture import History
from cepsim.engines.ais.purge import new_expiry
from cepsim.engines.ais.stacks import CLOCK, INSTANCES, empty_stacks, room_bytes
from cepsim.events.kinds import Floats, Ints
from cepsim.events.table import EventTable
from cepsim.kernels import reorder
from cepsim.kernels.gather import Indexes, gather
from cepsim.kernels.matches import Matches, collect, joined
from cepsim.kernels.memory import empty
from cepsim.kernels.state import CANDIDATES, DONE, MATCH_COUNT, Rows, Workspace
from cepsim.query.plan import POSITION, Plan
from cepsim.sim.engine import Job
from cepsim.sim.intake import intake
from cepsim.sim.primitives import Machine, Process, Queue, Send, Work

# Each probe, and the tally that shows it.
PROBES = {
    "out-of-order arrival": "out_of_order_events",
    "RIP repaired": "rips_repaired",
    "divider moved": "outdated",
    "purge along RIPs": "purged_along_rips",
    "sweep": "swept",
    "match held for late events": "matches_held",
    "held match removed": "held_matches_removed",
}
_END = np.array([scan.END_OF_STREAM])


class Operator:
    """One query's stacks."""

    def __init__(self, plan: Plan, automaton: Automaton, job: Job, machine: Machine) -> None:
        self.plan, self.automaton = plan, automaton
        rows, starts = gather(plan, job.events, 0, len(job.events))
        in_order = job.events.arrival_order is None
        if room_bytes(automaton, rows, len(starts) - 1, in_order) > job.allowance.left:
            raise job.allowance.exceeded(plan.name, "instance stacks")
        self.stream = _stream(plan, job.events, rows, starts)
        self.state = scan.State(
            empty_stacks(automaton, rows, starts, in_order),
            new_expiry(automaton, rows, len(starts) - 1),
            nothing_held(automaton.length), np.zeros(automaton.length, PLACE), scan.new_cursors(),
        )  # fmt: skip
        self.workspace = Workspace(plan, job.allowance)
        self.meter = Meter(
            np.array([machine.costs.of({name: 1}) for name in WORK_NAMES], np.float64),
            np.zeros(len(WORK_NAMES), np.int64),
            np.empty(len(self.workspace.found.heads)),
            np.zeros(len(TALLY_NAMES), np.int64),
        )
        self.reported_clock = self.clock

    @property
    def clock(self) -> int:
        return int(self.state.stacks.totals[CLOCK])

    def sizes(self) -> tuple[int, int]:
        """The instances in the stacks, and the held sequences."""
        return int(self.state.stacks.totals[INSTANCES]), int(self.state.held.state[reorder.HELD])

    def take(self, positions: Ints) -> tuple[Matches, Floats] | None:
        """The matches of a batch, if any, and its cost up to each."""
        workspace, parts, spent = self.workspace, [], []
        self.meter.work[:] = self.state.cursors[scan.PEAK_BYTES] = 0
        while True:
            status, done = scan.scan(
                self.plan.program, self.automaton, self.stream, self.state, positions, self.meter,
                workspace.scratch, workspace.found,
            )  # fmt: skip
            if workspace.found.counts[MATCH_COUNT]:
                parts.append(collect(workspace).copy())
                spent.append(self.meter.spent_ns[: len(parts[-1].heads)].copy())
            if status == DONE:
                return (joined(parts, self.plan), np.concatenate(spent)) if parts else None
            positions = positions[done:]
            self._make_room(status)

    def _make_room(self, status: int) -> None:
        workspace, held, length = self.workspace, self.state.held, self.automaton.length
        if status == scan.NEEDS_HOLDING_ROOM:
            more = len(held.heap) + int(workspace.scratch.partial.counts[CANDIDATES]) // length
            workspace.allowance.spend(8 * (length + 2) * more, self.plan.name, "held matches")
            self.state = self.state._replace(held=with_room(held, len(held.heap) + more))
        else:
            workspace.recover(status)
            self.meter = self.meter._replace(spent_ns=np.empty(len(workspace.found.heads)))


def _stream(plan: Plan, events: EventTable, rows: Rows, starts: Indexes) -> scan.Stream:
    positions = np.ascontiguousarray(rows.cells[:, POSITION])
    row_at, group_at = empty(2, len(events))
    row_at[:] = -1
    row_at[positions] = np.arange(len(positions))
    group_at[positions] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    filters, lookups, conditions = intake(plan.layout)
    return scan.Stream(rows, events.ticks, row_at, group_at, filters, conditions, lookups)


def operate(
    job: Job, machine: Machine, operators: list[Operator], out: Queue, history: History
) -> Process:
    while True:
        positions = yield from job.source.take()
        for query, operator in enumerate(operators):
            yield from _batch(job, machine, query, operator, positions, out)
        if len(positions) == 0:
            break
        history.note(job.source.taken, (operator.sizes() for operator in operators))
    for query, operator in enumerate(operators):
        machine.hold(f"stacks of query {query}", 0)
        for probe, tally in PROBES.items():
            if operator.meter.tallies[TALLY_NAMES.index(tally)]:
                machine.probe(probe)
    yield Send(out, None)


def _batch(
    job: Job, machine: Machine, query: int, operator: Operator, positions: Ints, out: Queue
) -> Process:
    found, meter = operator.take(positions if len(positions) else _END), operator.meter
    for size in (scan.PEAK_BYTES, scan.STATE_BYTES):
        machine.hold(f"stacks of query {query}", int(operator.state.cursors[size]))
    start, end = yield Work(**dict(zip(WORK_NAMES, meter.work.tolist(), strict=True)))
    if found:
        matches, spent_ns = found
        share = spent_ns / (float(meter.work @ meter.prices_ns) or 1)
        tickets = job.sinks[query].confirm(
            matches, start + (share * (end - start)).astype(np.int64)
        )
        size_bytes = matches.heads.nbytes + matches.bindings.nbytes
        report = Report(query, operator.clock, matches, tickets)
        yield Send(out, report, len(tickets), size_bytes=size_bytes)
    elif operator.clock > operator.reported_clock:
        yield Send(out, Report(query, operator.clock), size_bytes=8)
    operator.reported_clock = operator.clock
