"""Cut a query's events into pieces that can be matched apart.

Keys are dealt to *streams*. A key too large for one piece is a stream of its own, and so are all
events of a query with no key. Those streams are cut into slices of time. A slice owns the windows
that open in it, and also reads the events that those reach.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cepsim.events.kinds import INT_MAX, INT_MIN, Ints
from cepsim.query import plan as p
from cepsim.query.keys import implied_keys
from cepsim.query.outline import Outline, PatternOutline
from cepsim.spark.pipeline.blobs import narrowed, pack
from cepsim.spark.pipeline.dealing import END, START, Place, Places, dealt, key_hashes
from cepsim.spark.pipeline.parts import Parts
from cepsim.spark.pipeline.survey import Format

_FIRST_REACH = 4  # sampled events, for a window that only UNTIL ends; it grows by this factor too


class Reach(NamedTuple):
    """How far a query's windows extend."""

    kind: int
    span: int
    hop: int
    clock: int

    @property
    def is_open_ended(self) -> bool:
        return self.span == INT_MAX


class Piece(NamedTuple):
    stream: int
    owns: tuple[Place, Place]
    reads: tuple[Place, Place]
    before: int = 0  # under count windows, its stream's events before those that it owns


class Cut:
    def __init__(
        self, query: Outline, reach: Reach, form: Format, sample: pa.Table, per_piece: int
    ) -> None:
        """`per_piece` is how many of the sample's events make a piece."""
        self.reach, self.form = reach, form
        partition = list(query.query.partition) if isinstance(query, PatternOutline) else []
        # Other keys' events count towards a count window that is not partitioned.
        keys = partition + (implied_keys(query) if reach.clock == p.TICKS else [])
        self._keys, self._required = (form.columns_of(names) for names in (keys, partition))
        self._hot, self._buckets = np.empty(0, np.uint64), 0
        if self._keys:
            hashes, sizes = np.unique(self._hashes(self._kept(sample)), return_counts=True)
            self._hot = hashes[sizes > per_piece]
            self._buckets = max(-(-int(sizes[sizes <= per_piece].sum()) // per_piece), 1)
        self.streams = self._buckets + len(self._hot) or 1
        self._sampled = {
            stream: [places[index] for index in range(len(places))]
            for stream, _, places in self._by_stream(sample)
            if places is not None
        }
        self.pieces = [Piece(each, (START, END), (START, END)) for each in range(self._buckets)]
        for stream in range(self._buckets, self.streams):
            borders = self._sampled.get(stream, [])[per_piece::per_piece]
            self.pieces += [self._slice(stream, owns) for owns in pairwise([START, *borders, END])]

    def _kept(self, events: pa.Table) -> pa.Table:
        for name in self._required:  # a null key is in no partition
            events = events.filter(events[name].is_valid()) if events[name].null_count else events
        return events

    def _hashes(self, events: pa.Table) -> Any:
        return key_hashes([events[name] for name in self._keys])

    def _by_stream(
        self, events: pa.Table, narrow: bool = False
    ) -> Iterator[tuple[int, pa.Table, Places | None]]:
        """Each stream's events, and their places if it is sliced."""
        events = self._kept(events)
        streams = np.zeros(len(events), np.int64)
        if self._keys:
            hashes = self._hashes(events)
            streams = ((hashes >> np.uint64(32)) * np.uint64(self._buckets) >> np.uint64(32)).view(
                np.int64
            )
            if len(self._hot):
                at = np.minimum(self._hot.searchsorted(hashes), len(self._hot) - 1)
                streams = np.where(self._hot[at] == hashes, self._buckets + at, streams)
        is_sliced = self.streams > self._buckets
        places = pa.table([self.form.ticks(events), events["id"]], ["ticks", "id"])
        ordered = dict(dealt(places, streams)) if is_sliced else {}
        for stream, rows in dealt(narrowed(events) if narrow else events, streams):
            own = ordered[stream] if stream >= self._buckets else None
            yield stream, rows, own and Places(*(column.to_numpy() for column in own.columns))

    def _slice(self, stream: int, owns: tuple[Place, Place]) -> Piece:
        (start, stop), (kind, span, _, clock) = owns, self.reach
        if self.reach.is_open_ended:
            stop = self._sampled_after(stream, stop, _FIRST_REACH)
        elif clock == p.TICKS:
            # A hopping window opens at its first event, which only the events before can tell.
            if kind in (p.LOOKING_BACK, p.HOPPING):
                start = max(start[0] - span, INT_MIN), INT_MIN
            if kind != p.LOOKING_BACK:
                stop = min((stop[0] + span + 1, INT_MIN), END)
        return Piece(stream, owns, (start, stop))

    def _sampled_after(self, stream: int, place: Place, count: int) -> Place:
        sampled = self._sampled.get(stream, [])
        at = bisect_left(sampled, place) + count
        return sampled[at] if at < len(sampled) else END

    def read_further(self, index: int) -> None:
        piece = self.pieces[index]
        sampled = self._sampled[piece.stream]
        ahead = bisect_left(sampled, piece.reads[1]) - bisect_left(sampled, piece.owns[1])
        stop = self._sampled_after(piece.stream, piece.owns[1], _FIRST_REACH * ahead)
        self.pieces[index] = piece._replace(reads=(piece.reads[0], stop))

    def count_events(self, chunks: Parts) -> None:
        """A count window's overlap is in events, so those before each sampled one are counted."""
        if self.reach.clock == p.TICKS or len(self.pieces) == self.streams:
            return
        before: dict[int, Any] = defaultdict(int)
        for counts in chunks.collect(self._count):
            for stream, (first, rising) in counts.items():
                before[stream] += np.pad(rising, (first, 0)).take(
                    np.arange(len(self._sampled[stream])), mode="clip"
                )
        for index, piece in enumerate(self.pieces):
            if piece.owns != (START, END) and piece.stream in before:
                self.pieces[index] = self._counted(piece, before[piece.stream])

    def _count(self, _: int, events: pa.Table) -> dict[int, tuple[int, Ints]]:
        """For the sampled events within a chunk's span, how many of its events come before."""
        counts = {}
        for stream, _rows, places in self._by_stream(events):
            if places is not None and (sampled := self._sampled.get(stream)):
                first, last = (bisect_left(sampled, places[end]) for end in (0, -1))
                rising = [places.before(place) for place in sampled[first : last + 1]]
                counts[stream] = first, np.array([*rising, len(places)])
        return counts

    def _counted(self, piece: Piece, before: Ints) -> Piece:
        sampled, (start, stop) = self._sampled[piece.stream], piece.owns
        if stop != END:
            owned_to = bisect_left(sampled, stop)
            enough = int(before.searchsorted(int(before[owned_to]) + self.reach.span))
            stop = self._sampled_after(piece.stream, stop, max(enough - owned_to, 0))
        earlier = 0 if start == START else int(before[bisect_left(sampled, start)])
        return piece._replace(reads=(start, stop), before=earlier)

    def deal(self, _: int, events: pa.Table) -> Iterator[tuple[int, bytes]]:
        of_stream = defaultdict(list)
        for index, piece in enumerate(self.pieces):
            of_stream[piece.stream].append((index, *piece.reads))
        for stream, rows, places in self._by_stream(events, narrow=True):
            for index, start, stop in of_stream[stream]:
                if places is None:
                    yield index, pack(rows)
                elif start <= places[-1] and places[0] < stop:
                    yield index, pack(places.between(rows, start, stop))
