"""`read_events`: find the special columns, type the others, and check times and ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events.arrow_types import date_tick_ns, date_ticks, is_timed, is_whole, normalised
from cepsim.events.blocks import cast, one_array
from cepsim.events.cells import Typed, sorts_unlike_numbers, too_large, type_cells, type_text
from cepsim.events.encode import build_table
from cepsim.events.kinds import INT_MAX, INT_MIN, Ints
from cepsim.events.mixed import numbers_as_text, one_sort
from cepsim.events.order import stable_order
from cepsim.events.places import BadCell
from cepsim.events.shapes import all_fit, distinct_shapes, first_misfit, first_true, is_text
from cepsim.events.sources import Source, open_source
from cepsim.events.strings import coded
from cepsim.events.table import SHADOWED_PREFIX, TICKS_SUFFIX, EventTable
from cepsim.events.timebase import MAX_TICKS, TimeBase, unit_ns
from cepsim.events.times import exact_ticks, read_time_text
from cepsim.events.wanted import Wanted, plain_name

_IF_NO_ID = "If it is no event id, use --id '' and read it as a.source_id."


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
    """Read events from a path (`-` is standard input), an Arrow, pandas or Polars table, a
    list of dicts, or a dict of columns.

    `ts`, `type`, `id` and `arrival` name the source's own columns; an empty name for `id` or
    `arrival` ignores a column of that name. `time_unit` says what a numeric `ts` counts.
    `attributes` limits the other columns that are loaded.
    """
    named = {"ts": ts, "type": type, "id": id, "arrival": arrival}
    if isinstance(source, EventTable):
        if time_unit is not None or any(name is not None for name in named.values()):
            raise CepsimError("These events are already read. Name the columns in read_events.")
        return source
    wanted = Wanted.of(named, attributes)
    # The source's own cells are let go before the table is built, which can then use their memory.
    return build_table(*read_typed(open_source(source, wanted), named, time_unit, attributes))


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
        self.names = [unicodedata.normalize("NFC", x.strip()) for x in source.table.column_names]
        self._counts = Counter(self.names)
        self._columns = dict(zip(self.names, source.table.columns, strict=True))
        self._outer = {x[: dot.start()] for x in self.names for dot in re.finditer(r"\.", x)}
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
            if not own or own in self.roles.values() or self._only_nests(own):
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
        if not alike and (given or role in ("ts", "type")):
            alike = [column for column in self.names if plain_name(column) == plain_name(name)]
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
        """A special column keeps its own name too, and any column answers to plainer ones."""
        aliases = {column: role for role, column in self.roles.items()}
        for plainer in (str.lower, plain_name):
            counts = Counter(map(plainer, self.names))
            for name in self.names:
                alias = plainer(name)
                if alias not in (name, "", "ts", "type", "id", *self.roles) and counts[alias] == 1:
                    aliases.setdefault(alias, aliases.get(name, name))
        return aliases

    def _only_nests(self, name: str) -> bool:
        """Where an object is null, its key seems to be a column of its own."""
        return name in self._outer and self._columns[name].type == pa.null()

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

    def _column(self, name: str) -> pa.ChunkedArray:
        if self._counts[name] > 1:
            raise CepsimError(f"{self.source.name} has more than one column called '{name}'.")
        column = self._columns[name]
        has_role = name in self.roles.values()
        return one_sort(numbers_as_text(column) if has_role else column, self.source.row_number)

    def _attribute(self, name: str) -> Typed:
        source = self.source
        with self._in_column(name):
            cells = normalised(column := self._column(name))
            if not is_text(cells):
                return Typed(cells)
            if is_whole(column.type):
                return too_large(cells)
            if source.separator:
                return type_cells(cells, source.decimal_mark, source.row_number)
            typed = type_text(cells, source.row_number)
        if source.is_text_file or typed.looks_like != "numbers":
            return typed
        # A typed table has said that it means text, so it is doubted only on better grounds.
        return (
            typed._replace(remark="it holds strings")
            if sorts_unlike_numbers(cells)
            else Typed(cells)
        )

    def _required(self, role: str) -> pa.Array:
        cells = normalised(self._column(self.roles[role]), is_exact=True)
        _check_filled(cells, role)
        return cells

    def _times(self, role: str) -> pa.Array:
        with self._in_column(self.roles[role]):
            cells = self._required(role)
            if len(cells) == 0:
                return pa.array([], pa.int64())
            if is_text(cells):
                return read_time_text(cells, self.source.decimal_mark)
            kind, types = cells.type, pa.types
            if not (
                kind in (pa.int64(), pa.float64())
                or types.is_decimal(kind)
                or types.is_timestamp(kind)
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
        """Dictionary-encoded, so that only the few distinct ones are tidied."""
        if "type" not in self.roles or self.source.table.num_rows == 0:
            return pa.array([], pa.large_string())
        with self._in_column(self.roles["type"]):
            column = self._column(self.roles["type"])
            if pa.types.is_dictionary(column.type):
                _check_filled(types := one_array(column), "type")
                if not np.bincount(types.indices.to_numpy(), minlength=len(types.dictionary)).all():
                    types = coded(self._required("type").cast(pa.large_string()))
            else:
                _check_filled(cells := normalised(column), "type")
                types = coded(cells)
            names = normalised(pa.chunked_array([types.dictionary])).cast(pa.large_string())
            return pa.DictionaryArray.from_arrays(
                types.indices, pc.utf8_trim_whitespace(names), safe=False
            )

    def _ids(self) -> tuple[Ints, Ints | None]:
        """The ids, and the rows sorted by them."""
        if "id" not in self.roles:
            if self.source.rows is None:
                return np.arange(self.source.table.num_rows), None
            return self.source.rows, stable_order(self.source.rows)
        with self._in_column(self.roles["id"]):
            ids = _integers(self._required("id")).to_numpy()
            by_id = stable_order(ids)
            rising = ids if by_id is None else ids[by_id]
            if len(repeats := np.flatnonzero(rising[1:] == rising[:-1])):
                rows = np.arange(len(ids)) if by_id is None else by_id
                at = repeats[np.argmin(rows[repeats + 1])]
                first, again = sorted(rows[at : at + 2].tolist(), key=self.source.row_number)
                earlier = f"data row {self.source.row_number(first)}"
                raise BadCell(again, f"id {rising[at]} is repeated from {earlier}. {_IF_NO_ID}")
        return ids, by_id


def _check_filled(cells: pa.Array, role: str) -> None:
    if cells.null_count:
        raise BadCell(first_true(cells.is_null()), f"the event has no {role}.")


def _integers(ids: pa.Array) -> pa.Array:
    if (
        ids.type == pa.float64()
        and (row := first_true(pc.greater_equal(pc.abs(ids), 2.0**53))) >= 0
    ):
        raise BadCell(row, f"the id {ids[row]} is a float, and has lost digits. {_IF_NO_ID}")
    if ids.type != pa.bool_() and not is_timed(ids.type):
        with suppress(pa.ArrowException):
            if not is_text(ids) or all_fit(distinct_shapes(ids), r"-?\d+"):
                return cast(ids, pa.int64())
    text = pc.utf8_trim_whitespace(ids.cast(pa.large_string()))
    text = pc.replace_substring_regex(text, r"^\+|\.0*$|(\.\d*[1-9])0+$", r"\1")
    if (row := first_misfit(text, r"-?\d+")) >= 0:
        raise BadCell(row, f"the id '{text[row]}' is not an integer. {_IF_NO_ID}")
    with suppress(pa.ArrowInvalid):
        return cast(text, pa.int64())
    row = next(
        at
        for at, id in enumerate(text)
        if len(str(id)) > 99 or not INT_MIN <= int(str(id)) <= INT_MAX
    )
    raise BadCell(row, f"the id {text[row]} is too large for 64 bits. {_IF_NO_ID}")
