"""Faults in K-slack, and in matching without it."""

from typing import Any

from cepsim.kernels.state import DONE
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


# The three ways in which in-order SASE fails on a disordered stream.


@fault("ais", "engines.ais.scan.take_at_step")
def missed_retrieval(
    original: Any, program: Any, automaton: Any, stream: Any, state: Any, arrival: Any, *rest: Any
) -> int:
    """A state of the NFA is active only once the one before it holds an instance."""
    if 0 < arrival.step < automaton.length:
        previous = state.stacks.bounds[arrival.group, arrival.step - 1]
        if previous.bottom == previous.top:
            return DONE
    return original(program, automaton, stream, state, arrival, *rest)


@fault("ais", "engines.ais.stacks.is_in_order")
def misplacement(original: Any, stacks: Any, arrival: Any) -> bool:
    """Every event is appended to its stack, however late it is."""
    return True


@fault("ais", "engines.ais.purge.is_purgeable")
def purge_ignores_slack(original: Any, ts: int, clock: int, span: int, slack: int) -> bool:
    """An instance is purged when it leaves the window, although a late event can still use it."""
    return original(ts, clock, span, 0)


@fault("ais", "engines.ais.negation.is_safe")
def release_on_a_tie(original: Any, gap_end_ts: int, clock: int, slack: int) -> bool:
    """A held match is released at `<=`, while an event tied with its gap's end can still come."""
    return clock - gap_end_ts >= slack
