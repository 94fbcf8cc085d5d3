"""`cepsim sweep` and `cepsim rerun`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter
from cepsim.errors import CepsimError

if TYPE_CHECKING:
    from cepsim.spark.sweep.run import Progress, Swept

_LISTED_TROUBLES = 5


def sweep(
    experiment: Annotated[str, typer.Argument(metavar="EXPERIMENT.toml", help="What to run.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="For the results and the report."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the points.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Run failed and timed-out points again.")
    ] = False,
    size: Annotated[
        str | None, typer.Option(metavar="NAME", help="Apply the experiment's [size.NAME].")
    ] = None,
    spark: common.Spark = None,
    no_spark: Annotated[
        bool, typer.Option("--no-spark", help="Run one point at a time, without Spark or Java.")
    ] = False,
) -> None:
    """Run every point of an experiment on Spark, check each, and write a table and a report."""
    from cepsim.spark.sweep import run

    if no_spark and spark is not None:
        raise CepsimError("Give only one of --spark and --no-spark.")
    if dry_run:
        _list(run.sweep_points(experiment, output, size=size).to_pylist())
        return
    if output is None:
        raise CepsimError("Name a folder for the results with -o DIR, or add --dry-run.")
    with Reporter("planning") as reporter:

        def show(progress: "Progress") -> None:
            reporter.stage(_progress_line(progress))

        swept = run.sweep(
            experiment, output, spark=False if no_spark else spark or None, size=size, retry=retry,
            progress=show,
        )  # fmt: skip
    _summarise(swept)
    if not swept.ok:
        raise typer.Exit(2 if swept.counts.keys() == {"unsupported"} else 1)


def _progress_line(progress: "Progress") -> str:
    done, total, seconds_left = progress
    if done == total:
        return "writing the report"
    if seconds_left is None:
        return f"{done:,} of {total:,} points done"
    left = f"{seconds_left:.0f} s" if seconds_left < 100 else f"{seconds_left / 60:,.0f} min"
    return f"{done:,} of {total:,} points done, about {left} left"


def _counts(statuses: Counter[str]) -> str:
    listed = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    return f"{figures.counted(statuses.total(), 'point')}: {listed}."


def _list(rows: list[dict[str, Any]]) -> None:
    from cepsim.report.series import shown, varying

    names = ["point", *dict.fromkeys(["engine", *varying(rows)]), "status"]
    cells = [["" if row[name] is None else shown(row[name], 40) for name in names] for row in rows]
    figures.print_table(names, cells, left=names)
    print(f"\n{_counts(Counter(row['status'] for row in rows))}")


def _summarise(swept: "Swept") -> None:
    from cepsim.report.rows import TROUBLE, is_setting
    from cepsim.report.series import described, grouped, varying
    from cepsim.spark.sweep.store import SUPERSEDED

    names = [n for n in swept.table.column_names if is_setting(n)] + ["point", "status", "error"]
    rows = [
        {name: cell for name, cell in row.items() if cell is not None}
        for row in swept.table.select(names).to_pylist()
    ]
    folder, telling = shlex.quote(str(swept.path.parent)), dict.fromkeys(["engine", *varying(rows)])
    print(_counts(Counter(swept.counts)), f"Ran {swept.ran:,} now.")
    troubles = grouped((row for row in rows if row["status"] in TROUBLE), ["status", "error"])
    for first, *alike in troubles[:_LISTED_TROUBLES]:
        more = f", and {len(alike):,} more" * bool(alike)
        print(f"\n{first['status'].upper()}: {described(first, telling)}{more}")
        print(f"  {first['error']}\n  Run it alone with: cepsim rerun {folder} {first['point']}")
    if len(troubles) > _LISTED_TROUBLES:
        print(f"\nThe table has {len(troubles) - _LISTED_TROUBLES:,} more errors.")
    print()
    if swept.counts.keys() & {"failed", "timeout"}:
        print("To try failed and timed-out points again, add --retry.")
    if swept.superseded:
        kept = figures.counted(swept.superseded, "row")
        path = swept.path.with_name(SUPERSEDED)
        print(f"Kept apart in {path}: {kept} of other settings, inputs or code.")
    print(f"Table:  {swept.path}\nReport: {swept.report}")


def rerun(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")],
    point: Annotated[str, typer.Argument(help="A row's `point`, or the start of it.")],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="A .jsonl, .csv or .parquet file for the matches."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="A .png, .svg or .pdf file for the engine's picture.")
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run the code that the row names.")
    ] = False,
) -> None:
    """Run one row of a sweep again, alone. Exits with 1 unless it equals the reference."""
    from cepsim.report.rows import is_measured, setting_names
    from cepsim.report.series import described, shown
    from cepsim.results.files import SUFFIXES
    from cepsim.results.pictures import PICTURES
    from cepsim.spark.sweep import rerun as one
    from cepsim.spark.sweep.store import RESULTS, SUPERSEDED

    tables = [str(folder), str(folder / RESULTS), str(folder / SUPERSEDED)]
    common.check_outputs([(output, SUFFIXES), (plot, PICTURES)], tables)
    with Reporter("reading") as reporter:
        again = one.rerun(folder, point, trust=trust, progress=reporter.stage("running"))
    stored, row = again.stored, again.row
    print(figures.wrapped(f"{stored['point']}: {described(stored, setting_names([stored]))}", ""))
    print(f"{row['status']}: {row.get('error') or figures.counted(row['matches'], 'match')}")
    for name in again.changed:
        print(f"  {name} is {shown(row.get(name))}, and was {shown(stored[name])}.")
    if not again.changed:
        print("Its status and measures are as stored.")
    elif is_measured(row):
        print("Its costs are measured on real threads, and vary from run to run.")
    if again.result is not None and output:
        again.result.write(output)
    if again.result is not None and plot:
        again.result.plot(plot)
    raise typer.Exit({"equal": 0, "unsupported": 2}.get(row["status"], 1))
