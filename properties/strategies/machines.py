"""Machines, engine options and schedules."""

from typing import Any, Literal, get_args, get_origin

from hypothesis import strategies as st
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from cepsim.properties.strategies.choices import Choices
from cepsim.sim.engine import Engine

_SETTINGS: dict[str, list[Any]] = {
    "queue_capacity": [1, 2, 8],
    "link_latency_us": [0, 0.05, 5000],
    "link_jitter_us": [0.1, 50, 10_000],
    "link_gbit_s": [0.001],
    "helper_cores": [False],
    "pace": ["trace"],
    "condition_ns": [50_000],
    "quantum": [2, 3, 64],
}


def pick_cores(choices: Choices) -> int:
    return choices.number(5, 32) if choices.chance(0.05) else choices.pick([1, 2, 2, 2, 3, 3, 4])


def pick_machine(choices: Choices) -> dict[str, Any]:
    chosen = {
        name: choices.pick(values) for name, values in _SETTINGS.items() if choices.chance(0.3)
    }
    return {"quantum": 1} | chosen


def pick_options(choices: Choices, engine: type[Engine]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, field in engine.Options.model_fields.items():
        values = _worth_trying(field)
        if values and choices.chance(0.4):
            tried = options | {name: choices.pick(values)}
            try:
                engine.Options(**tried)
            except ValidationError:
                continue
            options = tried
    return options


def _worth_trying(field: FieldInfo) -> list[Any]:
    """An option's `examples`, or else values that its type suggests."""
    if field.examples:
        return field.examples
    if get_origin(field.annotation) is Literal:
        return list(get_args(field.annotation))
    by_type: dict[Any, list[Any]] = {
        bool: [not field.default],
        int: [1, 2, 3, 8, 0],
        float: [0.5, 1, 0, 0.1, 10],
    }
    return [
        value
        for kind in get_args(field.annotation) or [field.annotation]
        for value in by_type.get(kind, [])
    ]


def pick_schedule(choices: Choices, events: int) -> dict[str, Any]:
    kind = choices.pick(["ties", "uneven", "stalls", "stalls", "untimed", "pct", "pct", "pct"])
    schedule: dict[str, Any] = {"kind": kind, "seed": choices.number(0, 65_535)}
    if kind == "pct":
        turns = 12 * events + 12
        schedule["change_points"] = sorted(
            choices.number(0, turns) for _ in range(choices.number(0, 3))
        )
    return schedule


@st.composite
def core_counts(draw: st.DrawFn) -> int:
    """1 to 32 cores, mostly few."""
    return pick_cores(Choices(draw))


@st.composite
def machines(draw: st.DrawFn) -> dict[str, Any]:
    """Machine settings for `cepsim.run`: small queues, slow and jittery links, shared cores."""
    return pick_machine(Choices(draw))


@st.composite
def engine_options(draw: st.DrawFn, engine: type[Engine]) -> dict[str, Any]:
    """Valid values for an engine's own options."""
    return pick_options(Choices(draw), engine)


@st.composite
def schedules(draw: st.DrawFn, events: int = 12) -> dict[str, Any]:
    """Descriptions for `properties.schedules.make_schedule`, for a stream of about this length."""
    return pick_schedule(Choices(draw), events)
