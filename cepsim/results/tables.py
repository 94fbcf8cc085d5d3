"""One query's matches as an Arrow table: `window`, `events.<variable>` and `values.<name>`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError
from cepsim.events.kinds import Kind
from cepsim.events.table import EventTable
from cepsim.kernels.matches import Matches
from cepsim.kernels.memory import empty
from cepsim.kernels.numbers import KNOWN, OVERFLOW
from cepsim.kernels.state import LENGTH, VALUES, VARIABLE_BITS, WINDOW
from cepsim.query.plan import HOPPING, Plan

EVENTS_PREFIX, VALUES_PREFIX = "events.", "values."

_YEAR_1, _YEAR_10000 = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6  # in microseconds
_ID_LISTS = pa.large_list(pa.int64())
_TYPES = {
    Kind.FLOAT: pa.float64(), Kind.BOOL: pa.bool_(), Kind.STRING: pa.large_string(),
    Kind.LIST: pa.large_list(pa.float64()), Kind.EMPTY: pa.null(),
}  # fmt: skip


def overflow_error(plan: Plan, name: str, window: int) -> CepsimError:
    output = next(output for output in plan.outline.outputs if output.name.text == name)
    return output.value.at.error(
        f"'{name}' overflows 64-bit integers in a match of window {window}. "
        "Compute it with floats instead, as in 1.0 * a.x."
    )


def check_values(plan: Plan, matches: Matches, events: EventTable) -> None:
    overflowed = matches.heads[:, VALUES + 1 :: 2] == OVERFLOW
    if overflowed.any():
        match, value = np.argwhere(overflowed)[0]
        window = _windows(plan, matches, events)[match]
        raise overflow_error(plan, plan.values[value].name, window)


def _windows(plan: Plan, matches: Matches, events: EventTable) -> np.ndarray:
    names = matches.heads[:, WINDOW]
    return names if plan.windowing.kind == HOPPING else events.ids[names]


def _bound(plan: Plan, matches: Matches, events: EventTable) -> Iterator[pa.Array]:
    """Each variable's ids."""
    count, names = len(matches.heads), plan.outline.variables
    variables = matches.bindings.astype(np.uint16)  # the low VARIABLE_BITS
    has_all = not plan.outline.repeated and len(variables) == count * len(names)
    if has_all and np.array_equal(variables, np.tile(np.arange(len(names), dtype="u2"), count)):
        for column in matches.bindings.reshape(count, len(names)).T:
            yield pa.array(events.ids).take(np.right_shift(column, VARIABLE_BITS, out=empty(count)))
        return
    ids = events.ids[matches.bindings >> VARIABLE_BITS]
    by_variable = np.argsort(variables, kind="stable")
    owners = np.repeat(np.arange(count), matches.heads[:, LENGTH])
    ends = np.cumsum(np.bincount(variables, minlength=len(names)))
    for name, chosen in zip(names, np.split(by_variable, ends[:-1]), strict=True):
        if name not in plan.outline.repeated and len(chosen) == count:
            yield pa.array(ids[chosen])
            continue
        held = np.bincount(owners[chosen], minlength=count)
        offsets, absent = np.concatenate([[0], np.cumsum(held)]), held == 0
        if name in plan.outline.repeated:
            yield pa.LargeListArray.from_arrays(offsets, ids[chosen], mask=pa.array(absent))
        else:
            yield pa.array(ids[chosen]).take(pa.array(offsets[:-1], mask=absent))


def table_of_arrays(plan: Plan, matches: Matches, events: EventTable) -> pa.Table:
    heads, count = matches.heads, len(matches.heads)
    columns = {"window": pa.array(_windows(plan, matches, events))}
    for name, column in zip(plan.outline.variables, _bound(plan, matches, events), strict=True):
        columns[EVENTS_PREFIX + name] = column
    for index, value in enumerate(plan.values):
        cells, states = heads[:, VALUES + 2 * index].copy(), heads[:, VALUES + 2 * index + 1]
        if value.text is None:
            column = events.decode(cells, states != KNOWN, value.kind)
        else:
            column = pa.repeat(pa.scalar(value.text, pa.large_string()), count)
        columns[VALUES_PREFIX + value.name] = _in_users_terms(column, value.kind, events)
    return pa.table(columns)


