"""Which rows qualify for a step, given the partial match in hand."""

import numpy as np

from cepsim.kernels.bits import ALL, ONE, Bits, lowest_bit
from cepsim.kernels.evaluate import evaluate
from cepsim.kernels.guides import (
    MEMBERS,
    NO_GUIDE,
    Guides,
    guides_of,
    is_eager,
    kind_of,
    skip_ahead,
    skip_back,
)
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.numbers import KNOWN, SKIPPED, UNKNOWN, Value, accepted
from cepsim.kernels.state import CONDITIONS, VISITS, Partial, Rows
from cepsim.query.plan import GENERAL, RELATIVE, Program

_PATIENCE = 16  # rows that a backward search tries between two questions to its guide


@inlined
def _pivot(program: Program, rows: Rows, partial: Partial, test: np.record, row: int) -> Value:
    """What a test compares the tried event with; for a general test, its outcome."""
    if test.form != RELATIVE:
        return evaluate(program.code, int64(test.entry), rows, partial, row)
    other = partial.bound[np.uint32(test.variable)]
    if other < 0:
        return 0, SKIPPED
    cell = rows.cells[np.uint64(other), np.uint32(test.other_column)]
    return (0, UNKNOWN) if cell == rows.null else (cell + test.offset, KNOWN)


@inlined
def _compares(rows: Rows, row: int, column: int, accepts: int, pivot: int) -> bool:
    cell = rows.cells[np.uint64(row), np.uint32(column)]
    return (accepted(accepts, cell, pivot) != 0) & (cell != rows.null)


@inlined
def passes(program: Program, rows: Rows, partial: Partial, first: int, stop: int, row: int) -> bool:
    """Whether a row passes the tests from `first` up to `stop`."""
    for index in range(first, stop):
        test = program.tests[np.uint32(index)]
        pivot, state = _pivot(program, rows, partial, test, row)
        if state == SKIPPED:
            continue
        partial.counts[CONDITIONS] += 1
        if state != KNOWN:
            return False
        if test.form == GENERAL:
            if pivot == 0:
                return False
        elif not _compares(rows, row, test.column, test.accepts, pivot):
            return False
    return True


@inlined
def _rows_from(rows: Rows, visible: Bits, lane: np.uint32, row: int) -> np.uint64:
    """A lane's visible rows in the word that holds `row`, from that one on."""
    index = np.uint64(row >> 6)
    return rows.lanes[lane, index] & visible[index] & ALL << np.uint64(row & 63)


@inlined
def first_qualifying(
    program: Program,
    rows: Rows,
    visible: Bits,
    partial: Partial,
    step: np.record,
    start: int,
    stop: int,
) -> int:
    """The first visible row from `start` on that qualifies for a step, or else `stop`."""
    lane, index = np.uint32(step.lane), start >> 6
    word = _rows_from(rows, visible, lane, start)
    # The first comparison's other side is the same for every row, so it is worked out once.
    tests_from, column, accepts, pivot, hoisted = int64(step.tests_from), 0, 0, 0, False
    if tests_from < step.tests_to and program.tests[np.uint64(tests_from)].form != GENERAL:
        lead = program.tests[np.uint64(tests_from)]
        pivot, state = _pivot(program, rows, partial, lead, start)
        if state == UNKNOWN:
            return stop
        tests_from, column, accepts, hoisted = (
            tests_from + 1,
            lead.column,
            lead.accepts,
            state == KNOWN,
        )
    if is_eager(guides_of(rows)):
        start = skip_ahead(guides_of(rows), step, hoisted, pivot, start, stop)
        index, word = start >> 6, _rows_from(rows, visible, lane, start)
    visits, row = 0, stop
    while True:
        if word == 0:
            index += 1
            if index << 6 >= stop:
                row = stop
                break
            row = skip_ahead(guides_of(rows), step, hoisted, pivot, index << 6, stop)
            index, word = row >> 6, _rows_from(rows, visible, lane, row)
            continue
        row = (index << 6) + lowest_bit(word)
        if row >= stop:
            row = stop
            break
        word &= word - ONE
        visits += 1
        if hoisted and not _compares(rows, row, column, accepts, pivot):
            continue
        if passes(program, rows, partial, tests_from, step.tests_to, row):
            break
    partial.counts[VISITS] += visits
    partial.counts[CONDITIONS] += visits * hoisted
    return row


@inlined
def narrowed(
    guides: Guides | None,
    program: Program,
    rows: Rows,
    partial: Partial,
    step: np.record,
    bounds: tuple[int, int],
    tries: int,
) -> int:
    """The end of a range that is searched backwards. Now and then the step's guide lowers it."""
    start, stop = bounds
    if guides is None:
        return stop
    if kind_of(guides, step) == NO_GUIDE or (tries % _PATIENCE and not guides.eager):
        return stop
    pivot, state = 0, KNOWN
    if kind_of(guides, step) != MEMBERS:
        lead = program.tests[np.uint32(step.tests_from)]
        pivot, state = _pivot(program, rows, partial, lead, start)
    return skip_back(guides, step, pivot, start, stop) if state == KNOWN else start
