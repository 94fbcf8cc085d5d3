"""Events in the forms that people bring. Each file is read whole and, as Spark would, in chunks."""

import enum
import json
import random
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest

import cepsim
from cepsim.events import blocks, json_text, order
from cepsim.events.blocks import BLOCK_ROWS
from cepsim.events.order import stable_order
from tests.local_parts import job, of_file, records
from tests.support import stream

RETURN = "PATTERN A a WITHIN 1 EVENTS RETURN {} AS x"


def outcome(work):
    try:
        return [match["values"]["x"] for match in work()]
    except cepsim.CepsimError as error:
        return str(error)


@pytest.fixture
def read(tmp_path):
    """An expression's value for each event, or the message. Both ways must give the same."""

    def values(content, expression="a.x", query=RETURN, **columns):
        path, query = tmp_path / "events", query.format(expression)
        if isinstance(content, pa.Table):
            pyarrow.parquet.write_table(content, path, row_group_size=1)
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        whole = outcome(lambda: cepsim.run(query, cepsim.read_events(path, **columns)))
        assert repr(outcome(lambda: records(of_file(job(query, 1, **columns), path)))) == repr(
            whole
        )
        return whole

    return values


def column(*cells, separator=",", name="x"):
    rows = [["ts", "type", name], *([str(n), "A", f'"{x}"'] for n, x in enumerate(cells))]
    return "\n".join(separator.join(row[name == "ts" :]) for row in rows)


def json_lines(*cells, name="x"):
    """The cells are JSON text."""
    ts = (f'"ts": {n}, ' * (name != "ts") for n in range(len(cells)))
    return "\n".join(f'{{{next(ts)}"type": "A", "{name}": {cell}}}' for cell in cells)


@pytest.mark.parametrize(
    "spelt",
    [
        "2024-03-14 21:05:00", "2024-03-14t21:05:00z", "2024-3-14 21:05", "2024/03/14 21:05:00.000",
        "14/03/2024 21:05", "14/03/24 21:05", "14.03.2024 21:05:00,000", "14. 3. 2024 21.05",
        "3/14/2024 9:05 PM", "3/14/24, 9:05\u202fPM", "March 14th, 2024 at 9:05 p.m.",
        "14-MAR-24 09.05.00.000000000 PM", "Thu, 14 Mar 2024 21:05:00 GMT",
        "14/Mar/2024:22:05:00 +0100", "Thu Mar 14 21:05:00 2024", "Thu Mar 14 16:05:00 -0500 2024",
        "Thu Mar 14 2024 22:05:00 GMT+0100 (Central European Standard Time)", "20240314T210500Z",
        "2024-03-14T22:05+01:00[Europe/Paris]", "2024-03-14 22:05:00 +0100 CET",
        "2024年3月14日 21:05",
        "2024-03-15 02:35:00+05:30", "2024-03-14 21:05:00 UTC", "2024-03-14T21:05:00.0000000000Z",
    ],
)  # fmt: skip
def test_spellings_of_a_date_time(read, spelt):
    meant = "2024-03-14T21:05:00Z"
    assert read(column(spelt, spelt, name="ts"), "a.ts") == [meant] * 2
    assert read(column("NA", spelt, "")) == [None, meant, None]
    assert read(json_lines('""', json.dumps(spelt))) == [None, meant]


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y %H:%M:%S.%f", "%b %d, %Y %I:%M:%S.%f %p", "%A, %d %B %Y %H:%M:%S.%f%z"]
)
def test_spelt_dates_are_those_of_the_calendar(spelling):
    draw, start = random.Random(1), datetime(1890, 1, 1, tzinfo=UTC)
    moments = sorted(start + timedelta(microseconds=draw.randrange(10**16)) for _ in range(3000))
    events = cepsim.read_events(stream("A" * 3000, ts=[x.strftime(spelling) for x in moments]))
    assert events.ticks.tolist() == pa.array(moments).cast(pa.int64()).to_pylist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "data row 2, column 'ts': '01/02/2024' could be 2024-02-01"),
        (["13/01/2024", "01/01/2024", "01/13/2024"], "row 3, column 'ts': '01/13/2024' has day"),
        (["01.02.2024", "2/13/2024"], "another order"),
        (["28/02/2023", "29/02/2023"], "'29/02/2023' is not a date-time that exists"),
        (["3/14/2024 13:05 PM"], "that exists"),
        (["2024-03-14 21:05 CET"], "Write it as an offset"),
        (["21:05:00"], "has no date"),
        (["1.5", "2,5"], "data row 2, column 'ts': '2,5' is not spelt like"),
        (["1e-12", "2e-12"], "nine decimals"),
        (["1", "9" * 20], "data row 2, column 'ts': 99999999999999999999 is out of range"),
    ],
)  # fmt: skip
def test_times_that_cannot_be_read(read, cells, message):
    assert message in read(column(*cells, name="ts"), "a.ts")


