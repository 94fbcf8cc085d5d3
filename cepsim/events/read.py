"""`read_events`: find the special columns, type the others, and check times and ids."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events.cells import (
    BadCell,
    Typed,
    all_fit,
    first_true,
    fits,
    looks_numeric,
    type_cells,
    without_placeholders,
)
from cepsim.events.encode import build_table, date_tick_ns, date_ticks, is_text, normalised
from cepsim.events.kinds import Ints
from cepsim.events.order import stable_order
from cepsim.events.sources import Source, open_source
from cepsim.events.table import SHADOWED_PREFIX, TICKS_SUFFIX, EventTable
from cepsim.events.timebase import MAX_TICKS, TimeBase, unit_ns
from cepsim.events.times import ISO, exact_ticks, iso_timestamps, read_time_text


def read_events(
    source: Any,
    *,
    ts: str | None = None,
    type: str | None = None,
    id: str | None = None,
    arrival: str | None = None,
    time_unit: str | None = None,
    attributes: Collection[str] | None = None,
) -> EventTable:
    """Read events from a path (`-` is standard input), an Arrow, pandas or Polars table, or a
    list of dicts.

    `ts`, `type`, `id` and `arrival` name the source's own columns; an empty name for `id` or
    `arrival` ignores a column of that name. `time_unit` says what a numeric `ts` counts.
    `attributes` limits the other columns that are loaded.
    """
    named = {"ts": ts, "type": type, "id": id, "arrival": arrival}
    if isinstance(source, EventTable):
        if time_unit is not None or any(name is not None for name in named.values()):
            raise CepsimError("These events are already read. Name the columns in read_events.")
        return source
    opened = open_source(source, [ts or "ts", type or "type"])
    return build_table(*read_typed(opened, named, time_unit, attributes))


class Reading(NamedTuple):
    """A source's typed columns, still in the order of its rows."""

    columns: dict[str, Typed]
    aliases: dict[str, str]
    unusable: dict[str, str]
    time: TimeBase
    ticks: Ints
    arrival_ticks: Ints | None
    by_id: Ints | None


def read_typed(
    source: Source,
    named: dict[str, str | None],
    time_unit: str | None,
    attributes: Collection[str] | None,
) -> Reading:
    return _Reader(source, named).read(time_unit, attributes)


