"""One query's matches as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.memory import empty
from cepsim.kernels.state import BINDING_COUNT, LENGTH, MATCH_COUNT, VALUES, Workspace
from cepsim.query.plan import Plan


class Matches(NamedTuple):
    """Events, and windows that open at one, are named by position."""

    heads: Ints  # [match, column]; `kernels.state` names the columns
    bindings: Ints  # match after match, each a position and a variable

    def offsets(self) -> Ints:
        """Where each match's bindings start, and where the last one's end."""
        offsets = empty(len(self.heads) + 1)
        offsets[0] = 0
        np.cumsum(self.heads[:, LENGTH], out=offsets[1:])
        return offsets

    def take(self, indexes: Ints) -> "Matches":
        heads = self.heads[indexes]
        lengths = heads[:, LENGTH]
        shifts = self.offsets()[indexes] - (np.cumsum(lengths) - lengths)
        return Matches(heads, self.bindings[np.repeat(shifts, lengths) + np.arange(lengths.sum())])

    def copy(self) -> "Matches":
        return Matches(self.heads.copy(), self.bindings.copy())


def joined(parts: Sequence[Matches], plan: Plan) -> Matches:
    if len(parts) == 1:
        return parts[0]
    heads = empty(sum(len(part.heads) for part in parts), VALUES + 2 * len(plan.values))
    bindings = empty(sum(len(part.bindings) for part in parts))
    if parts:
        np.concatenate([part.heads for part in parts], out=heads)
        np.concatenate([part.bindings for part in parts], out=bindings)
    return Matches(heads, bindings)


def collect(workspace: Workspace) -> Matches:
    """The matches found since the last call, in the workspace's own arrays."""
    heads, bindings, counts = workspace.found
    heads, bindings = heads[: counts[MATCH_COUNT]], bindings[: counts[BINDING_COUNT]]
    workspace.allowance.spend(heads.nbytes + bindings.nbytes, workspace.plan.name)
    counts[:] = 0
    return Matches(heads, bindings)
