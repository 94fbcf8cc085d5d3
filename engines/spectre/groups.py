"""Consumption groups.

A version's group follows its leading partial match. It is completed by the version's first match,
and from then on holds what the version's matches consume. It is abandoned when no partial match is
left. Instances see each other's groups only as published.
"""

import numpy as np

from cepsim.engines.spectre.markov import completion_probability
from cepsim.engines.spectre.memory import (
    ABANDONED,
    CLAIMED,
    CLOCK,
    COMPLETED,
    DRAFT,
    HELD,
    LEADER,
    MARK_WORDS,
    NO_GROUP,
    OPEN,
    STATE,
    TAKEN,
    VERTEX_WORK,
    WORD_WORK,
    Forest,
    Model,
    Shared,
    Store,
    block,
    marks_of,
    resize,
)
from cepsim.events.kinds import INT_MAX
from cepsim.kernels.bits import ONE, Bits
from cepsim.kernels.jit import inlined, part
from cepsim.kernels.state import LENGTH, VARIABLE_BITS, VARIABLE_MASK
from cepsim.kernels.watch import SUPPRESSED, USED
from cepsim.kernels.window import RECORD_BINDINGS, RECORD_HELD, RECORD_LENGTH, RECORD_STEP

# A repairing version claims its open group's events above the first probability, and withdraws
# them below the second. With no gap, a group near even odds would unsettle others at every turn.
_CLAIMS_ABOVE, _WITHDRAWS_BELOW = 0.6, 0.4


@inlined
def _mark(marks: Bits, column_origin: int, row: int) -> None:
    marks[np.uint64(column_origin + (row >> 6) * MARK_WORDS)] |= ONE << np.uint64(row & 63)


@inlined
def follow_leader(store: Store, model: Model, version: np.record) -> None:
    """Make the partial match that needs the fewest events the version's leader."""
    state, at, leader, fewest = block(store, version, STATE), 0, 0, INT_MAX
    while at < len(state):
        needs = model.needs[state[at + RECORD_STEP]]
        if state[at + RECORD_HELD]:
            latest = state[at + RECORD_BINDINGS + state[at + RECORD_LENGTH] - 1] & VARIABLE_MASK
            needs -= min(state[at + RECORD_HELD], model.least[latest])
        if needs < fewest:
            leader, fewest = at, needs
        at += RECORD_BINDINGS + state[at + RECORD_LENGTH]
    count, version.needs = state[leader + RECORD_LENGTH], fewest + model.waits
    version.has_news |= count != len(block(store, version, LEADER))
    resize(store, version, LEADER, count)
    bindings = block(store, version, LEADER)
    for depth in range(count):
        version.has_news |= bindings[depth] != state[leader + RECORD_BINDINGS + depth]
        bindings[depth] = state[leader + RECORD_BINDINGS + depth]


@inlined
def take(shared: Shared, version: np.record, at: int) -> None:
    """Mark what the held matches from `at` on consume."""
    held, head_words = block(shared.store, version, HELD), shared.policy.head_words
    origin = marks_of(version, shared.forest.windows[version.window])[0]
    while at < len(held):
        start, at = at + head_words, at + head_words + held[at + LENGTH]
        for binding in held[start:at]:
            if shared.consumes[binding & VARIABLE_MASK]:
                _mark(shared.store.marks, origin + TAKEN, shared.row_at[binding >> VARIABLE_BITS])
    version.has_news = True


@inlined
def _outcome(version: np.record) -> int:
    if version.matches:
        return COMPLETED
    if version.is_live:
        return OPEN
    return ABANDONED if version.has_group else NO_GROUP


@inlined
def _claims_leader(version: np.record, repairs: bool) -> bool:
    """In a tree, each child says by its edge whether it believes the claim."""
    bar = _WITHDRAWS_BELOW if version.is_claiming else _CLAIMS_ABOVE
    return version.outcome == OPEN and (version.probability >= bar or not repairs)


@inlined
def note_update(forest: Forest, version: np.record) -> None:
    """Tell later consistency checks that the group has gained or lost events."""
    forest.counters[CLOCK] += 1
    version.changed_at = forest.counters[CLOCK]


@inlined
def _claim(shared: Shared, version: np.record) -> tuple[int, int]:
    """Bring CLAIMED up to date. Returns the words that changed, and leaves how in DRAFT."""
    marks = shared.store.marks
    origin, low, high = marks_of(version, shared.forest.windows[version.window])
    for word in range(low, high):
        marks[origin + word * MARK_WORDS + DRAFT] = marks[origin + word * MARK_WORDS + TAKEN]
    if version.is_claiming:
        for binding in block(shared.store, version, LEADER):
            if shared.consumes[binding & VARIABLE_MASK]:
                _mark(marks, origin + DRAFT, binding >> VARIABLE_BITS)
    changed_from, changed_to, version.claimed_from, version.claimed_to = high, low, high, low
    for word in range(low, high):
        at = origin + word * MARK_WORDS
        claimed = marks[at + DRAFT]
        marks[at + DRAFT], marks[at + CLAIMED] = claimed ^ marks[at + CLAIMED], claimed
        if claimed:
            version.claimed_from, version.claimed_to = min(version.claimed_from, word), word + 1
        if marks[at + DRAFT]:
            changed_from, changed_to = min(changed_from, word), word + 1
            shared.store.counters[WORD_WORK] += 1
    return changed_from, changed_to


@inlined
def _warn_dependents(forest: Forest, marks: Bits, version: np.record, low: int, high: int) -> bool:
    """Cast suspicion on the versions that used a changed event, believing otherwise of it."""
    origin = marks_of(version, forest.windows[version.window])[0]
    index, has_warned = version.children[COMPLETED], False
    while index >= 0 and forest.windows[forest.versions[index].window].first >> 6 < high:
        dependent = forest.versions[index]
        its_origin, its_low, its_high = marks_of(dependent, forest.windows[dependent.window])
        forest.counters[VERTEX_WORK] += 1
        for word in range(max(low, its_low), min(high, its_high)):
            if dependent.is_suspect:
                break
            ours, its = origin + word * MARK_WORDS, its_origin + word * MARK_WORDS
            differing = marks[ours + CLAIMED] ^ marks[its + SUPPRESSED]
            dependent.is_suspect = marks[ours + DRAFT] & marks[its + USED] & differing != 0
            has_warned |= dependent.is_suspect
            forest.counters[WORD_WORK] += 1
        index = dependent.children[COMPLETED]
    return has_warned


@part
def publish(shared: Shared, version: np.record) -> bool:
    """Show how a version's group stands. Returns whether that could change the schedule."""
    forest, repairs, outcome = shared.forest, shared.policy.repairs, _outcome(version)
    matters, version.outcome = outcome != version.outcome, outcome
    if outcome == OPEN:
        position = version.cursor - forest.windows[version.window].origin
        version.probability = completion_probability(
            shared.model, forest.counters, version.needs, position
        )
        matters |= not repairs
    is_claiming = _claims_leader(version, repairs)
    if version.has_news or is_claiming != version.is_claiming:
        version.has_news, version.is_claiming = False, is_claiming
        low, high = _claim(shared, version)
        if low < high:
            note_update(forest, version)
            matters |= repairs and _warn_dependents(forest, shared.store.marks, version, low, high)
    return matters
