"""The few rows that decide how a whole source is read.

A column gets one type from all its cells. Any part of a source, read together with the witnesses of
all parts, is therefore read just as the whole would be.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events import dates
from cepsim.events.arrow_types import is_timed, is_whole, normalised
from cepsim.events.cells import (
    TELLING_PATTERNS,
    has_word,
    plain_numbers,
    with_plain_minus,
    without_placeholders,
)
from cepsim.events.kinds import Ints
from cepsim.events.places import BadCell
from cepsim.events.shapes import (
    FIRST_FEW,
    distinct_shapes,
    first_rows,
    first_true,
    fits,
    is_text,
)
from cepsim.events.sources import Source
from cepsim.events.table import loose_spelling
from cepsim.events.times import exact_ticks, unpadded
from cepsim.events.wanted import plain_name

_FEW = 50


def witness_rows(source: Source, named: dict[str, str | None], types: Collection[str]) -> Ints:
    """`types` are those that the queries name. Their spellings are kept, for the warnings."""
    roles = {plain_name(name or role): role for role, name in named.items()}
    rows: set[int] = set()
    for name, column in zip(source.table.column_names, source.table.columns, strict=True):
        role = roles.get(plain_name(name))
        for of_one_sort in column.flatten():
            if of_one_sort.null_count < len(of_one_sort):
                rows.add(first_true(of_one_sort.is_valid()))
                with suppress(pa.ArrowException):  # the reader will say what is wrong
                    rows.update(_of_column(of_one_sort, role, types))
    return np.array(sorted(rows - {-1}), np.int64)


def _of_column(column: pa.ChunkedArray, role: str | None, types: Collection[str]) -> Iterator[int]:
    is_time = role in ("ts", "arrival")
    cells = normalised(column, is_exact=is_time)
    if role == "type":
        yield from _of_types(cells, types)
    elif is_whole(column.type):
        yield from _extremes(column)
    elif is_text(cells):
        yield from _of_text(pc.utf8_trim_whitespace(cells) if is_time else cells, is_time)
    else:
        yield first_true(cells.is_valid())
        if is_timed(cells.type) and cells.type.unit == "ns":
            ticks = cells.cast(pa.int64())
            yield first_true(pc.not_equal(ticks, pc.multiply(pc.divide(ticks, 1000), 1000)))
        elif is_time and (pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type)):
            yield from _of_numeric_times(cells)


def _of_types(cells: pa.Array, types: Collection[str]) -> Iterator[int]:
    distinct, wanted = cells.unique().drop_null(), set(map(loose_spelling, types))
    kept = [
        index < _FEW or loose_spelling(str(name)) in wanted
        for index, name in enumerate(distinct.to_pylist())
    ]
    return iter(pc.index_in(distinct.filter(pa.array(kept, pa.bool_())), cells).to_pylist())


def _of_text(cells: pa.Array, is_time: bool) -> Iterator[int]:
    if has_word(cells):  # it is text, whatever the rest holds
        cells = cells[:FIRST_FEW]
    if (present := without_placeholders(cells)).null_count < len(cells):
        yield from dates.telling_rows(present, distinct_shapes(present))
    shapes = distinct_shapes(cells)
    cells, shapes = with_plain_minus(*(unpadded(cells, shapes) if is_time else (cells, shapes)))
    mixes = np.zeros(len(shapes), np.int64)
    for pattern in TELLING_PATTERNS:
        mixes = mixes << 1 | fits(shapes, pattern).to_numpy(zero_copy_only=False)
    yield from first_rows(cells, shapes.take(np.unique(mixes, return_index=True)[1])).tolist()
    if not is_time and pc.max(pc.binary_length(shapes)).as_py() < len(str(2**63)):
        return
    cells, shapes = without_placeholders(cells), without_placeholders(shapes).drop_null()
    for mark in ".,":  # the file may yet settle on either
        with suppress(BadCell):
            if (numbers := plain_numbers(cells, shapes, mark)) is not None:
                yield from _of_numeric_times(numbers) if is_time else _of_long_numbers(numbers)
                if numbers is cells:
                    break


def _extremes(values: pa.Array) -> Iterator[int]:
    return (pc.index(values, each).as_py() for each in pc.min_max(values).values())


def _of_long_numbers(numbers: pa.Array) -> Iterator[int]:
    """Integers may not fit 64 bits."""
    yield from _extremes(numbers.cast(pa.float64()))
    with suppress(pa.ArrowInvalid):
        yield from _extremes(numbers.cast(pa.decimal128(38, 0)))


def _of_numeric_times(numbers: pa.Array) -> Iterator[int]:
    """Large times leave room for fewer decimals, so the clearest fraction speaks for the rest."""
    rows = np.flatnonzero(numbers.is_valid().to_numpy(zero_copy_only=False))
    try:
        (ticks,), scale = exact_ticks([numbers.drop_null()])
    except BadCell as error:
        yield from (int(rows[error.row]), *_extremes(numbers.cast(pa.float64())))
        return
    if len(rows):
        fractions = np.abs((ticks + scale // 2) % scale - scale // 2)
        yield from rows[[ticks.argmin(), ticks.argmax(), fractions.argmax()]].tolist()
