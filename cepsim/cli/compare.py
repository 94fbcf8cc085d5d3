"""`cepsim compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter
from cepsim.errors import CepsimError

if TYPE_CHECKING:
    from cepsim.api import Comparison

_HEADERS = (
    "engine", "cores", "verdict", "matches", "events/s", "speed-up", "latency p50", "p99", "max",
    "sent", "peak state", "busiest core",
)  # fmt: skip
_LEFT = ("engine", "verdict", "busiest core")


def compare(
    query: common.Query,
    events: common.Events,
    engine: Annotated[
        list[str] | None,
        typer.Option(help="An engine's name, or file.py:Class; may be repeated. Default: all."),
    ] = None,
    cores: Annotated[str, typer.Option(metavar="N,N,...", help="Worker counts to try.")] = "1,4,16",
    slack: common.Slack = None,
    late: common.Late = "error",
    disorder: common.Disorder = None,
    seed: common.Seed = 0,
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
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with figures.")
    ] = None,
) -> None:
    """Run engines on a modelled machine, check each against the reference, and show its costs."""
    from cepsim.api import comparisons
    from cepsim.refusals import able_engines
    from cepsim.report.page import PAGES, write_report
    from cepsim.report.rows import rows_of

    counts = cores.replace(",", " ").split()
    if not counts or not all(count.isdecimal() for count in counts):
        raise CepsimError(f"--cores takes whole numbers, as in 1,4,16, not '{cores}'.")
    options = common.engine_options(settings, pace, speedup, profile)
    common.check_outputs([(report, PAGES)], [query, events])
    given = {"query": query, "stream": events, "disorder": disorder, "slack": slack, "late": late}
    given |= {"seed": str(seed)} | {f"options.{name}": value for name, value in options.items()}
    rows, notes, verdicts, refused, reported = [], [], set(), {}, []
    baselines: dict[str, float] = {}
    with Reporter("reading") as reporter:
        columns = common.Columns(ts, type, id, arrival, time_unit)
        task = common.load_task(query, events, columns, slack, late, max_match_mb, disorder, seed)
        for each in comparisons(
            task, engine, list(map(int, counts)), seed, options, reporter.stage
        ):
            verdicts.add(each.verdict)
            reported += rows_of([each], given)
            if engine or each.verdict != "unsupported":
                rows.append(_row(each, baselines))
            if each.verdict == "unsupported":
                refused[each.engine] = each.refusal or figures.not_here(each.engine, each.reason)
            elif each.difference or each.reason:
                notes.append(_trouble(each))
    print(f"{len(task.events):,} events; queries: {', '.join(plan.name for plan in task.plans)}\n")
    figures.print_table(_HEADERS, rows, _LEFT)
    if baselines:
        is_paced = options.get("pace") == "trace"
        at_pace = "at their arrival times" if is_paced else "at full speed"
        how = "measured on real threads" if options.get("machine") == "threads" else "simulated"
        notes.insert(0, f"All costs are {how}, with events fed {at_pace}.")
        if not is_paced and (task.slack or task.events.arrival_order is not None):
            notes.insert(1, "To see the wait for late events in latency, add --pace trace.")
    if refused:
        notes += ["Left out as unsupported:", *figures.grouped(refused)]
    if refused and engine:
        notes.append(f"These engines can: {', '.join(able_engines(task.queries))}.")
    print("", *notes, sep="\n")
    if report:
        with Reporter("writing the report"):
            write_report(reported, report, ", ".join(plan.name for plan in task.plans))
        print(f"Report: {report}")
    if {"differs", "failed"} & verdicts:
        raise typer.Exit(1)
    if refused and (engine or "equal" not in verdicts):
        raise typer.Exit(2)


def _trouble(each: "Comparison") -> str:
    where = f"{each.engine} on {figures.counted(each.cores, 'core')}" if each.cores else each.engine
    if each.difference:
        return f"{where} differs. {each.difference.describe()}"
    return f"{where} failed. {each.reason}"


def _row(each: "Comparison", baselines: dict[str, float]) -> list[str]:
    """Speed-up is against the engine's first row, which `baselines` remembers."""
    verdict = each.verdict.upper() if each.verdict in ("differs", "failed") else each.verdict
    row = [each.engine, str(each.cores or ""), "" if verdict == "reference" else verdict]
    if each.result is None:
        return row
    row.append(f"{len(each.result):,}")
    metrics = each.result.metrics
    if "throughput_eps" not in metrics:
        return row
    throughput = metrics["throughput_eps"]
    baseline = baselines.setdefault(each.engine, throughput)
    return [
        *row,
        figures.amount(throughput),
        f"{throughput / baseline:.1f}x" if baseline and metrics["pace"] == "fast" else "-",
        *figures.latencies(metrics, len(each.result)),
        f"{metrics['events_sent']:,}",
        figures.amount(metrics["peak_state_bytes"], "B"),
        figures.busiest(metrics),
    ]
