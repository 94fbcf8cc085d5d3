"""What a user can set on the modelled machine."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from cepsim.options import Options

if TYPE_CHECKING:
    from cepsim.query.plan import Plan

__all__ = ["Costs", "Options", "Settings", "cost"]

_MOST_CONDITIONS_IN_CORR = 10**9  # so that counts stay far inside 64 bits


def cost(nanoseconds: float, description: str) -> Any:
    return Field(nanoseconds, ge=0, le=1e12, description=description)


class Costs(Options):
    """Nanoseconds on a core for each counted operation.

    The defaults are assumptions, round numbers of the size that compiled code takes.
    """

    ingest_ns: float = cost(10, "take an event from the source")
    reorder_ns: float = cost(5, "one step in the K-slack heap")
    filter_ns: float = cost(1, "one column filter on one event")
    lookup_ns: float = cost(5, "find an event's key group")
    window_ns: float = cost(20, "open or close a window")
    visit_ns: float = cost(5, "look at an event for a window or a partial match")
    condition_ns: float = cost(5, "test one condition")
    corr_ns: float = cost(0, "one CORR, on top of its condition; for an expensive function")
    partial_ns: float = cost(15, "make a partial match")
    match_ns: float = cost(30, "make a match")
    hand_off_ns: float = cost(10, "send or receive one item")
    merge_ns: float = cost(10, "put one item in order")
    lock_ns: float = cost(20, "take a lock")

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

    def quantum_for(self, events: int) -> int:
        """Small against the stream and the queues, so that batching hardly shows in the figures."""
        return self.quantum or max(1, min(events // 256, self.queue_capacity // 16, 4096))
