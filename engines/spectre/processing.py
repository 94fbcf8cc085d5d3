"""An operator instance's compiled turn: the next events of the versions in its hand."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.spectre.consistency import (
    check,
    reserve_checkpoint,
    save_checkpoint,
    suppress,
    wants_checkpoint,
)
from cepsim.engines.spectre.dozing import Awaited, set_aside
from cepsim.engines.spectre.groups import follow_leader, publish, take
from cepsim.engines.spectre.memory import (
    HELD,
    LEADER,
    MARK_WORDS,
    MARKS,
    NEEDS_WORDS,
    NONE,
    PREEMPTIONS,
    PROCESS_WORK,
    PROCESSED,
    STATE,
    TAKEN,
    Forest,
    Shared,
    block,
    can_step,
    copy_words,
    length,
    marks_of,
    reserve,
    resize,
    unread,
)
from cepsim.engines.spectre.tree import report
from cepsim.kernels.bits import ALL, Bits
from cepsim.kernels.jit import hot_kernel, inlined, int64, part
from cepsim.kernels.rule import History, detect
from cepsim.kernels.settle import settle
from cepsim.kernels.state import (
    BINDING_COUNT,
    CANDIDATES,
    DONE,
    HALTED,
    LENGTH,
    MATCH_COUNT,
    NEEDS_SCRATCH,
    PARKED,
    PARTIALS,
    VARIABLE_BITS,
    VARIABLE_MASK,
    WORK_KINDS,
    Found,
    Rows,
    Scratch,
)
from cepsim.kernels.watch import FURTHEST, ORIGIN, STRIDE, Watched
from cepsim.kernels.window import Stretch, advance
from cepsim.query.plan import Program


class Bench(NamedTuple):
    """Room for one step. No kernel is interrupted, so all instances can use the same."""

    scratch: Scratch  # its partial match is `Watched`
    found: Found
    everything: Bits
    awaited: Awaited


@part
def _finds_step(shared: Shared, instance: np.record) -> bool:
    """Move on through the hand until the current version can take a step."""
    forest = shared.forest
    while instance.current >= 0:
        version = forest.versions[instance.current]
        if not version.is_gone:
            if not instance.has_checked:
                check(shared, version)
                instance.has_checked = True
            if can_step(forest, version) and (instance.budget > 0 or unread(forest, version) == 0):
                return True
            if version.next_in_hand >= 0 and shared.policy.speculates:
                publish(shared, version)
        instance.current, instance.has_checked = version.next_in_hand, False
    return False


@part
def _prepare(
    shared: Shared, version: np.record, start: int, stop: int, partial: Watched, found: Found
) -> bool:
    """Have marks for the rows up to `stop`, and know which from `start` on to suppress."""
    store, window = shared.store, shared.forest.windows[version.window]
    for kind in range(WORK_KINDS):
        partial.counts[kind] = 0
    partial.counts[PARKED] = found.counts[MATCH_COUNT] = found.counts[BINDING_COUNT] = 0
    partial.watch[STRIDE], partial.watch[FURTHEST] = 0, version.cursor
    if not shared.policy.speculates:
        return True
    high, had = ((stop - 1) >> 6) + 1, length(version, MARKS)
    words = max(had, (high - (window.first >> 6)) * MARK_WORDS)
    if not reserve(store, version, MARKS, words):
        return False
    resize(store, version, MARKS, words)
    marks = block(store, version, MARKS)
    for word in range(had, words):
        marks[word] = 0
    if not version.is_valid:
        suppress(shared.forest, store.marks, shared.unconsumed, version, start >> 6, high)
        partial.watch[ORIGIN], partial.watch[STRIDE] = marks_of(version, window)[0], MARK_WORDS
    return True


@inlined
def _hold(shared: Shared, version: np.record, found: Found) -> None:
    """Keep a step's matches with their version. The first of all is its leader."""
    store, head_words = shared.store, shared.policy.head_words
    start = at = length(version, HELD)
    count, binding = found.counts[MATCH_COUNT], int64(0)
    resize(store, version, HELD, at + count * head_words + found.counts[BINDING_COUNT])
    held = block(store, version, HELD)
    for match in range(count):
        bindings = found.heads[match, LENGTH]
        copy_words(found.heads[match], int64(0), held, at, head_words)
        copy_words(found.bindings, binding, held, at + head_words, bindings)
        at, binding = at + head_words + bindings, binding + bindings
    if shared.policy.speculates:
        take(shared, version, start)
    if shared.policy.speculates and version.matches == 0:
        resize(store, version, LEADER, found.heads[0, LENGTH])
        leader, version.needs = block(store, version, LEADER), shared.model.waits
        for depth in range(len(leader)):
            row = shared.row_at[found.bindings[depth] >> VARIABLE_BITS]
            leader[depth] = row << VARIABLE_BITS | found.bindings[depth] & VARIABLE_MASK
    version.matches += count


