"""Pass over the partial matches that wait for a value which a turn's events do not have.

The modelled instance compares each of them with each event, and is charged for that. The simulator
needs only their number.
"""

from typing import NamedTuple

import numpy as np

from cepsim.engines.conditions import AwaitedValue, awaited_value
from cepsim.engines.spectre.memory import copy_words
from cepsim.events.kinds import Ints
from cepsim.kernels.bits import Bits, add, first_in_both, has, highest_bit
from cepsim.kernels.guides import HASH
from cepsim.kernels.jit import inlined, int64, part
from cepsim.kernels.state import CONDITIONS, VARIABLE_BITS, VISITS, Rows
from cepsim.kernels.window import RECORD_BINDINGS, RECORD_LENGTH, RECORD_STEP, Stretch
from cepsim.query.plan import Plan

_MOST_WORDS = 4096


class Awaited(NamedTuple):
    """It starts with the fields of an `AwaitedValue`."""

    step: int
    lane: int
    column: int
    depth: int
    other_column: int
    offset: int
    hashes: Bits  # of the turn's values


def awaited_by(plan: Plan) -> Awaited:
    """Where windows depend on each other, every partial match has to be looked at."""
    awaited = AwaitedValue() if plan.consumes else awaited_value(plan.program)[0]
    return Awaited(*awaited, np.empty(_MOST_WORDS, np.uint64))


@inlined
def _hashed(value: int, bits: int) -> int:
    return int64(np.uint64(value) * HASH >> np.uint64(64 - bits))


@inlined
def _note_values(awaited: Awaited, rows: Rows, stretch: Stretch, bits: int) -> int:
    """Returns how many events of the step's lane there are."""
    lane, events = rows.lanes[awaited.lane], 0
    for word in range(1 << bits >> 6):
        awaited.hashes[word] = 0
    row = first_in_both(lane, lane, stretch.start, stretch.stop)
    while row < stretch.stop:
        add(awaited.hashes, _hashed(rows.cells[row, awaited.column], bits))
        row, events = first_in_both(lane, lane, row + 1, stretch.stop), events + 1
    return events


@part
def set_aside(
    awaited: Awaited, rows: Rows, stretch: Stretch, state: Ints, room: Ints, counts: Ints
) -> int:
    """Move the records that a stretch cannot change to the front. Returns the words they take."""
    bits = 6 + highest_bit(np.uint64(min(stretch.stop - stretch.start, _MOST_WORDS)))
    events = _note_values(awaited, rows, stretch, bits)
    at = dozing = awake = comparisons = int64(0)
    while at < len(state):
        size, dozes = RECORD_BINDINGS + state[np.uint64(at + RECORD_LENGTH)], False
        if state[np.uint64(at + RECORD_STEP)] == awaited.step:
            row = state[np.uint64(at + RECORD_BINDINGS + awaited.depth)] >> VARIABLE_BITS
            cell = rows.cells[np.uint64(row), np.uint64(awaited.other_column)]
            dozes = cell != rows.null and not has(
                awaited.hashes, _hashed(cell + awaited.offset, bits)
            )
        if not dozes:
            copy_words(state, at, room, awake, size)
        elif awake:
            copy_words(state, at, state, dozing, size)
        at, dozing, awake = at + size, dozing + size * dozes, awake + size * (not dozes)
        comparisons += events * dozes
    copy_words(room, int64(0), state, dozing, awake)
    counts[VISITS] += comparisons
    counts[CONDITIONS] += comparisons
    return dozing
