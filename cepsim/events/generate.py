"""`generate`: make a synthetic stream of a named kind."""

import pkgutil
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events import generators
from cepsim.events.arrival_models import Model
from cepsim.events.disorder import Disorder, disordered, read_model
from cepsim.events.generators import Scenario
from cepsim.events.read import read_events
from cepsim.events.timebase import unit_ns
from cepsim.options import check_names, whole_number

MAX_EVENTS = 200_000_000


def scenarios() -> dict[str, type[Scenario]]:
    return {
        member.kind: member
        for module in pkgutil.iter_modules(generators.__path__)
        for member in vars(import_module(f"{generators.__name__}.{module.name}")).values()
        if isinstance(member, type) and issubclass(member, Scenario) and hasattr(member, "kind")
    }


def scenario_named(kind: str) -> type[Scenario]:
    known, name = scenarios(), str(kind)
    if name not in known:
        raise CepsimError(f"There is no stream '{name}'. {did_you_mean(name, known, 'kinds')}")
    return known[name]


def generate(
    kind: str,
    events: int | None = None,
    seed: int = 0,
    *,
    disorder: Disorder | None = None,
    time_unit: str | None = None,
    **options: Any,
) -> pa.Table:
    """A stream that `run` takes as it is. The same arguments give the same stream.

    With a `disorder` model, its rows come as they arrive, with the columns `id` and `arrival`.
    `time_unit` says what a numeric `ts` counts, for a model whose durations have units.
    """
    scenario, model = scenario_named(kind), read_model(disorder)
    if time_unit is not None:
        unit_ns(time_unit)  # a wrong one is an error even where nothing needs it
    count = whole_number(
        scenario.default_events if events is None else events, "events", MAX_EVENTS
    )
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise CepsimError(f"seed must be a whole number from 0 up, not {seed!r}.")
    check_names(options, scenario.model_fields)
    table = scenario.picked_from(options).stream(count, np.random.default_rng(seed))
    return table if model is None else _as_it_arrives(table, model, seed, time_unit)


def _as_it_arrives(table: pa.Table, model: Model, seed: int, time_unit: str | None) -> pa.Table:
    """Ids keep the rows' numbers, so that the matches are those of the ordered stream."""
    read = read_events(table, attributes=model.attributes(), time_unit=time_unit)
    events, time = disordered(read, model, seed), read.time
    table = table.select([name for name in table.column_names if name != "arrival"])
    if events.arrival_ticks is None:
        return table
    arrival = pa.array(
        events.arrival_ticks / time.scale if time.scale > 1 else events.arrival_ticks
    )
    if time.dated:
        arrival = arrival.cast(pa.timestamp("ns" if time.date_tick_ns == 1 else "us", "UTC"))
    if "id" not in table.column_names:
        table = table.add_column(0, "id", pa.array(events.ids))
    return table.append_column("arrival", arrival).take(events.arrivals())
