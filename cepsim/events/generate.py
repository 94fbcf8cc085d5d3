"""`generate`: make a synthetic stream of a named kind."""

import pkgutil
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events import generators
from cepsim.events.generators import Scenario
from cepsim.options import check_names

MAX_EVENTS = 200_000_000


def scenarios() -> dict[str, type[Scenario]]:
    return {
        member.kind: member
        for module in pkgutil.iter_modules(generators.__path__)
        for member in vars(import_module(f"{generators.__name__}.{module.name}")).values()
        if isinstance(member, type) and issubclass(member, Scenario) and hasattr(member, "kind")
    }


def generate(kind: str, events: int | None = None, seed: int = 0, **options: Any) -> pa.Table:
    """A stream that `run` takes as it is. The same arguments give the same stream."""
    known = scenarios()
    if kind not in known:
        raise CepsimError(f"There is no stream '{kind}'. {did_you_mean(kind, known, 'kinds')}")
    scenario = known[kind]
    count = scenario.default_events if events is None else events
    if not (isinstance(count, Integral) and 1 <= int(count) <= MAX_EVENTS):
        raise CepsimError(f"events must be a whole number from 1 to {MAX_EVENTS:,}, not {count!r}.")
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise CepsimError(f"seed must be a whole number from 0 up, not {seed!r}.")
    check_names(options, scenario.model_fields)
    return scenario.picked_from(options).stream(int(count), np.random.default_rng(seed))
