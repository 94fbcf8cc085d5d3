"""Faults in the reference."""

from typing import Any

from cepsim.properties.faults.planting import fault


@fault("reference", "kernels.edges.latest_clock")
def window_edge_off_by_one(original: Any, origin: int, span: int) -> int:
    """A window leaves out the event on its edge."""
    return original(origin, span) - 1


@fault("reference", "kernels.edges.earliest_clock")
def lookback_edge_off_by_one(original: Any, origin: int, span: int) -> int:
    """A rule's range leaves out the event on its edge."""
    return original(origin, span) + 1


@fault("reference", "kernels.settle.settle")
def consumption_ignored_between_windows(
    original: Any, program: Any, rows: Any, unconsumed: Any, *rest: Any
) -> int:
    """What a window consumes is forgotten when it closes."""
    return original(program, rows, unconsumed.copy(), *rest)


@fault("reference", "reference.loop.hide")
def consumption_lost_between_slices(original: Any, *arguments: Any) -> None:
    """A slice ignores what earlier slices consumed."""


@fault("reference", "kernels.settle.compare_candidates")
def candidates_left_in_search_order(original: Any, records: Any, one: int, other: int) -> int:
    """Candidates come as the search finds them, not by their last event."""
    return original(records, one, other) and one - other
