"""How fast the batch schedulers are simulated. Their paper's figures are in papers/.

python -m experiments.batch_scheduling [traffic] [--seeds N]
"""

from importlib.resources import files
from typing import Any, NamedTuple

import cepsim
from experiments.parts import parser_for
from experiments.targets import Targets, timed

INSTANCES = 8


class Scenario(NamedTuple):
    query: str
    costs: dict[str, Any]


TRAFFIC = Scenario("overtaking", {"event_ns": "L2:130000"})
FACES = Scenario("faces", {"corr_ns": 1.4e8})


class Outcome(NamedTuple):
    own: dict[str, Any]
    times_real_time: float


def play(scenario: Scenario, engine: str, events: cepsim.EventTable, **options: Any) -> Outcome:
    query = files("cepsim.examples").joinpath(f"{scenario.query}.cep").read_text()
    options = scenario.costs | {"pace": "trace"} | options
    seconds, result = timed(lambda: cepsim.run(query, events, engine, INSTANCES, **options))
    return Outcome(result.metrics["engine"], result.metrics["duration_s"] / seconds)


def main() -> None:
    parser, targets = parser_for(__doc__, ["traffic"]), Targets()
    parser.add_argument("--seeds", type=int, default=1)
    seeds = range(1, 1 + parser.parse_args().seeds)
    streams = [cepsim.read_events(cepsim.generate("traffic", None, seed)) for seed in seeds]
    play(TRAFFIC, "round-robin", streams[0])  # it may compile kernels
    slowest = min(
        play(TRAFFIC, "batch", events, latency_bound_s=bound_s).times_real_time
        for events in streams
        for bound_s in (0.5, 1, 2)
    )
    figure = f"at least {slowest:,.0f} times real time (measured)"
    targets.report("traffic, the simulator's speed", figure, slowest >= 1000)
    targets.finish()


if __name__ == "__main__":
    main()
