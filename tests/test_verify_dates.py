import pytest

import cepsim
from cepsim.properties.strategies.dates import undated

QUERY = (
    "PATTERN SEQ(A a, B b) WHERE a.ts >= '2024-03-01' AND b.ts < '2024-03-01 00:01:30' "
    "AND a.day = '2024-03-01' WITHIN 1 min"
)


def test_only_dates_compared_with_a_time_become_numbers():
    assert undated(QUERY) == (
        "PATTERN SEQ(A a, B b) WHERE a.ts >= (0) AND b.ts < (90) "
        "AND a.day = '2024-03-01' WITHIN 1 min",
        [0, 90],
    )
    rule = "define R() from A(ts>'2024-03-01') and last B(ts>'2024-02-29') within 5 ms from A"
    assert undated(rule).moments == [0, 86_400_000]


def test_a_query_with_dates_is_verified_on_streams_that_match():
    cepsim.assert_verified("reference", query=QUERY, examples=40)


def test_a_bad_date_is_shown_in_its_place():
    with pytest.raises(cepsim.CepsimError, match="column 26: 'soon' is not a date-time"):
        cepsim.verify("reference", query="PATTERN A a WHERE a.ts > 'soon' WITHIN 1 s")
