"""Streams made to fit a query.

A stream starts from a few *episodes*, each a series of events built to match. Then come extras:
repeats in a burst, near misses, negating and closing events, and noise, many of them placed on a
tie or on a window's edge. Last, arrival may be disordered.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from hypothesis import strategies as st

from cepsim.events.timebase import TimeBase, unit_ns
from cepsim.properties.features import STREAM_FEATURES
from cepsim.properties.strategies.choices import Choices
from cepsim.properties.strategies.domains import (
    EXTREMES,
    Domains,
    durations,
    time_unit_for,
)
from cepsim.query import syntax as s
from cepsim.query.outline import Outline, PatternOutline, Role, RuleOutline, mentions, roles
from cepsim.query.read import read_queries
from cepsim.reference.spec.selection import Bindings, reader
from cepsim.reference.spec.values import Event, holds

Row = dict[str, Any]

_MOST_EVENTS = 24
_MOST_WITH_SUBSETS = 11  # EACH over a repeat or a SET makes the candidates grow exponentially


class Stream(NamedTuple):
    events: list[Row]  # in arrival order
    slack: int | None
    time_unit: str | None


@st.composite
def streams(
    draw: st.DrawFn, query: str, features: frozenset[str] = frozenset(STREAM_FEATURES)
) -> Stream:
    """Streams for a query's text, each with a random part of the given features."""
    choices = Choices(draw, 16)
    queries = read_queries(query)
    chosen = choices.some_of(features & STREAM_FEATURES.keys())
    return StreamWriter(choices, queries, Domains(queries), chosen).write()


class _Episode(NamedTuple):
    query: Outline
    bound: Bindings
    rows: list[Row]


