"""Running a sweep, keeping its rows, and running them again."""

import errno
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import cepsim
from cepsim.results.result import Answer, Result
from cepsim.sim.settings import Costs, host_processors
from cepsim.spark import campaign, fanout
from cepsim.spark.code import with_imports
from cepsim.spark.sweep import bench, planner, store, streams
from tests import sweep_engines
from tests.support import ROOT
from tests.sweep_engines import runs

QUERY = "PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 10 RETURN a.x AS x"
SMALL = {
    "query": QUERY,
    "generator": {"kind": "uniform", "events": 300},
    "engine": "round-robin",
}
on_spark = pytest.mark.xdist_group("spark")


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copy(sweep_engines.__file__, "own.py")
    return SMALL | {"engine": "own.py:Scripted", "options": {"folder": str(tmp_path)}}


@pytest.fixture
def sweep(tmp_path, monkeypatch, sweep_in_process):
    monkeypatch.chdir(tmp_path)
    return lambda given, **options: cepsim.sweep(given, "out", spark=False, report=False, **options)


def column(swept, *names):
    cells = list(zip(*(swept.table[name].to_pylist() for name in names), strict=True))
    return cells if len(names) > 1 else [cell for (cell,) in cells]


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or real(*a, **k))
    return calls


def test_points_on_real_threads_run_alone(sweep, monkeypatch):
    queued, submit = [], fanout.LocalFanout.submit

    def noting(self, function, orders, then):
        queued.append((orders[0].point.is_on_threads, self.unanswered + len(orders)))
        submit(self, function, orders, then)

    monkeypatch.setattr(fanout.LocalFanout, "submit", noting)
    machines = {"options.machine": ["threads", "threads-model"], "options.host_cores": "auto"}
    swept = sweep(SMALL | machines | {"cores": [1, 2]})
    assert [max(n for real, n in queued if real == side) for side in (True, False)] == [1, 2]
    assert set(column(swept, "status", "simulated", "options.host_cores")) == {
        ("equal", False, None),
        ("equal", True, len(host_processors())),
    }


def test_a_row_is_what_a_run_gives(sweep):
    arrival = {"disorder": "uniform:share=0.5,max=9", "slack": 4, "late": "drop"}
    swept = sweep(SMALL | arrival | {"cores": [1, 3], "seed": [0, 5], "options.batch_size": 2})
    assert swept.ok and swept.counts == {"equal": 4}
    assert swept.table.equals(pyarrow.parquet.read_table("out/results.parquet"))
    for row in swept.table.to_pylist():
        events = cepsim.generate("uniform", 300, row["seed"])
        alone = cepsim.run(
            QUERY, events, "round-robin", row["cores"], seed=row["seed"], batch_size=2, **arrival
        )
        assert row["matches"] == len(alone) and row["late_events"] == len(alone.late_ids) > 0
        for name in ("duration_s", "latency_p99_s", "bytes_sent", "peak_state_bytes"):
            assert row[name] == alone.metrics[name]
        assert row["work.visit"] == alone.metrics["work"]["visit"]
        assert row["core_utilisation"] == list(alone.metrics["utilisation"].values())


def test_a_warm_up_is_taken_off(sweep):
    """Only terminators cost anything here, and the warm-up has none."""
    query = "define R() from G0S2() and last G0S1() within 50 from G0S2"
    stream = {"states": 2, "history": 900}
    free = {name: 0 for name in Costs.model_fields if name.endswith("_ns")} | {"match_ns": 1000}
    given = {"query": query, "generator": {"kind": "rule-types", "events": 1000} | stream}
    swept = sweep(given | {"engine": "cdp", "options": free, "warm_up_events": [900, 950, 1000]})
    types = cepsim.generate("rule-types", 1000, **stream)["type"].to_pylist()
    assert "G0S2" not in types[:900]
    expected = [types[start:].count("G0S2") * 1e-6 / (1000 - start) for start in (900, 950)]
    assert column(swept, "steady_time_per_event_s")[:2] == pytest.approx(expected)
    assert column(swept, "error")[2] == "warm_up_events is 1,000, and there are 1,000 events."


