"""The condition evaluator. It never allocates, recurses or raises."""

from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import INT_MAX, INT_MIN, Floats, Ints
from cepsim.kernels.jit import inlined, int64, part, pointer
from cepsim.kernels.numbers import (
    KNOWN,
    OVERFLOW,
    SKIPPED,
    UNKNOWN,
    Total,
    Value,
    accepted,
    correlation,
    finish,
    float_arithmetic,
    fold,
    from_float,
    int_arithmetic,
    sign_of_difference,
    to_float,
)
from cepsim.kernels.state import (
    CONDITIONS,
    EPOCH,
    OVERFLOWED,
    REBOUND,
    TOTALLED,
    VARIABLE_BITS,
    VARIABLE_MASK,
    Partial,
    Rows,
)
from cepsim.query import plan as p

# A running total's words: the `Total`, the depth of its last event, and when it was made.
_DEPTH, _EPOCH = 3, 4


class _View(NamedTuple):
    """The parts of `Rows` and `Partial` that expressions read, as pointers."""

    cells: Ints
    width: int
    null: int
    list_offsets: Ints
    list_items: Floats
    bound: Ints
    path: Ints
    registers: Ints
    counts: Ints


@inlined
def _load(view: _View, row: int, column: int) -> Value:
    if row < 0:
        return 0, UNKNOWN
    cell = view.cells[row * view.width + column]
    return cell, UNKNOWN if cell == view.null else KNOWN


@inlined
def _first_depth(view: _View, variable: int) -> int:
    """Where in the path a bound variable's events start. They are adjacent."""
    depth = 0
    while view.path[depth] & VARIABLE_MASK != variable:
        depth += 1
    return depth


@inlined
def _is_latest(view: _View, depth: int) -> bool:
    binding = view.path[depth]
    return binding >> VARIABLE_BITS == view.bound[binding & VARIABLE_MASK]


@inlined
def _still_holds(view: _View, at: int, latest: int) -> bool:
    """Whether the running total at `registers[at]` is of a first part of the run in hand."""
    counts = view.counts
    if counts[REBOUND] < counts[TOTALLED]:
        counts[EPOCH], counts[TOTALLED] = counts[EPOCH] + 1, 0
    counts[REBOUND] = INT_MAX
    return (
        view.registers[at + _EPOCH] == counts[EPOCH] + 1
        and view.path[view.registers[at + _DEPTH]] >> VARIABLE_BITS <= latest
    )


@inlined
def _keep(view: _View, at: int, depth: int, total: Total) -> None:
    registers, counts = view.registers, view.counts
    registers[at], registers[at + 1], registers[at + 2] = total
    registers[at + _DEPTH], registers[at + _EPOCH] = depth, counts[EPOCH] + 1
    counts[TOTALLED] = max(counts[TOTALLED], depth + 1)


@inlined
def _aggregate(instruction: np.record, view: _View) -> Value:
    function, column = instruction.mode, instruction.column
    latest = view.bound[instruction.variable]
    if latest < 0 or function == p.LAST_VALUE:
        return _load(view, latest, column)
    at = 2 * instruction.constant - 2
    if at >= 0 and _still_holds(view, at, latest):
        registers = view.registers
        depth, total = registers[at + _DEPTH], (registers[at], registers[at + 1], registers[at + 2])
        if _is_latest(view, depth):
            return finish(function, instruction.is_float, total)
        depth += 1
    else:
        depth, total = _first_depth(view, instruction.variable), (0, 0, 0)
    while True:
        cell, state = _load(view, view.path[depth] >> VARIABLE_BITS, column)
        if function == p.FIRST_VALUE:
            return cell, state
        if state == KNOWN or function == p.COUNT:
            total = fold(function, instruction.is_float, total, cell)
        if _is_latest(view, depth):
            if at >= 0:
                _keep(view, at, depth, total)
            return finish(function, instruction.is_float, total)
        depth += 1


@inlined
def _strict(instruction: np.record, view: _View, a: int, b: int) -> Value:
    """The operations on two values that give null for a null."""
    operation, mode = instruction.operation, instruction.mode
    if operation == p.COMPARE:
        return accepted(mode, a, b), KNOWN
    if operation == p.INT_ARITHMETIC:
        return int_arithmetic(mode, a, b)
    if operation == p.FLOAT_ARITHMETIC:
        return float_arithmetic(mode, to_float(a), to_float(b))
    if operation == p.COMPARE_INT_FLOAT:
        return accepted(mode, sign_of_difference(a, to_float(b)), 0), KNOWN
    if operation == p.COMPARE_FLOAT_INT:
        return accepted(mode, -sign_of_difference(b, to_float(a)), 0), KNOWN
    view.counts[CONDITIONS] += instruction.constant  # its declared cost; see `Costs.declare`
    return correlation(view.list_offsets, view.list_items, a, b)


