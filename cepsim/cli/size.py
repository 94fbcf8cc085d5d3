"""`cepsim size`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter

if TYPE_CHECKING:
    from cepsim.sizing import Sizing

_HEADERS = "instances", "peak", "violations", "events sent"
_SATURATED = 0.95


def size(
    query: common.Query,
    events: common.Events,
    bound: Annotated[
        str, typer.Option(metavar="TIME", help="On each event's operational latency: 500ms, 2s.")
    ],
    engine: Annotated[str, typer.Option(help="The scheduler's engine.")] = "round-robin",
    most: Annotated[int, typer.Option(help="The most instances to try.")] = 1024,
    every: Annotated[
        bool, typer.Option("--every", help="Try each number in turn, instead of bisecting.")
    ] = False,
    slack: common.Slack = None,
    late: common.Late = "error",
    disorder: common.Disorder = None,
    seed: common.Seed = 0,
    ts: common.Ts = None,
    type: common.Type = None,
    id: common.Id = None,
    arrival: common.Arrival = None,
    time_unit: common.TimeUnit = None,
    speedup: common.Speedup = None,
    profile: common.Profile = None,
    settings: common.Set = None,
    max_match_mb: common.MaxMatchMb = 1024,
) -> None:
    """Find the fewest instances that keep a latency bound on a trace; exit with 1 if none do."""
    from cepsim.sizing import Search, bound_seconds

    bound_s, options = bound_seconds(bound), common.engine_options(settings, None, speedup, profile)
    with Reporter("reading") as reporter:
        columns = common.Columns(ts, type, id, arrival, time_unit)
        task = common.load_task(query, events, columns, slack, late, max_match_mb, disorder, seed)

        def progress(count: int) -> Callable[[float], None]:
            return reporter.stage(figures.counted(count, "instance"))

        sizing = Search(task, bound_s, engine, seed, options, progress).run(most, every)
    rows = [
        [str(count), figures.seconds(peak_s), f"{violations:,}", f"{sent:,}"]
        for count, peak_s, violations, sent, _ in sizing.trials
    ]
    figures.print_table(_HEADERS, rows)
    print(f"\n{figures.wrapped(_verdict(sizing, engine), '')}")
    if sizing.instances is None:
        raise typer.Exit(1)


def _verdict(sizing: "Sizing", engine: str) -> str:
    bound, least = figures.seconds(sizing.bound_s), figures.seconds(sizing.least_peak_s)
    if sizing.is_impossible:
        return (
            f"No number of instances keeps a bound of {bound}. A window cannot be split, and with "
            f"an instance for each, the simulated peak is still {least}."
        )
    if sizing.instances is None:
        return (
            f"Up to {sizing.trials[-1].instances:,} instances, {engine} does not keep a bound of "
            f"{bound}. With an instance for each window, the simulated peak would be {least}."
        )
    count = figures.counted(sizing.instances, "instance")
    verdict = f"{engine} needs {count} to keep a bound of {bound} on this trace (simulated)."
    if any(t.splitter_share > _SATURATED for t in sizing.trials if t.instances == sizing.instances):
        verdict += " But the splitter cannot keep up, and the bound does not count the wait for it."
    return verdict