def test_each_stream_and_each_reference_is_made_once(sweep, monkeypatch):
    pyarrow.csv.write_csv(cepsim.generate("uniform", 200), "e.csv")
    made, read = (counted(monkeypatch, streams, name) for name in ("generate", "open_source"))
    references = counted(monkeypatch, bench.Bench, "reference")
    queries = [QUERY, "PATTERN SEQ(A a, C c) WHERE c.key > a.key WITHIN 5"]
    grid = {"query": queries, "seed": [0, 1], "cores": [1, 2], "points": [{}, {"events": "e.csv"}]}
    assert sweep(SMALL | grid).counts == {"equal": 16}
    assert (len(made), len(read), len(references)) == (2, 1, 2 * (2 + 1))


def test_every_way_to_go_wrong_is_a_row(scripted, cli, tmp_path):
    for cores, action in enumerate(["raise", "repeat", "segfault"], 2):
        Path(str(cores)).write_text(action)
    others = [
        {"engine": "ais", "query": "define R() from A() and last B() within 3 from A"},
        {"disorder": "uniform:max=9", "slack": 1},
        {"columns.ts": "when"},
    ]
    experiment = scripted | {"points": [{"cores": [1, 2, 3, 4, 5]}, *others]}
    swept = cepsim.sweep(experiment, "out", spark=False, report=False)
    expected = [
        ("equal", ""), ("failed", "ValueError: <b>scripted</b> (own.py"),
        ("differs", "has a duplicate of"), ("failed", "died of SIGSEGV"), ("equal", ""),
        ("unsupported", "ais cannot run query 'R'"), ("failed", "No reference result: The event"),
        ("failed", "No stream: events has no column 'when'"),
    ]  # fmt: skip
    for (status, error), wanted in zip(column(swept, "status", "error"), expected, strict=True):
        assert status == wanted[0] and wanted[1] in (error or "")
    assert not swept.ok

    differing = column(swept, "point")[2]
    status, out, _ = cli("rerun", "out", differing[:8], "-o", "wrong.jsonl")
    assert status == 1 and "has a duplicate of" in out and "are as stored" in out
    assert len(Path("wrong.jsonl").read_text().splitlines()) == column(swept, "matches")[2]
    Path("3").unlink()
    status, out, _ = cli("rerun", "out", differing)
    assert status == 0 and "status is equal, and was differs" in out
    shutil.rmtree("cache")
    status, _, error = cli("rerun", "out", differing)
    assert status == 2 and "add --trust" in error


def test_a_hang_is_a_timeout(scripted):
    Path("1").write_text("wait")
    swept = cepsim.sweep(scripted | {"timeout_s": 0.3}, "out", spark=False, report=False)
    assert column(swept, "status", "error") == [("timeout", "Stopped after 0.3 s.")]


def test_running_again_resumes_and_retries_only_if_asked(sweep, scripted, tmp_path):
    class Interrupted(Exception):
        pass

    def stop_at_two(progress):
        seen.append(progress)
        if progress.done == 2:
            raise Interrupted

    experiment, seen = scripted | {"cores": [1, 2, 3, 4]}, []
    Path("2").write_text("raise")
    with pytest.raises(Interrupted):
        sweep(experiment, progress=stop_at_two)
    assert seen[0] == (0, 4, None) and seen[-1].seconds_left > 0
    stored = pyarrow.parquet.read_table("out/results.parquet")
    for table in (stored, cepsim.sweep_points(experiment, "out")):
        assert table["status"].to_pylist() == ["equal", "failed", "waiting", "waiting"]
    Path("2").unlink()
    assert [sweep(experiment).ran, sweep(experiment).ran] == [2, 0]
    retried = sweep(experiment, retry=True)
    assert retried.ok and column(retried, "error") == [None] * 4
    assert [cores for cores, _ in runs(tmp_path)] == [1, 2, 3, 4, 2]


