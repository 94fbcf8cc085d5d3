"""The scheduler's compiled cycle."""

from cepsim.engines.spectre.fronts import find_surest_versions
from cepsim.engines.spectre.hands import deal, wake_tree_of
from cepsim.engines.spectre.memory import NONE, Shared
from cepsim.engines.spectre.top_k import find_top_versions
from cepsim.engines.spectre.tree import update_trees
from cepsim.events.kinds import Ints
from cepsim.kernels.jit import kernel
from cepsim.kernels.state import DONE, Found


@kernel
def cycle(shared: Shared, found: Found, dealt: Ints) -> tuple[int, int]:
    """Update the trees, then schedule. Returns a status, and how many instances got a hand."""
    status = update_trees(shared, found)
    if status != DONE:
        return status, 0
    runs, heap = [(NONE, NONE, NONE)], [(0.0, NONE, NONE, NONE, NONE)]  # these give their types
    runs.clear()
    heap.clear()
    if shared.policy.repairs:
        status = find_surest_versions(shared, runs, heap)
    else:
        status = find_top_versions(shared, runs, heap)
    if status == DONE:
        return DONE, deal(shared, runs, dealt)
    for run in runs:
        wake_tree_of(shared.forest, run[0])
    return status, 0
