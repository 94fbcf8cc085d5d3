"""Guides: indexes that take a search past the rows of a long window which cannot serve a step.

Only the reference has them, because a modelled engine must pay for its paper's own scan. The choice
is made by the type of the rows: even unused, they would slow a search of short windows by a tenth.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from cepsim.events.kinds import INT_MAX, INT_MIN, Floats, Ints
from cepsim.kernels.bits import Bits
from cepsim.kernels.jit import inlined, int64, part, pointer
from cepsim.kernels.numbers import Total, from_float, to_float, whole_total
from cepsim.kernels.state import Rows
from cepsim.query.plan import record

# Every guide lists its *members*: the rows of a step's lane that have a value. What it adds:
(
    NO_GUIDE,
    MEMBERS,  # nothing
    EQUAL,  # nothing, but the members are in buckets by value, not by row
    GREATEST,  # a binary tree of the greatest values
    LEAST,  # the same, of the values' complements
    WHOLE_SUMS,  # running sums of the values' high halves, then of their low halves
    FLOATS,  # the values
) = range(7)

ROW_SHIFT = 6  # other than by value, a bucket is 64 rows
HASH = np.uint64(0x9E3779B97F4A7C15)

GUIDE = record(
    kind=np.int64,
    starts=np.int64,  # where in `Guides.words` the ranks of the buckets' first members are
    members=np.int64,  # likewise
    values=np.int64,
    count=np.int64,  # how many members there are
    leaves=np.int64,  # of the tree
    shift=np.int64,  # from a hash to its bucket
    strict=np.int64,  # 1 if a value that equals the pivot does not pass
)


class Guides(NamedTuple):
    steps: np.ndarray  # GUIDE
    words: Ints
    eager: bool  # for tests: ask a guide at once, not only after some rows have failed


class GuidedRows(NamedTuple):
    """`Rows`, and their guides."""

    cells: Ints
    lanes: Bits
    null: int
    list_offsets: Ints
    list_items: Floats
    guides: Guides


def guides_of(rows: Rows) -> Guides | None:
    """Numba drops the other branch of an `is None` test only if this is passed as an argument."""
    return rows.guides if isinstance(rows, GuidedRows) else None


@overload(guides_of, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _guides_of(rows: Any) -> Any:
    return (lambda rows: rows.guides) if rows.instance_class is GuidedRows else lambda rows: None


def bucket_of(cells: Any, shift: int) -> Any:
    """Of one cell, or of an array."""
    return np.int64(np.uint64(np.int64(cells)) * HASH >> np.uint64(shift))


_bucket_of = inlined(bucket_of)


@inlined
def _rank(words: Ints, guide: np.record, bucket: int, row: int) -> int:
    """The rank of a bucket's first member from `row` on, or else of the one after the bucket."""
    low, high = words[guide.starts + bucket], words[guide.starts + bucket + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if words[guide.members + middle] < row else (low, middle)
    return low


@inlined
def _nearest(words: Ints, guide: np.record, rank: int, least: int, backwards: int) -> int:
    """The nearest rank from this one on whose leaf is at least `least`, or else -1."""
    node = guide.leaves + rank
    while words[guide.values + node] < least:
        while node > 1 and node & 1 != backwards:
            node >>= 1
        if node == 1:
            return -1
        node += 1 - 2 * backwards
    while node < guide.leaves:
        node = 2 * node + backwards
        node ^= int(words[guide.values + node] < least)
    return node - guide.leaves


@part
def _seek(words: Ints, guide: np.record, pivot: int, edge: int, backwards: int) -> int:
    """The nearest member that may pass, from `edge` on or else before it. With none, -1."""
    bucket, low, high = edge >> ROW_SHIFT, 0, guide.count
    if guide.kind == EQUAL:
        bucket = _bucket_of(pivot, guide.shift)
        low, high = words[guide.starts + bucket], words[guide.starts + bucket + 1]
    rank = _rank(words, guide, bucket, edge) - backwards
    if guide.kind >= GREATEST and low <= rank < high:
        least = pivot if guide.kind == GREATEST else ~pivot
        if guide.strict and least == INT_MAX:
            return -1
        rank = _nearest(words, guide, rank, least + guide.strict, backwards)
    return words[guide.members + rank] if low <= rank < high else -1


@inlined
def kind_of(guides: Guides | None, step: np.record) -> int:
    if guides is None:
        return NO_GUIDE
    return guides.steps[np.uint32(step.number)].kind


@inlined
def is_eager(guides: Guides | None) -> bool:
    if guides is None:
        return False
    return guides.eager


@inlined
def skip_ahead(
    guides: Guides | None, step: np.record, has_pivot: bool, pivot: int, start: int, stop: int
) -> int:
    """A new `start`, past rows that fail the step's first comparison. With none left, `stop`."""
    if guides is None:
        return start
    kind = kind_of(guides, step)
    if kind == NO_GUIDE or not (has_pivot or kind == MEMBERS) or start >= stop:
        return start
    row = _seek(pointer(guides.words), guides.steps[np.uint32(step.number)], pivot, start, int64(0))
    return row if 0 <= row < stop else stop


@inlined
def skip_back(guides: Guides | None, step: np.record, pivot: int, start: int, stop: int) -> int:
    """The same from the other end: a new `stop`, which is at least `start`."""
    if guides is None:
        return stop
    row = _seek(pointer(guides.words), guides.steps[np.uint32(step.number)], pivot, stop, int64(1))
    return max(row + 1, start)


@inlined
def _greatest(words: Ints, guide: np.record, low: int, high: int) -> int:
    low, high, greatest = low + guide.leaves, high + guide.leaves, INT_MIN
    while low < high:
        greatest = max(greatest, words[guide.values + low], words[guide.values + high - 1])
        low, high = (low + 1) >> 1, high >> 1
    return greatest


@part
def _total(words: Ints, guide: np.record, start: int, stop: int) -> Total:
    low = _rank(words, guide, start >> ROW_SHIFT, start)
    high = _rank(words, guide, stop >> ROW_SHIFT, stop)
    count, first, last = high - low, guide.values + low, guide.values + high
    if count == 0 or guide.kind == MEMBERS:
        return count, 0, 0
    if guide.kind == WHOLE_SUMS:
        lows = guide.count + 1
        return whole_total(
            count, words[last] - words[first], words[lows + last] - words[lows + first]
        )
    if guide.kind == FLOATS:  # running sums would round differently
        total = 0.0
        for at in range(first, last):
            total += to_float(words[at])
        return count, 0, from_float(total)
    greatest = _greatest(words, guide, low, high)
    return count, 0, greatest if guide.kind == GREATEST else ~greatest


@inlined
def total_of(guides: Guides | None, step: np.record, start: int, stop: int) -> Total:
    """For an aggregate that has a guide and no tests."""
    if guides is None:
        return 0, 0, 0
    return _total(pointer(guides.words), guides.steps[np.uint32(step.number)], start, stop)
