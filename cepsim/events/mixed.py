"""Columns whose cells are of several sorts, as JSON and Python allow.

Such a column is kept as a struct with a field for each sort, so that parts of a source can be
joined before anybody judges it. A source's own structs have been flattened by then.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import one_array
from cepsim.events.cells import without_placeholders
from cepsim.events.places import BadCell
from cepsim.events.shapes import first_true, is_text

NUMBER, TEXT, BOOLEAN, LIST = "number", "text", "boolean", "list"
DATE, DATE_TIME, ZONED, DURATION = "date", "date-time", "zoned date-time", "duration"
OTHER = "other"  # its cells are descriptions


def of_sorts(by_sort: dict[str, pa.Array]) -> pa.Array:
    if len(by_sort) == 1 and OTHER not in by_sort:
        return next(iter(by_sort.values()))
    return pa.StructArray.from_arrays(list(by_sort.values()), list(by_sort))


def one_sort(column: pa.ChunkedArray, row_number: Callable[[int], int]) -> pa.ChunkedArray:
    """Among cells of another sort, text such as "NaN" or "" is null."""
    if not pa.types.is_struct(column.type):
        return column
    parts = _by_sort(column)
    if TEXT in parts:
        parts[TEXT] = pa.chunked_array([without_placeholders(one_array(parts[TEXT]))])
    firsts = sorted(
        (row, sort) for sort, cells in parts.items() if (row := first_true(cells.is_valid())) >= 0
    )
    if not firsts:
        return pa.chunked_array([pa.nulls(len(column))])

    def shown(row: int, sort: str) -> str:
        cell = parts[sort][row]
        if sort == NUMBER:  # the same, whichever type its part of the source had
            return f"{Decimal(str(cell)).normalize():f}"
        return f"'{cell}'" if sort == TEXT else str(cell)

    (row, sort), *others = firsts
    if sort == OTHER:
        raise BadCell(row, f"cells such as {shown(row, sort)} are not supported.")
    if others:
        earlier = f"data row {row_number(row)} holds {shown(row, sort)}"
        raise BadCell(
            others[0][0], f"it holds {shown(*others[0])}, but {earlier}. A column has one type."
        )
    return parts[sort]


def numbers_as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Some writers quote only the large numbers. Times, ids and types are read from text too."""
    if not pa.types.is_struct(column.type) or set(column.type.names) != {NUMBER, TEXT}:
        return column
    return pc.coalesce(*(cells.cast(pa.large_string()) for cells in column.flatten()))


def joined_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Each block of JSON, and each file, has columns and types of its own."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    keyed = list(map(_keyed, tables))
    keys = dict.fromkeys(key for columns in keyed for key in columns)
    absent = [pa.chunked_array([pa.nulls(len(table))]) for table in tables]
    columns = [
        _joined([each.get(key, nulls) for each, nulls in zip(keyed, absent, strict=True)])
        for key in keys
    ]
    return pa.table(columns, names=[name for name, _ in keys])


def _keyed(table: pa.Table) -> dict[tuple[str, int], pa.ChunkedArray]:
    """A name may come twice."""
    seen: Counter[str] = Counter()
    keyed = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        keyed[name, seen[name]] = column
        seen[name] += 1
    return keyed


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len(kinds := {part.type for part in parts} - {pa.null()}) < 2:
        return _in_a_row(parts, kinds.pop() if kinds else pa.null())
    sorted_parts = list(map(_by_sort, parts))
    by_sort = {}
    for sort in dict.fromkeys(sort for each in sorted_parts for sort in each):
        cells = [
            each.get(sort, pa.chunked_array([pa.nulls(len(part))]))
            for each, part in zip(sorted_parts, parts, strict=True)
        ]
        by_sort[sort] = one_array(_in_a_row(cells, _common({each.type for each in cells})))
    return pa.chunked_array([of_sorts(by_sort)])


def _in_a_row(parts: list[pa.ChunkedArray], kind: pa.DataType) -> pa.ChunkedArray:
    may_round = pa.types.is_floating(getattr(kind, "value_type", kind))
    return pa.chunked_array(
        [
            pa.nulls(len(chunk), kind)
            if chunk.type == pa.null()
            else chunk.cast(kind, safe=not may_round)
            for part in parts
            for chunk in part.chunks
        ],
        kind,
    )


def _common(kinds: set[pa.DataType]) -> pa.DataType:
    kinds, types = kinds - {pa.null()}, pa.types
    if len(kinds) == 1:
        return kinds.pop()
    if any(map(types.is_nested, kinds)):
        return pa.large_list(pa.float64())
    if any(map(types.is_floating, kinds)):
        return pa.float64()
    if pa.uint64() in kinds or any(map(types.is_decimal, kinds)):
        return pa.decimal128(38, max(getattr(kind, "scale", 0) for kind in kinds))
    schemas = [pa.schema({"": kind}) for kind in kinds]
    return pa.unify_schemas(schemas, promote_options="permissive")[0].type


def _by_sort(column: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    kind, types = column.type, pa.types
    if types.is_struct(kind):
        return dict(zip(kind.names, column.flatten(), strict=True))
    if types.is_dictionary(kind):
        return _by_sort(column.cast(kind.value_type))
    if types.is_null(kind):
        return {}
    if is_text(column) or kind == pa.string_view():
        return {TEXT: column.cast(pa.large_string())}
    if types.is_timestamp(kind) and kind.tz:
        return {ZONED: column.cast(pa.timestamp(kind.unit, "UTC"))}
    if (sort := _sort_of(kind)) == OTHER:
        described = pa.scalar(f"a {kind}", pa.large_string())
        return {OTHER: pc.if_else(column.is_valid(), described, None)}
    return {sort: column}


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _sort_of(kind: pa.DataType) -> str:
    types = pa.types
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return LIST if _is_number(kind.value_type) or kind.value_type == pa.null() else OTHER
    tests = {
        NUMBER: _is_number, BOOLEAN: types.is_boolean, DATE: types.is_date,
        DATE_TIME: types.is_timestamp, DURATION: types.is_duration,
    }  # fmt: skip
    return next((sort for sort, test in tests.items() if test(kind)), OTHER)
