"""Run a point, or the reference for it, in this process."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError, Unsupported, describe_crash
from cepsim.events.table import EventTable
from cepsim.query.doubts import doubts
from cepsim.query.read import read_queries
from cepsim.refusals import SEQUENTIAL
from cepsim.report.rows import Row, measures
from cepsim.results.diff import first_difference
from cepsim.results.result import Result
from cepsim.sim.engine import Engine
from cepsim.sim.registry import load_engine
from cepsim.spark.code import engine_file, write_files
from cepsim.spark.sweep.planner import installed_digest
from cepsim.spark.sweep.point import Point
from cepsim.task import MAX_MATCH_MB, Progress, Task

_KEPT_TASKS = 2  # points come task by task, and overlap where one ends
_ONE_THREAD = {"threads": 1}  # a Spark task has one core


class OtherCode(CepsimError):
    """No fault of the point's, so it stops the sweep."""


class Bench:
    def __init__(self, scratch: Path, stream_of: Callable[[Point], EventTable]) -> None:
        self._scratch, self._stream_of = scratch, stream_of
        self._tasks: dict[str, Task] = {}
        self._engines: dict[str, type[Engine]] = {}

    def attempt(self, point: Point, expected: str | None) -> Row:
        """The point's outcome, whatever goes wrong. With nothing expected, the reference's."""
        try:
            return self.reference(point) if expected is None else self.check(point, expected)[0]
        except OtherCode:
            raise
        except Exception as error:
            return failure(error)

    def reference(self, point: Point) -> Row:
        task = self._task(point)
        digest = result_digest(task.run(options=_ONE_THREAD))
        return {"digest": digest, "doubts": list(doubts(task.queries, task.arrived))}

    def check(
        self, point: Point, expected: str, progress: Progress | None = None
    ) -> tuple[Row, Result]:
        task, engine, settings = self._task(point), self._engine(point), point.settings
        options = (_ONE_THREAD if engine == "reference" else {}) | point.group("options")
        for key in point.files.keys() - {"engine"}:
            options[key.removeprefix("options.")] = str(self._unpack(point, key, settings[key]))
        started = time.perf_counter()
        result = task.run(engine, settings.get("cores", 1), settings["seed"], options, progress)
        row: Row = {"status": "equal", "wall_s": time.perf_counter() - started}
        # Only a digest travels, so the reference runs again to say where a result departs from it.
        if result_digest(result) != expected and (
            difference := first_difference(task.run(options=_ONE_THREAD), result)
        ):
            row |= {"status": "differs", "error": difference.describe()}
        if "warm_up_events" in settings:
            row["steady_time_per_event_s"] = _steady_time(point, task, engine, options, result)
        return row | measures(result), result

    def _task(self, point: Point) -> Task:
        if point.task_key not in self._tasks:
            if len(self._tasks) == _KEPT_TASKS:
                del self._tasks[next(iter(self._tasks))]
            get = point.settings.get
            self._tasks[point.task_key] = Task(
                read_queries(point.text), self._stream_of(point), get("slack"),
                get("late", "error"), get("max_match_mb", MAX_MATCH_MB),
            )  # fmt: skip
        return self._tasks[point.task_key]

    def _engine(self, point: Point) -> str | type[Engine]:
        name, digest = point.settings["engine"], point.inputs.get("engine")
        if name in SEQUENTIAL or digest is None:
            return name
        if (key := name + digest) not in self._engines:
            if file := engine_file(name):
                path = self._unpack(point, "engine", file)
                self._engines[key] = load_engine(f"{path}{name.removeprefix(file)}")
            elif installed_digest(engine := load_engine(name)) == digest:
                self._engines[key] = engine
            else:
                raise OtherCode(f"A worker has another version of engine '{name}' than the driver.")
        return self._engines[key]

    def _unpack(self, point: Point, key: str, path: str) -> Path:
        folder = self._scratch / point.inputs[key]
        if not folder.exists():
            write_files(point.files[key], folder)
        return folder / Path(path).name


def _steady_time(
    point: Point, task: Task, engine: str | type[Engine], options: Row, whole: Result
) -> float:
    """What each event after the warm-up adds to a run of the warm-up alone."""
    events, settings = task.events, point.settings
    warm_up = settings["warm_up_events"]
    if warm_up >= len(events):
        raise CepsimError(f"warm_up_events is {warm_up:,}, and there are {len(events):,} events.")
    first = events.without(events.arrivals()[warm_up:])
    if events.arrival_order is None:  # or it would pass a K-slack buffer
        first = replace(first, arrival_order=None)
    start = Task(read_queries(point.text), first, settings.get("slack"), "drop", task.max_match_mb)
    alike = options | {"quantum": whole.metrics["quantum"]}
    alone = start.run(engine, settings["cores"], settings["seed"], alike)
    return (whole.metrics["duration_s"] - alone.metrics["duration_s"]) / (len(events) - warm_up)


def failure(error: Exception) -> Row:
    if isinstance(error, Unsupported):
        return {"status": "unsupported", "error": str(error)}
    if isinstance(error, MemoryError):
        return {"status": "failed", "error": "Out of memory."}
    message = str(error) if isinstance(error, CepsimError) else describe_crash(error)
    return {"status": "failed", "error": message}


def result_digest(result: Result) -> str:
    """Equal for results with the same matches, in the same order, with the same values."""
    digest = hashlib.sha256()
    for query, table in result.tables.items():
        digest.update(repr((query, len(table), table.column_names, table.schema.types)).encode())
        for column in table.columns:
            _feed(digest, column.combine_chunks())
    return digest.hexdigest()


def _feed(digest: Any, column: pa.Array) -> None:
    """Arrow's own buffers will not do, since what lies under a null is arbitrary."""
    if column.null_count:
        digest.update(pc.indices_nonzero(column.is_null()).to_numpy().tobytes())
        column = column.drop_null()
    digest.update(len(column).to_bytes(8))
    if len(column) == 0:
        return
    if pa.types.is_large_list(column.type):
        _feed(digest, column.value_lengths())
        _feed(digest, column.flatten())
    elif column.type in (pa.string(), pa.large_string()):
        coded = column.dictionary_encode()
        digest.update(repr(coded.dictionary.to_pylist()).encode())
        _feed(digest, coded.indices)
    else:
        digest.update(column.to_numpy(zero_copy_only=False).tobytes())
