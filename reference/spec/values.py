"""Expressions and aggregates. None is SQL's null."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, Protocol

from cepsim.query import syntax as s


class Time(Protocol):
    """Converts the units that a query is written in."""

    def ticks(self, amount: Fraction, unit: str | None) -> Fraction: ...
    def number(self, amount: Fraction, unit: str | None) -> int | float: ...
    def instant(self, text: str) -> int: ...


class Event(NamedTuple):
    position: int
    ticks: int
    attributes: dict[str, Any]


class Match(NamedTuple):
    window: int
    events: dict[str, list[Event]]
    values: dict[str, Any]


class Overflow(ArithmeticError):
    """A match's value does not fit in 64 bits. The arguments are its name and the window."""


class TooMany(MemoryError):
    """A window has more candidates than the caller allowed."""


_COMPARE = {
    "=": operator.eq, "!=": operator.ne, "<": operator.lt,
    "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "%": operator.mod,
    "/": lambda a, b: float(a) / float(b), "minus": operator.neg, "abs": abs,
}  # fmt: skip

Reader = Callable[[Any], Any]  # gives the value of an attribute, parameter or aggregate


def holds(condition: s.Expression, read: Reader, time: Time) -> bool:
    return _evaluate(condition, read, time, []) is True


def outputs(wanted: tuple[s.Output, ...], read: Reader, time: Time, window: int) -> dict[str, Any]:
    values = {}
    for output in wanted:
        overflows: list[int] = []
        values[output.name.text] = _evaluate(output.value, read, time, overflows)
        if overflows:
            raise Overflow(output.name.text, window)
    return values


def _evaluate(node: s.Expression, read: Reader, time: Time, overflows: list[int]) -> Any:
    if isinstance(node, s.Literal):
        value = node.value
    elif isinstance(node, s.Duration):
        value = time.number(node.amount, node.unit)
    elif isinstance(node, s.Operation):
        operands = [_evaluate(operand, read, time, overflows) for operand in node.operands]
        value = _apply(node.operator, operands, time)
    else:
        value = read(node)
    if isinstance(value, float):
        return None if math.isnan(value) else value + 0.0
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        overflows.append(value)
        return None
    return value


def _apply(name: str, operands: list[Any], time: Time) -> Any:
    first = operands[0]
    if name == "null":
        return first is None
    if name == "in":
        return _apply("or", [_apply("=", [first, option], time) for option in operands[1:]], time)
    if name in ("and", "or"):
        decisive = name == "or"
        return decisive if decisive in operands else None if None in operands else not decisive
    if None in operands:
        return None
    if name == "not":
        return not first
    if name == "corr":
        return _correlation(*operands)
    if name in _COMPARE:
        if len({isinstance(side, str) for side in operands}) == 2:  # a date-time and its spelling
            operands = [time.instant(x) if isinstance(x, str) else x for x in operands]
        return _COMPARE[name](*operands)
    if name in ("/", "%") and operands[1] == 0:
        return None
    return _ARITHMETIC[name](*operands)


def _total(numbers: list[Any]) -> Any:
    """Left to right; the built-in `sum` compensates for rounding."""
    return reduce(operator.add, numbers, 0)


def _correlation(one: list[Any], other: list[Any]) -> float | None:
    if len(one) != len(other) or None in one + other or min(len(set(one)), len(set(other))) < 2:
        return None
    a, b = ([x - _total(xs) / len(xs) for x in xs] for xs in (one, other))
    spread = math.sqrt(_total([x * x for x in a]) * _total([y * y for y in b]))
    return _total([x * y for x, y in zip(a, b, strict=True)]) / spread if spread else None


def aggregate(function: str, events: list[Event], name: s.Name | None) -> Any:
    if name is None:
        return len(events)
    cells = [event.attributes[name.text] for event in events]
    if function in ("first", "last"):
        return cells[0 if function == "first" else -1]
    values = [cell for cell in cells if cell is not None]
    if not values:
        return None
    if function in ("min", "max"):
        return min(values) if function == "min" else max(values)
    return _total(values) if function == "sum" else float(_total(values)) / len(values)
