"""Store typed Arrow columns as an event table."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.arrow_types import date_ticks, is_timed
from cepsim.events.blocks import blocks_of, in_parallel
from cepsim.events.cells import Typed
from cepsim.events.kinds import INT_MIN, Ints, Kind, store_floats
from cepsim.events.order import arrival_order, stream_order
from cepsim.events.shapes import first_true, is_text
from cepsim.events.strings import ranked
from cepsim.events.table import TICKS_SUFFIX, Column, EventTable, Lists
from cepsim.events.timebase import TimeBase


class _Stored(NamedTuple):
    """A column on its way in. A null holds another cell's value, which leaves the bounds true."""

    kind: Kind
    values: np.ndarray
    to_cells: Callable[[np.ndarray], Ints] = np.asarray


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
    encoder = _Encoder({name: column.values for name, column in typed.items()}, time)
    stored = {}
    for name in typed:
        try:
            stored[name] = encoder.store(name)
        except pa.ArrowException as error:
            unusable[name] = str(error)
    cells, bounds = _gathered(list(stored.values()), order, len(ticks))
    columns = {}
    for slot, (name, each) in enumerate(stored.items()):
        values, remark, looks_like = typed[name]
        is_nullable = values.null_count > 0
        columns[name] = Column(slot, each.kind, *bounds[slot], is_nullable, remark, looks_like)
    null = _unused_value(cells, columns.values())
    for name, column in columns.items():
        if column.nullable:
            missing = typed[name].values.is_null().to_numpy(zero_copy_only=False)
            np.putmask(cells[column.slot], missing if order is None else missing[order], null)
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
        encoder.distinct("type"),
        encoder.strings,
        encoder.lists(),
        time,
        arrivals,
        arrival_ticks,
    )


def _gathered(
    columns: list[_Stored], order: Ints | None, rows: int
) -> tuple[Ints, list[tuple[int, int]]]:
    """The cells in stream order, and each column's least and greatest."""
    cells = np.empty((len(columns), rows), np.int64)
    if rows == 0:
        return cells, [(0, 0)] * len(columns)

    def fill(block: slice) -> list[tuple[int, int]]:
        bounds = []
        for (_, values, to_cells), filled in zip(columns, cells[:, block], strict=True):
            filled[:] = to_cells(values[block] if order is None else values.take(order[block]))
            bounds.append((filled.min(), filled.max()))
        return bounds

    found = np.array(in_parallel(fill, blocks_of(rows)))
    least, most = found[:, :, 0].min(axis=0), found[:, :, 1].max(axis=0)
    return cells, list(zip(least.tolist(), most.tolist(), strict=True))


def _unused_value(cells: Ints, columns: Iterable[Column]) -> int:
    lowest = [cells[column.slot] for column in columns if column.least <= INT_MIN + cells.size]
    used = {cell for row in lowest for cell in row[row <= INT_MIN + cells.size].tolist()}
    return next(value for value in range(INT_MIN, 0) if value not in used)


class _Encoder:
    def __init__(self, columns: dict[str, pa.Array], time: TimeBase) -> None:
        self.columns, self.time = columns, time
        texts = [
            name for name, x in columns.items() if is_text(x) or pa.types.is_dictionary(x.type)
        ]
        self.strings, codes = ranked([columns[name] for name in texts])
        self.codes = dict(zip(texts, codes, strict=True))
        self.list_columns: list[pa.Array] = []

    def store(self, name: str) -> _Stored:
        values = self.columns[name]
        if pa.types.is_null(values.type):
            return _Stored(Kind.EMPTY, np.zeros(len(values), np.int8))
        if name in self.codes:
            ranks, indices = self.codes[name]
            return _Stored(Kind.STRING, _filled(indices), ranks.take if len(ranks) else np.asarray)
        if pa.types.is_floating(values.type):
            return _Stored(Kind.FLOAT, _filled(values), store_floats)
        if is_timed(values.type):
            kind = Kind.SPAN if pa.types.is_duration(values.type) else Kind.INSTANT
            return _Stored(kind, _filled(date_ticks(values, self.time.date_tick_ns)))
        if pa.types.is_nested(values.type):
            before = sum(map(len, self.list_columns))
            self.list_columns.append(values.cast(pa.large_list(pa.float64())))
            return _Stored(Kind.LIST, np.arange(before, before + len(values)))
        if pa.types.is_boolean(values.type):
            return _Stored(Kind.BOOL, _filled(values.cast(pa.int8())))
        return _Stored(Kind.INT, _filled(values))

    def distinct(self, name: str) -> list[str]:
        return self.strings.take(np.unique(self.codes[name][0])).to_pylist()

    def lists(self) -> Lists:
        if not self.list_columns:
            return Lists(np.zeros(1, np.int64), np.empty(0))
        joined = pa.concat_arrays(self.list_columns)
        lengths = pc.list_value_length(joined).fill_null(0).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return Lists(offsets, joined.flatten().to_numpy(zero_copy_only=False, writable=True))


def _filled(values: pa.Array) -> np.ndarray:
    if values.null_count:
        row = first_true(values.is_valid())
        values = values.fill_null(values[row] if row >= 0 else 0)
    return values.to_numpy()
