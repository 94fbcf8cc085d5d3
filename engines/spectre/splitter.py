"""The splitter's part in a query: it shares the events, and opens and closes windows."""

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.operator import Operator
from cepsim.engines.spectre.tree import wake
from cepsim.engines.stream import event_bytes
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.kernels.jit import hot_kernel
from cepsim.sim.intake import intake
from cepsim.sim.primitives import Work


class Splitter:
    """Events come in stream order, so how far it has got is one position. The stream's end counts
    as one more event."""

    def __init__(self, operator: Operator, ticks: Ints) -> None:
        self._operator, self._ticks = operator, ticks
        stream, windows = operator.stream, operator.windows
        self._opens = np.ascontiguousarray(stream.windows["opens"])
        self._rows_before = np.concatenate(
            [[0], np.cumsum(stream.row_at >= 0), [len(stream.group_of)]]
        )
        self._by_closing = np.argsort(windows["closes"], kind="stable")
        self._closes = windows["closes"][self._by_closing]
        # Of the windows that have closed: their rows, and the work of testing UNTIL.
        each = np.column_stack([windows["stop"] - windows["first"], operator.until_work])
        self._totals = np.concatenate(
            [np.zeros((1, 3), np.int64), each[self._by_closing].cumsum(0)]
        )
        self._before = self._after = 0, 0, 0  # events arrived, windows opened, windows closed

    def split(self, arrived: int) -> Work:
        """Work out what the events before a position do. `admit` then lets the others see it."""
        opened, closed = (
            int(self._opens.searchsorted(arrived)),
            int(self._closes.searchsorted(arrived)),
        )
        self._before, self._after = self._after, (arrived, opened, closed)
        start, was_opened, was_closed = self._before
        each, events = intake(self._operator.plan.layout), min(arrived, len(self._ticks)) - start
        kept = int(self._rows_before[arrived] - self._rows_before[start])
        _, visits, conditions = (self._totals[closed] - self._totals[was_closed]).tolist()
        return Work(
            filter=events * each.filters,
            lookup=kept * each.lookups,
            window=opened - was_opened + closed - was_closed,
            visit=visits,
            condition=conditions + kept * each.conditions,
        )

    def admit(self) -> bool:
        """Returns whether the scheduler may have something new to do."""
        operator, (start, _, was_closed), (arrived, opened, closed) = (
            self._operator, self._before, self._after,
        )  # fmt: skip
        operator.counters[m.ARRIVED] = arrived
        if closed:
            operator.counters[m.MEAN_ROWS] = self._totals[closed, 0] // closed
        rows, closing = operator.stream.row_at[start:arrived], self._by_closing[was_closed:closed]
        return _admit(operator.shared.forest, rows, operator.stream.group_of, opened, closing)

    def is_congested(self, capacity: int) -> bool:
        """Whether too many events have come since the oldest unsettled window closed. Segments
        need a backlog of windows, however many events that takes."""
        operator = self._operator
        arrived, opened, oldest = operator.counters[m.ARRIVED : m.OLDEST + 1].tolist()
        policy = operator.shared.policy
        if opened - oldest <= policy.depth * policy.repairs:
            return False
        return arrived - 1 - int(operator.windows["closes"][oldest]) > capacity

    def state_bytes(self) -> int:
        """The unsettled windows, and the events that they or a later terminator can reach."""
        operator, ticks = self._operator, self._ticks
        arrived, opened, oldest = operator.counters[m.ARRIVED : m.OLDEST + 1].tolist()
        needed = int(self._opens[oldest]) if oldest < opened else arrived
        if operator.looks_back and needed <= len(ticks) and arrived:
            earliest = int(ticks[min(needed, arrived - 1)]) - operator.plan.windowing.span
            needed = int(ticks.searchsorted(max(earliest, INT_MIN)))
        rows = int(self._rows_before[arrived] - self._rows_before[needed])
        return rows * event_bytes(operator.stream) + (opened - oldest) * m.WINDOW.itemsize


@hot_kernel
def _admit(forest: m.Forest, rows: Ints, group_of: Ints, opened: int, closing: Ints) -> bool:
    windows, first_new = forest.windows, forest.counters[m.OPENED]
    forest.counters[m.OPENED], has_news = opened, first_new < opened
    for row in rows:
        if row >= 0:
            group = forest.key_groups[group_of[row]]
            tree, group[m.FIRST_SLEEPER] = group[m.FIRST_SLEEPER], m.NONE
            group[m.FRONTIER] = row + 1
            while tree >= 0:
                wake(forest, tree)
                windows[tree].awaits_rows, tree, has_news = False, windows[tree].next_sleeper, True
    for window in range(first_new, opened):
        wake(forest, windows[window].tree)
    for window in closing:
        if not windows[window].is_settled:
            wake(forest, windows[window].tree)
            has_news = True
    return has_news
