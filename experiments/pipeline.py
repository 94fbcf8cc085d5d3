"""The Spark pipeline: every conformance case, then its speed beside Flink CEP. All is measured.

python -m experiments.pipeline [conformance] [flights] [speed] [--millions N]
"""

import argparse
import json
import os
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

import cepsim
from cepsim.results.reading import ResultFile
from cepsim.spark.session import spark_session
from experiments.peers import flink
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS

_ROOT = Path(__file__).parent.parent
_JVM_GB, _ALL_GB = 2, 4


def conformance(targets: Targets, spark: Any, folder: Path) -> None:
    """Each case in three pieces or so."""
    files = sorted(_ROOT.glob("tests/conformance/*.jsonl"))
    files += _ROOT.parent.glob("shared/conformance/opencep.jsonl")

    def is_right(number: int, file: Path, case: dict[str, Any]) -> bool:
        events = file.with_name(case.get("events_file", file.name))
        if "events" in case:
            events = folder / f"{number}.jsonl"
            events.write_text("\n".join(map(json.dumps, case["events"])))
        size = len(cepsim.read_events(events)) // 3 + 1
        out = folder / f"{number}.parquet"
        cepsim.spark.run(
            case["query"], events, out, case.get("slack"), "drop", spark, piece_events=size
        )
        return cepsim.first_difference(case["matches"], ResultFile(str(out))) is None

    cases = [(file, json.loads(line)) for file in files for line in file.read_text().splitlines()]
    with ThreadPoolExecutor(4) as pool:  # to fill the waits between small jobs
        right = list(pool.map(is_right, range(len(cases)), *zip(*cases, strict=True)))
    wrong = [case["name"] for (_, case), is_it in zip(cases, right, strict=True) if not is_it]
    targets.report("conformance", f"{sum(right)} of {len(right)} {wrong or ''}", not wrong)


def flights(targets: Targets, spark: Any, folder: Path) -> None:
    examples = _ROOT / "cepsim/examples"
    year = _ROOT.parent / "shared/data/flights.parquet"
    table = pyarrow.parquet.read_table(
        year if year.exists() else examples / "flights-2013-07.parquet"
    )
    pyarrow.parquet.write_table(table, events := folder / "flights.parquet", len(table) // 5)
    for name in ("growing-delay", "delay-storm", "cancellations"):
        query, out = (examples / f"{name}.cep").read_text(), folder / "matches.parquet"
        for slack in (None, "120min"):
            cepsim.spark.run(query, events, out, slack, "drop", spark, piece_events=len(table) // 8)
            expected = cepsim.run(query, table, slack=slack, late="drop")
            is_equal = cepsim.first_difference(expected, ResultFile(str(out))) is None
            targets.report(f"{name}, slack {slack}", f"{len(expected):,} matches", is_equal)


def _write_stream(path: Path, millions: int) -> None:
    """`keyed-any`, a million events at a time."""
    workload = WORKLOADS["keyed-any"]._replace(events=10**6)
    with pyarrow.parquet.ParquetWriter(path, workload.stream(scale=1e-6).schema) as writer:
        for part in range(millions):
            table = workload.stream(seed=part)
            writer.write_table(
                table.set_column(0, "ts", pa.array(table["ts"].to_numpy() + part * 10**6))
            )


def _spark_bytes() -> int:
    """The memory of this process's descendants, with shared pages counted once."""
    family, total = [str(os.getpid())], 0
    for process in family:
        try:
            for thread in Path("/proc", process, "task").iterdir():
                family += (thread / "children").read_text().split()
            rollup = Path("/proc", process, "smaps_rollup").read_text()
            total += 1024 * int(rollup.split("Pss:")[1].split()[0]) * (process != family[0])
        except (OSError, IndexError):  # it has ended
            continue
    return total


def _with_peak(work: Any) -> tuple[float, Any, int]:
    peak, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(1):
            peak.append(_spark_bytes())

    threading.Thread(target=watch, daemon=True).start()
    seconds, outcome = timed(work)
    ended.set()
    return seconds, outcome, max(peak)


def speed(targets: Targets, spark: Any, folder: Path, millions: int) -> None:
    workload, out, seconds = WORKLOADS["keyed-any"], folder / "matches.parquet", {}
    for size in (1, millions // 10, millions):  # the first warms up
        _write_stream(events := folder / f"{size}.parquet", size)
        run = partial(cepsim.spark.run, workload.query, events, out, spark=spark)
        seconds[size], metrics, peak = _with_peak(run)
        print(f"       {size} M events: {seconds[size]:.1f} s, {peak / 1e9:.2f} GB, {metrics}")
    cepsim.run(workload.query, events, max_match_mb=8192).write(local := folder / "local.parquet")
    diff_s, difference = timed(
        lambda: cepsim.first_difference(ResultFile(str(local)), ResultFile(str(out)))
    )
    targets.report("equal to a local run", f"diff takes {diff_s:.1f} s", difference is None)
    targets.report("Spark's memory", f"{peak / 1e9:.2f} GB", peak <= _ALL_GB * 1e9)
    growth = seconds[millions] / seconds[millions // 10]
    targets.report("ten times the events", f"{growth:.1f}x the time", growth <= 12)
    stream = workload.stream()
    rate, flink_rate = (
        millions / seconds[millions],
        len(stream) / 1e6 / flink.run_flink("keyed-any", stream)[0],
    )
    figure = f"{rate:.2f} M/s, Flink {flink_rate:.3f} M/s, {rate / flink_rate:.1f}x"
    targets.report("against Flink", figure, rate >= 10 * flink_rate)


def main() -> None:
    warnings.simplefilter("ignore", cepsim.CepsimWarning)
    os.environ["SPARK_DRIVER_MEMORY"] = f"{_JVM_GB}g"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[[], "conformance", "flights", "speed"])
    parser.add_argument("--millions", type=int, default=100, help="of events, for speed")
    given = parser.parse_args()
    parts = {"conformance": conformance, "flights": flights}
    parts["speed"] = partial(speed, millions=given.millions)
    targets, started = Targets(), time.perf_counter()
    with spark_session("local[2]") as spark, tempfile.TemporaryDirectory() as folder:
        print(f"       Spark starts in {time.perf_counter() - started:.1f} s")
        for name in given.parts or parts:
            parts[name](targets, spark, Path(folder))
    targets.finish()


if __name__ == "__main__":
    main()
