"""The sequential loop: each window whole, one after another.

Matches name their window by its *place*: the index of its record, and its turn among that record's.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.bits import Bits, add, all_rows, has, remove
from cepsim.kernels.guides import guides_of
from cepsim.kernels.jit import hot_kernel, inlined, int64, kernel
from cepsim.kernels.rule import History, detect
from cepsim.kernels.settle import settle
from cepsim.kernels.state import (
    CANDIDATES,
    DONE,
    HALTED,
    MATCH_COUNT,
    TALLY_LEFT,
    Found,
    Rows,
    Scratch,
)
from cepsim.kernels.window import Stretch, advance
from cepsim.query.plan import LOOKING_BACK, POSITION, Program
from cepsim.reference.outlook import useful_stop

TURN_SHIFT = 32
INDEX_MASK = (1 << TURN_SHIFT) - 1


@inlined
def _yield_so_far(scratch: Scratch, found: Found) -> int:
    """It grows with each match, whether that is kept or only counted."""
    return found.counts[MATCH_COUNT] - scratch.partial.counts[TALLY_LEFT]


@hot_kernel
def match_patterns(
    program: Program,
    rows: Rows,
    visible: Bits,
    windows: np.ndarray,
    done: int,
    scratch: Scratch,
    found: Found,
) -> tuple[int, int]:
    """Returns a status, and the place of the first window that is not finished."""
    turn = done >> TURN_SHIFT
    for index in range(done & INDEX_MASK, len(windows)):
        first, stop = int64(windows[index].first), int64(windows[index].stop)
        stop = useful_stop(guides_of(rows), program, rows, first, stop)
        while first < stop:
            place, before = index | turn << TURN_SHIFT, _yield_so_far(scratch, found)
            whole = Stretch(first, first, stop, True)
            status = advance(program, rows, visible, whole, scratch.parked[:0], scratch)
            if status == DONE and scratch.partial.counts[CANDIDATES]:
                status = settle(program, rows, visible, place, scratch, found)
            if status != DONE or scratch.halt[0]:
                return status or HALTED, place
            turn += 1
            # If it gave nothing, nor would the other windows with the same rows.
            if turn == windows[index].turns or _yield_so_far(scratch, found) == before:
                break
        turn = 0
    return DONE, len(windows)


@hot_kernel
def match_rules(
    program: Program,
    rows: Rows,
    everything: Bits,
    unconsumed: Bits,
    windows: np.ndarray,
    done: int,
    scratch: Scratch,
    found: Found,
) -> tuple[int, int]:
    for index in range(done, len(windows)):
        window = windows[index]
        history = History(int64(window.first), int64(window.stop) - 1, everything, unconsumed)
        status = detect(program, rows, history, index, scratch, found)
        if status != DONE or scratch.halt[0]:
            return status or HALTED, index
    return DONE, len(windows)


def loop_over(program: Program, rows: Rows) -> Callable[..., tuple[int, int]]:
    """The query's kind of loop. It takes the arguments of `match_patterns` from `visible` on."""
    if program.window_kind == LOOKING_BACK:
        return partial(match_rules, program, rows, all_rows(len(rows.cells)))
    return partial(match_patterns, program, rows)


@kernel
def hide(rows: Rows, positions: Ints, visible: Bits) -> None:
    """Take the rows of the events at some positions out of `visible`."""
    low, high = positions.min(), positions.max()
    hidden = np.zeros((high - low) // 64 + 1, np.uint64)
    for position in positions:
        add(hidden, position - low)
    for row in range(len(rows.cells)):
        position = rows.cells[row, POSITION]
        if low <= position <= high and has(hidden, position - low):
            remove(visible, row)
