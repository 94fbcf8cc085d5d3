"""Outline a TESLA rule: resolve its names and parameters, and give each negation to its step."""

from dataclasses import replace

from cepsim.errors import did_you_mean
from cepsim.query import syntax as s
from cepsim.query.limits import MAX_VARIABLES
from cepsim.query.outline import Lookback, Role, RuleOutline, check_unique, mentions


def outline_rule(rule: s.Rule) -> RuleOutline:
    if len(rule.clauses) > MAX_VARIABLES:
        raise rule.clauses[MAX_VARIABLES].at.error(f"A rule has at most {MAX_VARIABLES:,} clauses.")
    scope = _Scope()
    filters = []
    for clause in rule.clauses:
        if isinstance(clause, s.RuleStep):
            scope.add_step(clause)
        elif isinstance(clause, s.RuleNegation):
            scope.add_negation(clause)
        else:
            filters.append(scope.filter(clause))
    _check_outputs(rule)
    outputs = tuple(replace(out, value=scope.resolve(out.value)) for out in rule.outputs)
    consumed = {scope.step(name).role.variable for name in rule.consuming}
    steps = list(scope.steps.values())
    bound = list(scope.parameters.values())
    return RuleOutline(
        rule, list(scope.steps), steps, scope.aggregates, filters, bound, consumed, outputs
    )


def _check_outputs(rule: s.Rule) -> None:
    assigned = [output.name for output in rule.outputs]
    check_unique(assigned, "a value")
    check_unique(list(rule.declared), "a value")
    undeclared, unassigned = set(assigned) - set(rule.declared), set(rule.declared) - set(assigned)
    for name in assigned:
        if name in undeclared:
            hint = did_you_mean(
                name.text, (known.text for known in rule.declared), "declared values"
            )
            raise name.at.error(f"define does not declare '{name.text}'. {hint}")
    for name in rule.declared:
        if name in unassigned:
            raise name.at.error(f"'{name.text}' gets no value. Add 'where {name.text} = ...'.")


class _Scope:
    """What the clauses so far have named."""

    def __init__(self) -> None:
        self.steps: dict[str, Lookback] = {}
        self.parameters: dict[str, s.Attribute | s.Aggregate] = {}
        self.aggregates: list[Lookback] = []
        self.resolved: dict[int, s.Aggregate] = {}
        self.unnamed = 0

    def step(self, name: s.Name) -> Lookback:
        if name.text not in self.steps:
            hint = did_you_mean(name.text, self.steps, "earlier steps")
            raise name.at.error(f"No earlier step is called '{name.text}'. {hint}")
        return self.steps[name.text]

    def add_step(self, clause: s.RuleStep) -> None:
        if clause.name in self.steps:
            raise clause.selector.at.error(
                f"There is already a step called '{clause.name}'. Add 'as Name' after this one."
            )
        lookback = self._lookback(clause.name, clause.selector, clause.range, binds=True)
        self.steps[clause.name] = replace(lookback, policy=clause.policy)

    def add_negation(self, clause: s.RuleNegation) -> None:
        negation = self._lookback(self._fresh_name(), clause.selector, clause.range, binds=False)
        named = {leaf.variable for part in negation.role.parts for leaf in mentions(part)}
        named |= {name.text for name in range_steps(clause.range)}
        owner = [name for name in self.steps if name in named][-1]
        self.steps[owner].negations.append(negation)

    def filter(self, clause: s.RuleFilter) -> s.Expression:
        condition = self.resolve(clause.condition)
        if clause.binds:
            parameter, aggregate = clause.binds
            if parameter.name in self.parameters:
                raise parameter.at.error(f"{parameter.name} is already bound. Pick another name.")
            self.parameters[parameter.name] = self.resolved[id(aggregate)]
        return condition

    def resolve(self, node: s.Expression) -> s.Expression:
        match node:
            case s.Operation():
                return replace(node, operands=tuple(map(self.resolve, node.operands)))
            case s.Attribute():
                self.step(s.Name(node.at, node.variable))
            case s.Parameter():
                if node.name not in self.parameters:
                    raise node.at.error(
                        f"{node.name} is not bound yet. The first attribute={node.name} in a step "
                        f"that is not negated binds it. "
                        f"{did_you_mean(node.name, self.parameters, 'bound parameters')}"
                    )
                return replace(self.parameters[node.name], at=node.at)
            case s.RuleAggregate():
                name = self._fresh_name()
                lookback = self._lookback(name, node.selector, node.range, binds=False)
                self.aggregates.append(
                    replace(lookback, function=node.function, attribute=node.name)
                )
                self.resolved[id(node)] = s.Aggregate(node.at, node.function, name, node.name)
                return self.resolved[id(node)]
        return node

    def _fresh_name(self) -> str:
        """No user's name can hold a line break."""
        self.unnamed += 1
        return f"\n{self.unnamed}"

    def _lookback(
        self, name: str, selector: s.Selector, range: s.Within | s.Between | None, binds: bool
    ) -> Lookback:
        for reference in range_steps(range):
            self.step(reference)
        role = Role(name, (selector.type,))
        for constraint in selector.constraints:
            own = s.Attribute(constraint.attribute.at, name, constraint.attribute)
            value = constraint.value
            can_bind = binds and constraint.operator == "="
            if can_bind and isinstance(value, s.Parameter) and value.name not in self.parameters:
                self.parameters[value.name] = own
                continue
            value = self.resolve(value)
            if any(isinstance(leaf, s.Aggregate) for leaf in mentions(value)):
                raise value.at.error("An aggregate can stand only in a filter or in where.")
            role.parts.append(s.Operation(constraint.at, constraint.operator, (own, value)))
        return Lookback(role, range)


def range_steps(range: s.Within | s.Between | None) -> list[s.Name]:
    if isinstance(range, s.Between):
        return [range.one, range.other]
    return [] if range is None else [range.reference]