def table_of_objects(
    plan: Plan,
    matches: Iterable[tuple[int, Mapping[str, list[int]], Mapping[str, Any]]],
    events: EventTable,
) -> pa.Table:
    """From each match's window, ids by variable, and values with times in ticks."""
    listed = list(matches)
    columns = {"window": pa.array([window for window, _, _ in listed], pa.int64())}
    for name in plan.outline.variables:
        column = pa.array([ids.get(name) for _, ids, _ in listed], _ID_LISTS)
        is_repeated = name in plan.outline.repeated
        columns[EVENTS_PREFIX + name] = column if is_repeated else pc.list_element(column, 0)
    for value in plan.values:
        cells = [values[value.name] for _, _, values in listed]
        column = pa.array(cells, _TYPES.get(value.kind, pa.int64()))
        columns[VALUES_PREFIX + value.name] = _in_users_terms(column, value.kind, events)
    return pa.table(columns)


def _in_users_terms(column: pa.Array, kind: Kind, events: EventTable) -> pa.Array:
    """Ticks become date-times in UTC, and durations seconds."""
    tick_ns = events.time.date_tick_ns
    if kind is Kind.INSTANT:
        if tick_ns > 1 and any(
            not _YEAR_1 <= (x or 0) < _YEAR_10000 for x in pc.min_max(column).as_py().values()
        ):
            raise CepsimError("A date-time in a match's values is outside the years 1 to 9999.")
        return column.cast(pa.timestamp("ns" if tick_ns == 1 else "us", "UTC"))
    if kind is Kind.SPAN:
        return pc.divide(column.cast(pa.float64(), safe=False), 1e9 / tick_ns)
    return column


def iso_text(column: pa.Array) -> pa.Array:
    """Date-times as JSON has them; any other column as it is."""
    if not pa.types.is_timestamp(column.type):
        return column
    text = pc.replace_substring(
        column.cast(pa.timestamp(column.type.unit)).cast(pa.string()), " ", "T"
    )
    if column.type.unit != "s":
        text = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    return pc.binary_join_element_wise(text, "Z", "")


def short_offsets(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strings and lists in the Arrow types that Spark has."""
    if pa.types.is_large_list(column.type) or pa.types.is_list(column.type):
        return column.cast(pa.list_(column.type.value_type))
    return column.cast(pa.string()) if column.type == pa.large_string() else column


def _objects_of(column: pa.ChunkedArray) -> list[Any]:
    if not pa.types.is_large_list(column.type) or column.null_count:
        return iso_text(column).to_pylist()
    # Arrow would make an array of each list first.
    items, ends = pc.list_flatten(column).to_pylist(), np.cumsum(pc.list_value_length(column))
    return [items[start:stop] for start, stop in pairwise([0, *ends.tolist()])]


def records_of(query: str, table: pa.Table) -> list[dict[str, Any]]:
    def objects(prefix: str) -> Iterable[dict[str, Any]]:
        names = [name for name in table.column_names if name.startswith(prefix)]
        keys = [name.removeprefix(prefix) for name in names]
        rows = zip(*(_objects_of(table[name]) for name in names), strict=True)
        return (dict(zip(keys, row, strict=True)) for row in rows)

    bound = objects(EVENTS_PREFIX)
    if any(table[name].null_count for name in table.column_names if name.startswith(EVENTS_PREFIX)):
        bound = ({name: ids for name, ids in each.items() if ids is not None} for each in bound)
    records = [
        {"query": query, "window": window, "events": events}
        for window, events in zip(table["window"].to_pylist(), bound, strict=True)
    ]
    for record, values in zip(records, objects(VALUES_PREFIX), strict=False):
        record["values"] = values
    return records
