"""Lark's parse tree to the syntax tree. Each method is named after a rule of the grammar."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

from lark import Token, Tree

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events.timebase import MAX_TICKS, unit_ns
from cepsim.query import syntax as s
from cepsim.query.limits import MAX_REPEAT
from cepsim.query.source import Span, Text

_RULE_AGGREGATES = ("count", "sum", "avg", "min", "max")
_FUNCTIONS = (*_RULE_AGGREGATES, "first", "last", "prev", "abs", "corr")
_SYNONYMS = {"==": "=", "<>": "!="}
_MAX_DIGITS = 60

Types = tuple[str, ...] | None


def _unquoted(token: Token) -> str:
    quote = token[0]
    return token[1:-1].replace(quote * 2, quote) if quote in "'\"" else str(token)


def _amount(at: Span, number: Token) -> Fraction:
    if len(number) > _MAX_DIGITS or abs(int(number.lower().partition("e")[2] or 0)) > _MAX_DIGITS:
        raise at.error("This number is out of range.")
    return Fraction(number)


def _whole(at: Span, number: Token, most: int) -> int:
    amount = _amount(at, number)
    if amount.denominator != 1 or not 1 <= amount <= most:
        raise at.error(f"Expected a whole number from 1 to {most:,}, not {number}.")
    return int(amount)


class _Expressions:
    def __init__(self, text: Text) -> None:
        self.text = text

    def build(self, tree: Any) -> Any:
        if not isinstance(tree, Tree):
            return tree
        meta = tree.meta
        at = Span(self.text, getattr(meta, "start_pos", 0), getattr(meta, "end_pos", 0))
        return getattr(self, tree.data)(at, *map(self.build, tree.children))

    def _span(self, token: Token) -> Span:
        return Span(self.text, token.start_pos or 0, token.end_pos or 0)

    def _word(self, at: Span, token: Token) -> str:
        return _SYNONYMS.get(token, token.lower())

    def _all(self, at: Span, *items: Any) -> tuple[Any, ...]:
        return items

    def _first(self, at: Span, item: Any, *_rest: Any) -> Any:
        return item

    adder = multiplier = comparator = policy = selection = _word
    start = partition = consume = returns = declarations = clauses = assignments = consuming = _all
    where = select = declaration = _first

    def name(self, at: Span, token: Token) -> s.Name:
        if token == '""':
            raise at.error("A name cannot be empty.")
        return s.Name(at, _unquoted(token))

    def duration(self, at: Span, number: Token, unit: Token | None) -> s.Duration:
        if unit is not None:
            try:
                unit_ns(unit)
            except CepsimError as error:
                raise self._span(unit).error(str(error)) from None
        return s.Duration(at, _amount(at, number), None if unit is None else str(unit))

    def number(self, at: Span, token: Token, unit: Token | None) -> s.Expression:
        if unit is not None:
            return self.duration(at, token, unit)
        return s.Literal(at, int(_amount(at, token)) if token.isdigit() else float(token))

    def string(self, at: Span, token: Token) -> s.Literal:
        return s.Literal(at, _unquoted(token))

    def boolean(self, at: Span, token: Token) -> s.Literal:
        return s.Literal(at, token.lower() == "true")

    def attribute(self, at: Span, variable: Token, name: s.Name) -> s.Attribute:
        return s.Attribute(at, _unquoted(variable), name)

    def bare_name(self, at: Span, token: Token) -> s.Literal | s.Name:
        """Only COUNT takes a bare name; `_operand` rejects it elsewhere."""
        return s.Literal(at, _unquoted(token)) if token.type == "QUOTED" else s.Name(at, str(token))

    def binary(self, at: Span, left: Any, operator: str, right: Any) -> s.Operation:
        return _operation(at, operator, left, right)

    def minus(self, at: Span, operand: Any) -> s.Expression:
        if isinstance(operand, s.Literal) and type(operand.value) in (int, float):
            return s.Literal(at, 0 - operand.value)  # type: ignore[operator]
        return _operation(at, "minus", operand)

    def either(self, at: Span, *operands: Any) -> s.Operation:
        return _operation(at, "or", *operands)

    def both(self, at: Span, *operands: Any) -> s.Operation:
        return _operation(at, "and", *operands)

    def inverted(self, at: Span, operand: Any) -> s.Operation:
        return _operation(at, "not", operand)

    def is_in(self, at: Span, *operands: Any) -> s.Operation:
        return _operation(at, "in", *operands)

    def not_in(self, at: Span, *operands: Any) -> s.Operation:
        return self.inverted(at, self.is_in(at, *operands))

    def is_null(self, at: Span, operand: Any) -> s.Operation:
        return _operation(at, "null", operand)

    def not_null(self, at: Span, operand: Any) -> s.Operation:
        return self.inverted(at, self.is_null(at, operand))

    def absolute(self, at: Span, operand: Any) -> s.Operation:
        return _operation(at, "abs", operand)

    def correlation(self, at: Span, one: Any, other: Any) -> s.Operation:
        return _operation(at, "corr", one, other)

    def _function(self, token: Token, known: tuple[str, ...]) -> str:
        if token.lower() not in known:
            hint = did_you_mean(token, (name.upper() for name in known), "functions")
            raise self._span(token).error(f"There is no function '{token}' here. {hint}")
        return token.lower()

    def call(self, at: Span, token: Token, *arguments: Any) -> s.Expression:
        match self._function(token, _FUNCTIONS), arguments:
            case ("abs" as function, [_]) | ("corr" as function, [_, _]):
                return _operation(at, function, *arguments)
            case "count", [s.Name(text=str(variable)) | s.Literal(value=str(variable))]:
                return s.Aggregate(at, "count", variable, None)
            case "prev", [s.Attribute(previous=False) as attribute]:
                return replace(attribute, at=at, previous=True)
            case function, [s.Attribute(previous=False) as of] if function not in ("count", "corr"):
                return s.Aggregate(at, function, of.variable, of.name)
        example = {"count": "b", "corr": "a.prices, b.prices"}.get(token.lower(), "b.x")
        raise at.error(f"{token.upper()} is written like {token.upper()}({example}).")

    def output(self, at: Span, value: Any, name: s.Name) -> s.Output:
        return s.Output(at, name, _operand(value))


class _Patterns(_Expressions):
    def types(self, at: Span, *names: s.Name) -> Types:
        return tuple(dict.fromkeys(name.text for name in names))

    def any_type(self, at: Span) -> Types:
        return None

    def one_or_more(self, at: Span) -> tuple[int, int | None]:
        return 1, None

    def exactly(self, at: Span, times: Token) -> tuple[int, int | None]:
        return self.repeat(at, times, times)

    def repeat(self, at: Span, low: Token, high: Token | None) -> tuple[int, int | None]:
        least = _whole(at, low, MAX_REPEAT)
        most = None if high is None else _whole(at, high, MAX_REPEAT)
        if most is not None and most < least:
            raise at.error(f"The counts are the wrong way round. Write {{{most},{least}}}.")
        return least, most

    def member(self, at: Span, types: Types, name: s.Name | None) -> s.Step:
        if name is not None:
            return s.Step(at, name.text, types)
        if types is None or len(types) > 1:
            raise at.error(f"ANY and a union of types need a variable. Write, say, '{at} e'.")
        return s.Step(at, types[0], types)

    opener = until = member

    def step(
        self, at: Span, policy: str | None, types: Types, repeat: Any, name: s.Name | None
    ) -> s.Step:
        least, most = repeat or (1, 1)
        step = self.member(at, types, name)
        return replace(step, policy=policy, repeated=repeat is not None, least=least, most=most)

    def negated(self, at: Span, types: Types, name: s.Name | None) -> s.Step:
        return replace(self.member(at, types, name), negated=True)

    def set(self, at: Span, policy: str | None, *members: s.Step) -> s.Set:
        return s.Set(at, members, policy)

    def sequence(self, at: Span, *items: s.Pattern) -> s.Seq:
        return s.Seq(at, items)

    def choice(self, at: Span, *items: s.Pattern) -> s.Or:
        return s.Or(at, items)

    def count(self, at: Span, number: Token) -> s.Count:
        return s.Count(at, _whole(at, number, MAX_TICKS))

    def every(self, at: Span, size: s.Count | s.Duration) -> s.Count | s.Duration:
        return size

    def window(self, at: Span, size: Any, origin: Any, until: s.Step | None) -> s.Window:
        if isinstance(origin, s.Step):
            return s.Window(at, size, None, origin, until)
        return s.Window(at, size, origin, None, until)

    def open_ended(self, at: Span, opener: s.Step | None, until: s.Step) -> s.Window:
        return s.Window(at, None, None, opener, until)

    def consume_all(self, at: Span) -> str:
        return "all"

    def pattern_query(self, at: Span, name: s.Name | None, *clauses: Any) -> s.PatternQuery:
        pattern, partition, where, window, select, consume, outputs = clauses
        return s.PatternQuery(
            at,
            name.text if name else "",
            pattern,
            partition or (),
            where and _operand(where),
            window,
            select or "each",
            None if consume == "all" else consume or (),
            outputs or (),
        )


class TreeBuilder(_Patterns):
    def parameter(self, at: Span, token: Token) -> s.Parameter:
        return s.Parameter(at, str(token))

    def constraint(self, at: Span, attribute: s.Name, operator: str, value: Any) -> s.Constraint:
        return s.Constraint(at, attribute, operator, _operand(value))

    def selector(self, at: Span, type: s.Name, *constraints: s.Constraint) -> s.Selector:
        return s.Selector(at, type.text, constraints)

    def within(self, at: Span, duration: s.Duration, reference: s.Name) -> s.Within:
        return s.Within(at, duration, reference)

    def between(self, at: Span, one: s.Name, other: s.Name) -> s.Between:
        return s.Between(at, one, other)

    def terminator(self, at: Span, selector: s.Selector, alias: s.Name | None) -> s.RuleStep:
        return self.rule_step(at, "each", selector, alias, None)

    def rule_step(
        self, at: Span, policy: str, selector: s.Selector, alias: s.Name | None, range: Any
    ) -> s.RuleStep:
        return s.RuleStep(at, alias.text if alias else selector.type, policy, selector, range)

    def rule_negation(self, at: Span, selector: s.Selector, range: Any) -> s.RuleNegation:
        return s.RuleNegation(at, selector, range)

    def rule_aggregate(
        self, at: Span, token: Token, selector: s.Selector, name: s.Name | None, range: Any
    ) -> s.RuleAggregate:
        function = self._function(token, _RULE_AGGREGATES)
        if (name is None) != (function == "count"):
            attribute = "" if function == "count" else ".value"
            raise at.error(f"{token} is written like {token}(T(...){attribute} within 5 from R).")
        return s.RuleAggregate(at, function, selector, name, range)

    def rule_filter(self, at: Span, *chain: Any) -> s.RuleFilter:
        """`45 < $t=Avg(...)` parses as a chain of two comparisons, one of which is a binding."""
        match chain:
            case [left, operator, right]:
                return s.RuleFilter(at, _operation(at, operator, left, right), None)
            case [s.Parameter() as bound, "=", s.RuleAggregate() as of, operator, right]:
                return s.RuleFilter(at, _operation(at, operator, of, right), (bound, of))
            case [left, operator, s.Parameter() as bound, "=", s.RuleAggregate() as of]:
                return s.RuleFilter(at, _operation(at, operator, left, of), (bound, of))
        raise at.error("A filter has one comparison, as in 45 < $t=Avg(...). Split this one.")

    def assignment(self, at: Span, name: s.Name, value: Any) -> s.Output:
        return self.output(at, value, name)

    def rule(self, at: Span, name: s.Name, declared: Any, *rest: Any) -> s.Rule:
        terminator, clauses, outputs, consuming = rest
        steps = (terminator, *clauses)
        return s.Rule(at, name.text, declared, steps, outputs or (), consuming or ())


def _operand(node: Any) -> s.Expression:
    if not isinstance(node, s.Name):
        return node
    if node.text.lower() == "null":
        raise node.at.error("Nothing equals NULL. Write IS NULL or IS NOT NULL.")
    raise node.at.error(
        f"'{node.text}' needs a variable, as in a.{node.text}, or quotes if it is a string."
    )


def _operation(at: Span, operator: str, *operands: Any) -> s.Operation:
    return s.Operation(at, operator, tuple(map(_operand, operands)))
