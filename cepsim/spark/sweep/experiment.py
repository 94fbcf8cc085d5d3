"""Read an experiment: its file, its keys, and the settings of each of its points."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cepsim.errors import CepsimError, CepsimWarning, did_you_mean
from cepsim.report.plots import Plot
from cepsim.sim.registry import engine_names
from cepsim.spark.sweep.grid import (
    MAX_POINTS,
    Settings,
    check_size,
    count,
    expand,
    is_range,
    keys_of,
    sample,
    thinned,
)
from cepsim.spark.sweep.spelling import is_option, read_toml, respelled

FORMAT_VERSION = 1
COLUMNS = ("ts", "type", "id", "arrival", "time_unit")
VALUES = (
    "query", "events", "generator", "disorder", "slack", "late", "engine", "cores", "seed",
    "label", "max_match_mb", "warm_up_events",
)  # fmt: skip
TABLES = ("parameters", "generator", "disorder", "options", "columns")
_DEFAULTS = {"engine": "all", "cores": 1, "seed": 0}

M = TypeVar("M", bound=BaseModel)
Source = str | os.PathLike[str] | Mapping[str, Any]


class _Frame(BaseModel):
    """All that is no setting."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    version: int = FORMAT_VERSION
    title: str = ""
    extends: str = ""
    timeout_s: float = Field(3600, gt=0, le=10**6)
    points: list[dict[str, Any]] = Field([{}], min_length=1)
    sample: dict[str, Any] | None = None
    exclude: list[dict[str, Any]] = []
    plot: list[dict[str, Any]] = []
    standard_figures: bool = True
    size: dict[str, dict[str, Any]] = {}


