"""Deal rows to parts: by a value, by a key, or by their place in the stream."""

import hashlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cepsim.events.blocks import one_array
from cepsim.events.kinds import INT_MAX, INT_MIN, Ints, store_floats
from cepsim.events.order import stable_order, stream_order
from cepsim.events.shapes import is_text

# A place in stream order: ticks, then id. A range of places leaves out its second.
Place = tuple[int, int]
START, END = (INT_MIN, INT_MIN), (INT_MAX, INT_MAX)

Hashes = NDArray[np.uint64]

_MIX = np.uint64(0x9E3779B97F4A7C15)


def borders_of(sample: Ints, parts: int) -> Ints:
    """At most `parts - 1` values that cut a sample evenly."""
    return np.sort(sample)[np.arange(1, parts if len(sample) else 0) * len(sample) // parts]


def dealt(table: pa.Table, parts: Ints) -> Iterator[tuple[int, pa.Table]]:
    """Each part's rows, in their order."""
    sizes = np.bincount(parts)
    if np.count_nonzero(sizes) > 1:
        table = table.take(np.argsort(parts.astype(np.min_scalar_type(len(sizes))), kind="stable"))
    for part, stop in enumerate(np.cumsum(sizes).tolist()):
        if size := int(sizes[part]):
            yield part, table.slice(stop - size, size)


def key_hashes(keys: Sequence[pa.ChunkedArray]) -> Hashes:
    """The same on every worker. Two keys hash alike once in 2^64."""
    hashes = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        hashes ^= _as_integers(one_array(key)).view(np.uint64)
        hashes *= _MIX
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _as_integers(cells: pa.Array) -> Ints:
    if is_text(cells):
        coded = cells.fill_null("").dictionary_encode()
        texts = coded.dictionary.cast(pa.large_binary()).to_pylist()
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        return np.frombuffer(digests, np.int64)[coded.indices.to_numpy()]
    if pa.types.is_floating(cells.type):
        return store_floats(cells.fill_null(0).to_numpy())
    return cells.cast(pa.int64()).fill_null(0).to_numpy()


class Places:
    """Rows' places, sorted. `order` has the rows in that order, or is None if they are."""

    def __init__(self, ticks: Ints, ids: Ints, is_sorted: bool = False) -> None:
        self.order = order = None if is_sorted else stream_order(ticks, stable_order(ids))
        self.ticks, self.ids = (ticks, ids) if order is None else (ticks[order], ids[order])

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, index: int) -> Place:
        return int(self.ticks[index]), int(self.ids[index])

    def before(self, place: Place) -> int:
        return bisect_left(self, place)

    def between(self, table: pa.Table, start: Place, stop: Place) -> pa.Table:
        first, last = self.before(start), self.before(stop)
        if self.order is None:
            return table.slice(first, last - first)
        return table.take(self.order[first:last])
