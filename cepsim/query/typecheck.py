"""The kind of every expression, given the events' columns."""

import math
from fractions import Fraction

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events.kinds import INT_MAX, INT_MIN, Kind
from cepsim.events.table import Column, EventTable
from cepsim.events.timebase import MAX_TICKS
from cepsim.query import syntax as s
from cepsim.query.outline import Outline, attributes, conditions

NUMBERS = (Kind.INT, Kind.FLOAT)
_LITERALS = {bool: Kind.BOOL, int: Kind.INT, float: Kind.FLOAT, str: Kind.STRING}
_MENDS = {
    "numbers": "Make its cells plain numbers.",
    "dates": "Write its cells like 2013-01-31 17:05:00.",
}
_TIME_ARITHMETIC = {
    (Kind.INSTANT, "-", Kind.INSTANT): Kind.SPAN,
    (Kind.INSTANT, "+", Kind.SPAN): Kind.INSTANT,
    (Kind.INSTANT, "-", Kind.SPAN): Kind.INSTANT,
    (Kind.INSTANT, "%", Kind.SPAN): Kind.SPAN,
    (Kind.SPAN, "+", Kind.INSTANT): Kind.INSTANT,
    (Kind.SPAN, "+", Kind.SPAN): Kind.SPAN,
    (Kind.SPAN, "-", Kind.SPAN): Kind.SPAN,
    (Kind.SPAN, "%", Kind.SPAN): Kind.SPAN,
    (Kind.SPAN, "/", Kind.SPAN): Kind.FLOAT,
    (Kind.SPAN, "*", Kind.INT): Kind.SPAN,
    (Kind.INT, "*", Kind.SPAN): Kind.SPAN,
}


