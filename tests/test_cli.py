import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from cepsim.engines.batch_scheduling.round_robin import RoundRobin
from cepsim.sim import registry
from tests.support import COMMAND, EXAMPLES, FLIGHTS, ROOT, subprocess_cli

QUERY = "PATTERN SEQ(A a, B b) WITHIN 5"
COUNTED = f"{QUERY} EVENTS"
ROUND_ROBIN = "tests.wrong_engines:RoundRobin"
AIS = "cepsim.engines.ais.engine:Ais"
WRONG = f"{ROOT / 'tests/wrong_engines.py'}:"


@pytest.fixture(autouse=True)
def events(cli):
    Path("events.csv").write_text("ts,type,x\n1,A,1\n5,B,2\n2,B,3\n")


def test_run_prints_matches_and_notes_apart(cli):
    status, out, error = cli(
        "run", QUERY, "events.csv", "--slack", 1, "--late", "drop", "--late-ids", "late.txt"
    )
    assert (status, json.loads(out)) == (
        0,
        {"query": "q1", "window": 0, "events": {"a": 0, "b": 1}},
    )
    assert "Dropped 1 late event" in error
    assert Path("late.txt").read_text() == "2\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.cep", "events.csv"], "Cannot read the query file missing.cep"),
        ([QUERY, "missing.csv"], "Cannot read missing.csv"),
        (["PATTERN SEQ(A a", "events.csv"], "line 1, column 16"),
        ([QUERY, "events.csv", "--ts", "time"], "no column 'time'"),
        ([QUERY, "events.csv", "--slack", "1"], "smallest slack that holds every event is 3"),
        ([QUERY, "events.csv", "--slack", "soon"], "not a duration"),
        ([QUERY, "events.csv", "--late", "ignore"], "'error' or 'drop'"),
        ([QUERY, "events.csv", "--engine", "roundrobin"], "Did you mean 'round-robin'"),
        ([QUERY, "events.csv", "--engine", "no.py:X"], "no such file"),
        ([QUERY, "events.csv", "--engine", "round-robin", "--cores", "0"], "from 1 to 1,024"),
        (
            [QUERY, "events.csv", "--engine", "round-robin", "--set", "quantun=1"],
            "Did you mean 'quantum'",
        ),
        ([QUERY, "events.csv", "--engine", "round-robin", "--set", "quantum=0"], "quantum=0"),
        ([QUERY, "events.csv", "--engine", "round-robin", "--pace", "trace"], "--time-unit"),
        (
            [f"{QUERY} CONSUME b", "events.csv", "--engine", "round-robin"],
            "These engines can: spec, reference",
        ),
    ],
)
def test_bad_input_exits_with_2_and_leaves_the_output_alone(cli, arguments, message):
    Path("out.jsonl").write_text("precious")
    status, out, error = cli("run", *arguments, "-o", "out.jsonl")
    assert (status, out) == (2, "")
    assert message in error
    assert Path("out.jsonl").read_text() == "precious"
    assert sorted(os.listdir()) == ["events.csv", "out.jsonl"]


def test_an_input_is_never_overwritten(cli):
    assert cli("run", QUERY, "events.csv", "-o", "./events.csv")[0] == 2
    assert Path("events.csv").read_text().startswith("ts,type")


def test_diff(cli):
    for name, query in (
        ("a.parquet", QUERY),
        ("b.csv", QUERY),
        ("c.jsonl", f"{QUERY} SELECT FIRST"),
    ):
        cli("run", query, "events.csv", "-o", name)
    assert cli("diff", "a.parquet", "b.csv")[:2] == (0, "Equivalent: 2 matches.\n")
    status, out, _ = cli("diff", "b.csv", "c.jsonl")
    assert (status, 'Match 2: c.jsonl is missing {"query": "q1"' in out) == (1, True)
    assert cli("diff", "b.csv", "events.csv")[0] == 2


