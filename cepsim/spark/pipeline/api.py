"""`cepsim.spark.detect` and `cepsim.spark.run`."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from cepsim.errors import CepsimError
from cepsim.events.slack import Slack
from cepsim.options import check_names
from cepsim.results.files import check_spares
from cepsim.spark.failures import on_driver
from cepsim.spark.pipeline import chunks, output
from cepsim.spark.pipeline.parts import Parts
from cepsim.spark.pipeline.stages import Job, Pipeline
from cepsim.spark.session import spark_session
from cepsim.task import queries_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_COLUMNS = "ts", "type", "id", "arrival", "time_unit"
_SIZES = "piece_events", "max_match_mb"


def _job(query: str, slack: Slack | None, late: str, options: dict[str, Any]) -> Job:
    queries_of(query)
    check_names(options, _COLUMNS + _SIZES)
    columns = {name: options[name] for name in _COLUMNS if name in options}
    sizes = {name: options[name] for name in _SIZES if name in options}
    return Job(query, "query", slack, late, columns, **sizes)


def detect(
    dataframe: "DataFrame",
    query: str,
    slack: Slack | None = None,
    late: str = "error",
    **options: Any,
) -> "DataFrame":
    """The reference's matches, in order, with the columns of `Result.to_arrow`.

    Rows count in the order of the frame's partitions. `options` are `ts`, `type`, `id`, `arrival`
    and `time_unit`, as for `read_events`; `max_match_mb`, for each piece; and `piece_events`.
    """
    from pyspark.sql.classic.dataframe import DataFrame

    if not isinstance(dataframe, DataFrame):
        raise CepsimError(
            f"detect takes a Spark DataFrame and then a query, not a {type(dataframe).__name__}. "
            "Spark Connect is not supported."
        )
    job = _job(query, slack, late, options)
    with on_driver():
        pipeline = Pipeline(job, chunks.of_frame(dataframe, job.wanted()))
        return output.data_frame(dataframe.sparkSession, pipeline.results, pipeline.empties)


def on_files(
    job: Job, events: str, spark: "SparkSession", stage: Callable[[str], Any] = lambda _: None
) -> Pipeline:
    spread = partial(Parts.spread, spark.sparkContext)
    return Pipeline(job, chunks.of_files(spread, events, job.wanted(), job.piece_events), stage)


def run(
    query: str,
    events: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    slack: Slack | None = None,
    late: str = "error",
    spark: "SparkSession | str | None" = None,
    **options: Any,
) -> dict[str, Any]:
    """From a file or a folder of events to a `.parquet` folder of matches. Returns the metrics."""
    job, folder = _job(query, slack, late, options), output.check_folder(destination)
    check_spares(folder, [events])
    with spark_session(spark) as session:
        started = time.perf_counter()
        pipeline = on_files(job, os.fspath(events), session)
        count = output.write_parquet(pipeline.results, pipeline.empties, folder)
    return pipeline.metrics | {"matches": count, "wall_s": time.perf_counter() - started}
