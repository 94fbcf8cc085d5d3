import json
from datetime import datetime

import pytest

import cepsim
from cepsim.results.reading import ResultFile
from tests.support import stream

TEXT = """QUERY one PATTERN SEQ(A a, OR(B+ b, C c)) WITHIN 1 day SELECT FIRST
          RETURN a.s AS s, a.y AS y, a.v AS v, c.f AS f, a.ts AS t;
          QUERY two PATTERN SEQ(B b, C c) WITHIN 1 day RETURN c.id AS s;
          QUERY none PATTERN SEQ(C c, A a) WITHIN 1 day"""
AWKWARD = ['=1+1 "é"\n', "'=x", "", "12", None]


def result(s="p", y=2.0):
    times = [datetime(2024, 1, 1, hour) for hour in range(4)]
    events = stream("ABBC", ts=times, s=[s, *"qqq"], y=[y] * 4, v=[[1.0, 0.5]] * 4, f=[True] * 4)
    return cepsim.run(TEXT, events)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize(
    ("s", "y"), list(zip(AWKWARD, [2.0, 1e300, float("-inf"), 0.1, 1e21], strict=True))
)
def test_files_read_back_equivalent(tmp_path, suffix, s, y):
    result(s, y).write(path := tmp_path / f"out.{suffix}")
    assert cepsim.first_difference(result(s, y), ResultFile(str(path))) is None
    assert cepsim.first_difference(result("other", y), ResultFile(str(path))).kind == "values"


def test_json_lines_are_the_records(tmp_path):
    result(AWKWARD[0]).write(path := tmp_path / "out.jsonl")
    lines = [json.dumps(record, ensure_ascii=False) for record in result(AWKWARD[0])]
    assert path.read_text(encoding="utf-8").splitlines() == lines


def test_csv_keeps_formulas_as_text(tmp_path):
    result("=SUM(A1)").write(path := tmp_path / "out.csv")
    assert '"\'=SUM(A1)"' in path.read_text()


def test_arrow_table():
    table = result().to_arrow()
    assert table["query"].to_pylist() == ["one", "one", "two", "two"]
    assert table["events.b"].to_pylist() == [[1, 2], None, None, None]
    assert table["events.b@two"].to_pylist() == [None, None, 1, 2]
    assert result().counts == {"one": 2, "two": 2, "none": 0}


def match(window, **values):
    return {"query": "q", "window": window, "events": {"a": window}, "values": values}


@pytest.mark.parametrize(
    ("windows", "kind", "place"),
    [
        ([1, 3], "missing", 1),
        ([1, 2], "missing", 2),
        ([1, 9, 2, 3], "extra", 1),
        ([1, 2, 2, 3], "duplicated", 2),
        ([1, 3, 2], "misordered", 1),
    ],
)
def test_kinds_of_difference(windows, kind, place):
    difference = cepsim.first_difference([match(1), match(2), match(3)], list(map(match, windows)))
    assert (difference.kind, difference.place) == (kind, place)


def test_true_is_not_one():
    assert cepsim.first_difference([match(1, v=True)], [match(1, v=1)]).kind == "values"
    assert cepsim.first_difference([match(1, v=1.0)], [match(1, v=1)]) is None
