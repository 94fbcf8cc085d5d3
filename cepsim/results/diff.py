"""Equivalence of results: the same matches, as often, in the same order, with the same values."""

import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import pyarrow as pa

from cepsim.results.reading import Record, ResultFile, is_well_formed
from cepsim.results.result import Result
from cepsim.results.tables import short_offsets
from cepsim.results.values import same_value

Matches = Result | ResultFile | Sequence[Record]


class Difference(NamedTuple):
    """The first place at which a result departs from the expected one."""

    place: int  # counted from 0
    kind: str  # missing, extra, duplicated, misordered or values
    expected: Record | None
    actual: Record | None

    def describe(
        self, expected_name: str = "the reference", actual_name: str = "the engine"
    ) -> str:
        expected, actual = _show(self.expected), _show(self.actual)
        return (
            f"Match {self.place + 1:,}: "
            + {
                "missing": f"{actual_name} is missing {expected}",
                "extra": f"{actual_name} has an extra match, {actual}",
                "duplicated": f"{actual_name} has a duplicate of {actual}",
                "misordered": f"{actual_name} has {actual} too early; "
                f"{expected_name} has {expected} here",
                "values": f"the values differ. {expected_name} has {expected}; "
                f"{actual_name} has {actual}",
            }[self.kind]
        )


def _show(record: Record | None) -> str:
    return json.dumps(record, ensure_ascii=False, default=str)


def _identity(record: Record | None) -> Any:
    return record and (record["query"], record["window"], record["events"])


def _same_values(one: Record, other: Record) -> bool:
    """A table cannot tell a null value from an absent one, so neither does this."""
    ours, theirs = one.get("values", {}), other.get("values", {})
    return all(same_value(ours.get(name), theirs.get(name)) for name in ours.keys() | theirs.keys())


def first_difference(expected: Matches, actual: Matches) -> Difference | None:
    """None if the two are equivalent."""
    if isinstance(expected, Result) and isinstance(actual, Result):  # noqa: SIM102
        if list(expected.tables.items()) == list(actual.tables.items()):
            return None
    equal, rests = 0, (iter(expected), iter(actual))
    if isinstance(expected, ResultFile) and isinstance(actual, ResultFile):
        if expected.is_parquet and actual.is_parquet:
            equal = _equal_rows(expected.tables(), actual.tables())
        rests = expected.records(equal), actual.records(equal)
    for place, (wanted, found) in enumerate(zip_longest(*rests), equal):
        if _identity(wanted) != _identity(found):
            return Difference(place, _kind(wanted, found, expected, actual), wanted, found)
        if not _same_values(wanted, found):
            return Difference(place, "values", wanted, found)
    return None


def _equal_rows(ours: Iterator[pa.Table], theirs: Iterator[pa.Table]) -> int:
    """How many first rows Arrow alone can tell to be equal."""
    equal, one, other = 0, next(ours, None), next(theirs, None)
    while one is not None and other is not None:
        size = min(len(one), len(other))
        if not is_well_formed(one) or not _comparable(one[:size]).equals(_comparable(other[:size])):
            break
        equal += size
        one = one[size:] if size < len(one) else next(ours, None)
        other = other[size:] if size < len(other) else next(theirs, None)
    return equal


def _comparable(table: pa.Table) -> pa.Table:
    filled = sorted(name for name in table.column_names if table[name].null_count < len(table))
    return pa.table([short_offsets(table[name]) for name in filled], filled)


def _kind(wanted: Record | None, found: Record | None, *results: Matches) -> str:
    def counts(record: Record | None) -> list[int]:
        if record is None:
            return [0, 0]
        identity = _identity(record)
        near = (x.in_window(record["window"]) if isinstance(x, ResultFile) else x for x in results)
        return [sum(_identity(each) == identity for each in records) for records in near]

    times_expected, times_found = counts(found)
    if times_found > times_expected:
        return "duplicated" if times_expected else "extra"
    times_expected, times_found = counts(wanted)
    return "missing" if times_found < times_expected else "misordered"
