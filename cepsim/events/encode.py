"""Store typed Arrow columns as an event table."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.cells import Typed
from cepsim.events.kinds import INT_MIN, Ints, Kind, store_floats
from cepsim.events.order import arrival_order, stream_order
from cepsim.events.table import TICKS_SUFFIX, Column, EventTable, Lists
from cepsim.events.timebase import TimeBase


def is_text(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string())


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def normalised(column: pa.ChunkedArray) -> pa.Array:
    """One array, of one of the few Arrow types that `build_table` takes."""
    types = pa.types
    if types.is_dictionary(column.type):
        column = pa.chunked_array(
            [chunk.dictionary.cast(_wide(chunk.dictionary.type)).take(chunk.indices)
             for chunk in column.chunks],
            _wide(column.type.value_type),
        )  # fmt: skip
    if types.is_decimal(column.type) and column.type.scale > 0:
        column = column.cast(pa.string()).cast(pa.float64())  # the direct cast rounds twice
    values = one_array(column.cast(_wide(column.type)))
    if types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py():
        values = pc.if_else(pc.is_nan(values), None, values)
    return pa.nulls(len(values)) if values.null_count == len(values) else values


def _wide(given: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_integer(given) or (types.is_decimal(given) and given.scale <= 0):
        return pa.int64()
    if types.is_floating(given):
        return pa.float64()
    if given in (pa.string(), pa.large_string(), pa.string_view()) or types.is_time(given):
        return pa.large_string()
    if types.is_date(given):
        return pa.timestamp("us")
    if types.is_list(given) or types.is_large_list(given) or types.is_fixed_size_list(given):
        return pa.large_list(pa.float64())
    if given in (pa.bool_(), pa.null()) or types.is_decimal(given) or _is_timed(given):
        return given
    raise pa.ArrowInvalid(f"cells of type {given} are not supported.")


def _is_timed(given: pa.DataType) -> bool:
    return pa.types.is_timestamp(given) or pa.types.is_duration(given)


def date_tick_ns(columns: Iterable[pa.Array]) -> int:
    """Microseconds, which span all of history, unless a cell needs nanoseconds."""
    fine = (
        np.any(column.cast(pa.int64()).drop_null().to_numpy() % 1000)
        for column in columns
        if _is_timed(column.type) and column.type.unit == "ns"
    )
    return 1 if any(fine) else 1000


def date_ticks(values: pa.Array, tick_ns: int) -> pa.Array:
    unit = "ns" if tick_ns == 1 else "us"
    is_span = pa.types.is_duration(values.type)
    target = pa.duration(unit) if is_span else pa.timestamp(unit, values.type.tz)
    return values.cast(target).cast(pa.int64())


def build_table(
    typed: dict[str, Typed],
    aliases: dict[str, str],
    unusable: dict[str, str],
    time: TimeBase,
    ticks: Ints,
    arrival_ticks: Ints | None,
    by_id: Ints | None,
) -> EventTable:
    order = stream_order(ticks, by_id)
    encoder = _Encoder([column.values for column in typed.values()], time)
    cells = np.empty((len(typed), len(ticks)), np.int64)
    columns, gaps = {}, {}
    for slot, (name, (values, remark, numeric_looking)) in enumerate(typed.items()):
        try:
            kind, stored = encoder.store(values)
        except pa.ArrowException as error:
            unusable[name] = str(error)
            continue
        if order is None:
            cells[slot] = stored
        else:
            np.take(stored, order, out=cells[slot], mode="clip")  # "raise" would copy twice
        if values.null_count:
            missing = values.is_null().to_numpy(zero_copy_only=False)
            gaps[slot] = missing if order is None else missing[order]
            stored = stored[~missing]
        least, most = (int(stored.min()), int(stored.max())) if len(stored) else (0, 0)
        columns[name] = Column(slot, kind, least, most, slot in gaps, remark, numeric_looking)
    null = _unused_value(cells, columns.values())
    for slot, missing in gaps.items():
        cells[slot, missing] = null
    for alias, name in aliases.items():
        if name in columns:
            columns.setdefault(alias, columns[name])
            if name + TICKS_SUFFIX in columns and columns[alias] is columns[name]:
                columns[alias + TICKS_SUFFIX] = columns[name + TICKS_SUFFIX]
        elif name in unusable:
            unusable.setdefault(alias, unusable[name])
    arrivals = arrival_order(order, arrival_ticks)
    if arrival_ticks is not None:
        arrival_ticks = cells[columns.get("arrival" + TICKS_SUFFIX, columns["arrival"]).slot]
    return EventTable(
        cells,
        null,
        columns,
        unusable,
        encoder.distinct(typed["type"].values),
        encoder.strings,
        encoder.lists(),
        time,
        arrivals,
        arrival_ticks,
    )


def _unused_value(cells: Ints, columns: Iterable[Column]) -> int:
    lowest = [cells[column.slot] for column in columns if column.least <= INT_MIN + cells.size]
    used = {cell for row in lowest for cell in row[row <= INT_MIN + cells.size].tolist()}
    return next(value for value in range(INT_MIN, 0) if value not in used)


class _Encoder:
    """All columns share one sorted set of strings, so that any two can be compared."""

    def __init__(self, columns: list[pa.Array], time: TimeBase) -> None:
        self.time = time
        self.coded = {
            id(values): values.cast(pa.large_string()).dictionary_encode()
            for values in columns
            if is_text(values)
        }
        distinct = [coded.dictionary for coded in self.coded.values()]
        self.strings = pa.chunked_array(distinct, pa.large_string()).unique().sort()
        self.list_columns: list[pa.Array] = []

    def store(self, values: pa.Array) -> tuple[Kind, Ints]:
        if pa.types.is_null(values.type):
            return Kind.EMPTY, np.zeros(len(values), np.int64)
        if is_text(values):
            coded = self.coded[id(values)]
            ranks = pc.index_in(coded.dictionary, self.strings).cast(pa.int64())
            return Kind.STRING, _filled(ranks.take(coded.indices))
        if pa.types.is_floating(values.type):
            return Kind.FLOAT, store_floats(_filled(values))
        if _is_timed(values.type):
            kind = Kind.SPAN if pa.types.is_duration(values.type) else Kind.INSTANT
            return kind, _filled(date_ticks(values, self.time.date_tick_ns))
        if pa.types.is_nested(values.type):
            before = sum(map(len, self.list_columns))
            self.list_columns.append(values.cast(pa.large_list(pa.float64())))
            return Kind.LIST, np.arange(before, before + len(values))
        kind = Kind.BOOL if pa.types.is_boolean(values.type) else Kind.INT
        return kind, _filled(values.cast(pa.int64()))

    def distinct(self, values: pa.Array) -> list[str]:
        return sorted(self.coded[id(values)].dictionary.to_pylist())

    def lists(self) -> Lists:
        if not self.list_columns:
            return Lists(np.zeros(1, np.int64), np.empty(0))
        joined = pa.concat_arrays(self.list_columns)
        offsets = np.concatenate([[0], np.cumsum(_filled(pc.list_value_length(joined)))])
        return Lists(offsets, joined.flatten().to_numpy(zero_copy_only=False, writable=True))


def _filled(values: pa.Array) -> np.ndarray:
    return (values.fill_null(0) if values.null_count else values).to_numpy()
