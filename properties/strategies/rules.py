"""The text of a TESLA rule, valid by construction."""

from cepsim.properties.strategies.choices import Choices
from cepsim.properties.strategies.expressions import COMPARATORS, Expressions


class RuleWriter:
    def __init__(self, choices: Choices, features: frozenset[str]) -> None:
        self.choices, self.features = choices, features
        self.expressions = Expressions(choices, features)
        self.steps: list[str] = []
        self.parameters: list[str] = []  # the numeric ones that are bound so far
        self.keyed = choices.chance(0.5)

    def uses(self, feature: str, share: float) -> bool:
        return feature in self.features and self.choices.chance(share)

    def write(self, name: str) -> str:
        choices = self.choices
        clauses, totals = [f"from {self._step()}"], []
        for _ in range(choices.pick([1, 1, 2, 2, 3, 0])):
            choices.fresh()
            policy = choices.pick(["each"] + ["last", "first"] * ("first" in self.features))
            within = self._within()
            clauses.append(f"and {policy} {self._step()} {within}")
            if self.uses("negation", 0.4):
                clauses.append(f"and not {self._selector()} {self._range()}")
        choices.fresh()
        if self.uses("negation", 0.2):
            clauses.append(f"and not {self._selector()} {self._range()}")
        if self.uses("aggregate", 0.4):
            totals = ["$t"] if choices.chance(0.5) else []
            sides = ["$t=" * bool(totals) + self._aggregate(), choices.pick(["1", "2", "0"])]
            comparator = choices.pick(["!=", ">=", "<=", "<", ">"])
            clauses.append("and " + f" {comparator} ".join(sides[:: choices.pick([1, -1])]))
        values = [
            self._value(totals) for _ in range(choices.number(1, 2) * self.uses("return", 0.7))
        ]
        if values:
            clauses.append(f"where {' and '.join(f'v{i}={x}' for i, x in enumerate(values))}")
        if self.uses("consume", 0.7):
            taken = [step for step in self.steps if choices.chance(0.4)] or self.steps[-1:]
            clauses.append(f"consuming {', '.join(taken)}")
        declared = ", ".join(f"v{index}: double" for index in range(len(values)))
        return "\n".join([f"define {name}({declared})", *clauses])

    def _step(self) -> str:
        selector = self._selector(binds=True)
        self.steps.append(f"S{len(self.steps)}")
        return f"{selector} as {self.steps[-1]}"

    def _selector(self, binds: bool = False) -> str:
        choices, expressions = self.choices, self.expressions
        is_keyed = self.keyed and (not self.steps or not choices.chance(0.1))
        constraints = ["k=$k"] * is_keyed
        for _ in range(choices.pick([0, 0, 1, 1, 2])):
            attribute = choices.pick(expressions.comparable)
            options = [expressions.constant(attribute)]
            options += [f"{step}.{expressions.like(attribute)}" for step in self.steps[-2:]]
            if attribute in expressions.numeric:
                options += self.parameters + (
                    [expressions.number(self.steps)] if self.steps else []
                )
            constraints.append(f"{attribute}{choices.pick(COMPARATORS)}{choices.pick(options)}")
        if binds and choices.chance(0.3):
            self.parameters.append(f"$p{len(self.parameters)}")
            constraints.append(f"{choices.pick(expressions.numeric)}={self.parameters[-1]}")
        return f"{choices.pick('ABC')}({' and '.join(constraints)})"

    def _within(self) -> str:
        return f"within {self.choices.pick([3, 4, 5, 8])} from {self.choices.pick(self.steps)}"

    def _range(self) -> str:
        if len(self.steps) > 1 and self.choices.chance(0.5):
            return (
                f"between {self.choices.pick(self.steps)} and {self.choices.pick(self.steps[::-1])}"
            )
        return self._within()

    def _aggregate(self) -> str:
        function = self.choices.pick(["Count", "Sum", "Count", "Sum", "Min", "Max", "Avg"])
        attribute = "" if function == "Count" else f".{self.choices.pick(self.expressions.numeric)}"
        return f"{function}({self._selector()}{attribute} {self._range()})"

    def _value(self, totals: list[str]) -> str:
        if "floats" in self.features and self.uses("aggregate", 0.5):
            return f"Sum({self.choices.pick('ABC')}().y within 8 from {self.steps[0]})"
        if self.uses("aggregate", 0.5):
            return self._aggregate()
        return self.choices.pick([self.expressions.value(self.steps), *totals, *self.parameters])