class _Draws(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    draws: int = Field(ge=1, le=MAX_POINTS)
    draw_seed: int = Field(0, ge=0)


class _Size(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    most_values: int | None = Field(None, ge=1, le=MAX_POINTS)


@dataclass(frozen=True)
class Experiment:
    name: str  # for messages
    title: str
    folder: Path  # that its paths start from
    timeout_s: float
    settings: list[Settings]
    plots: list[Plot]
    standard_figures: bool


@contextmanager
def about(place: str) -> Iterator[None]:
    try:
        yield
    except CepsimError as error:
        raise CepsimError(f"{place}: {error}") from None


def read_experiment(source: Source, size: str | None = None) -> Experiment:
    if isinstance(source, Mapping):
        name, title, folder, content = "experiment", "Sweep", Path(), source
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        name, title, folder, content = os.fspath(source), path.stem, path.parent, read_toml(path)
    else:
        raise CepsimError(f"An experiment is a file's path or a dict, not {source!r}.")
    with about(name):
        content = _extended(respelled(content), folder)
        if content.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise CepsimError(
                f"It has version {content['version']!r}, and this cepsim reads {FORMAT_VERSION}."
            )
        frame, grid = _split(content, _Frame)
        _check_keys(grid, "", _Frame)
        plots = [_checked(Plot, each, f"plot[{n}].") for n, each in enumerate(frame.plot, 1)]
        settings = _settings(frame, grid, size)
    title = frame.title or title
    return Experiment(name, title, folder, frame.timeout_s, settings, plots, frame.standard_figures)


def _extended(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    if not (name := content.get("extends")) or not isinstance(name, str):
        return content
    with about("extends"):
        base = read_toml(folder / os.path.expanduser(name))
    with about(name):
        if "extends" in (base := respelled(base)):
            raise CepsimError("A file that is extended cannot extend another.")
    return _merged(base, content)


def _merged(under: Any, over: Any) -> Any:
    """Tables merge key by key. Any other value, a list or a range too, replaces what is there."""
    if not all(isinstance(each, dict) and not is_range(each) for each in (under, over)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _checked(model: type[M], table: dict[str, Any], place: str) -> M:
    for key in table:
        if key not in model.model_fields:
            hint = did_you_mean(key, model.model_fields, "keys")
            raise CepsimError(f"There is no key '{place}{key}'. {hint}")
    try:
        return model(**table)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "list_type" and isinstance(fault["input"], dict):
            cause = f"Start each with [[{fault['loc'][0]}]], in double brackets"
        raise CepsimError(f"{place}{fault['loc'][0]}: {cause}.") from None


def _split(table: dict[str, Any], model: type[M], place: str = "") -> tuple[M, dict[str, Any]]:
    """A model's own keys, and the rest."""
    own = {key: value for key, value in table.items() if key in model.model_fields}
    return _checked(model, own, place), {key: table[key] for key in table if key not in own}


def _check_keys(table: dict[str, Any], place: str, beside: type[BaseModel] | None = None) -> None:
    for key in keys_of(table):
        head, _, name = key.partition(".")
        if key in VALUES or (head in TABLES and name and "." not in name):
            if head == "columns" and name not in COLUMNS:
                hint = did_you_mean(name, COLUMNS, "keys of columns")
                raise CepsimError(f"There is no key '{place}{key}'. {hint}")
        elif key in TABLES:
            raise CepsimError(f"{place}{key} must be a table, as in {key}.NAME = VALUE.")
        elif head in VALUES or head in TABLES:
            raise CepsimError(f"There is no key '{place}{key}': that takes a value or a list.")
        else:
            known = [*VALUES, *TABLES, *(beside.model_fields if beside else ())]
            raise CepsimError(f"There is no key '{place}{head}'. {_hint(head, known)}")


def _hint(key: str, known: list[str]) -> str:
    if key in _Frame.model_fields:
        return "It belongs at the top of the file, before any [table]."
    if is_option(key):
        return f"Did you mean 'options.{key}'?"
    return did_you_mean(key, dict.fromkeys(known), "keys")


def _settings(frame: _Frame, grid: dict[str, Any], size: str | None) -> list[Settings]:
    for place, tables in (("points", frame.points), ("exclude", frame.exclude)):
        for number, table in enumerate(tables, 1):
            _check_keys(table, f"{place}[{number}].")
    sizes = {name: _split(table, _Size, f"size.{name}.") for name, table in frame.size.items()}
    for name, (_, table) in sizes.items():
        _check_keys(table, f"size.{name}.", _Size)
    if size is not None and size not in sizes:
        raise CepsimError(f"There is no size '{size}'. {did_you_mean(size, sizes, 'sizes')}")
    thinning, resized = sizes[size] if size is not None else (_Size(), {})
    points, most = frame.points, thinning.most_values
    if most:
        grid, points = thinned(grid, most), thinned(points, most)
    draws, drawable = _split(frame.sample or {"draws": 1}, _Draws, "sample.")
    _check_keys(drawable, "sample.", _Draws)
    everyone, others = engine_names(), count(grid) * count(resized) * draws.draws
    # Counted before anything is made, so that a refusal is quick.
    each_point = [count(x) * _engines(grid | drawable | x | resized, everyone) for x in points]
    check_size(int(others * sum(each_point)))
    drawn, combined = sample(drawable, draws.draws, draws.draw_seed), [_DEFAULTS]
    for layer in (expand(grid), drawn, expand(points), expand(resized)):
        if layer != [{}]:
            merged = (_overridden(under, over) for under, over in product(combined, layer))
            combined = list({repr(each): each for each in merged}.values())
    combined = [
        each | {"engine": engine}
        for each in combined
        for engine in (everyone if each["engine"] == "all" else [each["engine"]])
    ]
    return _without(frame.exclude, combined, is_whole=size is None)


def _engines(table: dict[str, Any], everyone: list[str]) -> Fraction:
    """How many engines each of its choices of an engine stands for."""
    choices = table.get("engine", "all")
    choices = choices if isinstance(choices, list) else [choices]
    return 1 + Fraction(choices.count("all") * (len(everyone) - 1), max(len(choices), 1))


def _overridden(under: Settings, over: Settings) -> Settings:
    """A file and a generator replace each other, and a disorder model takes its options with it."""
    if "events" in over:
        under = _except(under, "generator")
    elif _names_kind(over, "generator", "kind"):
        under = {k: v for k, v in under.items() if k not in ("events", "generator")}
    elif "events" in under:
        over = _except(over, "generator")
    if _names_kind(over, "disorder", "model") and _names_kind(under, "disorder", "model"):
        under = _except(under, "disorder")
    return under | over


def _names_kind(settings: Settings, table: str, key: str) -> bool:
    return table in settings or f"{table}.{key}" in settings


def _except(settings: Settings, table: str) -> Settings:
    return {key: value for key, value in settings.items() if key.partition(".")[0] != table}


def _without(rules: list[dict[str, Any]], every: list[Settings], is_whole: bool) -> list[Settings]:
    keys, left_out = {key for each in every for key in each}, set()
    for number, rule in enumerate(rules, 1):
        for key in keys_of(rule):
            if key not in keys:
                hint = did_you_mean(key, sorted(keys), "keys")
                raise CepsimError(f"No point has the key 'exclude[{number}].{key}'. {hint}")
        with about(f"exclude[{number}]"):
            check_size(count(rule))
        choices = defaultdict(set)
        for choice in expand(rule):
            choices[tuple(choice)].add(tuple(choice.values()))
        hit = {
            place
            for names, values in choices.items()
            for place, each in enumerate(every)
            if tuple(map(each.get, names)) in values
        }
        if not hit and is_whole:
            warnings.warn(f"exclude[{number}] matches no point.", CepsimWarning, stacklevel=6)
        left_out |= hit
    if len(left_out) == len(every):
        raise CepsimError("Every point is excluded.")
    return [each for number, each in enumerate(every) if number not in left_out]
