"""The splitter's part in a query: it shares the events, and opens and closes windows."""

import numpy as np

from cepsim.engines.batch_scheduling.stream import event_bytes
from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.operator import Operator
from cepsim.engines.spectre.scheduling import admit
from cepsim.events.kinds import INT_MIN, Ints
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
        layout, events = self._operator.plan.layout, min(arrived, len(self._ticks)) - start
        kept = int(self._rows_before[arrived] - self._rows_before[start])
        _, visits, conditions = (self._totals[closed] - self._totals[was_closed]).tolist()
        return Work(
            filter=events * (len(layout.filters) + len(layout.common)),
            lookup=kept * (len(layout.keys) > 0),
            window=opened - was_opened + closed - was_closed,
            visit=visits,
            condition=conditions + kept * len(layout.residuals),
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
        return admit(operator.shared.forest, rows, operator.stream.group_of, opened, closing)

    def backlog(self) -> int:
        """The events that have come since the oldest unsettled window closed."""
        counters = self._operator.counters
        if counters[m.OLDEST] == counters[m.OPENED]:
            return 0
        return int(counters[m.ARRIVED] - 1 - self._operator.windows["closes"][counters[m.OLDEST]])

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
