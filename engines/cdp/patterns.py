"""Read a PATTERN query backwards, as a rule whose terminator is its last step."""

from cepsim.query import syntax as s
from cepsim.query.keys import implied_keys
from cepsim.query.outline import Lookback, Outline, PatternOutline, Role, RuleOutline, mentions


def refusal(query: Outline) -> str | None:
    if isinstance(query, RuleOutline):
        return None
    window, (sequence, *others) = query.query.window, query.alternatives
    if not query.anchored:
        return "its windows open by FROM, and columns are searched back from a match's last event"
    if others or not all(stage.plain for stage in sequence.stages):
        return "it has OR, SET or a repeat, and a column gives one event to a sequence"
    if any(stage.policy != "each" for stage in sequence.stages[1:]):
        return "FIRST and NEXT choose from a match's first event on, and columns are searched back"
    if query.consumed:
        return "it consumes in the order that windows open, and terminators come in another"
    if window.size is None or (query.query.partition and isinstance(window.size, s.Count)):
        return "nothing bounds how far behind a match's last event its window opened"
    if query.until and ends_in_negation(query):
        return "UNTIL would move the end of its last negation's range"
    return None


def ends_in_negation(query: Outline) -> bool:
    if isinstance(query, RuleOutline):
        return False
    sequence = query.alternatives[0]
    return any(negation.before == len(sequence.stages) for negation in sequence.negations)


def as_rule(query: PatternOutline) -> RuleOutline:
    """Steps get no range here, and neither does a negation that reaches to the window's end."""
    sequence, at = query.alternatives[0], query.query.window.at
    roles = [stage.members[0] for stage in sequence.stages]
    names = [role.variable for role in roles]
    keys = list(dict.fromkeys([*query.query.partition, *implied_keys(query)]))

    def earliest(parts: list[s.Expression], latest: int) -> int:
        """Going back, all that they mention is bound once the earliest of it is."""
        named = {leaf.variable for part in parts for leaf in mentions(part)}
        return min(index for index, name in enumerate(names) if name in named or index == latest)

    def keyed(role: Role, parts: list[s.Expression]) -> Role:
        tied = keys
        if role.variable == names[-1]:  # alone, it is tied to itself: a null is in no partition
            tied = list(query.query.partition) * (len(names) == 1)
        pairs = (tuple(s.Attribute(at, v, key) for v in (role.variable, names[-1])) for key in tied)
        same = [s.Operation(at, "=", pair) for pair in pairs]
        return Role(role.variable, role.types, [*same, *parts])

    steps = [Lookback(keyed(role, []), None) for role in roles]
    for index, role in enumerate(roles):
        for part in role.parts:
            steps[earliest([part], index)].role.parts.append(part)
    gaps = [(each.role, each.before - 1, each.before) for each in sequence.negations]
    # An UNTIL event between the ends would have closed the window.
    gaps += [(query.until, 0, len(names) - 1)] if query.until else []
    for role, after, before in gaps:
        ends = [s.Name(at, name) for name in (names[after], *names[before : before + 1])]
        between = s.Between(at, *ends) if before < len(names) else None
        owner = steps[earliest(role.parts, after) if between else 0]
        owner.negations.append(Lookback(keyed(role, role.parts), between))
    rule = s.Rule(at, query.query.name, (), (), (), ())
    return RuleOutline(rule, names[::-1], steps[::-1], [], [], [], set(), query.outputs)
