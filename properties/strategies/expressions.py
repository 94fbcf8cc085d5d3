"""The text of conditions and values. Events have integers `x` and `k`, a float `y`, a string `s`,
a boolean `f` and a list `v`."""

from collections.abc import Sequence

from cepsim.properties.strategies.choices import Choices

COMPARATORS = ("<", ">", "=", "<=", ">=", "!=")


class Expressions:
    def __init__(self, choices: Choices, features: frozenset[str]) -> None:
        self.choices, self.features = choices, features
        self.numeric = ["x", "x", "k"] + ["y", "y"] * ("floats" in features)
        self.comparable = self.numeric + ["s", "f", "type"] * ("strings" in features)

    def constant(self, attribute: str) -> str:
        options = {"s": ["'p'", "'q'", "'pq'"], "type": ["'A'", "'B'"], "f": ["TRUE", "FALSE"]}
        numbers = ["1", "2", "3", "0"] + ["1.5", "2.0"] * ("floats" in self.features)
        numbers += ["-1", "9223372036854775807"] * ("extremes" in self.features)
        return self.choices.pick(options.get(attribute, numbers))

    def like(self, attribute: str) -> str:
        """An attribute that can be compared with this one; usually itself."""
        if attribute in self.numeric and self.choices.chance(0.25):
            return self.choices.pick(self.numeric)
        return attribute

    def number(self, variables: Sequence[str], depth: int = 1) -> str:
        choices = self.choices
        leaf = f"{choices.pick(variables)}.{choices.pick(self.numeric)}"
        if depth == 0 or "expressions" not in self.features or not choices.chance(0.7):
            return leaf
        other = self.number(variables, depth - 1) if choices.chance(0.5) else self.constant("x")
        shape = choices.pick(
            ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} % {}", "ABS({} - {})", "-{} + {}"]
        )
        return f"({shape.format(leaf, other)})"

    def comparison(self, own: str, others: Sequence[str]) -> str:
        choices = self.choices
        attribute, comparator = choices.pick(self.comparable), choices.pick(COMPARATORS)
        if not others or not choices.chance(0.6):
            return f"{own}.{attribute} {comparator} {self.constant(attribute)}"
        sides = [f"{own}.{attribute}", f"{choices.pick(others)}.{self.like(attribute)}"]
        if attribute in self.numeric and choices.chance(0.3):
            sides[1] += choices.pick([" + 1", " - 1", " + 2"])
        return f" {comparator} ".join(reversed(sides) if choices.chance(0.3) else sides)

    def condition(self, own: str, others: Sequence[str]) -> str:
        """A part that mentions `own`, and perhaps some of the others."""
        choices, other = self.choices, self.choices.pick(others or [own])
        if "corr" in self.features and choices.chance(0.2):
            return f"CORR({own}.v, {other}.v) {choices.pick(['> 0', '> 0.5', '< 0.9', 'IS NULL'])}"
        if "expressions" not in self.features or not choices.chance(0.6):
            return self.comparison(own, others)
        attribute, comparator = choices.pick(self.comparable), choices.pick(COMPARATORS)
        shape = choices.number(0, 6)
        if shape == 0:
            return f"{self.number([own])} {comparator} {self.number([own, *others], 2)}"
        if shape == 1:
            return f"{own}.{choices.pick(self.numeric)} {comparator} {self.number([other], 2)}"
        if shape == 2:
            options = [self.constant(attribute), f"{other}.{attribute}", self.constant(attribute)]
            if choices.chance(0.5):
                options = [self.constant(attribute) for _ in range(5)]
            options = options[: choices.number(1, len(options))]
            if choices.chance(0.25):
                return f"({' OR '.join(f'{own}.{attribute} = {each}' for each in options)})"
            listed = ", ".join(options)
            return f"{own}.{attribute} {choices.pick(['IN', 'NOT IN'])} ({listed})"
        if shape == 3:
            tests = ["IS NOT NULL"] + ["IS NULL"] * ("nulls" in self.features)
            return f"{self.number([own])} {choices.pick(tests)}"
        if shape == 4:
            clock = choices.pick(["ts", "id"])
            return f"ABS({own}.{clock} - {other}.{clock}) {choices.pick(['<= 4', '!= 2'])}"
        both = self.comparison(own, others), self.comparison(other, [own])
        return ("({} OR {})" if shape == 5 else "NOT ({} AND {})").format(*both)

    def aggregate(self, variable: str) -> str:
        function = self.choices.pick(["COUNT", "SUM", "MIN", "MAX", "AVG", "FIRST", "LAST"])
        if function == "COUNT":
            return f"COUNT({variable})"
        return f"{function}({variable}.{self.choices.pick(self.numeric)})"

    def value(self, variables: Sequence[str]) -> str:
        plain = [*self.comparable, "ts", *["v"] * ("corr" in self.features)]
        if self.choices.chance(0.5):
            return self.number(variables, 2)
        if "corr" in self.features and self.choices.chance(0.3):
            return f"CORR({variables[0]}.v, {variables[-1]}.v)"
        return f"{self.choices.pick(variables)}.{self.choices.pick(plain)}"
