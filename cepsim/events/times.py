"""Read a column of times: as date-times, or as numbers in exact ticks."""

from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import blockwise, cast
from cepsim.events.cells import plain_numbers
from cepsim.events.dates import read_dates
from cepsim.events.kinds import Ints
from cepsim.events.places import BadCell
from cepsim.events.shapes import FIRST_FEW, all_fit, any_fit, distinct_shapes, first_misfit, is_text
from cepsim.events.timebase import MAX_TICKS

DECIMALS = 9

_NUMBER_LIKE = r"[-+]?[\d.,]*\d([eE][-+]?\d+)?"
_A_TIME = "a time. Times are all numbers, or all date-times such as 2013-01-31 17:05:00."
_TINY = 1e-3  # below this, nine decimals are too few to take the rest for rounding noise


def read_time_text(cells: pa.Array, decimal_mark: str) -> pa.Array:
    """Text as integers, as timestamps, or as text that holds plain numbers."""
    shapes = distinct_shapes(cells)
    if not pc.utf8_trim_whitespace(shapes).equals(shapes):
        return read_time_text(pc.utf8_trim_whitespace(cells), decimal_mark)
    if all_fit(shapes, r"-?\d+"):
        with suppress(pa.ArrowInvalid):
            return cast(cells, pa.int64())
    cells, shapes = unpadded(cells, shapes)
    if (numbers := plain_numbers(cells, shapes, decimal_mark)) is not None:
        return numbers
    if all_fit(shapes[:1], r"[-+]?\d+([.,]\d+)?"):
        if (row := first_misfit(cells, _NUMBER_LIKE)) >= 0:
            raise BadCell(row, f"'{cells[row]}' is not {_A_TIME}")
        row = first_misfit(cells, r"[^,]*" if any_fit(shapes, ".*,.*") else r"[^.]*(\.[^.]*)?")
        raise BadCell(max(row, 0), f"'{cells[max(row, 0)]}' is not spelt like the other numbers.")
    return read_dates(cells, shapes, _A_TIME)


def unpadded(cells: pa.Array, shapes: pa.Array) -> tuple[pa.Array, pa.Array]:
    """In a time, leading zeros make no code."""
    if not any_fit(shapes, r"0\d+([.,]\d+)?"):
        return cells, shapes
    cells = pc.replace_substring_regex(cells, r"^0+(\d+([.,]\d+)?)$", r"\1")
    return cells, distinct_shapes(cells)


def exact_ticks(columns: list[pa.Array]) -> tuple[list[Ints], int]:
    """Numeric times as integers on one scale, and that scale."""
    if all(column.type == pa.int64() for column in columns):
        return [column.to_numpy() for column in columns], 1
    largest = max(map(_largest, columns))
    digits = max(n for n in range(DECIMALS + 1) if n == 0 or largest * 10**n < MAX_TICKS)
    ticks = [blockwise(partial(_scaled, digits), column).to_numpy() for column in columns]
    scale = 10**digits
    if 0 < largest < _TINY:
        for column, scaled in zip(columns, ticks, strict=True):
            _check_not_rounded(column, scaled)
    if any(np.any(part % scale) for column in ticks for part in (column[:1000], column)):
        return ticks, scale
    return [column // scale for column in ticks], 1


def _floats(column: pa.Array) -> pa.Array:
    return blockwise(lambda block: block.cast(pa.float64(), safe=False), column)


def _largest(column: pa.Array) -> float:
    floats = _floats(column).to_numpy()
    largest = max(-floats.min(initial=0), floats.max(initial=0))
    if largest > MAX_TICKS:
        row = int(np.argmax(np.abs(floats) > MAX_TICKS))
        raise BadCell(row, f"{column[row]} is out of range for a time (the limit is 2^62).")
    return float(largest)


def _check_not_rounded(column: pa.Array, ticks: Ints) -> None:
    rounded = ~np.isclose(_floats(column).to_numpy() * 10**DECIMALS, ticks, rtol=1e-9, atol=0)
    if rounded.any():
        row = int(rounded.argmax())
        raise BadCell(row, f"times keep nine decimals, too few for {column[row]}. Scale them up.")


def _scaled(digits: int, cells: pa.Array) -> pa.Array:
    """A float counts as the shortest decimal that stands for it, which is how it prints."""
    if cells.type == pa.int64():
        return pc.multiply(cells, 10**digits)
    if cells.type != pa.float64():
        with suppress(pa.ArrowInvalid):
            cells[:FIRST_FEW].cast(pa.decimal128(38, digits))  # a failing cast is slow
            return pa.array(_unscaled(cells.cast(pa.decimal128(38, digits))))
    floats = cells.cast(pa.float64()).to_numpy()
    scaled = floats * 10**digits
    nearest = np.rint(scaled)
    is_sure = np.abs(scaled - nearest) < 0.5 - np.abs(scaled) * 2.0**-50
    ticks = nearest.astype(np.int64)
    if cells.type == pa.float64() and not is_sure.all():
        # Decimals this far apart are different floats, so one that comes back is the shortest.
        largest = np.abs(floats).max()
        fewer = max(n for n in range(digits + 1) if n == 0 or largest * 10**n < 2**51)
        nearest = np.rint(floats * 10**fewer)
        comes_back = nearest / 10**fewer == floats
        ticks = np.where(comes_back, nearest.astype(np.int64) * 10 ** (digits - fewer), ticks)
        is_sure |= comes_back
    if len(rest := np.flatnonzero(~is_sure)):
        text = cells.take(rest) if is_text(cells) else cells.take(rest).cast(pa.string())
        try:
            decimals = text.cast(pa.decimal128(38, digits))
        except pa.ArrowInvalid:
            decimals = pc.round(text.cast(pa.decimal128(38, 18), safe=False), digits)
        ticks[rest] = _unscaled(decimals.cast(pa.decimal128(38, digits)))
    return pa.array(ticks)


def _unscaled(decimals: pa.Array) -> Ints:
    """They are known to fit 64 bits, so the low words are all of them."""
    words = np.frombuffer(decimals.buffers()[1], np.int64, 2 * len(decimals), 16 * decimals.offset)
    return words[::2]
