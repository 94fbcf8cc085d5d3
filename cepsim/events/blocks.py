"""Work on long columns in blocks that fit a cache, on all cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
U = TypeVar("U")

BLOCK_ROWS = 1 << 17


def in_parallel(work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Arrow and NumPy release the GIL, so threads are enough."""
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, items))


def blocks_of(rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, max(rows, 1), BLOCK_ROWS)]


def blockwise(work: Callable[[pa.Array], pa.Array], cells: pa.Array) -> pa.Array:
    done = in_parallel(lambda block: work(cells[block]), blocks_of(len(cells)))
    return done[0] if len(done) == 1 else pa.concat_arrays(done)


def cast(cells: pa.Array, target: pa.DataType) -> pa.Array:
    return cells if cells.type == target else blockwise(lambda block: block.cast(target), cells)


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
