"""Sets of rows as bitmaps: bit `i % 64` of word `i // 64`."""

from collections.abc import Callable

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import overload
from numpy.typing import NDArray

from cepsim.kernels.jit import inlined

Bits = NDArray[np.uint64]

ONE = np.uint64(1)
ALL = ~np.uint64(0)


def no_rows(count: int) -> Bits:
    return np.zeros(count // 64 + 1, np.uint64)


def all_rows(count: int) -> Bits:
    return ~no_rows(count)


def member_count(bits: Bits) -> int:
    return int(np.bitwise_count(bits).sum())


def lowest_bit(word: np.uint64) -> int:
    return (int(word) & -int(word)).bit_length() - 1


def highest_bit(word: np.uint64) -> int:
    return int(word).bit_length() - 1


@overload(lowest_bit)
def _lowest_bit(word: np.uint64) -> Callable[[np.uint64], np.int64]:
    def compiled(word: np.uint64) -> np.int64:
        return np.int64(trailing_zeros(word))

    return compiled


@overload(highest_bit)
def _highest_bit(word: np.uint64) -> Callable[[np.uint64], np.int64]:
    def compiled(word: np.uint64) -> np.int64:
        return 63 - np.int64(leading_zeros(word))

    return compiled


@inlined
def has(bits: Bits, row: int) -> bool:
    return bits[np.uint64(row >> 6)] >> np.uint64(row & 63) & ONE != 0


@inlined
def add(bits: Bits, row: int) -> None:
    bits[np.uint64(row >> 6)] |= ONE << np.uint64(row & 63)


@inlined
def remove(bits: Bits, row: int) -> None:
    bits[np.uint64(row >> 6)] &= ~(ONE << np.uint64(row & 63))


@inlined
def first_in_both(one: Bits, other: Bits, start: int, stop: int) -> int:
    """The first row from `start` on that both sets hold; `stop` or more if none is below it."""
    index = start >> 6
    word = one[np.uint64(index)] & other[np.uint64(index)] & ALL << np.uint64(start & 63)
    while word == 0:
        index += 1
        if index << 6 >= stop:
            return stop
        word = one[np.uint64(index)] & other[np.uint64(index)]
    return (index << 6) + lowest_bit(word)


@inlined
def last_in_both(one: Bits, other: Bits, start: int, stop: int) -> int:
    """The last row below `stop` that both sets hold; less than `start` if none is from it on."""
    index = stop >> 6
    word = one[np.uint64(index)] & other[np.uint64(index)] & ~(ALL << np.uint64(stop & 63))
    while word == 0:
        if index << 6 <= start:
            return start - 1
        index -= 1
        word = one[np.uint64(index)] & other[np.uint64(index)]
    return (index << 6) + highest_bit(word)
