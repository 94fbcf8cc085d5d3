"""What one thread of either processor does with columns: find a range, test, fold, write."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.cdp.rings import BASE, ENTRIES, HEAD, INDEXED, MASK, TAIL
from cepsim.engines.cdp.shape import BETWEEN, WITHIN, Shape
from cepsim.events.kinds import Ints
from cepsim.kernels.edges import earliest_clock, latest_clock
from cepsim.kernels.evaluate import evaluate_output
from cepsim.kernels.jit import inlined, int64, part
from cepsim.kernels.numbers import KNOWN, Total
from cepsim.kernels.qualify import passes
from cepsim.kernels.rule import fold_row
from cepsim.kernels.state import MATCHES, OVERFLOWED, VISITS, Partial, Rows, new_partial
from cepsim.query.plan import CLOCK, POSITION, RULE_FILTERS, Program

# Further counts: searches of the key index, and the entries that they looked at.
LOOKUPS, PROBES, COUNTS = range(OVERFLOWED + 1, OVERFLOWED + 4)

_NUMBER_BITS = 32  # an entry of the key index is a key's hash above an event's number
_HASH = np.uint64(0x9E3779B97F4A7C15)

Edge = tuple[int, int]  # CLOCK or POSITION, and a value of it


class Rule(NamedTuple):
    program: Program
    rows: Rows  # the events of all columns
    links: np.ndarray  # LINK, by step
    keys: Ints  # [key, Equality]
    rings: Ints  # by column
    entries: Ints  # the key index
    consumes: bool


class Span(NamedTuple):
    """A step's candidates, in stream order: entries of the key index, then unindexed events."""

    entry: int
    entries: int
    number: int
    size: int  # of both together


def rule_of(shape: Shape, cells: Ints, rings: Ints, entries: Ints) -> Rule:
    rows = Rows(cells, np.zeros((1, 1), np.uint64), shape.events.null, *shape.events.lists)
    plan = shape.plan
    return Rule(plan.program, rows, shape.links, shape.keys, rings, entries, plan.consumes)


def partial_for(shape: Shape) -> Partial:
    return new_partial(shape.plan)._replace(counts=np.zeros(COUNTS, np.int64))


@inlined
def row_of(rule: Rule, column: int, number: int) -> int:
    return rule.rings[column, BASE] + (number & rule.rings[column, MASK])


@inlined
def _mixed(hashed: np.uint64, cell: int) -> np.uint64:
    hashed = (hashed ^ np.uint64(cell)) * _HASH
    return (hashed ^ hashed >> np.uint64(32)) * _HASH


@inlined
def _entry(hashed: np.uint64, number: int) -> int:
    return int64(hashed >> np.uint64(_NUMBER_BITS + 1)) << _NUMBER_BITS | number


@inlined
def entry_of(rule: Rule, step: int, number: int) -> int:
    """An event's entry in the key index of the column that a step searches."""
    link, hashed = rule.links[step], np.uint64(0)
    row = row_of(rule, int64(link.column), number)
    for key in range(link.keys_from, link.keys_to):
        hashed = _mixed(hashed, rule.rows.cells[row, rule.keys[key, 0]])
    return _entry(hashed, number)


@inlined
def _number_at(rule: Rule, entry: int) -> int:
    return rule.entries[np.uint64(entry)] & (1 << _NUMBER_BITS) - 1


@inlined
def _first_entry(rule: Rule, partial: Partial, start: int, stop: int, wanted: int) -> int:
    left = stop - start
    while left > 0:  # halving without a branch
        half = left >> 1
        start += (left - half) * (rule.entries[np.uint64(start + half)] < wanted)
        left = half
        partial.counts[PROBES] += 1
    return start


@inlined
def _first_above(
    rule: Rule, partial: Partial, column: int, by_entry: bool, start: int, stop: int, edge: Edge
) -> int:
    """Binary search among a column's events, given by their numbers or by entries of one key."""
    while start < stop:
        middle = (start + stop) >> 1
        row = row_of(rule, column, _number_at(rule, middle) if by_entry else middle)
        partial.counts[VISITS] += 1
        if rule.rows.cells[np.uint64(row), edge[0]] <= edge[1]:
            start = middle + 1
        else:
            stop = middle
    return start


@inlined
def _edges(rule: Rule, partial: Partial, link: np.record) -> tuple[Edge, Edge]:
    """A range holds what is above the first, and not above the second."""
    cells, other = rule.rows.cells, partial.bound[link.other]
    position = cells[partial.bound[link.reference], POSITION]
    clock, place = int64(CLOCK), int64(POSITION)
    if link.kind == WITHIN:
        return (clock, earliest_clock(cells[other, CLOCK], link.span) - 1), (place, position - 1)
    if link.kind == BETWEEN:
        far = cells[other, POSITION]
        return (place, min(position, far)), (place, max(position, far) - 1)
    return (place, position), (clock, latest_clock(cells[other, CLOCK], link.span))


@inlined
def _entries_of_key(rule: Rule, partial: Partial, link: np.record) -> tuple[int, int]:
    """The live entries with the hash of the key that the partial sequence asks for."""
    ring, hashed = rule.rings[link.column], np.uint64(0)
    for key in range(link.keys_from, link.keys_to):
        cell = rule.rows.cells[partial.bound[rule.keys[key, 1]], rule.keys[key, 2]]
        if cell == rule.rows.null:
            return 0, 0
        hashed = _mixed(hashed, cell)
    partial.counts[LOOKUPS] += 1
    stop, beyond = ring[BASE] + ring[ENTRIES], _entry(hashed, ring[TAIL])
    start, near = _first_entry(rule, partial, ring[BASE], stop, _entry(hashed, ring[HEAD])), 2
    while start + near < stop and rule.entries[np.uint64(start + near)] < beyond:
        near *= 4
    return start, _first_entry(rule, partial, start, min(start + near, stop), beyond)


