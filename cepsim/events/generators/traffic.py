"""The traffic scenario of the batch-scheduling paper."""

import math
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from cepsim.errors import CepsimError
from cepsim.events.generators import Scenario
from cepsim.events.kinds import Floats

_START = np.datetime64("2024-01-01", "us")
_LONGEST_S = 200 * 365 * 86_400


def times_column(seconds: Floats) -> pa.Array:
    """Date-times, so that a stream needs no flag to be played at its own pace."""
    if seconds[-1] > _LONGEST_S:
        raise CepsimError("That stream would last over 200 years. Ask for fewer or denser events.")
    return pa.array(_START + (seconds * 1e6).round().astype("timedelta64[us]"))


class Traffic(Scenario):
    """Cars with a `plate` pass two cameras, L1 and L2, and a few overtake. About five hours."""

    kind = "traffic"
    default_events = 56_700

    quiet_gap_s: float = Field(2, ge=1e-6, le=1e6, description="mean gap between cars, at most")
    busy_gap_s: float = Field(0.2, ge=1e-6, le=1e6, description="mean gap between cars, at least")
    period_s: float = Field(9000, ge=1e-3, le=1e9, description="from one rush hour to the next")
    travel_s: float = Field(500, ge=1e-3, le=1e6, description="from L1 to L2: a window's scope")
    speeders: float = Field(0.02, ge=0, le=1, description="the share of cars that are faster")
    gain: float = Field(0.02, ge=0, le=0.99, description="most of `travel_s` that a speeder saves")

    @model_validator(mode="after")
    def _busy_is_busier(self) -> Self:
        if self.busy_gap_s > self.quiet_gap_s:
            raise ValueError("busy_gap_s must not be above quiet_gap_s")
        return self

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        # As many cars as events, so that the stream is cut off while traffic still flows.
        entries = self._when(np.cumsum(random.exponential(size=events)))
        saved = self.gain * random.random(events) * (random.random(events) < self.speeders)
        seconds = np.concatenate([entries, entries + self.travel_s * (1 - saved)])
        order = np.argsort(seconds, kind="stable")[:events]
        types = pa.array(["L1", "L2"]).take(order // events)
        return pa.table(
            {"ts": times_column(seconds[order]), "type": types, "plate": order % events}
        )

    def _when(self, cars: Floats) -> Floats:
        """The times by which so many cars are expected. The mean gap is a cosine of time that
        starts at its top, and this is the inverse of the integral of one over it."""
        mean_gap_s = math.sqrt(self.quiet_gap_s * self.busy_gap_s)
        periods, part = np.divmod(cars * mean_gap_s / self.period_s, 1)
        stretch = math.sqrt(self.quiet_gap_s / self.busy_gap_s)
        angle = np.arctan2(stretch * np.sin(np.pi * part), np.cos(np.pi * part))
        return (periods + angle / np.pi) * self.period_s
