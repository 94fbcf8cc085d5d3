"""Count what a search would find, and keep none of it.

Storing a gigabyte of matches takes seconds, and counting them a fraction of one. So whatever looks
set to pass the limit on matches is counted first.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cepsim.kernels.bits import Bits
from cepsim.kernels.matches import Matches
from cepsim.kernels.state import DONE, TALLY_HEAD, TALLY_LEFT, VALUES, Allowance, Rows, Workspace
from cepsim.kernels.window import RECORD_BINDINGS
from cepsim.query.outline import PatternOutline
from cepsim.query.plan import LOOKING_BACK, Plan, Program
from cepsim.reference.loop import loop_over


class Search(NamedTuple):
    rows: Rows
    visible: Bits
    windows: np.ndarray


class Forecast:
    """Follows one query's matches, and has them all counted if they point to half the limit."""

    def __init__(
        self, plan: Plan, allowance: Allowance, events: int, fits: Callable[[int], bool]
    ) -> None:
        """`fits` counts the matches of all `events`, and says if they fit in so many bytes."""
        self._plan, self._allowance, self._events, self._fits = plan, allowance, events, fits
        self._room = allowance.left
        self._bytes, self._events_done = 0, 0.0
        self._is_fitting: bool | None = None
        self._lock = threading.Lock()
        self.portion_bytes = max(self._room // 16, 1)  # little enough to store without a thought

    def note(self, matches: Matches, events: float) -> None:
        with self._lock:
            self._bytes += matches.heads.nbytes + matches.bindings.nbytes
            self._events_done += events
            is_steep = 2 * self._bytes * self._events > self._room * self._events_done
        if is_steep and self._bytes > self.portion_bytes // 2:
            self.check()

    def check(self) -> None:
        with self._lock:
            if self._is_fitting is None:
                # What a consuming query finds depends on the matches before, so it must keep them.
                self._is_fitting = self._plan.consumes or self._fits(self._room)
        if not self._is_fitting:
            raise self._allowance.exceeded(self._plan.name)


class WaryAllowance(Allowance):
    """A simulation is slow to spend a gigabyte, so its result's size is checked early on."""

    def __init__(self, megabytes: float, check_size: Callable[[Allowance], None]) -> None:
        super().__init__(megabytes)
        self._wary_below, self._check_size = self.left - self.left // 64, check_size

    def spend(self, size: int, query: str, what: str = "matches") -> None:
        super().spend(size, query, what)
        if 0 < self.left < self._wary_below:
            self._wary_below, whole = 0, Allowance(self.megabytes)
            whole.halt = self.halt
            self._check_size(whole)


def match_bytes(plan: Plan, search: Search, allowance: Allowance, most: int) -> int:
    """What the matches take at least, if the windows consume nothing. Stops soon after `most`."""
    head = VALUES + 2 * len(plan.values)
    return 8 * _words(plan, _without_repeats(plan), search, allowance, head, most // 8)


def check_window(plan: Plan, search: Search, allowance: Allowance) -> None:
    """Refuse one window whose candidates a `Workspace` could not grow to hold."""
    if plan.windowing.kind == LOOKING_BACK:
        head, most = VALUES + 2 * len(plan.values), allowance.left // 8
    else:
        head, most = RECORD_BINDINGS, allowance.left // 16
    if _words(plan, plan.program, search, allowance, head, most) > most:
        raise allowance.exceeded(plan.name)


def _words(
    plan: Plan, program: Program, search: Search, allowance: Allowance, head: int, most: int
) -> int:
    workspace, loop = Workspace(plan, allowance), loop_over(program, search.rows)
    no_room = workspace.found._replace(heads=workspace.found.heads[:0])
    while True:
        scratch = workspace.scratch._replace(candidates=workspace.scratch.candidates[:0])
        counts = scratch.partial.counts
        counts[TALLY_HEAD], counts[TALLY_LEFT] = head, most + 1
        status, _ = loop(search.visible, search.windows, 0, scratch, no_room)
        if status == DONE or counts[TALLY_LEFT] <= 0:
            return most + 1 - int(counts[TALLY_LEFT])
        workspace.recover(status)


def _without_repeats(plan: Plan) -> Program:
    """Alternatives with the same variables can find the same candidate, so only one is kept."""
    if not isinstance(plan.outline, PatternOutline):
        return plan.program
    variables = (frozenset(each.stage_of()) for each in plan.outline.alternatives)
    entries = dict(zip(variables, plan.program.entries.tolist(), strict=True))
    return plan.program._replace(entries=np.array(list(entries.values()), np.int64))
