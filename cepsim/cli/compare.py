"""`cepsim compare`."""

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
    seed: common.Seed = 0,
    ts: common.Ts = None,
    type: common.Type = None,
    id: common.Id = None,
    arrival: common.Arrival = None,
    time_unit: common.TimeUnit = None,
    pace: common.Pace = None,
    speedup: common.Speedup = None,
    settings: common.Set = None,
    max_match_mb: common.MaxMatchMb = 1024,
) -> None:
    """Run engines on a modelled machine, check each against the reference, and show its costs."""
    from cepsim.api import comparisons

    counts = cores.replace(",", " ").split()
    if not counts or not all(count.isdecimal() for count in counts):
        raise CepsimError(f"--cores takes whole numbers, as in 1,4,16, not '{cores}'.")
    options = common.engine_options(settings, pace, speedup)
    rows, notes, verdicts = [], [], []
    baselines: dict[str, float] = {}
    with Reporter("reading") as reporter:
        columns = common.Columns(ts, type, id, arrival, time_unit)
        task = common.load_task(query, events, columns, slack, late, max_match_mb)
        for each in comparisons(
            task, engine, list(map(int, counts)), seed, options, reporter.stage
        ):
            rows.append(_row(each, baselines))
            verdicts.append(each.verdict)
            where = f"{each.engine} on {each.cores} cores" if each.cores else each.engine
            if each.difference:
                notes.append(f"{where} differs. {each.difference.describe()}")
            elif each.reason:
                notes.append(f"{where} failed. {each.reason}" if each.cores else each.reason)
    print(f"{len(task.events):,} events; queries: {', '.join(plan.name for plan in task.plans)}\n")
    _print_table(rows)
    if baselines:
        at_pace = "at their arrival times" if options.get("pace") == "trace" else "at full speed"
        notes.insert(0, f"All costs are simulated, with events fed {at_pace}.")
    print("", *notes, sep="\n")
    if {"differs", "failed"} & set(verdicts):
        raise typer.Exit(1)
    if "unsupported" in verdicts and (engine or "equal" not in verdicts):
        raise typer.Exit(2)


def _row(each: "Comparison", baselines: dict[str, float]) -> list[str]:
    """Speed-up is against the engine's first row, which `baselines` remembers."""
    verdict = each.verdict.upper() if each.verdict in ("differs", "failed") else each.verdict
    row = [each.engine, str(each.cores or ""), "" if verdict == "reference" else verdict]
    if each.result is None:
        return row
    row.append(f"{len(each.result):,}")
    metrics = each.result.metrics
    if not metrics["simulated"]:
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


def _print_table(rows: list[list[str]]) -> None:
    """Padded by hand, since a table library cuts figures short to fit a narrow terminal."""
    used = max(map(len, rows))
    table = [list(_HEADERS[:used]), *(row + [""] * (used - len(row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = zip(row, widths, _HEADERS, strict=False)
        print("  ".join(c.ljust(w) if h in _LEFT else c.rjust(w) for c, w, h in cells).rstrip())
