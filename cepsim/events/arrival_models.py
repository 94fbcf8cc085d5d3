"""Disorder models. Each says when every event arrives, and changes nothing else about it."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events.kinds import Floats, Ints, Kind
from cepsim.events.order import stable_order
from cepsim.events.table import EventTable
from cepsim.events.timebase import MAX_TICKS, TimeBase, parse_duration
from cepsim.options import Options

_LONGEST = 2**59  # ticks; a time plus four such durations fits in 64 bits


class Span:
    """A duration as it was written. Its length in ticks depends on the stream."""

    def __init__(self, given: Any, signed: bool = False) -> None:
        is_negative = signed and str(given).strip().startswith("-")
        amount, self.unit = parse_duration(str(given).strip()[1:] if is_negative else given)
        self._amount = -amount if is_negative else amount

    def ticks(self, time: TimeBase) -> float:
        ticks = time.ticks(self._amount, self.unit)
        if abs(ticks) > _LONGEST:
            raise CepsimError("A duration is too long: the limit is 2^59 ticks.")
        return float(ticks)


class PerSource:
    """Durations that are dealt to the sources in turn: `2s`, `1s/5s`, or a range `1s..5s`."""

    def __init__(self, given: Any, signed: bool = False) -> None:
        items = given.split("/") if isinstance(given, str) else given
        self.ranges = [
            [Span(end, signed) for end in (x.split("..", 1) if isinstance(x, str) else [x])]
            for x in (items if isinstance(items, list | tuple) and items else [items])
        ]

    def ticks(self, time: TimeBase, sources: int, random: np.random.Generator) -> Ints:
        ends = np.array([[ends[0].ticks(time), ends[-1].ticks(time)] for ends in self.ranges])
        low, high = ends[np.arange(sources) % len(ends)].T
        return _whole(low + random.random(sources) * (high - low))


def _parsed_as(kind: type, signed: bool = False) -> AfterValidator:
    return AfterValidator(lambda given: None if given is None else kind(given, signed))


Duration = Annotated[Any, _parsed_as(Span)]
Durations = Annotated[Any, _parsed_as(PerSource)]
SignedDurations = Annotated[Any, _parsed_as(PerSource, signed=True)]


def _whole(ticks: Floats) -> Ints:
    return np.rint(np.minimum(ticks, _LONGEST)).astype(np.int64)


class Model(Options):
    """Its fields are its options, and its docstring's first line describes it."""

    name: ClassVar[str]

    def attributes(self) -> list[str]:
        """The columns that it reads."""
        return []

    def units(self) -> list[str]:
        """The units of time that its durations name."""
        values = [getattr(self, field) for field in type(self).model_fields]
        spans = [value for value in values if isinstance(value, Span)]
        spans += [s for x in values if isinstance(x, PerSource) for ends in x.ranges for s in ends]
        return [span.unit for span in spans if span.unit]

    def applied(self, events: EventTable, seed: int) -> EventTable:
        raise NotImplementedError


class Trace(Model):
    """The file's own `arrival` column. Without a model it is used if it is there."""

    name = "trace"

    def applied(self, events: EventTable, seed: int) -> EventTable:
        if events.arrival_ticks is None:
            raise CepsimError(
                "The events have no arrival column. Name one with --arrival (arrival= in Python)."
            )
        return events


class Ordered(Model):
    """Every event arrives at its `ts`, in stream order."""

    name = "none"

    def applied(self, events: EventTable, seed: int) -> EventTable:
        return replace(events, arrival_order=None, arrival_ticks=None)


class _Random(Model):
    seed: int | None = Field(None, ge=0, description="fixes the draws; by default, the run's seed")

    def applied(self, events: EventTable, seed: int) -> EventTable:
        # A generator that had the same seed must not make the same draws.
        chosen = seed % 2**64 if self.seed is None else self.seed
        random = np.random.default_rng(np.random.SeedSequence(chosen, spawn_key=[2**31]))
        ticks = np.clip(self.arrival_ticks(events, random), -MAX_TICKS, MAX_TICKS)
        return replace(events, arrival_order=stable_order(ticks), arrival_ticks=ticks)

    def arrival_ticks(self, events: EventTable, random: np.random.Generator) -> Ints:
        """By position."""
        raise NotImplementedError


class _Delayed(_Random):
    share: float = Field(1, ge=0, le=1, description="of the events are delayed, from 0 to 1")

    def arrival_ticks(self, events: EventTable, random: np.random.Generator) -> Ints:
        # Every event draws a delay, so that a larger share only adds to those of a smaller one.
        is_delayed = random.random(len(events)) < self.share
        return events.ticks + _whole(self.delays(events.time, len(events), random)) * is_delayed

    def delays(self, time: TimeBase, count: int, random: np.random.Generator) -> Floats:
        raise NotImplementedError


class Uniform(_Delayed):
    """A share of the events is delayed by a time drawn uniformly."""

    name = "uniform"

    min: Duration = Field(0, validate_default=True, description="the shortest delay")
    max: Duration = Field(description="the longest delay")

    def delays(self, time: TimeBase, count: int, random: np.random.Generator) -> Floats:
        if self.min.ticks(time) > self.max.ticks(time):
            raise CepsimError("min is above max.")
        return random.uniform(self.min.ticks(time), self.max.ticks(time), count)