@inlined
def _result(instruction: np.record, view: _View, tried: int) -> Value:
    operation, registers = instruction.operation, view.registers
    if operation == p.LOAD_TRIED:
        return _load(view, tried, instruction.column)
    if operation == p.LOAD_BOUND:
        return _load(view, view.bound[instruction.variable], instruction.column)
    if operation == p.CONSTANT:
        return instruction.constant, KNOWN
    if operation == p.COPY:
        return registers[2 * instruction.mode], registers[2 * instruction.mode + 1]
    if operation == p.LOAD_CURRENT:
        binding = view.path[registers[2 * instruction.mode]]
        return _load(view, binding >> VARIABLE_BITS, instruction.column)
    if operation == p.AGGREGATE:
        return _aggregate(instruction, view)
    if operation == p.FOR_EACH:
        return _first_depth(view, instruction.variable), KNOWN
    target = instruction.target
    a, a_state = registers[2 * target], registers[2 * target + 1]
    if operation == p.IS_NULL:
        return int(a_state != KNOWN), KNOWN
    if operation == p.NOT:
        return int(a == 0), a_state
    if operation == p.TO_FLOAT:
        return from_float(float(a)), a_state
    if operation == p.ABS:  # a stored float has its sign where an integer does
        return (0, OVERFLOW) if a == INT_MIN and a_state == KNOWN else (abs(a), a_state)
    b, b_state = registers[2 * target + 2], registers[2 * target + 3]
    both_known = a_state == KNOWN and b_state == KNOWN
    if operation == p.AND or operation == p.OR:
        decisive = int(operation == p.OR)
        if (a_state == KNOWN and a == decisive) or (b_state == KNOWN and b == decisive):
            return decisive, KNOWN
        return 1 - decisive, KNOWN if both_known else UNKNOWN
    return _strict(instruction, view, a, b) if both_known else (0, UNKNOWN)


@inlined
def _is_one_of(code: np.ndarray, at: int, count: int, cell: int) -> bool:
    while count > 1:
        half = count >> 1
        at, count = at + half * int(code[np.uint64(at + half)].constant <= cell), count - half
    return count > 0 and code[np.uint64(at)].constant == cell


@part
def _run(code: np.ndarray, at: int, view: _View, tried: int) -> Value:
    registers = view.registers
    while True:
        instruction = code[np.uint64(at)]
        operation, target = instruction.operation, instruction.target
        at += 1
        if operation == p.RETURN:
            return registers[2 * target], registers[2 * target + 1]
        if operation == p.SKIP_UNBOUND:
            if view.bound[instruction.variable] < 0:
                return 0, SKIPPED
        elif operation == p.ONE_OF:
            count = int64(instruction.mode)
            registers[2 * target] = int(_is_one_of(code, at, count, registers[2 * target]))
            at += count
        elif operation == p.NEXT_EACH:
            if registers[2 * target + 1] != KNOWN or registers[2 * target] == 0:
                return 0, KNOWN
            if not _is_latest(view, registers[2 * instruction.mode]):
                registers[2 * instruction.mode] += 1
                at = instruction.constant
        else:
            cell, state = _result(instruction, view, tried)
            if state == OVERFLOW:
                view.counts[OVERFLOWED], state = 1, UNKNOWN
            registers[2 * target], registers[2 * target + 1] = cell, state


@inlined
def evaluate(code: np.ndarray, at: int, rows: Rows, partial: Partial, tried: int) -> Value:
    """Run the expression that starts at `code[at]`, with `tried` as the event being tried."""
    view = _View(
        pointer(rows.cells), rows.cells.shape[1], rows.null,
        pointer(rows.list_offsets), pointer(rows.list_items),
        pointer(partial.bound), pointer(partial.path), pointer(partial.registers),
        pointer(partial.counts),
    )  # fmt: skip
    return _run(code, at, view, tried)


@inlined
def evaluate_output(code: np.ndarray, at: int, rows: Rows, partial: Partial) -> Value:
    """A match's value. Its state is OVERFLOW if any step of it overflowed."""
    first = code[np.uint64(at)]
    if code[np.uint64(at + 1)].operation == p.RETURN:  # most values only name something
        if first.operation == p.COPY:
            return partial.registers[first.mode, 0], partial.registers[first.mode, 1]
        if first.operation == p.LOAD_BOUND and partial.bound[first.variable] >= 0:
            cell = rows.cells[np.uint64(partial.bound[first.variable]), np.uint32(first.column)]
            return cell, UNKNOWN if cell == rows.null else KNOWN
    partial.counts[OVERFLOWED] = 0
    cell, state = evaluate(code, at, rows, partial, int64(0))
    return cell, OVERFLOW if partial.counts[OVERFLOWED] else state
