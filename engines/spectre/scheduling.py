"""The scheduler's compiled cycle: top-k selection and sticky scheduling (Figures 6 and 7).

Room is counted in events. A version with a turn's worth of events ahead fills one instance, so k
such versions are chosen. Short ones share an instance, or scheduling would cost more than they do.
"""

from heapq import heappop, heappush

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.memory import ABANDONED, COMPLETED, NONE, Forest, Shared
from cepsim.engines.spectre.tree import create_version, edge_probability, update_trees, wake
from cepsim.events.kinds import Ints
from cepsim.kernels.bits import first_in_both, remove
from cepsim.kernels.jit import helper, hot_kernel, inlined, int64, kernel, part
from cepsim.kernels.state import DONE, Found

# Below this, a version is not worth even an idle instance.
LEAST_SURVIVAL = 1e-3

# A version that may not exist yet: minus its survival probability, window, parent, edge, depth.
Candidate = tuple[float, int, int, int, int]


@inlined
def _weight(forest: Forest, policy: m.Policy, version: np.record) -> int:
    """The room that a version takes. In the paper's trees, each takes an instance."""
    is_alone = version.parent < 0 and forest.windows[version.window].successor < 0
    if not (policy.repairs or is_alone):
        return policy.turn
    return min(max(m.unread(forest, version), 1), policy.turn)


@inlined
def _is_preemptible(forest: Forest, instance: np.record) -> bool:
    """A root is never displaced, and a hand of several versions is over after one turn."""
    version = forest.versions[instance.hand]
    return version.next_in_hand < 0 and version.parent >= 0


@inlined
def _free_room(shared: Shared) -> int:
    """Every version that could be displaced is unwanted until the selection reaches it."""
    room = 0
    for instance in shared.instances:
        if instance.hand >= 0 and _is_preemptible(shared.forest, instance):
            shared.forest.versions[instance.hand].is_wanted = False
            room += shared.policy.turn
        room += shared.policy.turn * (instance.hand < 0)
    return room


@inlined
def _await_rows(forest: Forest, window: np.record) -> None:
    tree, sleepers = forest.windows[window.tree], forest.key_groups[window.key_group]
    if not tree.is_asleep:
        tree.is_asleep, tree.next_sleeper = True, sleepers[m.FIRST_SLEEPER]
        sleepers[m.FIRST_SLEEPER] = window.tree


@part
def _room_for(forest: Forest, policy: m.Policy, instances: np.ndarray, version: np.record) -> int:
    """The room that a selected version takes: none if it cannot run, or has an instance anyway."""
    forest.counters[m.VERTEX_WORK] += 1
    if version.holder >= 0:
        version.is_wanted = True
        return policy.turn * _is_preemptible(forest, instances[version.holder])
    if version.is_suspect or m.can_step(forest, version):
        return _weight(forest, policy, version)
    if not version.is_done:
        _await_rows(forest, forest.windows[version.window])
    return 0


@helper
def _offer_children(
    forest: Forest,
    policy: m.Policy,
    version: np.record,
    above: Candidate,
    candidates: list[Candidate],
) -> None:
    window, depth = forest.windows[version.window].successor, above[4] + 1
    if 0 <= window < forest.counters[m.OPENED] and depth <= policy.lookahead:
        for edge in (ABANDONED, COMPLETED):
            survival = -above[0] * edge_probability(version, edge, policy.repairs)
            if survival >= LEAST_SURVIVAL:
                heappush(candidates, (-survival, window, version.index, edge, depth))


@inlined
def _version_at(forest: Forest, model: m.Model, window: int, parent: int, edge: int) -> int:
    index = forest.windows[forest.windows[window].tree].root
    if parent >= 0:
        index = forest.versions[parent].children[edge]
    return index if index >= 0 else create_version(forest, model, window, parent, edge)