def test_compare_on_the_flights(cli):
    query = EXAMPLES / "spreading-delay.cep"
    status, out, _ = cli("compare", query, FLIGHTS, "--engine", "round-robin")
    rows = [line.split()[:4] for line in out.splitlines() if line.startswith("round-robin")]
    assert (status, rows) == (
        0,
        [["round-robin", cores, "equal", "891"] for cores in ("1", "4", "16")],
    )
    assert "simulated" in out


def test_compare_names_the_first_differing_match(cli):
    status, out, _ = cli(
        "compare",
        QUERY,
        "events.csv",
        "--engine",
        f"{WRONG}Repeats",
        "--engine",
        f"{WRONG}Raises",
        "--cores",
        2,
    )
    assert status == 1
    assert 'Match 2: the engine has a duplicate of {"query": "q1", "window": 0' in out
    assert "ZeroDivisionError" in out


@pytest.fixture
def only_engines(monkeypatch):
    """Puts the given engines in place of the built-in ones."""

    def install(**targets):
        monkeypatch.setattr(registry, "_BUILT_IN", targets)
        monkeypatch.setattr(registry, "REAL_ENGINES", {})

    return install


def test_compare_with_no_able_engine_is_unsupported(cli, only_engines):
    only_engines(one=ROUND_ROBIN)
    assert cli("compare", f"{QUERY} CONSUME ALL", "events.csv")[0] == 2


@pytest.mark.parametrize(
    "command",
    [
        ["compare", COUNTED, "events.csv", "--cores", 1],
        ["explain", COUNTED],
        ["verify", "--query", COUNTED, "--examples", 3],
    ],
    ids=lambda words: words[0],
)
def test_engines_that_refuse_alike_are_named_together(cli, only_engines, command):
    only_engines(**{"one": AIS, "round-robin": ROUND_ROBIN, "two": AIS})
    status, out, _ = cli(*command)
    assert (status, out.count("cannot run"), "round-robin" in out) == (0, 1, True)
    assert "one, two cannot run query 'q1': it has a count window" in out


def test_compare_tells_what_can_replace_an_engine_that_was_asked_for(cli):
    status, out, _ = cli("compare", COUNTED, "events.csv", "--engine", "ais")
    assert (status, ["ais", "unsupported"] in map(str.split, out.splitlines())) == (2, True)
    assert "These engines can: spec, reference, " in out


def test_one_engine_running_out_of_memory_leaves_the_other_rows(cli):
    engines = ["--engine", f"{WRONG}Hoards", "--engine", "round-robin", "--cores", 1]
    status, out, _ = cli("compare", QUERY, "events.csv", *engines)
    assert (status, "equal" in out, "Hoards on 1 core failed. The matches" in out) == (
        1,
        True,
        True,
    )


def test_engines_describes_a_shared_option_once(cli, only_engines):
    only_engines(one=ROUND_ROBIN, two=ROUND_ROBIN)
    out = cli("engines")[1]
    assert (out.count("column_filters=true"), out.count("as above: column_filters")) == (1, 1)
    status, out, _ = cli("engines", "two")
    assert (status, "column_filters=true" in out, "one (simulated)" in out) == (0, True, False)
    assert cli("engines", "three")[0] == 2


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_plot(cli, name, start):
    assert cli("run", QUERY, "events.csv", "--engine", "ais", "--plot", name)[0] == 0
    assert Path(name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--plot", "a.png"], "Only a simulated engine has a picture"),
        (["--plot", "a.png", "--engine", f"{WRONG}Plain"], "has no picture"),
        (["--plot", "a.gif", "--engine", "ais"], "must end in .png or .svg or .pdf"),
    ],
)
def test_a_picture_that_cannot_be_drawn_is_refused_before_the_run(cli, arguments, message):
    status, out, error = cli("run", QUERY, "events.csv", *arguments)
    assert (status, out, message in error, os.listdir()) == (2, "", True, ["events.csv"])


