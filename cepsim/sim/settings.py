"""What a user can set on the modelled machine."""

import os
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cepsim.errors import CepsimError, did_you_mean
from cepsim.host import host_processors
from cepsim.options import Options
from cepsim.sim.profile import DEFAULT_PROFILE, load_cost_profile

if TYPE_CHECKING:
    from cepsim.query.plan import Plan

__all__ = ["Costs", "Options", "Settings", "cost", "cost_like"]

KERNEL_WORK = ("visit", "condition", "partial", "match")  # in the order that kernels count them

_THREADED_QUANTUM = 32_768
_MOST_CONDITIONS_IN_CORR = 10**9  # so that counts stay far inside 64 bits


def cost(nanoseconds: float, description: str) -> Any:
    return Field(nanoseconds, ge=0, le=1e12, description=description)


def cost_like(kind: str, description: str) -> Any:
    """A cost that a profile sets: it is what that kind of work takes."""
    default = load_cost_profile(DEFAULT_PROFILE).costs[name := f"{kind}_ns"]
    return Field(default, ge=0, le=1e12, description=description, json_schema_extra={"like": name})


class Costs(Options):
    """Nanoseconds on a core for each counted operation. The defaults are the default profile's."""

    ingest_ns: float = cost_like("ingest", "take an event from the source")
    reorder_ns: float = cost_like("reorder", "one step in the K-slack heap")
    filter_ns: float = cost_like("filter", "one column filter on one event")
    lookup_ns: float = cost_like("lookup", "find an event's key group")
    window_ns: float = cost_like("window", "open or close a window")
    visit_ns: float = cost_like("visit", "look at an event for a window or a partial match")
    condition_ns: float = cost_like("condition", "test one condition")
    corr_ns: float = cost(0, "one CORR, on top of its condition; for an expensive function")
    partial_ns: float = cost_like("partial", "make a partial match")
    match_ns: float = cost_like("match", "make a match")
    hand_off_ns: float = cost_like("hand_off", "send or receive one item")
    merge_ns: float = cost_like("merge", "put one item in order")
    lock_ns: float = cost_like("lock", "take a lock")

    @classmethod
    def under(cls, profile: str, given: dict[str, Any]) -> Self:
        """A profile's costs, with those of the given values that are costs in their place."""
        prices, own = load_cost_profile(profile).costs, {}
        for name in prices.keys() - Costs.model_fields.keys():
            hint = did_you_mean(name, Costs.model_fields, "costs")
            raise CepsimError(f"In the cost profile {profile}: there is no cost '{name}'. {hint}")
        for name, field in cls.model_fields.items():
            if isinstance(extra := field.json_schema_extra, dict) and extra.get("like") in prices:
                own[name] = prices[str(extra["like"])]
        return cls.picked_from(own | prices | given)

    @model_validator(mode="after")
    def _corr_can_be_counted(self) -> Self:
        if self.corr_ns > self.condition_ns * _MOST_CONDITIONS_IN_CORR:
            raise ValueError(
                "A CORR is counted as so many conditions, so with this corr_ns, condition_ns must "
                f"be at least {self.corr_ns / _MOST_CONDITIONS_IN_CORR:g}"
            )
        return self

    def declare(self, plan: "Plan") -> None:
        """Make the evaluator count each CORR as `corr_ns` worth of further conditions, which every
        engine then pays for alike."""
        from cepsim.query.plan import CORR

        if self.corr_ns:
            code = plan.program.code
            code["constant"][code["operation"] == CORR] = round(self.corr_ns / self.condition_ns)

    def of(self, counts: dict[str, float]) -> float:
        return sum(count * getattr(self, f"{kind}_ns") for kind, count in counts.items())


class Settings(Options):
    pace: Literal["fast", "trace"] = Field(
        "fast", description="feed events as fast as they are taken, or at their arrival times"
    )
    speedup: float = Field(1, ge=1e-6, description="at the trace's pace, play it this much faster")
    quantum: int | None = Field(
        None,
        ge=1,
        description="most events handled between two yields; by default it fits the stream",
    )
    queue_capacity: int = Field(65_536, ge=1, description="items in a queue before senders wait")
    link_latency_us: float = Field(20, ge=0, le=1e12, description="a link's one-way delay")
    link_jitter_us: float = Field(0, ge=0, le=1e12, description="most extra delay, drawn uniformly")
    link_gbit_s: float = Field(10, ge=1e-9, description="each link's bandwidth")
    helper_cores: bool = Field(
        True, description="give the splitter and the merger cores of their own"
    )

    machine: Literal["model", "threads", "threads-model"] = Field(
        "model", description="simulate; really run on threads; or simulate that run on threads"
    )
    host_cores: int | None = Field(
        None, ge=1, le=4096, description="deal all workers and helpers to so many cores"
    )
    profile: str = Field(
        DEFAULT_PROFILE, description="the costs: a file from `cepsim calibrate`, zen5 or round"
    )

    @field_validator("profile", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, os.PathLike) else given

    @model_validator(mode="before")
    @classmethod
    def _fit_threads(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("machine") not in ("threads", "threads-model"):
            return given
        no_links = {"link_latency_us": 0, "link_jitter_us": 0, "link_gbit_s": 1e12}
        for name in no_links.keys() & given.keys():
            if given[name] != no_links[name]:
                raise ValueError(f"Threads share memory and have no links. Leave out {name}")
        return no_links | {"queue_capacity": 16 * _THREADED_QUANTUM} | given

    @property
    def is_threaded(self) -> bool:
        return self.machine != "model"

    @property
    def is_measured(self) -> bool:
        return self.machine == "threads"

    @property
    def shares_cores(self) -> bool:
        """Whether a helper may have to wait for a worker's core."""
        return self.processors() is not None or not self.helper_cores

    def processors(self) -> int | None:
        """How many cores there are to share, if processes cannot have one each."""
        return self.host_cores or (len(host_processors()) if self.is_threaded else None)

    def quantum_for(self, events: int) -> int:
        """Small against the stream and the queues, so that batching hardly shows in the figures.
        Real threads need larger ones, since each turn runs Python under the interpreter lock."""
        share, most = (16, _THREADED_QUANTUM) if self.is_threaded else (256, 4096)
        return self.quantum or max(1, min(events // share, self.queue_capacity // 16, most))
