"""How long `read_events` takes, for each format and kind of stream. Figures are measured.

python -m experiments.reading [--events N] [--seed S] [--keep FOLDER] [STREAM_OR_FORMAT ...]
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import cepsim
from experiments.targets import Targets, timed

_EPOCH_MS = 1_709_251_200_000  # 1 March 2024
_YEAR_MS = 365 * 86_400_000

# What each stream selects from `_drawn`, beside the type.
STREAMS = {
    "integers": "ms AS ts, key, x",
    "floats": "ms / 1000 AS ts, round(u * 500, 2) AS price, if(x > 9, u - 0.5, NULL) AS change",
    "strings": "ms AS ts, 'user-' || key AS name, md5(many::VARCHAR)[:16] AS visit",
    "iso-dates": "strftime(epoch_ms(ms), '%Y-%m-%dT%H:%M:%S.%gZ') AS ts, key, x",
    "other-dates": "strftime(epoch_ms(ms), '%-m/%-d/%Y %-I:%M:%S %p') AS ts, key, x",
    "disordered": "late_ms AS ts, key, x",
}
# DuckDB writes the files, so that they are not spelt as cepsim's own libraries would.
FORMATS = {
    "csv": "FORMAT csv",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet",
    "arrow": None,
    "json-array": "FORMAT json, ARRAY true",
    "csv.gz": "FORMAT csv, COMPRESSION gzip",
}
_FOR_EVERY_STREAM = "csv", "jsonl", "parquet", "arrow"
_LEAST_RATE = {"csv": 3e6, "jsonl": 2e6, "parquet": 5e6, "arrow": 5e6}
_MOST_SMALL_S = 0.02


def _drawn(events: int, seed: int) -> pa.Table:
    """A year of events. In `late_ms`, three in ten are up to an hour behind."""
    random = np.random.default_rng(seed)
    ms = _EPOCH_MS + np.cumsum(random.integers(0, 2 * _YEAR_MS // events, events))
    behind = random.integers(0, max(3_600_000, 9 * _YEAR_MS // events), events)
    return pa.table(
        {
            "ms": ms,
            "late_ms": ms - behind * (random.random(events) < 0.3),
            "type": pc.take(["Order", "Payment", "Refund"], random.integers(0, 3, events)),
            "key": random.integers(0, 10_000, events),
            "many": random.integers(0, events // 10 + 1, events),
            "x": random.integers(0, 1000, events),
            "u": random.random(events),
        }
    )


def _source(drawn: Callable[[], pa.Table], stream: str, form: str, path: Path) -> Any:
    if not path.exists():
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            database.register("drawn", drawn())
            select = f"SELECT type, {STREAMS[stream]} FROM drawn"
            if FORMATS[form] is None:
                return pa.table(database.sql(select))
            database.execute(f"COPY ({select}) TO ? ({FORMATS[form]})", [str(path)])
    return path


def _best_time(source: Any, events: int) -> float:
    """A first run may wait for the system to find memory, so only a very slow one runs once."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < (1.5 if len(times) > 1 else 8):
        seconds, count = timed(lambda: len(cepsim.read_events(source)))
        assert count == events
        times.append(seconds)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="STREAM_OR_FORMAT")
    parser.add_argument("--events", type=int, action="append")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the files between runs")
    given, targets = parser.parse_args(), Targets()
    streams = [name for name in STREAMS if name in given.only] or list(STREAMS)
    forms = [name for name in FORMATS if name in given.only] or list(FORMATS)
    for events in given.events or (1000, 10_000_000):
        for stream in streams:
            for form in forms:
                if stream != "integers" and form not in _FOR_EVERY_STREAM:
                    continue
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(given.keep or folder, f"{stream}-{events}-{given.seed}.{form}")
                    source = _source(partial(_drawn, events, given.seed), stream, form, path)
                    seconds = _best_time(source, events)
                allowed = max(events / _LEAST_RATE.get(form, 1e6), _MOST_SMALL_S)
                figure = f"{seconds * 1000:,.1f} ms, {events / seconds / 1e6:.3g} M/s"
                targets.report(f"{events:,} events, {stream}, {form}", figure, seconds <= allowed)
    targets.finish()


if __name__ == "__main__":
    main()
