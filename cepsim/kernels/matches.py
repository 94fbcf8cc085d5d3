"""One query's matches, in order and as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cepsim.errors import CepsimError
from cepsim.events.kinds import Ints
from cepsim.kernels.state import (
    BINDING_COUNT,
    FAULT,
    FAULT_WINDOW,
    LENGTH,
    MATCH_COUNT,
    VALUES,
    Workspace,
)
from cepsim.query.plan import Plan


class Matches(NamedTuple):
    heads: Ints  # [match, column]; `kernels.state` names the columns
    bindings: Ints  # match after match, each a position and a variable

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.heads)

    def offsets(self) -> Ints:
        """Where each match's bindings start, and where the last one's end."""
        return np.concatenate([[0], np.cumsum(self.heads[:, LENGTH])])

    def take(self, indexes: Ints) -> "Matches":
        heads = self.heads[indexes]
        lengths = heads[:, LENGTH]
        shifts = self.offsets()[indexes] - (np.cumsum(lengths) - lengths)
        return Matches(heads, self.bindings[np.repeat(shifts, lengths) + np.arange(lengths.sum())])


def joined(parts: Sequence[Matches], plan: Plan) -> Matches:
    if len(parts) == 1:
        return parts[0]
    none = Matches(np.empty((0, VALUES + 2 * len(plan.values)), np.int64), np.empty(0, np.int64))
    return Matches(*map(np.concatenate, zip(none, *parts, strict=True)))


def collect(workspace: Workspace) -> Matches:
    """Take the matches found so far out of a workspace."""
    (heads, bindings, counts), plan = workspace.found, workspace.plan
    if counts[FAULT]:
        raise overflow_error(plan, counts[FAULT] - 1, counts[FAULT_WINDOW])
    heads, bindings = heads[: counts[MATCH_COUNT]], bindings[: counts[BINDING_COUNT]]
    workspace.allowance.spend(heads.nbytes + bindings.nbytes, plan.name)
    counts[:] = 0
    return Matches(heads.copy(), bindings.copy())


def overflow_error(plan: Plan, value: int, window: int) -> CepsimError:
    output = plan.outline.outputs[value]
    return output.value.at.error(
        f"'{output.name.text}' overflows 64-bit integers in a match of window {window}. "
        "Multiply an operand by 1.0 to compute with floats."
    )
