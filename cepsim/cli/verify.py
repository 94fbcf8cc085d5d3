"""`cepsim verify` and `cepsim replay`."""

import hashlib
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cepsim.cli import common, figures
from cepsim.cli.progress import Reporter
from cepsim.errors import CepsimError, Unsupported

if TYPE_CHECKING:
    from cepsim.properties.campaign import Report
    from cepsim.properties.case import Counterexample
    from cepsim.properties.verifier import Replay

_FAULT_SECONDS = 60
_TOLD_COUNTEREXAMPLES = 3  # the others are only saved


def verify(
    engine: Annotated[
        list[str] | None,
        typer.Option(help="An engine's name, or file.py:Class; may be repeated. Default: all."),
    ] = None,
    command: Annotated[
        str | None, typer.Option(metavar="CMD", help="An outside program: 'prog {query} {events}'.")
    ] = None,
    query: Annotated[
        str | None, typer.Option(metavar="FILE", help="Use this query instead of generated ones.")
    ] = None,
    examples: Annotated[
        int | None, typer.Option(metavar="N", help="Stop after N cases. Default: 1000.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Stop after S seconds.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the cases.")] = 0,
    features: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Use only these; `list` shows them all.")
    ] = None,
    without: Annotated[str, typer.Option(metavar="A,B,...", help="Leave these features out.")] = "",
    disorder: common.Disorder = None,
    exhaustive: Annotated[
        int | None,
        typer.Option(
            metavar="P", help="Run tiny cases under every schedule with up to P preemptions."
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="S", help="A longer run counts as a hang.")
    ] = 10,
    ignore_order: Annotated[
        bool, typer.Option("--ignore-order", help="Let CMD's matches come in any order.")
    ] = False,
    faults: Annotated[
        bool, typer.Option("--faults", help="Check that every planted fault is caught.")
    ] = False,
    fault: Annotated[
        str | None, typer.Option(metavar="NAME", help="Verify an engine with this planted fault.")
    ] = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where counterexamples go.")
    ] = Path("counterexamples"),
    spark: common.Spark = None,
) -> None:
    """Search for a query, stream and schedule on which an engine departs from the spec."""
    from hypothesis.configuration import set_hypothesis_home_dir

    from cepsim.cache_folder import cache_folder
    from cepsim.properties.features import DESCRIPTIONS

    if features == "list":
        print(*(f"{name:<13}{words}" for name, words in DESCRIPTIONS.items()), sep="\n")
        return
    set_hypothesis_home_dir(cache_folder() / "hypothesis")
    if query:
        common.load_queries(query)  # so that an error names the file
    options: dict[str, Any] = {
        "query": query and common.query_text(query)[0], "examples": examples, "seconds": seconds,
        "seed": seed, "features": None if features is None else features.split(","),
        "without": without.split(","), "exhaustive": exhaustive, "timeout_s": timeout,
        "ignore_order": ignore_order, "disorder": disorder,
    }  # fmt: skip
    if sum(map(bool, (engine or faults, command is not None, fault))) > 1:
        raise CepsimError("Give only one of --engine or --faults, --command and --fault.")
    if output.exists() and not output.is_dir():
        raise CepsimError(f"{output} is a file. -o takes a folder for counterexamples.")
    with ExitStack() as started:
        if spark is not None:
            from cepsim.spark.session import spark_session

            options["spark"] = started.enter_context(spark_session(spark or None))
        if faults:
            is_fine = _catch_faults(engine, options)
        elif command is not None or fault:
            is_fine = _verify_one(options | {"command": command, "fault": fault}, output)
        else:
            is_fine = _verify_engines(engine, options, output)
    raise typer.Exit(0 if is_fine else 1)


def _search(**options: Any) -> tuple["Report", list["Counterexample"]]:
    if "spark" in options:
        from cepsim.spark import campaign

        spread = campaign.verify(**options)
        return spread, spread.counterexamples
    from cepsim.properties import verifier

    report = verifier.verify(**options)
    return report, [report.counterexample] if report.counterexample else []


def _verify_engines(named: list[str] | None, options: dict[str, Any], folder: Path) -> bool:
    from cepsim.query.read import read_queries
    from cepsim.refusals import refusals
    from cepsim.sim.registry import engine_names

    refused = refusals(read_queries(options["query"])) if options["query"] and not named else {}
    verdicts = {}
    for name in named or ["reference"] * (options["exhaustive"] is None) + engine_names():
        try:
            if not refused.get(name):
                verdicts[name] = _verify_one(options | {"engine": name}, folder)
        except Unsupported as error:
            if named:
                raise
            refused[name] = figures.not_here(name, str(error))
    if any(refused.values()):
        print("Skipped:", *figures.grouped(refused), sep="\n")
    if not verdicts:
        raise CepsimError("Nothing was verified: no simulated engine runs these queries.")
    failed = [name for name, is_fine in verdicts.items() if not is_fine]
    if len(verdicts) > 1:
        outcome = f"FAILED: {', '.join(failed)}" if failed else "None failed"
        print(f"\nVerified {len(verdicts)} engines. {outcome}.")
    return not failed


