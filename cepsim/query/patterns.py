"""Outline a PATTERN query: flatten it, and give each part of WHERE to its step."""

from collections.abc import Iterator
from itertools import chain, product
from math import prod

from cepsim.errors import did_you_mean
from cepsim.query import syntax as s
from cepsim.query.limits import MAX_ALTERNATIVES, MAX_FLAT_STEPS, MAX_VARIABLES, Terms
from cepsim.query.outline import (
    Alternative,
    Negation,
    PatternOutline,
    Role,
    Stage,
    check_unique,
    mentions,
)


def outline_pattern(query: s.PatternQuery, terms: Terms | None = None) -> PatternOutline:
    window, terms = query.window, terms or Terms()
    _check_window(window)
    declared = list(_declared(query.pattern))
    bounds = [step for step in (window.opener, window.until) if step]
    if len(declared) > MAX_VARIABLES:
        raise declared[MAX_VARIABLES].at.error(f"A query has at most {MAX_VARIABLES:,} variables.")
    check_unique([s.Name(step.at, step.variable) for step in declared + bounds], "a variable")
    check_unique([output.name for output in query.outputs], "a value")
    flat = _flatten(query.pattern)
    terms.add(sum(len(getattr(item, "members", [item])) for item in chain(*flat)), query.pattern.at)
    positive = [step.variable for step in declared if not step.negated]
    for name in query.consume or ():
        if name.text not in positive:
            hint = did_you_mean(name.text, positive, "variables that bind events")
            raise name.at.error(f"CONSUME cannot take '{name.text}'. {hint}")
    outline = PatternOutline(
        query,
        variables=positive,
        repeated={step.variable for step in declared if step.repeated},
        alternatives=[_alternative(items, query) for items in flat],
        opener=_role(window.opener) if window.opener else None,
        until=_role(window.until) if window.until else None,
        consumed=set(positive) if query.consume is None else {n.text for n in query.consume},
        outputs=query.outputs,
    )
    steps = {step.variable: step for step in declared + bounds}
    placers = [_Placer(alternative) for alternative in outline.alternatives]
    for part in _split(query.where):
        _check_mentions(part, steps)
        terms.add(_place(part, outline, steps, placers) * sum(1 for _ in s.leaves(part)), part.at)
    for output in query.outputs:
        _check_mentions(output.value, steps)
        _check_output(output.value, outline, steps)
    return outline


def _check_window(window: s.Window) -> None:
    if window.every is None:
        return
    if window.until:
        raise window.until.at.error("UNTIL does not go with FROM EVERY. Use FROM Type o.")
    if type(window.every) is not type(window.size):
        raise window.at.error("The two sizes must both be counts (n EVENTS) or both be durations.")
    for size in (window.size, window.every):
        if isinstance(size, s.Duration) and size.amount == 0:
            raise size.at.error("With FROM EVERY, both sizes must be above zero.")


def _declared(pattern: s.Pattern) -> Iterator[s.Step]:
    if isinstance(pattern, s.Step):
        yield pattern
    else:
        for item in pattern.members if isinstance(pattern, s.Set) else pattern.items:
            yield from _declared(item)


def _flatten(pattern: s.Pattern) -> list[list[s.Step | s.Set]]:
    if isinstance(pattern, s.Step | s.Set):
        return [[pattern]]
    choices = [_flatten(item) for item in pattern.items]
    is_or = isinstance(pattern, s.Or)
    if (sum if is_or else prod)(map(len, choices)) > MAX_ALTERNATIVES:
        raise pattern.at.error(f"This pattern has more than {MAX_ALTERNATIVES} alternatives.")
    flat = list(chain(*choices)) if is_or else [list(chain(*pick)) for pick in product(*choices)]
    if sum(map(len, flat)) > MAX_FLAT_STEPS:
        raise pattern.at.error(f"The alternatives have over {MAX_FLAT_STEPS:,} steps in all.")
    return flat


def _role(step: s.Step) -> Role:
    return Role(step.variable, step.types)


def _alternative(items: list[s.Step | s.Set], query: s.PatternQuery) -> Alternative:
    stages, negations = [], []
    for item in items:
        policy = item.policy or query.select
        if isinstance(item, s.Set):
            size = len(item.members)
            stages.append(Stage([*map(_role, item.members)], policy, size, size, is_set=True))
        elif not item.negated:
            stages.append(Stage([_role(item)], policy, item.least, item.most, item.repeated))
        elif stages or query.window.opener or query.window.every:
            negations.append(Negation(_role(item), len(stages)))
        else:
            raise item.at.error(
                "A pattern that starts with a negation needs FROM, to say where its window opens."
            )
    if not stages:
        raise items[0].at.error("A sequence needs at least one step that is not negated.")
    return Alternative(stages, negations)


