"""What both ways of choosing versions share, and how the chosen ones reach the instances.

Room is counted in events. A version with a turn's worth of events ahead fills an instance, so k
such versions are chosen. Short ones share an instance, or scheduling would cost more than they do.
"""

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.memory import NONE, Forest, Shared
from cepsim.engines.spectre.tree import create_version, wake
from cepsim.events.kinds import Ints
from cepsim.kernels.bits import first_in_both, remove
from cepsim.kernels.jit import helper, inlined, part

# Versions for one instance to take in order: the first, the last, and the room that they need.
# They are linked by `next_in_hand`.
Run = tuple[int, int, int]


@inlined
def next_awake(forest: Forest, start: int) -> int:
    """The head of the next tree to look at. It then sleeps, until something wakes it."""
    opened = forest.counters[m.OPENED]
    head = first_in_both(forest.awake, forest.awake, start, opened)
    if head >= opened:
        return NONE
    remove(forest.awake, head)
    return head


@part
def version_at(forest: Forest, model: m.Model, window: int, parent: int, edge: int) -> int:
    """The version in a place of a tree, created if need be. None if there is no free slot."""
    index = forest.windows[forest.windows[window].tree].root
    if parent >= 0:
        index = forest.versions[parent].children[edge]
    forest.counters[m.VERTEX_WORK] += 1
    return index if index >= 0 else create_version(forest, model, window, parent, edge)


@inlined
def next_window(forest: Forest, version: np.record) -> int:
    window = forest.windows[version.window].successor
    return window if window < forest.counters[m.OPENED] else NONE


@inlined
def room_needed(forest: Forest, version: np.record, most: int) -> int:
    """Of a version that no instance holds. One that waits for events needs none, and the next of
    them will wake its tree."""
    if version.is_suspect:
        return most
    if m.can_step(forest, version):
        return min(max(m.unread(forest, version), 1), most)
    window = forest.windows[version.window]
    tree, sleepers = forest.windows[window.tree], forest.key_groups[window.key_group]
    if not (version.is_done or tree.awaits_rows):
        tree.awaits_rows, tree.next_sleeper = True, sleepers[m.FIRST_SLEEPER]
        sleepers[m.FIRST_SLEEPER] = window.tree
    return 0


@inlined
def wake_tree_of(forest: Forest, version: int) -> None:
    wake(forest, forest.windows[forest.versions[version].window].tree)


@inlined
def _give(forest: Forest, run: Run, instance: int) -> None:
    index, forest.versions[run[1]].next_in_hand = run[0], NONE
    while index >= 0:
        version = forest.versions[index]
        version.holder, version.is_wanted, index = instance, True, version.next_in_hand
        forest.counters[m.VERSION_WORK] += 1


@helper
def deal(shared: Shared, runs: list[Run], dealt: Ints) -> int:
    """Share the first runs evenly among the idle instances (Figure 7). Busy ones are left alone.

    Returns how many instances got a hand, and lists them in `dealt`.
    """
    forest, turn, idle, total = shared.forest, shared.policy.turn, 0, 0
    for number in range(len(shared.instances)):
        dealt[idle] = number
        idle += shared.instances[number].hand < 0
    for run in runs:
        total += run[2]
    hands, load, last = 0, turn, NONE
    for run in runs:
        if load + run[2] <= turn and (load * idle < total or hands == idle):
            forest.versions[last].next_in_hand, load = run[0], load + run[2]
        elif hands < idle:
            instance, hands, load = shared.instances[dealt[hands]], hands + 1, run[2]
            instance.hand = instance.current = run[0]
            instance.budget = turn
        else:
            wake_tree_of(forest, run[0])
            load = turn
            continue
        _give(forest, run, dealt[hands - 1])
        last = run[1]
    return hands
