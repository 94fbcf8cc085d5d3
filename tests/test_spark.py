"""The pipeline on an embedded Spark."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest

import cepsim
from cepsim.cli.common import with_spark_values
from cepsim.results.reading import ResultFile
from tests.support import EXAMPLES, FLIGHTS, subprocess_cli

pytestmark = pytest.mark.xdist_group("spark")

TWO_QUERIES = """
    PATTERN SEQ(A a, B+ b) PARTITION BY key WHERE b.x > a.x WITHIN 40 s
    RETURN a.key AS key, a.ts AS at;
    define R(n: int) from C() and last B(x < 500) within 9 s from C
    where n = Count(A() within 5 s from B) consuming B"""


def test_a_data_frame_gives_a_data_frame(spark):
    table = cepsim.generate("uniform", 3000, keys=10)
    table = table.set_column(0, "ts", table["ts"].cast(pa.timestamp("s", "UTC")))
    table = table.set_column(2, "key", table["key"].cast(pa.string()))
    table = table.append_column("a.dotted name", table["x"])
    found = cepsim.spark.detect(spark.createDataFrame(table), TWO_QUERIES, piece_events=1500)
    expected = cepsim.run(TWO_QUERIES, table).to_arrow()
    assert found.toArrow().to_pylist() == expected.to_pylist()
    assert len(expected) > 1000


def test_the_command_equals_a_local_run(spark, cli, tmp_path):
    pyarrow.parquet.write_table(pyarrow.parquet.read_table(FLIGHTS), "f.parquet", 15_000)
    common = EXAMPLES / "delay-storm.cep", "f.parquet", "--slack", "4h", "--late", "drop"
    local = cli("run", *common, "-o", "local.parquet", "--late-ids", "local.txt")
    outputs = "-o", "spark.parquet", "--late-ids", "spark.txt", "--metrics", "m.json"
    assert cli("run", "--spark", *common, *outputs, "--set", "piece_events=6000") == local
    assert (tmp_path / "spark.txt").read_text() == (tmp_path / "local.txt").read_text()
    assert json.loads((tmp_path / "m.json").read_text())["consumption_rounds"] > 0
    assert cli("diff", "local.parquet", "spark.parquet")[0] == 0
    assert len(ResultFile("spark.parquet")) > 10


def test_text_goes_to_standard_output_and_to_csv(spark, cli, tmp_path):
    cli("generate", "uniform", "--events", 300, "--set", "keys=3", "-o", "e.csv")
    run = "run", TWO_QUERIES, "e.csv", "--time-unit", "s"
    assert cli(*run, "--spark") == cli(*run)
    assert cli(*run, "--spark", "-o", "spark.csv") == cli(*run, "-o", "local.csv")
    assert (tmp_path / "spark.csv").read_text() == (tmp_path / "local.csv").read_text()


def test_a_workers_error_is_one_message_and_keeps_the_old_result(spark, cli, tmp_path):
    (tmp_path / "e.csv").write_text(f"ts,type,x\n1,A,{2**62}\n")
    (tmp_path / "out.parquet").write_text("earlier")
    query = "PATTERN SEQ(A a) WITHIN 1 RETURN a.x * 4 AS y"
    assert cli("run", query, "e.csv", "--spark", "-o", "out.parquet") == cli("run", query, "e.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["e.csv", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--engine", "cdp"], "cepsim sweep"),
        (["--set", "cores=3"], "no option 'cores'"),
        (["--set", "piece_events=0"], "piece_events must be"),
        (["-o", "mine.parquet"], "holds more than an earlier result"),
    ],
)
def test_refusals_come_before_spark_starts(cli, tmp_path, arguments, words):
    (tmp_path / "mine.parquet").mkdir()
    (tmp_path / "mine.parquet/notes.txt").touch()
    status, _, error = cli("run", "PATTERN SEQ(A a) WITHIN 1", FLIGHTS, "--spark", *arguments)
    assert status == 2
    assert words in error


def test_an_input_is_never_overwritten(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "out.parquet").mkdir()
    part = "out.parquet/part-00000-0000000.parquet"
    for name in ("e.csv", "e.parquet", part):
        cli("generate", "uniform", "--events", 3, "-o", name)
    query = "PATTERN A a WITHIN 1"
    assert "overwrite an input" in cli("run", query, "~/e.csv", "-o", "~/e.csv")[2]
    for events, to in (("~/e.parquet",) * 2, (part, "out.parquet")):
        with pytest.raises(cepsim.CepsimError, match="overwrite an input"):
            cepsim.spark.run(query, events, to)


def test_diff_checks_parquet_that_is_equal(cli):
    bad = pa.table({"query": ["q"], "window": pa.nulls(1, pa.int64()), "events.a": [1.5]})
    pyarrow.parquet.write_table(bad, "bad.parquet")
    assert "malformed" in cli("diff", "bad.parquet", "bad.parquet")[2]


def test_missing_java_says_what_to_install(tmp_path):
    query = "PATTERN SEQ(A a) WITHIN 1"
    run = subprocess_cli("run", query, FLIGHTS, "--spark", env={"PATH": str(tmp_path)}, text=True)
    assert run.returncode == 2
    assert "Install Java 17" in run.stderr


def test_the_embedded_session_listens_on_loopback_only(spark):
    settings = spark.sparkContext.getConf()
    assert settings.get("spark.driver.bindAddress") == "127.0.0.1"
    assert spark.sparkContext.uiWebUrl is None


def test_the_master_is_optional():
    assert with_spark_values(["--spark", "q.cep", "--spark"]) == ["--spark=", "q.cep", "--spark="]
    for master in ("local", "local[2]", "spark://host:7077", "yarn"):
        assert with_spark_values(["--spark", master]) == ["--spark", master]


def test_diff_finds_one_change_in_a_large_folder(cli, tmp_path):
    table = cepsim.run(
        "PATTERN SEQ(A a) WITHIN 1", cepsim.generate("uniform", 200_000, types="A")
    ).to_arrow()
    pyarrow.parquet.write_table(table, "whole.parquet")
    (folder := tmp_path / "parts.parquet").mkdir()
    for name, rows in {
        "1": table[:70_000],
        "2": table[70_000:150_000],
        "3": table[149_999:],
    }.items():
        pyarrow.parquet.write_table(rows, folder / name)
    status, out, _ = cli("diff", "whole.parquet", folder)
    assert status == 1
    assert "Match 150,001" in out
    assert 'duplicate of {"query": "q1", "window": 149999' in out
