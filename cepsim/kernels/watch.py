"""A watched search marks each row that it would use, and passes over the suppressed ones.

A window's result depends only on its marked rows, which is what lets an engine speculate. The
choice is made by the type of the partial match, so a plain search compiles to the same code.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from cepsim.events.kinds import Ints
from cepsim.kernels.bits import ONE, Bits
from cepsim.kernels.state import Partial

# `Watched.watch`. The marks of rows 64w to 64w + 63 start at `marks[ORIGIN + w * STRIDE]`. With a
# stride of 0 nothing is marked or suppressed. FURTHEST is the last row that was asked about.
ORIGIN, STRIDE, FURTHEST = range(3)

# The first two words of those marks.
USED, SUPPRESSED = range(2)


class Watched(NamedTuple):
    """A `Partial`, and where its marks go."""

    bound: Ints
    path: Ints
    registers: Ints
    counts: Ints
    marks: Bits
    watch: Ints


def _mark(partial: Any, row: int) -> bool:
    watch = partial.watch
    watch[FURTHEST] = max(watch[FURTHEST], row)
    if watch[STRIDE] == 0:
        return False
    at, bit = watch[ORIGIN] + (row >> 6) * watch[STRIDE], ONE << np.uint64(row & 63)
    partial.marks[np.uint64(at + USED)] |= bit
    return partial.marks[np.uint64(at + SUPPRESSED)] & bit != 0


def _never(partial: Any, row: int) -> bool:
    return False


def is_suppressed(partial: Partial, row: int) -> bool:
    """Asked of each visible row that a search is about to bind, or to be stopped by."""
    return isinstance(partial, Watched) and _mark(partial, row)


@overload(is_suppressed, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _is_suppressed(partial: Any, row: int) -> Any:
    return _mark if partial.instance_class is Watched else _never
