"""What the operator counts: work, which takes time, and tallies, which only describe a run."""

from typing import NamedTuple

from cepsim.events.kinds import Floats, Ints
from cepsim.kernels import reorder
from cepsim.kernels.jit import inlined
from cepsim.kernels.state import MATCH_COUNT, WORK_KINDS, Found, Partial

# The first four are those that the shared kernels count, in their order.
WORK_NAMES = (
    "visit", "condition", "partial", "match", "filter", "lookup", "reorder",
    "stack_push", "stack_search", "stack_shift", "rip_repair", "purge_test",
)  # fmt: skip
FILTERS, LOOKUPS, HEAP_STEPS, PUSHES, SEARCH_STEPS, SHIFTS, RIP_REPAIRS, PURGE_TESTS = range(
    WORK_KINDS, len(WORK_NAMES)
)

TALLY_NAMES = (
    "out_of_order_events", "appended", "sorted_in", "rips_repaired", "outdated",
    "purged_along_rips", "swept", "matches_held", "held_matches_removed",
)  # fmt: skip
BEHIND, APPENDED, SORTED_IN, REPAIRED, OUTDATED, ALONG_RIPS, SWEPT, HELD, REMOVED = range(
    len(TALLY_NAMES)
)


class Meter(NamedTuple):
    prices_ns: Floats
    work: Ints  # of the batch in hand
    spent_ns: Floats  # for each match found, the cost of the batch up to it
    tallies: Ints  # of the whole run


@inlined
def start_attempt(partial: Partial) -> None:
    """An attempt that runs out of room is made again, so its work is counted apart at first."""
    for kind in range(WORK_KINDS):
        partial.counts[kind] = 0


@inlined
def charge_attempt(meter: Meter, partial: Partial, found: Found, matches_before: int) -> None:
    for kind in range(WORK_KINDS):
        meter.work[kind] += partial.counts[kind]
    if found.counts[MATCH_COUNT] > matches_before:
        spent = 0.0
        for kind in range(len(meter.work)):
            spent += meter.work[kind] * meter.prices_ns[kind]
        for match in range(matches_before, found.counts[MATCH_COUNT]):
            meter.spent_ns[match] = spent


@inlined
def charge_heap(meter: Meter, state: Ints) -> None:
    """One push or pop."""
    meter.work[HEAP_STEPS] += 1 + state[reorder.STEPS]
    state[reorder.STEPS] = 0