class _Tailed(_Delayed):
    mean: Duration = Field(description="the mean delay, before any are cut to max")
    max: Duration = Field(None, description="longer delays are cut to this")

    def delays(self, time: TimeBase, count: int, random: np.random.Generator) -> Floats:
        longest = _LONGEST if self.max is None else self.max.ticks(time)
        return np.minimum(self.mean.ticks(time) * self.unit_delays(count, random), longest)

    def unit_delays(self, count: int, random: np.random.Generator) -> Floats:
        """Draws with a mean of 1."""
        raise NotImplementedError


class Exponential(_Tailed):
    """A share of the events is delayed by an exponential time."""

    name = "exponential"

    def unit_delays(self, count: int, random: np.random.Generator) -> Floats:
        return random.standard_exponential(count)


class Pareto(_Tailed):
    """A share of the events is delayed by a heavy-tailed time (Pareto type II)."""

    name = "pareto"

    shape: float = Field(1.5, gt=1, le=1e6, description="the nearer to 1, the heavier the tail")

    def unit_delays(self, count: int, random: np.random.Generator) -> Floats:
        return random.pareto(self.shape, count) * (self.shape - 1)


def _per_source(description: str) -> Any:
    return Field(0, validate_default=True, description=description)


class Sources(_Random):
    """Several sources, each with its own clock and a link that keeps order."""

    name = "sources"

    count: int | None = Field(
        None, ge=1, le=10**6, description="default: one for each value of `by`, or each in a list"
    )
    by: str | None = Field(None, description="the column that names the source; default: at random")
    latency: Durations = _per_source("a link's delay")
    jitter: Durations = _per_source("the most that is added to it, drawn for each event")
    skew: SignedDurations = _per_source("how far a source's clock is ahead; below 0, behind")
    outage: Durations = _per_source("how long a link is down; its events then come in a burst")
    outage_every: Durations = Field(None, description="it is down once in each such period")

    @model_validator(mode="after")
    def _outages_are_described(self) -> "Sources":
        if ("outage" in self.model_fields_set) != (self.outage_every is not None):
            raise ValueError("outage and outage_every go together")
        return self

    def attributes(self) -> list[str]:
        return [self.by] if self.by else []

    def arrival_ticks(self, events: EventTable, random: np.random.Generator) -> Ints:
        source, count = self._source_of_each(events, random)
        order = np.argsort(source, kind="stable")
        source = source[order]
        latency, jitter, skew, outage = (
            each.ticks(events.time, count, random)[source]
            for each in (self.latency, self.jitter, self.skew, self.outage)
        )
        sent = events.ticks[order] - skew  # `ts` is what the source's own clock showed
        if self.outage_every:
            period = self.outage_every.ticks(events.time, count, random)
            phase = _whole(random.random(count) * period)
            sent = _after_outages(sent, source, outage, period[source], phase[source], random)
        arrivals = np.empty_like(sent)
        delivered = sent + latency + _whole(random.random(len(sent)) * jitter)
        arrivals[order] = _without_overtaking(delivered, source)
        return arrivals

    def _source_of_each(self, events: EventTable, random: np.random.Generator) -> tuple[Ints, int]:
        if not self.by or len(events) == 0:
            lists = (self.latency, self.jitter, self.skew, self.outage, self.outage_every)
            count = self.count or max(2, *(len(each.ranges) for each in lists if each))
            return random.integers(count, size=len(events)), count
        if self.by not in events.columns:
            hint = events.unusable.get(self.by) or did_you_mean(
                self.by, [*events.names, *events.unusable], "columns"
            )
            raise CepsimError(f"Cannot tell the sources by '{self.by}'. {hint}")
        if events.columns[self.by].kind is Kind.LIST:
            raise CepsimError(f"Cannot tell the sources by '{self.by}': it holds lists.")
        values, ranks = np.unique(events.cells[events.columns[self.by].slot], return_inverse=True)
        count = self.count or len(values)
        return ranks % count, count


def _after_outages(
    sent: Ints, source: Ints, outage: Ints, period: Ints, phase: Ints, random: np.random.Generator
) -> Ints:
    """Each period has one outage, at a random time. Only the periods with events are drawn."""
    if np.any(outage >= period):
        raise CepsimError("An outage must be shorter than outage_every.")
    number, into = np.divmod(sent + phase, period)
    is_new = np.ones(len(sent), bool)
    is_new[1:] = (number[1:] != number[:-1]) | (source[1:] != source[:-1])
    draws = random.random(np.count_nonzero(is_new))[np.cumsum(is_new) - 1]
    since_down = into - _whole(draws * (period - outage))
    return np.where((since_down >= 0) & (since_down < outage), sent + outage - since_down, sent)


def _without_overtaking(delivered: Ints, source: Ints) -> Ints:
    """A running maximum that starts anew with each source. Ranks leave room to tell them apart."""
    times, ranks = np.unique(delivered, return_inverse=True)
    offsets = source * len(times)
    return times[np.maximum.accumulate(ranks + offsets) - offsets]


MODELS: dict[str, type[Model]] = {
    model.name: model for model in (Uniform, Exponential, Pareto, Sources, Trace, Ordered)
}
