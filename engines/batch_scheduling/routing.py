"""The splitter's compiled loop: open and close windows, and route each event."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling.messages import CLOSE, EVENT, KIND_BITS, KIND_MASK, OPEN
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Ints
from cepsim.kernels.bits import Bits, add, has
from cepsim.kernels.edges import latest_clock
from cepsim.kernels.jit import hot_kernel, inlined, int64, kernel
from cepsim.kernels.qualify import passes
from cepsim.kernels.state import VISITS, Partial
from cepsim.query import plan as p

# What the splitter knows of a window. A group's open windows form a list, from the newest.
# `stop` is where its rows end, once it has closed.
TRACKED = p.record(
    latest=np.int64, older=np.int32, stop=np.int32, instance=np.int32, is_open=np.int32
)

# `Routes.cursors`. The last two are sums over events, as in `scheduler.Routed`.
NEXT_TO_OPEN, NEXT_TO_EXPIRE, OPEN_NOW, ITEMS, MEMBERSHIPS, OPEN_WINDOWS = range(6)

_INSTANCE_BITS = 16


class Routes(NamedTuple):
    windows: np.ndarray  # TRACKED
    by_deadline: Ints
    newest: Ints  # by group
    sent: Bits  # [instance, word]
    cursors: Ints
    clock: int
    ticks: Ints


Sorted = tuple[Ints, Ints, Ints]  # see `by_instance`


@kernel
def set_deadlines(windowing: p.Windowing, stream: Stream, tracked: np.ndarray) -> None:
    for index in range(len(tracked)):
        window = stream.windows[index]
        origin = stream.rows.cells[window.first, p.CLOCK]
        if windowing.kind == p.HOPPING:
            origin = window.name * windowing.hop
        tracked[index].latest = latest_clock(origin, windowing.span)
        tracked[index].stop = window.stop


@inlined
def _item(routes: Routes, window: int, kind: int, value: int) -> int:
    return (value << KIND_BITS | kind) << _INSTANCE_BITS | routes.windows[window].instance


@inlined
def _put(routes: Routes, items: Ints, item: int) -> None:
    items[routes.cursors[ITEMS]] = item
    routes.cursors[ITEMS] += 1


@inlined
def _close(routes: Routes, items: Ints, window: int) -> None:
    routes.windows[window].is_open = False
    routes.cursors[OPEN_NOW] -= 1
    _put(routes, items, _item(routes, window, int64(CLOSE), window))


@inlined
def is_first_sending(routes: Routes, window: int, row: int) -> bool:
    """An instance gets an event once, however many of its windows hold it."""
    sent = routes.sent[routes.windows[window].instance]
    was_sent = has(sent, row)
    add(sent, row)
    return not was_sent


@inlined
def has_expired(latest: int, clock: int) -> bool:
    return latest < clock


@inlined
def is_full(latest: int, count: int) -> bool:
    """A window that counts its key's events ends with the one on its edge."""
    return count >= latest


@inlined
def _is_last(
    windowing: p.Windowing,
    program: p.Program,
    stream: Stream,
    routes: Routes,
    partial: Partial,
    window: int,
    row: int,
) -> bool:
    """Whether an event ends a window: by filling its count, or through UNTIL."""
    rows, first = stream.rows, stream.windows[window].first
    latest = routes.windows[window].latest
    if routes.clock == p.PER_KEY and is_full(latest, rows.cells[row, p.CLOCK]):
        return True
    if windowing.until < 0 or row == first:
        return False
    until = program.steps[windowing.until]
    if not has(rows.lanes[until.lane], row):
        return False
    partial.bound[windowing.until_reads] = first
    partial.counts[VISITS] += 1
    return passes(program, rows, partial, until.tests_from, until.tests_to, row)


@inlined
def _expire(routes: Routes, clock: int, items: Ints) -> None:
    cursors = routes.cursors
    while cursors[NEXT_TO_EXPIRE] < len(routes.by_deadline):
        window = routes.by_deadline[cursors[NEXT_TO_EXPIRE]]
        if window >= cursors[NEXT_TO_OPEN] or not has_expired(routes.windows[window].latest, clock):
            break
        cursors[NEXT_TO_EXPIRE] += 1
        if routes.windows[window].is_open:
            _close(routes, items, window)


