import json
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import cepsim

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
EXAMPLES = ROOT / "cepsim" / "examples"
FLIGHTS = EXAMPLES / "flights-2013-07.parquet"
CONFORMANCE = [
    *sorted((ROOT / "tests/conformance").glob("*.jsonl")),
    SHARED / "conformance/opencep.jsonl",  # not part of the repository
]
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


def check_conformance(engine, runs=lambda case: True, tried=lambda case: True, **options):
    """Every case gives its matches on an engine, or is refused where `runs` says so. Returns how
    many ran."""
    ran = 0
    for file in filter(Path.exists, CONFORMANCE):
        for case in filter(tried, map(json.loads, file.read_text().splitlines())):
            events = case.get("events") or file.with_name(case["events_file"])
            arguments = {"slack": case.get("slack"), "late": "drop"} | options
            if runs(case):
                with warnings.catch_warnings(action="ignore", category=cepsim.CepsimWarning):
                    result = cepsim.run(case["query"], events, engine, **arguments)
                assert result.to_records() == case["matches"], case["name"]
                ran += 1
            else:
                with (
                    warnings.catch_warnings(action="ignore", category=cepsim.CepsimWarning),
                    pytest.raises(cepsim.Unsupported, match="These engines can: spec, reference"),
                ):
                    cepsim.run(case["query"], events, engine, **arguments)
    return ran


def bindings(query, events, **options):
    return [list(match["events"].values()) for match in records(query, events, **options)]


def subprocess_cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)