@pytest.mark.parametrize("changed", ["q.cep", "e.csv", "own.py", "beside.py", "code"])
def test_changed_inputs_and_code_are_kept_apart(changed, sweep, scripted, monkeypatch):
    Path("q.cep").write_text(QUERY)
    Path("e.csv").write_text("ts,type,x\n1,A,1\n2,B,2\n")
    Path("beside.py").write_text("")
    Path("own.py").write_text(f"{Path('own.py').read_text()}\ndef later():\n    import beside\n")
    experiment = scripted | {"query": "q.cep", "points": [{"events": "e.csv"}]}
    first = sweep(experiment)
    with monkeypatch.context() as patch:
        original = b"" if changed == "code" else Path(changed).read_bytes()
        if changed == "code":
            patch.setattr(planner, "code_version", lambda: "other")
        else:
            Path(changed).write_bytes(original + (b"3,B,3\n" if changed == "e.csv" else b"\n"))
        if changed in ("q.cep", "e.csv"):
            with pytest.raises(cepsim.CepsimError, match=f"{changed} has changed"):
                cepsim.rerun("out", column(first, "point")[0])
        second = sweep(experiment)
        assert (second.ran, len(second.table), second.superseded) == (1, 1, 1)
        assert column(second, "point") != column(first, "point")
    Path(changed).write_bytes(original)
    again = sweep(experiment)
    assert again.ran == 0 and again.table.equals(first.table)


def test_a_folder_of_events_is_an_input(sweep):
    Path("parts").mkdir()
    events, experiment = cepsim.generate("uniform", 200), SMALL | {"points": [{"events": "parts"}]}
    for part, count in ((0, 100), (1, 200)):
        pyarrow.parquet.write_table(events.slice(100 * part, 100), f"parts/{part}.parquet")
        assert column(sweep(experiment), "status", "events") == [("equal", count)]


def test_a_profile_is_an_input_beside_the_experiment(tmp_path):
    def point():
        [row] = cepsim.sweep_points(tmp_path / "e.toml").to_pylist()
        return row["point"]

    profile = Path(shutil.copy(ROOT / "cepsim/sim/gpus/gtx460.toml", tmp_path / "mine.toml"))
    (tmp_path / "e.toml").write_text(
        f'query = "{QUERY}"\ngenerator = "uniform"\nengine = "cdp-gpu"\n'
        'options.gpu_profile = "mine.toml"'
    )
    before = point()
    profile.write_text(f"{profile.read_text()}\n")
    assert point() != before


def test_rows_survive_a_driver_that_never_wrote_the_table(sweep, monkeypatch):
    experiment = SMALL | {"cores": [1, 2], "slack": [0, "none", 2.5]}
    with monkeypatch.context() as patch:
        patch.setattr(store.Store, "save", lambda self: setattr(self, "table", None))
        sweep(experiment)
    with Path("out", store.JOURNAL).open("a") as journal:
        journal.write('\n{"point": "torn')
    swept = sweep(experiment)
    assert (swept.ran, swept.counts) == (0, {"equal": 6})
    assert Path("out", store.JOURNAL).read_text() == ""


def test_a_full_disk_names_the_folder(sweep, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store.os, "fsync", full)
    with pytest.raises(cepsim.CepsimError, match="folder out: No space left"):
        sweep(SMALL)


def test_a_folder_that_is_not_ours_is_left_alone(sweep):
    with (
        store.open_store(Path("out"), []),
        pytest.raises(cepsim.CepsimError, match="Another sweep"),
    ):
        sweep(SMALL)
    for metadata, message in [({}, "not written by a sweep"), ({"cepsim.sweep.version": "9"}, "9")]:
        theirs = pa.table({"mine": [1]}, metadata=metadata)
        pyarrow.parquet.write_table(theirs, "out/results.parquet")
        with pytest.raises(cepsim.CepsimError, match=message):
            sweep(SMALL)
        assert pyarrow.parquet.read_table("out/results.parquet").equals(theirs)


@pytest.mark.filterwarnings("ignore:The code has changed")
def test_a_stored_table_of_version_1_opens_reruns_and_is_kept(sweep):
    shutil.copytree(ROOT / "tests/sweeps/version-1", "out")
    rows = list(store.stored_rows(Path("out")).values())
    assert Counter(row["status"] for row in rows) == {"equal": 2, "unsupported": 2}
    again = cepsim.rerun("out", next(row["point"] for row in rows if row["status"] == "equal"))
    assert again.row["status"] == "equal" and len(again.result) == again.stored["matches"] > 0
    assert sweep(SMALL).superseded == 4


