"""Say in words how a query is read."""

from collections.abc import Iterator

from cepsim.query import syntax as s
from cepsim.query.keys import implied_keys
from cepsim.query.outline import (
    Alternative,
    Lookback,
    Outline,
    PatternOutline,
    Role,
    RuleOutline,
    Stage,
)


def explain(outline: Outline) -> Iterator[str]:
    is_rule = isinstance(outline, RuleOutline)
    yield f"{outline.query.name}: {'a TESLA rule' if is_rule else 'a PATTERN query'}"
    yield from _rule(outline) if isinstance(outline, RuleOutline) else _pattern(outline)
    if keys := implied_keys(outline):
        names = ", ".join(key.text for key in keys)
        yield f"  Key groups: all events of a window agree on {names}, so it is used as an index"
    consumed = [name for name in outline.variables if name in outline.consumed]
    yield f"  Consumes: {', '.join(consumed) or 'nothing'}"
    if outline.outputs:
        yield "  Values:"
        yield from (f"    {output.name.text} = {output.value.at}" for output in outline.outputs)


def _types(role: Role) -> str:
    return "ANY" if role.types is None else " | ".join(role.types)


def _conditions(parts: list[s.Expression], indent: int = 9) -> Iterator[str]:
    return (f"{' ' * indent}if {part.at}" for part in parts)


def _pattern(outline: PatternOutline) -> Iterator[str]:
    window, partition = outline.query.window, outline.query.partition
    if partition:
        yield f"  Partitions: one for each {', '.join(name.text for name in partition)}"
    yield "  Windows:"
    if window.every:
        yield f"    one opens every {window.every.at}, and is named by its number"
    elif outline.opener:
        yield f"    one opens at each {_types(outline.opener)} ({outline.opener.variable})"
        yield from _conditions(outline.opener.parts)
    else:
        yield "    one opens at each event that qualifies for step 1; its matches start there"
    if isinstance(window.size, s.Count):
        yield f"    it holds {window.size.events:,} events, counting the first"
    elif window.size:
        edge = "excluded" if window.every else "included"
        unit = "" if window.size.unit else " ticks"
        yield f"    it lasts {window.size.at}{unit}, the edge {edge}"
    if outline.until:
        yield f"    it ends with the first later {_types(outline.until)} ({outline.until.variable})"
        yield from _conditions(outline.until.parts)
    for number, alternative in enumerate(outline.alternatives, 1):
        yield f"  Alternative {number}:" if len(outline.alternatives) > 1 else "  Steps:"
        yield from _alternative(alternative, outline.anchored)


def _alternative(alternative: Alternative, anchored: bool) -> Iterator[str]:
    for index, stage in enumerate([*alternative.stages, None]):
        for negation in alternative.negations:
            if negation.before == index:
                yield f"       no {_types(negation.role)} ({negation.role.variable}) here"
                yield from _conditions(negation.role.parts)
        if stage is not None:
            yield from _stage(f"    {index + 1}. ", stage, anchored and index == 0)
    if alternative.final_parts:
        yield "       finally, on the whole candidate"
        yield from _conditions(alternative.final_parts)


def _stage(number: str, stage: Stage, opens: bool) -> Iterator[str]:
    policy = "the opener" if opens and stage.plain else stage.policy.upper()
    if stage.is_set:
        yield f"{number}{policy}, in any order:"
        for member in stage.members:
            yield f"       {_types(member)} ({member.variable})"
            yield from _conditions(member.parts)
        return
    (role,), times = stage.members, ""
    if stage.repeated:
        most = (
            " or more" if stage.most is None else f" to {stage.most}" * (stage.most > stage.least)
        )
        times = f", {stage.least}{most} events"
    yield f"{number}{_types(role)} ({role.variable}), {policy}{times}"
    yield from _conditions(role.parts)


def _range(lookback: Lookback) -> str:
    return f" {lookback.range.at}" if lookback.range else ""


def _rule(outline: RuleOutline) -> Iterator[str]:
    yield "  Windows:"
    yield "    each event that qualifies for step 1 is a terminator, and looks back"
    yield "  Steps:"
    for number, step in enumerate(outline.steps, 1):
        policy = step.policy if step.range else "the terminator"
        yield f"    {number}. {_types(step.role)} ({step.role.variable}), {policy}{_range(step)}"
        name = step.role.variable
        for bound in outline.parameters:
            if isinstance(bound, s.Attribute) and bound.variable == name:
                yield f"         its {bound.name.text} binds a parameter"
        yield from _conditions(step.role.parts)
        for negation in step.negations:
            yield f"         and no {_types(negation.role)}{_range(negation)}"
            yield from _conditions(negation.role.parts, 11)
    if outline.filters:
        yield "       finally, on the whole candidate"
        yield from _conditions(outline.filters)
