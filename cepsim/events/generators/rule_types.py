"""The synthetic workload of the CDP paper."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from cepsim.events.generators import Scenario


class RuleTypes(Scenario):
    """One event a tick, with an `att` and a `value`, and a type for each state of some rules."""

    kind = "rule-types"

    states: int = Field(3, ge=1, le=100, description="types in a group: G0S1, G0S2 and so on")
    groups: int = Field(1, ge=1, le=1000, description="how many groups of types there are")
    values: int = Field(50_000, ge=1, le=2**62, description="attributes are from 1 to this")
    history: int = Field(
        0, ge=0, description="so many first events are `Idle` in place of a group's last type"
    )

    def stream(self, events: int, random: np.random.Generator) -> pa.Table:
        names = [f"G{g}S{s + 1}" for g in range(self.groups) for s in range(self.states)]
        types = random.integers(len(names), size=events)
        past = types[: min(self.history, events)]
        past[past % self.states == self.states - 1] = len(names)
        att, value = random.integers(1, self.values, (2, events), endpoint=True)
        named = pa.array([*names, "Idle"]).take(types)
        return pa.table({"ts": np.arange(events), "type": named, "att": att, "value": value})
