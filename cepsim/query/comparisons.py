"""Recognise the plain comparisons that column filters, key groups and the short path need."""

import math
from typing import NamedTuple

from cepsim.events.kinds import INT_MAX, INT_MIN, Kind, stored
from cepsim.query import plan as p
from cepsim.query import syntax as s
from cepsim.query.code import Coder, mirrored, text_of
from cepsim.query.linear import Linear, difference, sides
from cepsim.query.outline import mentions
from cepsim.query.typecheck import Types


class Comparison(NamedTuple):
    """`own` against `other`, an expression that does not read the same event."""

    own: s.Attribute
    accepts: int
    other: s.Expression


class Relation(NamedTuple):
    """`own` against `other + offset`, in stored cells and with no risk of overflow."""

    own: s.Attribute
    accepts: int
    other: s.Attribute
    offset: int


class Range(NamedTuple):
    action: int
    slot: int
    low: int
    high: int


def reads_event(node: s.Expression, variable: str) -> bool:
    return isinstance(node, s.Attribute) and node.variable == variable and not node.previous


def reads_only(part: s.Expression, variable: str) -> bool:
    return all(reads_event(leaf, variable) for leaf in mentions(part))


def as_comparison(part: s.Expression, variable: str) -> Comparison | None:
    if (compared := sides(part)) is None:
        return None
    left, accepts, right = compared
    for own, test, other in ((left, accepts, right), (right, mirrored(accepts), left)):
        is_own = reads_event(own, variable)
        if is_own and not any(reads_event(leaf, variable) for leaf in mentions(other)):
            assert isinstance(own, s.Attribute)
            return Comparison(own, test, other)
    return None


def _solved(
    part: s.Expression, variable: str, types: Types
) -> tuple[s.Attribute, int, Linear] | None:
    """An integer comparison as the variable's one attribute against the rest."""
    compared = sides(part)
    if compared is None or (form := difference(compared[0], compared[2], types)) is None:
        return None
    own = [term for term in form.terms if reads_event(term[0], variable)]
    if len(own) != 1:
        return None
    rest = form._replace(terms=tuple(term for term in form.terms if term is not own[0]))
    attribute, sign = own[0]
    return (
        (attribute, compared[1], rest.negated())
        if sign > 0
        else (attribute, mirrored(compared[1]), rest)
    )


def as_relation(part: s.Expression, variable: str, types: Types) -> Relation | None:
    match as_comparison(part, variable):
        case Comparison(own, accepts, s.Attribute() as other) if types.kind(own) is types.kind(
            other
        ):
            return Relation(own, accepts, other, 0)
    match _solved(part, variable, types):
        case own, accepts, Linear(terms=((other, 1),), constant=offset):
            column = types.column(other.name)
            if all(INT_MIN <= offset + n <= INT_MAX for n in (0, column.least, column.most)):
                return Relation(own, accepts, other, offset)
    return None


def _against_constant(
    part: s.Expression, variable: str, coder: Coder
) -> tuple[s.Attribute, int, float] | None:
    """The constant comes as a stored cell, or as a fraction between two."""
    match as_comparison(part, variable):
        case Comparison(own, accepts, s.Literal() | s.Duration() as constant):
            kind, value = coder.types.kind(own), coder.types.constant(constant)
            if isinstance(value, str):
                return own, *coder.against_text(kind, accepts, value)
            if kind is not Kind.FLOAT:
                return own, accepts, value
            return (own, accepts, stored(float(value))) if float(value) == value else None
    match _solved(part, variable, coder.types):
        case own, accepts, Linear(terms=(), constant=value):
            return own, accepts, value
    return None


def as_range(part: s.Expression, variable: str, coder: Coder) -> Range | None:
    """A comparison with a constant, as a range of stored cells. Nulls are not yet ruled out."""
    if (found := _against_constant(part, variable, coder)) is None:
        return None
    own, accepts, value = found
    # For an integer column and 1.5, the cells "equal" to it are the empty range from 2 to 1.
    low, high = math.ceil(value), math.floor(value)
    ranges = {
        0: (1, 0), 1: (INT_MIN, low - 1), 2: (low, high), 3: (INT_MIN, high),
        4: (high + 1, INT_MAX), 5: (low, high), 6: (low, INT_MAX), 7: (INT_MIN, INT_MAX),
    }  # fmt: skip
    low, high = max(ranges[accepts][0], INT_MIN), min(ranges[accepts][1], INT_MAX)
    action = p.REMOVE_RANGE if accepts == p.ACCEPTS["!="] else p.KEEP_RANGE
    slot = coder.types.column(own.name).slot
    return Range(action, slot, low, high) if low <= high else Range(action, slot, 1, 0)


def is_hoistable(comparison: Comparison, types: Types) -> bool:
    """Whether the other side's value can be compared with stored cells as it is."""
    same_kind = types.kind(comparison.own) is types.kind(comparison.other)
    return same_kind and text_of(comparison.other) is None
