"""The compiled sequential engine.

It takes the stream in slices that fit the cache. A slice owns the windows that open in it, and
also reads the events that those reach. Slices run on threads, unless consumption chains them.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from cepsim.events.kinds import INT_MAX, INT_MIN, Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import all_rows
from cepsim.kernels.cut import cut_windows
from cepsim.kernels.gather import Grouping, gather
from cepsim.kernels.matches import Matches, collect, joined
from cepsim.kernels.state import DONE, VARIABLE_BITS, VARIABLE_MASK, Allowance, Rows, Workspace
from cepsim.query import plan as p
from cepsim.query.compile import Shortcuts
from cepsim.reference.loop import match_patterns, match_rules

SHORTCUTS = Shortcuts(implied_ranges=True)
SLICE_EVENTS = 1 << 16
_OVERLAPS_PER_SLICE = 8
_NOTHING = np.empty(0, np.int64)

T = TypeVar("T")
Owned = tuple[int, int]


class _Slice(NamedTuple):
    rows: Rows
    grouping: Grouping
    windows: np.ndarray


def available_threads() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def reach(plan: p.Plan, events: EventTable, owned: Owned) -> Owned:
    """The positions that must be read to match the windows that open at `owned`."""
    (start, stop), span, kind = owned, plan.windowing.span, plan.windowing.kind
    if plan.layout.clock == p.PER_KEY or start == stop:
        return 0, len(events)
    if plan.layout.clock == p.POSITIONS:
        return start, min(stop + span, len(events))
    ticks = events.ticks
    if kind in (p.LOOKING_BACK, p.HOPPING):
        start = int(ticks.searchsorted(max(int(ticks[start]) - span, INT_MIN)))
    if kind != p.LOOKING_BACK:
        stop = int(ticks.searchsorted(min(int(ticks[stop - 1]) + span, INT_MAX), "right"))
    return start, stop


class Reference:
    def __init__(self, plan: p.Plan, events: EventTable, allowance: Allowance) -> None:
        self.plan, self.events, self.allowance = plan, events, allowance
        self._local = threading.local()

    def run(
        self, threads: int, progress: Callable[[int], None], slice_events: int = SLICE_EVENTS
    ) -> Matches:
        """`progress` is told each further number of events done."""
        slices, parts = list(self._slices(threads, slice_events)), []
        if self.plan.consumes:
            consumed = _NOTHING
            for owned, prepared in zip(slices, _ahead(self._prepare, slices, threads), strict=True):
                matches, consumed = self._match(prepared, consumed)
                parts.append(matches)
                progress(owned[1] - owned[0])
        else:
            for owned, (matches, _) in zip(slices, _ahead(self.own, slices, threads), strict=True):
                parts.append(matches)
                progress(owned[1] - owned[0])
        return joined(parts, self.plan)

    def own(self, owned: Owned, consumed: Ints = _NOTHING) -> tuple[Matches, Ints]:
        """Match the windows that open at positions `owned[0]` up to `owned[1]`.

        Takes the positions that earlier windows consumed, and returns those that later ones need.
        """
        return self._match(self._prepare(owned), consumed)

    def _slices(self, threads: int, least: int) -> Iterator[Owned]:
        start, total = 0, len(self.events)
        while start < total:
            stop = min(start + least, total)
            low, high = reach(self.plan, self.events, (start, stop))
            overlap = max(high - low - (stop - start), self._overlap_near(stop))
            wanted = max(min(_OVERLAPS_PER_SLICE * overlap, -(-total // threads)), overlap)
            stop = min(start + max(least, wanted), total)
            stop = total if total - stop < overlap else stop
            yield start, stop
            start = stop

    def _overlap_near(self, position: int) -> int:
        """A rule reaches back, so the stream's start says nothing of its overlap."""
        last = len(self.events) - 1
        probe = min(position + 16 * SLICE_EVENTS, last)
        low, high = reach(self.plan, self.events, (probe, probe + 1))
        return high - low - 1

    def _prepare(self, owned: Owned) -> _Slice:
        self.allowance.check()
        rows, grouping = gather(self.plan, self.events, *reach(self.plan, self.events, owned))
        windows = cut_windows(self.plan, self.events, rows, grouping, owned, self.allowance)
        return _Slice(rows, grouping, windows)

    def _match(self, prepared: _Slice, consumed: Ints) -> tuple[Matches, Ints]:
        (rows, grouping, windows), plan = prepared, self.plan
        if not hasattr(self._local, "workspace"):
            self._local.workspace = Workspace(plan, self.allowance)
        workspace = self._local.workspace
        unconsumed = all_rows(len(rows.cells))
        if len(consumed):
            consumed = consumed[consumed >= grouping.start]
            taken = grouping.row_at[consumed[consumed < grouping.start + len(grouping.row_at)] - grouping.start]
            np.bitwise_and.at(unconsumed, taken >> 6, ~(np.uint64(1) << (taken & 63).astype(np.uint64)))
        loop = match_rules if plan.windowing.kind == p.LOOKING_BACK else match_patterns
        while True:
            status, done = loop(plan.program, rows, unconsumed, windows, workspace.scratch, workspace.found)
            if status == DONE:
                break
            workspace.recover(status)
            windows = windows[done:]
        matches = collect(workspace)
        if plan.consumes:
            taking = plan.program.consumes[matches.bindings & VARIABLE_MASK]
            consumed = np.concatenate([consumed, matches.bindings[taking] >> VARIABLE_BITS])
        return matches, consumed


def _ahead(work: Callable[[Owned], T], slices: Sequence[Owned], threads: int) -> Iterator[T]:
    """`map`, with a few slices under way on threads."""
    if threads == 1 or len(slices) < 2:
        yield from map(work, slices)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        running = deque(pool.submit(work, owned) for owned in slices[: 2 * threads])
        for owned in slices[2 * threads :]:
            yield running.popleft().result()
            running.append(pool.submit(work, owned))
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
