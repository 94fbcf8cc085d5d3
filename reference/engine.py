"""The compiled sequential engine.

It takes the stream in slices that fit the cache. A slice owns the windows that open in it, and
also reads the events that those reach. Slices run on threads, unless consumption chains them or
windows are too long to slice; then bands of keys do.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import all_rows
from cepsim.kernels.cut import Owned, distinct_windows, end_early
from cepsim.kernels.gather import Indexes, gather
from cepsim.kernels.matches import Matches, collect, joined
from cepsim.kernels.state import (
    DONE,
    MATCH_COUNT,
    NEEDS_OUTPUT,
    VARIABLE_BITS,
    VARIABLE_MASK,
    Allowance,
    Rows,
    Workspace,
)
from cepsim.query.compile import Shortcuts
from cepsim.query.plan import Plan
from cepsim.reference.assemble import Map, Piece, assemble, openings, piece_of
from cepsim.reference.guiding import searching_steps, with_guides
from cepsim.reference.headcount import Forecast, Search, check_window, match_bytes
from cepsim.reference.loop import INDEX_MASK, hide, loop_over
from cepsim.reference.sieve import Sieve, gather_among
from cepsim.reference.slices import bands, reach, slices

SHORTCUTS = Shortcuts(look_ahead=True, guides=True)
_LEAST_SLICE = 3 << 16
_MOST_BANDS = 16  # each band filters the whole table
_NOTHING = np.empty(0, np.int64)


class _Prepared(NamedTuple):
    owned: Owned
    rows: Rows
    windows: np.ndarray
    events: float  # how much of the stream it stands for


class Share(NamedTuple):
    """What a range of windows gives."""

    matches: Matches
    consumed: Ints  # the positions that later windows need to know of
    opens: Ints  # for each match, the position at which its window opens


class Reference:
    def __init__(
        self,
        plan: Plan,
        events: EventTable,
        allowance: Allowance,
        progress: Callable[[float], None] = lambda events: None,
        slice_events: int = 0,
        positions: Ints | None = None,
    ) -> None:
        """`slice_events` is for tests on short streams, to which it gives what long ones have:
        slices, of that length, and guides. `positions` are a `Sieve`'s."""
        self.plan, self.events, self.allowance = plan, events, allowance
        self.progress, self.slice_events = progress, slice_events
        self._gather: Callable[..., tuple[Rows, Indexes]] = gather
        self._least_slice = _LEAST_SLICE
        if positions is not None:
            self._gather = partial(gather_among, positions=positions)
            self._least_slice *= len(events) // (len(positions) + 1) + 1
        self._local = threading.local()
        self._expected = 0.5, 0.5 * min(len(plan.outline.variables), 8)  # for each window

    def run(self, threads: int) -> Matches:
        plan, total = self.plan, len(self.events)
        least, cut = self.slice_events or self._least_slice, self._slices(total)
        unsliceable = len(cut) < 2 * threads or plan.consumes
        self._forecast = self._forecast_for(cut, threads)
        with _threads(threads) as spread:
            if len(plan.layout.keys) and unsliceable and threads > 1 and total > 2 * least:
                plans = bands(plan, self.events, min(threads, _MOST_BANDS))
                by_band = spread(lambda band: self._pieces(band, cut, map, 1 / len(plans)), plans)
                pieces: list[tuple[Piece, ...]] = list(zip(*by_band, strict=True))
            else:
                if len(cut) < threads:
                    cut = self._slices(total // (2 * threads))
                pieces = [(piece,) for piece in self._pieces(plan, cut, spread, 1)]
            large = self.slice_events or _LEAST_SLICE
            is_large = sum(len(x.matches.heads) for each in pieces for x in each) > large
            return assemble(plan, pieces, spread if is_large else map)

    def check_size(self, threads: int) -> None:
        """Refuse matches that would pass the limit, without storing any."""
        self._forecast_for(self._slices(len(self.events)), threads).check()

    def own(self, owned: Owned, consumed: Ints = _NOTHING) -> Share:
        """Match the windows that open at positions `owned[0]` up to `owned[1]`.

        Takes the positions that earlier windows consumed.
        """
        self._forecast = self._forecast_for([owned], 1)
        piece, consumed = self._match(self._prepare(self.plan, owned), consumed)
        return Share(assemble(self.plan, [[piece]]), consumed, openings(piece))

    def _slices(self, most: int) -> list[Owned]:
        if size := self.slice_events:
            total = len(self.events)
            return [(start, min(start + size, total)) for start in range(0, total, size)]
        return list(slices(self.plan, self.events, self._least_slice, most))

    def _pieces(self, plan: Plan, cut: list[Owned], spread: Map, share: float) -> list[Piece]:
        def match(prepared: _Prepared, consumed: Ints = _NOTHING) -> tuple[Piece, Ints]:
            matched = self._match(prepared, consumed)
            self.progress(prepared.events)
            return matched

        if not plan.consumes:
            return list(spread(lambda owned: match(self._prepare(plan, owned, share))[0], cut))
        pieces, consumed = [], _NOTHING
        for prepared in spread(lambda owned: self._prepare(plan, owned, share), cut):
            piece, consumed = match(prepared, consumed)
            pieces.append(piece)
        return pieces

    def _prepare(self, plan: Plan, owned: Owned, share: float = 1) -> _Prepared:
        self.allowance.check()
        rows, starts = self._gather(plan, self.events, *reach(plan, self.events, owned))
        windows, until = distinct_windows(plan, rows, starts, owned), plan.windowing.until
        guided = partial(with_guides, plan, rows, windows, always=self.slice_events > 0)
        if until >= 0:
            end_early(plan, guided([until]), windows, self.allowance)
        events = share * (owned[1] - owned[0])
        return _Prepared(owned, guided(searching_steps(plan)), windows, events)

    def _match(self, prepared: _Prepared, consumed: Ints) -> tuple[Piece, Ints]:
        (owned, rows, windows, _), plan = prepared, self.plan
        unconsumed = all_rows(len(rows.cells))
        if len(consumed):
            consumed = consumed[consumed >= reach(plan, self.events, owned)[0]]
        if len(consumed):
            hide(rows, consumed, unconsumed)
        matches = self._loop(prepared, unconsumed)
        if plan.consumes:
            taking = plan.program.consumes[matches.bindings & VARIABLE_MASK]
            consumed = np.concatenate([consumed, matches.bindings[taking] >> VARIABLE_BITS])
        return piece_of(matches, windows), consumed

    def _loop(self, prepared: _Prepared, unconsumed: np.ndarray) -> Matches:
        """Large output is set aside in portions, so that the limit trips before any is copied."""
        if not hasattr(self._local, "workspace"):
            self._local.workspace = Workspace(self.plan, self.allowance)
        (_, rows, windows, _), workspace = prepared, self._local.workspace
        portion = self._forecast.portion_bytes
        workspace.renew_output(*(int(each * len(windows)) for each in self._expected))
        loop, portions, place, kept = loop_over(self.plan.program, rows), [], 0, 0
        while True:
            scratch, found = workspace.scratch, workspace.found
            status, place = loop(unconsumed, windows, place, scratch, found)
            done = place & INDEX_MASK
            output_bytes = found.heads.nbytes + found.bindings.nbytes
            is_full = status == NEEDS_OUTPUT and output_bytes >= portion
            if status == DONE or (is_full and found.counts[MATCH_COUNT]):
                portions.append(collect(workspace))
                share = (done - kept) / len(windows) if len(windows) else 1
                self._forecast.note(portions[-1], share * prepared.events)
                if status == DONE:
                    break
                kept = done
                workspace.renew_output(len(found.heads), len(found.bindings))
                continue
            if is_full or 4 * scratch.candidates.nbytes >= portion:
                window = Search(rows, unconsumed, windows[done : done + 1].copy())
                window.windows["turns"] = 1
                check_window(self.plan, window, self.allowance)
                self._forecast.check()
            wanted = min(1.2 * len(windows) / (done + 1), portion / output_bytes, 16)
            workspace.recover(status, growth=max(2, wanted))
        heads, bindings = matches = joined(portions, self.plan)
        self._expected = (
            1.2 * len(heads) / (len(windows) + 1),
            1.2 * len(bindings) / (len(windows) + 1),
        )
        return matches

    def _forecast_for(self, cut: list[Owned], threads: int) -> Forecast:
        def count(most: int, owned: Owned) -> int:
            _, rows, windows, _ = self._prepare(self.plan, owned)
            search = Search(rows, all_rows(len(rows.cells)), windows)
            return match_bytes(self.plan, search, self.allowance, most)

        def fits(room: int) -> bool:
            with _threads(threads) as spread:
                return all(size <= room for size in accumulate(spread(partial(count, room), cut)))

        return Forecast(self.plan, self.allowance, sum(stop - start for start, stop in cut), fits)


def match_all(
    plans: Sequence[Plan],
    events: EventTable,
    allowance: Allowance,
    progress: Callable[[float], None],
    threads: int,
    slice_events: int,
) -> list[Matches]:
    sieve = Sieve(plans, events, always=slice_events > 0)
    shared = events, allowance, progress, slice_events
    return [Reference(plan, *shared, sieve.positions(plan)).run(threads) for plan in plans]


@contextmanager
def _threads(count: int) -> Iterator[Map]:
    """A `map` that keeps a few items under way on threads."""
    pool, lead = ThreadPoolExecutor(count), 8 * count

    def spread(work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        if count == 1 or len(items) < 2:
            yield from map(work, items)
            return
        running = deque(pool.submit(work, item) for item in items[:lead])
        for item in items[lead:]:
            yield running.popleft().result()
            running.append(pool.submit(work, item))
        while running:
            yield running.popleft().result()

    try:
        yield spread
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
