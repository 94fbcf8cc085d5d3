"""CDP's placement, simulated, and the simulator's speed. Its paper's figures are in papers/.

python -m experiments.cdp [placement] [speed]
"""

from functools import partial
from typing import Any

import pyarrow as pa

import cepsim
from experiments.parts import run_parts
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS, r5

PAPER = {"key_index": False, "many_terminators": False}


def _checked(query: str, stream: pa.Table, engine: str, **options: Any) -> dict[str, Any]:
    result = cepsim.run(query, stream, engine, **options)
    assert cepsim.first_difference(cepsim.run(query, stream), result) is None
    return result.metrics


def placement(targets: Targets) -> None:
    small = (r5("last", 300, f"Small{index}") for index in range(4))
    query = ";".join([r5("last", 30_000, "Large"), *small])
    run = partial(_checked, query, cepsim.generate("uniform", 36_000, keys=50_000), cores=2)
    times = {
        "cdp": run("cdp", key_index=False)["duration_s"],
        "cdp-gpu": run("cdp-gpu", **PAPER)["duration_s"],
        "auto": run("cdp-gpu", placement="auto", **PAPER)["duration_s"],
    }
    figure = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
    targets.report("one large rule and four small", figure, times["auto"] == min(times.values()))


def speed(targets: Targets) -> None:
    for name in ("r5-last", "r5-each"):
        workload = WORKLOADS[name]
        events = cepsim.read_events(workload.stream())
        for engine in ("cdp", "cdp-gpu"):
            runs = [timed(partial(cepsim.run, workload.query, events, engine)) for _ in range(3)]
            rate, result = len(events) / min(seconds for seconds, _ in runs), runs[0][1]
            figure = (
                f"{rate / 1e6:.2f} M/s of wall clock, "
                f"{result.metrics['throughput_eps'] / 1e6:.1f} M/s simulated"
            )
            is_met = rate >= 1e6 and len(result) == workload.matches
            targets.report(f"{name}, simulating {engine}", figure, is_met)


if __name__ == "__main__":
    run_parts(__doc__, {"placement": placement, "speed": speed})
