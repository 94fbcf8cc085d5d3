"""Run one row of a sweep again, alone and in this process."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cepsim.errors import CepsimError, CepsimWarning, did_you_mean
from cepsim.properties.case import Subject
from cepsim.properties.trust import is_trusted, remember
from cepsim.report.rows import MEASURES, Row
from cepsim.results.result import Result
from cepsim.spark.code import engine_file
from cepsim.spark.sweep.bench import Bench, failure
from cepsim.spark.sweep.planner import Planner
from cepsim.spark.sweep.point import Point
from cepsim.spark.sweep.store import RESULTS, stored_rows
from cepsim.spark.sweep.streams import Streams
from cepsim.task import Progress


@dataclass(frozen=True)
class Rerun:
    stored: Row
    row: Row  # the status, the error and the measures of this run
    result: Result | None

    @property
    def changed(self) -> list[str]:
        """The columns that came out differently, wall-clock time aside."""
        names = [name for name in ("status", *MEASURES) if name != "wall_s"]
        return [n for n in names if n in self.stored and self.stored[n] != self.row.get(n)]


def _subject(engine: str, folder: Path) -> Subject:
    if file := engine_file(engine):
        engine = f"{(folder / os.path.expanduser(file)).resolve()}{engine.removeprefix(file)}"
    return Subject(engine=engine)


def trust_engines(points: Iterable[Point], folder: Path) -> None:
    for engine in {point.settings["engine"] for point in points}:
        remember(_subject(engine, folder))


def rerun(
    output: str | os.PathLike[str],
    point: str,
    *,
    trust: bool = False,
    progress: Progress | None = None,
) -> Rerun:
    """Run the row whose `point` starts so, with no Spark and no time limit. Nothing is written.

    `trust` lets a row run a Python file that this user has not swept before.
    """
    folder = Path(output).expanduser()
    folder = folder.parent if folder.name == RESULTS else folder
    stored = _row_of(folder, point)
    settings, base = json.loads(stored["settings"]), folder / stored["folder"]
    if not (trust or is_trusted(_subject(settings["engine"], base))):
        raise CepsimError(
            f"That row would run {settings['engine']!r}, which you have not swept from this "
            "folder. If you trust it, add --trust (trust=True in Python)."
        )
    made = _same_point(Planner(base).point(settings), stored)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), Streams(base).of)
        try:
            return Rerun(stored, *bench.check(made, bench.reference(made)["digest"], progress))
        except CepsimError as error:
            return Rerun(stored, failure(error), None)


def _row_of(folder: Path, prefix: str) -> Row:
    rows = stored_rows(folder)
    if not rows:
        raise CepsimError(f"{folder} holds no results of a sweep.")
    found = [point for point in rows if point.startswith(prefix)]
    if not found:
        hint = did_you_mean(prefix, rows, "points")
        raise CepsimError(f"{folder} has no point '{prefix}'. {hint}")
    if len(found) > 1:
        raise CepsimError(f"{len(found):,} points start with '{prefix}'. Give more of it.")
    return rows[found[0]]


def _same_point(point: Point, stored: Row) -> Point:
    """Other code is allowed, since that is how a fix is tried. Other data is not."""
    before = json.loads(stored["inputs"]) | {"query": stored["query_text"]}
    now = point.inputs | {"query": point.text}
    changed = [key for key in now if now[key] != before.get(key)]
    for key in changed:
        if key != "engine":
            raise CepsimError(
                f"{point.settings[key]} has changed since that row was made. Run the sweep again."
            )
    if changed or point.code != stored["code"]:
        warnings.warn("The code has changed since that row was made.", CepsimWarning, stacklevel=3)
    return point
