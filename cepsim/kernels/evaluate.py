"""The condition evaluator. It never allocates, recurses or raises."""

import numpy as np

from cepsim.events.kinds import INT_MIN
from cepsim.kernels.jit import inlined, part
from cepsim.kernels.numbers import (
    KNOWN,
    OVERFLOW,
    SKIPPED,
    UNKNOWN,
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
from cepsim.kernels.state import OVERFLOWED, VARIABLE_BITS, VARIABLE_MASK, Partial, Rows
from cepsim.query import plan as p


@inlined
def load(rows: Rows, row: int, column: int) -> Value:
    if row < 0:
        return 0, UNKNOWN
    cell = rows.cells[np.uint64(row), np.uint64(column)]
    return cell, UNKNOWN if cell == rows.null else KNOWN


@inlined
def first_depth(partial: Partial, variable: int) -> int:
    """Where in the path a bound variable's events start. They are adjacent."""
    depth = 0
    while partial.path[depth] & VARIABLE_MASK != variable:
        depth += 1
    return depth


@inlined
def is_latest(partial: Partial, depth: int) -> bool:
    binding = partial.path[depth]
    return binding >> VARIABLE_BITS == partial.bound[binding & VARIABLE_MASK]


@inlined
def _aggregate(instruction: np.record, rows: Rows, partial: Partial) -> Value:
    function, column = instruction.mode, instruction.column
    latest = partial.bound[instruction.variable]
    if latest < 0 or function == p.LAST_VALUE:
        return load(rows, latest, column)
    depth, total = first_depth(partial, instruction.variable), (0, 0, 0)
    while True:
        cell, state = load(rows, partial.path[depth] >> VARIABLE_BITS, column)
        if function == p.FIRST_VALUE:
            return cell, state
        if state == KNOWN or function == p.COUNT:
            total = fold(function, instruction.is_float, total, cell)
        if is_latest(partial, depth):
            return finish(function, instruction.is_float, total)
        depth += 1


@inlined
def _strict(instruction: np.record, rows: Rows, a: int, b: int) -> Value:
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
    return correlation(rows, a, b)


@inlined
def _result(instruction: np.record, rows: Rows, partial: Partial, tried: int) -> Value:
    operation, registers = instruction.operation, partial.registers
    if operation == p.LOAD_TRIED:
        return load(rows, tried, instruction.column)
    if operation == p.LOAD_BOUND:
        return load(rows, partial.bound[instruction.variable], instruction.column)
    if operation == p.CONSTANT:
        return instruction.constant, KNOWN
    if operation == p.COPY:
        return registers[instruction.mode, 0], registers[instruction.mode, 1]
    if operation == p.LOAD_CURRENT:
        binding = partial.path[registers[instruction.mode, 0]]
        return load(rows, binding >> VARIABLE_BITS, instruction.column)
    if operation == p.AGGREGATE:
        return _aggregate(instruction, rows, partial)
    if operation == p.FOR_EACH:
        return first_depth(partial, instruction.variable), KNOWN
    target = np.uint64(instruction.target)
    a, a_state = registers[target, 0], registers[target, 1]
    if operation == p.IS_NULL:
        return int(a_state != KNOWN), KNOWN
    if operation == p.NOT:
        return int(a == 0), a_state
    if operation == p.TO_FLOAT:
        return from_float(float(a)), a_state
    if operation == p.ABS:  # a stored float has its sign where an integer does
        return (0, OVERFLOW) if a == INT_MIN and a_state == KNOWN else (abs(a), a_state)
    b, b_state = registers[instruction.target + 1, 0], registers[instruction.target + 1, 1]
    both_known = a_state == KNOWN and b_state == KNOWN
    if operation == p.AND or operation == p.OR:
        decisive = int(operation == p.OR)
        if (a_state == KNOWN and a == decisive) or (b_state == KNOWN and b == decisive):
            return decisive, KNOWN
        return 1 - decisive, KNOWN if both_known else UNKNOWN
    return _strict(instruction, rows, a, b) if both_known else (0, UNKNOWN)


@part
def evaluate(code: np.ndarray, at: int, rows: Rows, partial: Partial, tried: int) -> Value:
    """Run the expression that starts at `code[at]`, with `tried` as the event being tried."""
    registers = partial.registers
    while True:
        instruction = code[np.uint64(at)]
        operation, target = instruction.operation, np.uint64(instruction.target)
        at += 1
        if operation == p.RETURN:
            return registers[target, 0], registers[target, 1]
        if operation == p.SKIP_UNBOUND:
            if partial.bound[instruction.variable] < 0:
                return 0, SKIPPED
        elif operation == p.NEXT_EACH:
            if registers[target, 1] != KNOWN or registers[target, 0] == 0:
                return 0, KNOWN
            if not is_latest(partial, registers[instruction.mode, 0]):
                registers[instruction.mode, 0] += 1
                at = instruction.constant
        else:
            cell, state = _result(instruction, rows, partial, tried)
            if state == OVERFLOW:
                partial.counts[OVERFLOWED], state = 1, UNKNOWN
            registers[target, 0], registers[target, 1] = cell, state
