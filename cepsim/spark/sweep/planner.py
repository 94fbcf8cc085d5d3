"""Check each point's settings, before anything runs, and make the points."""

import hashlib
import json
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cepsim.errors import CepsimError, did_you_mean
from cepsim.events.arrival_models import MODELS
from cepsim.events.disorder import options_of, read_model
from cepsim.events.generate import MAX_EVENTS, scenario_named
from cepsim.events.timebase import parse_duration, unit_ns
from cepsim.options import check_names, whole_number
from cepsim.query.outline import Outline, attributes
from cepsim.query.read import read_queries
from cepsim.refusals import SEQUENTIAL, refusal
from cepsim.sim.engine import Engine, is_real
from cepsim.sim.registry import load_engine
from cepsim.sim.settings import Settings as MachineSettings
from cepsim.sim.settings import host_processors
from cepsim.sim.simulate import Setup, option_names
from cepsim.spark.code import (
    Files,
    code_version,
    digest_of,
    engine_file,
    package_sources,
    with_imports,
)
from cepsim.spark.sweep.experiment import VALUES, about
from cepsim.spark.sweep.grid import Settings
from cepsim.spark.sweep.point import Point, group_of
from cepsim.spark.sweep.spelling import read_text
from cepsim.spark.sweep.template import filled, is_template
from cepsim.task import REFERENCE_OPTIONS, core_count

_TEXTS = ("query", "events", "engine", "generator", "disorder", "late", "generator.kind")


def installed_digest(engine: type[Engine]) -> str | None:
    """Of the package that an engine comes from, unless that is cepsim."""
    package = engine.__module__.partition(".")[0]
    return None if package == "cepsim" else digest_of(package_sources(package))


class Planner:
    """Points share most of their settings, so each file is read and each check made once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: set[str] = set()  # the parameters and options that some point reads
        self._known_options: dict[str, None] = {}
        self._text, self._queries = cache(read_text), cache(read_queries)
        self._digest, self._engine = cache(file_digest), cache(self._load_engine)
        self._scenario, self._all_options = cache(scenario_named), cache(self._check_options)
        self._refusal = cache(lambda engine, text: refusal(engine, read_queries(text)))

    def points(self, every: list[Settings]) -> list[Point]:
        points = {point.id: point for point in map(self.point, every)}
        for key in dict.fromkeys(key for settings in every for key in settings):
            head, _, name = key.partition(".")
            if head in ("options", "parameters") and key not in self._used:
                raise CepsimError(self._unused(head, name))
        return list(points.values())

    def _unused(self, head: str, name: str) -> str:
        if name in VALUES:
            return f"There is no key '{head}.{name}'. Put {name} before the line [{head}]."
        if head == "parameters":
            return f"Nothing uses 'parameters.{name}'. Write ${{{name}}} where it belongs."
        hint = did_you_mean(name, self._known_options, "options")
        return f"There is no key 'options.{name}' for any of these engines. {hint}"

    def point(self, given: Settings) -> Point:
        settings = self._filled({key: value for key, value in given.items() if value is not None})
        text, queries = self._query(settings)
        inputs = self._check_source(settings)
        wanted = {name.text for query in queries for name in attributes(query)}
        wanted.update(_check_arrival(settings))
        engine, files, digest = self._engine(settings["engine"])
        self._keep_own_options(settings, engine)
        shipped = self._option_files(settings) | ({"engine": files} if files else {})
        inputs |= {key: digest_of(each) for key, each in shipped.items()}
        inputs |= {"engine": digest} if digest else {}
        paths = {key: str(self._path(settings[key])) for key in shipped.keys() - {"engine"}}
        options = json.dumps(group_of(settings | paths, "options"))
        return Point(
            settings, text, sorted(wanted), inputs, code_version(),
            self._all_options(engine, options) if engine else {}, shipped,
            self._refusal(engine, text) if engine else None,
        )  # fmt: skip

    def _filled(self, settings: Settings) -> Settings:
        parameters = group_of(settings, "parameters")
        for key, value in settings.items():
            if not isinstance(value, str if key in _TEXTS else str | int | float):
                wanted = "text" if key in _TEXTS else "text, a number, true or false"
                raise CepsimError(f"{key} must be {wanted}, not {type(value).__name__}.")
            if isinstance(value, float) and not math.isfinite(value):
                raise CepsimError(f"{key} must be a finite number, not {value}.")
            if key != "query" and not key.startswith("parameters.") and is_template(value):
                text = self._fill(str(value), parameters, key)
                settings[key] = text if key in _TEXTS else _number_or_text(text)
        if "label" in settings:
            settings["label"] = str(settings["label"])
        settings["cores"] = core_count(settings.get("cores", 1))
        _check_seed(settings, "seed")
        if "warm_up_events" in settings:
            given = settings["warm_up_events"]
            settings["warm_up_events"] = whole_number(given, "warm_up_events", MAX_EVENTS)
        return settings

    def _fill(self, template: str, parameters: dict[str, Any], place: str) -> str:
        with about(place):
            text, names = filled(template, parameters)
        self._used.update(f"parameters.{name}" for name in names)
        return text

    def _path(self, given: str) -> Path:
        return self._folder / os.path.expanduser(given)

    def _query(self, settings: Settings) -> tuple[str, tuple[Outline, ...]]:
        if "query" not in settings:
            raise CepsimError("The key 'query' is missing. Give a query's file or its text.")
        given, parameters = settings["query"], group_of(settings, "parameters")
        name, text = "query", self._fill(given, parameters, "query")
        if len(text.split()) <= 1 or text.endswith(".cep") or os.path.isfile(self._path(text)):
            with about("query"):
                name, template = text, self._text(self._path(text))
            text = self._fill(template, parameters, name)
        return text, self._queries(text, name)

    def _check_source(self, settings: Settings) -> dict[str, str]:
        """Returns the digest of the events' file, if there is one."""
        if "generator" in settings:
            settings["generator.kind"] = settings.pop("generator")
        generator = group_of(settings, "generator")
        if bool(generator) == ("events" in settings):
            raise CepsimError("Give one of the keys 'events' (a file) and 'generator'.")
        with about("columns"):
            for name, value in group_of(settings, "columns").items():
                if not isinstance(value, str):
                    raise CepsimError(f"{name} must be text, not {value!r}.")
            if "columns.time_unit" in settings:
                unit_ns(settings["columns.time_unit"])
        if not generator:
            with about("events"):
                return {"events": self._digest(self._path(settings["events"]))}
        if "kind" not in generator:
            raise CepsimError("The key 'generator.kind' is missing. `cepsim generate` lists them.")
        with about("generator"):
            scenario = self._scenario(generator["kind"])
            check_names(generator, ["kind", "events", "seed", *scenario.model_fields])
            scenario.picked_from(generator)
            count = generator.get("events", scenario.default_events)
            count = int(count) if isinstance(count, float) and count.is_integer() else count
            settings["generator.events"] = whole_number(count, "events", MAX_EVENTS)
        _check_seed(settings, "generator.seed")
        return {}

    def _load_engine(self, name: str) -> tuple[type[Engine] | None, Files, str | None]:
        """Its class, and either the files to send with it or the digest of its package."""
        if name in SEQUENTIAL:
            return None, {}, None
        with about("engine"):
            if file := engine_file(name):
                path = self._path(file)
                return load_engine(f"{path}{name.removeprefix(file)}"), with_imports(path), None
            engine = load_engine(name)
        return engine, {}, installed_digest(engine)

    def _keep_own_options(self, settings: Settings, engine: type[Engine] | None) -> None:
        """Each option goes to the engines that have it. `auto` stands for TOML's missing null."""
        is_reference = settings["engine"] == "reference"
        own = option_names(engine) if engine else list(REFERENCE_OPTIONS) * is_reference
        self._known_options |= dict.fromkeys(own)
        for name, value in group_of(settings, "options").items():
            if name in own:
                self._used.add(f"options.{name}")
            if name not in own or (value == "auto" and _defaults_to_auto(engine, name)):
                del settings[f"options.{name}"]
            elif is_reference:
                whole_number(value, f"options.{name}", 2**31)
        if "options.speedup" in settings and settings.setdefault("options.pace", "trace") == "fast":
            del settings["options.speedup"]
        if settings.get("options.machine") == "threads-model":  # or each worker would use its own
            settings.setdefault("options.host_cores", len(host_processors()))
        if engine is None or is_real(engine):
            del settings["cores"]
            settings.pop("warm_up_events", None)

    def _check_options(self, engine: type[Engine], options: str) -> dict[str, Any]:
        with about("options"):
            setup = Setup.of(engine, 1, json.loads(options))
        models = [setup.engine.options] + [setup.settings, setup.costs] * (not is_real(engine))
        every = {name: value for model in models for name, value in model}
        return json.loads(json.dumps(every, default=str))

    def _option_files(self, settings: Settings) -> dict[str, Files]:
        """An option such as `gpu_profile` may name a TOML file."""
        files: dict[str, Files] = {}
        for key, value in settings.items():
            if key.startswith("options.") and str(value).lower().endswith(".toml"):
                with about(key):
                    files[key] = {Path(value).name: self._text(self._path(value)).encode()}
        return files


