"""The syntax tree: a query as it was written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

from cepsim.query.source import Span

COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class Node:
    at: Span = field(compare=False, repr=False)


@dataclass(frozen=True)
class Name(Node):
    text: str


# ---- Expressions


@dataclass(frozen=True)
class Literal(Node):
    value: bool | int | float | str


@dataclass(frozen=True)
class Duration(Node):
    amount: Fraction
    unit: str | None


@dataclass(frozen=True)
class Attribute(Node):
    variable: str
    name: Name
    previous: bool = False


@dataclass(frozen=True)
class Aggregate(Node):
    function: str  # count, sum, avg, min, max, first or last
    variable: str
    name: Name | None


@dataclass(frozen=True)
class Operation(Node):
    operator: str  # + - * / %, a comparison, and, or, not, in, null, minus, abs or corr
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Parameter(Node):
    name: str


@dataclass(frozen=True)
class RuleAggregate(Node):
    function: str
    selector: Selector
    name: Name | None
    range: Within | Between


Expression = Literal | Duration | Attribute | Aggregate | Operation | Parameter | RuleAggregate


@dataclass(frozen=True)
class Output(Node):
    name: Name
    value: Expression


def leaves(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from leaves(operand)
    else:
        yield expression


# ---- PATTERN queries


@dataclass(frozen=True)
class Step(Node):
    variable: str
    types: tuple[str, ...] | None  # None is ANY
    policy: str | None = None
    repeated: bool = False
    least: int = 1
    most: int | None = 1
    negated: bool = False


@dataclass(frozen=True)
class Set(Node):
    members: tuple[Step, ...]
    policy: str | None


@dataclass(frozen=True)
class Seq(Node):
    items: tuple[Pattern, ...]


@dataclass(frozen=True)
class Or(Node):
    items: tuple[Pattern, ...]


Pattern = Step | Set | Seq | Or


@dataclass(frozen=True)
class Count(Node):
    events: int


@dataclass(frozen=True)
class Window(Node):
    size: Count | Duration | None
    every: Count | Duration | None
    opener: Step | None
    until: Step | None


@dataclass(frozen=True)
class PatternQuery(Node):
    name: str
    pattern: Pattern
    partition: tuple[Name, ...]
    where: Expression | None
    window: Window
    select: str
    consume: tuple[Name, ...] | None  # None is ALL
    outputs: tuple[Output, ...]


# ---- TESLA rules


@dataclass(frozen=True)
class Constraint(Node):
    attribute: Name
    operator: str
    value: Expression


@dataclass(frozen=True)
class Selector(Node):
    type: str
    constraints: tuple[Constraint, ...]


@dataclass(frozen=True)
class Within(Node):
    duration: Duration
    reference: Name


@dataclass(frozen=True)
class Between(Node):
    one: Name
    other: Name


@dataclass(frozen=True)
class RuleStep(Node):
    name: str
    policy: str  # each, last or first
    selector: Selector
    range: Within | None  # None for the terminator


@dataclass(frozen=True)
class RuleNegation(Node):
    selector: Selector
    range: Within | Between


@dataclass(frozen=True)
class RuleFilter(Node):
    condition: Expression
    binds: tuple[Parameter, RuleAggregate] | None


@dataclass(frozen=True)
class Rule(Node):
    name: str
    declared: tuple[Name, ...]
    clauses: tuple[RuleStep | RuleNegation | RuleFilter, ...]  # the terminator comes first
    outputs: tuple[Output, ...]
    consuming: tuple[Name, ...]


Query = PatternQuery | Rule