def test_dates_that_stay_text_serve_as_keys_but_have_no_order(read):
    text = column("01/02/2024", "01/03/2024")
    assert read(text) == ["01/02/2024", "01/03/2024"]
    assert "could be 2024-02-01" in read(text, query="PATTERN A a WHERE a.x < a.x WITHIN 1 EVENTS")
    assert read(column("1.2.24", "12-03-45")) == ["1.2.24", "12-03-45"]


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["\N{MINUS SIGN}1,5", "2"], ";", [-1.5, 2.0]),
        (["1\u2019234.5", "-0.5"], ";", [1234.5, -0.5]),
        (["192.168.100.200"] * 2, ";", ["192.168.100.200"] * 2),
        (["1.234.567", "12"], ";", [1234567, 12]),
        (["1.200", "3"], "\t", [1.2, 3.0]),
        (["0x1F", "7"], ",", ["0x1F", "7"]),
        (["7", "-07"], ",", ["7", "-07"]),
        ([2**63 - 1, -(2**63), 2**63], ",", [str(2**63 - 1), str(-(2**63)), str(2**63)]),
        (["Zu\u0308rich", "Z\u00fcrich"], ",", ["Z\u00fcrich"] * 2),
    ],
)
def test_cells(read, cells, separator, values):
    assert read(column(*cells, separator=separator)) == values


def test_other_columns_show_the_decimal_mark(read):
    assert read("ts;type;x;y\n1;A;1,250;0,5\n") == [1.25]
    assert read("ts;type;x;y\n1;A;1.250;0.5\n") == [1.25]
    assert "could be 1.250 or 1250" in read("ts\ttype\tx\ty\n1\tA\t1.250\t0,5\n")


@pytest.mark.parametrize(
    "text",
    [
        'ts, type, x\n1, "A", "a, b"\n2, A, "say, ""c"""\n',
        '"ts","type","x","Unit\nprice"\n1,A,"a, b",1\n2,A,"say, ""c""",2\n',
        "#" * 80 + '\n# params: {a: 1}\nts,type,x\n1,A,"a, b"\n2,A,"say, ""c"""\n',
        '# ts,Type,x\r1,A,"a, b"\r2,A,"say, ""c"""\r',
        b'ts,type,x,unused\n1,A,"a, b",\xfc\n2,A,"say, ""c""",\n',
    ],
)
def test_delimited_text(read, tmp_path, text):
    if isinstance(text, str):
        assert read(text) == ["a, b", 'say, "c"']
    else:  # only the columns that a query uses need be UTF-8
        (path := tmp_path / "latin.csv").write_bytes(text)
        assert outcome(lambda: cepsim.run(RETURN.format("a.x"), path)) == ["a, b", 'say, "c"']


def test_a_column_answers_to_a_plain_name(read):
    assert read(column(5, name="Unit Price (€)"), "a.unit_price") == [5]
    assert read(column(5, name="Gro\u0308ße"), "a.Größe") == [5]
    assert read("Event Time,type\n5,A\n", "a.ts", ts="event_time") == [5]


ROWS = [
    {"ts": n, "type": " A", "x": "}, {", "user": {"age": n, "cars": [{"a": 1}, {"a": 2}]}}
    for n in range(4)
]


