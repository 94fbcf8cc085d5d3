"""A query's outline: how it is read, before any events are known.

Patterns are flattened into alternatives, and every condition sits with the step it belongs to.
Engines decide from the outline whether they can run a query.
"""

from dataclasses import dataclass, field

from cepsim.query import syntax as s


@dataclass(eq=False)
class Role:
    """Something that an event can qualify for: a step, a negation, an opener, an aggregate."""

    variable: str
    types: tuple[str, ...] | None
    parts: list[s.Expression] = field(default_factory=list)


@dataclass(eq=False)
class Stage:
    """A positive step of a sequence: one variable, or the members of a SET."""

    members: list[Role]
    policy: str
    least: int = 1
    most: int | None = 1
    repeated: bool = False
    is_set: bool = False

    @property
    def plain(self) -> bool:
        return not (self.repeated or self.is_set)


@dataclass(eq=False)
class Negation:
    role: Role
    before: int  # the stage that follows it; one past the last for a trailing negation


@dataclass(eq=False)
class Alternative:
    stages: list[Stage]
    negations: list[Negation]
    final_parts: list[s.Expression] = field(default_factory=list)

    def stage_of(self) -> dict[str, int]:
        return {
            member.variable: index
            for index, stage in enumerate(self.stages)
            for member in stage.members
        }


@dataclass(eq=False)
class PatternOutline:
    query: s.PatternQuery
    variables: list[str]  # the positive ones, in order of declaration
    repeated: set[str]
    alternatives: list[Alternative]
    opener: Role | None
    until: Role | None
    consumed: set[str]
    outputs: tuple[s.Output, ...]

    @property
    def anchored(self) -> bool:
        return self.opener is None and self.query.window.every is None


@dataclass(eq=False)
class Lookback:
    """A rule's step, negation or aggregate, with its parameters replaced by what they name."""

    role: Role
    range: s.Within | s.Between | None  # None for the terminator
    policy: str = "each"
    negations: list["Lookback"] = field(default_factory=list)
    function: str = ""
    attribute: s.Name | None = None


@dataclass(eq=False)
class RuleOutline:
    query: s.Rule
    variables: list[str]
    steps: list[Lookback]
    aggregates: list[Lookback]  # in expressions, each is an Aggregate of its role's variable
    filters: list[s.Expression]
    parameters: list[s.Attribute | s.Aggregate]
    consumed: set[str]
    outputs: tuple[s.Output, ...]
    repeated: frozenset[str] = frozenset()

    def lookbacks(self) -> list[Lookback]:
        negations = [negation for step in self.steps for negation in step.negations]
        return [*self.steps, *negations, *self.aggregates]


Outline = PatternOutline | RuleOutline


def roles(outline: Outline) -> list[Role]:
    if isinstance(outline, RuleOutline):
        return [lookback.role for lookback in outline.lookbacks()]
    found = [role for role in (outline.opener, outline.until) if role]
    for alternative in outline.alternatives:
        found += [member for stage in alternative.stages for member in stage.members]
        found += [negation.role for negation in alternative.negations]
    return found


def conditions(outline: Outline) -> list[s.Expression]:
    found = [part for role in roles(outline) for part in role.parts]
    if isinstance(outline, RuleOutline):
        return found + outline.filters
    return found + [part for each in outline.alternatives for part in each.final_parts]


def attributes(outline: Outline) -> list[s.Name]:
    """Every mention of an attribute, in the order of the text."""
    expressions = conditions(outline) + [output.value for output in outline.outputs]
    if isinstance(outline, RuleOutline):
        expressions += outline.parameters
        names = []
    else:
        names = list(outline.query.partition)
    names += [leaf.name for part in expressions for leaf in mentions(part) if leaf.name]
    return sorted(names, key=lambda name: name.at.start)


def mentions(expression: s.Expression) -> list[s.Attribute | s.Aggregate]:
    return [leaf for leaf in s.leaves(expression) if isinstance(leaf, s.Attribute | s.Aggregate)]


def check_unique(names: list[s.Name], what: str) -> None:
    seen = set()
    for name in names:
        if name.text in seen:
            raise name.at.error(f"There is already {what} called '{name.text}'. Rename one.")
        seen.add(name.text)
