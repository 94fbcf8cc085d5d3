"""HYPERSONIC's experiments, with the paper's figure beside each. Our figures are simulated.

python -m experiments.hypersonic [PART ...]

Every run is checked against the reference. A CORR of two 20-price histories is charged 50 ns.
"""

import argparse
from functools import cache, partial
from importlib.resources import files
from statistics import geometric_mean
from typing import Any

import cepsim
from cepsim.results.diff import first_difference
from experiments.targets import Targets

CORES = 24
CORR_NS = 50
# Q1A's length, window and threshold. Longer windows get higher thresholds, or matches would swamp
# the merger.
HEAVY = 5, 1000, 0.88
GRID = [(4, 400, 0.75), (5, 200, 0.6), HEAVY, (6, 200, 0.6), (7, 200, 0.6)]
BASIC = {"agent_dynamic": False, "fusion": False}  # the paper's version without extensions


def q1a(length: int, window: int, threshold: float) -> str:
    steps = ", ".join(f"S{i} s{i}" for i in range(1, length + 1))
    parts = (f"CORR(s{i}.history, s{i + 1}.history) > {threshold}" for i in range(1, length))
    return f"PATTERN SEQ({steps}) WHERE {' AND '.join(parts)} WITHIN {window}"


def _named(length: int, window: int, _threshold: float) -> str:
    return f"length {length}, window {window}"


@cache
def stocks(events: int = 100_000, **options: Any) -> cepsim.EventTable:
    return cepsim.read_events(cepsim.generate("histories", events, 1, **options), time_unit="us")


@cache
def _expected(query: str, events: cepsim.EventTable) -> cepsim.Result:
    return cepsim.run(query, events)


def simulated(
    query: str, events: cepsim.EventTable, engine: str, cores: int = CORES, **options: Any
) -> dict[str, Any]:
    options.setdefault("corr_ns", CORR_NS)
    result = cepsim.run(query, events, engine, cores, **options)
    if difference := first_difference(_expected(query, events), result):
        raise AssertionError(f"{engine} differs from the reference. {difference.describe()}")
    return result.metrics


def throughput(*arguments: Any, **options: Any) -> float:
    return simulated(*arguments, **options)["throughput_eps"]


def scaling(targets: Targets) -> None:
    query, events, counts = q1a(*HEAVY), stocks(), (1, 2, 4, 8, 16, CORES)
    rates = {
        engine: [throughput(query, events, engine, cores) for cores in counts]
        for engine in ("hypersonic", "state-parallel")
    }
    one = max(own[0] for own in rates.values())  # so that HYPERSONIC's locks do not flatter it
    figures = {
        engine: ", ".join(f"{rate / one:.1f}x on {n}" for n, rate in zip(counts, own, strict=True))
        for engine, own in rates.items()
    }
    targets.report(
        "hypersonic over one core", figures["hypersonic"], rates["hypersonic"][-1] >= 15 * one
    )
    _, two, four, *more = rates["state-parallel"]
    levels_off = one < two < four and all(rate < 1.01 * four for rate in more)
    targets.report("state-parallel with four states", figures["state-parallel"], levels_off)
    alone = throughput(query, events, "state-parallel", 1, corr_ns=0)
    gain = throughput(query, events, "hypersonic", corr_ns=0) / alone
    print(f"       with CORR as cheap as any condition: {gain:.1f}x on {CORES}")


def _over_equal(name: str, query: str, events: cepsim.EventTable) -> tuple[float, float]:
    """Stocks trend together in rare episodes, so a prefix can misjudge the late states. Measuring
    the whole stream shows how much of a shortfall is the estimate's, and not the model's."""
    run = partial(throughput, query, events, "hypersonic", **BASIC)
    equal = run(allocation="equal")
    gains = run() / equal, run(prefix_events=len(events)) / equal
    print(f"       {name}: {gains[0]:.2f}x from a tenth of the stream, {gains[1]:.2f}x from all")
    return gains


def allocation(targets: Targets) -> None:
    gains = [_over_equal(f"Q1A, {_named(*shape)}", q1a(*shape), stocks()) for shape in GRID]
    streams = {
        "a": stocks(40_000),
        "b": cepsim.read_events(cepsim.generate("smart-home", 40_000, 1)),
    }
    for name in ("q2a", "q3a", "q1b", "q2b", "q3b"):
        query = (files("cepsim.examples") / f"hypersonic-{name}.cep").read_text()
        gains.append(_over_equal(name.upper(), query, streams[name[-1]]))
    for sample, own in zip(("a tenth", "all"), zip(*gains, strict=True), strict=True):
        figure = f"{min(own):.2f}x to {max(own):.2f}x, geometric mean {geometric_mean(own):.2f}x"
        what = f"cost model over equal shares, measuring {sample} of the stream"
        targets.report(what, f"{figure} (paper: 1.8x to 3x)", geometric_mean(own) > 1)
    skewed = stocks(40_000, rates="1,1,1,8,0.02", types=5)
    _over_equal("Q1A, length 5, with one busy stock", q1a(5, 200, 0.7), skewed)


