"""The compiled work of a state: compare partial matches with events.

The kernels count work in `scratch.partial.counts`. One that runs out of room stops before the
partial match that does not fit, as if it had not tried it, and returns how many it has finished.
"""

from typing import NamedTuple

from cepsim.engines.hypersonic.items import (
    BINDINGS,
    HELD,
    LAST,
    LENGTH,
    NEGATING,
    RECORD,
    ROW,
    WINDOW,
)
from cepsim.engines.hypersonic.windows import FIRST, STOP
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.bits import Bits, add, first_in_both, has, remove
from cepsim.kernels.jit import hot_kernel, inlined, int64
from cepsim.kernels.qualify import first_qualifying, passes
from cepsim.kernels.settle import add_head
from cepsim.kernels.state import (
    BINDING_COUNT,
    CONDITIONS,
    PARTIALS,
    VARIABLE_BITS,
    VARIABLE_MASK,
    VISITS,
    Found,
    Rows,
    Scratch,
)
from cepsim.kernels.window import bind, take_up, unwind
from cepsim.query.plan import END, POSITION, Program

# `Made.counts`
LOOPING, ONWARD, WIDEST = range(3)


class Pairs(NamedTuple):
    """Each partial match is compared with those of the events that can follow it in its window."""

    partials: Ints
    events: Ints
    offered: Bits  # empty between calls; the events' rows during one
    spans: Ints  # of the windows


class Made(NamedTuple):
    looping: Ints  # partial matches that can take another event in the same state
    onward: Ints
    counts: Ints


@inlined
def _offer(pairs: Pairs) -> tuple[int, int]:
    """Returns the range of rows that the events lie in."""
    low, high = int64(INT_MAX), int64(0)
    for index in range(len(pairs.events)):
        row = pairs.events[index, ROW]
        add(pairs.offered, row)
        low, high = min(low, row), max(high, row + 1)
    return low, high


@inlined
def _withdraw(pairs: Pairs) -> None:
    for index in range(len(pairs.events)):
        remove(pairs.offered, pairs.events[index, ROW])


@inlined
def _rows_ahead(partial: Ints, spans: Ints) -> tuple[int, int]:
    """The rest of a partial match's window. One that is empty can only take the opener."""
    window, length = partial[WINDOW], partial[LENGTH]
    if length == 0:
        return spans[window, FIRST], spans[window, FIRST] + 1
    return (partial[BINDINGS + length - 1] >> VARIABLE_BITS) + 1, spans[window, STOP]


@inlined
def _gap(partial: Ints, following: int) -> tuple[int, int]:
    """The rows strictly between two stages; the second's variables start at `following`."""
    at = BINDINGS + 1
    while partial[at] & VARIABLE_MASK < following:
        at += 1
    return (partial[at - 1] >> VARIABLE_BITS) + 1, partial[at] >> VARIABLE_BITS


@inlined
def _write(made: Made, kind: int, partial: Ints, binding: int, position: int) -> bool:
    """Add a partial match with one more binding, if there is room."""
    items, count = made.onward if kind == ONWARD else made.looping, made.counts[kind]
    if count == len(items):
        return False
    line, end = items[count], BINDINGS + partial[LENGTH]
    for column in range(end + partial[NEGATING]):
        line[column + (column >= end)] = partial[column]
    line[end], line[LAST], line[LENGTH] = binding, position, partial[LENGTH] + 1
    line[HELD] = 0 if kind == ONWARD else partial[HELD] + 1
    made.counts[kind], made.counts[WIDEST] = (
        count + 1,
        max(made.counts[WIDEST], end + 1 + partial[NEGATING]),
    )
    return True


@inlined
def _extend_one(
    program: Program,
    rows: Rows,
    index: int,
    partial: Ints,
    offered: Bits,
    ahead: tuple[int, int],
    scratch: Scratch,
    made: Made,
) -> bool:
    """Extend the partial match in hand by each row that qualifies. False if there is no room."""
    step, hand, depth = program.steps[index], scratch.partial, partial[LENGTH]
    held, after = partial[HELD] + 1, program.steps[index + step.members]
    checks_to = after.tests_to if after.policy == END else after.tests_from
    for member in range(index, index + step.members):
        option = program.steps[member]
        row, stop = ahead
        while step.members == 1 or hand.bound[option.variable] < 0:
            row = first_qualifying(program, rows, offered, hand, option, row, stop)
            if row == stop:
                break
            hand.counts[PARTIALS] += 1
            bind(scratch, depth, option.variable, row)
            goes_on = held >= step.least and passes(
                program, rows, hand, after.tests_from, checks_to, row
            )
            unwind(scratch, depth + 1, depth)
            binding, position = hand.path[depth], rows.cells[row, POSITION]
            for kind in range(LOOPING if held < step.most else ONWARD, ONWARD + goes_on):
                if not _write(made, kind, partial, binding, position):
                    return False
            row += 1
    return True


