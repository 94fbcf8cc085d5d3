"""The semantics in plain Python: short, slow and plainly right.

It shares only the syntax tree with the engines, and takes queries that have passed the checks.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from cepsim.query.syntax import Query, Rule
from cepsim.reference.spec.patterns import pattern_matches
from cepsim.reference.spec.rules import rule_matches
from cepsim.reference.spec.values import Event, Match, Time


def stream_of(
    arrived: list[tuple[int, dict[str, Any]]], slack: Fraction | int | None
) -> list[Event]:
    """The events that are not late, in stream order."""
    on_time, clock = [], None
    for ticks, attributes in arrived:
        if slack is None or clock is None or not ticks < clock - slack:
            on_time.append((ticks, attributes))
        clock = ticks if clock is None else max(clock, ticks)
    on_time.sort(key=lambda event: (event[0], event[1]["id"]))
    return [Event(position, *event) for position, event in enumerate(on_time)]


def matches(query: Query, stream: list[Event], time: Time, most: int) -> Iterator[Match]:
    """A query's matches in order. Raises `TooMany` if a window has over `most` candidates."""
    if isinstance(query, Rule):
        return rule_matches(query, stream, time)
    return pattern_matches(query, stream, time, most)