class StreamWriter:
    def __init__(
        self,
        choices: Choices,
        queries: Sequence[Outline],
        domains: Domains,
        features: frozenset[str],
    ) -> None:
        self.choices, self.queries, self.domains, self.features = (
            choices,
            queries,
            domains,
            features,
        )
        self.time_unit = time_unit_for(queries)
        self.time = TimeBase(unit_ns=(self.time_unit and unit_ns(self.time_unit)) or None)
        lengths = (self.time.ticks(d.amount, d.unit) for query in queries for d in durations(query))
        self.spans = [min(math.floor(length), 2**50) for length in lengths] or [6]
        named = (name for query in queries for role in roles(query) for name in role.types or ())
        self.types = list(dict.fromkeys([*named, "Other"]))

    def write(self, tiny: bool = False) -> Stream:
        choices = self.choices
        most = _MOST_WITH_SUBSETS if any(map(_has_subsets, self.queries)) else _MOST_EVENTS
        episodes: list[_Episode] = []
        rows: list[Row] = []
        for _ in range(choices.pick([1, 2] if tiny else [1, 2, 2, 3, 3, 4])):
            choices.fresh()
            start = self._near(choices.pick(rows)["ts"]) if rows else choices.pick([0, 1, 7, -5])
            episodes.append(self._episode(choices.pick(self.queries), start, rows))
            if len(episodes) > 1 and len(rows) + len(episodes[-1].rows) > (5 if tiny else most):
                episodes.pop()
                break
            rows += episodes[-1].rows
        for _ in range(
            min(choices.pick([0, 1] if tiny else [0, 1, 2, 3, 5, 8]), max(1, most - len(rows)))
        ):
            choices.fresh()
            rows.insert(choices.number(0, len(rows)), self._extra(choices.pick(episodes)))
        choices.fresh()
        if choices.chance(0.08):  # a match that is cut short, or no events at all
            rows = rows[: choices.number(0, len(rows))]
        rows.sort(key=lambda row: row["ts"])
        if "ties" not in self.features:
            rows = list({row["ts"]: row for row in reversed(rows)}.values())[::-1]
        return self._arrive(rows)

    def _near(self, ts: int) -> int:
        span = self.choices.pick(self.spans)
        offsets = [1, 0, 2, -1, span, -span, span + 1, -span - 1, span - 1, span // 2, 3 * span]
        return ts + self.choices.pick(offsets)

    def _episode(self, query: Outline, start: int, earlier: list[Row]) -> _Episode:
        choices, script = self.choices, self._script(query)
        left, times = min(self.spans[:1] if isinstance(query, PatternOutline) else self.spans), [0]
        for index in range(1, len(script)):
            spare = max(0, left - (len(script) - 1 - index))  # all of it puts an event on the edge
            gaps = [1, 1, 1, spare // 3, spare] + [0, 0] * ("ties" in self.features)
            times.append(
                times[-1]
                + (gap := max(min(choices.pick(gaps), spare), "ties" not in self.features))
            )
            left -= gap
        is_rule = isinstance(query, RuleOutline)
        # Episodes that start alike share their keys, so that their windows overlap.
        like = choices.pick(earlier) if earlier and choices.chance(0.6) else None
        episode = _Episode(query, {}, [])
        for role, offset in zip(script, times, strict=True):
            row = self._fitted(
                role, start + (times[-1] - offset if is_rule else offset), episode, like
            )
            episode.bound.setdefault(role.variable, []).append(_event(row, len(episode.rows)))
            episode.rows.append(row)
            like = None
        if is_rule:
            episode.rows.reverse()
        return episode

    def _script(self, query: Outline) -> list[Role]:
        """The roles of one match, in the order in which their conditions can be met."""
        if isinstance(query, RuleOutline):
            return [lookback.role for lookback in (*query.steps, *query.aggregates[:1])]
        script = [query.opener] if query.opener else []
        for stage in self.choices.pick(query.alternatives).stages:
            if stage.is_set:
                script += stage.members[:: self.choices.pick([1, -1])]
            else:
                more = stage.least != stage.most and self.choices.chance(0.4)
                script += stage.members * (stage.least + more)
        return script

    def _extra(self, episode: _Episode) -> Row:
        choices = self.choices
        model = choices.pick(episode.rows)
        ts, kind = self._near(model["ts"]), choices.pick(["burst", "role", "role", "miss", "noise"])
        if kind == "role":
            return self._fitted(choices.pick(roles(episode.query)), ts, episode)
        if kind == "noise":
            return self._fitted(Role("", None), ts, _Episode(episode.query, {}, []))
        row = model | {"ts": ts}
        if kind == "miss" and self.domains.names:
            name = choices.pick(self.domains.names)
            row[name] = self._value(name)
        return row

    def _value(self, name: str) -> Any:
        if "nulls" in self.features and self.choices.chance(0.1):
            return None
        extremes = EXTREMES.get(self.domains.kinds[name])
        if extremes and "extremes" in self.features and self.choices.chance(0.2):
            return self.choices.pick(extremes)
        return self.choices.pick(self.domains.values[name])

    def _fitted(self, role: Role, ts: int, episode: _Episode, like: Row | None = None) -> Row:
        """A drawn event, with attributes then changed one at a time until it qualifies."""
        row = {"ts": ts, "type": self.choices.pick(role.types or self.types)}
        row |= {name: like[name] if like else self._value(name) for name in self.domains.names}
        if episode.rows and isinstance(episode.query, PatternOutline):
            keys = (name.text for name in episode.query.query.partition)
            row |= {name: episode.rows[0][name] for name in keys if name in self.domains.kinds}
        held = episode.bound.get(role.variable, [])
        known = episode.bound.keys() | {role.variable}
        parts = [
            part
            for part in role.parts
            if all(
                x.variable in known and (held or not getattr(x, "previous", 0))
                for x in mentions(part)
            )
        ]

        def failing(row: Row) -> list[s.Expression]:
            read = reader(episode.bound | {role.variable: [*held, _event(row, len(episode.rows))]})
            return [part for part in parts if not holds(part, read, self.time)]

        failed = failing(row)
        for part in list(failed):
            for changed in self._changes(row, part, role, episode) if part in failed else ():
                if len(left := failing(changed)) < len(failed):
                    row, failed = changed, left
                    break
        return row

    def _changes(self, row: Row, part: s.Expression, role: Role, episode: _Episode) -> Any:
        leaves = [(leaf.variable, leaf.name.text) for leaf in mentions(part) if leaf.name]
        seen = [
            e.attributes[name]
            for variable, name in leaves
            for e in episode.bound.get(variable, ())[-1:]
        ]
        for name in dict.fromkeys(
            n for v, n in leaves if v == role.variable and n in self.domains.kinds
        ):
            kind = self.domains.kinds[name]
            values = [value for value in seen if type(value) is kind] + self.domains.values[name]
            if kind in (int, float):
                numbers = (value for value in seen if type(value) in (int, float))
                values += [near for value in numbers for near in self.domains.around(name, value)]
            yield from (row | {name: value} for value in values)

    def _arrive(self, rows: list[Row]) -> Stream:
        choices, features = self.choices, self.features
        if "ids" in features or "disorder" in features:
            first, step = choices.pick(
                [(0, 1), (100, 3), (-4, 1)] if "ids" in features else [(0, 1)]
            )
            # Ids restart from a lower number now and then, so they say nothing of stream order.
            turn = choices.number(0, len(rows)) if "ids" in features else 0
            ids = (first + step * ((index + turn) % len(rows)) for index in range(len(rows)))
            rows = [{"id": id} | row for id, row in zip(ids, rows, strict=True)]
        if "disorder" in features:
            delays = [0, 0, 0, 0.5, 1.5, 2.5, self.spans[0] + 0.5, 3 * self.spans[0]]
            rows = sorted(rows, key=lambda row: row["ts"] + choices.pick(delays))
        clock, needed = -math.inf, 0
        for row in rows:
            clock = max(clock, row["ts"])
            needed = max(needed, int(clock - row["ts"]))
            row.update({"arrival": clock} if self.domains.reads_arrival else {})
        slacks = [needed, needed, needed + 2, max(0, needed - 1), needed // 2]
        return Stream(rows, choices.pick(slacks) if "slack" in features else None, self.time_unit)


def _event(row: Row, index: int) -> Event:
    return Event(index, row["ts"], row | {"id": index, "arrival": row["ts"]})


def _has_subsets(query: Outline) -> bool:
    alternatives = query.alternatives if isinstance(query, PatternOutline) else []
    return any(x.policy == "each" and not x.plain for each in alternatives for x in each.stages)
