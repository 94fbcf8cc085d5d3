"""`cepsim explain` and `cepsim engines`."""

import inspect
from collections.abc import Container
from typing import TYPE_CHECKING, Annotated

import typer

from cepsim.cli import common, figures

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
    from cepsim.refusals import refusals

    if events is None:
        queries = common.load_queries(query)
    else:
        columns = common.Columns(ts, type, id, arrival, time_unit)
        queries = tuple(common.load_task(query, events, columns).queries)
    for outline in queries:
        print(*lines_of(outline), sep="\n")
        refused = refusals([outline])
        able = ", ".join(name for name, why in refused.items() if not why)
        print(figures.wrapped(f"Engines: {able}", "  "))
        print(*(f"{line}\n" for line in figures.grouped(refused, "    ")), sep="")


def engines(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ENGINE]...", help="Show only these; file.py:Class works too."),
    ] = None,
) -> None:
    """List the engines, their options, and the modelled machine's settings."""
    from cepsim.refusals import SEQUENTIAL
    from cepsim.sim.engine import is_real
    from cepsim.sim.profile import DEFAULT_PROFILE, load_cost_profile
    from cepsim.sim.registry import REAL_ENGINES, engine_names, load_engine
    from cepsim.sim.settings import Costs, Settings

    names = names or [*SEQUENTIAL, *engine_names(), *REAL_ENGINES]
    classes = {name: load_engine(name) for name in names if name not in SEQUENTIAL}
    shown: set[str] = set()
    for name in names:
        if engine := classes.get(name):
            print(f"{name}{'' if is_real(engine) else ' (simulated)'}: {summary_of(engine)}")
            own_costs = _option_lines(engine.Costs, but=Costs.model_fields)
            _print_once(_option_lines(engine.Options) | own_costs, shown)
        else:
            print(f"{name}: {SEQUENTIAL[name]}")
        if name == "reference":
            print(_option_line("threads=all", "real threads to use"))
            print(_option_line("slice_events=auto", "events in each slice"))
        print()
    if not all(map(is_real, classes.values())):
        print("The modelled machine, for every simulated engine:")
        print_options(Settings)
        hardware = load_cost_profile(DEFAULT_PROFILE).name
        print(f"\nIts costs, in nanoseconds on a core (measured on {hardware}):")
        print_options(Costs)
        print()
    print("Change any of these with --set NAME=VALUE.")


def _print_once(lines: dict[str, str], shown: set[str]) -> None:
    """Related engines share options, which are only named the second time."""
    again = [name for name, line in lines.items() if line in shown]
    if again:
        print(figures.wrapped(f"as above: {', '.join(again)}", "    "))
    for line in lines.values():
        if line not in shown:
            print(line)
    shown.update(lines.values())


def summary_of(described: type) -> str:
    return (inspect.getdoc(described) or "").partition("\n")[0]


def print_options(model: type["Options"], unset: str = "auto") -> None:
    for line in _option_lines(model, unset=unset).values():
        print(line)


def _option_lines(
    model: type["Options"], but: Container[str] = (), unset: str = "auto"
) -> dict[str, str]:
    lines = {}
    for name, field in model.model_fields.items():
        default = unset if field.default is None else field.default
        default = str(default).lower() if isinstance(default, bool) else default
        setting = f"{name} (required)" if field.is_required() else f"{name}={default}"
        if name not in but:
            lines[name] = _option_line(setting.removesuffix("="), field.description or "")
    return lines


def _option_line(setting: str, description: str) -> str:
    return f"    {setting:<27} {description}".rstrip()
