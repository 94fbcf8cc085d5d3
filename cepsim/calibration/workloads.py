"""Workloads to time: a pattern on a uniform stream."""

from typing import NamedTuple

from cepsim.events.generate import generate
from cepsim.events.read import read_events
from cepsim.task import Task, queries_of


class Workload(NamedTuple):
    types: str
    pattern: str
    keys: int = 1

    def task(self, events: int) -> Task:
        stream = generate("uniform", events, 7, types=self.types, keys=self.keys)
        return Task(queries_of(f"PATTERN {self.pattern}"), read_events(stream), max_match_mb=8192)
