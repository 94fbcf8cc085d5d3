"""A query's view of the whole stream, for engines that cut it into windows."""

from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.cut import cut_windows
from cepsim.kernels.gather import gather
from cepsim.kernels.state import Allowance, Rows
from cepsim.query.plan import POSITION, Plan

MARK_BYTES = 16  # on the wire: a mark of progress, or a window's opening or closing


class Stream(NamedTuple):
    """Rows stand in for the events on the wire. An instance reads only those that it was sent."""

    rows: Rows
    row_at: Ints  # by position; -1 for an event that the column filters rule out
    group_of: Ints  # by row
    groups: int
    type_of: Ints  # by row; an index into `type_names`
    windows: np.ndarray  # WINDOW, in the order they open; the splitter finds forward ends itself


def stream_for(plan: Plan, events: EventTable, allowance: Allowance) -> Stream:
    rows, starts = gather(plan, events, 0, len(events))
    row_at = np.full(len(events), -1, np.int64)
    row_at[rows.cells[:, POSITION]] = np.arange(len(rows.cells))
    windows = cut_windows(plan, rows, starts, (0, len(events)), allowance, until=False)
    windows = windows.take(np.argsort(windows["opens"], kind="stable"))
    group_of = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    types = events.cells[events.columns["type"].slot][rows.cells[:, POSITION]]
    ranks = np.array([events.string_rank(name)[0] for name in type_names(events)], np.int64)
    return Stream(rows, row_at, group_of, len(starts) - 1, ranks.searchsorted(types), windows)


def preparation(plan: Plan, rows: Rows, events: EventTable) -> dict[str, int]:
    """What `stream_for` did, for `Machine.prepare`."""
    kept = len(rows.cells)
    keyed = kept * (len(plan.layout.keys) > 0)
    return {"prepared_event": len(events), "prepared_row": kept, "prepared_keyed_row": keyed}


def type_names(events: EventTable) -> list[str]:
    return sorted(events.types)


def event_bytes(stream: Stream) -> int:
    """An event travels with the attributes that the query reads."""
    return 8 * stream.rows.cells.shape[1]
