"""What a progress mark says about a query's windows.

A mark is a position: everything before it has been dealt with. A window *closes* at the first mark
that shows it to be over. These tables are worked out ahead, and read only up to a mark in hand.
"""

import numpy as np

from cepsim.engines.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import Bits, all_rows
from cepsim.kernels.edges import latest_clock
from cepsim.kernels.jit import kernel
from cepsim.kernels.qualify import first_qualifying
from cepsim.kernels.state import CONDITIONS, VISITS, Allowance, Partial, Rows, new_partial
from cepsim.query import plan as p

FIRST, STOP = range(2)  # of a window's rows


@kernel
def _latest_clocks(origins: Ints, span: int, latest: Ints) -> None:
    for index in range(len(origins)):
        latest[index] = latest_clock(origins[index], span)


@kernel
def _find_until(
    windowing: p.Windowing,
    program: p.Program,
    rows: Rows,
    everything: Bits,
    partial: Partial,
    spans: Ints,
    found: Ints,
    halt: Ints,
) -> None:
    """For each window: the row that ends it or else its stop, the visits, and the conditions."""
    until, counts = program.steps[windowing.until], partial.counts
    for window in range(len(spans)):
        if halt[0]:
            return
        first, stop = spans[window, FIRST], spans[window, STOP]
        partial.bound[windowing.until_reads], counts[VISITS], counts[CONDITIONS] = first, 0, 0
        row = first_qualifying(program, rows, everything, partial, until, first + 1, stop)
        found[0, window], found[1, window] = row, counts[VISITS]
        found[2, window] = counts[CONDITIONS]


class Windows:
    """Numbered as they open."""

    def __init__(
        self, plan: p.Plan, stream: Stream, events: EventTable, allowance: Allowance
    ) -> None:
        windows = stream.windows
        self.end = len(events) + 1  # the mark after the stream's end, which closes every window
        self.opens = np.ascontiguousarray(windows["opens"])
        self.spans = np.column_stack([windows["first"], windows["stop"]]).astype(np.int64)
        self.closes = self._closes_by_size(plan, stream.rows, events)
        self._until_work = np.zeros((2, len(windows)), np.int64)
        if plan.windowing.until >= 0:
            self._end_early(plan, stream.rows, allowance)
        # By window: the mark at which all earlier windows have closed, and at which it or a later
        # one first does.
        self.turns = np.maximum.accumulate(np.append(0, self.closes))
        self._next_closes = np.minimum.accumulate(np.append(self.closes, self.end)[::-1])[::-1]
        self._by_closing = np.argsort(self.closes, kind="stable")
        self._closings = self.closes[self._by_closing]

    def _closes_by_size(self, plan: p.Plan, rows: Rows, events: EventTable) -> Ints:
        latest = np.empty(len(self.opens), np.int64)
        _latest_clocks(rows.cells[self.spans[:, FIRST], p.CLOCK], plan.windowing.span, latest)
        if plan.layout.clock == p.TICKS:  # only a later event shows that the time is up
            return events.ticks.searchsorted(latest, "right") + 1
        if plan.layout.clock == p.POSITIONS:
            return np.minimum(latest, len(events)) + 1
        last = rows.cells[self.spans[:, STOP] - 1]
        return np.where(last[:, p.CLOCK] >= latest, last[:, p.POSITION] + 1, self.end)

    def _end_early(self, plan: p.Plan, rows: Rows, allowance: Allowance) -> None:
        found = np.empty((3, len(self.opens)), np.int64)
        _find_until(
            plan.windowing, plan.program, rows, all_rows(len(rows.cells)), new_partial(plan),
            self.spans, found, allowance.halt,
        )  # fmt: skip
        allowance.check()
        ended, self._until_work = found[0] < self.spans[:, STOP], found[1:]
        self.spans[ended, STOP] = found[0, ended] + 1
        self.closes[ended] = rows.cells[found[0, ended], p.POSITION] + 1

    def opening(self, start: int, stop: int) -> range:
        """The windows that open while the mark goes from `start` to `stop`."""
        return range(*self.opens.searchsorted((start, stop)).tolist())

    def closing(self, start: int, stop: int) -> tuple[int, int, int]:
        """How many close meanwhile, and the visits and conditions that their UNTIL took."""
        low, high = self._closings.searchsorted((start, stop), "right").tolist()
        if low == high:
            return 0, 0, 0
        visits, conditions = self._until_work[:, self._by_closing[low:high]].sum(axis=1).tolist()
        return high - low, visits, conditions

    def oldest_open(self, mark: int) -> int:
        """No window that is open at a mark, or opens later, holds an event before this position."""
        window = self.turns.searchsorted(mark, "right") - 1
        return min(int(self.opens[window]), mark) if window < len(self.opens) else mark

    def one_later(self, mark: int) -> int:
        """The mark by which a whole window has opened and closed since this one."""
        return int(self._next_closes[self.opens.searchsorted(mark)])
