"""Check one case: every property, on one subject, in this process."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from cepsim.errors import CepsimError, LimitExceeded, describe_crash
from cepsim.properties import invariants
from cepsim.properties.case import Case, Finding, Subject
from cepsim.properties.laws import LAWS, broken_law
from cepsim.properties.program import check_program
from cepsim.properties.schedules import Description, every_schedule, make_schedule
from cepsim.properties.trial import Answer, Run, against_spec, sequential, simulate, task_for
from cepsim.refusals import SEQUENTIAL, check_supported
from cepsim.sim.engine import Engine, is_real
from cepsim.sim.machine import Step
from cepsim.sim.registry import load_engine
from cepsim.task import Task

LATE_PROBE = "late event dropped"
MOST_SCHEDULES = 20_000  # for one case


class Search(NamedTuple):
    preemptions: int
    seconds: float


@dataclass
class Outcome:
    finding: Finding | None = None
    set_aside: bool = False  # too large for the spec
    matches: int = 0
    is_disordered: bool = False
    probes: set[str] = field(default_factory=set)
    turns: int = 0
    steps: list[Step] = field(default_factory=list)
    schedules: int = 0  # explored, in a search of all of them
    compile_s: float = 0  # which a budget does not count
    complete: bool = True  # whether that search reached its end
    schedule: Description | None = None  # the one that it failed on


def engine_of(subject: Subject) -> type[Engine] | None:
    """The engine's class, unless the subject is the reference or a command."""
    return None if subject.engine in (None, *SEQUENTIAL) else load_engine(subject.engine or "")


class Checker:
    """`on_run` is called as each run of the subject starts, for whoever watches for hangs."""

    def __init__(
        self,
        subject: Subject,
        engine: type[Engine] | None,
        on_run: Callable[[], None] = lambda: None,
    ) -> None:
        self.subject, self.engine, self.on_run = subject, engine, on_run

    def check(self, case: Case, record: bool = False, search: Search | None = None) -> Outcome:
        """With `search`, try every schedule up to its bound instead of the case's own."""
        task = task_for(case)
        try:
            expected = sequential(task, "spec")
        except LimitExceeded:
            return Outcome(set_aside=True)
        outcome = Outcome(matches=0 if isinstance(expected, str) else len(expected))
        outcome.is_disordered = task.arrived.arrival_order is not None
        outcome.probes |= {LATE_PROBE} if task.late_ids else set()
        if self.subject.command:
            outcome.finding = check_program(self.subject, case, expected)
        elif self.engine is None or is_real(self.engine):
            outcome.finding = self._sequential(task, case, expected)
        else:
            check_supported(self.subject.name, self.engine, task.queries)
            if search is None:
                self._one_schedule(self.engine, task, case, expected, outcome, record)
            else:
                self._all_schedules(self.engine, task, case, expected, outcome, search)
        return outcome

    def _sequential(self, task: Task, case: Case, expected: Answer) -> Finding | None:
        self.on_run()
        task.max_match_mb *= 64
        try:
            actual = sequential(task, self.engine or self.subject.engine or "", case.options)
            if finding := against_spec(expected, actual):
                return finding
            broken = None
            with suppress(LimitExceeded):  # a law's variant of the query can be far larger
                broken = broken_law(case.also, case, task) if case.also in LAWS else None
        except LimitExceeded as error:  # the spec managed with far less
            return Finding(broke="crash", message=str(error))
        except CepsimError:
            raise
        except Exception as error:
            return Finding(broke="crash", message=f"The engine crashed: {describe_crash(error)}")
        return Finding(broke=f"law of {case.also}", message=broken) if broken else None

    def _judge(self, run: Run, task: Task, expected: Answer, outcome: Outcome) -> Finding | None:
        outcome.probes |= run.simulation.machine.probes
        outcome.turns, outcome.steps = run.turns, run.steps or []
        return (
            invariants.ends(run)
            or invariants.waits_for_arrival(run)
            or against_spec(expected, run.answer(task))
            or invariants.frees_all_state(run)
        )

    def _one_schedule(
        self,
        engine: type[Engine],
        task: Task,
        case: Case,
        expected: Answer,
        outcome: Outcome,
        record: bool,
    ) -> None:
        self.on_run()
        run = simulate(task, case, engine, make_schedule(case.schedule), record)
        outcome.finding = self._judge(run, task, expected, outcome)
        if outcome.finding is None and case.also == "repeat":
            outcome.finding = invariants.repeats(run, task, case, engine)
        if outcome.finding is None and case.also == "state":
            outcome.finding = invariants.frees_state_as_windows_close(task, case, engine)

    def _all_schedules(
        self,
        engine: type[Engine],
        task: Task,
        case: Case,
        expected: Answer,
        outcome: Outcome,
        search: Search,
    ) -> None:
        deadline = time.monotonic() + search.seconds
        for description, schedule in every_schedule(search.preemptions):
            if outcome.schedules == MOST_SCHEDULES or (
                outcome.schedules and time.monotonic() > deadline
            ):
                outcome.complete = False
                return
            self.on_run()
            outcome.schedules += 1
            outcome.finding = self._judge(
                simulate(task, case, engine, schedule), task, expected, outcome
            )
            if outcome.finding:
                outcome.schedule = description
                return
