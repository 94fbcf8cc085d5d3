"""Time every feature, output format, interface and engine, on a small and a large stream.

python -m experiments.features [--part PART] [--only TEXT] [--events N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet

import cepsim
from cepsim.events.table import EventTable
from cepsim.sim.registry import engine_names
from experiments import shop
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS

_SMALL = 1000
_PATIENCE_S = 5  # a case that would take longer is timed on a tenth of the events, and says so
_SPEC_EVENTS = 10_000


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float
    outcome: Any


class Bench(NamedTuple):
    targets: Targets
    folder: Path
    large: int  # events
    only: list[str]

    def chosen(self, cases: dict[str, Any]) -> list[tuple[str, Any]]:
        return [case for case in cases.items() if any(text in case[0] for text in self.only)]


def _timing(work: Callable[[], Any]) -> Timing:
    started = time.process_time()
    wall_s, outcome = timed(work)
    return Timing(wall_s, time.process_time() - started, outcome)


def _best(work: Callable[[], Any]) -> Timing:
    """Of up to five runs, within about a second."""
    runs: list[Timing] = []
    while len(runs) < 5 and sum(run.wall_s for run in runs) < 0.7:
        runs.append(_timing(work))
    return min(runs, key=lambda run: run.wall_s)


@cache
def _events(count: int, history: bool = False) -> EventTable:
    return cepsim.read_events(shop.stream(count, history=history))


def _matching(query: str, events: EventTable, **options: Any) -> Timing:
    return _best(lambda: len(cepsim.run(query, events, **options)))


def _compile(query: str, events: EventTable, **options: Any) -> None:
    cepsim.run(query, events, **options)
    cepsim.run(query, events, slice_events=99)  # the kernels for long streams and long windows


def _scaled(
    query: str, most: int, patience_s: float = _PATIENCE_S, **options: Any
) -> tuple[float, str]:
    """Seconds for each event of the largest stream that it takes in good time, and all figures."""
    history, count = "history" in query, max(most // 100, _SMALL)
    _compile(query, _events(_SMALL, history), **options)
    small, large = (_matching(query, _events(n, history), **options) for n in (_SMALL, count))
    while count < most and 10 * (large.cpu_s - small.cpu_s) < 2 * patience_s:
        count *= 10
        large = _matching(query, _events(count, history), **options)
    return large.wall_s / count, (
        f"{small.wall_s * 1e3:.1f} ms for {_SMALL:,}; {large.wall_s / count * 1e9:,.0f} ns an "
        f"event ({large.cpu_s / count * 1e9:,.0f} of CPU) for {count:,}, {large.outcome:,} matches"
    )


def features(bench: Bench) -> None:
    workload = WORKLOADS["keyed-any"]
    events = cepsim.read_events(workload.stream(scale=bench.large / workload.events))
    cepsim.run(workload.query, events)
    base = _matching(workload.query, events)
    base_s = base.wall_s / len(events)
    print(f"       keyed-any: {base_s * 1e9:.0f} ns ({base.cpu_s / len(events) * 1e9:.0f} of CPU)")
    for name, query in bench.chosen(shop.FEATURES):
        each_s, figure = _scaled(query, bench.large)
        bench.targets.report(
            name, f"{each_s / base_s:.1f}x keyed-any; {figure}", each_s <= 10 * base_s
        )


def growth(bench: Bench) -> None:
    """CPU time, because long windows leave fewer slices to share among threads."""
    count = bench.large // 10
    events = _events(count)

    def report(what: str, most: float, timings: Iterable[Timing]) -> None:
        few, many = timings
        ratio = many.cpu_s / few.cpu_s
        figure = f"{few.cpu_s / count * 1e9:,.0f} to {many.cpu_s / count * 1e9:,.0f} ns an event"
        bench.targets.report(what, f"{figure}, {ratio:.1f}x", ratio <= most)

    for name, query in bench.chosen(shop.LENGTHENED | {"SUM of a run": shop.LONG_RUNS}):
        _compile(query.format(1), _events(_SMALL))
        timings = (_matching(query.format(size), events) for size in (1000, 30_000))
        report(f"{name}, 30 times the window", 3, timings)
    for name, query in bench.chosen(
        {"keys": "PATTERN SEQ(Cart a, Pay b) PARTITION BY user WITHIN 999"}
    ):
        streams = (cepsim.read_events(shop.stream(count, users)) for users in (1000, 10**6))
        report(f"1,000 times the {name}", 3, (_matching(query, each) for each in streams))
    for name, rules in bench.chosen({"rules": shop.many_rules}):
        report(f"30 times the {name}", 36, (_matching(rules(n), events) for n in (30, 900)))


def _least_s(work: Callable[[], Any]) -> float:
    """Of five runs, since a virtual machine can take seconds to hand out memory at first."""
    return min(timed(work)[0] for _ in range(5))


def _command(*arguments: str | Path) -> float:
    command = [sys.executable, "-m", "cepsim", "run", *map(str, arguments)]
    quiet = subprocess.DEVNULL
    return _least_s(lambda: subprocess.run(command, check=True, stdout=quiet, stderr=quiet))


@cache
def _file(folder: Path, count: int) -> Path:
    pyarrow.parquet.write_table(shop.stream(count), path := folder / f"{count}.parquet")
    return path


def _uses(folder: Path) -> dict[str, Callable[[cepsim.Result], Any]]:
    files = {
        suffix: partial(cepsim.Result.write, path=folder / f"matches{suffix}")
        for suffix in (".parquet", ".csv", ".jsonl")
    }
    return {"to_arrow": cepsim.Result.to_arrow, "to_records": cepsim.Result.to_records, **files}


def _using(use: Callable[[cepsim.Result], Any], query: str, events: EventTable) -> Timing:
    """A result keeps its tables, so each use gets a new one. The outcome is its size."""
    results = [cepsim.run(query, events) for _ in range(2)]
    timings = (_timing(partial(use, each))._replace(outcome=len(each)) for each in results)
    return min(timings)


def outputs(bench: Bench) -> None:
    queries = {"ids": shop.SEQUENCE, "values": shop.RETURNING, "lists": shop.RUN}
    queries["a match for each event"] = shop.EVERY_PAIR
    for kind, query in bench.chosen(queries):
        for name, use in _uses(bench.folder).items():
            few, many = (_using(use, query, _events(n)) for n in (_SMALL, bench.large))
            rate, cpu_ns = many.outcome / many.wall_s, many.cpu_s / many.outcome * 1e9
            figure = f"{few.wall_s * 1e3:.1f} ms for {_SMALL:,}; {rate / 1e6:.2f} M matches/s"
            figure += f" ({cpu_ns:,.0f} ns of CPU each)"
            bench.targets.report(f"{name}, {kind}", figure, name != ".jsonl" or rate >= 1e6)
        small, large = _file(bench.folder, _SMALL), _file(bench.folder, bench.large)
        api_s = _least_s(partial(cepsim.run, query, large))
        to_file = "-o", bench.folder / "matches.parquet"
        start_s = _command(query, small, *to_file)
        ratio = (_command(query, large, *to_file) - start_s) / api_s
        figure = f"{start_s:.2f} s for {_SMALL:,}; beyond that {ratio:.2f}x the API's {api_s:.2f} s"
        bench.targets.report(f"command line, Parquet to Parquet, {kind}", figure, ratio <= 2)


def engines(bench: Bench) -> None:
    """Wall clock, on 16 simulated cores."""
    most = dict.fromkeys(engine_names(), bench.large) | {"spec": _SPEC_EVENTS}
    for name, count in bench.chosen(most):
        _, figure = _scaled(shop.SEQUENCE, count, 20, engine=name, cores=16)
        print(f"       {name}: {figure}", flush=True)


def spark(bench: Bench) -> None:
    from cepsim.spark.session import spark_session

    files = [_file(bench.folder, count) for count in (_SMALL, _SMALL, bench.large)]
    with spark_session() as session:
        run = partial(cepsim.spark.run, shop.SEQUENCE, spark=session)
        _, small_s, large_s = (
            timed(partial(run, file, bench.folder / "spark.parquet"))[0] for file in files
        )
    print(f"       Spark, once warm: {small_s:.1f} s for {_SMALL:,}; {large_s:.1f} s")


def main() -> None:
    parts = {part.__name__: part for part in (features, growth, outputs, engines, spark)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts)
    parser.add_argument("--only", action="append", help="the cases whose names hold this text")
    parser.add_argument("--events", type=int, default=10_000_000, help="of the large stream")
    given, targets = parser.parse_args(), Targets()
    warnings.simplefilter("ignore", cepsim.CepsimWarning)  # a small stream lacks the rarest type
    with tempfile.TemporaryDirectory() as folder:
        for name in given.part or parts:
            parts[name](Bench(targets, Path(folder), given.events, given.only or [""]))
    targets.finish()


if __name__ == "__main__":
    main()
