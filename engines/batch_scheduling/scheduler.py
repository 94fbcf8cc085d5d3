"""What the splitter asks of a scheduler, and tells it. Each query has a scheduler of its own."""

from typing import ClassVar, NamedTuple

from cepsim.engines.batch_scheduling.messages import Feedback
from cepsim.events.kinds import Ints


class Routed(NamedTuple):
    """What the splitter has just done."""

    rows: Ints  # of the events that it took; -1 for those that the column filters rule out
    times_ns: Ints  # when they came
    sent_ns: Ints  # when they go on
    items: Ints  # instance after instance
    ends: Ints  # of each instance's items
    opened: int  # windows
    memberships: int  # over its events, the sum of the windows that hold each
    open_windows: int  # and that of all open windows
    closed_at: Ints  # the instance of each window that closed
    scopes_ns: Ints  # how long each of those was open


class Scheduler:
    needs_feedback: ClassVar[bool] = False
    needs_samples: ClassVar[bool] = False  # of in-window processing latency, in the feedback
    steps = 0  # work done since the splitter last paid for it

    def assign(self, windows: Ints, now_ns: int) -> Ints:
        """An instance for each window that opens. Windows are numbered in that order."""
        raise NotImplementedError

    def note(self, routed: Routed) -> None:
        """Called only if the scheduler needs feedback."""

    def hear(self, feedback: Feedback) -> None:
        pass
