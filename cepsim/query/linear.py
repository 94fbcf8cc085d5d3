"""Read an integer comparison as `sum of attributes + constant` against zero.

That makes `b.x - a.x > 200`, `201 + a.x <= b.x` and `NOT b.x <= a.x + 200` one and the same.
"""

from typing import NamedTuple

from cepsim.events.kinds import INT_MAX, INT_MIN, Kind
from cepsim.query import plan as p
from cepsim.query import syntax as s
from cepsim.query.typecheck import Types

_WHOLE = (Kind.INT, Kind.INSTANT, Kind.SPAN)


class Linear(NamedTuple):
    terms: tuple[tuple[s.Attribute, int], ...]  # each with its sign
    constant: int
    least: int
    most: int

    def negated(self) -> "Linear":
        terms = tuple((attribute, -sign) for attribute, sign in self.terms)
        return Linear(terms, -self.constant, -self.most, -self.least)

    def plus(self, other: "Linear") -> "Linear":
        return Linear(
            self.terms + other.terms,
            self.constant + other.constant,
            self.least + other.least,
            self.most + other.most,
        )


def sides(part: s.Expression) -> tuple[s.Expression, int, s.Expression] | None:
    """A comparison's sides and what it accepts, with any NOT worked in. Null fails either way."""
    if isinstance(part, s.Operation) and part.operator == "not":
        inner = sides(part.operands[0])
        return inner and (inner[0], inner[1] ^ 7, inner[2])
    if isinstance(part, s.Operation) and part.operator in s.COMPARISONS:
        return part.operands[0], p.ACCEPTS[part.operator], part.operands[1]
    return None


def difference(left: s.Expression, right: s.Expression, types: Types) -> Linear | None:
    one, other = _linear(left, types), _linear(right, types)
    return one.plus(other.negated()) if one and other else None


def _linear(node: s.Expression, types: Types) -> Linear | None:
    """None if the expression is not linear, or if the table's cells could make it overflow."""
    if types.kind(node) not in _WHOLE:
        return None
    if isinstance(node, s.Literal | s.Duration):
        return _constant(int(types.constant(node)))
    if isinstance(node, s.Attribute):
        column = types.column(node.name)
        return Linear(((node, 1),), 0, column.least, column.most)
    if not isinstance(node, s.Operation):
        return None
    match node.operator, [_linear(operand, types) for operand in node.operands]:
        case "+", [Linear() as one, Linear() as other]:
            form = one.plus(other)
        case "-", [Linear() as one, Linear() as other]:
            form = one.plus(other.negated())
        case "minus", [Linear() as one]:
            form = one.negated()
        case "*", [Linear(terms=()) as one, Linear(terms=()) as other]:
            form = _constant(one.constant * other.constant)
        case _:
            return None
    return form if form.least >= INT_MIN and form.most <= INT_MAX else None


def _constant(value: int) -> Linear:
    return Linear((), value, value, value)
