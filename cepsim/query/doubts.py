"""Ways in which valid queries and events are probably not what the user meant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from cepsim.errors import did_you_mean
from cepsim.events.table import SHADOWED_PREFIX, EventTable, loose_spelling
from cepsim.query.outline import Outline, attributes, roles

_YEAR_NS = 31_557_600 * 10**9
_RECENT_YEARS = range(2001, 2070)
_EPOCH_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DIGITS_AS_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def doubts(queries: Sequence[Outline], events: EventTable) -> Iterator[str]:
    read = {name.text for query in queries for name in attributes(query)}
    for name in ("ts", "type", "id"):
        hidden = SHADOWED_PREFIX + name
        if name in read and (hidden in events.columns or hidden in events.unusable):
            yield f"'{name}' is not your column of that name. That one is '{hidden}'."
    yield from _of_times(events)
    named = [name for query in queries for role in roles(query) for name in role.types or ()]
    spellings = defaultdict(list)
    for name in events.types:
        spellings[loose_spelling(name)].append(name)
    for name in dict.fromkeys(named if len(events) else ()):
        if name not in events.types:
            yield f"No event has type '{name}'. {did_you_mean(name, events.types, 'types')}"
        elif alike := [each for each in spellings[loose_spelling(name)] if each not in named]:
            yield f"Some events have type '{alike[0]}', which is not the query's '{name}'."


def _of_times(events: EventTable) -> Iterator[str]:
    time = events.time
    if time.dated or len(events) == 0:
        return
    ends = [int(events.ticks[at]) // time.scale for at in (0, -1)]
    if all(map(_is_date_in_digits, ends)):
        yield (
            f"ts looks like dates ({ends[0]}), but it is read as numbers, so durations will be "
            "wrong. Write the dates like 2013-01-31 17:05:00."
        )
    elif time.unit_ns is not None and ends[0] * time.unit_ns > 1000 * _YEAR_NS:
        for unit, ns in _EPOCH_UNITS.items():
            if _are_recent(ends, ns):
                yield f"ts looks like {unit} since 1970 ({ends[0]}). Is the time unit right?"


def _are_recent(times: list[int], unit_ns: int) -> bool:
    return all(1970 + time * unit_ns // _YEAR_NS in _RECENT_YEARS for time in times)


def _is_date_in_digits(time: int) -> bool:
    with suppress(KeyError, ValueError):
        return datetime.strptime(str(time), _DIGITS_AS_DATES[len(str(time))]).year in _RECENT_YEARS
    return False
