"""Cut rows into windows. They come group by group, and in stream order within a group."""

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.bits import ONE, Bits, all_rows, lowest_bit, member_count
from cepsim.kernels.edges import earliest_clock, first_after, latest_clock
from cepsim.kernels.gather import Indexes, group_of
from cepsim.kernels.jit import int64, kernel, prefetch
from cepsim.kernels.memory import empty
from cepsim.kernels.qualify import first_qualifying
from cepsim.kernels.state import Allowance, Partial, Rows, new_partial
from cepsim.query import plan as p

# A window holds rows `first` up to `stop`. It opens at a position, and `name` is that or its k.
# Hopping windows that hold the same rows can share a record: `turns` of them, from `name` on.
WINDOW = p.record(first=np.int32, stop=np.int32, opens=np.int64, name=np.int64, turns=np.int64)

Owned = tuple[int, int]


@kernel
def _at_openers(
    windowing: p.Windowing,
    rows: Rows,
    starts: Indexes,
    owned: Owned,
    openers: Bits,
    windows: np.ndarray,
) -> int:
    count = group = edge = 0  # windows' far edges only move forward
    for index in range(len(openers)):
        word = openers[index]
        while word:
            row, word = (index << 6) + lowest_bit(word), word & word - ONE
            prefetch(rows.cells, (row + 64) * rows.cells.shape[1])
            position = rows.cells[np.uint64(row), p.POSITION]
            if not owned[0] <= position < owned[1]:
                continue
            clock, group = rows.cells[np.uint64(row), p.CLOCK], group_of(starts, row, group)
            window, count = windows[np.uint64(count)], count + 1
            window.opens, window.name, window.turns = position, position, 1
            if windowing.kind == p.LOOKING_BACK:
                edge = max(edge, int64(starts[np.uint32(group)]))
                edge = first_after(rows, edge, row + 1, earliest_clock(clock, windowing.span) - 1)
                window.first, window.stop = edge, row + 1
            else:
                group_stop = int64(starts[np.uint32(group + 1)])
                edge = max(edge, row + 1)
                edge = first_after(rows, edge, group_stop, latest_clock(clock, windowing.span))
                window.first, window.stop = row, edge
    return count


@kernel
def _hopping(
    windowing: p.Windowing,
    rows: Rows,
    starts: Indexes,
    owned: Owned,
    counted: bool,
    windows: np.ndarray,
) -> int:
    """Each record has a later first row or a later end than the one before it."""
    count = group = edge = 0
    for row in range(len(rows.cells)):
        position, group = rows.cells[row, p.POSITION], group_of(starts, row, group)
        if not owned[0] <= position < owned[1]:
            continue
        clock, group_stop = rows.cells[row, p.CLOCK], int64(starts[group + 1])
        earlier = clock - 1 if counted else clock - windowing.span - 1
        if row > starts[group]:
            earlier = max(earlier, rows.cells[row - 1, p.CLOCK])
        # This row is the first of the windows that start after `earlier`.
        k, high = earlier // windowing.hop + 1, clock // windowing.hop + 1
        while k < high:
            latest = latest_clock(k * windowing.hop, windowing.span)
            edge, following = first_after(rows, max(edge, row + 1), group_stop, latest), high
            if edge < group_stop and k + 1 < high:
                later_by = (rows.cells[edge, p.CLOCK] - latest - 1) // windowing.hop
                following = k + 1 + min(later_by, high - k - 1)
            window, count = windows[count], count + 1
            window.first, window.stop, window.opens = row, edge, position
            window.name, window.turns, k = k, following - k, following
    return count


@kernel
def _end_early(
    windowing: p.Windowing,
    program: p.Program,
    rows: Rows,
    everything: Bits,
    partial: Partial,
    windows: np.ndarray,
    halt: Ints,
) -> None:
    """UNTIL. A window that it ends gets its closing event as the last row."""
    until = program.steps[windowing.until]
    for window in windows:
        if halt[0]:
            return
        first, stop = int64(window.first), int64(window.stop)
        partial.bound[windowing.until_reads] = first
        row = first_qualifying(program, rows, everything, partial, until, first + 1, stop)
        window.stop = min(row + 1, stop)


def distinct_windows(plan: p.Plan, rows: Rows, starts: Indexes, owned: Owned) -> np.ndarray:
    """The windows that open at positions `owned[0]` up to `owned[1]`, before UNTIL ends any."""
    windowing = plan.windowing
    if windowing.kind == p.HOPPING:
        windows, counted = empty(2 * len(rows.cells), dtype=WINDOW), plan.layout.clock != p.TICKS
        return windows[: _hopping(windowing, rows, starts, owned, counted, windows)]
    openers = np.bitwise_or.reduce(rows.lanes[windowing.openers])
    windows = empty(member_count(openers), dtype=WINDOW)
    return windows[: _at_openers(windowing, rows, starts, owned, openers, windows)]


def end_early(plan: p.Plan, rows: Rows, windows: np.ndarray, allowance: Allowance) -> None:
    everything, partial = all_rows(len(rows.cells)), new_partial(plan)
    _end_early(plan.windowing, plan.program, rows, everything, partial, windows, allowance.halt)
    allowance.check()


def cut_windows(
    plan: p.Plan,
    rows: Rows,
    starts: Indexes,
    owned: Owned,
    allowance: Allowance,
    until: bool = True,
) -> np.ndarray:
    """A record for every window. Without `until`, the caller tests for UNTIL itself."""
    windows = distinct_windows(plan, rows, starts, owned)
    if plan.windowing.kind == p.HOPPING:
        turns = windows["turns"]
        if turns.sum(dtype=float) * WINDOW.itemsize > allowance.left:
            raise allowance.exceeded(plan.name, "windows")
        windows = windows.repeat(turns)
        windows["name"] += np.arange(len(windows)) - (turns.cumsum() - turns).repeat(turns)
        windows["turns"] = 1
    if until and plan.windowing.until >= 0:
        end_early(plan, rows, windows, allowance)
    return windows
