"""HYPERSONIC's cost model and quantum, simulated. Its paper's figures are in papers/.

python -m experiments.hypersonic [memory] [quantum]

Every run is checked against the reference. A CORR of two 20-price histories is charged 50 ns.
"""

from functools import cache, partial
from typing import Any

import cepsim
from cepsim.results.diff import first_difference
from experiments.papers.suite import query_of
from experiments.parts import run_parts
from experiments.targets import Targets

CORES = 24
CORR_NS = 50
BASIC = {"agent_dynamic": False, "fusion": False}  # the paper's version without extensions


def q1a(length: int, window: int, threshold: float) -> str:
    shape = {"template": 1, "length": length, "window": window, "threshold": threshold}
    return query_of("hypersonic/stocks.cep", **shape)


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


if __name__ == "__main__":
    run_parts(__doc__, {"memory": memory, "quantum": quantum})
