"""Meanings that are easy to get wrong, with the right answers worked out from the semantics."""

from datetime import datetime, timedelta

import pytest

import cepsim
from tests.support import bindings, records, stream

MAX, MIN = 2**63 - 1, -(2**63)


@pytest.mark.parametrize(
    ("query", "types", "expected"),
    [
        ("SEQ(A a, B b) WITHIN 2", "ABBB", [[0, 1], [0, 2]]),
        ("SEQ(A a, B b) WITHIN 2 EVENTS", "ABBB", [[0, 1]]),
        ("SEQ(A a, NEXT B b) WITHIN 9", "ACBAB", [[3, 4]]),
        ("SEQ(A a, B+ b, C c) WITHIN 9 SELECT FIRST", "ABBCBC", [[0, [1, 2], 3]]),
        ("SEQ(A a, NEXT B+ b, C c) WITHIN 9", "ABABC", [[0, [1], 4], [2, [3], 4]]),
        ("SEQ(A a, B+ b) WITHIN 9", "ABB", [[0, [1]], [0, [1, 2]], [0, [2]]]),
        ("SET(A a, B b) WITHIN 9", "BAB", [[1, 0], [1, 2]]),
        ("OR(SEQ(A a, C c), SEQ(A x, B b)) WITHIN 9", "ABC", [[0, 1], [0, 2]]),
        ("SEQ(A a, !C c, B b) WITHIN 9", "ABCB", [[0, 1]]),
        ("SEQ(A a, !C c) WITHIN 1", "ACABC", [[2]]),
        ("SEQ(!C c, A a) WITHIN 9 FROM B o", "BACA", [[1]]),
        ("SEQ(A a, B b) UNTIL B z", "ABB", [[0, 1]]),
        ("SEQ(A a) WITHIN 2 FROM EVERY 1", "AB", [[0], [0]]),
        ("SEQ(A a, B b) WITHIN 9 CONSUME b", "AABB", [[0, 2], [0, 3]]),
        ("SEQ(A a, NEXT B b) WITHIN 9 CONSUME ALL", "AABB", [[1, 2]]),
    ],
)
def test_selection_windows_and_consumption(query, types, expected):
    assert bindings(f"PATTERN {query}", stream(types)) == expected


@pytest.mark.parametrize(
    ("expression", "x", "y", "expected"),
    [
        ("a.x / 2", 7, 0.0, 3.5),
        ("a.x % -3", 7, 0.0, -2),
        ("a.y % 2", 0, -0.5, 1.5),
        ("a.x / a.y", 7, 0.0, None),
        ("a.x % -1", MIN, 0.0, 0),
        ("a.x > a.y", 2**53 + 1, 2.0**53, True),
        ("a.x < a.y", MAX, 2.0**63, True),
        ("a.x * a.x", 3_037_000_499, 0.0, 9_223_372_030_926_249_001),
        ("a.x = -9223372036854775808", MIN, 0.0, True),
        ("a.x IN (1, a.y)", 2, None, None),
        ("a.y > 1 OR a.x = 2", 2, None, True),
        ("NOT (a.y > 1 AND a.x = 3)", 2, None, True),
        ("a.y IS NULL", 0, float("nan"), True),
        ("1 + 2 * -a.x", 3, 0.0, -5),
        ("'it''s'", 0, 0.0, "it's"),
    ],
)
def test_values(expression, x, y, expected):
    events = stream("AB", x=[x, None], y=[y, 1.0])
    (match,) = records(f"PATTERN A a WITHIN 1 RETURN {expression} AS v", events)
    assert match["values"] == {"v": expected}
    assert type(match["values"]["v"]) is type(expected)


@pytest.mark.parametrize("engine", ["spec", "reference", "round-robin"])
def test_overflow_is_null_in_a_condition_and_an_error_in_a_value(engine):
    events = stream("AB", x=[MAX, 1])
    for condition in ("a.x + 1 > 0", "b.x < a.x + 1", "NOT a.x * 2 > 0"):
        assert (
            len(cepsim.run(f"PATTERN SEQ(A a, B b) WHERE {condition} WITHIN 1", events, engine))
            == 0
        )
    with pytest.raises(
        cepsim.CepsimError, match="'v' overflows 64-bit integers in a match of window 0"
    ):
        cepsim.run("PATTERN SEQ(A a, B b) WITHIN 1 RETURN a.x + b.x AS v", events, engine)


def test_sums_are_exact_for_integers_and_left_to_right_for_floats():
    events = stream("AAA", x=[MAX, MAX, MIN], y=[1e16, 1.0, 1.0])
    (match,) = records("PATTERN A{3} a WITHIN 9 RETURN SUM(a.x) AS x, SUM(a.y) AS y", events)
    assert match["values"] == {"x": MAX - 1, "y": 1e16}


@pytest.mark.parametrize(
    ("other", "expected"), [([2, 4, 6], 1.0), ([3, 2, 1], -1.0), ([0.1] * 3, None), ([1, 2], None)]
)
def test_correlation(other, expected):
    events = stream("AB", v=[[1.0, 2.0, 3.0], other])
    (match,) = records("PATTERN SEQ(A a, B b) WITHIN 1 RETURN CORR(a.v, b.v) AS r", events)
    assert match["values"] == {"r": expected}


@pytest.mark.parametrize(
    ("condition", "expected"), [("< 'c'", [0]), (">= 'c'", [1]), ("!= 'c'", [0, 1]), ("= 'c'", [])]
)
def test_a_string_that_no_event_has(condition, expected):
    events = stream("AAA", s=["b", "d", None])
    for where in (f"a.s {condition}", f"a.s {condition} OR a.ts < 0"):
        assert bindings(f"PATTERN A a WHERE {where} WITHIN 1", events) == [[id] for id in expected]


