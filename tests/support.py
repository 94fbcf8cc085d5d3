import subprocess
import sys
from pathlib import Path

import cepsim

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
EXAMPLES = ROOT / "cepsim" / "examples"
FLIGHTS = EXAMPLES / "flights-2013-07.parquet"
COMMAND = [sys.executable, "-m", "cepsim"]


def stream(types, **columns):
    """Events from a string of one-letter types, one tick apart unless `ts` is given."""
    columns = {"ts": range(len(types)), "type": types} | columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def records(query, events, **options):
    """The matches, on which every engine that runs the query must agree."""
    expected = cepsim.run(query, events, "spec", **options).to_records()
    assert cepsim.run(query, events, **options).to_records() == expected
    if "consum" not in query.lower():
        assert cepsim.run(query, events, "round-robin", 2, **options).to_records() == expected
    return expected


def bindings(query, events, **options):
    return [list(match["events"].values()) for match in records(query, events, **options)]


def subprocess_cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)
