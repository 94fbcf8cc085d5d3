"""One query on one instance: it runs the compiled loop, and finds it the room that it asks for."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling import holdings as h
from cepsim.engines.batch_scheduling import processing, sleepers
from cepsim.engines.batch_scheduling.costs import DECLARED_KINDS, WindowCosts
from cepsim.engines.batch_scheduling.processing import FOUND_AT, TAKEN, Meter
from cepsim.engines.conditions import waits_for_its_lane
from cepsim.engines.stream import Stream, event_bytes, type_names
from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.bits import no_rows
from cepsim.kernels.matches import Matches, collect, joined
from cepsim.kernels.state import CANDIDATES, DONE, PARKED, Workspace
from cepsim.kernels.window import RECORD_BINDINGS
from cepsim.query.plan import LOOKING_BACK, Plan
from cepsim.sim.engine import Job
from cepsim.sim.primitives import Machine, Work
from cepsim.sim.settings import KERNEL_WORK

_SMALL = 1 << 14  # up to this size, room doubles whenever it runs out, and is never given back


class Blueprint:
    """What all of a query's operators start from."""

    def __init__(
        self, job: Job, plan: Plan, stream: Stream, costs: WindowCosts, may_index: bool
    ) -> None:
        self.plan, self.stream, self.allowance = plan, stream, job.allowance
        self.windows = np.zeros(len(stream.windows), h.HELD)
        self.sleepers = sleepers.no_sleepers(plan.program, may_index)
        self.listens = np.array([_listens(step) for step in plan.program.steps], np.int64)
        names = type_names(job.events)
        self.prices_ns = np.array([costs.of({name: 1}) for name in KERNEL_WORK], np.float64)
        self.declared_ns = costs.by_type(names)
        # Each kind of declared work: its name, what counts it, and its type if it has one.
        self.declared: list[tuple[str, str, int | None]] = []
        for kind, field in zip(DECLARED_KINDS, ("overlap", "positions"), strict=True):
            if isinstance(prices := getattr(costs, f"{kind}_ns"), dict):
                present = (name for name in prices if name in names)
                self.declared += [(f"{kind} {name}", field, names.index(name)) for name in present]
            elif prices:
                self.declared.append((kind, field, None))


def _listens(step: np.record) -> int:
    return 1 << int(step.lane) % h.LANE_BITS if waits_for_its_lane(step) else h.EVERY_LANE


class Processed(NamedTuple):
    matches: Matches
    found_at: np.ndarray  # FOUND_AT
    taken: np.ndarray  # TAKEN
    work: Work
    least_peak_ns: float


