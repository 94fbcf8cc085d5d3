"""`sweep` and `sweep_points`."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import pyarrow as pa

from cepsim.report.page import write_report
from cepsim.report.rows import TROUBLE, Row
from cepsim.spark.fanout import Fanout, LocalFanout, SparkFanout
from cepsim.spark.session import spark_session
from cepsim.spark.sweep.dispatch import outcomes
from cepsim.spark.sweep.experiment import Experiment, Source, about, read_experiment
from cepsim.spark.sweep.isolation import stop_child
from cepsim.spark.sweep.planner import Planner
from cepsim.spark.sweep.point import Point
from cepsim.spark.sweep.rerun import trust_engines
from cepsim.spark.sweep.store import RESULTS, Store, open_store, stored_rows
from cepsim.spark.sweep.streams import Streams
from cepsim.spark.sweep.table import WAITING, table_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

REPORT = "report.html"
_RETRIED = ("failed", "timeout", "unsupported")  # a worker may have lacked a GPU


class Progress(NamedTuple):
    done: int
    total: int
    seconds_left: float | None  # None until there is a pace to judge from


@dataclass(frozen=True)
class Swept:
    table: pa.Table = field(repr=False)  # a row for each point
    path: Path  # of the table
    report: Path | None
    ran: int  # points; the others were there already
    superseded: int  # rows of other settings, inputs or code, which are kept apart

    @property
    def counts(self) -> dict[str, int]:
        """The number of points with each status."""
        return dict(Counter(self.table["status"].to_pylist()))

    @property
    def ok(self) -> bool:
        """Some point equals the reference, and none differs, failed or timed out."""
        return "equal" in self.counts and self.counts.keys().isdisjoint(TROUBLE)


def plan(source: Source, size: str | None = None) -> tuple[Experiment, list[Point]]:
    experiment = read_experiment(source, size)
    with about(experiment.name):
        points = Planner(experiment.folder).points(experiment.settings)
        names = dict.fromkeys(name for point in points for name in point.columns())
        for number, plot in enumerate(experiment.plots, 1):
            plot.check_names(names, f"plot[{number}]")
    return experiment, points


def sweep_points(
    experiment: Source, output: str | os.PathLike[str] | None = None, *, size: str | None = None
) -> pa.Table:
    """Check an experiment and list its points, without running or writing anything.

    A point's `status` is `waiting`, `unsupported`, or what the folder `output` already holds.
    """
    points = plan(experiment, size)[1]
    stored = {} if output is None else stored_rows(Path(output).expanduser())
    rows = [
        point.columns() | {"status": WAITING} | (_refused(point) if point.refusal else {})
        | {key: v for key, v in stored.get(point.id, {}).items() if key in ("status", "error")}
        for point in points
    ]  # fmt: skip
    return table_of(rows, has_measures=False)


def sweep(
    experiment: Source,
    output: str | os.PathLike[str],
    *,
    spark: "SparkSession | str | Literal[False] | None" = None,
    size: str | None = None,
    retry: bool = False,
    report: bool = True,
    progress: Callable[[Progress], None] | None = None,
) -> Swept:
    """Run each point of an experiment that the folder `output` does not hold yet.

    `experiment` is a TOML file, or a dict with the same keys. `spark` is a session or a master's
    URL; by default it is the running session, or else an embedded one; False runs one point at a
    time without Spark. `retry` runs failed and timed-out points again.
    """
    planned, points = plan(experiment, size)
    folder = Path(output).expanduser()
    with open_store(folder, [point.id for point in points]) as store:
        trust_engines(points, planned.folder)
        recorder = _Recorder(store, os.path.relpath(planned.folder.resolve(), folder.resolve()))
        due = recorder.take_stock(points, retry)
        if due:
            (folder / REPORT).unlink(missing_ok=True)  # it would tell of other rows
            clock = _Clock(len(points), len(due), progress)
            with _fanout(spark) as fanout:
                streams = Streams(planned.folder)
                for outcome in outcomes(due, streams, fanout, planned.timeout_s):
                    if outcome:
                        recorder.add(*outcome)
                    store.save_if_due()
                    clock.tick(outcome is not None)
        store.save()
        if report:
            write_report(
                store.in_order(), folder / REPORT, planned.title, planned.plots, folder,
                planned.standard_figures,
            )  # fmt: skip
    page = folder / REPORT if report else None
    return Swept(store.table, folder / RESULTS, page, len(due), store.superseded)


def _refused(point: Point) -> Row:
    return {"status": "unsupported", "error": f"{point.settings['engine']} {point.refusal}."}


class _Recorder:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, {"folder": folder}
        self._release: Row = {}
        with suppress(PackageNotFoundError):  # it may be run from a checkout
            self._release = {"cepsim": version("cepsim")}

    def take_stock(self, points: list[Point], retry: bool) -> list[Point]:
        """The points that must run. Unsupported ones get their rows at once."""
        due = []
        for point in points:
            stored = self._store.rows.get(point.id)
            if stored and not (retry and stored["status"] in _RETRIED):
                # The table may have made a setting text, and the experiment may have moved.
                self._store.amend(stored | point.columns() | self._folder)
            elif point.refusal:
                self.add(point, _refused(point))
            else:
                due.append(point)
        return due

    def add(self, point: Point, outcome: Row) -> None:
        finished = {"finished": datetime.now(UTC).isoformat(timespec="milliseconds")}
        self._store.add(outcome | point.columns() | self._folder | self._release | finished)


class _Clock:
    """The pace is that of the later half of the points so far, since the first ones compile."""

    def __init__(self, total: int, due: int, report: Callable[[Progress], None] | None) -> None:
        self._total, self._due, self._report = total, due, report
        self._ends: list[float] = []
        self.tick(False)

    def tick(self, has_ended: bool) -> None:
        now = time.monotonic()
        self._ends += [now] * has_ended
        left, recent = self._due - len(self._ends), len(self._ends) // 2
        seconds_left = left * (now - self._ends[-recent - 1]) / recent if recent else None
        if self._report:
            self._report(Progress(self._total - left, self._total, seconds_left))


@contextmanager
def _fanout(spark: "SparkSession | str | Literal[False] | None") -> Iterator[Fanout]:
    if spark is False:
        try:
            yield LocalFanout()
        finally:
            stop_child()
    else:
        with spark_session(spark) as session, SparkFanout(session) as fanout:
            yield fanout