@part
def _keep(
    shared: Shared, version: np.record, stop: int, dozing: int, scratch: Scratch, found: Found
) -> bool:
    """Store what a step has left, if there is room. The state's first `dozing` words stay."""
    store, counts = shared.store, scratch.partial.counts
    parked, matches, bindings = (
        dozing + counts[PARKED],
        found.counts[MATCH_COUNT],
        found.counts[BINDING_COUNT],
    )
    held_words = length(version, HELD) + matches * shared.policy.head_words + bindings
    saves = wants_checkpoint(shared, version, stop, parked)
    if not (
        reserve(store, version, STATE, parked)
        and reserve(store, version, HELD, held_words)
        and reserve(store, version, LEADER, max(parked, bindings) * shared.policy.speculates)
        and (not saves or reserve_checkpoint(store, version, parked))
    ):
        return False
    for kind in range(WORK_KINDS):
        store.counters[kind] += counts[kind]
    resize(store, version, STATE, parked)
    copy_words(scratch.parked, int64(0), block(store, version, STATE), dozing, counts[PARKED])
    if version.matches == 0:
        version.decided = stop
    if matches:
        _hold(shared, version, found)
    if shared.policy.speculates and parked and version.matches == 0:
        follow_leader(store, shared.model, version)
    version.cursor, version.is_live = stop, parked > 0
    if saves:
        save_checkpoint(store, version)
    return True


@inlined
def _charge(shared: Shared, instance: np.record, version: np.record, events: int) -> None:
    shared.store.counters[PROCESS_WORK] += events
    shared.store.counters[PROCESSED] += events
    instance.budget -= events
    version.unchecked += events


@inlined
def _is_alone(instance: np.record, version: np.record) -> bool:
    return version.index == instance.hand and version.next_in_hand < 0


@inlined
def _hide_taken(shared: Shared, version: np.record, rows: Bits, hides: bool) -> None:
    """A version's own matches hide nothing from its search, but they do rule out candidates."""
    origin, low, high = marks_of(version, shared.forest.windows[version.window])
    for word in range(low, high):
        rows[word] = ~shared.store.marks[origin + word * MARK_WORDS + TAKEN] if hides else ALL


@inlined
def _search(
    program: Program, rows: Rows, shared: Shared, version: np.record, stretch: Stretch, bench: Bench
) -> int:
    scratch, found, partial = bench.scratch, bench.found, bench.scratch.partial
    if not _prepare(shared, version, stretch.start, stretch.stop, partial, found):  # type: ignore[arg-type]
        return NEEDS_WORDS
    state, dozing = block(shared.store, version, STATE), int64(0)
    if bench.awaited.step >= 0 and len(state) and not stretch.closing:
        if len(state) > len(scratch.parked):
            return NEEDS_SCRATCH
        dozing = set_aside(bench.awaited, rows, stretch, state, scratch.parked, partial.counts)
    status = advance(program, rows, shared.unconsumed, stretch, state[dozing:], scratch)
    if status == DONE and partial.counts[CANDIDATES]:
        _hide_taken(shared, version, bench.everything, True)
        status = settle(program, rows, bench.everything, version.window, scratch, found)
        _hide_taken(shared, version, bench.everything, False)
    if status != DONE:
        return status
    stop, is_over = stretch.stop, dozing + partial.counts[PARKED] == 0 and not stretch.closing
    if is_over:
        stop = partial.watch[FURTHEST] + 1  # type: ignore[attr-defined]
    if not _keep(shared, version, stop, dozing, scratch, found):
        return NEEDS_WORDS
    version.has_group |= partial.counts[PARTIALS] > 0
    version.was_negated = is_over and version.matches == 0
    return DONE


