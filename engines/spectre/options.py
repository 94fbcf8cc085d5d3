"""What a user can set on `spectre`."""

from typing import Literal

from pydantic import Field

from cepsim.engines.options import ShortcutOptions
from cepsim.sim import settings
from cepsim.sim.settings import cost_like


class SpectreOptions(ShortcutOptions):
    speculation: Literal["repair", "tree"] = Field(
        "repair",
        description="one version a window, repaired from its first conflict; or the paper's tree",
        examples=["tree"],
    )
    completion_probability: float | None = Field(
        None,
        ge=0,
        le=1,
        description="give every consumption group this probability; by default it is learned",
        examples=[0, 0.5, 1],
    )
    smoothing: float = Field(
        0.7, gt=0, le=1, description="the weight of new measurements in the Markov model (alpha)"
    )
    power_step: int = Field(
        10, ge=1, le=10**9, description="events between the model's precomputed powers (l)"
    )
    learn_every: int = Field(
        1000,
        ge=1,
        description="the fewest events measured between two updates of the model (rho)",
        examples=[1, 3],
    )
    check_every: int = Field(
        256,
        ge=1,
        le=10**9,
        description="events between a version's consistency checks, or its checkpoints",
        examples=[1, 1, 2],
    )
    lookahead: int = Field(
        64,
        ge=0,
        le=10**9,
        description="windows in a segment; speculation runs two segments an instance ahead",
        examples=[0, 1, 2],
    )
    early_finish: bool = Field(
        True, description="a version ends with its last partial match, not at its window's end"
    )
    picture_at: float = Field(
        0.5,
        ge=0,
        le=1,
        description="draw the dependency trees once this share of the windows is settled",
    )


class SpectreCosts(settings.Costs):
    process_ns: float = cost_like(
        "visit", "give a window version its next event, on top of the search"
    )
    version_ns: float = cost_like("window", "create, hand out or discard a window version")
    vertex_ns: float = cost_like("visit", "visit a vertex of a dependency tree")
    word_ns: float = cost_like(
        "filter", "check 64 events for consumption, or copy a word of a checkpoint"
    )
    markov_ns: float = cost_like("filter", "update one number of the Markov model")