def _verify_one(options: dict[str, Any], folder: Path) -> bool:
    from cepsim.properties import verifier
    from cepsim.properties.narrate import summary

    with Reporter("verifying") as reporter:
        advance = reporter.stage("verifying")

        def progress(share: float) -> None:
            advance(share)
            if share == 1:
                reporter.stage("shrinking a failure")

        report, found = _search(**options, progress=progress)
        replays = [verifier.replay(each) for each in found[:_TOLD_COUNTEREXAMPLES]]
    print(*summary(report), sep="\n", flush=True)
    if len(found) > 1:
        print(f"  {len(found)} distinct counterexamples, smallest first.")
    for replayed in replays:
        _tell(replayed, folder)
    for each in found[len(replays) :]:
        each.save(path := folder / _file_name(each))
        print(f"Also: cepsim replay {path}")
    return not found


def _tell(replayed: "Replay", folder: Path) -> None:
    print(f"\n{replayed.describe()}\n")
    if not replayed.fails:
        print("It passed when run again, so something outside the case and the seed affects it.")
    folder.mkdir(parents=True, exist_ok=True)
    replayed.counterexample.save(path := folder / _file_name(replayed.counterexample))
    print(f"Run it again with: cepsim replay {path}")
    if replayed.draw(picture := path.with_suffix(".png")):
        print(f"Timeline: {picture}")


def _file_name(found: "Counterexample") -> str:
    """Named after its content, so that it never overwrites a different one."""
    subject = found.subject
    name = subject.fault or (subject.engine or "command").rpartition(":")[2]
    digest = hashlib.sha256(found.model_dump_json().encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9-]+', '-', name)}-{digest}.json"


def _catch_faults(engines: list[str] | None, options: dict[str, Any]) -> bool:
    from cepsim.properties.faults import FAULTS

    chosen = {
        name: fault for name, fault in FAULTS.items() if not engines or fault.engine in engines
    }
    if not chosen:
        raise CepsimError(f"No fault is planted in {', '.join(engines or ())}.")
    if options["examples"] is None and options["seconds"] is None:
        options = options | {"seconds": _FAULT_SECONDS}
    width, caught = max(len("fault"), *map(len, chosen)), 0
    engine_width = max(len("engine"), *(len(fault.engine) for fault in chosen.values()))
    headers = f"{'fault':<{width}}  {'engine':<{engine_width}}  verdict  cases  seconds  events"
    print(f"{headers}  found as", flush=True)
    for name, fault in sorted(chosen.items(), key=lambda item: item[1].engine):
        with Reporter(name):
            report, _ = _search(fault=name, **options)
        found = report.counterexample
        row = (
            f"{name:<{width}}  {fault.engine:<{engine_width}}  {'caught' if found else 'MISSED'}  "
        )
        row += f"{report.cases:>6,}  {report.search_s:>7.1f}"
        if found:
            caught += 1
            row += f"  {len(found.case.events):>6}  {found.finding.broke}"
            row += ", under some schedules only" * bool(found.passing_schedule)
            is_aimed = fault.query and options["query"] is None and options["features"] is None
            row += ", on the fault's own query" * bool(is_aimed)
        print(row, flush=True)
    print(f"\nCaught {caught} of {len(chosen)}.")
    return caught == len(chosen)


def replay(
    file: Annotated[Path, typer.Argument(help="A counterexample saved by `cepsim verify`.")],
    engine: Annotated[str | None, typer.Option(help="Run it on this engine instead.")] = None,
    timeline: Annotated[Path | None, typer.Option(help="A .png file for the timeline.")] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run the command or code that the file names.")
    ] = False,
) -> None:
    """Run a counterexample again. Exits with 1 if it still fails."""
    from cepsim.properties import verifier
    from cepsim.results.files import check_destination

    picture = timeline and check_destination(timeline, (".png",))
    with Reporter("replaying"):
        replayed = verifier.replay(file, engine, trust=trust)
    name = replayed.counterexample.subject.name
    print(
        f"{name} still fails.\n\n{replayed.describe()}"
        if replayed.fails
        else f"{name} now passes this case."
    )
    if picture and not replayed.draw(picture):
        common.note("There is no timeline, since no simulated run was recorded.")
    raise typer.Exit(int(replayed.fails))
