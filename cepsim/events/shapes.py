"""Test patterns on columns of text.

A cell's *shape* is its text with every digit made 1, but for a leading zero. Millions of numbers or
dates have only a few shapes, so a pattern that treats digits alike need be tried only on those.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import blocks_of, blockwise, in_parallel
from cepsim.events.kinds import Ints

FIRST_FEW = 64  # a column that fails a test mostly does so in these rows, which saves a pass
_ZERO, _ONE, _PLUS, _MINUS = b"01+-"


def is_text(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string())


def fits(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^({pattern})$")


def all_fit(cells: pa.Array, pattern: str) -> bool:
    return first_misfit(cells, pattern) < 0


def any_fit(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(fits(cells, pattern)).as_py())


def first_true(flags: pa.Array) -> int:
    return pc.index(flags, True).as_py()


def first_misfit(cells: pa.Array, pattern: str) -> int:
    for part in (cells[:FIRST_FEW], cells) if len(cells) > FIRST_FEW else (cells,):
        if (row := pc.index(fits(part, pattern), False).as_py()) >= 0:
            return row
    return -1


def bytes_of(cells: pa.Array) -> tuple[np.ndarray, Ints]:
    """All the cells' bytes in a row, and where each cell starts and the last one ends."""
    if len(cells) == 0:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, offsets, data = cells.buffers()
    width = np.int32 if cells.type in (pa.string(), pa.binary()) else np.int64
    starts = np.frombuffer(offsets, width, len(cells) + 1, cells.offset * np.dtype(width).itemsize)
    held = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    return held, (starts - starts[0] if starts[0] else starts).astype(np.int64, copy=False)


def shapes_of(cells: pa.Array) -> pa.Array:
    held, starts = bytes_of(cells)
    if len(held) == 0:
        return cells.cast(pa.large_string())
    shaped = held - _ONE
    shaped *= held - _ZERO < 10
    np.subtract(held, shaped, out=shaped)
    first = held.take(starts[:-1], mode="clip")
    leads = starts[:-1] + ((first == _MINUS) | (first == _PLUS))
    zeros = np.flatnonzero((held.take(leads, mode="clip") == _ZERO) & (leads < starts[1:]))
    shaped[leads[zeros]] = _ZERO
    valid = cells.is_valid().buffers()[1] if cells.null_count else None
    buffers = [valid, pa.py_buffer(starts), pa.py_buffer(shaped)]
    return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)


def distinct_shapes(cells: pa.Array) -> pa.Array:
    """In the order in which they first appear."""
    return blockwise(lambda block: shapes_of(block).unique(), cells).unique().drop_null()


def first_rows(cells: pa.Array, shapes: pa.Array) -> Ints:
    """The first row that has each of the shapes."""

    def in_block(block: slice) -> Ints:
        rows = pc.index_in(shapes, shapes_of(cells[block])).cast(pa.int64())
        return pc.add(rows, block.start).fill_null(len(cells)).to_numpy()

    return np.min(in_parallel(in_block, blocks_of(len(cells))), axis=0)
