"""Put the pieces' matches into one array, in window order.

A piece has its matches as they were found, group by group. A window's matches are adjacent, so
whole *runs* are sorted and copied.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cepsim.events.kinds import Ints
from cepsim.kernels.jit import kernel, prefetch
from cepsim.kernels.matches import Matches
from cepsim.kernels.memory import empty
from cepsim.kernels.state import LENGTH, VALUES, WINDOW
from cepsim.query.plan import Plan
from cepsim.reference.loop import INDEX_MASK, TURN_SHIFT

# A run: its matches and bindings, and where the first of each goes.
_MATCHES, _BINDINGS, _MATCH_TO, _BINDING_TO = range(4)
_AHEAD = 16

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Piece(NamedTuple):
    matches: Matches
    runs: Ints  # [run, field]
    opens: Ints  # where each run's window opens


@kernel
def _find_runs(heads: Ints, windows: np.ndarray, runs: Ints, opens: Ints) -> int:
    run, previous, matches, bindings = -1, -1, 0, 0
    for match in range(len(heads)):
        index, turn = heads[match, WINDOW] & INDEX_MASK, heads[match, WINDOW] >> TURN_SHIFT
        is_same, window = index == previous, windows[np.uint64(index)]
        run, previous = run + 1 - is_same, index
        matches, bindings = matches * is_same + 1, bindings * is_same + heads[match, LENGTH]
        runs[np.uint64(run), _MATCHES], runs[np.uint64(run), _BINDINGS] = matches, bindings
        opens[np.uint64(run)], heads[match, WINDOW] = window.opens, window.name + turn
    return run + 1


def piece_of(matches: Matches, windows: np.ndarray) -> Piece:
    """Takes matches that name their window by its place, and gives them its real name."""
    most = min(len(matches.heads), len(windows))
    runs, opens = empty(most, 4), empty(most)
    count = _find_runs(matches.heads, windows, runs, opens)
    return Piece(matches, runs[:count], opens[:count])


def openings(piece: Piece) -> Ints:
    """Where each match's window opens, in the order that `assemble` gives them."""
    return np.sort(np.repeat(piece.opens, piece.runs[:, _MATCHES]))


@kernel
def _place(runs: Ints, keys: Ints, match: int, binding: int) -> None:
    for index in range(len(keys)):
        prefetch(runs, (keys[min(index + _AHEAD, len(keys) - 1)] & 2**32 - 1) * runs.shape[1])
        run = np.uint64(keys[index] & 2**32 - 1)
        runs[run, _MATCH_TO], runs[run, _BINDING_TO] = match, binding
        match, binding = match + runs[run, _MATCHES], binding + runs[run, _BINDINGS]


@kernel
def _copy(source: Matches, runs: Ints, target: Matches) -> None:
    heads, target_heads, width = (
        source.heads.reshape(-1),
        target.heads.reshape(-1),
        source.heads.shape[1],
    )
    head = binding = 0
    for run in range(len(runs)):
        later = min(run + _AHEAD, len(runs) - 1)
        prefetch(target_heads, runs[later, _MATCH_TO] * width)
        prefetch(target.bindings, runs[later, _BINDING_TO])
        to = runs[run, _MATCH_TO] * width
        for at in range(to, to + runs[run, _MATCHES] * width):
            target_heads[np.uint64(at)], head = heads[np.uint64(head)], head + 1
        to = runs[run, _BINDING_TO]
        for at in range(to, to + runs[run, _BINDINGS]):
            target.bindings[np.uint64(at)], binding = (
                source.bindings[np.uint64(binding)],
                binding + 1,
            )


def assemble(plan: Plan, slices: Sequence[Sequence[Piece]], spread: Map = map) -> Matches:
    """`slices` has, for each slice of the stream in turn, its pieces. `spread` may use threads."""
    sizes = [
        [sum(len(piece.matches[part]) for piece in pieces) for part in (0, 1)] for pieces in slices
    ]
    starts = np.cumsum([[0, 0], *sizes], axis=0).tolist()
    target = Matches(empty(starts[-1][0], VALUES + 2 * len(plan.values)), empty(starts[-1][1]))

    def place(index: int) -> list[tuple[Matches, Ints]]:
        pieces = slices[index]
        runs = pieces[0].runs if len(pieces) == 1 else np.concatenate([x.runs for x in pieces])
        # The plain sort is several times faster than a stable argsort, so the index rides along.
        keys = np.concatenate([piece.opens for piece in pieces])
        keys <<= 32
        keys |= np.arange(len(keys))
        if len(plan.layout.keys):
            keys.sort()
        _place(runs, keys, *starts[index])
        ends = np.cumsum([len(piece.runs) for piece in pieces])
        return list(
            zip((piece.matches for piece in pieces), np.split(runs, ends[:-1]), strict=True)
        )

    placed = [each for pieces in spread(place, range(len(slices))) for each in pieces]
    list(spread(lambda each: _copy(each[0], each[1], target), placed))
    return target