class Types:
    def __init__(self, events: EventTable) -> None:
        self.events = events
        self._known: dict[int, tuple[s.Expression, Kind]] = {}

    def check(self, outline: Outline) -> None:
        for name in attributes(outline):
            self.column(name)
        for part in conditions(outline):
            self._require(part, (Kind.BOOL,), "A condition must be true or false")
        for output in outline.outputs:
            self.kind(output.value)

    def column(self, name: s.Name) -> Column:
        events = self.events
        if name.text in events.columns:
            return events.columns[name.text]
        if name.text in events.unusable:
            raise name.at.error(f"Cannot use '{name.text}'. {events.unusable[name.text]}")
        if len(events) == 0:  # nothing shows what the attributes would have been
            return events.columns["id"]._replace(kind=Kind.EMPTY)
        hint = did_you_mean(name.text, [*events.names, *events.unusable], "attributes")
        raise name.at.error(f"No event has an attribute '{name.text}'. {hint}")

    def ticks(self, duration: s.Duration) -> Fraction:
        try:
            ticks = self.events.time.ticks(duration.amount, duration.unit)
        except CepsimError as error:
            raise duration.at.error(str(error)) from None
        if ticks > MAX_TICKS:
            raise duration.at.error("This duration is too long: the limit is 2^62 ticks.")
        return ticks

    def constant(self, node: s.Literal | s.Duration) -> bool | int | float | str:
        if isinstance(node, s.Literal):
            return node.value
        self.ticks(node)
        try:
            return self.events.time.number(node.amount, node.unit)
        except CepsimError as error:
            raise node.at.error(str(error)) from None

    def kind(self, node: s.Expression) -> Kind:
        if id(node) not in self._known:
            self._known[id(node)] = node, self._infer(node)
        return self._known[id(node)][1]

    def _infer(self, node: s.Expression) -> Kind:
        match node:
            case s.Literal(value=int(value)) if not INT_MIN <= value <= INT_MAX:
                raise node.at.error("This integer does not fit in 64 bits. Write it as a float.")
            case s.Literal(value=float(value)) if math.isinf(value):
                raise node.at.error("This number is too large for a float.")
            case s.Literal() | s.Duration():
                kind = _LITERALS[type(self.constant(node))]
                is_span = isinstance(node, s.Duration) and self.events.time.dated
                return Kind.SPAN if is_span else kind
            case s.Attribute():
                return self.column(node.name).kind if len(self.events) else Kind.EMPTY
            case s.Aggregate():
                return self._aggregate(node)
        assert isinstance(node, s.Operation)
        return self._operation(node)

    def _aggregate(self, node: s.Aggregate) -> Kind:
        if node.name is None:
            return Kind.INT
        of = s.Attribute(node.at, node.variable, node.name)
        allowed = {
            "sum": (*NUMBERS, Kind.SPAN),
            "avg": NUMBERS,
            "min": tuple(set(Kind) - {Kind.LIST}),
            "max": tuple(set(Kind) - {Kind.LIST}),
        }.get(node.function, tuple(Kind))
        kind = self._require(of, allowed, f"{node.function.upper()} does not apply here")
        if node.function in ("min", "max"):
            self._check_orderable(of)
        if node.function == "sum" and kind is Kind.EMPTY:
            return Kind.INT
        return Kind.FLOAT if node.function == "avg" else kind

    def _operation(self, node: s.Operation) -> Kind:
        operator, (first, *others) = node.operator, node.operands
        if operator in ("and", "or", "not"):
            for operand in node.operands:
                self._require(operand, (Kind.BOOL,), f"{operator.upper()} takes conditions")
        elif operator == "null":
            self.kind(first)
        elif operator in (*s.COMPARISONS, "in"):
            for other in others:
                self._check_comparable(node, first, other)
        elif operator == "corr":
            for operand in node.operands:
                self._require(operand, (Kind.LIST,), "CORR takes two lists of numbers")
            return Kind.FLOAT
        elif operator in ("minus", "abs"):
            return self._require(first, (*NUMBERS, Kind.SPAN), "This needs a number")
        else:
            return self._arithmetic(node, first, others[0])
        return Kind.BOOL

    def _arithmetic(self, node: s.Operation, left: s.Expression, right: s.Expression) -> Kind:
        one, other = self.kind(left), self.kind(right)
        if Kind.EMPTY in (one, other):
            return Kind.EMPTY
        if one in NUMBERS and other in NUMBERS:
            return Kind.FLOAT if node.operator == "/" or Kind.FLOAT in (one, other) else Kind.INT
        if (one, node.operator, other) in _TIME_ARITHMETIC:
            return _TIME_ARITHMETIC[one, node.operator, other]
        raise self._clash(node, f"Cannot apply '{node.operator}'", left, right)

    def _check_comparable(self, node: s.Operation, left: s.Expression, right: s.Expression) -> None:
        kinds = {self.kind(left), self.kind(right)} - {Kind.EMPTY}
        is_ordering = node.operator not in ("=", "!=", "in")
        if is_ordering and not (isinstance(left, s.Literal) or isinstance(right, s.Literal)):
            self._check_orderable(left)
            self._check_orderable(right)
        if Kind.LIST not in kinds and (len(kinds) < 2 or kinds == set(NUMBERS)):
            return
        for one, other in ((left, right), (right, left)):
            match self.kind(one), other:
                case Kind.SPAN, s.Literal(value=int(0)):
                    return
                case Kind.INSTANT, s.Literal(value=str(text)):
                    try:
                        self.events.time.instant(text)
                    except CepsimError as error:
                        raise other.at.error(str(error)) from None
                    return
        raise self._clash(node, "Cannot compare these", left, right)

    def _check_orderable(self, node: s.Expression) -> None:
        if isinstance(node, s.Attribute | s.Aggregate) and node.name:
            column = self.column(node.name)
            if column.looks_like and self.kind(node) is Kind.STRING:
                raise node.at.error(
                    f"'{node.name.text}' looks like {column.looks_like} but is text "
                    f"({column.remark}), so it would be put in alphabetical order. "
                    f"{_MENDS[column.looks_like]}"
                )

    def _clash(self, node: s.Operation, what: str, *operands: s.Expression) -> CepsimError:
        kinds = set(map(self.kind, operands))
        hint = ""
        if kinds & {Kind.SPAN, Kind.INSTANT} and kinds & set(NUMBERS):
            hint = " With date-times a duration needs a unit, as in 5 min."
        return node.at.error(f"{what}: {', and '.join(map(self._describe, operands))}.{hint}")

    def _require(self, node: s.Expression, allowed: tuple[Kind, ...], what: str) -> Kind:
        kind = self.kind(node)
        if kind is not Kind.EMPTY and kind not in allowed:
            raise node.at.error(f"{what}: {self._describe(node)}.")
        return kind

    def _describe(self, node: s.Expression) -> str:
        remark = self.column(node.name).remark if isinstance(node, s.Attribute) else ""
        return f"{node.at} is {self.kind(node).value}" + (f" ({remark})" if remark else "")
