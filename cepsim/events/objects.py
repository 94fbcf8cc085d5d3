"""Python objects as Arrow columns. Arrow alone would coerce a mix to the first one's type."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from cepsim.events import mixed
from cepsim.events.wanted import Wanted, flattened

_REFUSED = pa.ArrowException, OverflowError, ValueError, TypeError
_NESTED = "nested"
_SORTS: dict[Any, str] = {
    bool | np.bool_: mixed.BOOLEAN, str | UUID | time | bytes: mixed.TEXT,
    timedelta | np.timedelta64: mixed.DURATION, Real | Decimal: mixed.NUMBER,
    datetime | np.datetime64: mixed.DATE_TIME, date: mixed.DATE,
    list | tuple | np.ndarray: mixed.LIST, Mapping: _NESTED, Enum: mixed.TEXT,
}  # fmt: skip


def table_of_rows(rows: Sequence[Mapping[Any, Any]], wanted: Wanted) -> pa.Table:
    return table_of_columns(_columns_in(rows, ""), wanted)


def _columns_in(rows: Sequence[Mapping[Any, Any]], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key in dict.fromkeys(key for row in rows for key in row):
        yield f"{prefix}{key}", [row.get(key) for row in rows]


def table_of_columns(columns: Iterable[tuple[str, Any]], wanted: Wanted) -> pa.Table:
    found = [each for name, cells in columns for each in _arrays(name, cells, wanted)]
    return pa.table([array for _, array in found], names=[name for name, _ in found])


def _arrays(name: str, cells: Any, wanted: Wanted) -> Iterator[tuple[str, pa.Array]]:
    """Dicts in a column become columns of their own."""
    if not isinstance(cells, list) and getattr(cells, "dtype", object) != object:  # noqa: E721
        with suppress(*_REFUSED):
            array = (
                pa.array(cells, from_pandas=True) if wanted.needs(name) else pa.nulls(len(cells))
            )
            yield from flattened(name, array)
            return
    cells = cells.tolist() if hasattr(cells, "tolist") else list(cells)
    kinds = set(map(type, cells))
    if _NESTED in map(_sort_of_type, kinds):
        inner = [cell if isinstance(cell, Mapping) else {} for cell in cells]
        for column, values in _columns_in(inner, f"{name}."):
            yield from _arrays(column, values, wanted)
        cells = [None if isinstance(cell, Mapping) else cell for cell in cells]
        kinds = set(map(type, cells))
        if kinds == {type(None)} and any(inner):
            return
    yield name, _array(cells, kinds) if wanted.has(name) else pa.nulls(len(cells))


def _array(cells: list[Any], kinds: set[type]) -> pa.Array:
    if kinds - {type(None)} <= {int, float} or kinds - {type(None)} in ({str}, {bool}):
        with suppress(*_REFUSED):
            return pa.array(cells, from_pandas=True)
    sorts = list(map(_sort_of, cells))
    by_sort = {}
    for sort in filter(None, dict.fromkeys(sorts)):
        own = [cell if its == sort else None for cell, its in zip(cells, sorts, strict=True)]
        try:
            by_sort[sort] = _of_one_sort(own, sort)
        except _REFUSED:
            by_sort[mixed.OTHER] = _of_one_sort(own, mixed.OTHER)
    return mixed.of_sorts(by_sort) if by_sort else pa.nulls(len(cells))


@cache
def _sort_of_type(kind: type) -> str | None:
    if kind.__name__ in ("NoneType", "NaTType", "NAType"):
        return None
    return next((sort for base, sort in _SORTS.items() if issubclass(kind, base)), mixed.OTHER)


def _sort_of(cell: Any) -> str | None:
    sort = _sort_of_type(type(cell))  # type: ignore[arg-type]
    if sort in (mixed.NUMBER, mixed.DATE_TIME, mixed.DURATION) and cell != cell:
        return None
    return mixed.ZONED if sort == mixed.DATE_TIME and getattr(cell, "tzinfo", None) else sort


def _each(convert: Any, cells: list[Any]) -> list[Any]:
    return [None if cell is None else convert(cell) for cell in cells]


def _as_text(cell: Any) -> str:
    if isinstance(cell, Enum):
        return cell.value if isinstance(cell.value, str) else cell.name
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def _of_one_sort(cells: list[Any], sort: str) -> pa.Array:
    if sort == mixed.OTHER:
        return pa.array(_each(reprlib.repr, cells), pa.large_string())
    if sort == mixed.TEXT:
        return pa.array(_each(_as_text, cells), pa.large_string())
    if sort == mixed.NUMBER:
        return _numbers(cells)
    if sort == mixed.LIST:
        return pa.array(cells, from_pandas=True)
    if any(getattr(cell, "nanosecond", 0) for cell in cells):
        return pa.array(cells, pa.timestamp("ns", "UTC" if sort == mixed.ZONED else None))
    return pa.array(cells, from_pandas=True)


def _numbers(cells: list[Any]) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if all(issubclass(kind, Integral) for kind in kinds):
        whole = _each(int, cells)
        with suppress(*_REFUSED):
            return pa.array(whole, pa.int64())
        return pa.array(whole, pa.decimal128(38, 0))
    if kinds <= {Decimal, int}:
        with suppress(*_REFUSED):
            return pa.array(_each(Decimal, cells))
    return pa.array(
        [None if x is None else float(str(x) if type(x) is np.float32 else x) for x in cells]
    )
