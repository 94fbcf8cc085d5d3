"""Equivalence of results: the same matches, as often, in the same order, with the same values."""

import json
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from cepsim.results.reading import Cell, Record
from cepsim.results.result import Result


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


def _same_value(one: Any, other: Any) -> bool:
    if isinstance(one, Cell) or isinstance(other, Cell):
        parsed = (each.parsed() if isinstance(each, Cell) else each for each in (one, other))
        is_text = isinstance(one, str) and isinstance(other, str)
        return one == other if is_text else _same_value(*parsed)
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _same_values(one: Record, other: Record) -> bool:
    """A table cannot tell a null value from an absent one, so neither does this."""
    ours, theirs = one.get("values", {}), other.get("values", {})
    return all(
        _same_value(ours.get(name), theirs.get(name)) for name in ours.keys() | theirs.keys()
    )


def first_difference(
    expected: Result | Sequence[Record], actual: Result | Sequence[Record]
) -> Difference | None:
    """None if the two are equivalent."""
    if isinstance(expected, Result) and isinstance(actual, Result):  # noqa: SIM102
        if list(expected.tables.items()) == list(actual.tables.items()):
            return None
    for place, (wanted, found) in enumerate(zip_longest(expected, actual)):
        if _identity(wanted) != _identity(found):
            return Difference(place, _kind(wanted, found, expected, actual), wanted, found)
        if not _same_values(wanted, found):
            return Difference(place, "values", wanted, found)
    return None


def _kind(wanted: Record | None, found: Record | None, *results: Result | Sequence[Record]) -> str:
    def counts(record: Record | None) -> list[int]:
        identity = _identity(record)
        return [sum(_identity(each) == identity for each in result) for result in results]

    times_expected, times_found = counts(found)
    if times_found > times_expected:
        return "duplicated" if times_expected else "extra"
    times_expected, times_found = counts(wanted)
    return "missing" if times_found < times_expected else "misordered"
