"""The host's side of section 5.3: launch a kernel for each column, and read back what is left."""

from collections.abc import Generator, Iterator
from typing import Any, TypeVar

import numpy as np

from cepsim.engines.cdp import threads
from cepsim.engines.cdp.device import GpuOptions
from cepsim.engines.cdp.device_columns import DeviceColumns
from cepsim.engines.cdp.rings import Array
from cepsim.engines.cdp.search import Span
from cepsim.engines.cdp.shape import TERMINATORS, Batch
from cepsim.engines.cdp.threads import Launch
from cepsim.events.kinds import INT_MAX
from cepsim.kernels.state import Allowance
from cepsim.query import plan as p
from cepsim.sim.gpu import WARP
from cepsim.sim.primitives import Process, Request

T = TypeVar("T")
Launching = Generator[Request, Any, Array]


_MOST_THREADS = 1 << 24  # far more than any device runs at once; past it, threads take turns
_MOST_WORKING_BYTES = 1 << 32
_IDLE_FACTOR = 4  # a few long ranges must not give every sequence that many threads


def is_exact_in_any_order(function: int, is_float: bool) -> bool:
    """Floats are summed in stream order, or the last bits would differ."""
    return not (is_float and function in (p.SUM, p.AVG))


def finished(launching: Generator[Request, Any, T]) -> T:
    """Its result, on a device that asks nothing of a modelled machine."""
    try:
        request = next(launching)
    except StopIteration as ended:
        return ended.value
    raise AssertionError(f"only a modelled machine can meet {request}")


