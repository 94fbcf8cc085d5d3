"""A verification campaign: generate cases until one fails or the budget is spent, then shrink."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis.errors import Flaky, Unsatisfiable
from hypothesis.strategies import SearchStrategy

from cepsim.errors import Unsupported
from cepsim.properties.case import Case, Counterexample, Finding, Subject
from cepsim.properties.checker import Outcome, Search
from cepsim.properties.race import closest_passing, passing_fork
from cepsim.properties.shrink import Shrinker

_ROUND = 500  # Hypothesis remembers all cases of a run, so long campaigns take several
_SHRINK_CALLS = 200
_SHRINK_S = 15  # for each of the two shrinkers; only slow subjects get there
_SCHEDULE_BLIND = ("hang", "repeat")  # too slow, or pointless, to try other schedules on


class Checking(Protocol):
    def check(self, case: Case, record: bool = False, search: Search | None = None) -> Outcome: ...


@dataclass
class Report:
    subject: Subject
    probes: dict[str, int]  # how many cases reached each
    cases: int = 0
    with_matches: int = 0
    disordered: int = 0  # cases in which an event really arrived out of order
    set_aside: int = 0
    schedules: int = 0  # in a search of all schedules
    incomplete: int = 0  # cases with more schedules than the search takes
    search_s: float = 0  # until the budget was spent or a case failed
    counterexample: Counterexample | None = field(default=None, repr=False)

    @property
    def unreached(self) -> list[str]:
        return [name for name, count in self.probes.items() if count == 0]


@dataclass(frozen=True)
class Budget:
    cases: int | None
    seconds: float | None


class _Stop(BaseException):
    """Leaves Hypothesis at once."""


class _Failed(Exception):
    pass


class Campaign:
    def __init__(
        self,
        checker: Checking,
        report: Report,
        budget: Budget,
        preemptions: int | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self.checker, self.report, self.budget = checker, report, budget
        self.preemptions, self.progress = preemptions, progress
        self._failure: tuple[Case, Finding] | None = None
        self._started = self._failed_at = time.monotonic()
        self._shrink_calls = 0

    def run(self, cases: SearchStrategy[Case], first_seed: int, keeps_query: bool) -> Report:
        with suppress(_Stop, _Failed, Flaky):
            for round in range(2**31):
                self._round(cases, first_seed << 32 | round)
        if self._failure:
            self.report.counterexample = self._explain(*self._failure, keeps_query)
        return self.report

    def _round(self, cases: SearchStrategy[Case], round_seed: int) -> None:
        @seed(round_seed)
        @settings(
            settings.get_profile("default"),
            max_examples=_ROUND,
            database=None,
            deadline=None,
            derandomize=False,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate, Phase.shrink],
            verbosity=Verbosity.quiet,
            report_multiple_bugs=False,
        )
        @given(cases)
        def holds(case: Case) -> None:
            if self._reproduces(case) if self._failure else self._fails(case):
                raise _Failed

        try:
            holds()
        except Unsatisfiable:
            name = self.report.subject.name
            raise Unsupported(
                f"{name} refuses every generated query. Give it one with --query."
            ) from None

    def _fails(self, case: Case) -> bool:
        report, budget = self.report, self.budget
        left_s = (budget.seconds or math.inf) - report.search_s
        search = None if self.preemptions is None else Search(self.preemptions, left_s)
        outcome = self.checker.check(case, search=search)
        self._started += outcome.compile_s
        report.set_aside += outcome.set_aside
        report.cases += not outcome.set_aside
        report.with_matches += outcome.matches > 0
        report.disordered += outcome.is_disordered
        report.schedules += outcome.schedules
        report.incomplete += not outcome.complete
        for name in outcome.probes:
            report.probes[name] = report.probes.get(name, 0) + 1
        self._failed_at = time.monotonic()
        report.search_s = self._failed_at - self._started
        if outcome.finding:
            self._failure = (
                case.changed(schedule=outcome.schedule or case.schedule),
                outcome.finding,
            )
            if self.progress:
                self.progress(1)
            return True
        spent = max(
            max(report.cases, report.set_aside / 2) / budget.cases if budget.cases else 0,
            report.search_s / budget.seconds if budget.seconds else 0,
        )
        if self.progress:
            self.progress(min(spent, 0.99))
        if spent >= 1:
            raise _Stop
        return False

    def _reproduces(self, case: Case) -> bool:
        assert self._failure
        self._shrink_calls += 1
        is_slow = self.preemptions is not None or self._failure[1].broke == "hang"
        if (
            is_slow
            or self._shrink_calls > _SHRINK_CALLS
            or time.monotonic() > self._failed_at + _SHRINK_S
        ):
            raise _Stop
        finding = self.checker.check(case).finding
        if finding is None or finding.broke != self._failure[1].broke:
            return False
        self._failure = min(self._failure, (case, finding), key=lambda failure: _size(failure[0]))
        return True

    def _explain(self, case: Case, finding: Finding, keeps_query: bool) -> Counterexample:
        check = self.checker.check
        # A run has no turns to compare if it is not simulated, or takes its process down with it.
        may_race = finding.broke not in _SCHEDULE_BLIND and check(case).turns > 0
        racy = may_race and passing_fork(check, case, 0, 12 * len(case.events)) is not None
        shrinker = Shrinker(check, case, finding, racy, keeps_query, time.monotonic() + _SHRINK_S)
        shrinker.shrink()
        return Counterexample(
            subject=self.report.subject,
            finding=shrinker.finding,
            case=shrinker.case,
            passing_schedule=closest_passing(check, shrinker.case) if may_race else None,
        )


def _size(case: Case) -> int:
    return len(case.query) + 12 * len(case.events)
