"""Find the matches of one terminator of a TESLA rule."""

from typing import NamedTuple

import numpy as np

from cepsim.kernels.bits import Bits, first_in_both, last_in_both
from cepsim.kernels.edges import earliest_clock, first_after
from cepsim.kernels.guides import NO_GUIDE, guides_of, kind_of, total_of
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.numbers import KNOWN, Total, Value, finish, fold
from cepsim.kernels.qualify import first_qualifying, narrowed, passes
from cepsim.kernels.settle import add_head, has_room, publish
from cepsim.kernels.state import (
    BINDING_COUNT,
    DONE,
    HALTED,
    MATCH_COUNT,
    NEEDS_OUTPUT,
    PARTIALS,
    VARIABLE_BITS,
    VISITS,
    Found,
    Partial,
    Rows,
    Scratch,
)
from cepsim.kernels.watch import is_suppressed
from cepsim.kernels.window import tally
from cepsim.query.plan import (
    CLOCK,
    COUNT,
    EACH,
    LAST,
    RULE_FILTERS,
    RULE_NEGATIONS,
    RULE_OUTPUT_AGGREGATES,
    SUM,
    Program,
)


class History(NamedTuple):
    """What a terminator can look back on."""

    first: int  # the earliest row within the rule's reach
    terminator: int
    present: Bits  # negations and aggregates see these rows
    unconsumed: Bits  # steps select among these


@inlined
def _range(rows: Rows, partial: Partial, step: np.record, first: int) -> tuple[int, int]:
    row = partial.bound[np.uint32(step.reference)]
    if step.other < 0:
        earliest = earliest_clock(rows.cells[np.uint64(row), CLOCK], step.span)
        return first_after(rows, first, row + 1, earliest - 1), row
    other = partial.bound[step.other]
    return min(row, other) + (row != other), max(row, other)


@inlined
def _is_negated(
    program: Program, rows: Rows, history: History, partial: Partial, step: np.record
) -> bool:
    for index in range(int64(step.negations_from), step.negations_to):
        negation = program.steps[index]
        start, stop = _range(rows, partial, negation, history.first)
        if first_qualifying(program, rows, history.present, partial, negation, start, stop) < stop:
            return True
    return False


@inlined
def _select(
    program: Program,
    rows: Rows,
    history: History,
    partial: Partial,
    level: int,
    start: int,
    stop: int,
) -> int:
    """Bind the row that a step selects among `start` up to `stop`, and return it, or else -1."""
    step, tries = program.steps[np.uint64(level)], 0
    while True:
        if level == 0 or step.policy == LAST:
            row = start if start < stop else -1
            if level:
                stop = narrowed(guides_of(rows), program, rows, partial, step, (start, stop), tries)
                tries += 1
                row = last_in_both(
                    rows.lanes[np.uint32(step.lane)], history.unconsumed, start, stop
                )
            if row < start:
                return -1
            partial.counts[VISITS], stop = partial.counts[VISITS] + 1, row
            if not passes(program, rows, partial, step.tests_from, step.tests_to, row):
                continue
        else:
            row = first_qualifying(program, rows, history.unconsumed, partial, step, start, stop)
            if row == stop:
                return -1
            start = row + 1
        if level and is_suppressed(partial, row):
            continue
        partial.bound[np.uint64(level)] = row
        if not _is_negated(program, rows, history, partial, step):
            partial.counts[PARTIALS] += 1
            return row


@inlined
def fold_row(rows: Rows, step: np.record, total: Total, row: int) -> Total:
    cell = rows.cells[np.uint64(row), np.uint32(step.column)]
    if cell != rows.null or step.function == COUNT:
        return fold(step.function, step.is_float, total, cell)
    return total


@inlined
def aggregate_value(step: np.record, total: Total) -> Value:
    """In a rule, the sum of nothing is 0."""
    cell, state = finish(step.function, step.is_float, total)
    return cell, KNOWN if step.function == SUM and total[0] == 0 else state