class GpuRule:
    def __init__(self, columns: DeviceColumns, options: GpuOptions, allowance: Allowance) -> None:
        self.columns, self.options, self.allowance = columns, options, allowance
        self.shape, self.device, self.xp = columns.shape, columns.device, columns.device.xp
        self.program, self.steps = self.shape.plan.program, self.shape.steps
        self._width = self.steps + 2 * self.shape.aggregates
        working = min(columns.residence.working_bytes, _MOST_WORKING_BYTES, allowance.left // 2)
        each_bytes = 8 * (self._width + len(Span._fields) + 1)
        self._limit = options.sequence_buffer or max(working // (self.steps + 1) // each_bytes, 1)
        self._room = [0] * self.steps  # of each step's output buffer
        self._key = self.shape.shared_key() if self.shape.plan.consumes else None

    def detect(self, batch: Batch) -> Generator[Request, Any, list[Array]]:
        """The matches of a batch's terminators, in any order."""
        columns, found = self.columns, []
        columns.catch_up(batch)
        first, stop = (columns.rings.first_from(TERMINATORS, each) for each in batch[:2])
        yield from columns.update_index(stop - first)
        launch = columns.launch()
        for terminators in self._waves(columns.rings.rows(TERMINATORS, first, stop)):
            if len(terminators) > 1:
                self.device.probe("terminators share a launch")
            matches = yield from self._compute_sequences(launch, terminators)
            for part in matches if self.shape.plan.consumes else ():
                yield from self._run(threads.CONSUME, launch._replace(items=len(part), out=part))
            found += matches
        return found

    def _waves(self, rows: Array) -> Iterator[Array]:
        """Terminators that can share a launch. If they consume, only those of different keys."""
        ends = [len(rows)] if len(rows) else []
        if not self.options.many_terminators or (self.shape.plan.consumes and self._key is None):
            ends = list(range(1, len(rows) + 1))
        elif self.shape.plan.consumes and len(rows) > 1:
            keys = self.device.download(self.columns.rings.cells[rows, self._key])
            by_key = np.argsort(keys, kind="stable")
            turns = np.arange(len(keys)) - keys[by_key].searchsorted(keys[by_key])
            rows = rows[self.device.upload(by_key[np.argsort(turns, kind="stable")])]
            ends = np.cumsum(np.bincount(turns)).tolist()
        return (rows[start:stop] for start, stop in zip([0, *ends], ends, strict=False))

    def _run(self, kernel: int, launch: Launch) -> Process:
        yield from self.device.launch(kernel, launch, self.shape)
        self.allowance.check()

    def _compute_sequences(
        self, launch: Launch, terminators: Array
    ) -> Generator[Request, Any, list[Array]]:
        sequences = self.xp.zeros((len(terminators), self._width), np.int64)
        sequences[:, 0] = terminators
        self.device.array_work(len(sequences))
        found, todo = [], [(0, sequences)]
        while todo:
            step, sequences = todo.pop()
            own = launch._replace(step=step, items=len(sequences), sequences=sequences)
            if len(sequences) == 0:
                continue
            if step == self.steps:
                found += yield from self._generate(own)
            elif (extended := (yield from self._extend(own))) is not None:
                todo.append((step + 1, extended))
            else:
                self.device.probe("launch split")
                half = len(sequences) // 2
                todo += [(step, sequences[half:]), (step, sequences[:half])]
        return found

    def _extend(self, launch: Launch) -> Launching:
        """The sequences with one more step, or None if they would be too many at once."""
        step = self.program.steps[launch.step]
        if launch.step == 0:
            has_negations = step.negations_to > step.negations_from
            return (yield from self._keep(launch)) if has_negations else launch.sequences
        launch, candidates = yield from self._locate(launch)
        if candidates == 0:
            return launch.sequences[:0]
        if step.policy == p.EACH:
            return (yield from self._select_each(launch, candidates))
        chosen = self.xp.full(launch.items, -1 if step.policy == p.LAST else INT_MAX, np.int64)
        launch = launch._replace(chosen=chosen, limit=INT_MAX)
        yield from self._run(threads.SELECT_ONE, launch)
        return (yield from self._keep(launch._replace(width=1)))

    def _locate(self, launch: Launch) -> Generator[Request, Any, tuple[Launch, int]]:
        """Each sequence's range, a thread for each event in it, and how many those are in all."""
        xp, items = self.xp, launch.items
        launch = launch._replace(spans=xp.empty((items, len(Span._fields)), np.int64))
        yield from self._run(threads.LOCATE, launch)
        sizes = launch.spans[:, -1]
        self.device.array_work(items)
        total, most = self.device.download(xp.stack([sizes.sum(), sizes.max()])).tolist()
        width = max(min(most, _IDLE_FACTOR * total // items, _MOST_THREADS // items), 1)
        return launch._replace(width=width + -width % WARP * (width > WARP)), total

    def _counted(self, kernel: int, launch: Launch, room: int) -> Generator[Request, Any, Any]:
        """Run a kernel that appends to a buffer. Returns that, and how many it wanted to hold."""
        out, counter = self.xp.empty((room, self._width), np.int64), self.xp.zeros(1, np.int64)
        yield from self._run(kernel, launch._replace(out=out, counter=counter))
        count = int(self.device.download(counter)[0])
        return out[:count], count

    def _keep(self, launch: Launch) -> Launching:
        return (yield from self._counted(threads.KEEP, launch, launch.items))[0]

    def _select_each(self, launch: Launch, candidates: int) -> Launching:
        launch = launch._replace(limit=self._limit if launch.items > 1 else INT_MAX)
        while True:
            room = min(max(self._room[launch.step], launch.items), candidates, launch.limit)
            out, count = yield from self._counted(threads.SELECT_EACH, launch, room)
            if count <= room:
                return out
            self._room[launch.step] = 2 * count
            if count > launch.limit:
                return None
            self.device.probe("output buffer grown")

    def _generate(self, launch: Launch) -> Generator[Request, Any, list[Array]]:
        """Aggregates that filter, then the filters, then the other aggregates and the values."""
        entries, filters = self.program.entries.tolist(), self.program.steps[self.steps]
        for step in range(self.steps + 1, entries[p.RULE_OUTPUT_AGGREGATES]):
            yield from self._aggregate(launch._replace(step=step))
        if filters.tests_to > filters.tests_from:
            sequences = yield from self._keep(launch)
            launch = launch._replace(items=len(sequences), sequences=sequences)
        if launch.items == 0:
            return []
        for step in range(entries[p.RULE_OUTPUT_AGGREGATES], entries[p.RULE_NEGATIONS]):
            yield from self._aggregate(launch._replace(step=step))
        self.allowance.spend(8 * launch.items * self.shape.found_width, self.shape.query.name)
        out = self.xp.empty((launch.items, self.shape.found_width), np.int64)
        yield from self._run(threads.EMIT, launch._replace(out=out))
        return [out]

    def _aggregate(self, launch: Launch) -> Process:
        step = self.program.steps[launch.step]
        launch, _ = yield from self._locate(launch)
        width = 1
        if is_exact_in_any_order(step.function, step.is_float) and launch.width > 1:
            width = min(1 << (launch.width - 1).bit_length(), threads.BLOCK)
            self.device.probe("block reduction")
        yield from self._run(threads.REDUCE, launch._replace(width=width))
