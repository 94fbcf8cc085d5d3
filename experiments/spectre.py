"""How far SPECTRE's simulated figures depend on the quantum. Its paper's figures are in papers/.

python -m experiments.spectre
"""

from functools import cache
from typing import Any, NamedTuple

import cepsim
from experiments.papers.suite import query_of
from experiments.parts import run_parts
from experiments.targets import Targets

# The paper's operator, as papers/spectre/figure-10.toml derives it.
SLOW: dict[str, Any] = {"process_ns": 2000}
WHOLE_WINDOWS = SLOW | {"early_finish": False}


def q1(length: int) -> str:
    return query_of("spectre/q1.cep", q=length)


def q2(low: float, high: float) -> str:
    return query_of("spectre/q2.cep", limits=f"{low} to {high}")


def q3(members: int) -> str:
    return query_of("spectre/q3.cep", n=members)


@cache
def _stream(kind: str, events: int, symbols: int) -> cepsim.EventTable:
    return cepsim.read_events(cepsim.generate(kind, events, seed=1, symbols=symbols))


class Trial(NamedTuple):
    name: str
    query: str
    stream: tuple[str, int, int]  # kind, events, symbols
    options: dict[str, Any]

    def run(self, cores: int, **options: Any) -> cepsim.Result:
        events = _stream(*self.stream)
        result = cepsim.run(self.query, events, "spectre", cores, **self.options | options)
        if not result.to_arrow().equals(cepsim.run(self.query, events).to_arrow()):
            raise SystemExit(f"{self.name} on {cores} cores differs from the reference.")
        return result

    def throughput(self, cores: int, speculation: str = "tree", **options: Any) -> float:
        return self.run(cores, speculation=speculation, **options).metrics["throughput_eps"]

    def alone(self) -> tuple[float, float]:
        """One instance's throughput, and the share of groups that complete."""
        metrics = self.run(1, speculation="tree").metrics
        return metrics["throughput_eps"], metrics["engine"]["completion_probability"]


def quantum(targets: Targets) -> None:
    """Instances see each other's groups only between turns, so shorter turns must change little."""
    quotes, rand = ("quotes", 100_000, 3000), ("rand", 25_000, 170)
    for trial in (
        Trial("Q1, q = 40", q1(40), quotes, WHOLE_WINDOWS),
        Trial("Q2, 3.2 to 270", q2(3.2, 270), quotes, WHOLE_WINDOWS | {"check_every": 96}),
        Trial("Q3, n = 1, 170 symbols", q3(1), rand, WHOLE_WINDOWS | {"check_every": 64}),
    ):
        for method in ("tree", "repair"):
            error = trial.throughput(16, method) / trial.throughput(16, method, quantum=16) - 1
            what = f"{trial.name}, {method}, the default quantum against 16"
            targets.report(what, f"{error:+.1%}", abs(error) <= 0.05)


if __name__ == "__main__":
    run_parts(__doc__, {"quantum": quantum})
