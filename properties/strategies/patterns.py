"""The text of a PATTERN query, valid by construction."""

from typing import NamedTuple

from cepsim.properties.strategies.choices import Choices
from cepsim.properties.strategies.expressions import COMPARATORS, Expressions

_NAMES = "abcdeghijmnpqrtuw"
_MOST_VARIABLES = 7


class _Variable(NamedTuple):
    name: str
    branch: tuple[tuple[int, int], ...]  # which way it went at each OR
    repeated: bool = False
    negated: bool = False
    in_set: bool = False

    def goes_with(self, other: "_Variable") -> bool:
        return all(dict(other.branch).get(fork, way) == way for fork, way in self.branch)


class PatternWriter:
    def __init__(self, choices: Choices, features: frozenset[str]) -> None:
        self.choices, self.features = choices, features
        self.expressions = Expressions(choices, features)
        self.variables: list[_Variable] = []
        self.policies = ["EACH", *(name.upper() for name in ("first", "next") if name in features)]
        self.length = self.forks = 0

    def uses(self, feature: str, share: float) -> bool:
        return feature in self.features and self.choices.chance(share)

    def write(self) -> str:
        choices = self.choices
        origin = "o" if self.uses("from", 0.4) else "every" if self.uses("every", 0.5) else ""
        until = origin != "every" and self.uses("until", 0.5)
        items = [self._negation(())] if origin and self.uses("negation", 0.2) else []
        pattern = ", ".join(items + self._sequence((), choices.pick([1, 2, 2, 2, 3, 3, 3, 4])))
        choices.fresh()
        clauses = [f"PATTERN SEQ({pattern})"]
        if self.uses("partition", 0.6):
            keys = ["k", "k", "k, x"] + ["s", "k, f"] * ("strings" in self.features)
            clauses.append(
                f"PARTITION BY {choices.pick(keys + ['y'] * ('floats' in self.features))}"
            )
        if parts := self._parts(origin == "o", until):
            clauses.append(f"WHERE {' AND '.join(parts)}")
        choices.fresh()
        clauses.append(self._window(origin, until))
        if (policy := choices.pick(self.policies)) != "EACH":
            clauses.append(f"SELECT {policy}")
        positive = [variable for variable in self.variables if not variable.negated]
        if self.uses("consume", 0.7):
            taken = [variable.name for variable in positive if choices.chance(0.3)]
            clauses.append(f"CONSUME {', '.join(taken) or 'ALL'}")
        if self.uses("return", 0.7) and (values := self._values(positive, origin == "o")):
            clauses.append(f"RETURN {', '.join(f'{x} AS v{i}' for i, x in enumerate(values))}")
        return "\n".join(clauses)

    def _sequence(self, branch: tuple[tuple[int, int], ...], size: int) -> list[str]:
        items = []
        for index in range(size):
            if index and len(self.variables) >= _MOST_VARIABLES:
                break
            self.choices.fresh()
            items.append(self._stage(branch))
            for share in (0.3, 0.05):
                items += [self._negation(branch)] if self.uses("negation", share) else []
        return items

    def _stage(self, branch: tuple[tuple[int, int], ...]) -> str:
        choices = self.choices
        if not branch and self.uses("or", 0.3):
            fork, self.forks = self.forks, self.forks + 1
            ways = [self._sequence(((fork, way),), choices.pick([1, 1, 2])) for way in range(2)]
            return f"OR({', '.join(f'SEQ({x})' for x in map(', '.join, ways))})"
        policy = (
            choices.pick(self.policies) + " "
            if len(self.policies) > 1 and choices.chance(0.3)
            else ""
        )
        if self.uses("set", 0.3):
            size = choices.pick([2, 2, 3, 1])
            self.length += size
            members = (f"{self._types()} {self._declare(branch, in_set=True)}" for _ in range(size))
            return f"{policy}SET({', '.join(members)})"
        repeat = (
            choices.pick(["+", "+", "{2}", "{1,2}", "{2,}", "{2,3}", "{1}"])
            if self.uses("repeat", 0.4)
            else ""
        )
        self.length += 1 + repeat.startswith("{2")
        return f"{policy}{self._types()}{repeat} {self._declare(branch, repeated=bool(repeat))}"

    def _negation(self, branch: tuple[tuple[int, int], ...]) -> str:
        return f"!{self._types()} {self._declare(branch, negated=True)}"

    def _declare(self, branch: tuple[tuple[int, int], ...], **traits: bool) -> str:
        count = len(self.variables)
        name = _NAMES[count] if count < len(_NAMES) else f"e{count}"
        self.variables.append(_Variable(name, branch, **traits))
        return name

    def _types(self) -> str:
        if self.uses("union", 0.3):
            return self.choices.pick(["(A | B)", "(B | C)", "ANY"])
        return self.choices.pick("ABC")

    def _parts(self, has_opener: bool, until: bool) -> list[str]:
        choices, expressions, first = self.choices, self.expressions, self.variables[0]
        openers = ["o"] if has_opener else []
        if not has_opener and not (first.branch or first.repeated or first.in_set):
            openers = [first.name] * until
        parts = self._key_chain(openers[:has_opener]) if choices.chance(0.2) else []
        if parts and until and openers:
            parts.append(f"z.k = {openers[0]}.k")
        for _ in range(choices.pick([0, 1, 1, 2, 2, 3])):
            choices.fresh()
            parts.append(self._part(choices.pick(self.variables), ["o"] * has_opener))
        if has_opener and choices.chance(0.3):
            parts.append(expressions.condition("o", []))
        if until and choices.chance(0.7):
            parts.append(expressions.condition("z", openers))
        return parts

    def _key_chain(self, opener: list[str]) -> list[str]:
        """Equalities that tie the steps together, now and then with a link missing."""
        parts = []
        for index, own in enumerate(self.variables):
            earlier = self.variables[:index]
            partners = opener + [x.name for x in earlier if not x.negated and x.goes_with(own)]
            if partners and not self.choices.chance(0.08):
                parts.append(f"{own.name}.k = {self.choices.pick(partners)}.k")
        return parts

    def _part(self, own: _Variable, opener: list[str]) -> str:
        choices, expressions = self.choices, self.expressions
        fellows = [x for x in self.variables if x is not own and not x.negated and x.goes_with(own)]
        comparator = choices.pick(COMPARATORS)
        if own.repeated and choices.chance(0.35):
            attribute = choices.pick(expressions.numeric)
            shift = choices.pick(["", "", " + 1", " * 2"][: 3 + ("expressions" in self.features)])
            return f"{own.name}.{attribute} {comparator} PREV({own.name}.{attribute}){shift}"
        repeated = [x.name for x in (own, *fellows) if x.repeated]
        if repeated and self.uses("aggregate", 0.5):
            of = choices.pick(repeated)
            other = expressions.constant("x") if of == own.name else f"{own.name}.x"
            return f"{expressions.aggregate(of)} {comparator} {other}"
        others = [x for x in fellows if not x.branch or x.branch == own.branch] or fellows[:1]
        return expressions.condition(own.name, opener + [x.name for x in others])

    def _window(self, origin: str, until: bool) -> str:
        choices = self.choices
        unit = " EVENTS" if self.uses("count", 0.5) else ""
        size = f"WITHIN {self.length + choices.pick([2, 1, 3, 5, 8])}{unit}"
        if origin == "every":
            return f"{size} FROM EVERY {choices.pick([1, 2, 3, 4, 9])}{unit}"
        clauses = [] if until and choices.chance(0.4) else [size]
        clauses += [f"FROM {self._types()} o"] if origin else []
        clauses += [f"UNTIL {self._types() if choices.chance(0.4) else 'D'} z"] if until else []
        return " ".join(clauses)

    def _values(self, positive: list[_Variable], has_opener: bool) -> list[str]:
        single = [x.name for x in positive if not x.repeated] + ["o"] * has_opener
        values = []
        for _ in range(self.choices.number(1, 2)):
            variable = self.choices.pick(positive)
            if variable.repeated and "aggregate" in self.features:
                values.append(self.expressions.aggregate(variable.name))
            elif single:
                values.append(self.expressions.value(single))
        return values