@pytest.mark.parametrize("block_bytes", [1, 1 << 22])
@pytest.mark.parametrize(
    "text",
    [
        "\r\n".join(map(json.dumps, ROWS)),
        "\ufeff" + json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        "".join(map(json.dumps, ROWS)),
        "[\n" + "".join(f"{json.dumps(row)},\n" for row in ROWS) + "]",
    ],
)
def test_layouts_of_json(read, monkeypatch, text, block_bytes):
    monkeypatch.setattr(json_text, "_BLOCK_BYTES", block_bytes)
    assert read(text) == ["}, {"] * 4
    assert read(text, "a.user_age") == [0, 1, 2, 3]
    assert read(text, "a.id", ts="user.age") == [0, 1, 2, 3]


@pytest.mark.parametrize("spoiler", ["", ', "y": Infinity'], ids=["Arrow", "Python"])
def test_json_keeps_every_digit_of_times_and_ids(read, spoiler):
    def values(name, *cells):
        text = json_lines(*(f"{cell}{spoiler}" for cell in cells), name=name)
        return read(text, "a.id")

    assert values("ts", 1700000000000000001, 1700000000000000000) == [1, 0]
    assert values("ts", "1700000000.000000001", 1700000000) == [1, 0]
    assert values("ts", "1700000000.000000002", "1700000000.0000000010", "1.25e-21") == [2, 1, 0]
    assert values("ts", 1.5, '"1"', '"2"') == [1, 0, 2]
    assert values("id", 2**53 + 1, f"{2**53 + 3}.0", 2**63 - 1) == [2**53 + 1, 2**53 + 3, 2**63 - 1]
    assert "data row 2, column 'id': the id 9223372036854775808 is too" in values("id", 1, 2**63)


@pytest.mark.parametrize("block_bytes", [1, 1 << 22])
def test_json_columns_of_several_sorts(read, monkeypatch, block_bytes):
    monkeypatch.setattr(json_text, "_BLOCK_BYTES", block_bytes)
    assert read(json_lines("null", "null", 1, 1, 1.5)) == [None, None, 1.0, 1.0, 1.5]
    assert read(json_lines("[]", "[1]", "[0.5]")) == [[], [1.0], [0.5]]
    assert read(json_lines(1, '"NaN"', '""', 2.5)) == [1.0, None, None, 2.5]
    assert read(json_lines(1, "NaN")) == [1, None]
    assert read(json_lines('"a NaN"', "NaN")) == ["a NaN", None]
    assert read(json_lines(2**53 + 1, 2**64)) == [str(2**53 + 1), str(2**64)]
    message = "data row 4, column 'x': it holds 'p', but data row 2 holds 7. A column has one type."
    assert message in read(json_lines("null", 7, 0.5, '"p"', "true"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json_lines(1, 2, 3) + '\n\n{"ts": 4, "type": "A', "line 5: Unterminated string"),
        (json_lines(1, 2, 3) + '\n{"ts": 4\n', "line 4: it ends inside an object"),
        (json_lines(1, 2, 3).encode() + b'\n{"x": "\xfc"}', "line 4: this is not UTF-8"),
        (json.dumps(ROWS)[:-1], "no closing ]"),
        (json.dumps({"events": ROWS}), "is one JSON object, with no key 'ts'"),
        (pandas.DataFrame(ROWS).to_json(), "orient='records'"),
        (column(*"abcdefgh").replace("\n", "\r\n\r\n") + "\r\n9,A", "line 18: expected 3 cells"),
        (column(*"abcdefgh").encode() + b"\n9,A,\xfc", "line 10: this is not UTF-8"),
        (column(*"abcdefgh") + '\n8,A,"5 inch\n9,A,b\n', "line 10: a quote opens"),
        (b"ARROW1\0\0", "is an Arrow or Feather file"),
    ],
)
def test_a_broken_file_gets_the_place(read, text, message):
    assert message in read(text)


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bz2"])
def test_compression(read, codec):
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), codec) as packed:
        packed.write(column(1, 2).encode())
    assert read(sink.getvalue().to_pybytes()) == [1, 2]


def test_no_rows(read):
    empty = pa.schema({"ts": pa.timestamp("us"), "type": pa.string()}).empty_table()
    for content in ("ts;type", "Title\n\nts,type,x\r\n\r\n", "[]", "[\n]\n", empty):
        assert read(content) == []


