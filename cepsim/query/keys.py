"""Find attributes on which a query's conditions make all events of a window agree.

Rows are then grouped by them, just as for PARTITION BY, and the equalities need no test.
"""

from cepsim.query import syntax as s
from cepsim.query.outline import Alternative, Outline, PatternOutline, Role, RuleOutline, roles


def equated(part: s.Expression) -> tuple[s.Name, set[str]] | None:
    """The attribute and the two variables of `a.key = b.key`."""
    match part:
        case s.Operation(
            operator="=",
            operands=(s.Attribute(previous=False) as one, s.Attribute(previous=False) as other),
        ) if one.name == other.name and one.variable != other.variable:
            return one.name, {one.variable, other.variable}
    return None


def implied_keys(outline: Outline) -> list[s.Name]:
    equalities = (equated(part) for role in roles(outline) for part in role.parts)
    names = dict.fromkeys(equality[0] for equality in equalities if equality)
    if isinstance(outline, RuleOutline):
        terminator, *others = (lookback.role for lookback in outline.lookbacks())
        return [key for key in names if _chain(others, key, {terminator.variable})]
    window = outline.query.window
    # Other keys' events count towards these windows, so they cannot be set aside.
    if window.every or (outline.query.partition and isinstance(window.size, s.Count)):
        return []
    return [
        key
        for key in names
        if all(_agrees(alternative, outline, key) for alternative in outline.alternatives)
    ]


def _partners(role: Role, key: s.Name) -> set[str]:
    pairs = (equated(part) for part in role.parts)
    return {
        other
        for name, pair in filter(None, pairs)
        if name == key and role.variable in pair
        for other in pair - {role.variable}
    }


def _chain(chained: list[Role], key: s.Name, linked: set[str]) -> bool:
    """Whether each role's own conditions tie it to an earlier one."""
    for role in chained:
        if not _partners(role, key) & linked:
            return False
        linked.add(role.variable)
    return True


def _agrees(alternative: Alternative, outline: PatternOutline, key: s.Name) -> bool:
    stages = alternative.stages
    selecting = stages[1:] if outline.anchored and stages[0].plain else stages
    if any(stage.policy == "next" for stage in selecting):
        return False
    members = [member for stage in stages for member in stage.members]
    linked = {(outline.opener or members[0]).variable}
    if all(stage.policy == "each" for stage in selecting):
        # Only whole candidates count, so any path of equalities will do.
        pairs = [{role.variable, other} for role in members for other in _partners(role, key)]
        while reached := [pair for pair in pairs if len(pair & linked) == 1]:
            linked.update(*reached)
        if len(linked) == 1 and not stages[0].plain:
            return False
    elif outline.anchored and not stages[0].plain:
        return False
    else:
        for stage in selecting:
            linked |= {role.variable for role in stage.members if _partners(role, key) & linked}
    others = [negation.role for negation in alternative.negations]
    others += [outline.until] if outline.until else []
    return all(role.variable in linked for role in members) and _chain(others, key, linked)
