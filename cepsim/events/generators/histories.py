"""Stock prices with their recent history, for the HYPERSONIC paper's queries A."""

from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BeforeValidator, Field, model_validator

from cepsim.errors import CepsimError
from cepsim.events.generators import Scenario
from cepsim.events.kinds import Floats, Ints

HISTORY = 20
_MOST_EVENTS = 20_000_000  # with histories, that is over 3 GB
_STEP = 0.005  # of the price's logarithm, from one update to the next


def _listed(rates: Any) -> Any:
    if isinstance(rates, str):
        return rates.replace(",", " ").split()
    return [rates] if isinstance(rates, int | float) else rates


Rates = Annotated[
    list[Annotated[float, Field(ge=0, le=1e12)]] | None,
    Field(min_length=1, max_length=10_000),
    BeforeValidator(_listed),
]


class Shifting(Scenario):
    """One event a tick, of the types S1, S2 and so on, whose rates can change on the way."""

    types: int = Field(7, ge=1, le=10_000, description="how many types there are")
    rates: Rates = Field(
        None, description="relative rates of the first types, as in 4,1,2; the others have 1"
    )
    shifted_rates: Rates = Field(None, description="the rates after the shift, if there is one")
    shift_at: float = Field(0.5, ge=0, le=1, description="the share of the stream before the shift")

    @model_validator(mode="after")
    def _rates_fit_the_types(self) -> Self:
        for name, rates in (("rates", self.rates), ("shifted_rates", self.shifted_rates)):
            if rates and len(rates) > self.types:
                raise ValueError(f"{name} has {len(rates)} numbers, but types is {self.types}")
            if rates and len(rates) == self.types and not any(rates):
                raise ValueError(f"{name} must give some type a rate above zero")
        return self

    def draw_types(self, events: int, random: np.random.Generator) -> Ints:
        before = round(events * self.shift_at) if self.shifted_rates else events
        drawn = []
        for rates, count in ((self.rates, before), (self.shifted_rates, events - before)):
            weights = np.ones(self.types)
            weights[: len(rates or ())] = rates or ()
            drawn.append(random.choice(self.types, count, p=weights / weights.sum()))
        return np.concatenate(drawn)

    def table(self, types: Ints, **attributes: Any) -> pa.Table:
        names = pa.array([f"S{number + 1}" for number in range(self.types)])
        return pa.table({"ts": np.arange(len(types)), "type": names.take(types), **attributes})


def bounced(walk: Floats, limit: float) -> Floats:
    """A walk folded back at 0 and at a limit, so that long streams look like short ones."""
    return limit - np.abs(walk % (2 * limit) - limit)


class Histories(Shifting):
    """Stock updates: a type for each stock, its `price`, and the `history` of its last 20."""

    kind = "histories"

    market_share: float = Field(
        0, ge=0, le=1, description="the share of each price's variance that all stocks have"
    )

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        if events > _MOST_EVENTS:
            raise CepsimError(f"A stream of histories has at most {_MOST_EVENTS:,} events.")
        types = self.draw_types(events, random)
        market = np.cumsum(random.normal(0, _STEP / self.types**0.5, events))
        histories, order = np.empty((events, HISTORY)), np.argsort(types, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(types[order])) + 1):
            # The first histories reach back before the stream.
            walk = np.cumsum(random.normal(0, _STEP, HISTORY - 1 + len(own)))
            walk *= (1 - self.market_share) ** 0.5
            walk += self.market_share**0.5 * np.pad(market[own], (HISTORY - 1, 0), "edge")
            prices = (40 * np.exp(bounced(walk + 1, 2))).round(2)
            histories[own] = sliding_window_view(prices, HISTORY)
        offsets = np.arange(0, histories.size + 1, HISTORY, dtype=np.int32)
        lists = pa.ListArray.from_arrays(offsets, histories.ravel())
        return self.table(types, price=histories[:, -1], history=lists)
