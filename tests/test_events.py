import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

import cepsim
from cepsim.events.kinds import Kind
from tests.support import stream, subprocess_cli

QUERY = """PATTERN SEQ(A a, B b) WHERE b.amount > a.amount WITHIN 1 hour
           RETURN a.city AS city, b.amount AS amount, a.ok AS ok, b.ts AS seen"""
EXPECTED = [
    {
        "query": "q1",
        "window": 0,
        "events": {"a": 0, "b": 1},
        "values": {"city": "Zürich", "amount": 1300.25, "ok": True, "seen": "2024-03-14T09:05:00Z"},
    }
]
CLEAN = (
    "ts,type,city,amount,ok\n"
    "2024-03-14 09:00:00,A,Zürich,950.5,true\n"
    "2024-03-14 09:05:00,B,Oslo,1300.25,false\n"
    "2024-03-14 11:00:00,B,,,\n"
)
ROWS = stream(
    "ABB",
    ts=[datetime(2024, 3, 14, *clock, tzinfo=UTC) for clock in ((9, 0), (9, 5), (11, 0))],
    city=["Zürich", "Oslo", None],
    amount=[950.5, 1300.25, None],
    ok=[True, False, None],
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1300", "1.300"),
    "thousands spaces": SEMICOLONS.replace("1300", "1\u00a0300"),
    "thousands commas": CLEAN.replace("1300.25", '"1,300.25"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Orders, March 2024\n\n" + CLEAN,
    "blank rows": CLEAN.replace("true\n", "true\n\n,,,,\n  \n"),
    "header in capitals": CLEAN.replace("ts,type,city,amount", "TS, Type ,City,AMOUNT"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "missing as NA": CLEAN.replace(",,,", ",,NA,NA"),
    "zones": CLEAN.replace("4 09", "4T10").replace(":00,", ":00+01:00,").replace(" 11", "T12"),
    "day first": CLEAN.replace("2024-03-14", "14/03/2024"),
    "month first": CLEAN.replace("2024-03-14", "3/14/2024").replace(":00,", " AM,"),
    "month names": CLEAN.replace("2024-03-14", "14 Mar 2024"),
    "json lines": "".join(json.dumps(row, default=str) + "\n\n" for row in ROWS),
}


def read(tmp_path, text, **options):
    (path := tmp_path / "events.txt").write_bytes(
        text if isinstance(text, bytes) else text.encode()
    )
    return cepsim.read_events(path, **options)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_files_as_people_save_them(tmp_path, form, pack):
    assert cepsim.run(QUERY, read(tmp_path, pack(SAVED_AS[form].encode()))).to_records() == EXPECTED


@pytest.mark.parametrize(
    "make",
    [
        list,
        pa.Table.from_pylist,
        polars.DataFrame,
        lambda rows: polars.DataFrame(rows).cast({"type": polars.Categorical}),
        pandas.DataFrame,
        lambda rows: pandas.DataFrame(rows).astype({"type": "category"}).set_index("ts"),
        lambda rows: pandas.DataFrame(rows).set_index("ts", drop=False),
        lambda rows: pandas.DataFrame(rows).to_dict("records"),
    ],
)
def test_tables(make):
    assert cepsim.run(QUERY, make(ROWS)).to_records() == EXPECTED


@pytest.mark.parametrize("form", ["csv", "parquet", "gzipped parquet"])
def test_standard_input(form):
    pyarrow.parquet.write_table(pa.Table.from_pylist(ROWS), sink := pa.BufferOutputStream())
    content = CLEAN.encode() if form == "csv" else sink.getvalue().to_pybytes()
    run = subprocess_cli(
        "run", QUERY, "-", input=gzip.compress(content) if "gz" in form else content
    )
    assert list(map(json.loads, run.stdout.splitlines())) == EXPECTED


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ("007 12", Kind.STRING, ["007", "12"]),
        ("NA US", Kind.STRING, ["NA", "US"]),
        ("192.168.100.200 10.100.200.100", Kind.STRING, ["192.168.100.200", "10.100.200.100"]),
        ("12e345 77e999", Kind.STRING, ["12e345", "77e999"]),
        ("1970-01-02 NA", Kind.INSTANT, [86_400_000_000, None]),
        ('"two\nlines\n" p', Kind.STRING, ["two\nlines", "p"]),
        ("T F", Kind.STRING, ["T", "F"]),
        ("9007199254740993 +1", Kind.INT, [2**53 + 1, 1]),
        ("1 2.5e1", Kind.FLOAT, [1.0, 25.0]),
        ("1 NaN", Kind.INT, [1, None]),
        ('"[1.5,2]" []', Kind.LIST, [[1.5, 2.0], []]),
    ],
)
def test_a_column_gets_one_type(tmp_path, cells, kind, values):
    events = read(tmp_path, "ts,type,x\n" + "".join(f"1,T,{cell}\n" for cell in cells.split(" ")))
    assert (events.columns["x"].kind, [row["x"] for row in events.rows()]) == (kind, values)


