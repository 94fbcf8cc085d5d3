"""Events and partial matches as they travel: arrays with one item to a line."""

from collections.abc import Sequence

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.window import RECORD_LENGTH

# A partial match. LAST is its latest event's position, or the opener's while it holds none. HELD
# counts the events of the stage that it is in. After the bindings come the rows of its negating
# events, if consumption may yet hide them, and then padding.
WINDOW, LAST, NEGATING, HELD, LENGTH, BINDINGS = range(6)
TICKET = HELD  # once it is a confirmed match
RECORD = LENGTH - RECORD_LENGTH  # from here on, a line reads as a record of `kernels.window`

# An event has two columns: its row, and its position under LAST.
ROW = 0

# The two inputs of a state, and the roles of the workers that take them.
EVENTS, MATCHES = range(2)

POINTER_BYTES = 8
# What an item takes in this process for each event that it points to, with columns and spare room.
ALLOWANCE_BYTES = 32


def stacked(batches: Sequence[Ints]) -> Ints:
    if len(batches) == 1:
        return batches[0]
    widths = {batch.shape[1] for batch in batches}
    if len(widths) == 1:
        return np.concatenate(batches)
    items, at = np.zeros((sum(map(len, batches)), max(widths)), np.int64), 0
    for batch in batches:
        items[at : at + len(batch), : batch.shape[1]] = batch
        at += len(batch)
    return items


def pointers(side: int, items: Ints) -> int:
    """How many events the items point to."""
    return len(items) if side == EVENTS else int((items[:, LENGTH] + items[:, NEGATING]).sum())


def earliest(items: Ints) -> int:
    """The highest progress mark that these items allow while they are under way."""
    return int(items[:, LAST].min())
