"""Arguments and options that several commands share."""

import json
import os
import re
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cepsim.cli import figures
from cepsim.errors import CepsimError
from cepsim.query.limits import MAX_CHARACTERS

if TYPE_CHECKING:
    from cepsim.events.table import EventTable
    from cepsim.query.outline import Outline
    from cepsim.task import Task

Query = Annotated[str, typer.Argument(help="A query file, or the query's text.", metavar="QUERY")]
Events = Annotated[
    str,
    typer.Argument(help="CSV, TSV, JSON or Parquet; - is standard input.", metavar="EVENTS"),
]


def _text(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


Ts = Annotated[str | None, _text("--ts", "COLUMN", "The column of event times.")]
Type = Annotated[str | None, _text("--type", "COLUMN", "The column of event types.")]
Id = Annotated[str | None, _text("--id", "COLUMN", "The column of unique ids; '' for none.")]
Arrival = Annotated[
    str | None, _text("--arrival", "COLUMN", "The column of arrival times; '' for none.")
]
TimeUnit = Annotated[
    str | None, _text("--time-unit", "UNIT", "What a numeric ts counts: ms, s, ...")
]
Slack = Annotated[
    str | None, _text("--slack", "K", "How far behind an event may arrive: 5, 120min.")
]
Late = Annotated[str, typer.Option(metavar="error|drop", help="What to do with a late event.")]
Disorder = Annotated[
    str | None,
    _text(
        "--disorder",
        "MODEL",
        "How events arrive, as in uniform:share=0.3,max=5s; `cepsim generate` lists the models.",
    ),
]
Seed = Annotated[int, typer.Option(help="Fixes the machine's schedule and a model's disorder.")]
Pace = Annotated[
    str | None,
    _text("--pace", "fast|trace", "Feed events at full speed (default) or at their arrival times."),
]
Speedup = Annotated[float | None, _text("--speedup", "X", "Play the trace this much faster.")]
Profile = Annotated[
    str | None, _text("--profile", "FILE.toml", "The costs, as `cepsim calibrate` measured them.")
]
Set = Annotated[
    list[str] | None,
    _text(
        "--set",
        "NAME=VALUE",
        "An option of the engine or the machine; `cepsim engines` lists them.",
    ),
]
Spark = Annotated[
    str | None,
    _text(
        "--spark", "[MASTER]", "Run on Spark: embedded, or on a master such as spark://HOST:7077."
    ),
]
MaxMatchMb = Annotated[float, typer.Option(metavar="MB", help="Stop if matches need more memory.")]

_LISTED_LATE_IDS = 20
_MASTER = re.compile(r"yarn|local((-cluster)?\[.*)?|\w+://.*|[\w.-]+:\d+")


def with_spark_values(arguments: list[str]) -> list[str]:
    """Typer has no option with an optional value, so a bare `--spark` is given an empty one."""
    return [
        "--spark=" if argument == "--spark" and not _MASTER.fullmatch(following) else argument
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False)
    ]


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def query_text(argument: str) -> tuple[str, str]:
    """The text of QUERY, and what messages call it."""
    is_text = len(argument.split()) > 1 and not argument.endswith(".cep")
    if is_text and not os.path.exists(argument):
        return argument, "query"
    try:
        with open(argument, encoding="utf-8-sig") as file:
            return file.read(MAX_CHARACTERS + 1), argument  # it may be the events, by mistake
    except OSError as error:
        raise CepsimError(f"Cannot read the query file {argument}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CepsimError(
            f"The query file {argument} is not UTF-8 text. Save it as UTF-8."
        ) from None


def load_queries(argument: str) -> "tuple[Outline, ...]":
    from cepsim.query.read import read_queries

    return read_queries(*query_text(argument))


@dataclass(frozen=True)
class Columns:
    ts: str | None
    type: str | None
    id: str | None
    arrival: str | None
    time_unit: str | None


def load_task(
    query: str | None,
    events: str,
    columns: Columns,
    slack: str | None = None,
    late: str = "error",
    max_match_mb: float = 1024,
    disorder: str | None = None,
    seed: int = 0,
) -> "Task":
    queries = () if query is None else load_queries(query)
    from cepsim.task import Task, read_for

    arrived = read_for(queries, events, disorder, seed, **vars(columns))
    if disorder is not None:
        note(describe_disorder(arrived))
    task = Task(queries, arrived, slack, late.lower(), max_match_mb)
    task.warn_of_doubts()
    note_late(task.late_ids, len(task.late_ids))
    return task


def note_late(first_ids: list[int], count: int) -> None:
    if count:
        listed = ", ".join(map(str, first_ids[:_LISTED_LATE_IDS]))
        more = ", ... (`run --late-ids FILE` lists all)" * (count > _LISTED_LATE_IDS)
        note(f"Dropped {count:,} late events, with ids {listed}{more}")


def describe_disorder(events: "EventTable") -> str:
    from cepsim.events.slack import lateness

    behind = lateness(events)
    most = events.time.show_duration(int(behind.max(initial=0)))
    share = figures.share(int((behind > 0).sum()), len(events))
    return f"Under the disorder model, {share} of the events are out of order, by up to {most}."


def check_outputs(
    outputs: Iterable[tuple[Path | None, tuple[str, ...]]], inputs: Collection[str | None]
) -> None:
    """Before the work starts: each file has one of its suffixes, and is none of the inputs."""
    from cepsim.results.files import check_destination, check_spares

    for path, suffixes in outputs:
        if path:
            check_spares(check_destination(path, suffixes), inputs)


def write_metrics(path: Path, metrics: dict[str, Any]) -> None:
    from cepsim.report.rows import plain
    from cepsim.results.files import replacing

    with replacing(path.expanduser()) as file:
        file.write(json.dumps({"version": 1} | metrics, indent=2, default=plain).encode() + b"\n")


def write_ids(path: Path, ids: Iterable[int]) -> None:
    from cepsim.results.files import replacing

    with replacing(path.expanduser()) as file:
        file.writelines(b"%d\n" % id for id in ids)


def engine_options(
    settings: list[str] | None,
    pace: str | None = None,
    speedup: float | None = None,
    profile: str | None = None,
) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise CepsimError(f"--set takes NAME=VALUE, not '{setting}'.")
        options[name.strip().replace("-", "_")] = value.strip()
    if profile is not None:
        options["profile"] = profile
    if speedup is not None:
        options |= {"pace": "trace", "speedup": speedup}
    return options | ({"pace": pace.lower()} if pace else {})
