"""Run the pipeline's stages. The driver plans, and workers do all that touches every event."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from cepsim.errors import CepsimWarning
from cepsim.events.slack import Slack, slack_ticks
from cepsim.events.sources import Source
from cepsim.events.wanted import ROLES, Wanted
from cepsim.kernels.matches import joined
from cepsim.options import whole_number
from cepsim.query.doubts import doubts
from cepsim.query.outline import attributes, roles
from cepsim.query.read import read_queries
from cepsim.spark.pipeline import matching, output
from cepsim.spark.pipeline.arrival import OnTime, check_ids
from cepsim.spark.pipeline.cutting import Cut, Reach
from cepsim.spark.pipeline.dealing import borders_of
from cepsim.spark.pipeline.parts import Parts
from cepsim.spark.pipeline.survey import Request, Survey
from cepsim.task import MAX_MATCH_MB, Task, check_limits

PIECE_EVENTS = 2_000_000

_SAMPLED_PER_PIECE = 64


@dataclass(frozen=True)
class Job:
    text: str
    source_name: str = "query"
    slack: Slack | None = None
    late: str = "error"
    columns: dict[str, str | None] = field(default_factory=dict)  # by role, and `time_unit`
    piece_events: int = PIECE_EVENTS
    max_match_mb: float = MAX_MATCH_MB

    def __post_init__(self) -> None:
        check_limits(self.late, self.max_match_mb)
        object.__setattr__(
            self, "piece_events", whole_number(self.piece_events, "piece_events", 2**30)
        )
        self.request()  # a wrong query should not wait for Spark

    def request(self) -> Request:
        queries = read_queries(self.text, self.source_name)
        return Request(
            {role: self.columns.get(role) for role in ROLES},
            self.columns.get("time_unit"),
            {name.text for query in queries for name in attributes(query)},
            {name for query in queries for role in roles(query) for name in role.types or ()},
        )

    def wanted(self) -> Wanted:
        named, _, read, _ = self.request()
        return Wanted.of(named, read)


class _Checked(NamedTuple):
    """What the queries turn out to be, on these events."""

    reaches: list[Reach]
    empties: dict[str, pa.Table]
    slack: int | None
    doubts: list[str]


def _check(job: Job, survey: Survey, _: int, source: Source) -> _Checked:
    events = survey.event_table(source)
    task = Task(read_queries(job.text, job.source_name), events)
    answers = task.answers(task.plans, [joined([], plan) for plan in task.plans])
    return _Checked(
        [Reach(*plan.windowing[:3], plan.layout.clock) for plan in task.plans],
        {answer.query: answer.table() for answer in answers},
        None if job.slack is None else slack_ticks(job.slack, events),
        list(doubts(task.queries, events)),
    )


class Pipeline:
    """When it is made, all is planned and checked. `results` then only need to be asked for."""

    def __init__(self, job: Job, raw: Parts, stage: Callable[[str], Any] = lambda _: None) -> None:
        self.job, self._stage = job, stage
        step = max(job.piece_events // _SAMPLED_PER_PIECE, 1)
        self._per_piece = job.piece_events // step
        stage("surveying")
        self._survey = survey = Survey(raw, job.request(), step)
        (checked,) = survey.first_rows(raw).collect(partial(_check, job, survey), [0])
        for message in checked.doubts:
            warnings.warn(message, CepsimWarning, stacklevel=3)
        self.empties, events = checked.empties, raw.map(survey.events)
        if survey.has_ids and raw.count > 1:
            stage("checking ids")
            check_ids(events, survey)
        self.on_time: OnTime | None = None
        if checked.slack is not None:
            stage("finding late events")
            self.on_time = OnTime(events, survey, checked.slack, job.late == "drop")
            events = self.on_time.events
        late = self.on_time.count if self.on_time else 0
        self.metrics = {
            "events": survey.rows - late, "late_events": late, "simulated": False,
            "pieces": 0, "consumption_rounds": 0, "speculative_runs": 0,
        }  # fmt: skip
        self.results = {
            name: self._matches(index, reach, events).map(partial(output.finished, empty))
            for index, (reach, (name, empty)) in enumerate(
                zip(checked.reaches, self.empties.items(), strict=True)
            )
        }
        stage("matching")

    def _matches(self, index: int, reach: Reach, events: Parts) -> Parts:
        job, form, sample = self.job, self._survey.format, self._survey.sample
        query = read_queries(job.text, job.source_name)[index]
        cut = Cut(query, reach, form, sample, self._per_piece)
        matcher = matching.Matcher(job.text, job.source_name, index, form, job.max_match_mb)
        self._stage("cutting")
        pieces, incoming = matching.shuffle_into_pieces(events, cut, matcher), None
        self.metrics["pieces"] += len(cut.pieces)
        if query.consumed:
            incoming = matching.settle_consumption(pieces, cut.pieces, matcher, self._on_round)
        matches = matching.match_pieces(pieces, cut.pieces, matcher, incoming)
        if cut.streams == 1:
            return matches
        return output.merged(matches, borders_of(form.ticks(sample), len(cut.pieces)))

    def _on_round(self, slices: int) -> None:
        self.metrics["consumption_rounds"] += 1
        self.metrics["speculative_runs"] += slices
        self._stage(f"settling consumption, round {self.metrics['consumption_rounds']}")
