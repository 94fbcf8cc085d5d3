"""Look back from a long window's end, so that no search starts what the window cannot finish."""

import numpy as np

from cepsim.kernels.bits import last_in_both
from cepsim.kernels.guides import MEMBERS, Guides, guides_of, kind_of, skip_back
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.state import Rows
from cepsim.query.plan import ANCHORED, END, RELATIVE, Program


@inlined
def _last_chance(
    program: Program, rows: Rows, step: np.record, opener: int, first: int, stop: int
) -> int:
    """No later row below `stop` can qualify for the step. It is below `first` if none can.

    `opener` is the variable that the row `first` is known to be bound to, if any.
    """
    kind, lane = kind_of(guides_of(rows), step), rows.lanes[np.uint32(step.lane)]
    if kind == MEMBERS:
        return skip_back(guides_of(rows), step, int64(0), first, stop) - 1
    if kind > MEMBERS:
        lead = program.tests[np.uint32(step.tests_from)]
        if lead.form == RELATIVE and lead.variable == opener and step.variable != opener:
            cell = rows.cells[np.uint64(first), np.uint32(lead.other_column)]
            if cell == rows.null:
                return first - 1
            return skip_back(guides_of(rows), step, cell + lead.offset, first, stop) - 1
    return last_in_both(lane, lane, first, stop)


@inlined
def useful_stop(guides: Guides | None, program: Program, rows: Rows, first: int, stop: int) -> int:
    """An earlier end that gives the window the same matches. With `first`, it has none."""
    if guides is None:
        return stop
    useful = first
    for entry in program.entries:
        end, opener = entry, len(program.consumes) - 1
        while program.steps[end].policy != END:
            end += 1
        if program.window_kind == ANCHORED:
            opener = program.steps[entry].variable if program.steps[entry].most == 1 else -1
        latest = needed = stop
        for number in range(end - 1, entry - 1, -1):
            step = program.steps[number]
            if step.members == 1 and latest >= first:
                latest = _last_chance(program, rows, step, opener, first, latest)
                if number == end - 1 and program.steps[end].negations_to == 0:
                    needed = latest + 1
        if latest >= first:
            useful = max(useful, needed)
    return useful