def _defaults_to_auto(engine: type[Engine] | None, name: str) -> bool:
    if engine is None:
        return True
    field = (MachineSettings.model_fields | engine.Options.model_fields).get(name)
    return field is not None and field.default is None


def _check_seed(settings: Settings, key: str) -> None:
    seed = settings.get(key, 0)
    if type(seed) is not int or not 0 <= seed < 2**63:
        raise CepsimError(f"{key} must be a whole number from 0 up, not {seed!r}.")


def _check_arrival(settings: Settings) -> Iterable[str]:
    """Checks the disorder model and K. Returns the attributes that the model reads."""
    if settings.get("slack") == "none":
        del settings["slack"]
    with about("slack"):
        parse_duration(settings.get("slack", 0))
    if (late := settings.get("late", "error")) not in ("error", "drop"):
        raise CepsimError(f"late must be 'error' or 'drop', not {late!r}.")
    most = settings.get("max_match_mb", 1)
    if type(most) not in (int, float) or not 0 < most < 2**40:
        raise CepsimError(f"max_match_mb must be a number above zero, not {most!r}.")
    if "disorder" in settings:
        with about("disorder"):
            for name, value in options_of(settings.pop("disorder")).items():
                settings.setdefault(f"disorder.{name}", _number_or_text(value))
    if settings.get("disorder.model") in ("none", "trace"):  # so that they can share a list
        others = sorted(group_of(settings, "disorder").keys() - {"model"})
        with about("disorder"):
            check_names(others, [name for model in MODELS.values() for name in model.model_fields])
        for name in others:
            del settings[f"disorder.{name}"]
    model = read_model(group_of(settings, "disorder") or None)
    return model.attributes() if model else ()


def _number_or_text(text: str) -> Any:
    with suppress(ValueError):
        if type(number := json.loads(text)) in (int, float) and math.isfinite(number):
            return number
    return text


def file_digest(path: Path) -> str:
    if path.is_dir():
        files = (each for each in path.rglob("*") if each.is_file())
        return digest_of({str(x.relative_to(path)): file_digest(x).encode() for x in files})
    if not path.is_file():
        raise CepsimError(f"There is no file {path}.")
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise CepsimError(f"Cannot read {path}: {error.strerror}.") from None
