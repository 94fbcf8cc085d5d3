"""Count the matches that two runs share, when one of them saw only some of the events."""

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.matches import Matches
from cepsim.kernels.state import LENGTH, VARIABLE_BITS, VARIABLE_MASK, WINDOW
from cepsim.query.plan import HOPPING, Plan


class MatchSet:
    """Two matches are the same if their window, their events and their values are."""

    def __init__(self, plan: Plan, matches: Matches, positions: Ints) -> None:
        """`positions` says where in the whole stream each of the run's events stands."""
        heads, bindings = matches.heads.copy(), matches.bindings
        if plan.windowing.kind != HOPPING:
            heads[:, WINDOW] = positions[heads[:, WINDOW]]
        bindings = positions[bindings >> VARIABLE_BITS] << VARIABLE_BITS | bindings & VARIABLE_MASK
        order, offsets = np.argsort(heads[:, LENGTH], kind="stable"), matches.offsets()
        lengths, starts = np.unique(heads[order, LENGTH], return_index=True)
        self._by_length = {}
        for length, chosen in zip(lengths.tolist(), np.split(order, starts)[1:], strict=True):
            rows = np.hstack([heads[chosen], bindings[offsets[chosen, None] + np.arange(length)]])
            self._by_length[length] = np.sort(rows.view(f"V{8 * rows.shape[1]}").ravel())
        self.count = len(heads)

    def shared_with(self, other: "MatchSet") -> int:
        shared = 0
        for length in self._by_length.keys() & other._by_length.keys():
            ours, theirs = self._by_length[length], other._by_length[length]
            nearest = ours[np.minimum(ours.searchsorted(theirs), len(ours) - 1)]
            shared += int(np.count_nonzero(nearest == theirs))
        return shared
