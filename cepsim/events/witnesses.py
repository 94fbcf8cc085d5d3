"""The few rows that decide how a whole source is read.

A column gets one type from all its cells. Any part of a source, read together with the witnesses of
all parts, is therefore read just as the whole would be.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.cells import TELLING_PATTERNS, BadCell, first_true, fits, plain_integers
from cepsim.events.encode import is_text, normalised
from cepsim.events.kinds import Ints
from cepsim.events.sources import Source
from cepsim.events.times import ISO, ISO_PATTERNS, TIME_PATTERNS, iso_timestamps

_FEW = 50


def witness_rows(source: Source, named: dict[str, str | None], types: Collection[str]) -> Ints:
    """`types` are those that the queries name. Their spellings are kept, for the warnings."""
    roles = {(name or role).casefold(): role for role, name in named.items()}
    rows: set[int] = set()
    for name, column in zip(source.table.column_names, source.table.columns, strict=True):
        if column.null_count == len(column):
            continue
        role = roles.get(name.strip().casefold())
        rows.add(first_true(column.is_valid()))
        with suppress(pa.ArrowException):  # the reader will say what is wrong with such cells
            cells = normalised(column)
            if role == "type":
                rows.update(_of_types(cells, types))
            elif is_text(cells):
                rows.update(_of_text(cells, bool(source.separator), role in ("ts", "arrival")))
            else:
                rows.update(_of_values(cells))
    return np.array(sorted(rows - {-1}), np.int64)


def _first_rows(cells: pa.Array, values: pa.Array) -> Iterator[int]:
    return (pc.index(cells, value).as_py() for value in values)


def _of_types(cells: pa.Array, types: Collection[str]) -> Iterator[int]:
    distinct, wanted = cells.unique().drop_null(), {name.strip().casefold() for name in types}
    kept = [
        index < _FEW or str(name).strip().casefold() in wanted
        for index, name in enumerate(distinct.to_pylist())
    ]
    return _first_rows(cells, distinct.filter(pa.array(kept, pa.bool_())))


def _of_text(cells: pa.Array, is_untyped: bool, is_time: bool) -> Iterator[int]:
    if (integers := plain_integers(cells)) is not None:
        yield from _of_values(integers)
        return
    distinct = cells.unique().drop_null()
    patterns = [
        *ISO_PATTERNS,
        *TELLING_PATTERNS * (is_untyped or is_time),
        *TIME_PATTERNS * is_time,
    ]
    yield from _first_rows(cells, _one_of_each_mix(distinct, patterns))
    dates = distinct.filter(fits(distinct, ISO))
    try:
        iso_timestamps(dates)
    except BadCell as error:  # such as the 30th of February
        yield from _first_rows(cells, dates[error.row : error.row + 1])
    if is_untyped or is_time:  # large numbers may not fit 64 bits, or leave fewer decimals
        numbers = distinct.filter(fits(distinct, r"[-+]?\d+(\.\d*)?([eE][-+]?\d\d?)?"))
        values = pc.utf8_ltrim(numbers, "+").cast(pa.float64())
        for row in set(_of_values(values)) - {-1}:
            yield from _first_rows(cells, numbers.filter(pc.equal(values, values[row]))[:_FEW])


def _one_of_each_mix(distinct: pa.Array, patterns: Sequence[str]) -> pa.Array:
    mixes = np.zeros(len(distinct), np.int64)
    for pattern in patterns:
        mixes = mixes << 1 | fits(distinct, pattern).to_numpy(zero_copy_only=False)
    return distinct.take(np.unique(mixes, return_index=True)[1])


def _of_values(cells: pa.Array) -> Iterator[int]:
    kind, types = cells.type, pa.types
    yield first_true(cells.is_valid())
    if types.is_integer(kind) or types.is_floating(kind):
        yield from _first_rows(cells, pc.min_max(cells).values())
    if types.is_floating(kind):  # the clearest fraction, since times keep only nine decimals
        fractions = pc.abs(pc.subtract(cells, pc.round(cells)))
        yield pc.index(fractions, pc.max(fractions)).as_py()
    if (types.is_timestamp(kind) or types.is_duration(kind)) and kind.unit == "ns":
        ticks = cells.cast(pa.int64())
        yield first_true(pc.not_equal(ticks, pc.multiply(pc.divide(ticks, 1000), 1000)))