@kernel
def by_instance(items: Ints, made: Ints, instances: int) -> Sorted:
    """The items sorted by instance, the index of the event that caused each, and for each instance
    its items' end and its event count. `made` counts the items up to and with each event."""
    tally = np.zeros((instances, 2), np.int64)
    for item in items:
        tally[item & (1 << _INSTANCE_BITS) - 1, 0] += 1
    total = 0
    for instance in range(instances):
        tally[instance, 0], total = total, total + tally[instance, 0]
    ordered, causes, cause = np.empty(total, np.int64), np.empty(total, np.int64), 0
    for index, item in enumerate(items):
        while cause < len(made) and made[cause] <= index:
            cause += 1
        instance, content = item & (1 << _INSTANCE_BITS) - 1, item >> _INSTANCE_BITS
        ordered[tally[instance, 0]], causes[tally[instance, 0]] = content, cause
        tally[instance, 0] += 1
        tally[instance, 1] += content & KIND_MASK == EVENT
    return ordered, causes, tally


def most_items(routes: Routes, events: int, opening: int) -> int:
    """The room that `route_forward` needs for so many events, which open so many windows."""
    windows = int(routes.cursors[OPEN_NOW]) + opening
    return opening + windows + events * min(len(routes.sent), windows)


@hot_kernel
def route_forward(
    windowing: p.Windowing,
    program: p.Program,
    stream: Stream,
    routes: Routes,
    partial: Partial,
    positions: Ints,
    items: Ints,
    made: Ints,
) -> int:
    """PATTERN queries. Fills `items` and `made` for `by_instance`, and returns how many items there
    are. No positions means that the stream has ended, which closes all windows."""
    cursors, tracked = routes.cursors, routes.windows
    cursors[ITEMS] = 0
    for index in range(len(positions)):
        position = positions[index]
        if routes.clock == p.TICKS:
            _expire(routes, routes.ticks[position], items)
        while cursors[NEXT_TO_OPEN] < len(tracked):
            window = cursors[NEXT_TO_OPEN]
            if stream.windows[window].opens > position:
                break
            group = stream.group_of[stream.windows[window].first]
            tracked[window].older, tracked[window].is_open = routes.newest[group], True
            routes.newest[group], cursors[NEXT_TO_OPEN] = window, window + 1
            cursors[OPEN_NOW] += 1
            _put(routes, items, _item(routes, window, int64(OPEN), window))
        row = stream.row_at[position]
        window, newer = routes.newest[stream.group_of[row]] if row >= 0 else -1, -1
        cursors[OPEN_WINDOWS] += cursors[OPEN_NOW] * (row >= 0)
        while window >= 0:
            if tracked[window].is_open:
                cursors[MEMBERSHIPS] += 1
                if is_first_sending(routes, window, row):
                    _put(routes, items, _item(routes, window, int64(EVENT), row))
                if _is_last(windowing, program, stream, routes, partial, window, row):
                    tracked[window].stop = row + 1
                    _close(routes, items, window)
                newer = window
            elif newer < 0:
                routes.newest[stream.group_of[row]] = tracked[window].older
            else:
                tracked[newer].older = tracked[window].older
            window = int64(tracked[window].older)
        if routes.clock == p.POSITIONS:
            _expire(routes, position + 1, items)
        made[index] = cursors[ITEMS]
    if len(positions) == 0:
        for window in range(cursors[NEXT_TO_OPEN]):
            if tracked[window].is_open:
                _close(routes, items, window)
    return cursors[ITEMS]


@kernel
def route_back(stream: Stream, routes: Routes, positions: Ints) -> Sorted:
    """TESLA rules. A terminator's instance gets the part of its history that it does not have."""
    items, cursors = [int64(0) for _ in range(0)], routes.cursors
    made = np.empty(len(positions), np.int64)
    for index, position in enumerate(positions):
        window = cursors[NEXT_TO_OPEN]
        while window < len(routes.windows) and stream.windows[window].opens <= position:
            start = stop = int64(stream.windows[window].stop)
            while start > stream.windows[window].first and is_first_sending(
                routes, window, start - 1
            ):
                start -= 1
            for row in range(start, stop):
                items.append(_item(routes, window, int64(EVENT), row))
            items.append(_item(routes, window, int64(CLOSE), window))
            window += 1
        cursors[NEXT_TO_OPEN], made[index] = window, len(items)
    return by_instance(np.array(items, np.int64), made, len(routes.sent))
