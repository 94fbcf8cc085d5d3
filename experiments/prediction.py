"""Simulated run time against that of real threads, on workloads that calibration does not use."""

import argparse
import statistics
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

import cepsim
from experiments.targets import Targets
from experiments.workloads import WORKLOADS

ENGINES, WORKERS = ("round-robin", "hypersonic"), (1, 2)


def _uniform(query: str, types: str, keys: int) -> tuple[str, dict[str, Any]]:
    return query, {"kind": "uniform", "types": types, "keys": keys}


BENCHMARKS = {
    name: _uniform(each.query, each.types, each.keys)
    for name, each in WORKLOADS.items()
    if name != "q1-consume"  # neither engine runs it
}
FURTHER = {
    "set": _uniform("PATTERN SEQ(A a, SET(B b, C c)) WHERE c.x > a.x + 500 WITHIN 24", "ABCDE", 1),
    "or": _uniform(
        "PATTERN SEQ(A a, OR(B b, C c), D d) PARTITION BY key WHERE d.x > a.x WITHIN 1500",
        "ABCDEF", 300,
    ),
    "count-window": _uniform(
        "PATTERN SEQ(A a, B b, C c) WHERE a.key = b.key AND b.key = c.key AND c.x < b.x - 300 "
        "WITHIN 400 EVENTS", "ABC", 50,
    ),
    "quotes": (
        "PATTERN SEQ(Quote a, Quote b) PARTITION BY symbol "
        "WHERE a.close > a.open AND b.close < a.open WITHIN 4 EVENTS",
        {"kind": "quotes"},
    ),
    "repeat": _uniform(
        "PATTERN SEQ(A a, B{1,3} b, C c) PARTITION BY key WHERE b.x < a.x AND c.x > 600 WITHIN 900",
        "ABCD", 150,
    ),
    "trailing-not": _uniform(
        "PATTERN SEQ(A a, C c, !B b) PARTITION BY key WHERE b.x < c.x WITHIN 20000", "ABCDE", 4000
    ),
    "band": _uniform(
        "PATTERN SEQ(A a, B b, C c) WHERE b.x > a.x AND b.x < a.x + 100 AND c.x < b.x - 500 "
        "WITHIN 90", "ABCDEF", 1,
    ),
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", help="by default, this host is calibrated first")
    parser.add_argument("--events", type=int, default=1_500_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=["benchmarks", "further"])
    given = parser.parse_args()
    chosen = {"benchmarks": BENCHMARKS, "further": FURTHER}.get(given.only, BENCHMARKS | FURTHER)
    with tempfile.TemporaryDirectory() as folder:
        profile = given.profile or Path(folder, "host.toml")
        if not given.profile:
            cepsim.calibrate(profile)
        errors = _errors(chosen, str(profile), given.events, given.repeats)
    targets = Targets()
    median, worst = statistics.median(errors), max(errors)
    targets.report(
        f"median error of {len(errors)} runs, within 15%", f"{median:.0%}", median <= 0.15
    )
    targets.report("worst error, within 30%", f"{worst:.0%}", worst <= 0.3)
    targets.finish()


def _errors(
    workloads: dict[str, tuple[str, dict[str, Any]]], profile: str, events: int, repeats: int
) -> list[float]:
    streams = {
        name: cepsim.read_events(cepsim.generate(events=events, seed=3, **stream))
        for name, (_, stream) in workloads.items()
    }

    def seconds(name: str, engine: str, workers: int, machine: str, check: bool) -> float:
        query, options = workloads[name][0], {"machine": machine, "profile": profile}
        result = cepsim.run(query, streams[name], engine, workers, **options)  # type: ignore[arg-type]
        if check and (wrong := cepsim.first_difference(cepsim.run(query, streams[name]), result)):
            raise SystemExit(f"{engine} differs on {name}. {wrong.describe()}")
        return result.metrics["duration_s"]

    real = defaultdict(list)
    for repeat, name, engine, workers in product(range(repeats), workloads, ENGINES, WORKERS):
        try:
            real[name, engine, workers].append(
                seconds(name, engine, workers, "threads", not repeat)
            )
        except cepsim.Unsupported:
            del real[name, engine, workers]
    print("workload      engine       workers  measured ms (slowest)  simulated  error  bare model")
    errors = []
    for (name, engine, workers), times in real.items():
        simulated = seconds(name, engine, workers, "threads-model", False)
        errors.append(abs(error := simulated / min(times) - 1))
        bare = cepsim.run(
            workloads[name][0], streams[name], engine, workers, host_cores=2, profile=profile
        ).metrics["duration_s"]
        print(
            f"{name:<13} {engine:<12} {workers:>7}  {1e3 * min(times):>11.0f} "
            f"{f'({1e3 * max(times):.0f})':>9}  {1e3 * simulated:>9.0f}  {error:>+5.0%}  "
            f"{1e3 * bare:>10.0f}"
        )
    return errors


if __name__ == "__main__":
    main()
