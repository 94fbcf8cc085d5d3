"""Read a disorder model from its text or its options, and apply it to a stream."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events.arrival_models import MODELS, Model
from cepsim.events.table import EventTable
from cepsim.options import check_names

# `"uniform:share=0.3,max=5s"`, or `{"model": "uniform", "share": 0.3, "max": "5s"}`.
Disorder = str | Mapping[str, Any]


@contextmanager
def _about_disorder() -> Iterator[None]:
    try:
        yield
    except CepsimError as error:
        raise CepsimError(f"disorder: {error}") from None


def read_model(disorder: Disorder | None) -> Model | None:
    if disorder is None:
        return None
    with _about_disorder():
        if not isinstance(disorder, str | Mapping):
            raise CepsimError(f"Give a text such as 'uniform:max=5s', or a dict, not {disorder!r}.")
        options = options_of(disorder) if isinstance(disorder, str) else dict(disorder)
        name = str(options.pop("model", ""))
        if name not in MODELS:
            cause = f"There is no model '{name}'." if name else "It names no 'model'."
            raise CepsimError(f"{cause} {did_you_mean(name, MODELS, 'models')}")
        fields = MODELS[name].model_fields
        check_names(map(str, options), fields)
        for field in fields:
            if fields[field].is_required() and options.get(field) is None:
                raise CepsimError(f"{name} needs a duration for {field}, as in {name}:{field}=5s.")
        return MODELS[name].picked_from({k: v for k, v in options.items() if v is not None})


def options_of(text: str) -> dict[str, Any]:
    name, _, settings = text.partition(":")
    options = {"model": name.strip().lower()}
    for setting in filter(str.strip, settings.split(",")):
        key, equals, value = setting.partition("=")
        key = key.strip().replace("-", "_")
        if not equals:
            raise CepsimError(f"Write MODEL:NAME=VALUE,NAME=VALUE, not '{text}'.")
        if key in options:
            raise CepsimError(f"'{key}' is given twice.")
        options[key] = value.strip()
    return options


def disordered(events: EventTable, model: Model | None, seed: int) -> EventTable:
    """The same events, arriving as a model says."""
    if model is None:
        return events
    if not isinstance(seed, Integral):
        raise CepsimError(f"seed must be a whole number, not {seed!r}.")
    with _about_disorder():
        return model.applied(events, int(seed))
