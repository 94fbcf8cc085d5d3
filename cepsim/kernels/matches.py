"""One query's matches as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.jit import kernel, prefetch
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

    def copy(self) -> "Matches":
        copied = Matches(empty(*self.heads.shape), empty(len(self.bindings)))
        copied.heads[:], copied.bindings[:] = self
        return copied

    def take(self, indexes: Ints) -> "Matches":
        offsets, lengths = self.offsets(), self.heads[:, LENGTH]
        is_even = len(lengths) and len(lengths) * lengths.max() == len(self.bindings)
        size = int(len(indexes) * lengths[0] if is_even else lengths[indexes].sum())
        taken = Matches(empty(len(indexes), self.heads.shape[1]), empty(size))
        _take(self, offsets, indexes, taken)
        return taken


@kernel
def _take(source: Matches, offsets: Ints, indexes: Ints, target: Matches) -> None:
    at, width, last = 0, source.heads.shape[1], len(indexes) - 1
    for match in range(len(indexes)):
        far, near = indexes[min(match + 32, last)], indexes[min(match + 16, last)]
        prefetch(offsets, far)
        prefetch(source.heads, far * width + width - 1)
        prefetch(source.heads, far * width)
        prefetch(source.bindings, offsets[np.uint64(near)])
        index = np.uint64(indexes[match])
        for column in range(width):
            target.heads[match, column] = source.heads[index, column]
        for offset in range(offsets[index], offsets[index + np.uint64(1)]):
            target.bindings[np.uint64(at)], at = source.bindings[np.uint64(offset)], at + 1


def stable_order(keys: Ints) -> Ints:
    """A stable argsort of keys below 2^31, by the plain sort, which is several times faster."""
    packed = keys << 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= 2**32 - 1
    return packed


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
