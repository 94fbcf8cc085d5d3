"""Where a query's windows end, and which depend on which. The splitter reveals this as it goes."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.spectre.memory import NONE, WINDOW
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import Bits, all_rows
from cepsim.kernels.edges import latest_clock
from cepsim.kernels.jit import inlined, int64, kernel
from cepsim.kernels.memory import empty
from cepsim.kernels.qualify import first_qualifying
from cepsim.kernels.state import CONDITIONS, VISITS, Allowance, Partial, Rows, new_partial
from cepsim.query import plan as p


class Cut(NamedTuple):
    windows: np.ndarray  # WINDOW
    until_work: Ints  # [window, (visits, conditions)] spent on finding its end


def cut(plan: p.Plan, stream: Stream, events: EventTable, allowance: Allowance) -> Cut:
    count = len(stream.windows)
    if count * WINDOW.itemsize > allowance.left:
        raise allowance.exceeded(plan.name, "windows")
    windows, until_work = empty(count, dtype=WINDOW), np.zeros((count, 2), np.int64)
    _bound(plan.windowing, plan.layout.clock, stream, events.ticks, windows)
    if plan.windowing.until >= 0:
        everything, partial = all_rows(len(stream.rows.cells)), new_partial(plan)
        search = plan.program, stream.rows, everything, partial
        _end_early(plan.windowing, *search, Cut(windows, until_work), allowance.halt)
        allowance.check()
    _link(windows, np.full(stream.groups, NONE), plan.consumes)
    return Cut(windows, until_work)


@kernel
def _bound(
    windowing: p.Windowing, clock: int, stream: Stream, ticks: Ints, windows: np.ndarray
) -> None:
    """A window that the stream's end cuts short closes at the position after the last."""
    cells = stream.rows.cells
    for index in range(len(windows)):
        given, window = stream.windows[index], windows[index]
        window.first = window.origin = first = int64(given.first)
        window.stop, window.key_group = given.stop, stream.group_of[first]
        origin = (
            given.name * windowing.hop if windowing.kind == p.HOPPING else cells[first, p.CLOCK]
        )
        latest, last = latest_clock(origin, windowing.span), window.stop - 1
        if windowing.kind == p.LOOKING_BACK:
            window.origin, window.closes = last, given.opens
        elif clock == p.POSITIONS:
            window.closes = min(latest, len(ticks))
        elif clock == p.PER_KEY:
            is_full = cells[last, p.CLOCK] >= latest
            window.closes = cells[last, p.POSITION] if is_full else len(ticks)
        else:
            window.closes = _first_later(ticks, given.opens, latest)


@inlined
def _first_later(ticks: Ints, start: int, latest: int) -> int:
    stop = len(ticks)
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if ticks[middle] <= latest else (start, middle)
    return start


@kernel
def _end_early(
    windowing: p.Windowing,
    program: p.Program,
    rows: Rows,
    everything: Bits,
    partial: Partial,
    found: Cut,
    halt: Ints,
) -> None:
    until, counts = program.steps[windowing.until], partial.counts
    for index in range(len(found.windows)):
        if halt[0]:
            return
        window, counts[:] = found.windows[index], 0
        partial.bound[windowing.until_reads] = window.first
        row = first_qualifying(
            program, rows, everything, partial, until, window.first + 1, window.stop
        )
        if row < window.stop:
            window.stop, window.closes = row + 1, rows.cells[row, p.POSITION]
        found.until_work[index, 0], found.until_work[index, 1] = counts[VISITS], counts[CONDITIONS]


@inlined
def depends_on_earlier(first: int, reach: int) -> bool:
    """A window depends on the earlier ones if it shares a row with any."""
    return first < reach


@kernel
def _link(windows: np.ndarray, newest: Ints, consumes: bool) -> None:
    for index in range(len(windows)):
        window = windows[index]
        window.tree = window.head = index
        window.successor = window.root = window.next_sleeper = NONE
        window.reach, window.rank, window.changed_at = window.stop, 0, 0
        window.awaits_rows = window.is_settled = False
        previous, newest[window.key_group] = newest[window.key_group], index
        if consumes and previous >= 0 and depends_on_earlier(window.first, windows[previous].reach):
            windows[previous].successor, window.tree = index, windows[previous].tree
            window.reach = max(window.stop, windows[previous].reach)
            window.rank = windows[previous].rank + 1
