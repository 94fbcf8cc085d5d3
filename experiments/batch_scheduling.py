"""The batch-scheduling paper's evaluation. Figures are simulated, but for the simulator's speed.

python -m experiments.batch_scheduling [traffic] [faces] [reactive] [variants] [model] [--seeds N]
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import cepsim
from cepsim import examples
from experiments.targets import Targets, timed

INSTANCES = 8


class Scenario(NamedTuple):
    kind: str
    query: str
    # Set once, so that round robin's highest peak over seeds 1 to 10 is near the paper's.
    costs: dict[str, Any]
    peak_s: float
    savings: dict[float, float]  # the paper's, by the bound as a multiple of that peak


TRAFFIC = Scenario(
    "traffic", "overtaking", {"event_ns": "L2:130000"}, 0.2, {2.5: 0.53, 5: 0.59, 10: 0.64}
)
# The same peak from the comparisons of plates alone, whose number grows with an event's position.
POSITIONAL = TRAFFIC._replace(costs={"condition_ns": 110})
FACES = Scenario("faces", "faces", {"corr_ns": 1.4e8}, 6, {2.5: 0.14, 5: 0.31, 10: 0.76})

# The controller as printed, with the settings of the paper's section 5.2.
AS_PRINTED: dict[str, Any] = {"risk": 1, "next_instance": "in-turn"}
PAPER_TRAFFIC = AS_PRINTED | {"monitor_s": 60, "iat_bias": 0.75}
PAPER_FACES = AS_PRINTED | {"monitor_s": 10, "iat_bins": 2, "iat_bias": 1, "latency_bias": 0}


class Outcome(NamedTuple):
    own: dict[str, Any]
    times_real_time: float

    @property
    def peak_s(self) -> float:
        return self.own["operational_latency_max_s"]


def play(scenario: Scenario, engine: str, events: cepsim.EventTable, **options: Any) -> Outcome:
    query = (Path(examples.__file__).parent / f"{scenario.query}.cep").read_text()
    options = scenario.costs | {"pace": "trace"} | options
    seconds, result = timed(lambda: cepsim.run(query, events, engine, INSTANCES, **options))
    return Outcome(result.metrics["engine"], result.metrics["duration_s"] / seconds)


def run(
    scenario: Scenario, engine: str, seed: int, travel_s: float | None = None, **options: Any
) -> Outcome:
    stream: dict[str, Any] = {"travel_s": travel_s} if travel_s else {}
    events = cepsim.read_events(cepsim.generate(scenario.kind, None, seed, **stream))
    return play(scenario, engine, events, seed=seed, **options)


def _describe(outcomes: list[Outcome]) -> str:
    held = sum(outcome.own["violations"] == 0 for outcome in outcomes)
    saved = [outcome.own["traffic_saved"] for outcome in outcomes]
    return (
        f"held on {held} of {len(outcomes)} seeds, highest peak "
        f"{max(outcome.peak_s for outcome in outcomes):.3g} s, traffic saved {fmean(saved):.1%} "
        f"({min(saved):.1%} to {max(saved):.1%})"
    )


def bounds(targets: Targets, scenario: Scenario, seeds: range) -> None:
    """Figures 14 and 15."""
    every = [run(scenario, "round-robin", seed) for seed in seeds]
    peaks = [outcome.peak_s for outcome in every]
    figure = f"peaks from {min(peaks):.3g} to {max(peaks):.3g} s (paper: {scenario.peak_s} s)"
    is_near = len(seeds) < 10 or abs(max(peaks) / scenario.peak_s - 1) <= 0.1
    targets.report(f"{scenario.kind}, round robin", figure, is_near)
    for factor, paper in scenario.savings.items():
        bound_s = factor * scenario.peak_s
        outcomes = [run(scenario, "batch", seed, latency_bound_s=bound_s) for seed in seeds]
        least = paper if scenario is TRAFFIC else 0  # the paper's video is not to be had
        is_met = all(o.peak_s <= bound_s and o.own["traffic_saved"] >= least for o in outcomes)
        figure = f"{_describe(outcomes)}; paper: {paper:.0%}"
        targets.report(f"{scenario.kind}, bound {bound_s:g} s", figure, is_met)
        every += outcomes
    if scenario is TRAFFIC:
        # The first run may have compiled kernels.
        slowest = min(outcome.times_real_time for outcome in every[1:])
        figure = f"at least {slowest:,.0f} times real time (measured)"
        targets.report("traffic, the simulator's speed", figure, slowest >= 1000)


def reactive(targets: Targets, seeds: range) -> None:
    """Figure 4c: a threshold of 100 ms and a bound of 1 s, with shorter and longer windows."""
    options = {"latency_bound_s": 1}
    for travel_s, should_hold in ((400, True), (700, False)):
        by_threshold = [run(TRAFFIC, "reactive", s, travel_s, **options) for s in seeds]
        by_model = [run(TRAFFIC, "batch", s, travel_s, **options) for s in seeds]
        is_met = all((outcome.peak_s <= 1) == should_hold for outcome in by_threshold)
        targets.report(f"windows of {travel_s} s, reactive", _describe(by_threshold), is_met)
        is_met = all(outcome.peak_s <= 1 for outcome in by_model)
        targets.report(f"windows of {travel_s} s, batch", _describe(by_model), is_met)


def variants(seeds: range) -> None:
    """What the figures owe to the costs, and to what `batch` adds to the paper. No targets."""
    peak_s = max(run(POSITIONAL, "round-robin", seed).peak_s for seed in seeds)
    print(f"       traffic, costs by position alone, round robin: highest peak {peak_s:.3g} s")
    for name, scenario, options in (
        ("traffic, costs by position alone", POSITIONAL, {}),
        ("traffic, the controller as printed", TRAFFIC, PAPER_TRAFFIC),
        ("faces, the controller as printed", FACES, PAPER_FACES),
    ):
        for bound_s in (factor * scenario.peak_s for factor in scenario.savings):
            given = options | {"latency_bound_s": bound_s}
            outcomes = [run(scenario, "batch", seed, **given) for seed in seeds]
            print(f"       {name}, bound {bound_s:g} s: {_describe(outcomes)}", flush=True)


def steady_faces(seconds: int = 2000) -> list[dict[str, Any]]:
    """Section 5.1.1: four faces every two seconds, and a query every second. Times are in ms."""
    faces = [(frame + 10 * n, "face") for frame in range(0, 1000 * seconds, 2000) for n in range(4)]
    queries = [(1000 * second + 500, "query") for second in range(seconds)]
    return [
        {"ts": ts, "type": kind, "deadline": ts + 10_000, "person": 0, "features": [0.0, ts]}
        for ts, kind in sorted(faces + queries)
    ]


def model() -> None:
    """Figures 12 and 13: the unbiased model looks on at fixed batches, under a steady load."""
    cars = cepsim.read_events(cepsim.generate("traffic", 30_000, 1, quiet_gap_s=0.2))
    people = cepsim.read_events(steady_faces(), time_unit="ms")
    unbiased = {"predict": True, "risk": 1, "iat_bias": 0, "latency_bias": 0}
    for scenario, events, size in ((TRAFFIC, cars, 1000), (FACES, people, 4)):
        for bins in (1, 2, 8, 32):
            outcome = play(
                scenario, "round-robin", events, batch_size=size, iat_bins=bins, **unbiased
            )
            names = "negative_gain", "positive_gain", "queuing_peak"
            _print_accuracy(f"{scenario.kind}, iat_bins={bins}", outcome, names)
    for compensation in (0, 0.5, 0.75):
        options = unbiased | {"batch_size": 4, "iat_bins": 8, "compensation": compensation}
        outcome = play(FACES, "round-robin", people, **options)
        _print_accuracy(f"faces, compensation={compensation}", outcome, ["queuing_peak"])


def _print_accuracy(what: str, outcome: Outcome, names: Iterable[str]) -> None:
    candles = ((name, outcome.own["predictions"][name]) for name in names)
    figures = (
        "{} {median:.2f} ({p10:.2f} to {p90:.2f})".format(name, **candle)
        for name, candle in candles
    )
    print(f"       {what}, predicted over actual: {', '.join(figures)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["traffic", "faces", "reactive"])
    parser.add_argument("--seeds", type=int, help="default: 10, but 3 for reactive and variants")
    given, targets = parser.parse_args(), Targets()
    many, few = (range(1, 1 + (given.seeds or count)) for count in (10, 3))
    parts = {
        "traffic": lambda: bounds(targets, TRAFFIC, many),
        "faces": lambda: bounds(targets, FACES, many),
        "reactive": lambda: reactive(targets, few),
        "variants": lambda: variants(few),
        "model": model,
    }
    if unknown := set(given.parts) - parts.keys():
        parser.error(f"there is no part '{unknown.pop()}'")
    for name in given.parts:
        parts[name]()
    targets.finish()


if __name__ == "__main__":
    main()
