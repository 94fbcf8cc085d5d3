"""K-slack: which events are late, the smallest K at which none is, and how long the rest wait."""

import math
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from cepsim.errors import CepsimError
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.events.table import EventTable
from cepsim.events.timebase import TimeBase, parse_duration

Slack = str | float | timedelta


def slack_ticks(slack: Slack, events: EventTable) -> int:
    try:
        return min(math.floor(events.time.ticks(*parse_duration(slack))), INT_MAX)
    except CepsimError as error:
        raise CepsimError(f"slack: {error}") from None


def lateness(events: EventTable) -> Ints:
    """How far each event is behind CLOCK when it arrives, in arrival order."""
    ticks = events.ticks[events.arrivals()]
    clock = np.maximum.accumulate(ticks)
    clock -= ticks
    return clock


def arrival_times(events: EventTable) -> Ints:
    """In ticks and in arrival order. With no arrival column, an event arrives at CLOCK."""
    times = events.ticks if events.arrival_ticks is None else events.arrival_ticks
    return np.maximum.accumulate(times[events.arrivals()])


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
        first = int(events.ids[positions[0]]), int(events.ticks[positions[0]]), int(behind[late][0])
        raise late_error(events.time, slack, first, int(behind.max()), len(positions))
    return (events.without(positions) if len(positions) else events), events.ids[positions]


def late_error(
    time: TimeBase, slack: int, first: tuple[int, int, int], most_behind: int, count: int
) -> CepsimError:
    """`first` is the first late event's id, its ticks, and how far it is behind."""
    (event, ticks, behind), show = first, time.show_duration
    return CepsimError(
        f"The event with id {event} (ts {time.show_instant(ticks)}) is late: it arrives "
        f"{show(behind)} behind the clock, and the slack is {show(slack)}. "
        f"The smallest slack that holds every event is {show(most_behind)}. "
        f"To leave out the late events ({count:,} in all), use --late drop."
    )


class Buffering(NamedTuple):
    """What a K-slack buffer that takes no time does to a stream. Times are by position."""

    arrived: Ints
    released: Ints
    peak: int  # events


def buffering(events: EventTable, slack: int) -> Buffering:
    """For a stream with no late event. Its last arrival empties the buffer."""
    arrivals, times = events.arrivals(), arrival_times(events)
    ticks = events.ticks - events.ticks[:1]  # from 0, so that nothing overflows
    safe_below = np.maximum.accumulate(ticks[arrivals]) - slack
    freed_by = np.minimum(safe_below.searchsorted(ticks, "right"), len(events) - 1)
    held = np.arange(1, len(events) + 1) - ticks.searchsorted(safe_below)
    arrived = np.empty_like(times)
    arrived[arrivals] = times
    return Buffering(arrived, times[freed_by], int(held.max(initial=0)))
