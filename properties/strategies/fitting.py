"""Draw one event so that it qualifies for a role."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cepsim.events.timebase import TimeBase
from cepsim.properties.strategies.choices import Choices
from cepsim.properties.strategies.domains import EXTREMES, Domains
from cepsim.query import syntax as s
from cepsim.query.outline import Outline, PatternOutline, Role, mentions
from cepsim.reference.spec.selection import Bindings, reader
from cepsim.reference.spec.values import Event, holds

Row = dict[str, Any]


class Episode(NamedTuple):
    """A series of events that is being built to match a query."""

    query: Outline
    bound: Bindings
    rows: list[Row]

    def with_row(self, variable: str, row: Row) -> Bindings:
        index = len(self.rows)
        event = Event(index, row["ts"], row | {"id": index, "arrival": row["ts"]})
        return self.bound | {variable: [*self.bound.get(variable, []), event]}

    def add(self, variable: str, row: Row) -> None:
        self.bound.update(self.with_row(variable, row))
        self.rows.append(row)

    def can_judge(self, part: s.Expression, variable: str) -> bool:
        """Whether all that a part reads is there once the variable takes one more event."""
        return all(
            leaf.variable in self.bound
            or (leaf.variable == variable and not getattr(leaf, "previous", False))
            for leaf in mentions(part)
        )


class Fitter(NamedTuple):
    choices: Choices
    domains: Domains
    features: frozenset[str]
    types: list[str]
    time: TimeBase

    def value(self, name: str) -> Any:
        if "nulls" in self.features and self.choices.chance(0.1):
            return None
        extremes = EXTREMES.get(self.domains.kinds[name])
        if extremes and "extremes" in self.features and self.choices.chance(0.2):
            return self.choices.pick(extremes)
        return self.choices.pick(self.domains.values[name])

    def event(self, role: Role, ts: int, episode: Episode, like: Row | None = None) -> Row:
        """A drawn event, with attributes then changed one at a time until it qualifies."""
        row = {"ts": ts, "type": self.choices.pick(role.types or self.types)}
        row |= {name: like[name] if like else self.value(name) for name in self.domains.names}
        if episode.rows and isinstance(episode.query, PatternOutline):
            keys = (name.text for name in episode.query.query.partition)
            row |= {name: episode.rows[0][name] for name in keys if name in self.domains.kinds}
        parts = [part for part in role.parts if episode.can_judge(part, role.variable)]

        def failing(row: Row) -> list[s.Expression]:
            read = reader(episode.with_row(role.variable, row))
            return [part for part in parts if not holds(part, read, self.time)]

        failed = failing(row)
        for part in list(failed):
            for changed in self._changes(row, part, role, episode) if part in failed else ():
                if len(left := failing(changed)) < len(failed):
                    row, failed = changed, left
                    break
        return row

    def _changes(self, row: Row, part: s.Expression, role: Role, episode: Episode) -> Iterator[Row]:
        """The row with one attribute set to a value near what the part compares it with."""
        leaves = [(leaf.variable, leaf.name.text) for leaf in mentions(part) if leaf.name]
        seen = [
            episode.bound[variable][-1].attributes[name]
            for variable, name in leaves
            if variable in episode.bound
        ]
        own = dict.fromkeys(name for variable, name in leaves if variable == role.variable)
        for name in (name for name in own if name in self.domains.kinds):
            kind = self.domains.kinds[name]
            values = [value for value in seen if type(value) is kind] + self.domains.values[name]
            if kind in (int, float):
                numbers = (value for value in seen if type(value) in (int, float))
                values += [near for value in numbers for near in self.domains.around(name, value)]
            yield from (row | {name: value} for value in values)