@part
def locate(rule: Rule, partial: Partial, step: int) -> Span:
    link = rule.links[step]
    column, (low, high) = int64(link.column), _edges(rule, partial, link)
    ring, entry, entries = rule.rings[column], 0, 0
    if ring[ENTRIES]:
        start, stop = _entries_of_key(rule, partial, link)
        entry = _first_above(rule, partial, column, True, start, stop, low)
        entries = _first_above(rule, partial, column, True, entry, stop, high) - entry
    start = max(ring[HEAD], ring[INDEXED])
    number = _first_above(rule, partial, column, False, start, ring[TAIL], low)
    stop = _first_above(rule, partial, column, False, number, ring[TAIL], high)
    return Span(entry, entries, number, entries + stop - number)


@inlined
def number_in(rule: Rule, span: Span, rank: int) -> int:
    if rank < span.entries:
        return _number_at(rule, span.entry + rank)
    return span.number + rank - span.entries


@inlined
def next_passing(
    rule: Rule, partial: Partial, step: int, span: Span, rank: int, stride: int
) -> tuple[int, int]:
    """From `rank` on, the first candidate to pass a step's tests, and its row; or else row -1."""
    tests, ring = rule.program.steps[step], rule.rings[rule.links[step].column]
    first, stop, base, mask = int64(tests.tests_from), int64(tests.tests_to), ring[BASE], ring[MASK]
    visits, found = 0, -1
    while 0 <= rank < span.size:
        row, visits = base + (number_in(rule, span, rank) & mask), visits + 1
        if passes(rule.program, rule.rows, partial, first, stop, row):
            found = row
            break
        rank += stride
    partial.counts[VISITS] += visits
    return rank, found


@part
def _finds_any(rule: Rule, partial: Partial, step: int) -> bool:
    span = locate(rule, partial, step)
    return next_passing(rule, partial, step, span, int64(0), int64(1))[1] >= 0


@inlined
def is_negated(rule: Rule, partial: Partial, step: int) -> bool:
    owner = rule.program.steps[step]
    for negation in range(int64(owner.negations_from), owner.negations_to):
        if _finds_any(rule, partial, negation):
            return True
    return False


@inlined
def is_consumed(rule: Rule, row: int) -> bool:
    return rule.rows.cells[np.uint64(row), rule.rows.cells.shape[1] - 1] != 0


@inlined
def next_qualifying(
    rule: Rule, partial: Partial, step: int, span: Span, rank: int, stride: int
) -> int:
    """Bind the first candidate from `rank` on that a step may select. Its rank, or else -1."""
    while True:
        rank, row = next_passing(rule, partial, step, span, rank, stride)
        if row < 0:
            return -1
        partial.bound[step] = row
        if not (is_consumed(rule, row) or is_negated(rule, partial, step)):
            return rank
        rank += stride


@inlined
def folded(rule: Rule, partial: Partial, step: int, span: Span, rank: int, stride: int) -> Total:
    """An aggregate's total over every `stride`-th of its candidates."""
    total = (0, 0, 0)
    while True:
        rank, row = next_passing(rule, partial, step, span, rank, stride)
        if row < 0:
            return total
        total, rank = fold_row(rule.rows, rule.program.steps[step], total, row), rank + stride


@inlined
def passes_filters(rule: Rule, partial: Partial) -> bool:
    """Given the aggregates in the registers."""
    filters = rule.program.steps[rule.program.entries[RULE_FILTERS]]
    first, stop = int64(filters.tests_from), int64(filters.tests_to)
    return passes(rule.program, rule.rows, partial, first, stop, partial.bound[0])


@inlined
def write_match(rule: Rule, partial: Partial, match: Ints) -> None:
    """Each step's position, then each value's cell and state."""
    program, steps = rule.program, rule.program.entries[RULE_FILTERS]
    for step in range(steps):
        match[step] = rule.rows.cells[partial.bound[step], POSITION]
    for value in range(len(program.outputs)):
        cell, state = evaluate_output(program.code, program.outputs[value], rule.rows, partial)
        match[steps + 2 * value] = cell if state == KNOWN else 0
        match[steps + 2 * value + 1] = state
    partial.counts[MATCHES] += 1


@inlined
def flag_copy(rule: Rule, partial: Partial, column: int, position: int) -> None:
    """Mark an event as consumed in one column, if that holds it."""
    head, tail = rule.rings[column, HEAD], rule.rings[column, TAIL]
    number = _first_above(rule, partial, column, False, head, tail, (int64(POSITION), position - 1))
    row = row_of(rule, column, number)
    if number < tail and rule.rows.cells[row, POSITION] == position:
        rule.rows.cells[row, rule.rows.cells.shape[1] - 1] = 1


@inlined
def flag_copies(rule: Rule, partial: Partial, step: int, position: int) -> None:
    """What one step consumes is lost to all, and each column has a copy of its own."""
    for other in range(1, rule.program.entries[RULE_FILTERS]):
        flag_copy(rule, partial, int64(rule.links[other].column), position)


@part
def consume(rule: Rule, partial: Partial, match: Ints) -> None:
    for step in range(rule.program.entries[RULE_FILTERS]):
        if rule.program.consumes[step]:
            flag_copies(rule, partial, step, match[step])
