"""A full disk or Ctrl-C leaves nothing that looks whole, and no CSV cell is a formula."""

import csv
import io
import os
import resource
import sys
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pytest

import cepsim
from cepsim.results.files import replacing, standard_output, write_table
from tests.support import EXAMPLES, FLIGHTS, stream

RUN = "run", EXAMPLES / "growing-delay.cep", FLIGHTS
SIMULATED = *RUN, "--engine", "round-robin"
WRITERS = {
    "a.jsonl": (*RUN, "-o"),
    "a.csv": (*RUN, "-o"),
    "a.parquet": (*RUN, "-o"),
    "a.json": (*SIMULATED, "--metrics"),
    "a.txt": (*RUN, "--slack", "1min", "--late", "drop", "--late-ids"),
    "a.png": (*SIMULATED, "--plot"),
    "events.csv": ("generate", "uniform", "--events", 100, "-o"),
    "events.parquet": ("generate", "uniform", "--events", 100, "-o"),
    "slacks.csv": ("disorder", FLIGHTS, "-o"),
    "slacks.svg": ("disorder", FLIGHTS, "--plot"),
}


@contextmanager
def disk_of(size):
    """Python ignores the signal, so a write past the limit fails as one on a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_leaves_the_earlier_file(name, cli, monkeypatch):
    assert cli(*WRITERS[name], name)[0] == 0
    whole = Path(name).read_bytes()
    monkeypatch.setattr(sys, "stderr", errors := io.StringIO())
    with open(os.devnull, "w") as nowhere, disk_of(len(whole) // 2):
        monkeypatch.setattr(sys, "stdout", nowhere)
        status, _, _ = cli(*WRITERS[name], name)
    assert (status, os.listdir(), Path(name).read_bytes()) == (2, [name], whole)
    assert errors.getvalue().endswith(f"error: Cannot write {name}: File too large.\n")


def test_ctrl_c_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), path.read_text()) == (["a.csv"], "earlier")


def test_the_longest_name_can_be_written(tmp_path):
    with replacing(path := tmp_path / ("x" * 255)) as file:
        file.write(b"whole")
    assert path.read_bytes() == b"whole"


LINE = b'{"query": "q1", "window": 0, "events": {"a": 0}}\n'


@pytest.mark.parametrize("room", [0, 5 * len(LINE), 5 * len(LINE) + 9, 10**6])
def test_redirected_output_that_is_cut_short_cannot_be_read(room, cli, monkeypatch):
    Path("out.jsonl").write_bytes(LINE)
    with open("out.jsonl", "a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        stopped = pytest.raises((KeyboardInterrupt, cepsim.CepsimError))
        with disk_of(len(LINE) + room), stopped, standard_output() as out:
            out.write(LINE * 9)
            raise KeyboardInterrupt
    assert Path("out.jsonl").read_bytes().startswith(LINE)
    assert cli("diff", "out.jsonl", "out.jsonl")[0] == (2 if room else 0)


FORMULAS = ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", "'=1", "''-1", "'", "plain", "a\n=1"]


def cells_of(text):
    return [cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row]


def test_no_text_of_a_result_is_a_formula_and_diff_reads_it_back(cli):
    query = 'QUERY "=q" PATTERN A "@a" WITHIN 1 RETURN "@a".s AS "=s", \'+x\' AS "-t", -1 AS n'
    result = cepsim.run(query, stream("A" * len(FORMULAS), s=FORMULAS))
    for name in ("a.csv", "a.jsonl"):
        result.write(name)
    cells = cells_of(Path("a.csv").read_bytes().decode())
    assert [cell for cell in cells if cell[0] in "=+-@\t\r"] == ["-1"] * len(FORMULAS)  # numbers
    assert cli("diff", "a.csv", "a.jsonl")[0] == 0
    cepsim.run(query, stream("A" * len(FORMULAS), s=["'=1+1", *FORMULAS[1:]])).write("b.csv")
    assert cli("diff", "a.csv", "b.csv")[0] == 1


def test_headers_and_coded_columns_are_not_formulas_either():
    table = pa.table({"=a": pa.array(["@b"]).dictionary_encode()})
    write_table(table, file := io.BytesIO(), ".csv")
    assert cells_of(file.getvalue().decode()) == ["'=a", "'@b"]
