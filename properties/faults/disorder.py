"""Faults in K-slack."""

from typing import Any

from cepsim.properties.faults.planting import fault


@fault("reference", "events.slack.is_late")
def late_at_exactly_k(original: Any, behind: Any, slack: int) -> Any:
    """An event exactly K behind the clock is dropped."""
    return original(behind + (behind > 0), slack)


@fault("round-robin", "kernels.reorder.precedes")
def ties_by_arrival(original: Any, ticks: Any, one: int, other: int) -> bool:
    """The buffer compares timestamps only, so ties do not leave in order of id."""
    return ticks[one] < ticks[other]


@fault("round-robin", "kernels.reorder.may_release")
def buffer_releases_early(original: Any, ticks: int, clock: int, slack: int) -> bool:
    """The buffer lets an event go while a tie with a smaller id can still arrive."""
    return original(ticks, clock + 1, slack)
