"""Cut rows into windows, in the order in which the semantics takes them."""

import numpy as np
from numpy.typing import NDArray

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.bits import Bits, all_rows, has
from cepsim.kernels.edges import reaches
from cepsim.kernels.gather import Grouping, list_members
from cepsim.kernels.jit import inlined, kernel, part
from cepsim.kernels.qualify import first_qualifying_of
from cepsim.kernels.rule import earliest_within
from cepsim.kernels.state import Allowance, Partial, Rows, new_partial
from cepsim.query import plan as p

# A window holds rows `first` up to `stop`. `name` is its opener's id, or k.
WINDOW = p.record(first=np.int32, stop=np.int32, name=np.int64)

_NEAR = 16  # rows; most windows end this close to their start


@inlined
def _stop_of(rows: Rows, first: int, group_stop: int, origin: int, span: int) -> int:
    """One past the last row of the group that is within `span` of `origin`."""
    size = _NEAR
    while first + size < group_stop and reaches(rows.cells[first + size, p.CLOCK] - origin, span):
        first, size = first + size, 2 * size
    while size > 1:
        size >>= 1
        probe = min(first + size, group_stop - 1)
        inside = reaches(rows.cells[np.uint64(probe), p.CLOCK] - origin, span)
        first += (probe - first) * inside
    return first + 1


@inlined
def _start_of(rows: Rows, last: int, group_start: int, span: int) -> int:
    size, clock = _NEAR, rows.cells[np.uint64(last), p.CLOCK]
    while last - size > group_start and reaches(clock - rows.cells[last - size, p.CLOCK], span):
        size *= 2
    return earliest_within(rows, max(last - size, group_start), last, span)


@part
def _at_openers(
    windowing: p.Windowing, rows: Rows, grouping: Grouping, events: NDArray[np.int32], ids: Ints,
    windows: np.ndarray,
) -> int:  # fmt: skip
    count = 0
    for event in events:
        row, group = grouping.row_at[np.uint32(event)], grouping.group_at[np.uint32(event)]
        opens = False
        for lane in windowing.openers:
            opens |= has(rows.lanes[np.uint64(lane)], row)
        if not opens:
            continue
        window, count = windows[np.uint64(count)], count + 1
        window.name = ids[np.uint64(grouping.start + event)]
        if windowing.kind == p.LOOKING_BACK:
            group_start = grouping.group_starts[np.uint32(group)]
            window.first, window.stop = _start_of(rows, row, group_start, windowing.span), row + 1
        else:
            group_stop = grouping.group_starts[np.uint32(group + 1)]
            origin = rows.cells[np.uint32(row), p.CLOCK]
            window.first, window.stop = row, _stop_of(rows, row, group_stop, origin, windowing.span)
    return count


@kernel
def _cut_hopping(
    windowing: p.Windowing, rows: Rows, grouping: Grouping, owned: tuple[int, int], counted: bool,
    windows: np.ndarray,
) -> int:  # fmt: skip
    """Fills as many windows as fit, and returns how many there are."""
    count = 0
    for event in range(owned[0] - grouping.start, owned[1] - grouping.start):
        row, group = np.int64(grouping.row_at[event]), grouping.group_at[event]
        if row < 0:
            continue
        clock = rows.cells[row, p.CLOCK]
        earlier = clock - 1 if counted else clock - windowing.span - 1
        if row > grouping.group_starts[group]:
            earlier = max(earlier, rows.cells[row - 1, p.CLOCK])
        # This row is the first of the windows that start after `earlier`.
        low, high = earlier // windowing.hop + 1, clock // windowing.hop + 1
        for k in range(low, min(high, low + len(windows) - count)):
            window, group_stop = windows[count + k - low], grouping.group_starts[group + 1]
            stop = _stop_of(rows, row, group_stop, k * windowing.hop, windowing.span)
            window.first, window.stop, window.name = row, stop, k
        count = min(count + high - low, 2**61)
    return count


@kernel
def _cut_at_openers(
    windowing: p.Windowing, rows: Rows, grouping: Grouping, owned: tuple[int, int], ids: Ints
) -> np.ndarray:
    openers = np.zeros(grouping.lanes.shape[1], np.uint64)
    for lane in windowing.openers:
        for index in range(len(openers)):
            openers[index] |= grouping.lanes[lane, index]
    events = np.empty(len(grouping.row_at), np.int32)
    start, stop = 0, list_members(openers, events)
    while start < stop and grouping.start + events[start] < owned[0]:
        start += 1
    while start < stop and grouping.start + events[stop - 1] >= owned[1]:
        stop -= 1
    windows = np.empty(stop - start, WINDOW)
    return windows[: _at_openers(windowing, rows, grouping, events[start:stop], ids, windows)]


@kernel
def _end_early(
    windowing: p.Windowing, program: p.Program, rows: Rows, everything: Bits, partial: Partial,
    windows: np.ndarray, halt: Ints,
) -> None:  # fmt: skip
    """UNTIL. A window that it ends gets its closing event as the last row."""
    for window in windows:
        if halt[0]:
            return
        first, stop = np.int64(window.first), np.int64(window.stop)
        partial.bound[windowing.until_reads] = first
        row = first_qualifying_of(program, rows, everything, partial, windowing.until, first + 1, stop)
        window.stop = min(row + 1, stop)


def cut_windows(
    plan: p.Plan, events: EventTable, rows: Rows, grouping: Grouping, owned: tuple[int, int],
    allowance: Allowance,
) -> np.ndarray:  # fmt: skip
    """The windows that open at positions `owned[0]` up to `owned[1]`."""
    windowing = plan.windowing
    if windowing.kind == p.HOPPING:
        arguments = windowing, rows, grouping, owned, plan.layout.clock != p.TICKS
        count = _cut_hopping(*arguments, np.empty(0, WINDOW))
        if count * WINDOW.itemsize > allowance.left:
            raise allowance.exceeded(plan.name, "windows")
        _cut_hopping(*arguments, windows := np.empty(count, WINDOW))
        return windows
    windows = _cut_at_openers(windowing, rows, grouping, owned, events.ids)
    if windowing.until >= 0:
        everything, partial = all_rows(len(rows.cells)), new_partial(plan)
        _end_early(windowing, plan.program, rows, everything, partial, windows, allowance.halt)
        allowance.check()
    return windows
