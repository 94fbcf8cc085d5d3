"""PATTERN queries: the candidates of one plain sequence in one window."""

from collections.abc import Iterator
from itertools import chain, product
from typing import Any, NamedTuple

from cepsim.query import syntax as s
from cepsim.reference.spec.values import Event, Reader, Time, aggregate, holds

Bindings = dict[str, list[Event]]


class Stage(NamedTuple):
    """A positive step. Only a SET has several members."""

    members: tuple[s.Step, ...]
    policy: str
    least: int
    most: int | None


def flatten(pattern: s.Pattern) -> list[list[s.Step | s.Set]]:
    if isinstance(pattern, s.Or):
        return [sequence for item in pattern.items for sequence in flatten(item)]
    if isinstance(pattern, s.Seq):
        return [list(chain(*choice)) for choice in product(*map(flatten, pattern.items))]
    return [[pattern]]


def variables_of(pattern: s.Pattern) -> Iterator[str]:
    if isinstance(pattern, s.Step):
        yield pattern.variable
    else:
        for item in pattern.members if isinstance(pattern, s.Set) else pattern.items:
            yield from variables_of(item)


def reader(bound: Bindings) -> Reader:
    """`b.x` reads b's latest event. A variable that is not bound reads as null."""

    def read(leaf: s.Attribute | s.Aggregate) -> Any:
        if leaf.variable not in bound:
            return None
        if isinstance(leaf, s.Aggregate):
            return aggregate(leaf.function, bound[leaf.variable], leaf.name)
        return bound[leaf.variable][-2 if leaf.previous else -1].attributes[leaf.name.text]

    return read


def _mentions(part: s.Expression) -> list[s.Attribute | s.Aggregate]:
    return [leaf for leaf in s.leaves(part) if isinstance(leaf, s.Attribute | s.Aggregate)]


class Sequence:
    def __init__(
        self,
        items: list[s.Step | s.Set],
        parts: list[s.Expression],
        query: s.PatternQuery,
        time: Time,
    ) -> None:
        self.time = time
        self.anchored = not (query.window.opener or query.window.every)
        self.stages: list[Stage] = []
        self.negations: list[tuple[s.Step, int]] = []  # with the index of the stage after it
        for item in items:
            policy = item.policy or query.select
            if isinstance(item, s.Set):
                self.stages.append(
                    Stage(item.members, policy, len(item.members), len(item.members))
                )
            elif item.negated:
                self.negations.append((item, len(self.stages)))
            else:
                self.stages.append(Stage((item,), policy, item.least, item.most))
        index = {m.variable: i for i, stage in enumerate(self.stages) for m in stage.members}
        negated = {step.variable for step, _ in self.negations}
        opener = query.window.opener.variable if query.window.opener else None
        # Parts by owner: a negated variable, a stage's index, or one past the last stage.
        self.parts: dict[str | int, list[s.Expression]] = {}
        for part in parts:
            leaves = [leaf for leaf in _mentions(part) if leaf.variable != opener]
            names = {leaf.variable for leaf in leaves}
            if names and names <= index.keys() | negated:
                stages = (index[x.variable] + isinstance(x, s.Aggregate) for x in leaves)
                owner = min(names & negated) if names & negated else max(stages)
                self.parts.setdefault(owner, []).append(part)

    def opens_at(self, event: Event) -> bool:
        return bool(self._takers(0, event, {}))

    def candidates(self, visible: list[Event], context: Bindings) -> Iterator[Bindings]:
        for bound in self._complete(0, visible, context):
            final = self.parts.get(len(self.stages), [])
            if all(self._true(part, bound) for part in final) and not self._negated(bound, visible):
                yield {name: events for name, events in bound.items() if name not in context}

    def _true(self, part: s.Expression, bound: Bindings, own: str = "") -> bool:
        """Outside its own parts, `b.x` must hold for every event of b."""
        bare = {x.variable for x in _mentions(part) if isinstance(x, s.Attribute)} - {own}
        choices = product(*([(name, [event]) for event in bound[name]] for name in bare))
        return all(holds(part, reader(bound | dict(choice)), self.time) for choice in choices)

    def _qualifies(self, step: s.Step, owner: str | int, event: Event, bound: Bindings) -> bool:
        if step.types is not None and event.attributes["type"] not in step.types:
            return False
        is_first = step.variable not in bound
        bound = bound | {step.variable: [*bound.get(step.variable, []), event]}
        return all(
            self._true(part, bound, step.variable)
            for part in self.parts.get(owner, [])
            if all(leaf.variable in bound for leaf in _mentions(part))
            and not (is_first and any(getattr(x, "previous", False) for x in _mentions(part)))
        )

    def _takers(self, index: int, event: Event, bound: Bindings) -> list[Bindings]:
        """The bindings after each free member of a stage that the event qualifies for takes it."""
        return [
            bound | {member.variable: [*bound.get(member.variable, []), event]}
            for member in self.stages[index].members
            if (member.repeated or member.variable not in bound)
            and self._qualifies(member, index, event, bound)
        ]

    def _complete(self, index: int, events: list[Event], bound: Bindings) -> Iterator[Bindings]:
        """Every way to select the stages from `index` on among `events`."""
        if index == len(self.stages):
            yield bound
            return
        select = self._each if self.stages[index].policy == "each" else self._walk
        for selected, rest in select(index, events, bound, 0):
            yield from self._complete(index + 1, rest, selected)

    def _each(
        self, index: int, events: list[Event], bound: Bindings, count: int
    ) -> Iterator[tuple[Bindings, list[Event]]]:
        stage = self.stages[index]
        if count >= stage.least:
            yield bound, events
        if count != stage.most:
            opening = self.anchored and index == count == 0
            for i, event in enumerate(events[:1] if opening else events):
                for taken in self._takers(index, event, bound):
                    yield from self._each(index, events[i + 1 :], taken, count + 1)

    def _walk(
        self, index: int, events: list[Event], bound: Bindings, count: int
    ) -> Iterator[tuple[Bindings, list[Event]]]:
        """FIRST and NEXT. One event is a run of one, and a SET a run as long as its members."""
        stage, after = self.stages[index], 0
        for i, event in enumerate(events):
            may_end = count >= stage.least and index + 1 < len(self.stages)
            if count == stage.most or (may_end and self._takers(index + 1, event, bound)):
                break
            if takers := self._takers(index, event, bound):
                bound, count, after = takers[0], count + 1, i + 1
            elif stage.policy == "next" or (self.anchored and index == i == 0):
                break
        if count >= stage.least:
            yield bound, events[after:]

    def _negated(self, bound: Bindings, visible: list[Event]) -> bool:
        held = [
            [e.position for m in stage.members for e in bound[m.variable]] for stage in self.stages
        ]
        return any(
            (after == 0 or event.position > max(held[after - 1]))
            and (after == len(held) or event.position < min(held[after]))
            and self._qualifies(step, step.variable, event, bound)
            for step, after in self.negations
            for event in visible
        )