def _split(condition: s.Expression | None) -> Iterator[s.Expression]:
    if isinstance(condition, s.Operation) and condition.operator == "and":
        for operand in condition.operands:
            yield from _split(operand)
    elif condition is not None:
        yield condition


def _check_mentions(expression: s.Expression, steps: dict[str, s.Step]) -> None:
    for leaf in mentions(expression):
        name = leaf.variable
        if name not in steps:
            hint = did_you_mean(name, steps, "variables")
            raise leaf.at.error(f"There is no variable '{name}'. {hint}")
        if (isinstance(leaf, s.Aggregate) or leaf.previous) and not steps[name].repeated:
            raise leaf.at.error(f"This needs a repeated variable, such as B+ {name}.")


def _check_output(value: s.Expression, outline: PatternOutline, steps: dict[str, s.Step]) -> None:
    for leaf in mentions(value):
        name = leaf.variable
        if steps[name].negated or (outline.until and name == outline.until.variable):
            raise leaf.at.error(f"'{name}' is not part of a match, so RETURN cannot read it.")
        if isinstance(leaf, s.Attribute) and steps[name].repeated:
            raise leaf.at.error(
                f"'{name}' binds several events. Use an aggregate, such as "
                f"LAST({name}.{leaf.name.text})."
            )


def _place(
    part: s.Expression, outline: PatternOutline, steps: dict[str, s.Step], placers: list["_Placer"]
) -> int:
    """Returns how many places the part went to."""
    leaves = mentions(part)
    names = {leaf.variable for leaf in leaves}
    if not names:
        raise part.at.error("This condition mentions no variable, so it belongs to no step.")
    aggregated = {leaf.variable for leaf in leaves if isinstance(leaf, s.Aggregate)}
    for leaf in leaves:
        if isinstance(leaf, s.Attribute) and not leaf.previous and leaf.variable in aggregated:
            raise leaf.at.error(
                f"A condition cannot mix this with an aggregate of '{leaf.variable}'."
            )
    negated = sorted(name for name in names if steps[name].negated)
    if len(negated) > 1:
        raise part.at.error(f"A condition may mention one negated variable, not {negated}.")
    if outline.until and outline.until.variable in names:
        _check_until(part, outline.until, outline)
        outline.until.parts.append(part)
        return 1
    if outline.opener:
        names.discard(outline.opener.variable)
        if not names:
            outline.opener.parts.append(part)
            return 1
    leaves = list(dict.fromkeys(leaf for leaf in leaves if leaf.variable in names))
    places = sum(placer.place(part, names, leaves) for placer in placers)
    if not places:
        listed = " and ".join(sorted(names))
        raise part.at.error(f"No alternative of the OR has {listed} together.")
    return places


def _check_until(part: s.Expression, until: Role, outline: PatternOutline) -> None:
    firsts = [alternative.stages[0] for alternative in outline.alternatives]
    allowed = {until.variable}
    if outline.opener:
        allowed.add(outline.opener.variable)
    elif all(first.plain for first in firsts):
        openers = {first.members[0].variable for first in firsts}
        allowed |= openers if len(openers) == 1 else set()
    for leaf in mentions(part):
        if leaf.variable not in allowed:
            raise leaf.at.error(
                f"A condition on '{until.variable}' may mention only it and the window's opener: "
                "the FROM variable, or else a first step that is one plain event."
            )


class _Placer:
    """Gives parts to the steps of one alternative."""

    def __init__(self, alternative: Alternative) -> None:
        self.alternative, self.stage_of = alternative, alternative.stage_of()
        self.negations = {each.role.variable: each.role for each in alternative.negations}
        self.variables = self.stage_of.keys() | self.negations.keys()

    def place(
        self, part: s.Expression, names: set[str], leaves: list[s.Attribute | s.Aggregate]
    ) -> int:
        if not names <= self.variables:
            return 0
        stages = self.alternative.stages
        owners = [self.negations[name] for name in names & self.negations.keys()]
        if not owners:
            latest = max(self.stage_of[x.variable] + isinstance(x, s.Aggregate) for x in leaves)
            members = stages[latest].members if latest < len(stages) else []
            owners = [member for member in members if member.variable in names] or members
        for leaf in leaves:
            is_previous = isinstance(leaf, s.Attribute) and leaf.previous
            if is_previous and not any(owner.variable == leaf.variable for owner in owners):
                raise leaf.at.error(
                    f"PREV works only in a condition that belongs to '{leaf.variable}', "
                    "and this one also mentions a later step, an aggregate or a negation."
                )
        for parts in [owner.parts for owner in owners] or [self.alternative.final_parts]:
            parts.append(part)
        return max(len(owners), 1)