def test_a_digest_sees_values_but_not_what_lies_under_nulls():
    def digest(*columns):
        table = pa.table(list(columns), names=[f"c{n}" for n in range(len(columns))])
        return bench.result_digest(Result([Answer("q", len(table), lambda: table)], {}, []))

    def masked(*values):
        return pa.array(np.array(values), mask=np.array([False, True]))

    lists = pa.large_list(pa.int64())
    assert digest(masked(1, 2)) == digest(masked(1, 3))
    distinct = [
        [1, None], [None, 1], [1, 2], [2, 1], [1.0, 2.0], ["ab", "c"], ["a", "bc"], [True, False],
        [True, True], pa.array([[1], [2, 3]], lists), pa.array([[1, 2], [3]], lists),
    ]  # fmt: skip
    assert len({digest(pa.array(cells)) for cells in distinct}) == len(distinct)


def test_an_engine_travels_with_what_it_imports(tmp_path):
    files = {"e.py": "import a, os\nfrom p.m import x", "a.py": "import e", "unused.py": ""}
    (tmp_path / "p").mkdir()
    for name, text in (files | {"p/__init__.py": "", "p/m.py": "x = 1"}).items():
        (tmp_path / name).write_text(text)
    assert with_imports(tmp_path / "e.py").keys() == {"e.py", "a.py", "p/__init__.py", "p/m.py"}


@on_spark
def test_the_command_on_spark(spark, cli, tmp_path):
    Path("x").mkdir()
    Path("x/q.cep").write_text(QUERY.replace("10", "${window}"))
    Path("x/e.toml").write_text(
        'query = "q.cep"\nparameters.window = [5, 9]\nengine = "round-robin"\n'
        'generator = { kind = "uniform", events = 300 }\nseed = { from = 0, to = 4 }'
    )
    status, out, _ = cli("sweep", "x/e.toml", "-o", "out")
    assert (status, out.splitlines()[0]) == (0, "10 points: 10 equal. Ran 10 now.")
    assert "Report: out/report.html" in out and Path("out/report.html").exists()
    row = pyarrow.parquet.read_table("out/results.parquet").to_pylist()[-1]
    assert json.loads(row["settings"])["parameters.window"] == 9
    again = cepsim.rerun("out", row["point"])
    assert again.changed == [] and len(again.result) == row["matches"] > 0


@on_spark
def test_a_worker_with_other_code_is_an_error(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(fanout, "code_version", lambda: "another")
    with pytest.raises(cepsim.CepsimError, match=r"has other code than the driver.*another"):
        cepsim.sweep(SMALL, tmp_path, spark=spark)
    assert store.stored_rows(tmp_path) == {}


@on_spark
def test_verify_on_spark_brings_back_counterexamples(spark, cli, monkeypatch):
    monkeypatch.setattr(campaign, "_SHARE_CASES", 40)
    shutil.copy(ROOT / "tests/wrong_engines.py", "wrong.py")
    options = "--engine", "wrong.py:Raises", "--query", "PATTERN SEQ(A a, B b) WITHIN 5"
    status, out, _ = cli("verify", *options, "--examples", 80, "--spark")
    saved = min(Path("counterexamples").glob("*.json"), key=lambda path: path.stat().st_size)
    assert status == 1 and "wrong.py:Raises: FAILED" in out
    assert len(json.loads(saved.read_text())["case"]["events"]) == 3


def test_shares_split_a_budget_and_merge_their_findings(monkeypatch):
    from cepsim.properties.campaign import Report
    from cepsim.properties.case import Case, Counterexample, Finding, Subject

    def verify(engine, seed, examples):
        seeds.append(seed)
        number, subject = seed >> 32, Subject(engine=engine)
        report = Report(subject, {"seen": 1, "unseen": 0}, cases=examples)
        if number:
            case = Case(query="q", events=[{"type": "A", "x": number}] * (6 - number % 2))
            finding = Finding(broke="result", message="")
            report.counterexample = Counterexample(subject=subject, finding=finding, case=case)
        return report

    seeds = []
    monkeypatch.setattr(campaign.verifier, "verify", verify)
    monkeypatch.setattr("hypothesis.configuration.set_hypothesis_home_dir", lambda path: None)
    report = campaign.spread(fanout.LocalFanout(), "rip", {"examples": 2003, "seed": 7})
    assert seeds[0] == 7 and len(set(seeds)) == 5
    assert (report.cases, report.probes["seen"], report.unreached) == (2003, 5, ["unseen"])
    assert [len(each.case.events) for each in report.counterexamples] == [5, 6]
    assert (report.shares, report.failed_shares) == (5, 4)