@inlined
def _goes_straight_on(shared: Shared, instance: np.record, version: np.record) -> bool:
    """Whether nothing could come between this turn and a full next one, so that one yield will do
    for both."""
    return (
        shared.policy.joins_turns
        and instance.budget == 0
        and _is_alone(instance, version)
        and not version.is_done
        and length(version, HELD) == version.held_end
        and unread(shared.forest, version) >= shared.policy.turn
    )


@hot_kernel
def forward_turn(program: Program, rows: Rows, shared: Shared, number: int, bench: Bench) -> int:
    """A PATTERN query. The window's end is a step of its own, so the group's last state is seen."""
    forest, instance = shared.forest, shared.instances[number]
    while _finds_step(shared, instance):
        version = forest.versions[instance.current]
        start = version.cursor
        stop = start + min(unread(forest, version), max(instance.budget, 0))
        stretch = Stretch(forest.windows[version.window].first, start, stop, start == stop)
        if bench.scratch.halt[0]:
            return HALTED
        if version.is_live:
            status = _search(program, rows, shared, version, stretch, bench)
            if status != DONE:
                return status
        else:
            version.cursor = stop
        version.is_done = stretch.closing or (shared.policy.early_finish and not version.is_live)
        _charge(shared, instance, version, version.cursor - start)
        if _goes_straight_on(shared, instance, version):
            instance.budget = shared.policy.turn
    return DONE


@hot_kernel
def backward_turn(program: Program, rows: Rows, shared: Shared, number: int, bench: Bench) -> int:
    """A TESLA rule, whose `program` must consume nothing. A terminator is one step."""
    forest, instance = shared.forest, shared.instances[number]
    scratch, found, everything, _ = bench
    while _finds_step(shared, instance):
        version = forest.versions[instance.current]
        window = forest.windows[version.window]
        if not _prepare(shared, version, window.first, window.stop, scratch.partial, found):  # type: ignore[arg-type]
            return NEEDS_WORDS
        history = History(window.first, window.origin, everything, shared.unconsumed)
        status = detect(program, rows, history, version.window, scratch, found)
        if status != DONE or scratch.halt[0]:
            return status or HALTED
        if not _keep(shared, version, window.stop, int64(0), scratch, found):
            return NEEDS_WORDS
        version.is_done, version.has_group = True, version.matches > 0
        _charge(shared, instance, version, int64(1))
    return DONE


@inlined
def _stays_with(forest: Forest, instance: np.record, version: np.record) -> bool:
    """Scheduling is sticky: a hand of one version lasts while that can run and is wanted."""
    if not _is_alone(instance, version) or version.is_gone or not can_step(forest, version):
        return False
    is_displaced = version.parent >= 0 and not version.is_wanted
    forest.counters[PREEMPTIONS] += is_displaced
    return not is_displaced


@hot_kernel
def end_turn(shared: Shared, number: int) -> bool:
    """Publish the turn's results. Returns whether the scheduler should hear of them."""
    forest, instance = shared.forest, shared.instances[number]
    index = instance.hand
    while index >= 0:
        version, matters = forest.versions[index], False
        if shared.policy.speculates and version.next_in_hand < 0 and not version.is_gone:
            matters = publish(shared, version)
        version.held_end = length(version, HELD)
        if _stays_with(forest, instance, version):
            instance.current, instance.budget = index, shared.policy.turn
            matters |= version.is_valid and version.released_end < version.held_end
            if matters:
                report(forest, version)
            return matters
        report(forest, version)
        version.holder, index = NONE, version.next_in_hand
    instance.hand = NONE
    return True
