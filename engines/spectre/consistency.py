"""Suppression, consistency checks and rollback (the paper's Figure 8).

A version marks every event that its search would use, and knows which of those it suppressed. It
is consistent while it has suppressed exactly those that are consumed, or in a group that it
assumes to complete.
"""

import numpy as np

from cepsim.engines.spectre.groups import follow_leader, take
from cepsim.engines.spectre.memory import (
    CHECKPOINTS,
    CLAIMED,
    CLOCK,
    COMPLETED,
    DRAFT,
    HELD,
    LATE_CONFLICTS,
    LEADER,
    MARK_WORDS,
    NONE,
    REPAIRS,
    ROLLBACKS,
    STATE,
    TAKEN,
    VERTEX_WORK,
    WASTED,
    WORD_WORK,
    Forest,
    Shared,
    Store,
    block,
    copy_words,
    length,
    marks_of,
    reserve,
    resize,
)
from cepsim.kernels.bits import ALL, Bits, lowest_bit
from cepsim.kernels.jit import inlined, int64, part
from cepsim.kernels.watch import SUPPRESSED, USED

# A checkpoint is a copy of STATE, and then these words. They count back from its end.
_CURSOR, _MATCHES, _HELD_WORDS, _STATE_WORDS = -1, -2, -3, -4
CHECKPOINT_WORDS = 4
_WORDS_PER_EVENT = 4  # larger states get fewer checkpoints, which bounds their memory


@inlined
def _next_suppressed(forest: Forest, version: np.record, first: int) -> int:
    """Going up from a version, the next whose group lies on a completion edge and may hold rows
    from `first` on."""
    while version.parent >= 0:
        parent = forest.versions[version.parent]
        forest.counters[VERTEX_WORK] += 1
        if forest.windows[parent.window].reach <= first:
            break
        if version.edge == COMPLETED:
            return parent.index
        version = parent
    return NONE


@part
def suppress(
    forest: Forest, marks: Bits, unconsumed: Bits, version: np.record, low: int, high: int
) -> int:
    """Look up what to suppress in some words. What was believed of a used event stands; returns
    the first such row at which that belief no longer holds, if any."""
    origin = marks_of(version, forest.windows[version.window])[0]
    for word in range(low, high):
        marks[origin + word * MARK_WORDS + DRAFT] = ~unconsumed[word]
    index = _next_suppressed(forest, version, low << 6)
    while index >= 0:
        group = forest.versions[index]
        its_origin = marks_of(group, forest.windows[group.window])[0]
        for word in range(max(low, group.claimed_from), min(high, group.claimed_to)):
            claimed = marks[its_origin + word * MARK_WORDS + CLAIMED]
            marks[origin + word * MARK_WORDS + DRAFT] |= claimed
            forest.counters[WORD_WORK] += 1
        index = _next_suppressed(forest, group, low << 6)
    conflict = NONE
    for word in range(low, high):
        at = origin + word * MARK_WORDS
        wrong = (marks[at + DRAFT] ^ marks[at + SUPPRESSED]) & marks[at + USED]
        marks[at + SUPPRESSED] = marks[at + DRAFT] ^ wrong
        if wrong and conflict < 0:
            conflict = (word << 6) + lowest_bit(wrong)
    forest.counters[WORD_WORK] += high - low
    return conflict


@inlined
def _has_updated_group(forest: Forest, version: np.record) -> bool:
    """Whether a group that it suppresses has changed since its last check. Those that have left
    the tree count too, or a group's last update could go unseen."""
    window = forest.windows[version.window]
    if forest.windows[window.tree].changed_at > version.checked_at:
        return True
    index = _next_suppressed(forest, version, window.first)
    while index >= 0 and forest.versions[index].changed_at <= version.checked_at:
        index = _next_suppressed(forest, forest.versions[index], window.first)
    return index >= 0


@inlined
def first_conflict(shared: Shared, version: np.record) -> int:
    forest, conflict = shared.forest, NONE
    if _has_updated_group(forest, version):
        _, low, high = marks_of(version, forest.windows[version.window])
        conflict = suppress(forest, shared.store.marks, shared.unconsumed, version, low, high)
    version.unchecked, version.is_suspect = 0, conflict >= 0
    if conflict < 0:
        version.checked_at = forest.counters[CLOCK]
    return conflict


@inlined
def needs_final_check(version: np.record) -> bool:
    """A root's earlier windows are all settled, so one more check makes it valid."""
    return version.parent < 0 and not version.is_valid


