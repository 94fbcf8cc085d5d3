"""The paper's choice: the k versions that are likeliest to survive (Figure 6)."""

from heapq import heappop, heappush

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.hands import Run, next_awake, next_window, room_needed, version_at
from cepsim.engines.spectre.memory import ABANDONED, COMPLETED, NONE, OPEN, Forest, Shared
from cepsim.engines.spectre.tree import surviving_edge, wake
from cepsim.kernels.jit import helper, inlined, int64
from cepsim.kernels.state import DONE

_LEAST_SURVIVAL = 1e-3  # below this, a version is not worth even an idle instance

# A version that may not exist yet: minus its survival probability, window, parent, edge, depth.
Candidate = tuple[float, int, int, int, int]


@inlined
def _edge_probability(version: np.record, edge: int) -> float:
    if version.outcome != OPEN:
        return 1.0 if edge == surviving_edge(version) else 0.0
    return version.probability if edge == COMPLETED else 1 - version.probability


@inlined
def _contested_room(shared: Shared) -> int:
    """A root is never displaced. Any other version is, unless the selection reaches it again."""
    room = 0
    for instance in shared.instances:
        if instance.hand < 0:
            room += shared.policy.turn
        elif shared.forest.versions[instance.hand].parent >= 0:
            shared.forest.versions[instance.hand].is_wanted = False
            room += shared.policy.turn
    return room


@inlined
def _room_taken(forest: Forest, version: np.record, turn: int) -> int:
    """Only windows that nothing depends on share an instance."""
    if version.holder >= 0:
        version.is_wanted = True
        return turn * (version.parent >= 0)
    needed = room_needed(forest, version, turn)
    is_alone = version.parent < 0 and next_window(forest, version) < 0
    return needed if is_alone or needed == 0 else turn


@helper
def _offer_children(
    forest: Forest, version: np.record, above: Candidate, candidates: list[Candidate]
) -> None:
    for edge in (ABANDONED, COMPLETED):
        survival = -above[0] * _edge_probability(version, edge)
        if survival >= _LEAST_SURVIVAL:
            window = next_window(forest, version)
            heappush(candidates, (-survival, window, version.index, edge, above[4] + 1))


@helper
def find_top_versions(shared: Shared, runs: list[Run], candidates: list[Candidate]) -> int:
    """Add to `runs` those of them that no instance holds: roots first, and the oldest first."""
    forest, policy, room, status = shared.forest, shared.policy, _contested_room(shared), DONE
    head, unsettled = forest.counters[m.OLDEST], [NONE]  # windows whose trees must stay awake
    while room > 0 and status == DONE:
        head = next_awake(forest, head) if head >= 0 else NONE
        if head < 0 and not candidates:
            break
        best = (-1.0, head, NONE, COMPLETED, int64(0)) if head >= 0 else heappop(candidates)
        index = version_at(forest, shared.model, best[1], best[2], best[3])
        if index < 0:
            status = m.NEEDS_VERSIONS
            unsettled.append(best[1])
            break
        version = forest.versions[index]
        taken = _room_taken(forest, version, policy.turn)
        room -= taken
        if taken and version.holder < 0:
            runs.append((index, index, taken))
        if taken and version.parent >= 0:
            unsettled.append(version.window)
        if next_window(forest, version) >= 0 and best[4] < policy.depth:
            _offer_children(forest, version, best, candidates)
    for candidate in candidates:
        unsettled.append(candidate[1])
    for window in unsettled[1:]:
        wake(forest, forest.windows[window].tree)
    return status
