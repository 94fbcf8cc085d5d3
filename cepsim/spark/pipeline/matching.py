"""Match the pieces. Slices that consumption chains together are first run on a guess."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress, groupby, islice, pairwise

import numpy as np
import pyarrow as pa

from cepsim.events.kinds import Ints
from cepsim.events.table import EventTable
from cepsim.kernels.cut import Owned, cut_windows
from cepsim.kernels.gather import gather
from cepsim.kernels.state import WINDOW, Allowance
from cepsim.query import plan as p
from cepsim.query.compile import Shortcuts, compile_plan
from cepsim.query.read import read_queries
from cepsim.reference.engine import Reference, Share
from cepsim.spark.pipeline.blobs import widened
from cepsim.spark.pipeline.cutting import Cut, Piece
from cepsim.spark.pipeline.dealing import END, Places
from cepsim.spark.pipeline.parts import Parts
from cepsim.spark.pipeline.survey import Format
from cepsim.task import Task

OPENS = "\nticks", "\nid"  # the columns that say where a match's window opens

Consumed = Ints  # [event, (ticks, id)], sorted
_NOTHING = np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Matcher:
    """One query, as a worker needs it."""

    text: str
    source_name: str
    index: int  # among the text's queries
    form: Format
    max_match_mb: float

    def matches(self, piece: Piece, blobs: list[bytes], consumed: Consumed) -> pa.Table | None:
        if not blobs:
            return None
        task, owned, first_window = self._load(piece, blobs)
        share = self._own(task, owned, consumed)
        if len(share.opens) == 0:
            return None
        share.matches.heads[:, WINDOW] += first_window
        table = task.answers(task.plans, [share.matches])[0].table()
        for name, values in zip(OPENS, (task.events.ticks, task.events.ids), strict=True):
            table = table.append_column(name, pa.array(values[share.opens]))
        return table

    def handed_on(
        self, piece: Piece, following: Piece, blobs: list[bytes], consumed: Consumed
    ) -> Consumed:
        """Of what is consumed when a slice is done, the part that the next slice can see."""
        if blobs:
            task, owned, _ = self._load(piece, blobs)
            taken = self._own(task, owned, consumed).consumed
            own = np.column_stack([task.events.ticks[taken], task.events.ids[taken]])
            consumed = np.concatenate([consumed, own])
        ticks, id = following.reads[0]
        is_seen = (consumed[:, 0] > ticks) | ((consumed[:, 0] == ticks) & (consumed[:, 1] >= id))
        return np.unique(consumed[is_seen], axis=0)

    def is_cut_short(self, piece: Piece, blobs: list[bytes]) -> bool:
        """Whether an owned window may still be open at the last event that the slice reads."""
        if not blobs:
            return False
        task, owned, _ = self._load(piece, blobs)
        # Looking ahead would drop the windows that only the missing events can complete.
        plan = compile_plan(task.queries[0], task.events, Shortcuts())
        rows, starts = gather(plan, task.events, 0, len(task.events))
        windows = cut_windows(plan, rows, starts, owned, Allowance(self.max_match_mb))
        return bool(np.isin(windows["stop"], starts).any())

    def _load(self, piece: Piece, blobs: list[bytes]) -> tuple[Task, Owned, int]:
        """Also the positions that the piece owns, and what its window numbers start from."""
        events = self.form.event_table(widened(blobs, self.form.schema))
        task, first_window = self._task(events), 0
        windowing = task.plans[0].windowing
        if windowing.kind == p.HOPPING and task.plans[0].layout.clock != p.TICKS:
            first_window = -(-piece.before // windowing.hop)  # and the count starts at that one
            skipped = min(first_window * windowing.hop - piece.before, len(events))
            task = self._task(events.without(np.arange(skipped))) if skipped else task
        places = Places(task.events.ticks, task.events.ids, is_sorted=True)
        return task, (places.before(piece.owns[0]), places.before(piece.owns[1])), first_window

    def _task(self, events: EventTable) -> Task:
        query = read_queries(self.text, self.source_name)[self.index]
        return Task([query], events, max_match_mb=self.max_match_mb)

    def _own(self, task: Task, owned: Owned, consumed: Consumed) -> Share:
        hidden = np.flatnonzero(np.isin(task.events.ids, consumed[:, 1])) if len(consumed) else None
        reference = Reference(task.plans[0], task.events, Allowance(self.max_match_mb))
        return reference.own(owned) if hidden is None else reference.own(owned, hidden)


def shuffle_into_pieces(chunks: Parts, cut: Cut, matcher: Matcher) -> Parts:
    """A window that only UNTIL ends has no known reach, so slices read on until theirs close."""
    cut.count_events(chunks)
    unsure = list(range(len(cut.pieces) * cut.reach.is_open_ended))
    while True:
        pieces, plan = chunks.shuffle(len(cut.pieces), cut.deal), tuple(cut.pieces)
        unsure = [index for index in unsure if plan[index].reads[1] != END]
        is_short = partial(_is_cut_short, matcher, plan)
        unsure = list(compress(unsure, pieces.collect(is_short, unsure) if unsure else ()))
        if not unsure:
            return pieces
        for index in unsure:
            cut.read_further(index)


def _is_cut_short(
    matcher: Matcher, plan: tuple[Piece, ...], index: int, blobs: list[bytes]
) -> bool:
    return matcher.is_cut_short(plan[index], blobs)


def settle_consumption(
    pieces: Parts, plan: list[Piece], matcher: Matcher, on_round: Callable[[int], None]
) -> list[Consumed]:
    """What each piece starts from. All guess that it is nothing, and those that were wrong run
    again. The first wrong one of a stream is then right, so this ends."""
    incoming = [_NOTHING] * len(plan)
    wrong = {index for index, (a, b) in enumerate(pairwise(plan)) if a.stream == b.stream}
    most = len(plan)  # of one stream's slices in a round
    while wrong:
        by_stream = groupby(sorted(wrong), lambda index: plan[index].stream)
        todo = [index for _, indexes in by_stream for index in islice(indexes, most)]
        on_round(len(todo))
        guesses = {index: (plan[index], plan[index + 1], incoming[index]) for index in todo}
        wrong -= set(todo)
        outcomes = pieces.collect(partial(_hand_on, matcher, guesses), todo)
        for index, consumed in zip(todo, outcomes, strict=True):
            following = index + 1
            if not np.array_equal(consumed, incoming[following]):
                incoming[following] = consumed
                if following + 1 < len(plan) and plan[following + 1].stream == plan[index].stream:
                    wrong.add(following)
        # Where a change runs down the whole chain, guessing far ahead is wasted.
        is_futile = 4 * len(wrong & set(todo)) > len(todo)
        most = max(most // 2, 1) if is_futile else min(most + 1, len(plan))
    return incoming


def _hand_on(
    matcher: Matcher,
    guesses: dict[int, tuple[Piece, Piece, Consumed]],
    index: int,
    blobs: list[bytes],
) -> Consumed:
    piece, following, consumed = guesses[index]
    return matcher.handed_on(piece, following, blobs, consumed)


def match_pieces(
    pieces: Parts, plan: list[Piece], matcher: Matcher, incoming: list[Consumed] | None
) -> Parts:
    return pieces.map(
        lambda index, blobs: matcher.matches(
            plan[index], blobs, incoming[index] if incoming else _NOTHING
        )
    )
