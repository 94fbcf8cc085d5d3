"""Streams made to fit a query.

A stream starts from a few *episodes*, each a series of events built to match. Then come extras:
repeats in a burst, near misses, negating and closing events, and noise, many of them placed on a
tie or on a window's edge. Last, arrival may be disordered.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hypothesis import strategies as st

from cepsim.events.arrival_models import Model
from cepsim.events.disorder import disordered
from cepsim.events.read import read_events
from cepsim.events.timebase import TimeBase, unit_ns
from cepsim.properties.features import STREAM_FEATURES
from cepsim.properties.strategies.choices import Choices
from cepsim.properties.strategies.domains import (
    Domains,
    durations,
    time_unit_for,
)
from cepsim.properties.strategies.fitting import Episode, Fitter, Row
from cepsim.query.outline import Lookback, Outline, PatternOutline, Role, RuleOutline, roles
from cepsim.query.read import read_queries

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


class StreamWriter:
    def __init__(
        self,
        choices: Choices,
        queries: Sequence[Outline],
        domains: Domains,
        features: frozenset[str],
        model: Model | None = None,
    ) -> None:
        """With a disorder model, that alone decides the order of arrival."""
        self.choices, self.features, self.model = choices, features, model
        self.queries, self.domains = queries, domains
        self.time_unit = time_unit_for(queries)
        if model and not self.time_unit:
            self.time_unit = min(model.units(), key=unit_ns, default=None)
        time = TimeBase(unit_ns=unit_ns(self.time_unit) if self.time_unit else None)
        lengths = (time.ticks(d.amount, d.unit) for query in queries for d in durations(query))
        self.spans = [min(math.floor(length), 2**50) for length in lengths] or [6]
        named = (name for query in queries for role in roles(query) for name in role.types or ())
        types = list(dict.fromkeys([*named, "Other"]))
        self.fitter = Fitter(choices, domains, features, types, time)

    def write(self, tiny: bool = False, moments: Sequence[int] = ()) -> Stream:
        """It starts near one of the `moments`, if there are any."""
        choices = self.choices
        most = _MOST_WITH_SUBSETS if any(map(_has_subsets, self.queries)) else _MOST_EVENTS
        episodes: list[Episode] = []
        rows: list[Row] = []
        for _ in range(choices.pick([1, 2] if tiny else [1, 2, 2, 3, 3, 4])):
            choices.fresh()
            start = self._near(choices.pick(rows)["ts"]) if rows else choices.pick([0, 1, 7, -5])
            start += choices.pick(moments) if moments and not rows else 0
            episodes.append(self._episode(choices.pick(self.queries), start, rows))
            if len(episodes) > 1 and len(rows) + len(episodes[-1].rows) > (5 if tiny else most):
                episodes.pop()
                break
            rows += episodes[-1].rows
        extras = choices.pick([0, 1] if tiny else [0, 1, 2, 3, 5, 8])
        for _ in range(min(extras, max(1, most - len(rows)))):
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

    def _offsets(self, count: int, span: int) -> list[int]:
        """Rising times from 0 that stay within a span, where the count allows."""
        may_tie, offsets = "ties" in self.features, [0]
        for still_to_come in reversed(range(count - 1)):
            spare = max(0, span - offsets[-1] - still_to_come)  # all of it reaches the edge
            gap = self.choices.pick([1, 1, 1, spare // 3, spare] + [0, 0] * may_tie)
            offsets.append(offsets[-1] + max(min(gap, spare), 0 if may_tie else 1))
        return offsets

    def _episode(self, query: Outline, start: int, earlier: list[Row]) -> Episode:
        choices, script = self.choices, self._script(query)
        is_rule = isinstance(query, RuleOutline)
        offsets = self._offsets(len(script), min(self.spans) if is_rule else self.spans[0])
        # Episodes that start alike share their keys, so that their windows overlap.
        like = choices.pick(earlier) if earlier and choices.chance(0.6) else None
        episode = Episode(query, {}, [])
        for role, offset in zip(script, offsets, strict=True):
            ts = start + (offsets[-1] - offset if is_rule else offset)
            episode.add(role.variable, self.fitter.event(role, ts, episode, like))
            like = None
        if is_rule:
            episode.rows.reverse()
        return episode

    def _script(self, query: Outline) -> list[Role]:
        """The roles of one match, in the order in which their conditions can be met."""
        if isinstance(query, RuleOutline):
            totalled = [self.choices.pick(query.aggregates)] if query.aggregates else []
            if totalled and self._is_float_sum(totalled[0]):  # its order shows from three on
                totalled *= self.choices.pick([1, 3, 4, 4])
            return [lookback.role for lookback in (*query.steps, *totalled)]
        script = [query.opener] if query.opener else []
        for stage in self.choices.pick(query.alternatives).stages:
            if stage.is_set:
                script += stage.members[:: self.choices.pick([1, -1])]
            else:
                more = stage.least != stage.most and self.choices.chance(0.4)
                script += stage.members * (stage.least + more)
        return script

    def _is_float_sum(self, aggregate: Lookback) -> bool:
        name = aggregate.attribute.text if aggregate.attribute else ""
        return aggregate.function in ("sum", "avg") and self.domains.kinds.get(name) is float

    def _extra(self, episode: Episode) -> Row:
        choices = self.choices
        model = choices.pick(episode.rows)
        ts, kind = self._near(model["ts"]), choices.pick(["burst", "role", "role", "miss", "noise"])
        if kind == "role":
            return self.fitter.event(choices.pick(roles(episode.query)), ts, episode)
        if kind == "noise":
            return self.fitter.event(Role("", None), ts, Episode(episode.query, {}, []))
        row = model | {"ts": ts}
        if kind == "miss" and self.domains.names:
            name = choices.pick(self.domains.names)
            row[name] = self.fitter.value(name)
        return row

    def _arrive(self, rows: list[Row]) -> Stream:
        choices, features = self.choices, self.features
        if "ids" in features or "disorder" in features or self.model:
            first, step = choices.pick(
                [(0, 1), (100, 3), (-4, 1)] if "ids" in features else [(0, 1)]
            )
            # Ids restart from a lower number now and then, so they say nothing of stream order.
            turn = choices.number(0, len(rows)) if "ids" in features else 0
            ids = (first + step * ((index + turn) % len(rows)) for index in range(len(rows)))
            rows = [{"id": id} | row for id, row in zip(ids, rows, strict=True)]
        if self.model:
            rows = self._as_modelled(rows, self.model)
        elif "disorder" in features:
            delays = [0, 0, 0, 0.5, 1.5, 2.5, self.spans[0] + 0.5, 3 * self.spans[0]]
            rows = sorted(rows, key=lambda row: row["ts"] + choices.pick(delays))
        clock, needed = -math.inf, 0
        for row in rows:
            clock = max(clock, row["ts"])
            needed = max(needed, int(clock - row["ts"]))
            row.update({"arrival": clock} if self.domains.reads_arrival else {})
        slacks = [needed, needed, needed + 2, max(0, needed - 1), needed // 2]
        return Stream(rows, choices.pick(slacks) if "slack" in features else None, self.time_unit)

    def _as_modelled(self, rows: list[Row], model: Model) -> list[Row]:
        if not rows:
            return rows
        rows.sort(key=lambda row: (row["ts"], row["id"]))
        for name in set(model.attributes()) - rows[0].keys():
            rows = [row | {name: self.choices.number(0, 2)} for row in rows]
        events = read_events(rows, time_unit=self.time_unit, attributes=model.attributes())
        arrivals = disordered(events, model, self.choices.number(0, 65_535)).arrivals()
        return [rows[position] for position in arrivals]


def _has_subsets(query: Outline) -> bool:
    alternatives = query.alternatives if isinstance(query, PatternOutline) else []
    return any(x.policy == "each" and not x.plain for each in alternatives for x in each.stages)
