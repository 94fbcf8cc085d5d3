"""The Spark pipeline's logic, against the reference. `test_spark.py` runs it on Spark."""

import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import cepsim
from cepsim.errors import LimitExceeded
from cepsim.properties import strategies
from tests.local_parts import job, of_file, of_rows, records
from tests.support import CONFORMANCE, EXAMPLES, FLIGHTS, stream

pytestmark = pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")


def outcome(work):
    try:
        return work()
    except LimitExceeded:
        assume(False)
    except cepsim.CepsimError as error:
        return re.sub(r"'\w+' overflows.*", "overflows", str(error), flags=re.DOTALL).split(": ")[
            -1
        ]


@pytest.mark.parametrize("file", CONFORMANCE, ids=lambda file: file.stem)
def test_conformance(file):
    if not file.exists():
        pytest.skip("not part of the repository")
    for case in map(json.loads, file.read_text().splitlines()):
        if rows := case.get("events"):
            sliced = job(case["query"], len(rows) // 3 + 1, case.get("slack"))
            pipeline = of_rows(sliced, rows, [len(rows) // 2])
        else:
            sliced = job(case["query"], 400, case.get("slack"))
            pipeline = of_file(sliced, file.with_name(case["events_file"]))
        assert records(pipeline) == case["matches"], case["name"]


@settings(max_examples=300)
@given(strategies.cases(), st.integers(1, 6), st.data())
def test_borders_anywhere(case, piece_events, data):
    """With pieces this small every event is sampled, so borders fall in ties and in chains."""
    borders = sorted(data.draw(st.lists(st.integers(0, len(case.events)), max_size=3)))
    unit = case.time_unit or "us"
    events = cepsim.read_events(case.events, time_unit=unit)
    sliced = job(case.query, piece_events, case.slack, time_unit=unit)
    expected = outcome(
        lambda: cepsim.run(case.query, events, slack=case.slack, late="drop").to_records()
    )
    assert outcome(lambda: records(of_rows(sliced, case.events, borders))) == expected


@pytest.mark.parametrize("slack", [None, "120min"])
@pytest.mark.parametrize("name", ["growing-delay", "delay-storm", "cancellations"])
def test_a_month_of_flights(name, slack, tmp_path):
    pyarrow.parquet.write_table(
        pyarrow.parquet.read_table(FLIGHTS), file := tmp_path / "f.parquet", row_group_size=2000
    )
    query = (EXAMPLES / f"{name}.cep").read_text()
    expected, pipeline = (
        cepsim.run(query, file, slack=slack, late="drop"),
        of_file(job(query, 3000, slack), file),
    )
    assert records(pipeline) == expected.to_records()
    assert pipeline.metrics["pieces"] > 5
    if slack:
        assert [id for ids in pipeline.on_time.late_ids() for id in ids] == expected.late_ids


@pytest.mark.parametrize(
    "window",
    ["WITHIN 30", "WITHIN 9 EVENTS", "WITHIN 9 EVENTS FROM EVERY 7 EVENTS",
     "WITHIN 30 FROM EVERY 7", "UNTIL C z"],
)  # fmt: skip
@pytest.mark.parametrize("partition", ["", "PARTITION BY key"])
def test_a_hot_key_among_many(partition, window):
    rows = cepsim.generate("uniform", 6000, keys=100).to_pylist()
    rows = [row | {"key": min(row["key"], 40), "ts": row["ts"] // 3} for row in rows]
    rare = " AND z.x < 20" * ("UNTIL" in window)
    query = f"PATTERN SEQ(A a, B b) {partition} WHERE b.x > a.x{rare} {window} CONSUME b"
    pipeline = of_rows(job(query, 700), rows, [1000, 4500])
    assert records(pipeline) == cepsim.run(query, rows).to_records()
    assert pipeline.metrics["pieces"] > 7
    assert pipeline.metrics["consumption_rounds"] > 0


def test_a_chain_that_never_settles_by_itself_costs_no_square():
    rows, query = stream("A" * 303), "PATTERN SEQ(A a, A b) WITHIN 1 CONSUME ALL"
    pipeline = of_rows(job(query, 3), rows)
    assert records(pipeline) == cepsim.run(query, rows).to_records()
    assert pipeline.metrics["speculative_runs"] < 5 * pipeline.metrics["pieces"]


def test_a_guess_that_holds_is_not_run_again():
    rows = stream("AB" * 20)
    pipeline = of_rows(job("PATTERN SEQ(A a, B b) WITHIN 1 CONSUME ALL", 4), rows)
    assert (pipeline.metrics["consumption_rounds"], pipeline.metrics["speculative_runs"]) == (1, 9)


def lines(*columns, header="ts,type,x", separator=","):
    rows = zip(*columns, strict=True)
    return "\n".join([header.replace(",", separator), *(separator.join(map(str, r)) for r in rows)])


def times(most, last):
    return lines([most] * (N - 1) + [last], TYPES, TICKS)


def json_lines(**columns):
    return "\n".join(map(json.dumps, stream(TYPES, **columns)))


N = 40
TICKS, TYPES = range(N), "A" * N
FILES = {
    "whole numbers, then a float": lines(TICKS, TYPES, [*range(N - 1), 0.5]),
    "empty, then numbers": lines(TICKS, TYPES, [""] * (N - 2) + [1, 2]),
    "numbers, then a code": lines(TICKS, TYPES, [7] * (N - 1) + ["007"]),
    "numbers, then too large": lines(TICKS, TYPES, [7] * (N - 1) + [2**63]),
    "placeholders, then text": lines(TICKS, TYPES, ["NA"] * (N - 1) + ["EU"]),
    "placeholders, then numbers": lines(TICKS, TYPES, ["NA"] * (N - 1) + [3]),
    "dates, then text": lines(TICKS, TYPES, ["2020-01-01"] * (N - 1) + ["soon"]),
    "one cell settles the comma": lines(TICKS, TYPES, ["1,200"] * (N - 1) + ["1,5"], separator=";"),
    "none settles the comma": lines(TICKS, TYPES, ["1,200"] * N, separator=";"),
    "a late fraction in ts": lines([*range(N - 1), N - 0.25], TYPES, TICKS),
    "one date settles the order": times("01/02/2020 00:00", "13/02/2020 00:00"),
    "a late nanosecond": times("2020-01-01 00:00:00", "2020-01-01 00:00:00.000000001"),
    "a bad time": lines([*range(N - 5), "soon", *range(4)], TYPES, TICKS),
    "no type": lines(TICKS, ["A"] * (N - 1) + [""], TICKS),
    "a repeated id": lines(TICKS, TYPES, TICKS, [*range(N - 1), 17], header="ts,type,x,id"),
    "line breaks in quotes": lines(TICKS, TYPES, ['"a\n1,A,""b""\n"', "c"] * (N // 2)),
    "a title, a mark and CRLF": "\ufeffMy events\n\n"
    + lines(TICKS, TYPES, TICKS, header="TS,Type,X").replace("\n", "\r\n\r\n"),
    "a stray quote": lines(TICKS, TYPES, ['5" disk'] + ['"see, also\n1,A,z"'] * (N - 1)),
    "a cell longer than a chunk": lines(TICKS, TYPES, ["a", '"' + "1,A,b\n" * 50 + '"'] * (N // 2)),
    "placeholders, then dates": lines(range(99), "A" * 99, ["NA"] * 90 + ["2020-01-01"] * 9),
    "a date that is none": lines(TICKS, TYPES, ["2020-01-01"] * (N - 1) + ["2020-02-30"]),
    "a list that is none": lines(TICKS, TYPES, ["[NA]"] * (N - 1) + ["[a]"]),
    "exponents in ts": lines(["1e1"] * (N - 1) + ["1e-1"], TYPES, TICKS),
    "noise, then a fraction": lines([0, 1.0000000000000002, *range(N - 3), 0.5], TYPES, TICKS),
    "JSON, large and then fractional": json_lines(x=[2**53 + 1] * (N - 1) + [0.5]),
    "JSON, an unused mixed column": json_lines(x=TICKS, X=[1] * (N - 1) + ["a"]),
    "a header alone": "ts,type,x\n" + "\n" * 200,
    "JSON": "\n".join(
        json.dumps({"ts": n, "type": "A"} | ({"x": n / 2 if n > 35 else n} if n > 20 else {}))
        for n in TICKS
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", FILES)
def test_files_read_in_chunks_as_they_do_whole(name, tmp_path):
    (file := tmp_path / "events.txt").write_bytes(FILES[name].encode())
    query = "PATTERN SEQ(A a, A b) WITHIN 2 EVENTS RETURN a.x AS x, b.ts - a.ts AS gap"

    def typed(work):
        try:
            return repr(work())
        except cepsim.CepsimError as error:
            return str(error)

    expected = typed(lambda: cepsim.run(query, file).to_records())
    assert typed(lambda: records(of_file(job(query, 2), file))) == expected


def test_dates_after_many_placeholders_are_dates(tmp_path):
    (file := tmp_path / "events.csv").write_text(FILES["placeholders, then dates"])
    assert cepsim.read_events(file).columns["x"].kind.name == "INSTANT"


@pytest.mark.parametrize(
    "kind", [pa.float16(), pa.decimal32(5, 2), pa.decimal128(5, 2), pa.uint8()]
)
def test_narrow_parquet_types(kind, tmp_path):
    x = pa.array(["7", "9"] * 4 if kind == pa.uint8() else ["-999.5", "2"] * 4)
    x = x.cast(pa.float32()).cast(kind) if kind == pa.float16() else x.cast(kind)
    table = pa.table({"ts": range(8), "type": ["A"] * 8, "x": x})
    pyarrow.parquet.write_table(table, file := tmp_path / "e.parquet", row_group_size=2)
    query = "PATTERN A a WITHIN 1 RETURN a.x AS x"
    assert records(of_file(job(query, 2), file)) == cepsim.run(query, file).to_records()


def test_an_ignored_id_column_may_hold_anything(tmp_path):
    (file := tmp_path / "events.jsonl").write_text(json_lines(id=[1, "a"] * (N // 2)))
    assert len(records(of_file(job("PATTERN A a WITHIN 1", 2, id=""), file))) == N


@pytest.mark.parametrize(("first", "rest"), [("n/a yet", "12 kg"), ("12 kg", "heavy")])
def test_text_looks_numeric_or_not_by_the_same_rows(first, rest, tmp_path):
    (file := tmp_path / "events.csv").write_text(lines(TICKS, TYPES, [first] * 15 + [rest] * 25))
    query = "PATTERN SEQ(A a, A b) WHERE a.x <= b.x WITHIN 1"
    expected = outcome(lambda: cepsim.run(query, file).to_records())
    assert outcome(lambda: records(of_file(job(query, 2), file))) == expected


def test_the_largest_id_on_a_windows_edge():
    rows = stream("AAAAB", ts=[0, 0, 0, 0, 3], id=[0, 1, 2, 3, 2**63 - 1])
    assert len(records(of_rows(job("PATTERN SEQ(A a, B b) WITHIN 3", 1), rows))) == 4


def test_a_folder_is_its_files_in_turn(tmp_path):
    (tmp_path / "1.csv").write_text("ts,type\n1,A\n3,B\n")
    (tmp_path / "2.csv.gz").write_bytes(gzip.compress(b"type,ts\nB,2\n"))
    (tmp_path / "_SUCCESS").touch()
    found = records(of_file(job("PATTERN SEQ(A a, B b) WITHIN 5", 10), tmp_path))
    assert [match["events"] for match in found] == [{"a": 0, "b": 2}, {"a": 0, "b": 1}]


def test_a_late_event_is_the_same_error():
    rows = stream("AAAAAA", ts=[5, 9, 1, 8, 2, 9], arrival=[6, 5, 4, 3, 2, 1])
    with pytest.raises(cepsim.CepsimError) as local:
        cepsim.run("PATTERN SEQ(A a) WITHIN 1", rows, slack=3)
    with pytest.raises(cepsim.CepsimError, match=re.escape(str(local.value))):
        of_rows(job("PATTERN SEQ(A a) WITHIN 1", 2, 3, "error"), rows, [1, 4])
