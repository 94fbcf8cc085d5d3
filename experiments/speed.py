"""The reference beside DuckDB and Flink CEP, in one run. Figures are measured.

python -m experiments.speed [--flink]
"""

import argparse

import pyarrow as pa

import cepsim
from experiments.peers import flink
from experiments.peers.duckdb_sql import SQL, DuckDb
from experiments.targets import Targets, timed
from experiments.workloads import REWORDINGS, WORKLOADS

_REPEATS = 7


def _rate(stream: pa.Table, seconds: float) -> str:
    return f"{len(stream) / seconds / 1e6:.3g} M/s"


def _race(
    targets: Targets, name: str, label: str, query: str, stream: pa.Table
) -> tuple[float, int]:
    """The reference's best time, parsing included, taking turns with DuckDB where it has SQL."""
    events, peer = cepsim.read_events(stream), DuckDb(stream) if name in SQL else None
    ours, theirs = [], []
    for _ in range(_REPEATS):
        ours.append(timed(lambda: len(cepsim.run(query, events, threads=2))))
        theirs += [peer.run(name)] if peer else []
    seconds, matches = min(ours)
    if not theirs:
        print(f"       {label}: {_rate(stream, seconds)}")
        return seconds, matches
    peer_seconds, peer_matches = min(theirs)
    ratio = peer_seconds / seconds
    figure = f"{_rate(stream, seconds)}, DuckDB {_rate(stream, peer_seconds)}, {ratio:.2f}x"
    targets.report(label, figure, matches == peer_matches and ratio >= 2)
    return seconds, matches


def _against_flink(targets: Targets, name: str, stream: pa.Table, seconds: float) -> None:
    workload = WORKLOADS[name]
    flink_seconds, matches = flink.run_flink(name, stream)
    figure = f"Flink {_rate(stream, flink_seconds)}, {flink_seconds / seconds:.0f}x"
    targets.report(
        f"{name}, 100x Flink",
        figure,
        matches == workload.matches and flink_seconds >= 100 * seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flink", action="store_true", help="race Flink CEP too")
    given, targets, per_event = parser.parse_args(), Targets(), {}
    for name, workload in WORKLOADS.items():
        stream = workload.stream()
        seconds, matches = _race(targets, name, name, workload.query, stream)
        per_event[name] = seconds / len(stream)
        if matches != workload.matches:
            targets.report(f"{name}, matches", f"{matches:,}, not {workload.matches:,}", False)
        if given.flink and name in flink.WORKLOADS:
            _against_flink(targets, name, stream, seconds)
    ratio = per_event["q1-consume"] / per_event["keyed-any"]
    targets.report("q1-consume's time per event over keyed-any's", f"{ratio:.2f}", ratio <= 1)
    for name, query in REWORDINGS.items():
        _race(targets, name, f"{name}, reworded, seed 2", query, WORKLOADS[name].stream(seed=2))
    for name in SQL:
        workload = WORKLOADS[name]
        _race(
            targets, name, f"{name}, 4x the events, seed 3", workload.query, workload.stream(3, 4)
        )
        for keys in (workload.keys // 4, workload.keys * 20) if workload.keys > 1 else ():
            stream = workload._replace(keys=keys).stream(seed=4)
            _race(targets, name, f"{name}, {keys:,} keys, seed 4", workload.query, stream)
    targets.finish()


if __name__ == "__main__":
    main()
