"""`cepsim generate`."""

from pathlib import Path
from typing import Annotated

import typer

from cepsim.cli import common
from cepsim.cli.about import print_options, summary_of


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
    disorder: common.Disorder = None,
    time_unit: common.TimeUnit = None,
) -> None:
    """Make a synthetic stream."""
    from cepsim.events import generate as streams
    from cepsim.options import check_names
    from cepsim.results.files import check_destination, replacing, write_table

    if kind is None:
        _list_kinds_and_models()
        return
    destination = output and check_destination(output, (".csv", ".parquet"))
    options = common.engine_options(settings)
    # Before `--set seed=1` can collide with an argument.
    check_names(options, streams.scenario_named(kind).model_fields)
    table = streams.generate(kind, events, seed, disorder=disorder, time_unit=time_unit, **options)
    if destination:
        with replacing(destination) as file:
            write_table(table, file, destination.suffix)
        common.note(f"Wrote {len(table):,} events to {output}.")
    else:
        from cepsim.results.files import standard_output

        with standard_output() as out:
            write_table(table, out, ".csv")


def _list_kinds_and_models() -> None:
    from cepsim.events.arrival_models import MODELS
    from cepsim.events.generate import scenarios

    print("Kinds of stream. Change an option with --set NAME=VALUE.\n")
    for name, scenario in scenarios().items():
        print(f"{name} ({scenario.default_events:,} events): {summary_of(scenario)}")
        print_options(scenario)
    print("\nDisorder models, for --disorder MODEL:NAME=VALUE,NAME=VALUE.\n")
    for name, model in MODELS.items():
        print(f"{name}: {summary_of(model)}")
        print_options(model, unset="")
