"""The purge (PSSC), on each update of CLOCK.

A step has a stack for each key, so a heap finds the step's oldest instance. The eager purge
watches every step. The lazy one watches only the last, and follows the RIPs from there. That
alone would never free a key whose last step does not come, so it also sweeps every W + K.
"""

from typing import NamedTuple

import numpy as np

from cepsim.engines.ais.automaton import Automaton
from cepsim.engines.ais.meter import ALONG_RIPS, PURGE_TESTS, SWEPT, Meter, charge_heap
from cepsim.engines.ais.stacks import CLOCK, INSTANCES, Arrival, Stacks
from cepsim.events.kinds import Ints
from cepsim.kernels import reorder
from cepsim.kernels.bits import Bits, add, has, member_count, no_rows, remove
from cepsim.kernels.jit import inlined
from cepsim.kernels.memory import empty
from cepsim.kernels.state import Rows

# `Expiry.totals`
SWEPT_AT, OCCUPIED, WATCHED = range(3)


class Expiry(NamedTuple):
    first_watched: int  # these steps have a heap
    stop_watched: int
    heaps: Ints  # of positions
    heaps_from: Ints  # by step
    states: Ints  # [step, field]
    occupied: Ints  # the groups that a sweep must visit
    is_occupied: Bits
    totals: Ints


def new_expiry(automaton: Automaton, rows: Rows, groups: int) -> Expiry:
    steps, last = range(len(automaton.lanes)), automaton.length - 1
    watched = steps[last : last + 1] if automaton.optimisations.lazy_purge else steps
    sizes = [member_count(rows.lanes[automaton.lanes[step]]) * (step in watched) for step in steps]
    return Expiry(
        watched.start, watched.stop, empty(sum(sizes)), np.cumsum([0, *sizes]),
        np.zeros((len(steps), 3), np.int64), empty(groups), no_rows(groups), np.zeros(3, np.int64),
    )  # fmt: skip


@inlined
def is_purgeable(ts: int, clock: int, span: int, slack: int) -> bool:
    """`ts + W + K < CLOCK`, arranged so that nothing overflows."""
    return clock - ts - span > slack


@inlined
def _is_watched(expiry: Expiry, step: int) -> bool:
    return expiry.first_watched <= step < expiry.stop_watched


@inlined
def watch(expiry: Expiry, ticks: Ints, arrival: Arrival, position: int, meter: Meter) -> None:
    """See to it that a new instance will be purged."""
    step, totals = arrival.step, expiry.totals
    if _is_watched(expiry, step):
        reorder.push(expiry.heaps[expiry.heaps_from[step] :], expiry.states[step], ticks, position)
        charge_heap(meter, expiry.states[step])
        totals[WATCHED] += 1
    elif not has(expiry.is_occupied, arrival.group):
        if totals[OCCUPIED] == 0:
            totals[SWEPT_AT] = arrival.ts
        add(expiry.is_occupied, arrival.group)
        expiry.occupied[totals[OCCUPIED]] = arrival.group
        totals[OCCUPIED] += 1


@inlined
def _purge_below(stacks: Stacks, stack: np.record, bottom: int) -> None:
    stacks.totals[INSTANCES] -= bottom - stack.bottom
    stack.bottom, stack.divider = bottom, max(stack.divider, bottom)


@inlined
def _follow_rips(stacks: Stacks, group: int, last_step: int, at: int, meter: Meter) -> None:
    """All that precedes a purged instance can go too, untested."""
    for step in range(last_step - 1, -1, -1):
        stack, at = stacks.bounds[group, step], stacks.rip[at]
        meter.work[PURGE_TESTS] += 1
        if at < stack.bottom:
            return
        meter.tallies[ALONG_RIPS] += at + 1 - stack.bottom
        _purge_below(stacks, stack, at + 1)


@inlined
def _sweep(automaton: Automaton, stacks: Stacks, expiry: Expiry, meter: Meter) -> None:
    clock, kept = stacks.totals[CLOCK], 0
    for index in range(expiry.totals[OCCUPIED]):
        group, left = expiry.occupied[index], 0
        for step in range(len(automaton.lanes)):
            stack = stacks.bounds[group, step]
            if _is_watched(expiry, step):
                continue
            at = stack.bottom
            while at < stack.top and is_purgeable(
                stacks.ts[at], clock, automaton.span, automaton.slack
            ):
                at += 1
            meter.work[PURGE_TESTS] += at - stack.bottom + 1
            meter.tallies[SWEPT] += at - stack.bottom
            _purge_below(stacks, stack, at)
            left += stack.top - at
        if left:
            expiry.occupied[kept], kept = group, kept + 1
        else:
            remove(expiry.is_occupied, group)
    expiry.totals[SWEPT_AT], expiry.totals[OCCUPIED] = clock, kept


@inlined
def purge(
    automaton: Automaton, stacks: Stacks, expiry: Expiry, ticks: Ints, group_at: Ints, meter: Meter
) -> None:
    clock, span, slack = stacks.totals[CLOCK], automaton.span, automaton.slack
    for step in range(expiry.first_watched, expiry.stop_watched):
        heap, state = expiry.heaps[expiry.heaps_from[step] :], expiry.states[step]
        meter.work[PURGE_TESTS] += 1
        while state[reorder.HELD] and is_purgeable(ticks[heap[0]], clock, span, slack):
            group = group_at[reorder.pop(heap, state, ticks)]
            charge_heap(meter, state)
            meter.work[PURGE_TESTS] += 1
            expiry.totals[WATCHED] -= 1
            stack = stacks.bounds[group, step]
            if automaton.optimisations.lazy_purge:
                _follow_rips(stacks, group, step, stack.bottom, meter)
            _purge_below(stacks, stack, stack.bottom + 1)
    if expiry.totals[OCCUPIED]:
        meter.work[PURGE_TESTS] += 1
        if is_purgeable(expiry.totals[SWEPT_AT], clock, span, slack):
            _sweep(automaton, stacks, expiry, meter)
