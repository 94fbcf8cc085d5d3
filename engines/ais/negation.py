"""Negation. A sequence is tested when it is made, held while a late event could still fall into
one of its gaps, and tested again when none can."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.ais.automaton import NEVER_HELD, Automaton
from cepsim.engines.ais.meter import HELD, Meter, charge_heap
from cepsim.engines.ais.stacks import Stacks, first_above
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels import reorder
from cepsim.kernels.edges import latest_clock
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.qualify import passes
from cepsim.kernels.state import VISITS, Partial, Rows
from cepsim.query import plan as p

_SLOT_BITS = 32


class Held(NamedTuple):
    """Sequences that wait. In the heap, each is its `hold_step`'s position and then its slot."""

    sequences: Ints  # [slot, step] rows
    heap: Ints
    free: Ints  # slots; as many count as are not in use
    state: Ints  # the heap's


def nothing_held(length: int) -> Held:
    heap, free = np.empty((2, 0), np.int64)
    return Held(np.empty((0, length), np.int64), heap, free, np.zeros(3, np.int64))


def with_room(held: Held, slots: int) -> Held:
    old, in_use = len(held.heap), held.state[reorder.HELD]
    sequences = np.empty((slots, held.sequences.shape[1]), np.int64)
    heap, free = np.empty((2, slots), np.int64)
    sequences[:old], heap[:old] = held.sequences, held.heap
    free[: slots - in_use] = np.concatenate([held.free[: old - in_use], np.arange(old, slots)])
    return Held(sequences, heap, free, held.state)


@inlined
def is_negated(
    program: p.Program,
    automaton: Automaton,
    rows: Rows,
    stacks: Stacks,
    group: int,
    partial: Partial,
) -> bool:
    """Whether an event that has arrived removes the sequence in hand."""
    bound, length = partial.bound, automaton.length
    for index in range(len(automaton.negations)):
        negation, stack = automaton.negations[index], stacks.bounds[group, length + index]
        step = program.steps[negation.step]
        gap_start = bound[negation.before - 1]
        gap_stop = bound[negation.before] if negation.before < length else INT_MAX
        window_end = latest_clock(rows.cells[np.uint64(bound[0]), p.CLOCK], automaton.span)
        at = first_above(
            stacks.row, stack.bottom, stack.top, gap_start, partial.counts, int64(VISITS)
        )
        while at < stack.top and stacks.row[at] < gap_stop and stacks.ts[at] <= window_end:
            partial.counts[VISITS] += 1
            if passes(program, rows, partial, step.tests_from, step.tests_to, stacks.row[at]):
                return True
            at += 1
    return False


@inlined
def is_safe(gap_end_ts: int, clock: int, slack: int) -> bool:
    """At exactly K behind the clock, an event with the same `ts` can still fall into the gap."""
    return clock - gap_end_ts > slack


@inlined
def must_wait(automaton: Automaton, rows: Rows, partial: Partial, clock: int) -> bool:
    if automaton.hold_step == NEVER_HELD:
        return False
    ts = rows.cells[np.uint64(partial.bound[automaton.hold_step]), p.CLOCK]
    return not is_safe(ts + automaton.hold_offset, clock, automaton.slack)


@inlined
def free_slots(held: Held) -> int:
    return len(held.heap) - held.state[reorder.HELD]


@inlined
def hold(
    automaton: Automaton, rows: Rows, ticks: Ints, held: Held, partial: Partial, meter: Meter
) -> None:
    slot = held.free[free_slots(held) - 1]
    for step in range(automaton.length):
        held.sequences[slot, step] = partial.bound[step]
    position = rows.cells[partial.bound[automaton.hold_step], p.POSITION]
    reorder.push(held.heap, held.state, ticks, position << _SLOT_BITS | slot)
    charge_heap(meter, held.state)
    meter.tallies[HELD] += 1


@inlined
def first_is_due(automaton: Automaton, ticks: Ints, held: Held, clock: int) -> bool:
    ts = ticks[held.heap[0] >> _SLOT_BITS]
    return is_safe(ts + automaton.hold_offset, clock, automaton.slack)


@inlined
def take_first(ticks: Ints, held: Held, partial: Partial, meter: Meter) -> None:
    """Make the sequence that is due first the one in hand."""
    slot = reorder.pop(held.heap, held.state, ticks) & (1 << _SLOT_BITS) - 1
    charge_heap(meter, held.state)
    held.free[free_slots(held) - 1] = slot
    for step in range(held.sequences.shape[1]):
        partial.bound[step] = held.sequences[slot, step]
