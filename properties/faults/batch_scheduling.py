"""Faults in the split, process and merge framework."""

from typing import Any

from cepsim.properties.faults.planting import fault

_FRAMEWORK = "engines.batch_scheduling"


@fault("round-robin", f"{_FRAMEWORK}.routing.has_expired")
def splitter_closes_on_the_edge(original: Any, latest: int, clock: int) -> bool:
    """The splitter closes a window before the event on its edge."""
    return latest <= clock


@fault("round-robin", f"{_FRAMEWORK}.processing.is_out_of_reach")
def early_purge(original: Any, clock: int, terminator_clock: int, span: int) -> bool:
    """An instance forgets an event that is just within a terminator's reach."""
    return original(clock, terminator_clock, span - 1)


@fault("round-robin", f"{_FRAMEWORK}.processing.is_out_of_reach")
def history_never_purged(original: Any, *arguments: Any) -> bool:
    """An instance keeps a rule's history until the stream ends."""
    return False


@fault("round-robin", f"{_FRAMEWORK}.merger.may_move_on")
def merger_releases_too_soon(original: Any, order: Any, current: int) -> bool:
    """The merger takes a later window's closing as proof that the current one has closed."""
    return order.windows["is_closed"][current:].any()


@fault("round-robin", f"{_FRAMEWORK}.merger.merger")
def merger_stops_at_first_end(
    original: Any, job: Any, machine: Any, inbox: Any, instances: int, windows: Any
) -> Any:
    """The merger ends when the first instance says that it is done."""
    return original(job, machine, inbox, 1, windows)


@fault("round-robin", f"{_FRAMEWORK}.merger.merger")
def merger_awaits_the_splitter(
    original: Any, job: Any, machine: Any, inbox: Any, instances: int, windows: Any
) -> Any:
    """The merger counts the splitter among those who must say that they are done."""
    return original(job, machine, inbox, instances + 1, windows)


@fault("batch", f"{_FRAMEWORK}.routing.is_first_sending")
def shared_event_sent_once(original: Any, routes: Any, window: int, row: int) -> bool:
    """The splitter keeps one record of what it has sent, so a second instance goes without."""
    return original(routes._replace(sent=[routes.sent[0]] * len(routes.sent)), window, row)


@fault("reactive", f"{_FRAMEWORK}.routing.is_full")
def window_closed_one_event_early(original: Any, latest: int, count: int) -> bool:
    """A window that counts its key's events closes before the last of them."""
    return original(latest - 1, count)


@fault("batch", f"{_FRAMEWORK}.merger.may_move_on")
def merger_skips_a_slow_instance(original: Any, order: Any, current: int) -> bool:
    """The merger stops waiting for a window once matches of a later one have come."""
    return original(order, current) or order.windows["first"][current + 1 :].any()