class _Reader:
    def __init__(self, source: Source, named: dict[str, str | None]) -> None:
        self.source = source
        self.names = [name.strip() for name in source.table.column_names]
        self.roles = {
            role: column
            for role, name in named.items()
            if (column := self._column_for(role, name)) is not None
        }

    def read(self, time_unit: str | None, attributes: Collection[str] | None) -> Reading:
        aliases = self._aliases()
        wanted = None if attributes is None else {aliases.get(name, name) for name in attributes}
        columns, unusable = {}, {}
        for own in dict.fromkeys(self.names):
            name = SHADOWED_PREFIX + own if own in ("ts", "type", "id") else own
            if not own or own in self.roles.values():
                continue
            if wanted is not None and name not in wanted:
                unusable[name] = "It was left out when the events were read."
                continue
            try:
                columns[name] = self._attribute(own)
            except CepsimError as error:
                unusable[name] = str(error)
        times: dict[str, pa.Array] = {
            role: self._times(role) for role in ("ts", "arrival") if role in self.roles
        }
        times.setdefault("ts", pa.array([], pa.int64()))
        tick_ns = date_tick_ns([*times.values(), *(typed.values for typed in columns.values())])
        ticks, time = self._ticks(times, time_unit, tick_ns)
        for role in times:
            numbers = ticks[role] if time.scale == 1 else ticks[role] / time.scale
            columns[role] = Typed(times[role] if time.dated else pa.array(numbers))
            if time.scale != 1:
                columns[role + TICKS_SUFFIX] = Typed(pa.array(ticks[role]))
        columns["type"] = Typed(self._types())
        ids, by_id = self._ids()
        columns["id"] = Typed(pa.array(ids))
        return Reading(columns, aliases, unusable, time, ticks["ts"], ticks.get("arrival"), by_id)

    def _column_for(self, role: str, given: str | None) -> str | None:
        if given == "" and role in ("id", "arrival"):
            return None
        name = given or role
        if name in self.names:
            return name
        alike = [column for column in self.names if column.casefold() == name.casefold()]
        if len(alike) == 1:
            return alike[0]
        if not self.names or (given is None and role in ("id", "arrival") and not alike):
            return None
        raise CepsimError(
            f"{self.source.name} has no column '{name}'. "
            f"{did_you_mean(name, self.names, 'columns')} "
            f"Name the {role} column with --{role} ({role}= in Python)."
        )

    def _aliases(self) -> dict[str, str]:
        """A special column keeps its own name too, and a header also answers in lower case."""
        aliases = {column: role for role, column in self.roles.items()}
        lowered = [name.lower() for name in self.names]
        for name, lower in zip(self.names, lowered, strict=True):
            if lower != name and lowered.count(lower) == 1:
                aliases.setdefault(lower, aliases.get(name, name))
        return aliases

    @contextmanager
    def _in_column(self, name: str) -> Iterator[None]:
        try:
            yield
        except BadCell as error:
            place = (
                f"{self.source.name}, data row {self.source.row_number(error.row)}, column '{name}'"
            )
            raise CepsimError(f"{place}: {error}") from None
        except pa.ArrowException as error:
            raise CepsimError(f"{self.source.name}, column '{name}': {error}") from None

    def _cells(self, name: str) -> pa.Array:
        if self.names.count(name) > 1:
            raise CepsimError(f"{self.source.name} has more than one column called '{name}'.")
        if name in self.source.unusable:
            raise CepsimError(f"{self.source.name}, column '{name}': {self.source.unusable[name]}")
        with self._in_column(name):
            return normalised(self.source.table.column(self.names.index(name)))

    def _attribute(self, name: str) -> Typed:
        typed = Typed(self._cells(name))
        with self._in_column(name):
            if self.source.separator:
                typed = type_cells(typed.values, self.source.separator, self.source.row_number)
            elif self.source.is_text_file and is_text(typed.values) and looks_numeric(typed.values):
                typed = Typed(typed.values, "its numbers are in quotes", numeric_looking=True)
        if is_text(typed.values):
            dates = without_placeholders(typed.values) if self.source.separator else typed.values
            with suppress(BadCell):
                if dates.null_count < len(dates) and all_fit(dates, ISO):
                    return Typed(iso_timestamps(dates))
        return typed

    def _required(self, role: str) -> pa.Array:
        cells = self._cells(self.roles[role])
        if cells.null_count:
            with self._in_column(self.roles[role]):
                raise BadCell(first_true(cells.is_null()), f"the event has no {role}.")
        return cells

    def _times(self, role: str) -> pa.Array:
        cells = self._required(role)
        original = self.source.table.column(self.names.index(self.roles[role]))
        if pa.types.is_decimal(original.type):  # as a float it would lose digits
            cells = original.cast(pa.string()).combine_chunks()
        with self._in_column(self.roles[role]):
            if len(cells) == 0:
                return pa.array([], pa.int64())
            if is_text(cells):
                with suppress(pa.ArrowInvalid):
                    return cells.cast(pa.int64())
                return read_time_text(cells, self.source.separator)
            if cells.type not in (pa.int64(), pa.float64()) and not pa.types.is_timestamp(
                cells.type
            ):
                raise BadCell(0, f"{cells[0]} is neither a number nor a date-time.")
        return cells

    def _ticks(
        self, times: dict[str, pa.Array], time_unit: str | None, tick_ns: int
    ) -> tuple[dict[str, Ints], TimeBase]:
        dated = {pa.types.is_timestamp(column.type) for column in times.values()}
        if len(dated) > 1:
            raise CepsimError(
                f"{self.source.name}: ts and arrival must both be numbers or both be date-times. "
                "To ignore the arrival column, use --arrival ''."
            )
        is_dated, scale = dated.pop(), 1
        with self._in_column(self.roles.get("ts", "ts")):
            if is_dated:
                ticks = [date_ticks(column, tick_ns).to_numpy() for column in times.values()]
            else:
                ticks, scale = exact_ticks(list(times.values()))
        for (role, cells), column in zip(times.items(), ticks, strict=True):
            if len(column) and not -MAX_TICKS <= column.min() <= column.max() <= MAX_TICKS:
                row = int(np.argmax((column > MAX_TICKS) | (column < -MAX_TICKS)))
                with self._in_column(self.roles[role]):
                    raise BadCell(row, f"{cells[row]} is out of range: 2^62 ticks is the limit.")
        unit = None if time_unit is None else unit_ns(time_unit)
        time = TimeBase(is_dated, unit, scale, tick_ns, unknown=len(ticks[0]) == 0)
        return dict(zip(times, ticks, strict=True)), time

    def _types(self) -> pa.Array:
        if "type" not in self.roles:
            return pa.array([], pa.large_string())
        cells = self._required("type")
        with self._in_column(self.roles["type"]):
            return cells.cast(pa.large_string())

    def _ids(self) -> tuple[Ints, Ints | None]:
        """The ids, and the rows sorted by them."""
        if "id" not in self.roles:
            if self.source.rows is None:
                return np.arange(self.source.table.num_rows), None
            return self.source.rows, stable_order(self.source.rows)
        cells = self._required("id")
        way_out = "If it is no event id, use --id '' and read it as a.source_id."
        with self._in_column(self.roles["id"]):
            if cells.type != pa.int64():
                cells = pc.replace_substring_regex(cells.cast(pa.string()), r"^\+|\.0*$", "")
                if (row := first_true(pc.invert(fits(cells, r"-?\d{1,19}")))) >= 0:
                    raise BadCell(row, f"the id '{cells[row]}' is not an integer. {way_out}")
            ids = cells.cast(pa.int64()).to_numpy()
            by_id = stable_order(ids)
            rising = ids if by_id is None else ids[by_id]
            if len(repeats := np.flatnonzero(rising[1:] == rising[:-1])):
                rows = np.arange(len(ids)) if by_id is None else by_id
                at = repeats[np.argmin(rows[repeats + 1])]
                first, again = sorted(rows[at : at + 2].tolist(), key=self.source.row_number)
                earlier = f"data row {self.source.row_number(first)}"
                raise BadCell(again, f"id {rising[at]} is repeated from {earlier}. {way_out}")
        return ids, by_id
