"""Read an experiment: its file, its keys, and the settings of each of its points."""

import os
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cepsim.errors import CepsimError, CepsimWarning, did_you_mean
from cepsim.report.plots import Plot
from cepsim.sim.registry import engine_names, load_engine
from cepsim.sim.simulate import option_names
from cepsim.spark.sweep.grid import MAX_POINTS, Settings, check_size, expand, keys_of, sample

FORMAT_VERSION = 1
COLUMNS = ("ts", "type", "id", "arrival", "time_unit")
VALUES = (
    "query", "events", "generator", "disorder", "slack", "late", "engine", "cores", "seed",
    "label", "max_match_mb",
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
    timeout_s: float = Field(3600, gt=0, le=10**6)
    points: list[dict[str, Any]] = Field([{}], min_length=1)
    sample: dict[str, Any] | None = None
    exclude: list[dict[str, Any]] = []
    plot: list[dict[str, Any]] = []
    size: dict[str, dict[str, Any]] = {}


class _Draws(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    draws: int = Field(ge=1, le=MAX_POINTS)
    draw_seed: int = Field(0, ge=0)


@dataclass(frozen=True)
class Experiment:
    name: str  # for messages
    title: str
    folder: Path  # that its paths start from
    timeout_s: float
    settings: list[Settings]
    plots: list[Plot]


@contextmanager
def about(place: str) -> Iterator[None]:
    try:
        yield
    except CepsimError as error:
        raise CepsimError(f"{place}: {error}") from None


def read_experiment(source: Source, size: str | None = None) -> Experiment:
    if isinstance(source, Mapping):
        name, title, folder, content = "experiment", "Sweep", Path(), _plain(source)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        name, title, folder, content = os.fspath(source), path.stem, path.parent, _load(path)
    else:
        raise CepsimError(f"An experiment is a file's path or a dict, not {source!r}.")
    with about(name):
        if content.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            raise CepsimError(
                f"It has version {content['version']!r}, and this cepsim reads {FORMAT_VERSION}."
            )
        frame, grid = _split(content, _Frame)
        _check_keys(grid, "", _Frame)
        plots = [_checked(Plot, each, f"plot[{n}].") for n, each in enumerate(frame.plot, 1)]
        settings = _settings(frame, grid, size)
    return Experiment(name, frame.title or title, folder, frame.timeout_s, settings, plots)


def _load(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise CepsimError(f"{path} is not valid TOML: {error}.") from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CepsimError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CepsimError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _plain(value: Any) -> Any:
    """As TOML would have it."""
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    if type(value).__module__ == "numpy":
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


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
    if any(key in option_names(load_engine(name)) for name in engine_names()):
        return f"Did you mean 'options.{key}'?"
    return did_you_mean(key, dict.fromkeys(known), "keys")


def _settings(frame: _Frame, grid: dict[str, Any], size: str | None) -> list[Settings]:
    for place, tables in (("points", frame.points), ("exclude", frame.exclude)):
        for number, table in enumerate(tables, 1):
            _check_keys(table, f"{place}[{number}].")
    for name, table in frame.size.items():
        _check_keys(table, f"size.{name}.")
    if size is not None and size not in frame.size:
        raise CepsimError(f"There is no size '{size}'. {did_you_mean(size, frame.size, 'sizes')}")
    drawn: list[Settings] = [{}]
    if frame.sample is not None:
        draws, table = _split(frame.sample, _Draws, "sample.")
        _check_keys(table, "sample.", _Draws)
        drawn = sample(table, draws.draws, draws.draw_seed)
    combined = [_DEFAULTS]
    for layer in (
        expand(grid),
        drawn,
        expand(frame.points),
        expand(frame.size.get(size or "", {})),
    ):
        check_size(len(combined) * len(layer))
        merged = (_overridden(under, over) for under, over in product(combined, layer))
        combined = list({repr(each): each for each in merged}.values())
    everyone = engine_names()
    combined = [
        each | {"engine": engine}
        for each in combined
        for engine in (everyone if each["engine"] == "all" else [each["engine"]])
    ]
    check_size(len(combined))
    return _without(frame.exclude, combined, is_whole=size is None)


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
        choices = [choice.items() for choice in expand(rule)]
        hit = {n for n, each in enumerate(every) if any(c <= each.items() for c in choices)}
        if not hit and is_whole:
            warnings.warn(f"exclude[{number}] matches no point.", CepsimWarning, stacklevel=6)
        left_out |= hit
    if len(left_out) == len(every):
        raise CepsimError("Every point is excluded.")
    return [each for number, each in enumerate(every) if number not in left_out]
