"""Where windows end. Each edge is a function of its own, so that a fault can be planted in it."""

import numpy as np

from cepsim.events.kinds import INT_MAX
from cepsim.kernels.jit import inlined
from cepsim.kernels.state import Rows
from cepsim.query.plan import CLOCK

_NEAR = 8  # rows; most searches end this close to where they start


@inlined
def latest_clock(origin: int, span: int) -> int:
    """The last clock in a window that looks forward. The edge is inside."""
    return origin + min(span, INT_MAX - max(origin, 0))


@inlined
def earliest_clock(origin: int, span: int) -> int:
    """The first clock in a range that looks back. The edge is inside."""
    return origin - span


@inlined
def first_after(rows: Rows, start: int, stop: int, clock: int) -> int:
    """The first row from `start` on whose clock is above `clock`, or else `stop`."""
    # Counting has no branch to mispredict.
    passed = 0
    for ahead in range(_NEAR):
        passed += rows.cells[np.uint64(min(start + ahead, stop - 1)), CLOCK] <= clock
    if passed < _NEAR:
        return min(start + passed, stop)
    reach = _NEAR
    while start + reach < stop and rows.cells[np.uint64(start + reach), CLOCK] <= clock:
        start, reach = start + reach, 2 * reach
    stop = min(start + reach, stop)
    while start < stop:
        middle = (start + stop) >> 1
        if rows.cells[np.uint64(middle), CLOCK] <= clock:
            start = middle + 1
        else:
            stop = middle
    return stop
