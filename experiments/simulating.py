"""How fast each engine is simulated on 16 cores, beside Flink CEP really running. It is measured.

python -m experiments.simulating [ENGINE ...]
"""

import argparse
from functools import cache, partial
from typing import Any, NamedTuple

import cepsim
from cepsim.events.table import EventTable
from cepsim.sim.registry import engine_names
from experiments.peers import flink
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS

_SLOW_S = 4  # a run that takes longer is not repeated


class Race(NamedTuple):
    engine: str
    workload: str = "keyed-any"
    flinks: str = ""  # the workload that Flink runs, if it is another
    times: float = 2
    disorder: str | None = None


RACES = [
    *map(Race, engine_names()),
    Race("round-robin", "unkeyed-any"),
    Race("hypersonic", "unkeyed-any"),
    Race("hypersonic", "kleene"),
    Race("spectre", "q1-consume", flinks="keyed-any"),
    Race("ais", times=5, disorder="uniform:share=0.3,max=1000"),
]


@cache
def _flinks_rate(name: str) -> float:
    seconds, matches = flink.run_flink(name, stream := WORKLOADS[name].stream())
    assert matches == WORKLOADS[name].matches
    return len(stream) / seconds


def _events(race: Race, scale: float = 1) -> EventTable:
    workload = WORKLOADS[race.workload]
    options: dict[str, Any] = {"types": workload.types, "keys": workload.keys}
    count = int(workload.events * scale)
    return cepsim.read_events(
        cepsim.generate("uniform", count, 1, disorder=race.disorder, **options)
    )


def _run(targets: Targets, race: Race) -> None:
    workload, events = WORKLOADS[race.workload], _events(race)
    simulate = partial(cepsim.run, workload.query, engine=race.engine, cores=16)
    simulate(_events(race, 0.002))  # so that compiling is done
    wall_s, result = timed(partial(simulate, events))
    if wall_s < _SLOW_S:
        wall_s = min(wall_s, timed(partial(simulate, events))[0])
    rate, peer = len(events) / wall_s, _flinks_rate(race.flinks or race.workload)
    what = f"{race.engine} on {race.workload}{', 30% out of order' * bool(race.disorder)}"
    figure = f"{rate / 1e6:.3g} M/s, Flink {peer / 1e6:.3g} M/s, {rate / peer:.1f}x"
    targets.report(what, figure, len(result) == workload.matches and rate >= race.times * peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", help="by default, all")
    given, targets = parser.parse_args(), Targets()
    for race in RACES:
        if race.engine in (given.engines or [race.engine]):
            _run(targets, race)
    targets.finish()


if __name__ == "__main__":
    main()
