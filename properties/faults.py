"""Planted faults: realistic bugs that the verifier must catch.

Each replaces one small decision of a real engine, in a process of its own with the JIT off.
"""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from cepsim.errors import CepsimError, did_you_mean

Replacement = Callable[..., Any]  # takes the original function, then its arguments


class Fault(NamedTuple):
    engine: str
    target: str
    replacement: Replacement


FAULTS: dict[str, Fault] = {}

_FRAMEWORK = "engines.batch_scheduling"


def _fault(engine: str, target: str) -> Callable[[Replacement], Replacement]:
    def register(replacement: Replacement) -> Replacement:
        FAULTS[replacement.__name__.replace("_", "-")] = Fault(engine, target, replacement)
        return replacement

    return register


def fault_named(name: str) -> Fault:
    if name not in FAULTS:
        raise CepsimError(
            f"There is no planted fault '{name}'. {did_you_mean(name, FAULTS, 'faults')}"
        )
    return FAULTS[name]


def plant(name: str) -> None:
    """Replace the fault's target wherever it has been imported. There is no way back."""
    _, target, replacement = fault_named(name)
    home, _, attribute = f"cepsim.{target}".rpartition(".")
    owner = pkgutil.resolve_name(home)
    original = getattr(owner, attribute)

    def planted(*arguments: Any) -> Any:
        return replacement(original, *arguments)

    modules = [module for key, module in sys.modules.items() if key.startswith("cepsim.")]
    for holder in (owner, *modules):
        if vars(holder).get(attribute) is original:
            setattr(holder, attribute, planted)


# ---- The reference


@_fault("reference", "kernels.edges.latest_clock")
def window_edge_off_by_one(original: Any, origin: int, span: int) -> int:
    """A window leaves out the event on its edge."""
    return original(origin, span) - 1


@_fault("reference", "kernels.edges.earliest_clock")
def lookback_edge_off_by_one(original: Any, origin: int, span: int) -> int:
    """A rule's range leaves out the event on its edge."""
    return original(origin, span) + 1


@_fault("reference", "kernels.settle.settle")
def consumption_ignored_between_windows(
    original: Any, program: Any, rows: Any, unconsumed: Any, *rest: Any
) -> int:
    """What a window consumes is forgotten when it closes."""
    return original(program, rows, unconsumed.copy(), *rest)


@_fault("reference", "reference.loop.hide")
def consumption_lost_between_slices(original: Any, *arguments: Any) -> None:
    """A slice ignores what earlier slices consumed."""


@_fault("reference", "kernels.settle.compare_candidates")
def candidates_left_in_search_order(original: Any, records: Any, one: int, other: int) -> int:
    """Candidates come as the search finds them, not by their last event."""
    return original(records, one, other) and one - other


# ---- K-slack


@_fault("reference", "events.slack.is_late")
def late_at_exactly_k(original: Any, behind: Any, slack: int) -> Any:
    """An event exactly K behind the clock is dropped."""
    return original(behind + (behind > 0), slack)


@_fault("round-robin", "kernels.reorder.precedes")
def ties_by_arrival(original: Any, ticks: Any, one: int, other: int) -> bool:
    """The buffer compares timestamps only, so ties do not leave in order of id."""
    return ticks[one] < ticks[other]


@_fault("round-robin", "kernels.reorder.may_release")
def buffer_releases_early(original: Any, ticks: int, clock: int, slack: int) -> bool:
    """The buffer lets an event go while a tie with a smaller id can still arrive."""
    return original(ticks, clock + 1, slack)


# ---- Round robin


@_fault("round-robin", f"{_FRAMEWORK}.routing.has_expired")
def splitter_closes_on_the_edge(original: Any, latest: int, clock: int) -> bool:
    """The splitter closes a window before the event on its edge."""
    return latest <= clock


@_fault("round-robin", f"{_FRAMEWORK}.processing.is_out_of_reach")
def early_purge(original: Any, clock: int, terminator_clock: int, span: int) -> bool:
    """An instance forgets an event that is just within a terminator's reach."""
    return original(clock, terminator_clock, span - 1)


@_fault("round-robin", f"{_FRAMEWORK}.processing.is_out_of_reach")
def history_never_purged(original: Any, *arguments: Any) -> bool:
    """An instance keeps a rule's history until the stream ends."""
    return False


@_fault("round-robin", f"{_FRAMEWORK}.merger.WindowOrder.may_move_on")
def merger_releases_too_soon(original: Any, order: Any) -> bool:
    """The merger takes a later window's closing as proof that the current one has closed."""
    return any(window >= order.current for window in order.closed)


@_fault("round-robin", f"{_FRAMEWORK}.merger.merger")
def merger_stops_at_first_end(
    original: Any, job: Any, machine: Any, inbox: Any, instances: int
) -> Any:
    """The merger ends when the first instance says that it is done."""
    return original(job, machine, inbox, 1)


@_fault("round-robin", f"{_FRAMEWORK}.merger.merger")
def merger_awaits_the_splitter(
    original: Any, job: Any, machine: Any, inbox: Any, instances: int
) -> Any:
    """The merger counts the splitter among those who must say that they are done."""
    return original(job, machine, inbox, instances + 1)