def test_a_wide_file_with_a_long_cell(tmp_path):
    names = [f"a_long_name_of_a_sensor_{n}" for n in range(6000)]
    (path := tmp_path / "wide.tsv").write_text(
        "\t".join([*names, "ts", "type", "x"]) + "\n" + "0\t" * 6001 + "A\t" + "p" * 200_000
    )
    assert outcome(lambda: cepsim.run(RETURN.format("a.x"), path)) == ["p" * 200_000]


def test_a_folder(read, tmp_path):
    (folder := tmp_path / "events").mkdir()
    (folder / "1.csv").write_text("ts,type,x\n1,A,1\n")
    (folder / "2.csv").write_text("x,type,ts\n2.5,A,2\n")
    assert read(None) == [1.0, 2.5]
    (folder / "3.csv").write_text("ts,type,X\n3,A,3\n")
    assert "have 'x', and some 'X'" in read(None)


KEY = uuid.UUID(int=7)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (pa.array([0.1, 2.7], pa.float32()), [0.1, 2.7]),
        (pa.array([1, 2**64 - 1], pa.uint64()), ["1", str(2**64 - 1)]),
        (pa.array([1, 2**53 + 1], pa.decimal128(38, 0)), [1, 2**53 + 1]),
        (pa.array([b"p", None]), ["p", None]),
        (pa.array([KEY.bytes, None], pa.uuid()), [str(KEY), None]),
        (pa.array(["p", None]).dictionary_encode(), ["p", None]),
        (pa.array([0, None], pa.timestamp("ms", "Asia/Tokyo")), ["1970-01-01T00:00:00Z", None]),
    ],
)
def test_parquet_types(read, cells, values):
    table = pa.table({"ts": [1, 2], "type": ["A", "A"], "x": cells})
    assert read(table) == values
    nested = table.set_column(2, "x", pa.StructArray.from_arrays([cells], ["y"]))
    assert read(nested, "a.x_y") == values


def test_numbers_that_a_table_holds_as_strings_have_no_order(read):
    def ordered(*cells):
        table = pa.table({"ts": [1, 2], "type": ["A", "A"], "x": cells})
        return read(table, query="PATTERN A a WHERE a.x <= a.x WITHIN 1 RETURN a.x AS x")

    assert "looks like numbers but is text" in ordered("9", "10")
    assert ordered("10115", "80331") == ["10115", "80331"]


class Colour(enum.Enum):
    RED = 1


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([KEY, None], [str(KEY), None]),
        ([Colour.RED, None], ["RED", None]),
        ([Decimal("0.1"), 2], [0.1, 2.0]),
        ([np.int32(1), np.float32(0.1)], [1.0, 0.1]),
        ([2**53 + 1, pandas.NA], [2**53 + 1, None]),
        ([2**53 + 1, float("nan")], [2**53 + 1, None]),
        (["p", float("nan")], ["p", None]),
        ([np.datetime64("2024-03-14T09:05:00"), None], ["2024-03-14T09:05:00Z", None]),
        ([np.array([1, 2]), (0.5,)], [[1.0, 2.0], [0.5]]),
    ],
)
def test_python_objects(cells, values):
    columns = {"ts": np.arange(2), "type": np.array(["A", "A"]), "x": cells}
    frame = pandas.DataFrame(columns | {"x": pandas.Series(cells, dtype=object)})
    for events in (stream("AA", x=cells), columns, frame):
        assert outcome(lambda: cepsim.run(RETURN.format("a.x"), events)) == values  # noqa: B023


def test_unused_categories_are_no_types():
    types = polars.Series(["A"], dtype=polars.Enum(["B", "A"]))
    assert cepsim.read_events(polars.DataFrame({"ts": [1], "type": types})).types == ["A"]


def test_ids_that_a_float_has_rounded_are_refused():
    with pytest.raises(cepsim.CepsimError, match="has lost digits"):
        cepsim.read_events(stream("A", id=[float(2**53 + 1)]))


@pytest.mark.parametrize("scale", [1e-2, 1e3, 2e9, 2e12])
def test_float_times_count_as_they_print(scale):
    draw = random.Random(2)
    times = sorted(round(draw.uniform(-scale, scale), draw.randrange(14)) for _ in range(2000))
    for cells in (times, list(map(repr, times))):
        events = cepsim.read_events(stream("A" * 2000, ts=cells))
        expected = [round(Decimal(repr(time)) * events.time.scale) for time in times]
        assert events.ticks.tolist() == expected


