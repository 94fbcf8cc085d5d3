"""What it takes to turn an event into a row, which whoever receives the stream pays for."""

from typing import NamedTuple

from cepsim.query.plan import Layout


class Intake(NamedTuple):
    filters: int  # on every event
    lookups: int  # on each that the filters keep
    conditions: int  # likewise


def intake(layout: Layout) -> Intake:
    filters = len(layout.filters) + len(layout.common)
    return Intake(filters, min(len(layout.keys), 1), len(layout.residuals))
