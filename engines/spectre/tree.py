"""The dependency trees (the paper's Figure 4).

A version stands for two vertices: itself, and below it its consumption group, whose edges lead to
versions of the next window. A version is created only when the scheduler first wants to run it, so
a new group copies nothing.
"""

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.consistency import final_conflict, needs_final_check
from cepsim.engines.spectre.markov import completion_probability, measure
from cepsim.engines.spectre.memory import ABANDONED, COMPLETED, NONE, OPEN, Forest, Shared, Store
from cepsim.kernels.bits import add, remove
from cepsim.kernels.jit import inlined, int64, part
from cepsim.kernels.settle import has_room
from cepsim.kernels.state import BINDING_COUNT, DONE, LENGTH, MATCH_COUNT, NEEDS_OUTPUT, Found


@inlined
def wake(forest: Forest, tree: int) -> None:
    head = forest.windows[tree].head
    if 0 <= head < forest.counters[m.OPENED]:
        add(forest.awake, head)


@inlined
def report(forest: Forest, version: np.record) -> None:
    """Queue a version for the scheduler's next batch of tree updates."""
    if not version.is_reported:
        version.is_reported, version.next_report = True, forest.counters[m.FIRST_REPORT]
        forest.counters[m.FIRST_REPORT] = version.index


@inlined
def create_version(forest: Forest, model: m.Model, window: int, parent: int, edge: int) -> int:
    counters, index = forest.counters, forest.counters[m.FIRST_FREE]
    if index < 0:
        return NONE
    version = forest.versions[index]
    counters[m.FIRST_FREE] = version.next_free
    version.window, version.parent, version.edge, version.holder = window, parent, edge, NONE
    version.children[ABANDONED] = version.children[COMPLETED] = NONE
    version.cursor, version.checked_at = forest.windows[window].origin, counters[m.CLOCK]
    version.unchecked = version.matches = version.held_end = version.released_end = 0
    version.changed_at = version.claimed_from = version.claimed_to = 0
    version.outcome, version.needs = OPEN, model.start
    version.probability = completion_probability(model, counters, model.start, int64(0))
    version.is_done = version.has_group = version.was_negated = version.has_news = False
    version.is_claiming = version.is_suspect = version.is_gone = False
    version.is_live, version.is_valid = True, parent < 0
    if parent < 0:
        forest.windows[forest.windows[window].tree].root = index
    else:
        forest.versions[parent].children[edge] = index
        counters[m.SPECULATIVE] += 1
    counters[m.CREATED] += 1
    counters[m.VERSION_WORK] += 1
    counters[m.LIVE_VERSIONS] += 1
    counters[m.PEAK_VERSIONS] = max(counters[m.PEAK_VERSIONS], counters[m.LIVE_VERSIONS])
    return index


@inlined
def _discard(forest: Forest, store: Store, version: np.record) -> None:
    """A version that is in a hand, or in the queue of reports, is freed when it comes out."""
    version.is_gone = True
    if version.holder >= 0 or version.is_reported:
        return
    for kind in range(m.CHECKPOINTS + 1):
        m.resize(store, version, kind, int64(0))
    version.next_free, forest.counters[m.FIRST_FREE] = forest.counters[m.FIRST_FREE], version.index
    forest.counters[m.LIVE_VERSIONS] -= 1
    forest.counters[m.VERSION_WORK] += 1


@inlined
def surviving_edge(version: np.record) -> int:
    """Of a version whose group is decided. With no group both are right, and one is kept."""
    if version.outcome != m.NO_GROUP:
        return version.outcome
    if (version.children[COMPLETED] < 0) != (version.children[ABANDONED] < 0):
        return COMPLETED if version.children[COMPLETED] >= 0 else ABANDONED
    return COMPLETED if version.probability >= 0.5 else ABANDONED


@part
def _drop_subtree(forest: Forest, store: Store, top: np.record, edge: int) -> None:
    index, top.children[edge] = top.children[edge], NONE
    while index >= 0 and index != top.index:
        version = forest.versions[index]
        below = ABANDONED if version.children[ABANDONED] >= 0 else COMPLETED
        index, version.children[below] = version.children[below], NONE
        if index < 0:
            index = version.parent
            forest.counters[m.DROPPED] += 1
            forest.counters[m.SPECULATIVE] -= 1
            forest.counters[m.WASTED] += version.cursor - forest.windows[version.window].origin
            _discard(forest, store, version)


