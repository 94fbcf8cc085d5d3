"""`cepsim explain` and `cepsim engines`."""

import inspect
from collections.abc import Container
from typing import TYPE_CHECKING, Annotated

import typer

from cepsim.cli import common

if TYPE_CHECKING:
    from cepsim.sim.settings import Options


def explain(
    query: common.Query,
    events: Annotated[
        str | None, typer.Argument(metavar="[EVENTS]", help="Also check the query against these.")
    ] = None,
    ts: common.Ts = None,
    type: common.Type = None,
    id: common.Id = None,
    arrival: common.Arrival = None,
    time_unit: common.TimeUnit = None,
) -> None:
    """Show how a query is read: its windows, each step's conditions, and who can run it."""
    from cepsim.query.explain import explain as lines_of
    from cepsim.task import MAX_MATCH_MB, refusals

    if events is None:
        queries = common.load_queries(query)
    else:
        columns = common.Columns(ts, type, id, arrival, time_unit)
        queries = tuple(
            common.load_task(query, events, columns, None, "error", MAX_MATCH_MB).queries
        )
    for outline in queries:
        print(*lines_of(outline), sep="\n")
        refused = refusals([outline])
        print(f"  Engines: {', '.join(name for name, why in refused.items() if not why)}")
        print(*(f"    {name} {why}\n" for name, why in refused.items() if why), sep="")


def engines() -> None:
    """List the engines, their options, and the modelled machine's settings."""
    from cepsim.sim.registry import engine_names, load_engine
    from cepsim.sim.settings import Costs, Settings
    from cepsim.task import SEQUENTIAL

    for name, summary in SEQUENTIAL.items():
        print(f"{name}: {summary}")
    print(f"    {'threads=all':<26}real threads to use")
    print(f"    {'slice_events=auto':<26}events in each slice")
    for name in engine_names():
        engine = load_engine(name)
        print(f"{name} (simulated): {(inspect.getdoc(engine) or '').partition(chr(10))[0]}")
        print_options(engine.Options)
        print_options(engine.Costs, but=Costs.model_fields)
    print("\nThe modelled machine, for every simulated engine:")
    print_options(Settings)
    print("\nIts costs, in nanoseconds on a core (assumed, not measured):")
    print_options(Costs)
    print("\nChange any of these with --set NAME=VALUE.")


def print_options(model: type["Options"], but: Container[str] = ()) -> None:
    for name, field in model.model_fields.items():
        if name in but:
            continue
        default = {None: "auto"}.get(field.default, field.default)
        default = str(default).lower() if isinstance(default, bool) else default
        print(f"    {f'{name}={default}':<26}{field.description or ''}")
