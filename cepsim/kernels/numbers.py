"""Arithmetic on stored cells, with SQL's nulls and exact 64-bit integers."""

import math

import numpy as np

from cepsim.events.kinds import INT_MAX, INT_MIN, Floats, Ints
from cepsim.kernels.jit import inlined, part
from cepsim.kernels.rounding import product, remainder
from cepsim.query.plan import ADD, AVG, COUNT, DIVIDE, MAX, MIN, MULTIPLY, SUBTRACT, SUM

# The state of a value. A SKIPPED condition does not apply yet, and so holds.
UNKNOWN, KNOWN, OVERFLOW, SKIPPED = range(4)

Value = tuple[int, int]  # cell, state
Total = tuple[int, int, int]  # count, high, low

_LOW_HALF = 2**32 - 1


@inlined
def to_float(cell: int) -> float:
    return np.int64(-cell | INT_MIN if cell < 0 else cell).view(np.float64)


@inlined
def from_float(number: float) -> int:
    bits = np.int64(np.float64(number).view(np.int64))
    return -(bits & INT_MAX) if bits < 0 else bits  # type: ignore[return-value]


@inlined
def float_value(number: float) -> Value:
    return from_float(number), UNKNOWN if math.isnan(number) else KNOWN


@inlined
def accepted(accepts: int, left: int, right: int) -> int:
    return accepts >> (int(left >= right) + int(left > right)) & 1


@inlined
def sign_of_difference(integer: int, number: float) -> int:
    """Exact, although not every integer is a float."""
    if float(integer) != number:
        return 1 if float(integer) > number else -1
    if number >= 2.0**63:
        return -1
    return int(integer > int(number)) - int(integer < int(number))


@inlined
def int_arithmetic(mode: int, a: int, b: int) -> Value:
    if mode == ADD:
        fits = a <= INT_MAX - b if b > 0 else a >= INT_MIN - b
        return (a + b, KNOWN) if fits else (0, OVERFLOW)
    if mode == SUBTRACT:
        fits = a >= INT_MIN + b if b > 0 else a <= INT_MAX + b
        return (a - b, KNOWN) if fits else (0, OVERFLOW)
    if mode == MULTIPLY:
        # Near the limit, a product that wrapped around has the wrong sign.
        estimate = float(a) * float(b)
        wrapped = int(np.int64(np.uint64(a) * np.uint64(b)))
        fits = abs(estimate) < 1e19 and (wrapped < 0) == (estimate < 0)
        return (wrapped, KNOWN) if fits else (0, OVERFLOW)
    if b == 0:
        return 0, UNKNOWN
    return (0 if b == -1 else a % b), KNOWN


@inlined
def float_arithmetic(mode: int, a: float, b: float) -> Value:
    if mode == ADD:
        return float_value(a + b)
    if mode == SUBTRACT:
        return float_value(a - b)
    if mode == MULTIPLY:
        return float_value(a * b)
    if b == 0:
        return 0, UNKNOWN
    return float_value(a / b if mode == DIVIDE else remainder(a, b))


@inlined
def whole_total(count: int, high: int, low: int) -> Total:
    """An integer sum is kept exact, as the sums of its values' high and low halves."""
    return count, high + (low >> 32), low & _LOW_HALF


@inlined
def fold(function: int, is_float: int, total: Total, cell: int) -> Total:
    """Take one more value into an aggregate."""
    count, high, low = total
    if function == MIN:
        low = cell if count == 0 else min(low, cell)
    elif function == MAX:
        low = cell if count == 0 else max(low, cell)
    elif is_float:
        low = from_float(to_float(low) + to_float(cell))
    else:
        return whole_total(count + 1, high + (cell >> 32), low + (cell & _LOW_HALF))
    return count + 1, high, low


@inlined
def finish(function: int, is_float: int, total: Total) -> Value:
    count, high, low = total
    if function == COUNT:
        return count, KNOWN
    if count == 0:
        return 0, UNKNOWN
    if function == AVG:
        return float_value((to_float(low) if is_float else high * 2.0**32 + low) / count)
    if function != SUM:
        return low, KNOWN
    if is_float:
        return float_value(to_float(low))
    return (high << 32 | low, KNOWN) if -(2**31) <= high < 2**31 else (0, OVERFLOW)


@part
def correlation(offsets: Ints, items: Floats, one: int, other: int) -> Value:
    a, b, length = offsets[one], offsets[other], offsets[one + 1] - offsets[one]
    if length != offsets[other + 1] - b:
        return 0, UNKNOWN
    sum_a = sum_b = 0.0
    a_varies = b_varies = False
    for i in range(length):
        sum_a, sum_b = sum_a + items[a + i], sum_b + items[b + i]
        a_varies, b_varies = (
            a_varies | (items[a + i] != items[a]),
            b_varies | (items[b + i] != items[b]),
        )
    if not (a_varies and b_varies):
        return 0, UNKNOWN
    mean_a, mean_b = sum_a / length, sum_b / length
    ab = aa = bb = 0.0
    for i in range(length):
        x, y = items[a + i] - mean_a, items[b + i] - mean_b
        ab, aa, bb = ab + product(x, y), aa + product(x, x), bb + product(y, y)
    return float_arithmetic(DIVIDE, ab, math.sqrt(aa * bb))