def test_a_type_is_decided_on_the_whole_column(tmp_path):
    events = read(tmp_path, "ts,type,x,y\n" + "1,A,1,\n" * 200_000 + "2,A,1.5,p\n")
    assert (events.columns["x"].kind, events.columns["y"].kind) == (Kind.FLOAT, Kind.STRING)


def test_own_column_names_and_arrival_order(tmp_path):
    text = "when,what,serial,seen\n5,B,20,7\n1,A,10,9\n"
    events = read(
        tmp_path, text, ts="when", type="what", id="serial", arrival="seen", time_unit="s"
    )
    query = "PATTERN SEQ(A a, B b) WITHIN 4000 ms RETURN b.when AS t"
    assert [(m["events"], m["values"]) for m in cepsim.run(query, events)] == [
        ({"a": 10, "b": 20}, {"t": 5})
    ]
    assert cepsim.run(query, events, slack="3s", late="drop").late_ids == [10]


def test_nanosecond_fractions_of_an_epoch_stay_apart(tmp_path):
    text = "ts,type\n1700000000.000000002,B\n1700000000.000000001,A\n1700000000.000000003,B\n"
    result = cepsim.run("PATTERN SEQ(A a, B b) WITHIN 1 ns", read(tmp_path, text, time_unit="s"))
    assert [match["events"] for match in result] == [{"a": 1, "b": 0}]