@inlined
def _aggregate(
    program: Program, rows: Rows, history: History, partial: Partial, index: int
) -> None:
    step, total = program.steps[index], (0, 0, 0)
    row, stop = _range(rows, partial, step, history.first)
    if step.tests_from == step.tests_to and kind_of(guides_of(rows), step) != NO_GUIDE:
        total = total_of(guides_of(rows), step, row, stop)
    else:
        while True:
            row = first_qualifying(program, rows, history.present, partial, step, row, stop)
            if row == stop:
                break
            total, row = fold_row(rows, step, total, row), row + 1
    register = index - program.entries[RULE_FILTERS] - 1
    partial.registers[register, 0], partial.registers[register, 1] = aggregate_value(step, total)


@inlined
def _passes_filters(
    program: Program, rows: Rows, history: History, partial: Partial, changed: tuple[int, int]
) -> bool:
    """Compute a candidate's aggregates; those that only its values read, only if it passes.

    `changed` is the first step bound anew since each kind was computed. The rest still hold.
    """
    filters = program.steps[program.entries[RULE_FILTERS]]
    for index in range(program.entries[RULE_FILTERS] + 1, program.entries[RULE_NEGATIONS] + 1):
        for_outputs = index >= program.entries[RULE_OUTPUT_AGGREGATES]
        if index == program.entries[RULE_OUTPUT_AGGREGATES] and not passes(
            program, rows, partial, filters.tests_from, filters.tests_to, history.first
        ):
            return False
        since = changed[1] if for_outputs else changed[0]
        if index < program.entries[RULE_NEGATIONS] and program.steps[index].reads_to >= since:
            _aggregate(program, rows, history, partial, index)
    return True


@inlined
def detect(
    program: Program, rows: Rows, history: History, window: int, scratch: Scratch, found: Found
) -> int:
    """Add a terminator's matches to `found`, and take what they consume out of the history."""
    partial, steps, level, top = scratch.partial, program.entries[RULE_FILTERS], int64(0), 0
    matches_before, bindings_before = found.counts[MATCH_COUNT], found.counts[BINDING_COUNT]
    start, stop = history.terminator, history.terminator + 1
    changed = level, level
    while True:
        row = _select(program, rows, history, partial, level, start, stop)
        if row >= 0:
            step = program.steps[np.uint64(level)]
            if level and step.policy == EACH:
                frame, lane = scratch.stack[np.uint64(top)], rows.lanes[np.uint32(step.lane)]
                later = first_in_both(lane, history.unconsumed, row + 1, stop)
                frame.step, frame.cursor, frame.stop = level, later, stop
                top += later < stop
            if level + 1 < steps:
                level += 1
                start, stop = _range(rows, partial, program.steps[np.uint64(level)], history.first)
                continue
            is_match = _passes_filters(program, rows, history, partial, changed)
            changed = steps, steps if is_match else changed[1]
            if is_match and has_room(found, 1, steps):
                for variable in range(steps):
                    binding = partial.bound[variable] << VARIABLE_BITS | variable
                    found.bindings[np.uint64(found.counts[BINDING_COUNT] + variable)] = binding
                add_head(program, rows, partial, window, steps, found)
            elif is_match and not tally(partial, steps):
                found.counts[MATCH_COUNT] = matches_before
                found.counts[BINDING_COUNT] = bindings_before
                return NEEDS_OUTPUT
        if top == 0:
            break
        if scratch.halt[0]:
            return HALTED
        top -= 1
        frame = scratch.stack[np.uint64(top)]
        level, start, stop = frame.step, frame.cursor, frame.stop
        changed = min(changed[0], level), min(changed[1], level)
    for at in range(bindings_before, found.counts[BINDING_COUNT]):
        found.bindings[at] = publish(program, rows, history.unconsumed, found.bindings[at])
    return DONE
