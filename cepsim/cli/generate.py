"""`cepsim generate`."""

import inspect
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from cepsim.cli import common
from cepsim.cli.about import print_options


def generate(
    kind: Annotated[
        str | None, typer.Argument(metavar="[KIND]", help="Leave it out to list the kinds.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="A .csv or .parquet file. Default: print CSV."),
    ] = None,
    events: Annotated[int | None, typer.Option(help="How many events to make.")] = None,
    seed: Annotated[int, typer.Option(help="Fixes the stream.")] = 0,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="An option of the kind.")
    ] = None,
) -> None:
    """Make a synthetic stream."""
    from cepsim.events import generate as streams
    from cepsim.options import check_names
    from cepsim.results.files import check_destination, replacing, write_table

    known = streams.scenarios()
    if kind is None:
        for name, scenario in known.items():
            summary = (inspect.getdoc(scenario) or "").partition("\n")[0]
            print(f"{name} ({scenario.default_events:,} events): {summary}")
            print_options(scenario)
        return
    destination = output and check_destination(output, (".csv", ".parquet"))
    options = common.engine_options(settings, None, None)
    if kind in known:  # before `--set seed=1` can collide with an argument
        check_names(options, known[kind].model_fields)
    table = streams.generate(kind, events, seed, **options)
    if destination:
        with replacing(destination) as file:
            write_table(table, file, destination.suffix)
        common.note(f"Wrote {len(table):,} events to {output}.")
    else:
        with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as out:
            write_table(table, out, ".csv")
