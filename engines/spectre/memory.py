"""The shared memory of one query: its windows, their versions, and each version's own data."""

from typing import Any, NamedTuple, cast

import numba
import numpy as np

from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.bits import Bits
from cepsim.kernels.jit import inlined, int64
from cepsim.query.plan import record

NONE = int64(-1)

# Statuses beyond those of `kernels.state`.
NEEDS_WORDS, NEEDS_VERSIONS = -1, -2

# What is known of a version's consumption group. The first two also name the edges below it.
ABANDONED, COMPLETED, OPEN, NO_GROUP = map(int64, range(4))

# A version's blocks of words in the store.
MARKS, STATE, LEADER, HELD, CHECKPOINTS = map(int64, range(5))
_OFFSET, _LENGTH, _ROOM = range(3)

# MARKS has these words for each 64 rows, after `kernels.watch`'s USED and SUPPRESSED: the events
# that the version's matches took, its group as others see it, and a word to compute in.
TAKEN, CLAIMED, DRAFT, MARK_WORDS = 2, 3, 4, 5

# `counters`: work since it was last charged, then totals, then the state of the whole.
WORK_NAMES = (
    "visit", "condition", "partial", "match", "process", "version", "vertex", "word", "markov"
)  # fmt: skip
(
    _VISIT, _CONDITION, _PARTIAL, _MATCH, PROCESS_WORK, VERSION_WORK, VERTEX_WORK, WORD_WORK,
    MARKOV_WORK,
    CREATED, DROPPED, PEAK_VERSIONS, ROLLBACKS, REPAIRS, LATE_CONFLICTS, PREEMPTIONS, CYCLES,
    PROCESSED, WASTED, GROUPS, GROUPS_COMPLETED, MEASURED, MODEL_UPDATES,
    SETTLED, SETTLED_EVENTS,
    ARRIVED, OPENED, OLDEST, MEAN_ROWS, LIVE_VERSIONS, SPECULATIVE, LIVE_WORDS, WORDS_END,
    FIRST_FREE, FIRST_REPORT, CLOCK, COUNTER_COUNT,
) = range(37)  # fmt: skip


def _integers(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, np.int64)


def _flags(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, np.bool_)


# Windows are numbered as they open. Those that overlap, directly or not, form one tree.
WINDOW = record(
    **_integers("first", "stop", "key_group"),  # its rows
    origin=np.int64,  # the row at which processing starts: the first, or a rule's terminator
    closes=np.int64,  # the position whose arrival shows that it has ended
    tree=np.int64,  # the tree's first window
    rank=np.int64,  # how many of the tree's windows come before it
    successor=np.int64,  # the tree's next window
    reach=np.int64,  # the largest `stop` of the tree's windows up to this one
    # Kept in a tree's first window: its earliest unsettled window, and that one's only version.
    **_integers("head", "root"),
    changed_at=np.int64,  # the last update of a settled group that its versions suppress
    next_sleeper=np.int64,
    **_flags("awaits_rows", "is_settled"),
)

# A window version, with its consumption group. It has at most one, as in the paper's evaluation.
VERSION = record(
    **_integers("index", "window", "parent"),
    edge=np.int64,  # what it assumes of its parent's group
    children=cast(Any, (np.int64, 2)),  # by edge
    **_integers("holder", "next_in_hand", "next_report", "next_free"),
    # Its instance's own, until the turn ends.
    **_integers("cursor", "unchecked", "checked_at", "matches"),
    needs=np.int64,  # events that its leading partial match lacks (delta)
    decided=np.int64,  # the row by which its group was completed or abandoned
    **_flags("is_live", "is_done", "has_group", "was_negated", "has_news"),
    # Published. The group's events lie in words `claimed_from` up to `claimed_to`.
    **_integers("outcome", "changed_at", "claimed_from", "claimed_to"),
    probability=np.float64,
    **_integers("held_end", "released_end"),  # of HELD
    **_flags("is_claiming", "is_valid", "is_suspect", "is_wanted", "is_reported", "is_gone"),
    blocks=cast(Any, (np.int64, (5, 3))),
)

