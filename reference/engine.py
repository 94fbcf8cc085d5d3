"""The compiled sequential engine.

It takes the stream in slices that fit the cache. A slice owns the windows that open in it, and
also reads the events that those reach. Slices run on threads, unless consumption chains them or
windows are too long to slice; then bands of keys do.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import all_rows
from cepsim.kernels.cut import Owned, cut_windows
from cepsim.kernels.gather import gather
from cepsim.kernels.matches import Matches, collect, joined, stable_order
from cepsim.kernels.state import (
    DONE,
    VARIABLE_BITS,
    VARIABLE_MASK,
    WINDOW,
    Allowance,
    Rows,
    Workspace,
)
from cepsim.query.compile import Shortcuts
from cepsim.query.plan import LOOKING_BACK, Plan
from cepsim.reference.loop import hide, match_patterns, match_rules
from cepsim.reference.slices import bands, reach, slices

SHORTCUTS = Shortcuts(implied_ranges=True)
SLICE_EVENTS = 1 << 17
_MOST_BANDS = 16  # each band filters the whole table
_NOTHING = np.empty(0, np.int64)

T = TypeVar("T")
U = TypeVar("U")


class _Prepared(NamedTuple):
    owned: Owned
    rows: Rows
    windows: np.ndarray


class Piece(NamedTuple):
    """The matches of some windows, in order."""

    matches: Matches
    opens: Ints  # where each match's window opens
    consumed: Ints  # the consumed positions that later windows can reach


def available_threads() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class Reference:
    def __init__(
        self,
        plan: Plan,
        events: EventTable,
        allowance: Allowance,
        progress: Callable[[float], None] = lambda events: None,
        slice_events: int = SLICE_EVENTS,
    ) -> None:
        self.plan, self.events, self.allowance = plan, events, allowance
        self.progress, self.slice_events = progress, slice_events
        self._local = threading.local()

    def run(self, threads: int) -> Matches:
        plan, total = self.plan, len(self.events)
        cut = list(slices(plan, self.events, self.slice_events, total))
        unsliceable = len(cut) < 2 * threads or plan.consumes
        if len(plan.layout.keys) and unsliceable and threads > 1 and total > 2 * self.slice_events:
            return self._by_bands(cut, threads)
        if len(cut) < threads:
            cut = list(slices(plan, self.events, self.slice_events, total // (2 * threads)))
        return joined([piece.matches for piece in self._pieces(plan, cut, threads)], plan)

    def own(self, owned: Owned, consumed: Ints = _NOTHING) -> Piece:
        """Match the windows that open at positions `owned[0]` up to `owned[1]`, given the
        positions that earlier windows consumed."""
        return self._match(self._prepare(self.plan, owned), consumed)

    def _by_bands(self, cut: list[Owned], threads: int) -> Matches:
        plans = bands(self.plan, self.events, min(threads, _MOST_BANDS))

        def band(plan: Plan) -> list[Piece]:
            return list(self._pieces(plan, cut, 1, share=1 / len(plans)))

        pieces = [piece for done in _ahead(band, plans, threads) for piece in done]
        order = stable_order(np.concatenate([piece.opens for piece in pieces]))
        return joined([piece.matches for piece in pieces], self.plan).take(order)

    def _pieces(
        self, plan: Plan, cut: list[Owned], threads: int, share: float = 1
    ) -> Iterator[Piece]:
        def prepare(owned: Owned) -> _Prepared:
            return self._prepare(plan, owned)

        def match(prepared: _Prepared, consumed: Ints = _NOTHING) -> Piece:
            piece = self._match(prepared, consumed)
            self.progress(share * (prepared.owned[1] - prepared.owned[0]))
            return piece

        if not plan.consumes:
            yield from _ahead(lambda owned: match(prepare(owned)), cut, threads)
            return
        consumed = _NOTHING
        for prepared in _ahead(prepare, cut, threads):
            yield (piece := match(prepared, consumed))
            consumed = piece.consumed

    def _prepare(self, plan: Plan, owned: Owned) -> _Prepared:
        self.allowance.check()
        rows, starts = gather(plan, self.events, *reach(plan, self.events, owned))
        return _Prepared(owned, rows, cut_windows(plan, rows, starts, owned, self.allowance))

    def _match(self, prepared: _Prepared, consumed: Ints) -> Piece:
        (owned, rows, windows), plan = prepared, self.plan
        unconsumed = all_rows(len(rows.cells))
        if len(consumed):
            consumed = consumed[consumed >= reach(plan, self.events, owned)[0]]
        if len(consumed):
            hide(rows, consumed, unconsumed)
        matches = self._loop(rows, windows, unconsumed)
        opened = windows.take(matches.heads[:, WINDOW])
        matches.heads[:, WINDOW], opens = opened["name"], opened["opens"]
        if plan.consumes:
            taking = plan.program.consumes[matches.bindings & VARIABLE_MASK]
            consumed = np.concatenate([consumed, matches.bindings[taking] >> VARIABLE_BITS])
        if len(plan.layout.keys) == 0:
            return Piece(matches.copy(), opens, consumed)
        order = stable_order(opens)
        return Piece(matches.take(order), opens[order], consumed)

    def _loop(self, rows: Rows, windows: np.ndarray, unconsumed: np.ndarray) -> Matches:
        if not hasattr(self._local, "workspace"):
            self._local.workspace = Workspace(self.plan, self.allowance, len(windows) // 2 + 16)
        workspace, program, done = self._local.workspace, self.plan.program, 0
        loop = match_rules if program.window_kind == LOOKING_BACK else match_patterns
        while True:
            scratch, found = workspace.scratch, workspace.found
            status, done = loop(program, rows, unconsumed, windows, done, scratch, found)
            if status == DONE:
                return collect(workspace)
            workspace.recover(status)


def _ahead(work: Callable[[T], U], items: Sequence[T], threads: int) -> Iterator[U]:
    """`map`, with a few items under way on threads."""
    if threads == 1 or len(items) < 2:
        yield from map(work, items)
        return
    pool, lead = ThreadPoolExecutor(threads), 4 * threads
    try:
        running = deque(pool.submit(work, item) for item in items[:lead])
        for item in items[lead:]:
            yield running.popleft().result()
            running.append(pool.submit(work, item))
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
