"""Time and memory from tiny inputs to 24 million events. All figures are measured.

python -m experiments.scale
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

import cepsim
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS

_LARGE = 24_000_000
# A child's peak starts from its parent's size, so a small process in between does the measuring.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def _command(*arguments: str | Path) -> list[str]:
    return [sys.executable, "-m", "cepsim", *map(str, arguments)]


def _best_seconds(name: str, scale: float) -> float:
    query, events = WORKLOADS[name].query, cepsim.read_events(WORKLOADS[name].stream(scale=scale))
    return min(timed(lambda: len(cepsim.run(query, events)))[0] for _ in range(5))


def _growth(targets: Targets) -> None:
    for name in WORKLOADS:
        ratio = _best_seconds(name, 10) / _best_seconds(name, 1)
        targets.report(f"{name}, ten times the events", f"{ratio:.1f}x the time", ratio <= 12)


def _memory(targets: Targets, folder: Path) -> None:
    for name in ("keyed-any", "negation", "r5-each", "q1-consume"):
        workload, events = WORKLOADS[name], folder / "large.parquet"
        pyarrow.parquet.write_table(workload.stream(scale=_LARGE / workload.events), events)
        command = _command("run", workload.query, events, "-o", folder / "matches.parquet")
        measured = [sys.executable, "-c", _MEASURE, *command]
        seconds, run = timed(lambda: subprocess.run(measured, check=True, capture_output=True))  # noqa: B023
        gigabytes = int(run.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e9
        figure = f"{gigabytes:.2f} GB at the peak, {seconds:.1f} s from file to file"
        targets.report(f"{name}, 24 million events", figure, gigabytes < 4)


def _start_up(targets: Targets, folder: Path) -> None:
    events = folder / "small.csv"
    pyarrow.csv.write_csv(WORKLOADS["keyed-any"].stream(scale=0.0005), events)
    for engine in ("reference", "round-robin"):
        runs = []
        for size in range(6):
            query = (
                f"PATTERN SEQ(A a, B{{{size + 1}}} b) WHERE b.x > a.x + {size} WITHIN {9 + size}"
            )
            command = _command("run", query, events, "--engine", engine)
            runs.append(timed(lambda: subprocess.run(command, check=True, capture_output=True)))  # noqa: B023
        slowest = max(seconds for seconds, _ in runs[1:])
        compiled = any(b"Compiling" in run.stderr for _, run in runs[1:])
        figure = f"at most {slowest:.2f} s, and {'some' if compiled else 'no'} compiling"
        targets.report(
            f"{engine}, five new queries on 1,000 events", figure, slowest < 1.5 and not compiled
        )


def main() -> None:
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        _start_up(targets, Path(folder))
        _memory(targets, Path(folder))
    _growth(targets)
    targets.finish()


if __name__ == "__main__":
    main()