# An operator instance's *hand* is the versions of its turn: one, or several that are nearly over.
INSTANCE = record(**_integers("hand", "current", "budget"), **_flags("has_checked"))

# Of a key group: the first row that has not arrived, and the trees that wait for it.
FRONTIER, FIRST_SLEEPER = range(2)


class Forest(NamedTuple):
    windows: np.ndarray  # WINDOW
    versions: np.ndarray  # VERSION
    key_groups: Ints
    awake: Bits  # the heads of the trees that may have something to run
    counters: Ints


class Store(NamedTuple):
    """Blocks are cut from one array. A version's slot keeps its blocks for the next version."""

    words: Ints
    marks: Bits  # the same memory
    counters: Ints


class Model(NamedTuple):
    needs: Ints  # by step: the fewest events from there to a match
    least: Ints  # by variable: how many of its events bring a match nearer
    measured: Floats  # [state, (events seen, advances, negations)] since the last update
    powers: Floats  # [events left // step, state]: the probability of completing
    step: int
    start: int  # the state of a window that has not begun
    waits: int  # 1 if a match that has all its events may still be negated


class Policy(NamedTuple):
    speculates: bool  # whether windows depend on each other at all
    repairs: bool
    learns: bool
    early_finish: bool
    turn: int  # most events between two yields
    joins_turns: bool  # where no other window, query or process needs an instance to yield
    check_every: int
    segment: int  # windows
    depth: int  # most windows that speculation runs ahead of a root
    head_words: int  # of a match


class Shared(NamedTuple):
    forest: Forest
    store: Store
    model: Model
    policy: Policy
    instances: np.ndarray  # INSTANCE
    unconsumed: Bits  # by settled windows
    row_at: Ints
    consumes: np.ndarray  # by variable


@inlined
def length(version: np.record, kind: int) -> int:
    return version.blocks[kind, _LENGTH]


@numba.njit(inline="always")  # without reference counts, a real call may not return a slice
def block(store: Store, version: np.record, kind: int) -> Ints:
    offset = version.blocks[kind, _OFFSET]
    return store.words[offset : offset + version.blocks[kind, _LENGTH]]


@inlined
def copy_words(source: Ints, start: int, target: Ints, at: int, count: int) -> None:
    for word in range(count):
        target[np.uint64(at + word)] = source[np.uint64(start + word)]


@inlined
def reserve(store: Store, version: np.record, kind: int, words: int) -> bool:
    """Make room for a block to grow to this length, unless the store is too full."""
    place = version.blocks[kind]
    if words <= place[_ROOM]:
        return True
    room, end = max(words, 2 * place[_ROOM]), store.counters[WORDS_END]
    if end + room > len(store.words):
        return False
    copy_words(store.words, place[_OFFSET], store.words, end, place[_LENGTH])
    place[_OFFSET], place[_ROOM], store.counters[WORDS_END] = end, room, end + room
    return True


@inlined
def resize(store: Store, version: np.record, kind: int, words: int) -> None:
    store.counters[LIVE_WORDS] += words - version.blocks[kind, _LENGTH]
    version.blocks[kind, _LENGTH] = words


@inlined
def marks_of(version: np.record, window: np.record) -> tuple[int, int, int]:
    """Where word 0's marks would be, and the words that the version has marks for."""
    low = window.first >> 6
    origin = version.blocks[MARKS, _OFFSET] - low * MARK_WORDS
    return origin, low, low + version.blocks[MARKS, _LENGTH] // MARK_WORDS


@inlined
def unread(forest: Forest, version: np.record) -> int:
    """The events that a version could process now."""
    window = forest.windows[version.window]
    return min(window.stop, forest.key_groups[window.key_group, FRONTIER]) - version.cursor


@inlined
def has_closed(window: np.record, arrived: int) -> bool:
    return window.closes < arrived


@inlined
def can_step(forest: Forest, version: np.record) -> bool:
    return not version.is_done and (
        unread(forest, version) > 0
        or has_closed(forest.windows[version.window], forest.counters[ARRIVED])
    )
