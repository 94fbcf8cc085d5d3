"""`profile_disorder`: how late a stream's events are, and what each choice of K would cost."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.events.disorder import Disorder
from cepsim.events.kinds import Floats, Ints
from cepsim.events.slack import Slack, buffering, is_late, lateness, slack_ticks
from cepsim.events.timebase import TimeBase
from cepsim.kernels.matches import Matches
from cepsim.match_sets import MatchSet
from cepsim.results.files import check_destination, replacing, write_table
from cepsim.results.pictures import save_picture
from cepsim.sim.sink import latest_of_each
from cepsim.task import MAX_MATCH_MB, Task, queries_of, read_for

TABLES = (".csv", ".parquet")

_LEVELS = {"median": 0.5, "p90": 0.9, "p99": 0.99, "p99.9": 0.999, "max": 1.0}
_FEWEST_ROUND_SLACKS, _MOST_ROUND_SLACKS = 3, 12
_ROUND_SECONDS = (
    1, 2, 5, 10, 30, *(60 * n for n in (1, 2, 5, 10, 30)), *(3600 * n for n in (1, 2, 4, 8, 12)),
)  # fmt: skip


@dataclass(frozen=True)
class SlackRow:
    """What one K does to the stream, and to one query if there is any."""

    slack: str  # exactly, as `run` takes it
    k: float
    dropped: int
    buffer_peak: int  # events
    event_wait_median: float
    event_wait_p99: float
    query: str | None = None
    matches: int | None = None
    lost: int | None = None  # true matches that are gone
    gained: int | None = None  # matches that the whole stream does not have
    match_wait_median: float | None = None
    match_wait_p99: float | None = None


@dataclass(frozen=True)
class DisorderProfile:
    """Durations are in seconds if `in_seconds`, and otherwise in what `ts` counts."""

    events: int
    out_of_order: int  # events that arrive behind the clock
    lateness: dict[str, float]  # of those; empty if there are none
    lossless_slack: str  # exactly, as `run` takes it
    true_matches: dict[str, int]  # by query, with nothing dropped
    rows: list[SlackRow]  # query by query, and by rising K
    in_seconds: bool
    behind: Floats = field(repr=False, compare=False)  # each out-of-order event's lateness

    def to_arrow(self) -> pa.Table:
        table = pa.Table.from_pylist([asdict(row) for row in self.rows])
        if self.true_matches:
            return table
        return table.select(range(table.column_names.index("query")))

    def write(self, path: str | PathLike[str]) -> None:
        """Write the rows to a `.csv` or `.parquet` file."""
        with replacing(destination := check_destination(path, TABLES)) as file:
            write_table(self.to_arrow(), file, destination.suffix)

    def plot(self, path: str | PathLike[str]) -> None:
        """Write a `.png`, `.svg` or `.pdf` file."""
        from cepsim.disorder_picture import draw_profile

        save_picture(lambda figure: draw_profile(self, figure), path)


def profile_disorder(
    events: Any,
    query_text: str | None = None,
    slacks: Iterable[Slack] | None = None,
    *,
    disorder: Disorder | None = None,
    seed: int = 0,
    max_match_mb: float = MAX_MATCH_MB,
) -> DisorderProfile:
    """Answer "what K do I need?" for a stream, and for the queries in a text.

    `slacks` defaults to round values from 0 up to the smallest K that loses nothing.
    """
    queries = () if query_text is None else queries_of(query_text)
    task = Task(queries, read_for(queries, events, disorder, seed), max_match_mb=max_match_mb)
    task.warn_of_doubts(stacklevel=3)
    is_one = isinstance(slacks, str) or not isinstance(slacks, Iterable | None)
    return profile_of(task, [slacks] if is_one else slacks)  # type: ignore[list-item]


def profile_of(
    task: Task,
    slacks: Iterable[Slack] | None,
    progress: Callable[[float], None] = lambda share: None,
) -> DisorderProfile:
    events, time = task.arrived, task.arrived.time
    behind = lateness(events)
    behind, lossless = behind[behind > 0], int(behind.max(initial=0))
    if slacks is None:
        tried = sorted({0, *_round_slacks(behind, time), lossless})
    elif not (tried := sorted({slack_ticks(slack, events) for slack in slacks})):
        raise CepsimError("Give at least one slack to try, or leave the choice to cepsim.")
    truth = task.reference_matches()
    true_sets = [
        MatchSet(plan, matches, np.arange(len(events)))
        for plan, matches in zip(task.plans, truth, strict=True)
    ]
    rows = []
    for number, slack in enumerate(tried, 1):
        rows.append(list(_rows_at(slack, task, truth, true_sets)))
        progress(number / len(tried))
    return DisorderProfile(
        events=len(events),
        out_of_order=len(behind),
        lateness=dict(zip(_LEVELS, _quantiles(behind, list(_LEVELS.values()), time), strict=False)),
        lossless_slack=time.show_duration(lossless),
        true_matches={plan.name: len(x.heads) for plan, x in zip(task.plans, truth, strict=True)},
        rows=[row for by_query in zip(*rows, strict=True) for row in by_query],
        in_seconds=time.dated,
        behind=_durations(behind, time),
    )


def _rows_at(
    slack: int, task: Task, truth: list[Matches], true_sets: list[MatchSet]
) -> Iterator[SlackRow]:
    events, time, left = task.arrived, task.arrived.time, task.dropping(slack)
    buffer = buffering(left.events, slack)
    median, p99 = _quantiles(buffer.released - buffer.arrived, [0.5, 0.99], time) or (0.0, 0.0)
    k = float(_durations(np.array(slack), time))
    row = SlackRow(time.show_duration(slack), k, len(left.late_ids), buffer.peak, median, p99)
    if not task.plans:
        yield row
        return
    kept = np.sort(events.arrivals()[~is_late(lateness(events), slack)])
    found = left.reference_matches() if left.late_ids else truth
    for plan, matches, true_set in zip(task.plans, found, true_sets, strict=True):
        count = len(matches.heads)
        true = true_set.shared_with(MatchSet(plan, matches, kept)) if left.late_ids else count
        waited = latest_of_each(matches, buffer.released) - latest_of_each(matches, buffer.arrived)
        waits = _quantiles(waited, [0.5, 0.99], time) or (None, None)
        yield replace(
            row, query=plan.name, matches=count, lost=true_set.count - true, gained=count - true,
            match_wait_median=waits[0], match_wait_p99=waits[1],
        )  # fmt: skip


def _durations(ticks: np.ndarray, time: TimeBase) -> Floats:
    return ticks / _ticks_in_one(time)


def _ticks_in_one(time: TimeBase) -> int:
    return 10**9 // time.date_tick_ns if time.dated else time.scale


def _quantiles(ticks: Ints, levels: list[float], time: TimeBase) -> list[float]:
    if len(ticks) == 0:
        return []
    return _durations(np.quantile(ticks, levels, method="inverted_cdf"), time).tolist()


def _round_slacks(behind: Ints, time: TimeBase) -> list[int]:
    """Round numbers of ticks, from where a tenth of the disorder is held up to nearly all."""
    if len(behind) == 0:
        return []
    one, ladder = _ticks_in_one(time), [n * 10**power for power in range(19) for n in (1, 2, 5)]
    if time.dated:
        seconds = [*_ROUND_SECONDS, *(86_400 * days for days in ladder)]
        ladder = [ticks for ticks in ladder if ticks < one] + [one * each for each in seconds]
    least, most = np.quantile(behind, [0.1, 1], method="inverted_cdf").tolist()
    ladder = [ticks for ticks in ladder if ticks < most]
    count = max(sum(ticks >= least for ticks in ladder), _FEWEST_ROUND_SLACKS)
    return ladder[::-1][:count][:: -(-count // _MOST_ROUND_SLACKS)]
