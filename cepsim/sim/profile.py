"""Profiles: files that say what work costs on some hardware."""

import json
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from cepsim.errors import CepsimError, did_you_mean
from cepsim.options import Options, check_names

P = TypeVar("P", bound=Options)
Prices = dict[str, Annotated[float, Field(ge=0, le=1e12)]]

DEFAULT_PROFILE = "zen5"


class Overheads(Options):
    """What an engine's Python takes on real threads, on top of the costs."""

    one_worker: Prices
    more_workers: Prices


class CostProfile(Options):
    version: Literal[1]
    name: str  # the hardware
    costs: Prices
    threads: dict[str, Overheads] = Field(default_factory=dict)  # by engine

    def as_toml(self) -> str:
        tables = {"costs": self.costs}
        for engine, overheads in self.threads.items():
            tables |= {f"threads.{engine}.{name}": prices for name, prices in overheads}
        lines = [f"version = {self.version}", f"name = {json.dumps(self.name, ensure_ascii=False)}"]
        for title, prices in tables.items():
            lines += ["", f"[{title}]", *(f"{name} = {price}" for name, price in prices.items())]
        return "\n".join([*lines, ""])


def load_cost_profile(name: str) -> CostProfile:
    if name.lower().endswith(".toml"):
        return load_profile(CostProfile, name, "profiles", "cost profile")
    return _shipped_cost_profile(name)


@cache
def _shipped_cost_profile(name: str) -> CostProfile:
    return load_profile(CostProfile, name, "profiles", "cost profile")


def load_profile(model: type[P], name: str, folder: str, noun: str) -> P:
    """A user's .toml file, or one that is shipped in `folder`."""
    shipped = {x.name.removesuffix(".toml"): x for x in (files("cepsim.sim") / folder).iterdir()}
    if not name.lower().endswith(".toml") and name not in shipped:
        hint = did_you_mean(name, sorted(shipped), "profiles")
        raise CepsimError(f"There is no {noun} '{name}'. {hint} Your own is a .toml file.")
    try:
        text = shipped.get(name, Path(name).expanduser()).read_text("utf-8-sig")
        fields = _in_lower_case(tomllib.loads(text))
        if isinstance(version := fields.get("version"), int) and version > 1:
            raise CepsimError(f"It has version {version}, and this cepsim reads 1. Upgrade cepsim.")
        check_names(fields, model.model_fields)
        needed = (key for key, field in model.model_fields.items() if field.is_required())
        if missing := [key for key in needed if key not in fields]:
            raise CepsimError(f"It lacks {', '.join(missing)}.")
        return model.picked_from(fields)
    except OSError as error:
        raise CepsimError(f"Cannot read the {noun} {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CepsimError(f"The {noun} {name} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, CepsimError) as error:
        raise CepsimError(f"In the {noun} {name}: {error}") from None


def _in_lower_case(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.lower(): _in_lower_case(value) if isinstance(value, dict) else value
        for key, value in table.items()
    }
