"""Tell whether a failure is a race, and find the step that decides it."""

from collections.abc import Callable
from typing import NamedTuple

from cepsim.properties.case import Case
from cepsim.properties.checker import Outcome
from cepsim.properties.schedules import Description, assorted
from cepsim.sim.machine import Step

_CONTINUATIONS = 18


class Parting(NamedTuple):
    place: int  # the first step at which two runs differ, counted from 0
    failing: Step | None
    passing: Step | None


def passing_fork(
    check: Callable[[Case], Outcome], case: Case, at: int, turns: int, tries: int = _CONTINUATIONS
) -> Description | None:
    """A schedule that passes although it follows the failing one for `at` turns."""
    for after in assorted(tries, turns - at):
        schedule = {"kind": "forked", "before": case.schedule, "turns": at, "after": after}
        if check(case.changed(schedule=schedule)).finding is None:
            return schedule
    return None


def closest_passing(check: Callable[[Case], Outcome], case: Case) -> Description | None:
    """A passing schedule that follows the failing one for long, found by bisection, or None."""
    turns = check(case).turns
    best = passing_fork(check, case, 0, turns, 6 * _CONTINUATIONS)  # this decides the verdict
    low, high = 0, turns
    while best and high - low > 1:
        middle = (low + high) // 2
        if found := passing_fork(check, case, middle, turns):
            best, low = found, middle
        else:
            high = middle
    return best


def parting(failing: list[Step], passing: list[Step]) -> Parting:
    pairs = zip([*failing, None], [*passing, None], strict=False)
    for place, (one, other) in enumerate(pairs):
        if (
            one is None
            or other is None
            or (one.process, one.action) != (other.process, other.action)
        ):
            return Parting(place, one, other)
    raise AssertionError("both lists end in None")