@pytest.mark.parametrize("engine", ["spec", "reference", "round-robin"])
def test_no_events(tmp_path, engine):
    for events in ([], read(tmp_path, "ts,type,amount\n")):
        assert cepsim.run(QUERY, events, engine).to_records() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("time,type\n1,A\n", "no column 'ts'.*--ts"),
        ("ts,type\n1,A\nsoon,B\n", "data row 2, column 'ts': 'soon' is not a time"),
        ("ts,type\n1,A\n,B\n", "data row 2, column 'ts': the event has no ts"),
        ("ts,type\n2024-02-01,A\n2024-02-30,B\n", "data row 2.*'2024-02-30' is not a date-time"),
        ("ts,type\n01/02/2024,A\n", "month and year is ambiguous"),
        ("ts,type\n2024-02-01 10:00Z,A\n2024-02-01 10:00,B\n", "data row 2.*no time zone"),
        ("ts,type\n1e30,A\n", "out of range"),
        ("ts,type\n24-01-15 10:00,A\n", "month and year is ambiguous"),
        ("ts,type\n31/01/2020 10:00:00+02:00,A\n31/01/2020 09:00:00,A\n", "no time zone"),
        (
            '{"ts": "2020-01-01T10:00:00Z", "type": "A"}\n{"ts": "2020-01-01", "type": "A"}',
            "no time zone",
        ),
        ("ts;type\n900;A\n1.200;B\n", "could be 1.200 or 1200"),
        ('ts,type,x\n1,A,"big\n2,A,ok\n3,A,z', "line 2: a quote opens"),
        ('ts\ttype\tx\n0\tA\tp\n1\tA\t"big\n2\tA\t5"\n3\tA\tz\n', "line 3: a quote opens"),
        ("ts,type,id\n1,A,7\n2,A,7\n", "source_id"),
        (
            "ts,type,id\n1,A,7\n2,A,8\n3,A,7\n",
            "data row 3, column 'id': id 7 is repeated from data row 1",
        ),
        ("ts,type,id\n1,A,x1\n", "the id 'x1' is not an integer"),
        ("ts,type\n1,A\n2,B,extra\n", "line 3: expected 2 cells"),
        ('ts,type\n1,"A\n2,B\n', "line 2: a quote opens"),
        ("ts,ts,type\n1,2,A\n", "more than one column called 'ts'"),
        ('{"ts": 1, "type": "A"}\n{"ts": 2,\n', "line 2"),
        ("ts,type\n1,A\n".encode("utf-16"), "not UTF-8"),
        ("ts,type\n1,Zürich\n".encode("latin-1"), "as UTF-8"),
        (b"PAR1 and no more", "Cannot read"),
    ],
)
def test_bad_files(tmp_path, text, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "ts,type,x\n1,A,9\n2,A,#DIV/0!\n3,A,10\n",
            "looks like numbers.*data row 2 holds '#DIV/0!'",
        ),
        ('{"ts": 1, "type": "A", "x": 18446744073709551615}\n', "too large for 64 bits"),
        ("ts,type,x\n1,A,$9\n2,A,$10\n", "looks like numbers"),
        ('{"ts": 1, "type": "A", "x": "9"}\n', "its numbers are in quotes"),
        ('ts,type,x\n1,A,"1,234"\n', "could be 1234 or 1.234"),
        ("ts;type;x\n1;A;3\n2;A;1.200\n", "could be 1.200 or 1200"),
        (
            '{"ts": 1, "type": "A", "x": 1}\n{"ts": 2, "type": "A", "x": "p"}\n',
            "data row 2, column 'x': it holds 'p', but data row 1 holds 1",
        ),
        ('{"ts": 1, "type": "A", "x": [{"y": 1}]}\n', "column 'x'.*not supported"),
    ],
)
def test_a_doubtful_column_stops_only_the_queries_that_it_would_mislead(tmp_path, text, message):
    events = read(tmp_path, text)
    assert len(cepsim.run("PATTERN A a WITHIN 1", events)) == len(events)
    with pytest.raises(cepsim.CepsimError, match=message):
        cepsim.run("PATTERN SEQ(A a, A b) WHERE b.x > a.x WITHIN 9", events)


@pytest.mark.parametrize(
    "cells",
    [
        [date(2020, 1, 1), datetime(2020, 1, 1, 23, 5)],
        [datetime(2020, 1, 1), 1577872900],
        [datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)],
        [1.5, True],
    ],
)
def test_mixed_python_objects_are_not_coerced(cells):
    with pytest.raises(cepsim.CepsimError, match="A column has one type"):
        cepsim.read_events(stream("AB", ts=cells))


@pytest.mark.parametrize(
    "times",
    [
        [Decimal("1700000000.000000002"), Decimal("1700000000.000000001")],
        [pandas.Timestamp("2020-01-01 00:00:00.000000002"), pandas.Timestamp("2020-01-01")],
    ],
)
def test_python_times_keep_their_nanoseconds(times):
    assert cepsim.read_events(stream("AB", ts=times)).ids.tolist() == [1, 0]


def test_a_column_that_loses_its_role_stays_readable():
    events = cepsim.read_events(stream("AA", id=[7, 7]), id="")
    assert len(cepsim.run("PATTERN SEQ(A a, A b) PARTITION BY source_id WITHIN 5", events)) == 1
    with pytest.warns(cepsim.CepsimWarning, match="That one is 'source_id'"):
        cepsim.run("PATTERN SEQ(A a, A b) PARTITION BY id WITHIN 5", events)
