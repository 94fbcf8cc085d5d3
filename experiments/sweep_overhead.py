"""What a sweep on Spark costs over a plain pool of two processes. Times are measured.

python -m experiments.sweep_overhead [POINTS]

Both run the same points and check each against the reference. To leave start-up aside, each first
runs a few points of other seeds in the same processes.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path

import cepsim
from cepsim.spark.session import spark_session
from experiments.targets import Targets, timed

QUERY = "PATTERN SEQ(A a, B b, C c) PARTITION BY key WHERE b.x > a.x AND c.x > b.x WITHIN 3000"
EVENTS, ENGINE, CORES = 100_000, "round-robin", [5, 6]
_WARM_UP_SEEDS = range(10**6, 10**6 + 4)


@cache
def _stream_and_reference() -> tuple[cepsim.EventTable, cepsim.Result]:
    events = cepsim.read_events(cepsim.generate("uniform", EVENTS))
    return events, cepsim.run(QUERY, events, threads=1)


def _point(seed: int, cores: int) -> tuple[float, float]:
    """Its simulated duration, and the seconds that it took."""
    started = time.perf_counter()
    events, expected = _stream_and_reference()
    result = cepsim.run(QUERY, events, ENGINE, cores, seed=seed)
    assert cepsim.first_difference(expected, result) is None
    return result.metrics["duration_s"], time.perf_counter() - started


def in_a_pool(seeds: range) -> tuple[float, list[tuple[float, float]]]:
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.starmap(_point, product(_WARM_UP_SEEDS, CORES), chunksize=1)
        return timed(lambda: pool.starmap(_point, product(seeds, CORES), chunksize=1))


def on_spark(seeds: range) -> tuple[float, list[float]]:
    generator = {"kind": "uniform", "events": EVENTS, "seed": 0}
    fixed = {"query": QUERY, "generator": generator, "engine": ENGINE}
    with spark_session("local[2]") as spark, tempfile.TemporaryDirectory() as folder:

        def sweep(chosen: range) -> list[float]:
            experiment = fixed | {"seed": chosen, "cores": CORES}
            swept = cepsim.sweep(experiment, Path(folder, str(chosen)), spark=spark, report=False)
            assert swept.ok
            rows = swept.table.sort_by([("seed", "ascending"), ("cores", "ascending")])
            return rows["duration_s"].to_pylist()

        sweep(_WARM_UP_SEEDS)
        return timed(lambda: sweep(seeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", type=int, nargs="?", default=1000)
    seeds = range(max(1, parser.parse_args().points // len(CORES)))
    pool_s, outcomes = in_a_pool(seeds)
    spark_s, durations = on_spark(seeds)
    each_s, targets = statistics.median(seconds for _, seconds in outcomes), Targets()
    is_same = durations == [duration for duration, _ in outcomes]
    targets.report("the same simulated durations", f"{len(durations):,} points", is_same)
    figure = (
        f"{spark_s:.1f} s against the pool's {pool_s:.1f} s, {spark_s / pool_s:.2f}x; "
        f"{(spark_s - pool_s) * 2 / len(outcomes) * 1e3:.0f} ms of a core more for each point"
    )
    what = f"a sweep of {len(outcomes):,} points of {each_s:.2f} s"
    targets.report(what, figure, spark_s <= 1.15 * pool_s)
    targets.finish()


if __name__ == "__main__":
    main()
