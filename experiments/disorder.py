"""Out-of-order streams: the figures of docs/disorder.md, beside their targets.

python -m experiments.disorder [flights] [state] [speed] [--year FILE] [--flink]

`--year` names a Parquet file of all of nycflights13, with the columns of the shipped month. Without
it the month is used, and the figures that hold only for the year are printed but not judged.
"""

from functools import partial
from importlib.resources import files
from typing import Any

import pyarrow as pa

import cepsim
from experiments.parts import parser_for
from experiments.peers import flink
from experiments.targets import Targets, timed
from experiments.workloads import WORKLOADS

EXAMPLES = files("cepsim.examples")
KEYED = WORKLOADS["keyed-any"]
# With one event a tick, nearly every delayed event is overtaken.
DISORDER, SLACK = "uniform:share=0.3,max=1000", 1000
_REPEATS = 7


def keyed_stream(events: int = KEYED.events, disorder: str = DISORDER) -> pa.Table:
    return cepsim.generate(
        "uniform", events, 1, disorder=disorder, types=KEYED.types, keys=KEYED.keys
    )


def flights(targets: Targets, year: str | None) -> None:
    events = cepsim.read_events(year or str(EXAMPLES / "flights-2013-07.parquet"))
    profile = cepsim.profile_disorder(events, (EXAMPLES / "delay-storm.cep").read_text(), "2h")
    (row,), true = profile.rows, profile.true_matches["delay_storm"]
    figure = (
        f"lossless K {profile.lossless_slack}; two hours drops {row.dropped:,} events, and leaves "
        f"{row.matches} of {true} storms, {row.gained} of them false"
    )
    if year:
        found = profile.lossless_slack, row.dropped, row.matches, true
        targets.report("the year of flights", figure, found == ("1300min", 8201, 24, 746))
    else:
        print(f"       the month of flights: {figure}")
    query, engines = (EXAMPLES / "growing-delay.cep").read_text(), ["ais", "round-robin"]
    rows = cepsim.compare(query, events, engines, [1], profile.lossless_slack, pace="trace")
    direct, buffered = (row.result.metrics for row in rows[1:] if row.result is not None)
    latencies = direct["latency_median_s"], buffered["latency_median_s"]
    figure = (
        f"ais {latencies[0] * 1e9:,.0f} ns, round-robin {latencies[1] / 3600:.1f} h; "
        f"ais then waits {direct['order_wait_median_s'] / 3600:.1f} h for order, and round-robin "
        f"{buffered['order_wait_median_s'] / 3600:.1f} h"
    )
    is_met = all(row.verdict == "equal" for row in rows[1:]) and 10 * latencies[0] <= latencies[1]
    targets.report("median latency at the lossless K (simulated)", figure, is_met)


def state(targets: Targets) -> None:
    streams = [cepsim.read_events(keyed_stream(events)) for events in (200_000, 2_000_000)]
    for name in ("keyed-any", "negation"):
        short, long = (
            cepsim.run(WORKLOADS[name].query, events, "ais", slack=SLACK, quantum=512).metrics
            for events in streams
        )
        peaks = short["peak_state_bytes"], long["peak_state_bytes"]
        figure = f"{peaks[0]:,} bytes, and {peaks[1]:,} with ten times the events"
        targets.report(f"{name}, peak state (simulated)", figure, peaks[1] <= 1.1 * peaks[0])


def _best_seconds(*sources: tuple[Any, int | None], engine: str = "reference") -> list[float]:
    """The runs take turns, so that a busy moment slows them alike."""
    rounds = [
        [
            timed(partial(cepsim.run, KEYED.query, events, engine, slack=slack))
            for events, slack in sources
        ]
        for _ in range(_REPEATS)
    ]
    assert {len(result) for each in rounds for _, result in each} == {KEYED.matches}
    return [min(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True)]


def speed(targets: Targets, with_flink: bool) -> None:
    def rate(seconds: float) -> str:
        return f"{KEYED.events / seconds / 1e6:.3g} M/s"

    tables = keyed_stream(disorder="uniform:share=0,max=0"), keyed_stream()  # the same columns
    read = [cepsim.read_events(table) for table in tables]
    for start, (ordered, late) in (("events already read", read), ("an Arrow table", tables)):
        seconds = _best_seconds((ordered, None), (late, SLACK))
        figure = f"{rate(seconds[1])}, {seconds[0] / seconds[1]:.2f} of {rate(seconds[0])} in order"
        is_met = seconds[1] <= 2 * seconds[0]
        targets.report(f"reference, 30% out of order, from {start} (measured)", figure, is_met)
    (wall,) = _best_seconds((read[1], SLACK), engine="ais")
    what = "simulating ais, 30% out of order (measured)"
    if with_flink:
        flink_seconds, matches = flink.run_flink("keyed-any", KEYED.stream())
        figure = f"{rate(wall)}, {flink_seconds / wall:.1f}x Flink's {rate(flink_seconds)} in order"
        targets.report(what, figure, matches == KEYED.matches and flink_seconds >= 5 * wall)
    else:
        print(f"       {what}: {rate(wall)}")


def main() -> None:
    parser = parser_for(__doc__, ["flights", "state", "speed"])
    parser.add_argument("--year")
    parser.add_argument("--flink", action="store_true")
    given, targets = parser.parse_args(), Targets()
    parts = {
        "flights": partial(flights, targets, given.year),
        "state": partial(state, targets),
        "speed": partial(speed, targets, given.flink),
    }
    for name in given.parts:
        parts[name]()
    targets.finish()


if __name__ == "__main__":
    main()
