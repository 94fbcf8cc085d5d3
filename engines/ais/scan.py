"""The sequence scan: the compiled loop that takes events as they arrive."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.ais.automaton import NEVER_HELD, Automaton
from cepsim.engines.ais.construction import construct
from cepsim.engines.ais.meter import (
    BEHIND,
    FILTERS,
    LOOKUPS,
    REMOVED,
    Meter,
    charge_attempt,
    start_attempt,
)
from cepsim.engines.ais.negation import (
    Held,
    first_is_due,
    free_slots,
    hold,
    is_negated,
    must_wait,
    take_first,
)
from cepsim.engines.ais.purge import WATCHED, Expiry, purge, watch
from cepsim.engines.ais.stacks import (
    CLOCK,
    INSTANCES,
    Arrival,
    Stacks,
    append,
    insert,
    is_in_order,
)
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.kernels import reorder
from cepsim.kernels.bits import has
from cepsim.kernels.jit import hot_kernel, inlined
from cepsim.kernels.settle import add_head, has_room
from cepsim.kernels.state import (
    BINDING_COUNT,
    CANDIDATES,
    CONDITIONS,
    DONE,
    HALTED,
    MATCH_COUNT,
    NEEDS_OUTPUT,
    VARIABLE_BITS,
    Found,
    Partial,
    Rows,
    Scratch,
)
from cepsim.query.plan import POSITION, Program

END_OF_STREAM = -1  # in place of a position
NEEDS_HOLDING_ROOM = -1  # a status
NOT_PLACED = -1

# `State.cursors`. The first three let an event that ran out of room be taken up where it stopped.
HAS_BEGUN, STEPS_DONE, PLACED_AT, PURGED_AT, STATE_BYTES, PEAK_BYTES = range(6)


class Stream(NamedTuple):
    """Rows stand in for events. The scan reads one only once its position has arrived."""

    rows: Rows
    ticks: Ints  # by position, like the next two
    row_at: Ints  # -1 for an event that no step can use
    group_at: Ints
    # The work that finding an event's row and group stands for.
    filters: int
    residuals: int
    lookups: int


class State(NamedTuple):
    stacks: Stacks
    expiry: Expiry
    held: Held
    places: np.ndarray  # PLACE, by step
    cursors: Ints


def new_cursors() -> Ints:
    return np.array([False, 0, NOT_PLACED, INT_MIN, 0, 0])


@inlined
def _begin(stream: Stream, stacks: Stacks, position: int, meter: Meter) -> None:
    """Every event moves CLOCK, even one that no step can use."""
    ts, is_kept = stream.ticks[position], stream.row_at[position] >= 0
    meter.tallies[BEHIND] += ts < stacks.totals[CLOCK]
    stacks.totals[CLOCK] = max(stacks.totals[CLOCK], ts)
    meter.work[FILTERS] += stream.filters
    meter.work[CONDITIONS] += stream.residuals * is_kept
    meter.work[LOOKUPS] += stream.lookups * is_kept


@inlined
def _confirm(program: Program, rows: Rows, length: int, partial: Partial, found: Found) -> None:
    for step in range(length):
        position = rows.cells[np.uint64(partial.bound[step]), POSITION]
        found.bindings[found.counts[BINDING_COUNT] + step] = position << VARIABLE_BITS | step
    opener = rows.cells[np.uint64(partial.bound[0]), POSITION]
    add_head(program, rows, partial, opener, length, found)


@inlined
def _deliver(
    program: Program,
    automaton: Automaton,
    stream: Stream,
    state: State,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> int:
    """Confirm or hold the sequences just made: all of them, or none if they may not fit."""
    partial, length = scratch.partial, automaton.length
    words = partial.counts[CANDIDATES]
    if not has_room(found, words // length, words):
        return NEEDS_OUTPUT
    if automaton.hold_step != NEVER_HELD and free_slots(state.held) < words // length:
        return NEEDS_HOLDING_ROOM
    for at in range(0, words, length):
        for step in range(length):
            partial.bound[step] = scratch.candidates[at + step]
        if must_wait(automaton, stream.rows, partial, state.stacks.totals[CLOCK]):
            hold(automaton, stream.rows, stream.ticks, state.held, partial, meter)
        else:
            _confirm(program, stream.rows, length, partial, found)
    return DONE


@inlined
def take_at_step(
    program: Program,
    automaton: Automaton,
    stream: Stream,
    state: State,
    arrival: Arrival,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> int:
    """SSC with AIS_CLOCK. The step takes the event whatever the other stacks hold."""
    stacks, cursors, last = state.stacks, state.cursors, automaton.length - 1
    appends = automaton.optimisations.ais_clock and is_in_order(stacks, arrival)
    if cursors[PLACED_AT] == NOT_PLACED:
        if appends:
            cursors[PLACED_AT] = append(automaton, stacks, arrival, meter)
        else:
            cursors[PLACED_AT] = insert(automaton, stacks, arrival, meter)
        position = stream.rows.cells[np.uint64(arrival.row), POSITION]
        watch(state.expiry, stream.ticks, arrival, position, meter)
    if arrival.step == last or (arrival.step < last and not appends):
        start_attempt(scratch.partial)
        matches_before, at = found.counts[MATCH_COUNT], cursors[PLACED_AT]
        status = construct(
            program, automaton, stream.rows, stacks, arrival, at, state.places, meter, scratch
        )
        if status == DONE and scratch.partial.counts[CANDIDATES]:
            status = _deliver(program, automaton, stream, state, meter, scratch, found)
        if status != DONE:
            return status
        charge_attempt(meter, scratch.partial, found, matches_before)
    cursors[PLACED_AT] = NOT_PLACED
    return DONE


@inlined
def _take(
    program: Program,
    automaton: Automaton,
    stream: Stream,
    state: State,
    position: int,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> int:
    """Later steps go first, so that an event that fits two is not its own predecessor."""
    row, group = stream.row_at[position], stream.group_at[position]
    steps, cursors = len(automaton.lanes), state.cursors
    while cursors[STEPS_DONE] < steps:
        step = steps - 1 - cursors[STEPS_DONE]
        if has(stream.rows.lanes[automaton.lanes[step]], row):
            arrival = Arrival(group, step, row, stream.ticks[position])
            status = take_at_step(program, automaton, stream, state, arrival, meter, scratch, found)
            if status != DONE:
                return status
        cursors[STEPS_DONE] += 1
    state.stacks.ais_clock[group] = max(state.stacks.ais_clock[group], row)
    return DONE


@inlined
def _release(
    program: Program,
    automaton: Automaton,
    stream: Stream,
    state: State,
    has_ended: bool,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> int:
    """Confirm the held sequences that no event has removed, and none can any more."""
    partial = scratch.partial
    held, rows, clock = state.held, stream.rows, state.stacks.totals[CLOCK]
    while held.state[reorder.HELD] and (
        has_ended or first_is_due(automaton, stream.ticks, held, clock)
    ):
        if scratch.halt[0]:
            return HALTED
        if not has_room(found, 1, automaton.length):
            return NEEDS_OUTPUT
        start_attempt(partial)
        matches_before = found.counts[MATCH_COUNT]
        take_first(stream.ticks, held, partial, meter)
        group = stream.group_at[rows.cells[partial.bound[0], POSITION]]
        if is_negated(program, automaton, rows, state.stacks, group, partial):
            meter.tallies[REMOVED] += 1
        else:
            _confirm(program, rows, automaton.length, partial, found)
        charge_attempt(meter, partial, found, matches_before)
    return DONE


@inlined
def _note_size(automaton: Automaton, stream: Stream, state: State) -> None:
    """An instance is an event and its RIP; a held sequence, its instances and its heap entry."""
    words = state.stacks.totals[INSTANCES] * (stream.rows.cells.shape[1] + 1)
    words += state.expiry.totals[WATCHED] + state.held.state[reorder.HELD] * (automaton.length + 1)
    state.cursors[STATE_BYTES] = 8 * words
    state.cursors[PEAK_BYTES] = max(state.cursors[PEAK_BYTES], 8 * words)


@hot_kernel
def scan(
    program: Program,
    automaton: Automaton,
    stream: Stream,
    state: State,
    positions: Ints,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> tuple[int, int]:
    """Returns a status, and how many positions are finished."""
    stacks, cursors = state.stacks, state.cursors
    for index in range(len(positions)):
        position, status = positions[index], DONE
        has_ended = position == END_OF_STREAM
        if not (has_ended or cursors[HAS_BEGUN]):
            _begin(stream, stacks, position, meter)
            cursors[HAS_BEGUN], cursors[STEPS_DONE] = True, 0
        if not has_ended and stream.row_at[position] >= 0:
            status = _take(program, automaton, stream, state, position, meter, scratch, found)
        if status == DONE:  # before the purge, which may take what a held sequence is tested on
            status = _release(program, automaton, stream, state, has_ended, meter, scratch, found)
        if status != DONE or scratch.halt[0]:
            return status or HALTED, index
        if stacks.totals[CLOCK] > cursors[PURGED_AT]:
            purge(automaton, stacks, state.expiry, stream.ticks, stream.group_at, meter)
        cursors[HAS_BEGUN], cursors[PURGED_AT] = False, stacks.totals[CLOCK]
        _note_size(automaton, stream, state)
    return DONE, len(positions)
