"""Generated times are small integers, so a user's query gets numbers in place of its dates."""

from collections.abc import Iterator
from typing import NamedTuple

from cepsim.errors import CepsimError
from cepsim.events.timebase import TimeBase, unit_ns
from cepsim.properties.strategies.domains import time_unit_for
from cepsim.query import syntax as s
from cepsim.query.outline import conditions, mentions
from cepsim.query.read import read_queries


class Undated(NamedTuple):
    text: str
    moments: list[int]  # the numbers that stand for the dates; the earliest is 0


def undated(query: str) -> Undated:
    outlines = read_queries(query)
    parts = [x for each in outlines for x in (*conditions(each), *(o.value for o in each.outputs))]
    dates = {date.at: _nanoseconds(date) for part in parts for date in _dates(part)}
    unit, origin = unit_ns(time_unit_for(outlines) or "s"), min(dates.values(), default=0)
    moments = {at: (nanoseconds - origin) // unit for at, nanoseconds in dates.items()}
    text = outlines[0].query.at.text.content
    for at in sorted(moments, reverse=True):
        text = f"{text[: at.start]}({moments[at]}){text[at.end :]}"
    return Undated(text, sorted(set(moments.values())))


def _dates(node: s.Expression) -> Iterator[s.Literal]:
    if not isinstance(node, s.Operation):
        return
    names = {leaf.name.text for leaf in mentions(node) if leaf.name}
    is_about_time = node.operator in (*s.COMPARISONS, "in") and names & {"ts", "arrival"}
    for operand in node.operands:
        if is_about_time and isinstance(operand, s.Literal) and isinstance(operand.value, str):
            yield operand
        yield from _dates(operand)


def _nanoseconds(date: s.Literal) -> int:
    try:
        return TimeBase(dated=True, date_tick_ns=1).instant(str(date.value))
    except CepsimError as error:
        raise date.at.error(str(error)) from None
