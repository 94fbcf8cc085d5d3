"""The plainest stream, which the benchmark workloads use."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from cepsim.events.generators import Scenario


class Uniform(Scenario):
    """One event a tick, with a type, a `key` and an `x` below 1,000, all drawn uniformly."""

    kind = "uniform"

    types: str = Field("ABC", pattern="^[A-Za-z]+$", description="a letter for each type")
    keys: int = Field(1000, ge=1, le=2**62, description="how many keys there are")

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        types = pa.array(list(self.types)).take(random.integers(len(self.types), size=events))
        keys, x = random.integers(self.keys, size=events), random.integers(1000, size=events)
        return pa.table({"ts": np.arange(events), "type": types, "key": keys, "x": x})
