"""Stock quotes, after the two data sets of the SPECTRE paper. Both kinds have the same columns."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from cepsim.events.generators import Scenario
from cepsim.events.kinds import Floats, Ints

_OPENING_BELL = np.datetime64("2017-01-03T14:30:00", "ms")
_MEDIAN_CENTS, _PRICE_SPREAD = 3000, 0.8  # first prices are log-normal
_TYPICAL_MOVE = 0.001  # of the first price


class _Market(Scenario):
    symbols: int
    leaders: int = Field(16, ge=0, description="how many symbols, from S0 on, are `leading`")
    flat: float = Field(0.7, ge=0, le=1, description="the share of quotes that close as they open")

    def _quotes(
        self,
        elapsed_ms: Ints,
        symbol: Ints,
        rise_chance: Floats | float,
        random: np.random.Generator,
    ) -> pa.Table:
        """Each symbol's price is a walk in whole cents, and a quote opens where the last closed."""
        count = len(symbol)
        first = np.ceil(random.lognormal(np.log(_MEDIAN_CENTS), _PRICE_SPREAD, self.symbols))[
            symbol
        ]
        move = np.ceil(random.exponential(_TYPICAL_MOVE, count) * first)
        move *= np.where(random.random(count) < rise_chance, 1, -1)
        move *= random.random(count) >= self.flat
        close = first + _running_totals(move, symbol)
        return pa.table(
            {
                "ts": _OPENING_BELL + elapsed_ms.astype("timedelta64[ms]"),
                "type": pa.repeat("Quote", count),
                "symbol": pa.array([f"S{index}" for index in range(self.symbols)]).take(symbol),
                "leading": symbol < self.leaders,
                "open": _dollars(close - move),
                "close": _dollars(close),
            }
        )


class Rand(_Market):
    """A stock quote each millisecond, of a symbol drawn uniformly (the SPECTRE paper's RAND)."""

    kind = "rand"

    symbols: int = Field(300, ge=1, le=10**6, description="how many symbols there are")

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        symbol = random.integers(self.symbols, size=events)
        return self._quotes(np.arange(events), symbol, 0.5, random)


class MinuteQuotes(_Market):
    """A quote a minute for every stock symbol, in random order. Prices tend to move together."""

    kind = "quotes"

    symbols: int = Field(3000, ge=1, le=10**6, description="how many symbols there are")
    mood: float = Field(
        0.15, ge=0, le=1, description="the spread, over minutes, of the share of moves that rise"
    )

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        minute, minutes = np.arange(events) // self.symbols, -(-events // self.symbols)
        everyone = np.tile(np.arange(self.symbols), (minutes, 1))
        symbol = random.permuted(everyone, axis=1).reshape(-1)[:events]
        rise_chance = random.normal(0.5, self.mood, minutes)[minute]
        return self._quotes(minute * 60_000, symbol, rise_chance, random)


def _running_totals(values: Floats, keys: Ints) -> Floats:
    """For each value, the sum of those with its key so far."""
    order = np.argsort(keys, kind="stable")
    totals, grouped = np.cumsum(values[order]), keys[order]
    before = (totals - values[order])[grouped.searchsorted(grouped)]
    result = np.empty_like(totals)
    result[order] = totals - before
    return result


def _dollars(cents: Floats) -> Floats:
    """A walk that would reach zero bounces off one cent."""
    return (np.abs(cents - 1) + 1) / 100
