"""`cepsim calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter


def calibrate(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.toml", help="Where the profile goes.")
    ],
    name: Annotated[
        str | None, typer.Option(help="What to call the hardware.", show_default=False)
    ] = None,
    events: Annotated[int, typer.Option(help="Events in each run on real threads.")] = 1_000_000,
    repeats: Annotated[int, typer.Option(help="Runs of each workload; the fastest counts.")] = 5,
) -> None:
    """Measure what each counted operation costs on this host, and write a profile."""
    from cepsim import calibration
    from cepsim.sim.profile import DEFAULT_PROFILE, load_cost_profile

    common.note("Measuring. Leave the host otherwise idle; the defaults take about two minutes.")
    with Reporter("calibrating") as reporter:
        profile = calibration.calibrate(
            output, name, events, repeats, reporter.stage("calibrating")
        )
    default = load_cost_profile(DEFAULT_PROFILE).costs
    rows = [[cost, f"{profile.costs[cost]:g}", f"{ns:g}"] for cost, ns in default.items()]
    print(f"{profile.name}\n")
    figures.print_table(("cost", "measured", "default"), rows, ("cost",))
    print(f"\nUse it with --profile {output}")
