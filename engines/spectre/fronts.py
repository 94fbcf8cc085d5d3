"""The repairing method's choice: versions whose guess is least in doubt.

Neighbouring windows disagree about what is consumed as long as the earlier one is undecided. But
a wrong guess tends to die out a few windows on. So a backlog of windows is cut into *segments*,
each worked through in order from its first window, which ignores the undecided ones before it.
When a segment's *front* reaches the next segment, it repairs that until the two agree again. Only
instances that are left over run a window beside an undecided neighbour.
"""

from heapq import heappop, heappush

import numpy as np

from cepsim.engines.spectre import memory as m
from cepsim.engines.spectre.hands import (
    Run,
    next_awake,
    next_window,
    room_needed,
    version_at,
    wake_tree_of,
)
from cepsim.engines.spectre.memory import COMPLETED, NONE, OPEN, Forest, Shared
from cepsim.engines.spectre.tree import wake
from cepsim.kernels.jit import helper, inlined, int64
from cepsim.kernels.state import DONE

# A run that must wait for the sure ones: its doubt, its first window, and the run.
Doubtful = tuple[float, int, int, int, int]

_SURE, _NEW_SEGMENT = 0, 1  # doubts; each undecided run just before a run adds one more
_NO_RUN = NONE, NONE, int64(0)


@inlined
def _is_undecided(version: np.record) -> bool:
    return version.outcome == OPEN or version.is_suspect


@inlined
def _doubt(version: np.record, overlaps_any: bool, overlaps_own: bool, before: int) -> int:
    """Given whether it overlaps an undecided window: of any segment, and of its own.

    A repair waits for them all, so that it is not spent on a guess that will not last.
    """
    if overlaps_own or (overlaps_any and version.is_suspect):
        return max(before, _NEW_SEGMENT) + 1
    return _NEW_SEGMENT if overlaps_any else _SURE


@inlined
def _usual_room(forest: Forest, turn: int) -> int:
    """Versions that finish early read far fewer events than their windows hold."""
    settled = forest.counters[m.SETTLED]
    return min(-(-forest.counters[m.SETTLED_EVENTS] // settled), turn) if settled else turn


@inlined
def _joins(forest: Forest, run: Run, version: np.record, needed: int, policy: m.Policy) -> bool:
    """A version can follow its parent on one instance, if the parent will be over by then. After
    a repair even a finished one does, since the repair may well spread to it."""
    if run[0] < 0 or run[1] != version.parent or run[2] + max(needed, 1) > policy.turn:
        return False
    follows_repair = version.is_done and version.holder < 0 and forest.versions[run[0]].is_suspect
    parent_window = forest.windows[forest.versions[version.parent].window]
    return (needed > 0 or follows_repair) and m.has_closed(
        parent_window, forest.counters[m.ARRIVED]
    )


@helper
def _offer(forest: Forest, run: Run, doubt: int, sure: list[Run], doubtful: list[Doubtful]) -> int:
    """Returns the room that the run is certain to be worth."""
    if run[0] < 0:
        return 0
    if doubt == _SURE:
        sure.append(run)
    else:
        heappush(doubtful, (float(doubt), forest.versions[run[0]].window, run[0], run[1], run[2]))
    return run[2] if doubt <= _NEW_SEGMENT else 0


@helper
def _search_tree(
    shared: Shared, head: int, room: int, sure: list[Run], doubtful: list[Doubtful]
) -> int:
    """Walk down one tree, which is a chain, until its surer runs fill the room."""
    forest, policy, number, index = shared.forest, shared.policy, head, NONE
    run, run_doubt, doubt, usual = _NO_RUN, _SURE, _SURE, _usual_room(forest, policy.turn)
    reach = segment_reach = int64(0)  # of the undecided windows: all, and this segment's
    for _ in range(policy.depth + 1):
        index = version_at(forest, shared.model, number, index, COMPLETED)
        if index < 0:
            break
        version, window = forest.versions[index], forest.windows[number]
        starts_segment = window.rank % policy.segment == 0
        segment_reach *= not starts_segment
        needed = room_needed(forest, version, usual) if version.holder < 0 else 0
        if not starts_segment and _joins(forest, run, version, needed, policy):
            forest.versions[run[1]].next_in_hand = index
            run = run[0], index, min(run[2] + (needed or usual), policy.turn)
        elif needed or _is_undecided(version):
            room, run = room - _offer(forest, run, run_doubt, sure, doubtful), _NO_RUN
            if room <= 0:
                break
            doubt = _doubt(version, window.first < reach, window.first < segment_reach, doubt)
            if needed and doubt <= _NEW_SEGMENT + len(shared.instances):
                run, run_doubt = (index, index, needed), doubt
        if _is_undecided(version):
            reach, segment_reach = max(reach, window.stop), max(segment_reach, window.stop)
        number = next_window(forest, version)
        if number < 0:
            break
    _offer(forest, run, run_doubt, sure, doubtful)
    if index < 0 or room <= 0:
        wake(forest, forest.windows[head].tree)
    return DONE if index >= 0 else m.NEEDS_VERSIONS


@helper
def find_surest_versions(shared: Shared, runs: list[Run], doubtful: list[Doubtful]) -> int:
    """Add to `runs` enough for the idle instances. No version is ever displaced."""
    forest, room, status = shared.forest, int64(0), DONE
    for instance in shared.instances:
        room += shared.policy.turn * (instance.hand < 0)
    head = forest.counters[m.OLDEST]
    while room > 0 and status == DONE:
        head, known = next_awake(forest, head), len(runs)
        if head < 0:
            break
        status, head = _search_tree(shared, head, room, runs, doubtful), head + 1
        for place in range(known, len(runs)):
            room -= runs[place][2]
    while room > 0 and doubtful:
        _, _, first, last, needed = heappop(doubtful)
        runs.append((first, last, needed))
        room -= needed
    for left in doubtful:
        wake_tree_of(forest, left[2])
    return status
