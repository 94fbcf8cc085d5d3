"""Find the matches of one terminator of a TESLA rule."""

from typing import NamedTuple

import numpy as np

from cepsim.kernels.bits import Bits, last_in_both
from cepsim.kernels.edges import reaches
from cepsim.kernels.jit import inlined
from cepsim.kernels.numbers import KNOWN, finish, fold
from cepsim.kernels.qualify import first_qualifying, first_qualifying_of, passes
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
def earliest_within(rows: Rows, first: int, row: int, span: int) -> int:
    """The earliest row from `first` on that is at most `span` behind `row`."""
    clock, size = rows.cells[np.uint64(row), CLOCK], row - first + 1
    while size > 1:
        half = size >> 1
        behind = clock - rows.cells[np.uint64(first + half - 1), CLOCK]
        first, size = first + half * (not reaches(behind, span)), size - half
    return first


@inlined
def _range(rows: Rows, partial: Partial, step: np.record, first: int) -> tuple[int, int]:
    row = partial.bound[np.uint32(step.reference)]
    if step.other < 0:
        return earliest_within(rows, first, row, step.span), row
    other = partial.bound[step.other]
    return min(row, other) + (row != other), max(row, other)


@inlined
def _is_negated(program: Program, rows: Rows, history: History, partial: Partial, step: np.record) -> bool:
    for index in range(np.int64(step.negations_from), step.negations_to):
        start, stop = _range(rows, partial, program.steps[index], history.first)
        if first_qualifying_of(program, rows, history.present, partial, index, start, stop) < stop:
            return True
    return False


@inlined
def _select(program: Program, rows: Rows, history: History, partial: Partial, frame: np.record) -> bool:
    """Bind the next row that a step selects, and narrow the frame to the rows that remain."""
    step = program.steps[np.uint32(frame.step)]
    while frame.cursor < frame.stop:
        if step.policy == LAST:
            lane = rows.lanes[np.uint32(step.lane)]
            row = frame.stop = last_in_both(lane, history.unconsumed, frame.cursor, frame.stop)
            if row < frame.cursor:
                return False
            partial.counts[VISITS] += 1
            if not passes(program, rows, partial, step.tests_from, step.tests_to, row):
                continue
        else:
            row = first_qualifying(
                program, rows, history.unconsumed, partial, step, frame.cursor, frame.stop
            )
            if row == frame.stop:
                return False
            frame.cursor = row + 1
        partial.bound[np.uint32(frame.step)] = row
        if not _is_negated(program, rows, history, partial, step):
            if step.policy != EACH:
                frame.cursor = frame.stop
            partial.counts[PARTIALS] += 1
            return True
    return False


@inlined
def _aggregate(program: Program, rows: Rows, history: History, partial: Partial, index: int) -> None:
    step, total = program.steps[index], (0, 0, 0)
    row, stop = _range(rows, partial, step, history.first)
    while True:
        row = first_qualifying(program, rows, history.present, partial, step, row, stop)
        if row == stop:
            break
        cell = rows.cells[np.uint64(row), np.uint32(step.column)]
        if cell != rows.null or step.function == COUNT:
            total = fold(step.function, step.is_float, total, cell)
        row += 1
    cell, state = finish(step.function, step.is_float, total)
    register = index - program.entries[RULE_FILTERS] - 1
    is_empty_sum = step.function == SUM and total[0] == 0
    partial.registers[register, 0] = cell
    partial.registers[register, 1] = KNOWN if is_empty_sum else state


@inlined
def _passes_filters(program: Program, rows: Rows, history: History, partial: Partial) -> bool:
    """Compute a candidate's aggregates; those that only its values read, only if it passes."""
    filters = program.steps[program.entries[RULE_FILTERS]]
    for index in range(program.entries[RULE_FILTERS] + 1, program.entries[RULE_NEGATIONS] + 1):
        if index == program.entries[RULE_OUTPUT_AGGREGATES] and not passes(
            program, rows, partial, filters.tests_from, filters.tests_to, history.first
        ):
            return False
        if index < program.entries[RULE_NEGATIONS]:
            _aggregate(program, rows, history, partial, index)
    return True


@inlined
def detect(
    program: Program, rows: Rows, history: History, window: int, scratch: Scratch, found: Found
) -> int:
    """Add a terminator's matches to `found`, and take what they consume out of the history."""
    partial, steps, level = scratch.partial, program.entries[RULE_FILTERS], 0
    matches_before, bindings_before = found.counts[MATCH_COUNT], found.counts[BINDING_COUNT]
    frame = scratch.stack[0]
    frame.step, frame.cursor, frame.stop = 0, history.terminator, history.terminator + 1
    while level >= 0:
        if scratch.halt[0]:
            return HALTED
        if not _select(program, rows, history, partial, scratch.stack[np.uint64(level)]):
            level -= 1
        elif level + 1 < steps:
            level += 1
            frame = scratch.stack[np.uint64(level)]
            frame.step = level
            frame.cursor, frame.stop = _range(rows, partial, program.steps[level], history.first)
        elif _passes_filters(program, rows, history, partial):
            if not has_room(found, 1, steps):
                found.counts[MATCH_COUNT], found.counts[BINDING_COUNT] = matches_before, bindings_before
                return NEEDS_OUTPUT
            for variable in range(steps):
                binding = partial.bound[variable] << VARIABLE_BITS | variable
                found.bindings[found.counts[BINDING_COUNT] + variable] = binding
            add_head(program, rows, partial, window, steps, found)
    for at in range(bindings_before, found.counts[BINDING_COUNT]):
        found.bindings[at] = publish(program, rows, history.unconsumed, found.bindings[at])
    return DONE
