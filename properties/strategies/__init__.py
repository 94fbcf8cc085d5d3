"""Hypothesis strategies for queries, streams, machines, schedules, and whole cases."""

from cepsim.properties.strategies.cases import cases, queries
from cepsim.properties.strategies.machines import core_counts, engine_options, machines, schedules
from cepsim.properties.strategies.streams import Stream, streams

__all__ = [
    "Stream",
    "cases",
    "core_counts",
    "engine_options",
    "machines",
    "queries",
    "schedules",
    "streams",
]
