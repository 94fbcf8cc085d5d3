"""Spread a verification campaign over Spark, by seed."""

import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cepsim.errors import CepsimError
from cepsim.properties import verifier
from cepsim.properties.campaign import Report
from cepsim.properties.case import Counterexample
from cepsim.properties.trust import remember
from cepsim.sim.engine import Engine
from cepsim.sim.registry import load_engine
from cepsim.spark.code import Files, engine_file, with_imports, write_files
from cepsim.spark.fanout import Fanout, SparkFanout
from cepsim.spark.session import spark_session

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SHARE_CASES, _EXHAUSTIVE_SHARE_CASES = 500, 10  # enough to outweigh starting a process
_MOST_SHARES = 4096
_SUMMED = ("cases", "with_matches", "disordered", "set_aside", "schedules", "incomplete")


@dataclass
class SpreadReport(Report):
    """All shares' counts together. `counterexample` is the first of `counterexamples`."""

    counterexamples: list[Counterexample] = field(default_factory=list, repr=False)
    shares: int = 0
    failed_shares: int = 0


def verify(
    engine: str | type[Engine] | None = None,
    *,
    spark: "SparkSession | str | None" = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> SpreadReport:
    """`cepsim.verify`, in shares that each have a seed of their own and shrink what they find."""
    with spark_session(spark) as session, SparkFanout(session) as fanout:
        return spread(fanout, engine, options, progress)


def spread(
    fanout: Fanout,
    engine: str | type[Engine] | None,
    options: dict[str, Any],
    progress: Callable[[float], None] | None = None,
) -> SpreadReport:
    name, local = verifier.locate(engine)
    if local:
        raise CepsimError(f"Workers cannot import {name}. Define it at the top level of a file.")
    files: Files = {}
    if name and (file := engine_file(name)):
        load_engine(name)  # so that an error names the user's own file
        files = with_imports(Path(file))
    budgets, reports, started = _budgets(options, fanout.slots), {}, time.monotonic()
    lists = {key: list(options[key]) for key in ("features", "without") if options.get(key)}
    fanout.submit(partial(_share, name, files, options | lists), budgets, then=lambda: None)
    while fanout.unanswered:
        if answered := fanout.take():
            budget, report = answered
            if isinstance(report, CepsimError):
                raise report
            reports[budget["seed"]] = report
        if progress:
            by_time = (time.monotonic() - started) / (options.get("seconds") or math.inf)
            progress(min(max(len(reports) / len(budgets), by_time), 0.99))
    merged = _merged([reports[budget["seed"]] for budget in budgets], name if files else None)
    merged.search_s = time.monotonic() - started
    remember(merged.subject)
    return merged


def _budgets(options: dict[str, Any], slots: int) -> list[dict[str, Any]]:
    """With a number of cases alone, the shares are the same on any cluster."""
    examples, seconds = options.get("examples"), options.get("seconds")
    is_exhaustive = options.get("exhaustive") is not None
    if any(limit is not None and not limit > 0 for limit in (examples, seconds)):
        raise CepsimError("The budget in examples or seconds must be above zero.")
    if seconds is None:
        default = verifier.EXHAUSTIVE_EXAMPLES if is_exhaustive else verifier.DEFAULT_EXAMPLES
        examples = examples or default
        size = _EXHAUSTIVE_SHARE_CASES if is_exhaustive else _SHARE_CASES
        count = min(math.ceil(examples / size), _MOST_SHARES)
    else:
        count = min(slots, examples or slots)
    return [
        {
            "seed": options.get("seed", 0) + (number << 32),  # no share of another campaign's
            "examples": examples and (examples + count - 1 - number) // count,
        }
        for number in range(count)
    ]


def _share(
    engine: str | None, files: Files, options: dict[str, Any], budget: dict[str, Any]
) -> Report | CepsimError:
    """Bad input is an answer, or else Spark would try it again and again."""
    from hypothesis.configuration import set_hypothesis_home_dir

    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(Path(scratch, ".hypothesis"))
        if engine and files:
            write_files(files, Path(scratch))
            engine = str(Path(scratch, Path(engine).name))
        try:
            return verifier.verify(engine, **options | budget)
        except CepsimError as error:
            return type(error)(str(error).replace(f"{scratch}/", ""))


def _merged(reports: list[Report], own_name: str | None) -> SpreadReport:
    subject = reports[0].subject
    if own_name:  # the workers knew it by the place of their copy
        subject = subject.model_copy(update={"engine": own_name})
    probes: Counter[str] = Counter()
    for report in reports:
        probes.update(report.probes)
    found = [
        report.counterexample.model_copy(update={"subject": subject})
        for report in reports
        if report.counterexample
    ]
    distinct = _distinct(found)
    return SpreadReport(
        subject, dict(probes), **{name: sum(getattr(r, name) for r in reports) for name in _SUMMED},
        counterexample=distinct[0] if distinct else None, counterexamples=distinct,
        shares=len(reports), failed_shares=len(found),
    )  # fmt: skip


def _distinct(found: list[Counterexample]) -> list[Counterexample]:
    """Smallest first. Those that differ only in values, settings or schedule count as one."""
    kept: dict[tuple[Any, ...], Counterexample] = {}
    for each in sorted(found, key=lambda each: (len(each.case.events), len(each.case.query))):
        types = (event.get("type") for event in each.case.events)
        kept.setdefault((each.finding.broke, each.case.query, *types), each)
    return list(kept.values())
