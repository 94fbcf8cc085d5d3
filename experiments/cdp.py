"""CDP's figures. Times for each event are simulated; the simulator's own speed is measured.

python -m experiments.cdp [windows] [rules] [placement] [speed]
"""

import sys
from functools import partial
from typing import Any

import pyarrow as pa

import cepsim
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS, r5

PAPER = {"key_index": False, "many_terminators": False}
_MEASURED_EVENTS = 3000


def _checked(query: str, stream: pa.Table, engine: str, **options: Any) -> dict[str, Any]:
    result = cepsim.run(query, stream, engine, **options)
    assert cepsim.first_difference(cepsim.run(query, stream), result) is None
    return result.metrics


def _per_event_us(query: str, history: int, engine: str, **options: Any) -> float:
    """Over the events that follow a history. That has no terminators, and its cost is taken off."""
    past = cepsim.generate("uniform", history, 1, types="ABX", keys=50_000)
    recent = cepsim.generate("uniform", _MEASURED_EVENTS, 2, keys=50_000)
    recent = recent.set_column(0, "ts", pa.array(recent["ts"].to_numpy() + history))
    whole = pa.concat_tables([past, recent])
    before, after = (
        _checked(query, stream, engine, **options)["duration_s"]
        for stream in (whole.slice(0, history + 30), whole)
    )
    return (after - before) * 1e6 / (_MEASURED_EVENTS - 30)


def windows(targets: Targets) -> None:
    """Figure 10."""
    for policy in ("last", "each"):
        ratios = []
        for window in (1000, 4000, 10_000, 30_000, 100_000, 250_000):
            run = partial(_per_event_us, r5(policy, window), 2 * window)
            aip = f"{run('aip'):.3g}" if window <= 100_000 else "-"
            cpu, gpu = run("cdp", key_index=False), run("cdp-gpu", **PAPER)
            ratios.append(cpu / gpu)
            print(
                f"       {policy}, window {window:,}: us for each event: aip {aip}, cdp {cpu:.3g}, "
                f"cdp-gpu {gpu:.3g}, {ratios[-1]:.2f}x"
            )
        figure = f"{ratios[0]:.2f}x to {ratios[-1]:.1f}x"
        is_met = ratios[0] < 1 < ratios[-1]
        targets.report(f"{policy}: the GPU loses at small windows, wins at large", figure, is_met)


def rules(targets: Targets) -> None:
    """Figure 14, with memory scaled to our columns: the paper's took 100 MB a rule."""
    costs = {}
    for count in (5, 20):
        query = ";".join(r5("last", 100_000, f"R{index}") for index in range(count))
        costs[count] = _per_event_us(query, 200_000, "cdp-gpu", gpu_memory_mb=128, **PAPER) / count
        print(f"       {count} rules in 128 MB: {costs[count]:.3g} us for each event and rule")
    figure = f"{costs[20] / costs[5]:.1f}x the time for each rule"
    targets.report("rules that outgrow the memory", figure, costs[20] > 2 * costs[5])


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


def main() -> None:
    targets = Targets()
    parts = {part.__name__: part for part in (windows, rules, placement, speed)}
    for name in sys.argv[1:] or parts:
        parts[name](targets)
    targets.finish()


if __name__ == "__main__":
    main()
