"""The options that several schedulers share."""

from pydantic import Field

from cepsim.engines.options import ShortcutOptions

LONGEST_S = 1e9


class FrameworkOptions(ShortcutOptions):
    latency_bound_s: float | None = Field(
        None,
        gt=0,
        le=LONGEST_S,
        examples=[1e-6],
        description="count the events whose operational latency is above this",
    )
    latency_lists: bool = Field(
        False, description="list each event's latencies, and each prediction, in the metrics"
    )


class FeedbackOptions(FrameworkOptions):
    feedback_s: float | None = Field(
        None,
        ge=0,
        le=LONGEST_S,
        examples=[0, 1e-6, 3],
        description="how often instances report to the splitter; by default 50 times a window",
    )


class ModelOptions(FeedbackOptions):
    monitor_s: float | None = Field(
        None,
        gt=0,
        le=LONGEST_S,
        examples=[1e-9, 1e-9, 1e-6],
        description="mtime; by default a fifth of a window, and at least 100 events",
    )
    iat_bins: int = Field(8, ge=1, le=1024, description="bins of inter-arrival time")
    latency_bins: int = Field(8, ge=1, le=1024, description="bins of processing latency, by type")
    iat_bias: float = Field(
        0.25, ge=0, le=100, description="standard deviations taken off inter-arrival times"
    )
    latency_bias: float = Field(
        2, ge=0, le=100, description="standard deviations added to processing latencies"
    )
    compensation: float | None = Field(
        None, ge=0, le=1, description="alpha, from 0 to 1; by default T-COUNT adapts it"
    )
    risk: float = Field(
        1e-5,
        gt=0,
        le=1,
        description="the chance that a burst takes an event past its peak; 1 is the paper's model",
    )
