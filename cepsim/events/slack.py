"""K-slack: which events are late, and the smallest K at which none is."""

import math
from datetime import timedelta

import numpy as np

from cepsim.errors import CepsimError
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.events.table import EventTable
from cepsim.events.timebase import parse_duration

Slack = str | float | timedelta


def slack_ticks(slack: Slack, events: EventTable) -> int:
    try:
        return min(math.floor(events.time.ticks(*parse_duration(slack))), INT_MAX)
    except CepsimError as error:
        raise CepsimError(f"slack: {error}") from None


def lateness(events: EventTable) -> Ints:
    """How far each event is behind CLOCK when it arrives, in arrival order."""
    ticks = events.ticks[events.arrivals()]
    return np.maximum.accumulate(ticks) - ticks


def lossless_slack(events: EventTable) -> int:
    return int(lateness(events).max(initial=0))


def assumed_slack(events: EventTable, slack: int | None) -> int | None:
    """The K that an engine works with: the given one, or else the smallest that loses nothing.

    None means that the stream is in order, ties included, so that nothing need wait.
    """
    return lossless_slack(events) if slack is None and events.arrival_order is not None else slack


def is_late(behind: Ints, slack: int) -> np.ndarray:
    return behind > slack


def drop_late(events: EventTable, slack: int, *, allowed: bool) -> tuple[EventTable, Ints]:
    """The events that are on time, and the ids of the others in arrival order."""
    if events.arrival_order is None:
        return events, np.empty(0, np.int64)
    behind = lateness(events)
    late = is_late(behind, slack)
    positions = events.arrival_order[late]
    if len(positions) and not allowed:
        first, show = positions[0], events.time.show_duration
        raise CepsimError(
            f"The event with id {events.ids[first]} "
            f"(ts {events.time.show_instant(int(events.ticks[first]))}) is late: it arrives "
            f"{show(int(behind[late][0]))} behind the clock, and the slack is {show(slack)}. "
            f"The smallest slack that holds every event is {show(int(behind.max()))}. "
            f"To leave out the late events ({len(positions):,} in all), use --late drop."
        )
    return (events.without(positions) if len(positions) else events), events.ids[positions]
