"""SPECTRE's scaling, its Markov model, and repair against the paper's tree. Figures are simulated.

python -m experiments.spectre [scaling] [plateau] [markov] [quantum]
"""

import argparse
import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import cepsim
from experiments.targets import Targets

# The paper's one instance takes 10,800 events a second through 42 windows each: 2 us for an event
# in a window. At our default of 5 ns, a few instances would outrun the splitter.
SLOW: dict[str, Any] = {"process_ns": 2000}
# Its rate hardly depends on the pattern's length, so it reads every window to the end.
WHOLE_WINDOWS = SLOW | {"early_finish": False}

_FIXED = (0, 0.2, 0.4, 0.6, 0.8, 1)


def _example(name: str) -> str:
    return files("cepsim.examples").joinpath(f"spectre-{name}.cep").read_text()


def q1(length: int) -> str:
    return _example("q1").replace("{40}", f"{{{length}}}")


def q2(low: float, high: float) -> str:
    return re.sub(
        r"(?<=[<>] )(8|110)\b", lambda x: str(low if x[1] == "8" else high), _example("q2")
    )


def q3(members: int) -> str:
    numbers = range(1, members + 1)
    return f"""PATTERN SEQ(Quote a, SET({", ".join(f"Quote x{n}" for n in numbers)}))
        WHERE a.symbol = 'S0' AND {" AND ".join(f"x{n}.symbol = 'S{n}'" for n in numbers)}
        WITHIN 1000 EVENTS FROM EVERY 100 EVENTS SELECT FIRST CONSUME ALL"""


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


_QUOTES, _MORE_QUOTES = ("quotes", 400_000, 3000), ("quotes", 1_000_000, 3000)
_SHORT_WINDOWS = WHOLE_WINDOWS | {"check_every": 64}

CERTAIN = [
    Trial("Q1, q = 40", q1(40), _QUOTES, WHOLE_WINDOWS),
    Trial("Q1, q = 2,560", q1(2560), _QUOTES, WHOLE_WINDOWS),
    Trial("Q2, limits 8 and 110", q2(8, 110), _QUOTES, WHOLE_WINDOWS),
    Trial("Q2, no price above the limit", q2(8, 10_000), _QUOTES, WHOLE_WINDOWS),
]
Q1_WHOLE = Trial("Q1, q = 1,020", q1(1020), _MORE_QUOTES, WHOLE_WINDOWS)
Q1_EARLY = Trial("Q1, q = 1,020, finishing early", q1(1020), _MORE_QUOTES, SLOW)
Q2_EVEN = Trial(
    "Q2, limits 3.2 and 270", q2(3.2, 270), _QUOTES, WHOLE_WINDOWS | {"check_every": 96}
)
Q3_EVEN = Trial("Q3, n = 1, 170 symbols", q3(1), ("rand", 100_000, 170), _SHORT_WINDOWS)
MARKOV = [
    Trial("Q3, n = 1, 30 symbols", q3(1), ("rand", 40_000, 30), _SHORT_WINDOWS),
    Trial("Q3, n = 99, 100 symbols", q3(99), ("rand", 40_000, 100), _SHORT_WINDOWS),
    Trial("Q3, n = 1, 300 symbols", q3(1), ("rand", 40_000, 300), _SHORT_WINDOWS),
]


def scaling(targets: Targets) -> None:
    for trial in CERTAIN:
        one, completion = trial.alone()
        tree, repair = (trial.throughput(16, method) / one for method in ("tree", "repair"))
        figure = f"completion {completion:.0%}; 16 instances give {tree:.1f}x, repair {repair:.1f}x"
        is_met = min(tree, repair) >= 13 and not 0.05 < completion < 0.95
        targets.report(trial.name, figure, is_met)
    early = CERTAIN[0]._replace(options=SLOW)
    tree, repair = (early.throughput(16, x) / early.alone()[0] for x in ("tree", "repair"))
    print(f"       {early.name}, finishing early: {tree:.1f}x, repair {repair:.1f}x", flush=True)


def plateau(targets: Targets) -> None:
    """Near 50% the paper's best is 6x, and repair aims at twice the tree's throughput.

    Three figures are known to differ, for the reasons in docs/spectre.md, and are only printed.
    """
    for trial in (Q1_WHOLE, Q1_EARLY, Q2_EVEN, Q3_EVEN):
        one, completion = trial.alone()
        tree = {cores: trial.throughput(cores) / one for cores in (8, 16, 32)}
        repair = trial.throughput(16, "repair") / one
        gains = ", ".join(f"{gain:.1f}x on {cores}" for cores, gain in tree.items())
        is_flat = 0.4 < completion < 0.6 and tree[16] <= 6 and tree[32] <= 1.5 * tree[8]
        flat = f"{trial.name}, tree", f"completion {completion:.0%}; {gains}", is_flat
        figure = f"{repair:.1f}x on 16, which is {repair / tree[16]:.2f}x the tree"
        beyond = f"{trial.name}, repair", figure, repair >= 2 * tree[16]
        for (what, figure, is_met), known in ((flat, [Q1_WHOLE]), (beyond, [Q1_WHOLE, Q2_EVEN])):
            if is_met or trial not in known:
                targets.report(what, figure, is_met)
            else:
                print(f"short  {what}: {figure}", flush=True)


def markov(targets: Targets) -> None:
    for trial in MARKOV:
        fixed = {p: trial.throughput(32, completion_probability=p) for p in _FIXED}
        best, learned = max(fixed, key=fixed.__getitem__), trial.throughput(32)
        worst = min(fixed.values()) / fixed[best]
        figure = (
            f"completion {trial.alone()[1]:.0%}; learned reaches {learned / fixed[best]:.0%} of "
            f"the best fixed probability ({best}), and the worst fixed one {worst:.0%}"
        )
        targets.report(f"{trial.name}, 32 instances", figure, learned >= 0.9 * fixed[best])


def quantum(targets: Targets) -> None:
    """Instances see each other's groups only between turns, so shorter turns must change little."""
    for trial in (CERTAIN[0], Q2_EVEN, Q3_EVEN):
        short = trial._replace(stream=(trial.stream[0], trial.stream[1] // 4, trial.stream[2]))
        for method in ("tree", "repair"):
            error = short.throughput(16, method) / short.throughput(16, method, quantum=16) - 1
            what = f"{trial.name}, {method}, the default quantum against 16"
            targets.report(what, f"{error:+.1%}", abs(error) <= 0.05)


def main() -> None:
    parts = {part.__name__: part for part in (scaling, plateau, markov, quantum)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    targets = Targets()
    for name in parser.parse_args().parts:
        if name not in parts:
            parser.error(f"There is no part '{name}'. The parts are: {', '.join(parts)}.")
        parts[name](targets)
    targets.finish()


if __name__ == "__main__":
    main()
