"""`cdp-cuda` beside the CPU, on a machine with a GPU. Figures are measured, transfers included.

python -m experiments.gpu [SCALE]
"""

import sys
from functools import partial
from typing import Any

import cepsim
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS


def _best(query: str, events: Any, engine: str, runs: int = 3, **options: Any) -> tuple[float, Any]:
    """The first run also compiles."""
    run = partial(cepsim.run, query, events, engine, **options)
    return min((timed(run) for _ in range(runs)), key=lambda each: each[0])


def _check(targets: Targets, what: str, expected: Any, result: Any) -> None:
    difference = cepsim.first_difference(expected, result)
    targets.report(
        f"{what}, result", difference.describe() if difference else "equal", not difference
    )


def scan(targets: Targets, name: str, scale: float) -> None:
    query, events = WORKLOADS[name].query, cepsim.read_events(WORKLOADS[name].stream(1, scale / 4))
    expected = cepsim.run(query, events)
    _best(query, WORKLOADS[name].stream(1, 1e-4), "cdp", 1)  # so that compiling is done
    cpu_s, _ = _best(query, events, "cdp", 1, key_index=False)
    for launches, is_shared in (("terminators share launches", True), ("one at a time", False)):
        options = {"key_index": False, "many_terminators": is_shared}
        gpu_s, result = _best(query, events, "cdp-cuda", 3 if is_shared else 1, **options)
        figure = f"{cpu_s:.3g} s on one core, {gpu_s:.3g} s on the GPU, {cpu_s / gpu_s:.1f}x"
        _check(targets, what := f"{name}, the paper's scan, {launches}", expected, result)
        if is_shared:
            targets.report(what, figure, cpu_s >= 40 * gpu_s)
        else:  # this times Python's launches more than the scan
            print(f"       {what}: {figure}")


def default_mode(targets: Targets, scale: float) -> None:
    workload = WORKLOADS["r5-each"]
    events = cepsim.read_events(workload.stream(1, 30 * scale))
    gpu_s, result = _best(workload.query, events, "cdp-cuda")
    print(f"       {result.metrics['engine']}")
    for threads, options in (("all threads", {}), ("one thread", {"threads": 1})):
        cpu_s, expected = _best(workload.query, events, "reference", **options)
        figure = f"{cpu_s:.3g} s, against {gpu_s:.3g} s on the GPU, {cpu_s / gpu_s:.1f}x"
        what = f"r5-each, {len(events):,} events, reference on {threads}"
        targets.report(what, figure, cpu_s >= 10 * gpu_s)
    _check(targets, "r5-each, the default mode", expected, result)


def main() -> None:
    targets, scale = Targets(), float(sys.argv[1]) if sys.argv[1:] else 1
    try:
        default_mode(targets, scale)
    except cepsim.Unsupported as error:
        sys.exit(str(error))
    for name in ("r5-last", "r5-each"):
        scan(targets, name, scale)
    targets.finish()


if __name__ == "__main__":
    main()
