"""TESLA rules: from each terminator, look back."""

from collections.abc import Iterator
from typing import Any

from cepsim.query import syntax as s
from cepsim.reference.spec.values import Event, Match, Reader, Time, aggregate, holds, outputs

Bound = dict[str, Event]


def rule_matches(rule: s.Rule, stream: list[Event], time: Time) -> Iterator[Match]:
    search = _Search(rule, stream, time)
    for terminator in stream:
        window, taken = terminator.attributes["id"], set()
        for bound in search.candidates(0, [terminator], {}):
            values = outputs(rule.outputs, search.reader(bound), time, window)
            yield Match(window, {name: [event] for name, event in bound.items()}, values)
            taken |= {bound[name.text].position for name in rule.consuming}
        search.consumed |= taken


class _Search:
    def __init__(self, rule: s.Rule, stream: list[Event], time: Time) -> None:
        self.stream, self.time = stream, time
        self.consumed: set[int] = set()
        self.steps = [clause for clause in rule.clauses if isinstance(clause, s.RuleStep)]
        self.filters = [clause for clause in rule.clauses if isinstance(clause, s.RuleFilter)]
        self.parameters: dict[str, s.Attribute | s.RuleAggregate] = {}
        self.binders: set[int] = set()
        for step in self.steps:
            for each in step.selector.constraints:
                match each.operator, each.value:
                    case "=", s.Parameter(name=name) if name not in self.parameters:
                        self.parameters[name] = s.Attribute(each.at, step.name, each.attribute)
                        self.binders.add(id(each))
        self.parameters |= {
            each.binds[0].name: each.binds[1] for each in self.filters if each.binds
        }
        self.negations = [
            (self._owner(clause), clause)
            for clause in rule.clauses
            if isinstance(clause, s.RuleNegation)
        ]

    def _owner(self, negation: s.RuleNegation) -> str:
        """The last-listed step that a negation mentions."""
        where = negation.range
        ends = [where.reference] if isinstance(where, s.Within) else [where.one, where.other]
        names = {end.text for end in ends}
        for constraint in negation.selector.constraints:
            for leaf in s.leaves(constraint.value):
                meant = self.parameters[leaf.name] if isinstance(leaf, s.Parameter) else leaf
                names |= {meant.variable} if isinstance(meant, s.Attribute) else set()
        return [step.name for step in self.steps if step.name in names][-1]

    def reader(self, bound: Bound) -> Reader:
        def read(leaf: s.Parameter | s.Attribute | s.RuleAggregate) -> Any:
            if isinstance(leaf, s.Parameter):
                return read(self.parameters[leaf.name])
            if isinstance(leaf, s.Attribute):
                return bound[leaf.variable].attributes[leaf.name.text]
            value = aggregate(leaf.function, self._found(leaf, bound), leaf.name)
            return 0 if value is None and leaf.function == "sum" else value

        return read

    def _in_range(self, where: s.Within | s.Between, bound: Bound) -> list[Event]:
        if isinstance(where, s.Between):
            one, other = sorted((bound[where.one.text].position, bound[where.other.text].position))
            return self.stream[one + 1 : other]
        reference = bound[where.reference.text]
        reach = self.time.ticks(where.duration.amount, where.duration.unit)
        start = reference.position
        while start > 0 and reference.ticks - self.stream[start - 1].ticks <= reach:
            start -= 1
        return self.stream[start : reference.position]

    def _fits(self, selector: s.Selector, event: Event, bound: Bound) -> bool:
        read = self.reader(bound | {"": event})
        return event.attributes["type"] == selector.type and all(
            holds(s.Operation(c.at, c.operator, (s.Attribute(c.at, "", c.attribute), c.value)),
                  read, self.time)
            for c in selector.constraints
            if id(c) not in self.binders
        )  # fmt: skip

    def _found(self, what: s.RuleNegation | s.RuleAggregate, bound: Bound) -> list[Event]:
        return [e for e in self._in_range(what.range, bound) if self._fits(what.selector, e, bound)]

    def candidates(self, index: int, events: list[Event], bound: Bound) -> Iterator[Bound]:
        """Every candidate whose step `index` is among `events`, sorted by its steps' positions."""
        step = self.steps[index]
        negations = [negation for owner, negation in self.negations if owner == step.name]
        qualifying = [
            extended
            for event in events
            if event.position not in self.consumed
            and self._fits(step.selector, event, extended := bound | {step.name: event})
            and not any(self._found(negation, extended) for negation in negations)
        ]
        selected = {"each": qualifying, "first": qualifying[:1], "last": qualifying[-1:]}
        for extended in selected[step.policy]:
            if index + 1 < len(self.steps):
                where = self.steps[index + 1].range
                assert where is not None
                yield from self.candidates(index + 1, self._in_range(where, extended), extended)
            elif all(holds(f.condition, self.reader(extended), self.time) for f in self.filters):
                yield extended
