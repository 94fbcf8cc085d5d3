"""Declared costs that depend on an event's type and its position in a window (section 3.1)."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from cepsim.errors import CepsimWarning, did_you_mean
from cepsim.events.kinds import Floats
from cepsim.sim.settings import Costs, cost_like

DECLARED_KINDS = ("event", "position")
_MOST_NS = 1e12

ByType = float | dict[str, float]


class WindowCosts(Costs):
    """Work that an operator does beyond matching. A kind of work is `event`, or `event L1`."""

    event_ns: ByType = Field(
        0, description="take an event into one window; a number, or by type as in A:200,B:900"
    )
    position_ns: ByType = Field(
        0, description="on top of that, for each earlier event of the window; also by type"
    )
    schedule_ns: float = cost_like("filter", "one step of a scheduler")

    @field_validator("event_ns", "position_ns", mode="before")
    @classmethod
    def _read_by_type(cls, given: Any) -> ByType:
        if isinstance(given, str) and ":" in given:
            pairs = (part.rpartition(":") for part in given.split(","))
            given = {name.strip(): price for name, _, price in pairs}
        if isinstance(given, dict):
            return {name: _price(price if name else None) for name, price in given.items()}
        return _price(given)

    @cached_property
    def _prices(self) -> dict[str, float]:
        prices: dict[str, float] = {}
        for name, price in self.model_dump(warnings=False).items():
            kind = name.removesuffix("_ns")
            if isinstance(price, dict):
                prices |= {f"{kind} {of_type}": each for of_type, each in price.items()}
            else:
                prices[kind] = price
        return prices

    def of(self, counts: dict[str, float]) -> float:
        prices, total = self._prices, 0.0
        for kind, count in counts.items():
            total += count * prices[kind]
        return total

    def by_type(self, types: list[str]) -> Floats:
        """The prices of `DECLARED_KINDS` for each of the stream's types."""
        prices = np.zeros((len(types), len(DECLARED_KINDS)))
        for column, kind in enumerate(DECLARED_KINDS):
            declared = getattr(self, f"{kind}_ns")
            if not isinstance(declared, dict):
                declared = dict.fromkeys(types, declared)
            prices[:, column] = [declared.get(name, 0) for name in types]
            for name in sorted(declared.keys() - set(types)):
                hint = did_you_mean(name, types, "types")
                message = f"{kind}_ns names the type '{name}', which no event has. {hint}"
                warnings.warn(message, CepsimWarning, stacklevel=1)
        return prices


def _price(given: Any) -> float:
    try:
        if 0 <= float(given) <= _MOST_NS:
            return float(given)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"give nanoseconds from 0 to {_MOST_NS:g}, or those by type as in A:200,B:900")
