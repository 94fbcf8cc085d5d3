"""Turn a window's candidates into matches: sort, drop the consumed, consume, compute values."""

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.bits import Bits, has, remove
from cepsim.kernels.evaluate import evaluate_output
from cepsim.kernels.jit import inlined
from cepsim.kernels.numbers import KNOWN
from cepsim.kernels.state import (
    BINDING_COUNT,
    CANDIDATES,
    DONE,
    HALTED,
    HORIZON,
    LENGTH,
    MATCH_COUNT,
    MATCHES,
    NEEDS_OUTPUT,
    NEEDS_SCRATCH,
    PARKED,
    VALUES,
    VARIABLE_BITS,
    VARIABLE_MASK,
    WINDOW,
    Found,
    Partial,
    Rows,
    Scratch,
)
from cepsim.kernels.window import RECORD_BINDINGS, RECORD_LENGTH, take_up, unwind
from cepsim.query.plan import POSITION, Program

_INSERTION_SORTED = 8
_FEW = 64
_OFFSET = 2**32 - 1


@inlined
def _last_row(records: Ints, at: int) -> int:
    length = records[np.uint64(at + RECORD_LENGTH)]
    return records[np.uint64(at + RECORD_BINDINGS + length - 1)] >> VARIABLE_BITS


@inlined
def compare_candidates(records: Ints, one: int, other: int) -> int:
    """Negative if `one` comes first: by last event, then all events, then their variables."""
    difference = _last_row(records, one) - _last_row(records, other)
    by_variable, depth = 0, 0
    # With the same last event, lists of different lengths differ before the shorter one ends.
    while difference == 0 and depth < records[np.uint64(one + RECORD_LENGTH)]:
        a = records[np.uint64(one + RECORD_BINDINGS + depth)]
        b = records[np.uint64(other + RECORD_BINDINGS + depth)]
        difference = (a >> VARIABLE_BITS) - (b >> VARIABLE_BITS)
        by_variable, depth = by_variable or a - b, depth + 1
    return difference or by_variable


@inlined
def _sort_few(scratch: Scratch, count: int) -> bool:
    """Rank a few candidates by last event, without branches, from `order[0]` into `order[1]`.

    The search usually leaves those with the same last event in order. Returns whether it did.
    """
    records, offsets, ranked = scratch.candidates, scratch.order[0], scratch.order[1]
    for i in range(count):
        offsets[i] |= _last_row(records, offsets[i]) << 32
    for i in range(count):
        rank = 0
        for j in range(count):
            rank += offsets[j] < offsets[i]
        ranked[np.uint64(rank)] = offsets[i] & _OFFSET
    is_sorted = True
    for i in range(count):
        offsets[i] &= _OFFSET
        is_sorted &= i == 0 or compare_candidates(records, ranked[i - 1], ranked[i]) <= 0
    return is_sorted


@inlined
def _sort(scratch: Scratch, count: int) -> int:
    """Merge sort of the record offsets in `scratch.order[0]`. Returns the row they end in."""
    records, source, target = scratch.candidates, scratch.order[0], scratch.order[1]
    if 1 < count <= _FEW and _sort_few(scratch, count):
        return 1
    for i in range(1, count):
        moved, j = source[i], i
        while j % _INSERTION_SORTED and compare_candidates(records, moved, source[j - 1]) < 0:
            source[j], j = source[j - 1], j - 1
        source[j] = moved
    width, side = _INSERTION_SORTED, 0
    while width < count and not scratch.halt[0]:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            i, j = start, middle
            for k in range(start, stop):
                if j == stop or (
                    i < middle and compare_candidates(records, source[i], source[j]) <= 0
                ):
                    target[k], i = source[i], i + 1
                else:
                    target[k], j = source[j], j + 1
        source, target, width, side = target, source, 2 * width, 1 - side
    return side


@inlined
def has_room(found: Found, matches: int, bindings: int) -> bool:
    counts = found.counts
    return counts[MATCH_COUNT] + matches <= len(found.heads) and (
        counts[BINDING_COUNT] + bindings <= len(found.bindings)
    )


@inlined
def add_head(
    program: Program, rows: Rows, partial: Partial, window: int, length: int, found: Found
) -> None:
    """Finish a match whose bindings have been written, with the values of the partial match."""
    match = np.uint64(found.counts[MATCH_COUNT])
    found.heads[match, WINDOW], found.heads[match, LENGTH] = window, length
    for index in range(len(program.outputs)):
        cell, state = evaluate_output(program.code, program.outputs[index], rows, partial)
        found.heads[match, VALUES + 2 * index] = cell if state == KNOWN else 0
        found.heads[match, VALUES + 2 * index + 1] = state
    found.counts[MATCH_COUNT] += 1
    found.counts[BINDING_COUNT] += length
    partial.counts[MATCHES] += 1


@inlined
def publish(program: Program, rows: Rows, unconsumed: Bits, binding: int) -> int:
    """Consume a match's binding if the query says so, and name its event by position."""
    row, variable = binding >> VARIABLE_BITS, binding & VARIABLE_MASK
    if program.consumes[variable]:
        remove(unconsumed, row)
    return rows.cells[np.uint64(row), POSITION] << VARIABLE_BITS | variable


@inlined
def holds_consumed(bindings: Ints, unconsumed: Bits) -> bool:
    for binding in bindings:  # noqa: SIM110 (Numba has no generator expressions)
        if not has(unconsumed, binding >> VARIABLE_BITS):
            return True
    return False


@inlined
def settle(
    program: Program, rows: Rows, unconsumed: Bits, window: int, scratch: Scratch, found: Found
) -> int:
    """Emit the candidates that `advance` left, but park any that another may still precede.

    Matches take their events out of `unconsumed`. A window's own matches hide nothing from it, so
    `unconsumed` may be the window's visible set only if the window has closed.
    """
    records, counts = scratch.candidates, scratch.partial.counts
    count = at = held = 0
    while at < counts[CANDIDATES]:
        size = RECORD_BINDINGS + records[np.uint64(at + RECORD_LENGTH)]
        if _last_row(records, at) < counts[HORIZON]:
            scratch.order[0, count], count = at, count + 1
        elif counts[PARKED] + size > len(scratch.parked):
            return NEEDS_SCRATCH
        else:
            for offset in range(size):
                scratch.parked[counts[PARKED] + offset] = records[at + offset]
            counts[PARKED], held = counts[PARKED] + size, held + size
        at += size
    if not has_room(found, count, at - held - count * RECORD_BINDINGS):
        return NEEDS_OUTPUT
    order = scratch.order[_sort(scratch, count)]
    for index in range(count):
        at = order[index]
        if (
            index
            and len(program.entries) > 1
            and not compare_candidates(records, order[index - 1], at)
        ):
            continue
        bindings = records[
            at + RECORD_BINDINGS : at + RECORD_BINDINGS + records[at + RECORD_LENGTH]
        ]
        if holds_consumed(bindings, unconsumed):
            continue
        for depth in range(len(bindings)):
            published = publish(program, rows, unconsumed, bindings[depth])
            found.bindings[np.uint64(found.counts[BINDING_COUNT] + depth)] = published
        depth = 0
        if len(program.outputs):
            scratch.partial.bound[:-1] = -1  # other alternatives' variables read as null
            depth = take_up(scratch, records, at)
        add_head(program, rows, scratch.partial, window, len(bindings), found)
        unwind(scratch, depth, 0)
    return HALTED if scratch.halt[0] else DONE
