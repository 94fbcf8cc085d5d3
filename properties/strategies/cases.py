"""Queries, and whole cases."""

from hypothesis import assume
from hypothesis import strategies as st

from cepsim.events.disorder import Disorder, read_model
from cepsim.properties.case import Case
from cepsim.properties.features import ALL_FEATURES, accepted_features
from cepsim.properties.strategies.choices import Choices
from cepsim.properties.strategies.dates import undated
from cepsim.properties.strategies.domains import Domains
from cepsim.properties.strategies.machines import (
    pick_cores,
    pick_machine,
    pick_options,
    pick_schedule,
)
from cepsim.properties.strategies.patterns import PatternWriter
from cepsim.properties.strategies.rules import RuleWriter
from cepsim.properties.strategies.streams import StreamWriter
from cepsim.query.outline import Outline
from cepsim.query.read import read_queries
from cepsim.refusals import refusal
from cepsim.sim.engine import Engine, is_real

_LANGUAGES = ("pattern", "pattern", "tesla")
_ATTEMPTS = 20
# Costly properties, each checked on a share of the cases.
_EXTRAS = [""] * 9 + ["repeat"]
_EXTRAS_IF_SHORT = [""] * 7 + ["repeat", "state", "state"]  # "state" plays the stream 20 times
_SHORT = 5
_LAWS = ["", "", "", "arrival", "shift", "first", "consumed", "partition"]


def _allowed(features: frozenset[str], engine: type[Engine] | None) -> frozenset[str]:
    return features & accepted_features(engine) if engine else features


def _query(
    choices: Choices, allowed: frozenset[str], engine: type[Engine] | None
) -> tuple[str, tuple[Outline, ...], frozenset[str]]:
    languages = [name for name in _LANGUAGES if name in allowed] or ["pattern"]
    for attempt in range(_ATTEMPTS):
        choices.fresh()
        features = choices.some_of(allowed - set(_LANGUAGES), 0.5 if attempt < 5 else 0.25)
        texts = []
        for number in range(1 + ("several" in features and choices.chance(0.2))):
            choices.fresh()
            is_rule = choices.pick(languages) == "tesla"
            writer = RuleWriter(choices, features) if is_rule else PatternWriter(choices, features)
            texts.append(
                writer.write(f"R{number}") if isinstance(writer, RuleWriter) else writer.write()
            )
        outlines = read_queries(text := ";\n".join(texts))
        if engine is None or not refusal(engine, outlines):
            return text, outlines, features
    assume(False)
    raise AssertionError("unreachable")


def queries(
    features: frozenset[str] = ALL_FEATURES, engine: type[Engine] | None = None
) -> st.SearchStrategy[str]:
    """Query texts, each with a random part of the features; with an engine, only ones it runs."""
    allowed = _allowed(features, engine)
    return st.composite(lambda draw: _query(Choices(draw), allowed, engine)[0])()


def cases(
    engine: type[Engine] | None = None,
    features: frozenset[str] = ALL_FEATURES,
    query: str | None = None,
    tiny: bool = False,
    disorder: Disorder | None = None,
) -> st.SearchStrategy[Case]:
    """A query, a stream that fits it and, for a simulated engine, a machine and a schedule.

    With no engine the cases are for the reference. `tiny` ones suit a search of all schedules.
    With a `disorder` model, every stream arrives as that says.
    """
    model = read_model(disorder)
    allowed = features if query else _allowed(features, engine)
    query, moments = undated(query) if query else (None, [])
    given = read_queries(query) if query else ()
    given_domains = Domains(given)

    @st.composite
    def case(draw: st.DrawFn) -> Case:
        choices = Choices(draw, 16)
        if query:
            text, outlines, chosen, domains = query, given, choices.some_of(allowed), given_domains
        else:
            text, outlines, chosen = _query(choices, allowed, engine)
            domains = Domains(outlines, conventional=True)
        writer = StreamWriter(choices, outlines, domains, chosen, model)
        events, slack, time_unit = writer.write(tiny, moments)
        choices.fresh()
        if engine is None:
            sliced = {
                "slice_events": choices.pick([1, 2, 5]),
                "threads": choices.pick([1, 1, 2, 3]),
            }
            options, law = sliced if choices.chance(0.5) else {}, choices.pick(_LAWS)
            return Case(
                query=text,
                events=events,
                slack=slack,
                time_unit=time_unit,
                options=options,
                also=law,
            )
        if is_real(engine):
            options = pick_options(choices, engine)
            return Case(
                query=text, events=events, slack=slack, time_unit=time_unit, options=options
            )
        options = pick_machine(choices) | pick_options(choices, engine)
        extras = _EXTRAS_IF_SHORT if len(events) <= _SHORT else _EXTRAS
        if tiny:
            options = {name: value for name, value in options.items() if name != "pace"}
        return Case(
            query=text,
            events=events,
            slack=slack,
            time_unit=time_unit or ("us" if "pace" in options else None),
            cores=choices.pick([2, 2, 1]) if tiny else pick_cores(choices),
            options=options,
            schedule=pick_schedule(choices, len(events)),
            also="" if tiny else choices.pick(extras),
        )

    return case()
