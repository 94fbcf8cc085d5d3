"""Recognise the plain comparisons that column filters, key groups and the short path need."""

import math
from typing import NamedTuple

from cepsim.events.kinds import INT_MAX, INT_MIN, Kind
from cepsim.query import plan as p
from cepsim.query import syntax as s
from cepsim.query.code import Coder, mirrored, stored, text_of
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
    if not isinstance(part, s.Operation) or part.operator not in s.COMPARISONS:
        return None
    (left, right), accepts = part.operands, p.ACCEPTS[part.operator]
    for own, test, other in ((left, accepts, right), (right, mirrored(accepts), left)):
        is_own = isinstance(own, s.Attribute) and reads_event(own, variable)
        if is_own and not any(reads_event(leaf, variable) for leaf in mentions(other)):
            assert isinstance(own, s.Attribute)
            return Comparison(own, test, other)
    return None


def as_relation(part: s.Expression, variable: str, types: Types) -> Relation | None:
    if (comparison := as_comparison(part, variable)) is None:
        return None
    own, accepts, other = comparison
    offset = 0
    if isinstance(other, s.Operation) and other.operator in ("+", "-"):
        base, shift = other.operands
        if other.operator == "+" and isinstance(shift, s.Attribute):
            base, shift = shift, base
        if not isinstance(shift, s.Literal | s.Duration) or types.kind(other) is Kind.FLOAT:
            return None
        if not isinstance(amount := types.constant(shift), int):
            return None
        offset = amount if other.operator == "+" else -amount
        other = base
    if not isinstance(other, s.Attribute) or types.kind(other) is not types.kind(own):
        return None
    column = types.column(other.name)
    if not all(
        INT_MIN <= n <= INT_MAX for n in (offset, column.least + offset, column.most + offset)
    ):
        return None
    return Relation(own, accepts, other, offset)


def as_range(part: s.Expression, variable: str, coder: Coder) -> Range | None:
    """A comparison with a constant, as a range of stored cells. Nulls are not yet ruled out."""
    comparison = as_comparison(part, variable)
    if comparison is None or not isinstance(comparison.other, s.Literal | s.Duration):
        return None
    kind, accepts = coder.types.kind(comparison.own), comparison.accepts
    value = coder.types.constant(comparison.other)
    if isinstance(value, str):
        accepts, value = coder.against_text(kind, accepts, value)
    elif kind is Kind.FLOAT:
        if float(value) != value:
            return None
        value = stored(float(value))
    # For an integer column and 1.5, the cells "equal" to it are the empty range from 2 to 1.
    low, high = math.ceil(value), math.floor(value)
    ranges = {
        0: (1, 0), 1: (INT_MIN, low - 1), 2: (low, high), 3: (INT_MIN, high),
        4: (high + 1, INT_MAX), 5: (low, high), 6: (low, INT_MAX), 7: (INT_MIN, INT_MAX),
    }  # fmt: skip
    low, high = max(ranges[accepts][0], INT_MIN), min(ranges[accepts][1], INT_MAX)
    action = p.REMOVE_RANGE if accepts == p.ACCEPTS["!="] else p.KEEP_RANGE
    slot = coder.types.column(comparison.own.name).slot
    return Range(action, slot, low, high) if low <= high else Range(action, slot, 1, 0)


def is_hoistable(comparison: Comparison, types: Types) -> bool:
    """Whether the other side's value can be compared with stored cells as it is."""
    same_kind = types.kind(comparison.own) is types.kind(comparison.other)
    return same_kind and text_of(comparison.other) is None
