"""Keep arithmetic on a fractional `ts` exact, by doing it in ticks.

As floats, 0.4 - 0.1 is above 0.3. Like a unit, this is settled before any engine sees the query.
"""

from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

from cepsim.events.table import TICKS_SUFFIX, EventTable
from cepsim.events.timebase import MAX_TICKS
from cepsim.query import syntax as s
from cepsim.query.outline import Outline, mentions
from cepsim.query.read import outline_of
from cepsim.query.typecheck import Types


def in_ticks(outline: Outline, events: EventTable) -> Outline:
    if events.time.scale == 1:
        return outline
    Types(events).check(outline)  # so that errors speak of the query as it was written
    return outline_of(_Rewriter(events).rewrite(outline.query))


class _Rewriter:
    def __init__(self, events: EventTable) -> None:
        self.events = events

    def rewrite(self, item: Any) -> Any:
        match item:
            case s.Operation(operator=operator, operands=operands) if operator in (
                *s.COMPARISONS,
                "in",
            ):
                if mentions(item) and (exact := self._all(operands)):
                    return replace(item, operands=exact)
            case s.Operation() if mentions(item) and (time := self._time(item)):
                return s.Operation(item.at, "/", (time, s.Literal(item.at, self.events.time.scale)))
            case s.Constraint():
                if (name := self._name(item.attribute)) and (time := self._time(item.value)):
                    return replace(item, attribute=name, value=time)
            case tuple():
                return tuple(map(self.rewrite, item))
        if not isinstance(item, s.Node) or isinstance(item, s.RuleFilter):
            return item
        children = (field.name for field in fields(item) if field.name != "at")
        return replace(item, **{name: self.rewrite(getattr(item, name)) for name in children})

    def _name(self, name: s.Name | None) -> s.Name | None:
        if name is None or name.text + TICKS_SUFFIX not in self.events.columns:
            return None
        return replace(name, text=name.text + TICKS_SUFFIX)

    def _all(self, operands: tuple[s.Expression, ...]) -> tuple[s.Expression, ...] | None:
        exact = tuple(filter(None, map(self._time, operands)))
        return exact if len(exact) == len(operands) else None

    def _time(self, node: s.Expression) -> s.Expression | None:
        """The expression in ticks, if it only adds and subtracts times and constants."""
        match node:
            case s.Attribute() | s.Aggregate(function="min" | "max" | "first" | "last"):
                name = self._name(node.name)
                return replace(node, name=name) if name else None
            case s.Operation(operator="+" | "-" | "minus" | "abs"):
                operands = self._all(node.operands)
                return replace(node, operands=operands) if operands else None
            case s.Literal(value=int() | float()) if not isinstance(node.value, bool):
                ticks = Fraction(str(node.value)) * self.events.time.scale
            case s.Duration():
                ticks = self.events.time.ticks(node.amount, node.unit)
            case _:
                return None
        fits = ticks.denominator == 1 and abs(ticks) <= MAX_TICKS
        return s.Literal(node.at, int(ticks)) if fits else None