class Operator:
    def __init__(self, blueprint: Blueprint, machine: Machine) -> None:
        self.blueprint, self.machine = blueprint, machine
        self.plan, self.stream = blueprint.plan, blueprint.stream
        self.workspace = Workspace(self.plan, blueprint.allowance)
        self.found_at = np.empty(0, FOUND_AT)
        self.holdings = h.Holdings(
            no_rows(len(self.stream.rows.cells)),
            np.empty(64, np.int64),
            blueprint.windows,
            np.full(self.stream.groups, -1, np.int32),
            np.empty(64, np.int64),
            sleepers.resized(blueprint.sleepers, 0),
            blueprint.listens,
            np.array([-1, -1, 0, 0, 0, 0, 0, 0, 0]),
        )
        self._alone_ns = np.zeros(1)
        self._sleeper_words = RECORD_BINDINGS + blueprint.sleepers.bindings.shape[1]

    @property
    def has_open_windows(self) -> bool:
        return self.holdings.cursors[h.OLDEST_WINDOW] >= 0

    def state_bytes(self) -> int:
        cursors = self.holdings.cursors.tolist()
        words = cursors[h.LIVE_WORDS] + cursors[h.ASLEEP] * self._sleeper_words
        return (cursors[h.ROWS_END] - cursors[h.OLDEST_ROW]) * event_bytes(self.stream) + 8 * words

    def process(self, items: Ints, arrivals_ns: Floats | int) -> Processed:
        self._make_room_to_retain(len(items))
        cursors = self.holdings.cursors
        work, taken = np.zeros(processing.METERED, np.int64), np.zeros(len(items), TAKEN)
        taken["arrival"] = arrivals_ns
        purged, done, parts, times = cursors[h.OLDEST_ROW], 0, [], []
        while True:
            status, done = self._run(items, done, work, taken)
            parts.append(collect(self.workspace).copy())
            times.append(self.found_at[: len(parts[-1].heads)].copy())
            if status == DONE:
                break
            if status == processing.NEEDS_ARENA:
                self._repack_arena()
            elif status == processing.NEEDS_NODES:
                self._repack_sleepers(self.workspace.scratch.partial.counts[PARKED])
            else:
                self.workspace.recover(status)
        if cursors[h.OLDEST_ROW] > purged:
            self.machine.probe("purge")
        if cursors[h.WOKEN]:
            self.machine.probe("partial match woken by its value")
        if len(self.holdings.sleepers.nodes) > 8 * cursors[h.ASLEEP] + 2 * _SMALL:
            self._repack_sleepers(0)
        counts: dict[str, float] = dict(zip(KERNEL_WORK, work.tolist(), strict=False))
        counts |= self._declared_work(taken)
        found_at = times[0] if len(times) == 1 else np.concatenate(times)
        spent = Work(**counts)
        if self.machine.settings.is_threaded:
            resumed, carried = work[processing.RESUMED :].tolist()
            spent.besides(
                item=len(items),
                keyed_item=len(items) * (len(self.plan.layout.keys) > 0),
                membership=int(taken["overlap"].sum()),
                resumed_window=resumed,
                parked_word=carried,
            )
        return Processed(joined(parts, self.plan), found_at, taken, spent, self._alone_ns.item())

    def _run(self, items: Ints, done: int, work: Ints, taken: np.ndarray) -> tuple[int, int]:
        plan, blueprint, workspace = self.plan, self.blueprint, self.workspace
        if len(self.found_at) < len(workspace.found.heads):
            self.found_at = np.empty(len(workspace.found.heads), FOUND_AT)
        prices = blueprint.prices_ns, blueprint.declared_ns
        meter = Meter(*prices, work, taken, self.found_at, self._alone_ns)
        head = plan.program, self.stream, self.holdings, items, done
        tail = meter, workspace.scratch, workspace.found
        if plan.windowing.kind == LOOKING_BACK:
            return processing.process_back(*head, plan.windowing.span, *tail)
        return processing.process_forward(*head, *tail)

    def _declared_work(self, taken: np.ndarray) -> dict[str, float]:
        if not self.blueprint.declared:
            return {}
        types = self.stream.type_of[taken["row"]]  # an item with no row has nothing to count
        return {
            kind: int(taken[field].sum() if of_type is None else taken[field] @ (types == of_type))
            for kind, field, of_type in self.blueprint.declared
        }

    def _make_room_to_retain(self, more: int) -> None:
        retained, cursors = self.holdings.retained, self.holdings.cursors
        if cursors[h.ROWS_END] + more > len(retained):
            kept = retained[cursors[h.OLDEST_ROW] : cursors[h.ROWS_END]]
            cursors[h.OLDEST_ROW], cursors[h.ROWS_END] = 0, len(kept)
            room = np.empty(len(kept) + 4 * more + 64, np.int64)
            self.holdings = self.holdings._replace(retained=np.concatenate([kept, room]))

    def _repack_arena(self) -> None:
        counts, cursors = self.workspace.scratch.partial.counts, self.holdings.cursors
        needed = cursors[h.LIVE_WORDS] + counts[PARKED] + counts[CANDIDATES] + self._sleeper_words
        old = self.holdings.arena
        size = max(3 * int(needed), min(2 * len(old), _SMALL), len(old))
        self._spend(8 * (size - len(old)))
        h.move_states(self.holdings.windows, cursors, old, arena := np.empty(size, np.int64))
        self.holdings = self.holdings._replace(arena=arena)
        self.machine.probe("partial matches repacked")

    def _repack_sleepers(self, more: int) -> None:
        cursors, old = self.holdings.cursors, self.holdings.sleepers
        needed, size, new = int(cursors[h.ASLEEP] + more), len(old.nodes), old
        if size < _SMALL or not 1.5 * needed <= size <= 4 * needed + _SMALL:
            wanted = max(5 * needed // 2, min(2 * size, _SMALL))
            self._spend((wanted - size) * sleepers.node_bytes(old))
            new = sleepers.resized(old, wanted)
        count, windows = cursors[h.NODES_END], self.holdings.windows
        cursors[h.NODES_END] = sleepers.move_sleepers(old, count, windows, new)
        self.holdings = self.holdings._replace(sleepers=new)

    def _spend(self, size_bytes: int) -> None:
        self.workspace.allowance.spend(size_bytes, self.plan.name, "partial matches")
