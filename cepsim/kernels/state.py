"""The few bundles of arrays that kernels pass around, and the room they work in."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cepsim.errors import LimitExceeded
from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.bits import Bits
from cepsim.kernels.memory import empty
from cepsim.query.plan import Plan, record

# A binding packs a row and a variable into one integer that sorts by row.
VARIABLE_BITS = 16
VARIABLE_MASK = (1 << VARIABLE_BITS) - 1

# How a kernel ended. One that ran out of room has changed nothing, and is called again with more.
DONE, NEEDS_SCRATCH, NEEDS_OUTPUT, HALTED = range(4)

# `Scratch.counts`: the work done so far, then the kernels' own bookkeeping.
VISITS, CONDITIONS, PARTIALS, MATCHES = range(4)
WORK_KINDS = 4
PARKED, CANDIDATES, HORIZON, TALLY_HEAD, TALLY_LEFT = range(WORK_KINDS, 9)
# Running totals cover the path up to TOTALLED. REBOUND is the least depth that was bound since one
# was read. If that is among those they cover, they are void, and a new EPOCH starts.
TOTALLED, REBOUND, EPOCH, OVERFLOWED = range(9, 13)

# `Found.counts`.
MATCH_COUNT, BINDING_COUNT = range(2)

# A match's head. Each value then takes two columns: its cell, and its state.
WINDOW, LENGTH, VALUES = range(3)

# A saved place in a search; `kernels.window` explains the fields.
FRAME = record(
    **dict.fromkeys(("step", "held", "depth", "cursor", "member", "stop", "waits"), np.int64)
)


class Rows(NamedTuple):
    """The events that a query can use, grouped by key and in stream order within a group."""

    cells: Ints  # [row, column]
    lanes: Bits  # [lane, word]
    null: int
    list_offsets: Ints
    list_items: Floats


class Partial(NamedTuple):
    """The partial match in hand, and the evaluator's registers."""

    bound: Ints  # each variable's latest row, or -1
    path: Ints  # bindings in stream order
    registers: Ints  # [register, (cell, state)]
    counts: Ints


class Scratch(NamedTuple):
    partial: Partial
    shadowed: Ints  # for each binding of the path, what `bound` held before it
    stack: np.ndarray  # FRAME
    parked: Ints  # records of the partial matches that wait for more rows
    candidates: Ints  # records of the complete ones
    order: Ints  # [2, candidate], for sorting
    halt: NDArray[np.int64]  # set from another thread to end the search


class Found(NamedTuple):
    heads: Ints
    bindings: Ints  # by position, not by row
    counts: Ints


def new_partial(plan: Plan, length: int = 0) -> Partial:
    return Partial(
        np.full(len(plan.program.consumes), -1, np.int64),
        np.empty(length, np.int64),
        np.zeros((plan.registers, 2), np.int64),
        np.zeros(OVERFLOWED + 1, np.int64),
    )


class Halted(Exception):
    """The run was told to stop."""


class Allowance:
    """The memory that a run's matches may take, and the flag that stops its kernels."""

    def __init__(self, megabytes: float) -> None:
        self.megabytes = megabytes
        self.halt = np.zeros(1, np.int64)
        self._spent = 0
        self._lock = threading.Lock()

    @property
    def left(self) -> int:
        return int(self.megabytes * 2**20) - self._spent

    def spend(self, size: int, query: str, what: str = "matches") -> None:
        with self._lock:
            self._spent += size
        if self.left < 0:
            raise self.exceeded(query, what)

    def exceeded(self, query: str, what: str = "matches") -> LimitExceeded:
        return LimitExceeded(
            f"The {what} of query '{query}' need more than {self.megabytes:g} MB. Narrow the "
            "query (a shorter window, more conditions, SELECT FIRST), or raise the limit with "
            "--max-match-mb (max_match_mb= in Python)."
        )

    def check(self) -> None:
        if self.halt[0]:
            raise Halted


class Workspace:
    """Scratch and output arrays for one thread of matching, grown when a kernel asks."""

    def __init__(self, plan: Plan, allowance: Allowance) -> None:
        self.plan = plan
        self.allowance = allowance
        self.scratch = self._scratch(max(1024, 32 * len(plan.program.steps)))
        self.found = self._found(64, 256)

    def _scratch(self, room: int) -> Scratch:
        return Scratch(
            new_partial(self.plan, room // 8),
            empty(room // 8),
            empty(room // 16, dtype=FRAME),
            empty(room),
            empty(room),
            empty(2, room // 4),
            self.allowance.halt,
        )

    def _found(self, matches: int, bindings: int) -> Found:
        heads = empty(matches, VALUES + 2 * len(self.plan.values))
        return Found(heads, empty(bindings), np.zeros(2, np.int64))

    def renew_output(self, matches: int, bindings: int) -> None:
        """Leave the output arrays to whoever has them, and start new ones of about this size."""
        words = matches * self.found.heads.shape[1] + bindings
        share = min(1, max(self.allowance.left, 0) / (8 * words + 1))
        self.found = self._found(int(matches * share) + 64, int(bindings * share) + 256)

    def recover(self, status: int, growth: float = 4) -> None:
        """Do what a kernel that ended with `status` needs before it is called again."""
        self.allowance.check()
        left = self.allowance.left // 8
        if status == NEEDS_SCRATCH:
            room = len(self.scratch.candidates)
            if room >= left // 2:
                raise self.allowance.exceeded(self.plan.name)
            self.scratch = self._scratch(min(4 * room, left // 2))
        elif status == NEEDS_OUTPUT:
            old = self.found
            matches, bindings = old.counts[MATCH_COUNT], old.counts[BINDING_COUNT]
            growth = min(growth, left / (old.heads.size + old.bindings.size))
            if growth < 1.01:
                raise self.allowance.exceeded(self.plan.name)
            shape = len(old.heads) * growth, len(old.bindings) * growth
            if matches >= 32:
                # Keep the two arrays in the proportion that these matches need.
                length = bindings / matches
                count = (
                    growth * (old.heads.size + old.bindings.size) / (old.heads.shape[1] + length)
                )
                shape = max(count, matches), max(count * length, bindings)
            self.found = self._found(int(shape[0]) + 1, int(shape[1]) + 1)
            self.found.heads[:matches] = old.heads[:matches]
            self.found.bindings[:bindings] = old.bindings[:bindings]
            self.found.counts[:] = old.counts