def migration(targets: Targets) -> None:
    query, rates = q1a(4, 300, 0.8), "4,4,0.25,0.25"
    streams = {
        "steady rates": stocks(types=4, rates=rates),
        "rates shift": stocks(types=4, rates=rates, shifted_rates="1,1,2,8"),
    }
    for name, events in streams.items():
        for cores in (12, CORES):
            moving = simulated(query, events, "hypersonic", cores, fusion=False)
            gain = moving["throughput_eps"] / throughput(
                query, events, "hypersonic", cores, **BASIC
            )
            what = f"migration, {name}, {cores} cores"
            figure = f"{gain:.2f}x, in {moving['engine']['migrations']} hops"
            if name == "rates shift":
                targets.report(what, f"{figure} (paper: a gain, with no figure)", gain > 1)
            else:
                print(f"       {what}: {figure}")


def fusion(targets: Targets) -> None:
    """Fusion saves transfers between agents, so it can pay only where they take time."""
    query, events = q1a(6, 100, 0.3), stocks(4000)
    machines: list[tuple[str, bool, dict[str, Any]]] = [
        ("one host, 10 ns a hand-off, 1 M events/s", False, {}),
        ("one host, 10 ns a hand-off, 0.1 M events/s", False, {"speedup": 0.1}),
        ("one host, 500 ns a hand-off, 0.1 M events/s", True, {"speedup": 0.1, "hand_off_ns": 500}),
        ("a host for each agent, 1 M events/s", True, {"hosts": 5}),
    ]
    for name, has_slow_transfers, options in machines:
        run = partial(simulated, query, events, "hypersonic", 12, pace="trace", **options)
        fused, apart = (run(fusion=fuses)["latency_median_s"] * 1e6 for fuses in (True, False))
        figure = f"median latency {apart:.1f} us to {fused:.1f} us, {apart / fused:.2f}x"
        if has_slow_transfers:
            targets.report(f"fusion, {name}", f"{figure} (paper: up to 2x)", fused < apart)
        else:
            print(f"       fusion, {name}: {figure}")


def baselines(targets: Targets) -> None:
    """RIP gets the best of three chunk sizes. Links take no time, as on the paper's one server."""
    events, local = stocks(), {"link_latency_us": 0, "link_gbit_s": 1e6}
    print("       paper: 100x to 1,000x RIP, 2x to 50x LLSF, up to 70x state-parallel")
    for shape in GRID:
        query = q1a(*shape)
        ours = throughput(query, events, "hypersonic")
        rip = max(
            throughput(query, events, "rip", chunk_events=chunk, **local)
            for chunk in (None, shape[1] // 4, shape[1])
        )
        llsf = throughput(query, events, "llsf", **local)
        states = throughput(query, events, "state-parallel")
        figure = (
            f"{ours / 1e6:.2f} M events/s, {ours / rip:.2f}x RIP, {ours / llsf:.2f}x LLSF, "
            f"{ours / states:.1f}x state-parallel"
        )
        targets.report(_named(*shape), figure, ours > states)


def memory(targets: Targets) -> None:
    """At a pace that the engine keeps up with, so that buffers hold no backlog."""
    events = cepsim.read_events(cepsim.generate("uniform", 6000, 1, types="ABCD"), time_unit="ms")
    query = """PATTERN SEQ(A a, B b, C c, D d)
        WHERE b.x > a.x + 800 AND c.x < b.x - 800 AND d.x > c.x + 800 WITHIN 400"""
    run = simulated(query, events, "hypersonic", 12, pace="trace", **BASIC)
    for agent in run["engine"]["agents"]:
        work = agent["counted_computation_ns"] / agent["predicted_computation_ns"]
        figure = (
            f"computation {work:.2f}x and load "
            f"{agent['counted_load_ns'] / agent['predicted_load_ns']:.2f}x the prediction; buffers "
            f"peak at {agent['peak_buffer_bytes']:,} bytes, "
            f"formula {agent['formula_buffer_bytes']:,}"
        )
        targets.report(agent["name"], figure, 0.5 < work < 2)


def quantum(targets: Targets) -> None:
    """A mark that travels alone costs a hand-off and a lock, and small quanta make more of them."""
    for cores in (4, 12):
        run = partial(throughput, q1a(4, 200, 0.8), stocks(5000), "hypersonic", cores)
        error = run() / run(quantum=1) - 1
        print(f"       default quantum against quantum 1, {cores} cores: {error:+.0%}")


def main() -> None:
    every = scaling, allocation, migration, fusion, baselines, memory, quantum
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    chosen, targets = parser.parse_args().parts or list(parts), Targets()
    if unknown := set(chosen) - parts.keys():
        parser.error(f"there is no part '{min(unknown)}'")
    for name in chosen:
        parts[name](targets)
    targets.finish()


if __name__ == "__main__":
    main()
