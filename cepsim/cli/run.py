"""`cepsim run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter
from cepsim.errors import CepsimError

if TYPE_CHECKING:
    from cepsim.results.result import Result


def run(
    query: common.Query,
    events: common.Events,
    engine: Annotated[str, typer.Option(help="An engine's name, or file.py:Class.")] = "reference",
    cores: Annotated[int, typer.Option(help="Workers of a simulated engine.")] = 1,
    slack: common.Slack = None,
    late: common.Late = "error",
    disorder: common.Disorder = None,
    seed: common.Seed = 0,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="A .jsonl, .csv or .parquet file for the matches."),
    ] = None,
    metrics: Annotated[Path | None, typer.Option(help="A .json file for the metrics.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf file for the engine's picture.")
    ] = None,
    late_ids: Annotated[
        Path | None, typer.Option(help="A .txt file for the late events' ids.")
    ] = None,
    ts: common.Ts = None,
    type: common.Type = None,
    id: common.Id = None,
    arrival: common.Arrival = None,
    time_unit: common.TimeUnit = None,
    pace: common.Pace = None,
    speedup: common.Speedup = None,
    profile: common.Profile = None,
    settings: common.Set = None,
    max_match_mb: common.MaxMatchMb = 1024,
    spark: common.Spark = None,
) -> None:
    """Find the matches of a query, and print them as JSON lines."""
    from cepsim.results.files import SUFFIXES, standard_output
    from cepsim.results.jsonl import json_lines
    from cepsim.results.pictures import PICTURES

    outputs = (output, SUFFIXES), (metrics, (".json",)), (late_ids, (".txt",)), (plot, PICTURES)
    common.check_outputs(outputs, [query, events])
    if plot:
        _check_has_picture(engine)
    options = common.engine_options(settings, pace, speedup, profile)
    columns = common.Columns(ts, type, id, arrival, time_unit)
    if spark is not None:
        from cepsim.cli import run_on_spark

        run_on_spark.check_fit(engine, disorder, options)
        job = run_on_spark.Job(
            *common.query_text(query), slack, late.lower(), vars(columns),
            max_match_mb=max_match_mb, **options,
        )  # fmt: skip
        run_on_spark.run(job, events, spark, run_on_spark.Files(output, metrics, late_ids))
        return
    with Reporter("reading") as reporter:
        task = common.load_task(query, events, columns, slack, late, max_match_mb, disorder, seed)
        result = task.run(engine, cores, seed, options, reporter.stage(engine))
        if output:
            reporter.stage("writing")
            result.write(output)
    if not output:
        with standard_output() as out:
            out.writelines(json_lines(result.tables))
    if metrics:
        common.write_metrics(metrics, result.metrics)
    if late_ids:
        common.write_ids(late_ids, result.late_ids)
    common.note(_summary(result))
    if plot:
        result.plot(plot)


def _check_has_picture(name: str) -> None:
    from cepsim.refusals import SEQUENTIAL
    from cepsim.sim.engine import Engine
    from cepsim.sim.registry import load_engine

    if name in SEQUENTIAL:
        raise CepsimError(
            "Only a simulated engine has a picture of its run. Pick one with --engine."
        )
    if load_engine(name).draw_run is Engine.draw_run:
        raise CepsimError(f"{name} has no picture of its run. Leave out --plot.")


def _summary(result: "Result") -> str:
    metrics = result.metrics
    summary = f"{figures.counted(len(result), 'match')} in {metrics['events']:,} events."
    if "throughput_eps" in metrics:
        median, _, most = figures.latencies(metrics, len(result))
        summary += (
            f" {'Simulated' if metrics['simulated'] else 'Measured on real threads'}: "
            f"{figures.amount(metrics['throughput_eps'])} events/s, latency {median} "
            f"(median) and {most} (max), {metrics['events_sent']:,} events sent."
        )
        summary += _bound_kept(metrics["engine"])
    return summary


def _bound_kept(own: dict[str, Any]) -> str:
    """For an engine that was given a latency bound."""
    keys = ("operational_latency_max_s", "latency_bound_s", "violations", "traffic_saved")
    if any(own.get(key) is None for key in keys):
        return ""
    peak, bound, violations, saved = (own[key] for key in keys)
    return (
        f" Operational latency peaked at {figures.seconds(peak)}, with "
        f"{figures.counted(violations, 'event')} over the bound of {figures.seconds(bound)}. "
        f"Traffic saved against round robin: {saved:.0%}."
    )
