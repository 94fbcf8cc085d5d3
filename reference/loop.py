"""The sequential loop: each window whole, one after another."""

import numpy as np

from cepsim.kernels.bits import Bits
from cepsim.kernels.jit import kernel, part
from cepsim.kernels.rule import History, detect
from cepsim.kernels.settle import settle
from cepsim.kernels.state import CANDIDATES, DONE, Found, Rows, Scratch
from cepsim.kernels.window import Stretch, advance
from cepsim.query.plan import Program


@part
def _patterns(
    program: Program, rows: Rows, visible: Bits, windows: np.ndarray, scratch: Scratch, found: Found
) -> tuple[int, int]:
    for index in range(len(windows)):
        first, stop = np.int64(windows[index].first), np.int64(windows[index].stop)
        whole = Stretch(first, first, stop, True)
        status = advance(program, rows, visible, whole, scratch.parked[:0], scratch)
        if status == DONE and scratch.partial.counts[CANDIDATES]:
            status = settle(program, rows, visible, windows[index].name, scratch, found)
        if status != DONE:
            return status, index
    return DONE, len(windows)


@part
def _rules(
    program: Program, rows: Rows, masks: tuple[Bits, Bits], windows: np.ndarray, scratch: Scratch,
    found: Found,
) -> tuple[int, int]:  # fmt: skip
    for index in range(len(windows)):
        window = windows[index]
        history = History(np.int64(window.first), np.int64(window.stop) - 1, masks[0], masks[1])
        status = detect(program, rows, history, window.name, scratch, found)
        if status != DONE:
            return status, index
    return DONE, len(windows)


@kernel
def match_patterns(
    program: Program, rows: Rows, visible: Bits, windows: np.ndarray, scratch: Scratch, found: Found
) -> tuple[int, int]:
    """Returns a status, and how many windows are finished."""
    return _patterns(program, rows, visible, windows, scratch, found)


@kernel
def match_rules(
    program: Program, rows: Rows, unconsumed: Bits, windows: np.ndarray, scratch: Scratch, found: Found
) -> tuple[int, int]:
    present = np.empty_like(unconsumed)
    present[:] = ~np.uint64(0)
    return _rules(program, rows, (present, unconsumed), windows, scratch, found)