@helper
def _find_top_versions(shared: Shared, chosen: list[int]) -> int:
    """The roots, oldest first, and then the versions likeliest to survive, until room runs out.

    A tree falls asleep as it is visited, and is woken again if its place may change next time.
    """
    forest, policy, room, status = shared.forest, shared.policy, _free_room(shared), DONE
    candidates = [(0.0, NONE, NONE, NONE, NONE) for _ in range(0)]
    head, opened, speculating = forest.counters[m.OLDEST], forest.counters[m.OPENED], chosen.copy()
    while room > 0 and status == DONE:
        head = first_in_both(forest.awake, forest.awake, head, opened) if head < opened else head
        if head < opened:
            remove(forest.awake, head)
            best = -1.0, head, NONE, COMPLETED, int64(0)
        elif candidates:
            best = heappop(candidates)
        else:
            break
        index = _version_at(forest, shared.model, best[1], best[2], best[3])
        if index < 0:
            status = m.NEEDS_VERSIONS
            speculating.append(best[1])
            break
        version = forest.versions[index]
        taken = _room_for(forest, policy, shared.instances, version)
        if taken and version.holder < 0:
            chosen.append(index)
        if taken and version.parent >= 0:
            speculating.append(version.window)
        room -= taken
        _offer_children(forest, policy, version, best, candidates)
    for candidate in candidates:
        speculating.append(candidate[1])
    for window in speculating:
        wake(forest, forest.windows[window].tree)
    return status


@helper
def _deal(shared: Shared, chosen: list[int], dealt: Ints) -> tuple[int, int]:
    """Share the chosen versions evenly among the idle instances, which are listed in `dealt`.

    Returns how many instances and how many versions that took.
    """
    forest, policy, idle, total = shared.forest, shared.policy, 0, 0
    for number in range(len(shared.instances)):
        dealt[idle] = number
        idle += shared.instances[number].hand < 0
    for index in chosen:
        total += _weight(forest, policy, forest.versions[index])
    hands, load, last = 0, policy.turn, NONE
    for place, index in enumerate(chosen):
        version = forest.versions[index]
        weight = _weight(forest, policy, version)
        if load + weight > policy.turn or (load * idle >= total and hands < idle):
            if hands == idle:
                return hands, place
            instance, hands, load = shared.instances[dealt[hands]], hands + 1, 0
            instance.hand = instance.current = index
            instance.budget = policy.turn
        else:
            forest.versions[last].next_in_hand = index
        version.holder, version.next_in_hand, version.is_wanted = dealt[hands - 1], NONE, True
        load, last = load + weight, index
        forest.counters[m.VERSION_WORK] += 1
    return hands, len(chosen)


@kernel
def cycle(shared: Shared, found: Found, dealt: Ints) -> tuple[int, int]:
    """Update the trees, then schedule. Returns a status, and how many instances got a hand."""
    forest, chosen, hands, placed = shared.forest, [int64(0) for _ in range(0)], 0, 0
    status = update_trees(shared, found)
    if status == DONE:
        status = _find_top_versions(shared, chosen)
    if status == DONE:
        hands, placed = _deal(shared, chosen, dealt)
    for place in range(placed, len(chosen)):
        wake(forest, forest.windows[forest.versions[chosen[place]].window].tree)
    return status, hands


@hot_kernel
def admit(forest: Forest, rows: Ints, group_of: Ints, opened: int, closing: Ints) -> bool:
    """Let the instances see new rows and windows. Returns whether any tree could care."""
    windows, first_new, forest.counters[m.OPENED] = (
        forest.windows,
        forest.counters[m.OPENED],
        opened,
    )
    matters = first_new < opened
    for row in rows:
        if row >= 0:
            group = forest.key_groups[group_of[row]]
            tree, group[m.FRONTIER], group[m.FIRST_SLEEPER] = group[m.FIRST_SLEEPER], row + 1, NONE
            while tree >= 0:
                wake(forest, tree)
                windows[tree].is_asleep, tree, matters = False, windows[tree].next_sleeper, True
    for window in range(first_new, opened):
        wake(forest, windows[window].tree)
    for window in closing:
        if not windows[window].is_settled:
            wake(forest, windows[window].tree)
            matters = True
    return matters