@inlined
def _prune(shared: Shared, version: np.record) -> None:
    """A completed or abandoned group loses the subtree that assumed the opposite."""
    if version.outcome != OPEN and not shared.policy.repairs:
        _drop_subtree(shared.forest, shared.store, version, 1 - surviving_edge(version))


@inlined
def may_release(version: np.record) -> bool:
    return version.is_valid


@inlined
def _release(shared: Shared, version: np.record, found: Found) -> bool:
    """Move a version's published matches to the output, while there is room."""
    held, head_words = m.block(shared.store, version, m.HELD), shared.policy.head_words
    while version.released_end < version.held_end:
        at, counts = version.released_end, found.counts
        bindings = held[at + LENGTH]
        if not has_room(found, int64(1), bindings):
            return False
        m.copy_words(held, at, found.heads[counts[MATCH_COUNT]], int64(0), head_words)
        m.copy_words(held, at + head_words, found.bindings, counts[BINDING_COUNT], bindings)
        counts[MATCH_COUNT] += 1
        counts[BINDING_COUNT] += bindings
        version.released_end = at + head_words + bindings
    if version.released_end == len(held):
        m.resize(shared.store, version, m.HELD, int64(0))
        version.released_end = version.held_end = 0
    return True


@inlined
def _consume(shared: Shared, root: np.record) -> None:
    window, counters = shared.forest.windows[root.window], shared.forest.counters
    origin = m.marks_of(root, window)[0]
    for word in range(root.claimed_from, root.claimed_to):
        shared.unconsumed[word] &= ~shared.store.marks[origin + word * m.MARK_WORDS + m.CLAIMED]
        counters[m.WORD_WORK] += 1
    counters[m.GROUPS] += root.has_group
    counters[m.GROUPS_COMPLETED] += root.matches > 0
    if shared.policy.learns and root.has_group:
        measure(shared.model, shared.store, root, window.first)


@inlined
def _settle_root(shared: Shared, tree: np.record, root: np.record) -> None:
    """A valid root is over: its events are consumed for good, and its child is the new root."""
    forest, window = shared.forest, shared.forest.windows[root.window]
    if shared.policy.speculates:
        _prune(shared, root)
        _consume(shared, root)
    forest.counters[m.SETTLED] += 1
    forest.counters[m.SETTLED_EVENTS] += root.cursor - window.origin
    window.is_settled, tree.head = True, window.successor
    tree.root = max(root.children[ABANDONED], root.children[COMPLETED])
    if root.children[COMPLETED] >= 0:
        tree.changed_at = max(tree.changed_at, root.changed_at)
    if tree.root >= 0:
        forest.versions[tree.root].parent = NONE
        forest.counters[m.SPECULATIVE] -= 1
    _discard(forest, shared.store, root)


@inlined
def _advance_root(shared: Shared, tree: np.record, found: Found) -> bool:
    while tree.root >= 0:
        root = shared.forest.versions[tree.root]
        if root.holder < 0 and needs_final_check(root):
            root.is_valid = final_conflict(shared, root) < 0
        if may_release(root) and not _release(shared, root, found):
            return False
        if not (root.is_valid and root.is_done and root.holder < 0):
            break
        remove(shared.forest.awake, root.window)
        _settle_root(shared, tree, root)
    return True


@inlined
def update_trees(shared: Shared, found: Found) -> int:
    """Apply what the instances have reported since the last cycle."""
    forest, counters = shared.forest, shared.forest.counters
    while counters[m.FIRST_REPORT] >= 0:
        version = forest.versions[counters[m.FIRST_REPORT]]
        tree = forest.windows[version.window].tree
        if not version.is_gone:
            _prune(shared, version)
        # Even if it is gone: it may have been settled by a call that then ran out of room.
        if not _advance_root(shared, forest.windows[tree], found):
            return NEEDS_OUTPUT
        wake(forest, tree)
        counters[m.FIRST_REPORT], version.is_reported = version.next_report, False
        counters[m.VERTEX_WORK] += 1
        if version.is_gone:
            _discard(forest, shared.store, version)
    while counters[m.OLDEST] < counters[m.OPENED] and forest.windows[counters[m.OLDEST]].is_settled:
        counters[m.OLDEST] += 1
    return DONE
