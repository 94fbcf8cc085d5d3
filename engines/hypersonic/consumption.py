"""The sequential stage for CONSUME, which the paper does not have.

Agents find candidates as if nothing were consumed. One that only consumable events negate comes
with those events. Taken in window order, each can then be settled at once.
"""

import numpy as np
from numpy.typing import NDArray

from cepsim.engines.hypersonic.automaton import Query
from cepsim.engines.hypersonic.items import BINDINGS, LENGTH, NEGATING, RECORD, WINDOW
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.jit import hot_kernel, inlined, pointer
from cepsim.kernels.settle import compare_candidates
from cepsim.kernels.state import VARIABLE_BITS, VARIABLE_MASK

_NEVER = INT_MAX

Flags = NDArray[np.bool_]


@inlined
def is_visible(consumed_in: int, window: int) -> bool:
    """A window's own matches hide nothing from it."""
    return consumed_in >= window


@hot_kernel
def _settle(
    consumes: Flags, has_twins: bool, candidates: Ints, consumed_in: Ints, is_match: Flags
) -> int:
    """Returns how many events it looked at."""
    words, width, visits, previous = pointer(candidates), candidates.shape[1], 0, -1
    for index in range(len(candidates)):
        line, at = candidates[index], index * width + RECORD
        end, stands = BINDINGS + line[LENGTH], True
        for column in range(end, end + line[NEGATING]):
            visits += stands
            stands = stands and not is_visible(consumed_in[line[column]], line[WINDOW])
        if not stands or (
            has_twins and previous >= 0 and compare_candidates(words, previous, at) == 0
        ):
            continue
        previous = at
        for column in range(BINDINGS, end):
            visits += stands
            stands = stands and consumed_in[line[column] >> VARIABLE_BITS] == _NEVER
        is_match[index] = stands
        for column in range(BINDINGS, end if stands else BINDINGS):
            if consumes[line[column] & VARIABLE_MASK]:
                consumed_in[line[column] >> VARIABLE_BITS] = line[WINDOW]
    return visits


class Consumption:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._consumed_in = np.full(len(query.rows.cells), _NEVER, np.int64)  # by row: a window

    def settle(self, candidates: Ints) -> tuple[Ints, int]:
        """The matches among the next candidates in order, and the events looked at."""
        query, is_match = self._query, np.zeros(len(candidates), np.bool_)
        visits = _settle(
            query.plan.program.consumes, query.has_twins, candidates, self._consumed_in, is_match
        )
        return candidates[is_match], visits
