"""Shrink a failing case further than Hypothesis can, by cutting the case itself."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cepsim.errors import CepsimError
from cepsim.properties.case import Case, Finding
from cepsim.properties.checker import Outcome
from cepsim.properties.schedules import assorted
from cepsim.properties.simplify import shorter_queries
from cepsim.query.outline import attributes
from cepsim.query.read import read_queries

Check = Callable[[Case], Outcome]

_RETRIES = 12


@dataclass
class Shrinker:
    check: Check
    case: Case
    finding: Finding
    racy: bool  # a smaller case may need another schedule to fail
    keeps_query: bool  # it is the user's own
    deadline: float

    def shrink(self) -> None:
        while self._drop_events() | self._adopt_any(self._simpler) | self._adopt_any(self._shorter):
            pass

    def _adopt_any(self, variants: Callable[[], Iterator[Case]]) -> bool:
        before = self.case
        while any(map(self._adopt, variants())):
            pass
        return self.case is not before

    def _shorter(self) -> Iterator[Case]:
        for text in () if self.keeps_query else shorter_queries(self.case.query):
            yield self.case.changed(query=text)

    def _adopt(self, case: Case) -> bool:
        """Take a case if it fails in the same way."""
        share = 1 if case.query == self.case.query else 4  # a shorter query seldom moves the race
        retries = assorted(_RETRIES * self.racy // share, 12 * len(case.events))
        for schedule in (case.schedule, *retries):
            if time.monotonic() > self.deadline:
                return False
            try:
                finding = self.check(tried := case.changed(schedule=schedule)).finding
            except CepsimError:
                return False
            if finding and finding.broke == self.finding.broke:
                self.case, self.finding = tried, finding
                return True
        return False

    def _drop_events(self) -> bool:
        before = len(self.case.events)
        for size in sorted(
            {max(1, before >> shift) for shift in range(1, before.bit_length() + 1)}
        )[::-1]:
            start = 0
            while start < len(events := self.case.events):
                if not self._adopt(
                    self.case.changed(events=events[:start] + events[start + size :])
                ):
                    start += size
        return len(self.case.events) < before

    def _simpler(self) -> Iterator[Case]:
        case = self.case
        yield from (case.changed(cores=cores) for cores in range(1, min(case.cores, 4)))
        for name in sorted(case.options.keys() - {"quantum"}):
            yield case.changed(options={k: v for k, v in case.options.items() if k != name})
        for name, value in case.options.items():
            if type(value) is int and value > 1:
                yield case.changed(options=case.options | {name: 1})
        defaults: dict[str, Any] = {"also": "", "slack": None, "time_unit": None}
        yield from (case.changed(**{k: v}) for k, v in defaults.items() if getattr(case, k) != v)
        if case.events != (
            ordered := sorted(case.events, key=lambda row: (row["ts"], row.get("id", 0)))
        ):
            yield case.changed(events=ordered)
        read = {name.text for query in read_queries(case.query) for name in attributes(query)}
        for name in sorted(case.events[0].keys() - read - {"ts", "type"} if case.events else ()):
            yield case.changed(
                events=[{k: v for k, v in row.items() if k != name} for row in case.events]
            )