def test_a_null_key_equals_nothing_but_still_opens_a_window():
    events = stream("ABAB", k=[None, None, 1, 1])
    assert bindings("PATTERN SEQ(A a, B b) WHERE a.k = b.k WITHIN 9", events) == [[2, 3]]
    assert bindings("PATTERN SEQ(A a, !B b) WHERE a.k = b.k WITHIN 9", events) == [[0]]
    assert bindings("PATTERN SEQ(A a, !B b) PARTITION BY k WITHIN 9", events) == []


def test_first_does_not_skip_a_hopeless_event():
    events = stream("ABBC", k=[1, 2, 1, 1], x=[0, 9, 1, 2])
    for where in ("a.k = c.k AND b.k = c.k", "b.x > a.x AND c.x > b.x"):
        assert (
            bindings(f"PATTERN SEQ(A a, B b, C c) WHERE {where} WITHIN 9 SELECT FIRST", events)
            == []
        )


def test_date_times_in_conditions_and_values():
    start = datetime(2024, 3, 1, 12)
    events = stream(
        "ABB", ts=[start, start + timedelta(seconds=90.5), start + timedelta(minutes=5)]
    )
    query = """PATTERN SEQ(A a, B b) WHERE b.ts - a.ts < 2 min AND a.ts >= '2024-03-01'
               WITHIN 1 hour RETURN b.ts AS seen, b.ts - a.ts AS gap"""
    assert [m["values"] for m in records(query, events)] == [
        {"seen": "2024-03-01T12:01:30.5Z", "gap": 90.5}
    ]


@pytest.mark.parametrize(
    "query",
    [
        "PATTERN SEQ(A a, B b) WITHIN 0.3",
        "PATTERN SEQ(A a, B b) WHERE b.ts - a.ts <= 0.3 WITHIN 9",
        "PATTERN SEQ(A a, B b) WHERE b.ts = a.ts + 300 ms WITHIN 9",
        "define R() from B() as b and last A(ts >= b.ts - 0.3) as a within 9 from b",
    ],
)
def test_fractional_times_are_exact(query):
    events = cepsim.read_events(stream("ABB", ts=[0.1, 0.4, 0.41]), time_unit="s")
    assert [match["events"] for match in records(query, events)] == [{"a": 0, "b": 1}]


def test_fractional_times_in_values():
    query = "PATTERN SEQ(A a, B b) WITHIN 1 RETURN b.ts - a.ts AS gap, a.ts AS t, a.ts * 2 AS u"
    (match,) = records(query, stream("AB", ts=[0.1, 0.4]))
    assert match["values"] == {"gap": 0.3, "t": 0.1, "u": 0.2}


def test_date_time_constants_are_never_rounded():
    fine = stream("AA", ts=["2020-01-01 00:00:00.000000500", "2020-01-01 00:00:00"])
    assert bindings("PATTERN A a WHERE a.ts = '2020-01-01 00:00:00.0000005' WITHIN 1 s", fine) == [
        [0]
    ]
    coarse = stream("A", ts=["2020-01-01"])
    with pytest.raises(cepsim.CepsimError, match="finer than the events' date-times"):
        cepsim.run("PATTERN A a WHERE a.ts - a.ts < 600 ns WITHIN 1 s", coarse)
    with pytest.raises(cepsim.CepsimError, match="outside the years"):
        cepsim.run("PATTERN A a WITHIN 1 s RETURN a.ts + 20000000 days AS t", coarse).to_records()


def test_rules():
    events = stream("BBCAA", k=[1, 1, 1, 1, 1], x=[5, 7, 0, 0, 0])
    rule = """define R(t: int) from A(k=$k) and last B(k=$k) within 9 from A
              where t=Sum(B().x within 9 from A)"""
    assert bindings(rule, events) == [[3, 1], [4, 1]]
    consuming = records(f"{rule} consuming B", events)
    assert [(m["events"]["B"], m["values"]["t"]) for m in consuming] == [(1, 12), (0, 12)]


def test_several_queries_are_independent_and_named():
    text = (
        "PATTERN A a WITHIN 1 CONSUME ALL; query second pattern A a within 1; PATTERN A WITHIN 1;"
    )
    assert [match["query"] for match in records(text, stream("A"))] == ["q1", "second", "q3"]


def test_long_patterns_and_large_sets():
    assert bindings(
        "PATTERN SEQ(A a, B{2560} b) WITHIN 9999 SELECT FIRST", stream("A" + "B" * 2600)
    ) == [[0, list(range(1, 2561))]]
    names = [f"X{index}" for index in range(100)]
    (match,) = records(f"PATTERN FIRST SET({', '.join(names)}) WITHIN 200", stream(names[::-1]))
    assert match["events"]["X0"] == 99


def test_repeats_that_cannot_complete_are_not_enumerated():
    assert len(cepsim.run("PATTERN SEQ(A a, B+ b, C c) WITHIN 999", stream("CA" + "B" * 200))) == 0


def test_slack():
    events = stream("ABBB", ts=[5, 9, 6, 7])
    query = "PATTERN SEQ(A a, B b) WITHIN 9"
    assert bindings(query, events) == bindings(query, events, slack=3) == [[0, 2], [0, 3], [0, 1]]
    assert bindings(query, events, slack=2, late="drop") == [[0, 3], [0, 1]]
    assert cepsim.run(query, events, slack=1, late="drop").late_ids == [2, 3]
    with pytest.raises(
        cepsim.CepsimError, match=r"id 2 \(ts 6\) is late.*smallest slack .* is 3\."
    ):
        cepsim.run(query, events, slack=2)
