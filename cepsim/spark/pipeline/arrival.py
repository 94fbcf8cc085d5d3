"""What holds across chunks: ids are unique, and CLOCK runs on from one chunk to the next."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cepsim.events.kinds import INT_MIN, Ints
from cepsim.events.read import read_typed
from cepsim.events.slack import is_late, late_error
from cepsim.events.sources import Source
from cepsim.spark.pipeline.blobs import narrowed, pack, unpack, widened
from cepsim.spark.pipeline.dealing import borders_of, dealt
from cepsim.spark.pipeline.parts import Parts
from cepsim.spark.pipeline.survey import Format, Survey

_LISTED_IDS = 100


def _range_of(values: Ints) -> tuple[int, int] | None:
    return (int(values.min()), int(values.max())) if len(values) else None


def check_ids(chunks: Parts, survey: Survey) -> None:
    """Each chunk has checked its own. Where their ranges overlap, equal ids are gathered."""
    ranges = sorted(filter(None, chunks.collect(lambda _, each: _range_of(each["id"].to_numpy()))))
    if all(before[1] < after[0] for before, after in pairwise(ranges)):
        return
    borders = borders_of(survey.sample["id"].to_numpy(), chunks.count)

    def deal(chunk: int, events: pa.Table) -> Iterator[tuple[int, bytes]]:
        pairs = pa.table({"id": events["id"], "row": survey.row_indexes(chunk)})
        parts = borders.searchsorted(events["id"].to_numpy())
        return ((part, pack(rows)) for part, rows in dealt(pairs, parts))

    chunks.shuffle(chunks.count, deal).collect(partial(_check_unique, survey))


def _check_unique(survey: Survey, _: int, blobs: list[bytes]) -> None:
    """The reader does it, and words the message, on events that are little more than ids."""
    if blobs:
        pairs, name = pa.concat_tables(map(unpack, blobs)), survey.request.named["id"] or "id"
        table = pa.table([pairs["row"], pa.repeat("", len(pairs)), pairs["id"]], ["@", "#", name])
        source = Source(table, survey.name, rows=pairs["row"].to_numpy())
        read_typed(source, {"ts": "@", "type": "#", "id": name}, None, ())


class _Lateness(NamedTuple):
    size: int
    ids: list[int]  # the first few
    first: tuple[int, int, int] | None
    most_behind: int


class OnTime:
    """K-slack. `events` leaves out the late ones."""

    def __init__(self, chunks: Parts, survey: Survey, slack: int, may_drop: bool) -> None:
        form = survey.format
        if "arrival" in form.schema.names:
            chunks = _by_arrival(chunks, survey)
        latest = chunks.collect(lambda _, events: int(form.ticks(events).max(initial=INT_MIN)))
        self._judged = chunks.map(
            partial(_behind, form, [*accumulate(latest, max, initial=INT_MIN)])
        )
        found = self._judged.collect(partial(_lateness, form, slack))
        self.slack, self.count = slack, sum(each.size for each in found)
        self.first_ids = [id for each in found for id in each.ids][:_LISTED_IDS]
        if self.count and not may_drop:
            first = next(each.first for each in found if each.first)
            most_behind = max(each.most_behind for each in found)
            raise late_error(form.time, slack, first, most_behind, self.count)
        self.events = self._judged.map(lambda _, pair: pair[0].filter(~is_late(pair[1], slack)))

    def late_ids(self) -> Iterator[Ints]:
        slack = self.slack
        return self._judged.stream(
            lambda _, pair: pair[0]["id"].to_numpy()[is_late(pair[1], slack)]
        )


def _by_arrival(chunks: Parts, survey: Survey) -> Parts:
    """Chunks that follow one another in arrival order. Rows that arrive together keep theirs."""
    form, count = survey.format, chunks.count
    ranges = filter(None, chunks.collect(lambda _, each: _range_of(form.ticks(each, "arrival"))))
    if any(before[1] > after[0] for before, after in pairwise(ranges)):
        borders = borders_of(form.ticks(survey.sample, "arrival"), count)

        def deal(_: int, events: pa.Table) -> Iterator[tuple[int, bytes]]:
            parts = borders.searchsorted(form.ticks(events, "arrival"))
            return ((part, pack(rows)) for part, rows in dealt(narrowed(events), parts))

        chunks = chunks.shuffle(count, deal).map(lambda _, blobs: widened(blobs, form.schema))
    return chunks.map(
        lambda _, events: events.take(np.argsort(form.ticks(events, "arrival"), kind="stable"))
    )


def _behind(form: Format, clocks: list[int], chunk: int, events: pa.Table) -> tuple[pa.Table, Ints]:
    ticks = form.ticks(events)
    return events, np.maximum(np.maximum.accumulate(ticks), clocks[chunk]) - ticks


def _lateness(form: Format, slack: int, _: int, judged: tuple[pa.Table, Ints]) -> _Lateness:
    events, behind = judged
    late = np.flatnonzero(is_late(behind, slack))
    ids = events["id"].to_numpy()[late[:_LISTED_IDS]].tolist()
    first = (ids[0], int(form.ticks(events)[late[0]]), int(behind[late[0]])) if ids else None
    return _Lateness(len(late), ids, first, int(behind.max(initial=0)))
