"""`cepsim run --spark`."""

import time
from pathlib import Path
from typing import Any, NamedTuple

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter
from cepsim.errors import CepsimError
from cepsim.options import check_names
from cepsim.results.files import replacing
from cepsim.spark.pipeline import output
from cepsim.spark.pipeline.api import on_files
from cepsim.spark.pipeline.stages import Job, Pipeline
from cepsim.spark.session import spark_session

__all__ = ["Files", "Job", "check_fit", "run"]


class Files(NamedTuple):
    matches: Path | None
    metrics: Path | None
    late_ids: Path | None

    @property
    def is_parquet(self) -> bool:
        return self.matches is not None and self.matches.suffix.lower() == ".parquet"


def check_fit(engine: str, disorder: str | None, options: dict[str, Any]) -> None:
    if engine != "reference":
        raise CepsimError(
            "--spark runs the reference. To run simulated engines on Spark, use cepsim sweep."
        )
    if disorder is not None:
        raise CepsimError(
            "--spark takes the events as they arrived. Make a disordered file with "
            "cepsim generate --disorder."
        )
    check_names(options, ["piece_events"])


def run(job: Job, events: str, master: str, files: Files) -> None:
    if files.matches and files.is_parquet:
        output.check_folder(files.matches)
    with Reporter("starting Spark") as reporter, spark_session(master) as spark:
        started = time.perf_counter()
        pipeline = on_files(job, events, spark, reporter.stage)
        if late := pipeline.on_time:
            common.note_late(late.first_ids, late.count)
        count = _write(pipeline, files)
        wall_s = time.perf_counter() - started
        if files.late_ids:
            parts = late.late_ids() if late else ()
            common.write_ids(files.late_ids, (id for ids in parts for id in ids.tolist()))
    if files.metrics:
        common.write_metrics(files.metrics, pipeline.metrics | {"wall_s": wall_s})
    if count is not None:
        common.note(f"{figures.counted(count, 'match')} in {pipeline.metrics['events']:,} events.")


def _write(pipeline: Pipeline, files: Files) -> int | None:
    """How many matches there are; None if standard output was closed early."""
    found = pipeline.results, pipeline.empties
    if files.matches is None:
        from cepsim.results.files import standard_output

        with standard_output() as out:
            return output.write_text(*found, out, ".jsonl")
        return None
    if files.is_parquet:
        return output.write_parquet(*found, output.check_folder(files.matches))
    with replacing(files.matches.expanduser()) as file:
        return output.write_text(*found, file, files.matches.suffix)
