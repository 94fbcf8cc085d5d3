from datetime import datetime

import pytest

import cepsim
from tests.support import stream

EVENTS = stream("ABC", price=[1, 2, 3], name=["p", "q", "r"])
AB = "PATTERN SEQ(A a, B b)"
WIDEST = ", ".join(f"OR(A a{i}, B b{i})" for i in range(8))


def test_an_error_gives_line_column_caret_and_suggestion():
    with pytest.raises(cepsim.CepsimError) as raised:
        cepsim.run(f"{AB}\nWHERE b.prcie > 1\nWITHIN 5", EVENTS)
    assert str(raised.value).splitlines() == [
        "query, line 2, column 9: No event has an attribute 'prcie'. Did you mean 'price'?",
        "  WHERE b.prcie > 1",
        "          ^^^^^",
    ]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "holds no query"),
        (AB, "ends too soon. Expected .*WITHIN"),
        (f"{AB} WITHN 5", "Did you mean WITHIN"),
        (f"{AB} WITHIN 5 WHERE a.price > 1", "column 32: Unexpected 'WHERE'. Each clause"),
        (f"{AB} WITHIN 5 minuts", "not a unit of time"),
        (f"{AB} WITHIN 5 min", "--time-unit"),
        (f"{AB} WITHIN 5 {AB} WITHIN 5", "Put ';' between"),
        (f"{AB} WHERE a.name = 'p WITHIN 5", "no closing quote"),
        (f"{AB} WHERE price > 1 WITHIN 5", "needs a variable"),
        (f"{AB} WHERE c.price > 1 WITHIN 5", "no variable 'c'"),
        (f"{AB} WHERE 1 < 2 WITHIN 5", "mentions no variable"),
        (f"{AB} WHERE a.name > 1 WITHIN 5", "a.name is a string, and 1 is an integer"),
        (f"{AB} WHERE a.price WITHIN 5", "must be true or false"),
        (f"{AB} WHERE a.price = NULL WITHIN 5", "IS NULL"),
        (f"{AB} WHERE AVERAGE(a.price) > 1 WITHIN 5", "no function 'AVERAGE'"),
        (f"{AB} WHERE SUM(a.price) > 1 WITHIN 5", "needs a repeated variable"),
        (f"{AB} WHERE a.price < 99999999999999999999 WITHIN 5", "does not fit in 64 bits"),
        (f"{AB} WITHIN 5 FROM EVERY 2 EVENTS", "both be counts"),
        (f"{AB} WITHIN 5 FROM EVERY 0", "above zero"),
        (f"{AB} WITHIN 5 FROM EVERY 2 UNTIL C z", "does not go with FROM EVERY"),
        (f"{AB} WHERE z.price > b.price UNTIL C z", "only it and the window's opener"),
        (f"{AB} WITHIN 5 CONSUME c", "CONSUME cannot take 'c'"),
        (f"QUERY q2 {AB} WITHIN 5; {AB} WITHIN 5", "already a query called 'q2'"),
        ("PATTERN SEQ(A, A) WITHIN 5", "already a variable called 'A'"),
        ("PATTERN SEQ(ANY, B) WITHIN 5", "need a variable"),
        ("PATTERN SEQ(!A a, B b) WITHIN 5", "needs FROM"),
        ("PATTERN A{0} a WITHIN 5", "whole number from 1"),
        ("PATTERN A{3,2} a WITHIN 5", "wrong way round"),
        ("PATTERN A+ a WITHIN 5 RETURN a.price AS p", "Use an aggregate"),
        ("PATTERN SEQ(A+ a, B b) WHERE PREV(a.price) < b.price WITHIN 5", "PREV works only"),
        ("PATTERN SEQ(A+ a, B b) WHERE a.price < SUM(a.price) WITHIN 5", "cannot mix"),
        ("PATTERN SEQ(A a, !B b, !C c) WHERE b.price < c.price WITHIN 5", "one negated variable"),
        ("PATTERN OR(A a, B b) WHERE a.price < b.price WITHIN 5", "No alternative"),
        ("define R() from A(price>$p)", r"\$p is not bound yet"),
        ("define R() from A() and not B(price=$p) within 1 from A", r"\$p is not bound yet"),
        ("define R() from A() and last B() within 1 from C", "No earlier step is called 'C'"),
        ("define R() from A() and last A() within 1 from A", "as Name"),
        ("define R() from A(prize=$p)", "Did you mean 'price'"),
        ("define R(v: int) from A()", "'v' gets no value"),
        (f"{AB} WHERE {'NOT ' * 5000} a.price > 1 WITHIN 5", "nested more than 100"),
        (
            f"PATTERN SEQ({', '.join(f'OR(A a{i}, B b{i})' for i in range(40))}) WITHIN 5",
            "256 alternatives",
        ),
        (
            f"PATTERN SEQ({WIDEST}, {', '.join(f'A c{i}' for i in range(32))}) WITHIN 5",
            "10,000 steps",
        ),
        (f"PATTERN SEQ({WIDEST}) WITHIN 5;" * 123, "over 250,000 steps and operands"),
        (f"PATTERN SEQ({WIDEST}, C) WHERE C.price IN (0{',1' * 999}) WITHIN 5", "over 250,000"),
        (f"PATTERN SEQ({', '.join(f'A a{i}' for i in range(1001))}) WITHIN 5", "1,000 variables"),
        ("PATTERN A{1000001} a WITHIN 5", "from 1 to 1,000,000"),
        (f"{AB} WHERE a.{'x' * 9999} > 1 WITHIN 5", r"'x{199}\.\.\.x+'"),
        (f"{AB} WITHIN 5 RETURN '\udce9' AS s", "column 40: This character is not UTF-8"),
        (f"```sql\n{AB} WITHIN 5\n```", "Markdown fence"),
        (" " * 300_000, "the limit is 200,000"),
    ],
    ids=lambda value: ascii(value[:50]),
)
def test_bad_queries(query, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        cepsim.run(query, EVENTS)


@pytest.mark.parametrize(
    "query",
    [
        "-- note\rPATTERN A a -- note\rWHERE a.cité = 'São'\rWITHIN 1",
        "PATTERN A a WHERE a.cite\u0301 = 'Sa\u0303o' WITHIN 1",
        "PATTERN\u00a0A a WHERE a.कीमत = 1 WITHIN 1",
    ],
)
def test_a_query_is_read_however_it_was_typed(query):
    assert len(cepsim.run(query, stream("AA", **{"cité": ["São", "Rio"], "कीमत": [1, 2]}))) == 1


def test_date_times_need_units():
    events = stream("AB", ts=[datetime(2024, 1, 1), datetime(2024, 1, 2)])
    for query in (f"{AB} WITHIN 5", f"{AB} WHERE b.ts - a.ts < 5 WITHIN 1 day"):
        with pytest.raises(cepsim.CepsimError, match="a duration needs a unit"):
            cepsim.run(query, events)


def test_unknown_and_misspelt_types_only_warn():
    with pytest.warns(cepsim.CepsimWarning, match="No event has type 'Ordr'. Did you mean 'Order'"):
        assert len(cepsim.run("PATTERN Ordr WITHIN 1", stream(["Order"]))) == 0
    with pytest.warns(cepsim.CepsimWarning, match="Some events have type 'order'"):
        assert len(cepsim.run("PATTERN Order WITHIN 1", stream(["Order", "order"]))) == 1


@pytest.mark.parametrize("engine", ["spec", "reference", "round-robin"])
@pytest.mark.parametrize(
    "query",
    [
        "PATTERN SEQ(A a, A+ b) WITHIN 99",
        "PATTERN A a WITHIN 1000000000000 FROM EVERY 1",
        "define R() from A() and each A() as B within 99 from A and each A() as C within 99 from A"
        " and each A() as D within 99 from A",
    ],
)
def test_too_many_matches_is_an_error_not_a_short_result(query, engine):
    with pytest.raises(cepsim.CepsimError, match=r"more than 2 MB.*--max-match-mb"):
        cepsim.run(query, stream("A" * 60), engine, max_match_mb=2)
