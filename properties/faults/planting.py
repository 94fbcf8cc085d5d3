"""Declare a fault, and plant it."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from cepsim.errors import CepsimError, did_you_mean

Replacement = Callable[..., Any]  # takes the original function, then its arguments


class Fault(NamedTuple):
    engine: str
    target: str
    replacement: Replacement
    query: str | None = None


FAULTS: dict[str, Fault] = {}


def fault(
    engine: str, target: str, query: str | None = None
) -> Callable[[Replacement], Replacement]:
    """A fault that few generated queries can show names a `query` that can. Streams, machines and
    schedules are still generated."""

    def register(replacement: Replacement) -> Replacement:
        FAULTS[replacement.__name__.replace("_", "-")] = Fault(engine, target, replacement, query)
        return replacement

    return register


def fault_named(name: str) -> Fault:
    if name not in FAULTS:
        raise CepsimError(
            f"There is no planted fault '{name}'. {did_you_mean(name, FAULTS, 'faults')}"
        )
    return FAULTS[name]


def plant(name: str) -> None:
    """Replace the fault's target wherever it has been imported. There is no way back."""
    _, target, replacement, _ = fault_named(name)
    home, _, attribute = f"cepsim.{target}".rpartition(".")
    owner = pkgutil.resolve_name(home)
    original = getattr(owner, attribute)

    def planted(*arguments: Any) -> Any:
        return replacement(original, *arguments)

    modules = [module for key, module in sys.modules.items() if key.startswith("cepsim.")]
    for holder in (owner, *modules):
        if vars(holder).get(attribute) is original:
            setattr(holder, attribute, planted)
