"""A first look at the chunks: their sizes, a sample, and how their columns are to be read."""

import pickle
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.events.arrow_types import date_ticks
from cepsim.events.blocks import one_array
from cepsim.events.cells import LOOKED_AT, Typed
from cepsim.events.encode import build_table
from cepsim.events.kinds import Ints
from cepsim.events.order import stable_order
from cepsim.events.read import Reading, read_typed
from cepsim.events.sources import Source, joined
from cepsim.events.table import TICKS_SUFFIX, EventTable
from cepsim.events.timebase import TimeBase
from cepsim.events.witnesses import witness_rows
from cepsim.query.syntax import Name
from cepsim.spark.pipeline.parts import Parts


class Request(NamedTuple):
    """What the user and the queries say of the columns."""

    named: dict[str, str | None]
    time_unit: str | None
    attributes: Collection[str]
    types: Collection[str]


@dataclass(frozen=True)
class Format:
    """The typed columns that every chunk has."""

    schema: pa.Schema
    aliases: dict[str, str]
    unusable: dict[str, str]
    time: TimeBase

    def ticks(self, events: pa.Table, role: str = "ts") -> Ints:
        cells = events[role if self.time.scale == 1 else role + TICKS_SUFFIX]
        return (date_ticks(cells, self.time.date_tick_ns) if self.time.dated else cells).to_numpy()

    def columns_of(self, attributes: Iterable[Name]) -> list[str]:
        """A stream with no events may lack them."""
        known = self.aliases | {name: name for name in self.schema.names}
        return list(dict.fromkeys(known[each.text] for each in attributes if each.text in known))

    def event_table(self, events: pa.Table) -> EventTable:
        columns = {name: Typed(one_array(events[name])) for name in events.column_names}
        by_id, ticks = stable_order(events["id"].to_numpy()), self.ticks(events)
        return build_table(
            columns, self.aliases, dict(self.unusable), self.time, ticks, None, by_id
        )


class Survey:
    """It runs on the driver, which sees only the witnesses and about one row in `sample_step`."""

    def __init__(self, chunks: Parts, request: Request, sample_step: int) -> None:
        self.request = request
        sizes, witnesses, samples = zip(
            *chunks.collect(partial(_look, request, sample_step)), strict=True
        )
        self.rows, self._firsts = sum(sizes), np.cumsum([0, *sizes]).tolist()
        every = joined([self._placed(index, each) for index, each in enumerate(witnesses)])
        self._witnesses = _rows_of(every, witness_rows(every, request.named, request.types))
        self._read(self._witnesses)  # they are in order, so a message names the first bad row
        sample = joined([self._placed(index, each) for index, each in enumerate(samples)])
        reading = self._read(sample)
        typed = _table_of(reading)
        self.format = Format(typed.schema, reading.aliases, reading.unusable, reading.time)
        self.sample, self.name = typed.slice(0, len(sample.table)), sample.name
        given = request.named["id"]
        self.has_ids = _has_column(sample, "id") if given is None else bool(given)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"sample": None}

    def row_indexes(self, chunk: int) -> Ints:
        return np.arange(self._firsts[chunk], self._firsts[chunk + 1])

    def events(self, chunk: int, source: Source) -> pa.Table:
        """A chunk's typed columns."""
        reading = self._read(self._whole(chunk, source))
        typed = _table_of(reading)
        odd = [field.name for field in self.format.schema if field not in typed.schema]
        for name in odd + ["ts"] * (reading.time != self.format.time):
            raise CepsimError(
                reading.unusable.get(name)
                or f"{self.name}, column '{name}': its parts read as different types. "
                "Write its cells alike, or save the events as Parquet."
            )
        return typed.slice(0, len(source.table))

    def first_rows(self, chunks: Parts) -> Parts:
        """In its first part, enough of the source's start for a query to be checked on."""
        if chunks.count == 1 or self._firsts[1] >= LOOKED_AT:
            return chunks.map(self._whole)

        def deal(chunk: int, source: Source) -> Iterator[tuple[int, bytes]]:
            rows = np.arange(min(LOOKED_AT - self._firsts[chunk], len(source.table)))
            if len(rows) or chunk == 0:
                yield 0, pickle.dumps(_rows_of(self._whole(chunk, source), rows))

        return chunks.shuffle(1, deal).map(lambda _, blobs: joined([*map(pickle.loads, blobs)]))

    def event_table(self, rows: Source) -> EventTable:
        """With the witnesses among its events."""
        return build_table(*self._read(rows))

    def _whole(self, chunk: int, source: Source) -> Source:
        if len(source.table) != self._firsts[chunk + 1] - self._firsts[chunk]:
            raise CepsimError(f"{source.name} changed while it was being read.")
        return source._replace(rows=self.row_indexes(chunk))

    def _placed(self, chunk: int, source: Source) -> Source:
        assert source.rows is not None
        return source._replace(rows=source.rows + self._firsts[chunk])

    def _read(self, source: Source) -> Reading:
        assert source.rows is not None and self._witnesses.rows is not None
        first, stop = (source.rows.searchsorted(self._witnesses.rows, x) for x in ("left", "right"))
        is_new = first == stop
        both = joined([source, _rows_of(self._witnesses, np.flatnonzero(is_new))])
        return read_typed(both, self.request.named, self.request.time_unit, self.request.attributes)


def _look(request: Request, step: int, chunk: int, source: Source) -> tuple[int, Source, Source]:
    size, random = len(source.table), np.random.default_rng(chunk)
    sample = np.sort(random.choice(size, random.binomial(size, 1 / step), replace=False))
    witnesses = witness_rows(source, request.named, request.types)
    return size, _rows_of(source, witnesses), _rows_of(source, sample)


def _has_column(source: Source, name: str) -> bool:
    return name.casefold() in (each.strip().casefold() for each in source.table.column_names)


def _rows_of(source: Source, rows: Ints) -> Source:
    table = source.table.take(rows) if source.table.num_columns else source.table
    return source._replace(table=table, rows=rows if source.rows is None else source.rows[rows])


def _table_of(reading: Reading) -> pa.Table:
    columns = {name: typed.values for name, typed in reading.columns.items()}
    return pa.table(columns | {"type": columns["type"].cast(pa.large_string())})