@inlined
def final_conflict(shared: Shared, version: np.record) -> int:
    was_suspect, conflict = version.is_suspect, first_conflict(shared, version)
    shared.forest.counters[LATE_CONFLICTS] += conflict >= 0 and not was_suspect
    return conflict


@inlined
def _is_due(shared: Shared, version: np.record) -> bool:
    """A repairing version is told when to look."""
    return version.is_suspect or (
        not shared.policy.repairs and version.unchecked >= shared.policy.check_every
    )


@part
def check(shared: Shared, version: np.record) -> None:
    """An instance's check at the start of a turn, with the rollback that it may call for."""
    is_final, conflict = needs_final_check(version), NONE
    if is_final:
        conflict = final_conflict(shared, version)
    elif not version.is_valid and _is_due(shared, version):
        conflict = first_conflict(shared, version)
    if conflict >= 0:
        _roll_back(shared, version, conflict)
    version.is_valid |= is_final


@inlined
def reserve_checkpoint(store: Store, version: np.record, state_words: int) -> bool:
    words = length(version, CHECKPOINTS) + state_words + CHECKPOINT_WORDS
    return reserve(store, version, CHECKPOINTS, words)


@inlined
def wants_checkpoint(shared: Shared, version: np.record, cursor: int, state_words: int) -> bool:
    if version.is_valid or not shared.policy.repairs or state_words == 0:
        return False
    saved = block(shared.store, version, CHECKPOINTS)
    last = saved[_CURSOR] if len(saved) else shared.forest.windows[version.window].origin
    return cursor - last >= max(shared.policy.check_every, state_words // _WORDS_PER_EVENT)


@inlined
def save_checkpoint(store: Store, version: np.record) -> None:
    state, at = block(store, version, STATE), length(version, CHECKPOINTS)
    resize(store, version, CHECKPOINTS, at + len(state) + CHECKPOINT_WORDS)
    saved = block(store, version, CHECKPOINTS)
    copy_words(state, int64(0), saved, at, len(state))
    saved[_CURSOR], saved[_MATCHES] = version.cursor, version.matches
    saved[_HELD_WORDS], saved[_STATE_WORDS] = length(version, HELD), len(state)
    store.counters[WORD_WORK] += len(state) + CHECKPOINT_WORDS


@inlined
def precedes_conflict(cursor: int, conflict: int) -> bool:
    """A checkpoint rests on the rows before its cursor."""
    return cursor <= conflict


@inlined
def _restore(store: Store, version: np.record, conflict: int, origin: int) -> None:
    """Go back to the last checkpoint before a conflict, or else to the start."""
    saved = block(store, version, CHECKPOINTS)
    while len(saved) and not precedes_conflict(saved[_CURSOR], conflict):
        saved = saved[: len(saved) - CHECKPOINT_WORDS - saved[_STATE_WORDS]]
    resize(store, version, CHECKPOINTS, len(saved))
    version.cursor, version.matches, held_words, state_words = origin, 0, int64(0), int64(0)
    if len(saved):
        version.cursor, version.matches = saved[_CURSOR], saved[_MATCHES]
        held_words, state_words = saved[_HELD_WORDS], saved[_STATE_WORDS]
        store.counters[REPAIRS] += 1
    resize(store, version, HELD, held_words)
    resize(store, version, STATE, state_words)
    start = len(saved) - CHECKPOINT_WORDS - state_words
    copy_words(saved, start, block(store, version, STATE), int64(0), state_words)
    store.counters[WORD_WORK] += state_words


@inlined
def _roll_back(shared: Shared, version: np.record, conflict: int) -> None:
    store, window = shared.store, shared.forest.windows[version.window]
    reached = version.cursor
    _restore(store, version, conflict, window.origin)
    store.counters[ROLLBACKS] += 1
    store.counters[WASTED] += reached - version.cursor
    origin, low, high = marks_of(version, window)
    kept = version.cursor if length(version, STATE) else window.first
    for word in range(low, high):
        store.marks[origin + word * MARK_WORDS + TAKEN] = 0
        if word >= kept >> 6:
            forgotten = ALL << np.uint64(kept & 63 if word == kept >> 6 else 0)
            store.marks[origin + word * MARK_WORDS + USED] &= ~forgotten
    take(shared, version, int64(0))
    if version.matches == 0:
        resize(store, version, LEADER, int64(0))
        version.needs = shared.model.start
        if length(version, STATE):
            follow_leader(store, shared.model, version)
    version.has_group = length(version, LEADER) > 0
    version.is_live, version.is_done, version.was_negated = True, False, False
    version.held_end = min(version.held_end, length(version, HELD))
    version.is_suspect, version.checked_at = False, store.counters[CLOCK]
