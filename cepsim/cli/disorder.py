"""`cepsim disorder`."""

import os
import re
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter
from cepsim.errors import CepsimError

if TYPE_CHECKING:
    from cepsim.disorder_profile import DisorderProfile, SlackRow

_QUERY_TEXT = re.compile(
    r"\s*(PATTERN|EVENT|QUERY|DEFINE)\s.*(\(|WITHIN)", re.IGNORECASE | re.DOTALL
)
_STREAM_HEADERS = ("K", "dropped", "share", "buffer", "event wait p50", "p99")
_QUERY_HEADERS = ("matches", "true lost", "false gained", "match wait p50", "p99")


def disorder(
    events: common.Events,
    query: Annotated[
        str | None,
        typer.Argument(metavar="[QUERY]", help="Also show what each K does to these matches."),
    ] = None,
    slack: Annotated[
        list[str] | None,
        typer.Option(metavar="K,K,...", help="The slacks to try. Default: round values."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A .csv or .parquet file for the table.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="A .png, .svg or .pdf file.")] = None,
    disorder: common.Disorder = None,
    seed: Annotated[int, typer.Option(help="Fixes a disorder model's draws.")] = 0,
    ts: common.Ts = None,
    type: common.Type = None,
    id: common.Id = None,
    arrival: common.Arrival = None,
    time_unit: common.TimeUnit = None,
    max_match_mb: common.MaxMatchMb = 1024,
) -> None:
    """Show how late a stream's events are, and what each choice of K would lose and add."""
    from cepsim.disorder_profile import TABLES, profile_of
    from cepsim.results.pictures import PICTURES

    if events.endswith(".cep") or (_QUERY_TEXT.match(events) and not os.path.exists(events)):
        raise CepsimError("Here the events come first: cepsim disorder EVENTS [QUERY].")
    common.check_outputs([(output, TABLES), (plot, PICTURES)], [events, query])
    slacks = slack and [each for given in slack for each in given.split(",") if each.strip()]
    with Reporter("reading") as reporter:
        columns = common.Columns(ts, type, id, arrival, time_unit)
        task = common.load_task(
            query, events, columns, max_match_mb=max_match_mb, disorder=disorder, seed=seed
        )
        profile = profile_of(task, slacks if slack else None, reporter.stage("trying slacks"))
    _print_lateness(profile)
    for name, rows in groupby(profile.rows, lambda row: row.query):
        print()
        if name is not None:
            print(f"Query {name} has {figures.counted(profile.true_matches[name], 'true match')}.")
        headers = _STREAM_HEADERS + _QUERY_HEADERS * (name is not None)
        figures.print_table(headers, [_cells(profile, row) for row in rows])
    print(
        "\nBuffer: the most events that a K-slack buffer holds. Wait: the latency that it adds"
        f"{'' if profile.in_seconds else ', in what ts counts'}."
    )
    if output:
        profile.write(output)
    if plot:
        profile.plot(plot)


def _duration(profile: "DisorderProfile", value: float | None) -> str:
    if value is None:
        return "-"
    if profile.in_seconds and value:
        return figures.seconds(value)
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _print_lateness(profile: "DisorderProfile") -> None:
    share = figures.share(profile.out_of_order, profile.events)
    print(f"{profile.out_of_order:,} of {profile.events:,} events ({share}) arrive out of order.")
    if profile.lateness:
        levels = (f"{name} {_duration(profile, x)}" for name, x in profile.lateness.items())
        print(f"Their lateness: {', '.join(levels)}.")
    print(f"The smallest K that loses nothing is {profile.lossless_slack}.")


def _cells(profile: "DisorderProfile", row: "SlackRow") -> list[str]:
    cells = [
        row.slack, f"{row.dropped:,}", figures.share(row.dropped, profile.events),
        f"{row.buffer_peak:,}",
        _duration(profile, row.event_wait_median), _duration(profile, row.event_wait_p99),
    ]  # fmt: skip
    if row.query is not None:
        cells += [f"{count:,}" for count in (row.matches, row.lost, row.gained)]
        cells += [_duration(profile, x) for x in (row.match_wait_median, row.match_wait_p99)]
    return cells
