"""Sensor readings in a home, for the HYPERSONIC paper's queries B."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from cepsim.events.generators.histories import Shifting, bounced

_SIDE_M = 10


class SmartHome(Shifting):
    """A person walks about a flat: a type for each activity, and the `distance` to its place."""

    kind = "smart-home"

    stride: float = Field(3, ge=0, le=_SIDE_M, description="metres moved in a tick, typically")

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        types = self.draw_types(events, random)
        places = random.uniform(0, _SIDE_M, (2, self.types))
        walk = np.cumsum(random.normal(0, self.stride / 2**0.5, (2, events)), axis=1)
        x, y = person = bounced(walk + _SIDE_M / 2, _SIDE_M)
        distance = np.hypot(*(person - places[:, types]))
        return self.table(types, distance=distance.round(2), x=x.round(2), y=y.round(2))