@pytest.mark.parametrize(
    ("rows", "unit", "message"),
    [
        (stream(["Order", "Order."]), None, "Some events have type 'Order.'"),
        (stream(["Order", "\uff2frder"]), None, "Some events have type '\uff2frder'"),
        (stream(["Order"], ts=[20240314090500]), None, "ts looks like dates"),
        (stream(["Order"], ts=[1700000000000]), "s", "ts looks like ms since 1970"),
    ],
)
def test_doubts(rows, unit, message):
    with pytest.warns(cepsim.CepsimWarning, match=message):
        cepsim.run("PATTERN Order a WITHIN 1", cepsim.read_events(rows, time_unit=unit))


KINDRED_CELLS = [
    ["1", "-7", "007", "1.200", "1,200", "1.5", "1,5", "1.200,5", "1 200", "1e3", "9" * 19],
    ["01/02/2024", "13/02/2024", "02/13/2024", "02/02/2024", "31/02/2024", "2024-02-01", "1.2.24"],
    ["2024-02-01 10:00Z", "2024-02-01 10:00", "2024-02-01 10:00 UTC", "9999-01-01", "1 Feb 2024"],
    ["2024-02-01 10:00:00.000000001", "2024-02-01 10:00:00.000000000", "9999-01-01", "2024-02-30"],
    ["1700000000.000000001", "1700000000", "1700000000000.5", "0.0000000004", "\N{MINUS SIGN}0.5"],
    ["true", "F", "[1]", "[]", "[x]", "nan", "inf"],
]  # fmt: skip


def check_chunks_against_the_whole(read, seed):
    draw = random.Random(seed)
    pool = draw.sample(draw.choice(KINDRED_CELLS), 3) + draw.choice([[], [], ["NA"], ["soon"]])
    cells = [cell for cell in draw.choices(pool, k=4) for _ in range(draw.choice([1, 4]))]
    name, separator = draw.choice(["ts", "x"]), draw.choice(",;")
    read(column(*cells, name=name, separator=separator), f"a.{name}")


@pytest.mark.parametrize("seed", range(40))
def test_chunks_read_as_the_whole_does(read, seed):
    check_chunks_against_the_whole(read, seed)


@pytest.mark.parametrize("spread", [3, 1000, BLOCK_ROWS, 2**40, 2**62])
def test_long_streams_are_sorted_stably(spread):
    rows = np.arange(3 * BLOCK_ROWS + 17)
    values = rows // 4 + np.random.default_rng(3).integers(-spread, spread, len(rows))
    values[::1000] = values[1::1000] - 1
    assert np.array_equal(stable_order(values), np.argsort(values, kind="stable"))


def test_blocks_in_any_order_are_sorted(monkeypatch):
    for module in (blocks, order):
        monkeypatch.setattr(module, "BLOCK_ROWS", 4)
    draw = np.random.default_rng(5)
    for starts in permutations(range(5)):
        for spread in (2, 4, 6):
            values = np.repeat(starts, 4) * 3 + draw.integers(0, spread, 20)
            assert np.array_equal(stable_order(values), np.argsort(values, kind="stable"))


def test_a_long_disordered_file_with_many_strings(tmp_path):
    draw, size = np.random.default_rng(4), 2 * BLOCK_ROWS + 5
    ts, names = np.arange(size) - draw.integers(0, 9, size), draw.integers(0, 10**7, size)
    frame = pandas.DataFrame({"ts": ts, "type": "A", "name": [f"é{n}" for n in names], "x": None})
    frame.loc[size - 1, "x"] = 0.5
    frame.to_csv(path := tmp_path / "long.csv", index=False)
    events, expected = cepsim.read_events(path), frame.sort_values("ts", kind="stable")
    assert np.array_equal(events.ids, expected.index)
    assert np.array_equal(events.ids[events.arrivals()], frame.index)
    assert events.strings.to_pylist() == sorted({"A", *frame["name"]})
    ranks = events.cells[events.columns["name"].slot]
    assert events.strings.take(ranks).to_pylist() == expected["name"].tolist()
    assert (events.cells[events.columns["x"].slot] != events.null).sum() == 1
