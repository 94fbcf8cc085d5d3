"""The options that several engines share."""

from pydantic import Field

from cepsim.sim.settings import Options

LONGEST_S = 1e9


class ShortcutOptions(Options):
    column_filters: bool = Field(
        True, description="the splitter tests one-event conditions, and drops what no step can use"
    )
    key_groups: bool = Field(
        True, description="the splitter treats a.key = b.key like PARTITION BY key"
    )


class FrameworkOptions(ShortcutOptions):
    pass


class FeedbackOptions(FrameworkOptions):
    feedback_s: float | None = Field(
        None,
        ge=0,
        le=LONGEST_S,
        examples=[0, 1e-6, 3],
        description="how often instances report to the splitter; by default 50 times a window",
    )