def test_explain_puts_each_condition_with_its_step(cli, only_engines):
    only_engines(one=ROUND_ROBIN)
    query = """PATTERN SEQ(A a, !C c, B+ b) WHERE b.x > a.x AND COUNT(b) > 1 AND c.x = 1
               WITHIN 5 CONSUME b"""
    status, out, _ = cli("explain", query)
    steps = [line.strip() for line in out.partition("Steps:\n")[2].splitlines()[:9]]
    assert (status, steps) == (0, [
        "1. A (a), the opener", "no C (c) here", "if c.x = 1", "2. B (b), EACH, 1 or more events",
        "if b.x > a.x", "finally, on the whole candidate", "if COUNT(b) > 1", "Consumes: b",
        "Engines: spec, reference",
    ])  # fmt: skip


def test_an_engine_plugs_in_by_entry_point(cli, monkeypatch, tmp_path, only_engines):
    only_engines(one=ROUND_ROBIN)
    (info := tmp_path / "plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[cepsim.engines]\ntwice = tests.wrong_engines:Repeats\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "twice (simulated)" in cli("engines")[1]
    assert cli("compare", QUERY, "events.csv")[0] == 1


def test_a_new_query_compiles_nothing():
    subprocess_cli("run", QUERY, "events.csv", check=True)
    query = """PATTERN SEQ(A a, SET(B b, B c), !A d) PARTITION BY type
               WHERE ABS(b.x / c.x) > 0.5 WITHIN 9 RETURN a.type AS t"""
    assert (
        subprocess_cli("run", query, "events.csv", check=True).stderr == b"0 matches in 3 events.\n"
    )


@pytest.mark.parametrize("engine", ["reference", "round-robin"])
def test_ctrl_c_stops_a_compiled_loop(engine):
    Path("long.csv").write_text("ts,type\n" + "1,A\n" * 3000)
    rule = "define R() from A()" + "".join(
        f" and each A() as S{i} within 1 from A" for i in range(5)
    )
    endless = f"{rule} and last Never() within 1 from A"
    subprocess_cli("run", endless, "events.csv", "--engine", engine, check=True)
    command = [*COMMAND, "run", endless, "long.csv", "--engine", engine, "-o", "out.csv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "No event has type" in process.stderr.readline()
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().strip()) == (130, "Interrupted.")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("engine", ["Exits", "CannotRefuse"])
@pytest.mark.parametrize(
    "command",
    [["run", QUERY, "events.csv"], ["compare", QUERY, "events.csv"], ["verify"]],
    ids=lambda words: words[0],
)
def test_a_broken_engine_never_passes_and_shows_no_traceback(cli, command, engine):
    status, out, error = cli(*command, "--engine", WRONG + engine)
    assert status != 0
    assert "The engine crashed" in out + error


def test_verifying_nothing_is_no_pass(cli):
    query = "PATTERN SEQ(A a, B b) WITHIN 1 day FROM EVERY 1 s"
    status, _, error = cli("verify", "--query", query, "--engine", "round-robin", "--examples", 1)
    assert (status, "Nothing was verified" in error) == (2, True)


@pytest.mark.parametrize("content", ["foo,bar\n", "query,window,events.a\nq1,true,1\n"])
def test_diff_refuses_what_is_no_result(cli, content):
    Path("odd.csv").write_text(content)
    assert cli("diff", "odd.csv", "odd.csv")[0] == 2


def test_numpy_values_among_an_engines_metrics_are_written_as_numbers(cli, monkeypatch):
    monkeypatch.setattr(RoundRobin, "own_metrics", lambda _: {"a": np.int64(3), "b": np.ones(1)})
    Path("e.csv").write_text("ts,type\n1,A\n2,B\n")
    arguments = "--engine", "round-robin", "--metrics", "m.json"
    assert cli("run", "PATTERN SEQ(A a, B b) WITHIN 5", "e.csv", *arguments)[0] == 0
    assert json.loads(Path("m.json").read_text())["engine"] == {"a": 3, "b": [1.0]}