@hot_kernel
def extend(
    program: Program, rows: Rows, index: int, pairs: Pairs, scratch: Scratch, made: Made
) -> int:
    """The state whose first step is `program.steps[index]`."""
    (low, high), counts, done = _offer(pairs), scratch.partial.counts, 0
    while done < len(pairs.partials) and not scratch.halt[0]:
        partial = pairs.partials[done]
        start, stop = _rows_ahead(partial, pairs.spans)
        start, stop = max(start, low), min(stop, high)
        if start < stop and first_in_both(pairs.offered, pairs.offered, start, stop) < stop:
            work_before = counts[VISITS], counts[CONDITIONS], counts[PARTIALS]
            made_before = made.counts[LOOPING], made.counts[ONWARD]
            depth = take_up(scratch, partial, int64(RECORD))
            fits = _extend_one(
                program, rows, index, partial, pairs.offered, (start, stop), scratch, made
            )
            unwind(scratch, depth, 0)
            if not fits:
                counts[VISITS], counts[CONDITIONS], counts[PARTIALS] = work_before
                made.counts[LOOPING], made.counts[ONWARD] = made_before
                break
        done += 1
    _withdraw(pairs)
    return done


@hot_kernel
def negate(
    program: Program,
    rows: Rows,
    index: int,
    following: int,
    consumable: Bits,
    pairs: Pairs,
    scratch: Scratch,
    made: Made,
) -> int:
    """Pass on the partial matches that no event negates, or only events that can be consumed."""
    _offer(pairs)
    step, hand, done = program.steps[index], scratch.partial, 0
    while done < len(pairs.partials) and made.counts[ONWARD] < len(made.onward):
        partial, line = pairs.partials[done], made.onward[made.counts[ONWARD]]
        row, stop = _rows_ahead(partial, pairs.spans) if following < 0 else _gap(partial, following)
        work_before = hand.counts[VISITS], hand.counts[CONDITIONS]
        depth = take_up(scratch, partial, int64(RECORD))
        copied = end = BINDINGS + depth + partial[NEGATING]
        while True:
            row = first_qualifying(program, rows, pairs.offered, hand, step, row, stop)
            if row == stop or not has(consumable, row) or end == len(line):
                break
            line[end], end, row = row, end + 1, row + 1
        unwind(scratch, depth, 0)
        if scratch.halt[0] or (row < stop and has(consumable, row)):
            hand.counts[VISITS], hand.counts[CONDITIONS] = work_before
            break
        if row == stop:
            for column in range(copied):
                line[column] = partial[column]
            line[NEGATING] = end - BINDINGS - depth
            made.counts[ONWARD] += 1
            made.counts[WIDEST] = max(made.counts[WIDEST], end)
        done += 1
    _withdraw(pairs)
    return done


@hot_kernel
def as_matches(
    program: Program, rows: Rows, opens: Ints, candidates: Ints, scratch: Scratch, found: Found
) -> None:
    """Name each candidate's events by position, and work out its values."""
    for index in range(len(candidates)):
        candidate, at = candidates[index], found.counts[BINDING_COUNT]
        length = take_up(scratch, candidate, int64(RECORD))
        for depth in range(length):
            binding = candidate[BINDINGS + depth]
            position = rows.cells[binding >> VARIABLE_BITS, POSITION]
            found.bindings[at + depth] = position << VARIABLE_BITS | binding & VARIABLE_MASK
        add_head(program, rows, scratch.partial, opens[candidate[WINDOW]], length, found)
        unwind(scratch, length, 0)


@hot_kernel
def pick_events(wanted: Bits, row_at: Ints, start: int, events: Ints) -> int:
    """List the wanted events among the `len(events)` positions from `start`. Returns how many."""
    count = 0
    for position in range(start, start + len(events)):
        row = row_at[position]
        if row >= 0 and has(wanted, row):
            events[count, ROW], events[count, LAST] = row, position
            count += 1
    return count
