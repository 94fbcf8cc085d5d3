"""Cut a run into pieces that can be matched apart: slices of the stream, and bands of keys."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cepsim.events.kinds import INT_MAX, INT_MIN
from cepsim.events.table import EventTable
from cepsim.kernels.cut import Owned
from cepsim.query import plan as p

_OVERLAPS_PER_SLICE = 8
_KEY_SAMPLES = 1024


def reach(plan: p.Plan, events: EventTable, owned: Owned) -> Owned:
    """The positions that must be read to match the windows that open at `owned`."""
    (start, stop), span, kind = owned, plan.windowing.span, plan.windowing.kind
    if plan.layout.clock == p.PER_KEY or start == stop:
        return 0, len(events)
    if plan.layout.clock == p.POSITIONS:
        return start, min(stop + span, len(events))
    ticks = events.ticks
    if kind in (p.LOOKING_BACK, p.HOPPING):
        start = int(ticks.searchsorted(max(int(ticks[start]) - span, INT_MIN)))
    if kind != p.LOOKING_BACK:
        stop = int(ticks.searchsorted(min(int(ticks[stop - 1]) + span, INT_MAX), "right"))
    return start, stop


def slices(plan: p.Plan, events: EventTable, least: int, most: int) -> Iterator[Owned]:
    """Slices long enough that reading their overlap twice costs little."""
    start, total = 0, len(events)
    while start < total:
        size = least
        while start + size < total:
            low, high = reach(plan, events, (start, start + size))
            ahead, behind = (
                high - start - size,
                start + size - reach_back(plan, events, start + size),
            )
            overlap = max(start - low, behind) + ahead
            if size >= max(overlap, min(_OVERLAPS_PER_SLICE * overlap, most)):
                break
            size *= 2
        yield start, min(start + size, total)
        start += size


def reach_back(plan: p.Plan, events: EventTable, position: int) -> int:
    return reach(plan, events, (position, position + 1))[0]


def bands(plan: p.Plan, events: EventTable, count: int) -> list[p.Plan]:
    """Plans for ranges of the first key that hold about as many events each."""
    slot, least, most = plan.layout.keys[0].tolist()
    sample = np.sort(events.cells[slot, :: max(1, len(events) // _KEY_SAMPLES) | 1])
    borders = {int(sample[len(sample) * band // count]) for band in range(1, count)}
    lows = [INT_MIN, *sorted(border for border in borders if least < border <= most)]
    plans = []
    for low, high in zip(lows, [*(low - 1 for low in lows[1:]), INT_MAX], strict=True):
        keys = plan.layout.keys.copy()
        keys[0, 1:] = max(low, least), min(high, most)
        common = [*plan.layout.common.tolist(), (0, p.KEEP_RANGE, slot, low, high)]
        layout = plan.layout._replace(keys=keys, common=np.array(common, p.FILTER))
        plans.append(replace(plan, layout=layout))
    return plans
