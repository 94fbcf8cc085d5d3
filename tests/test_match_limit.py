import pytest

import cepsim
from cepsim.kernels.state import Allowance
from cepsim.results.files import flat_table
from tests.support import stream

EVENTS = stream("A" * 3000, k=[n % 3 for n in range(3000)])
RULE = "define R() from A() and each A() as B within 9 from A and each A() as C within 9 from B"
QUERIES = [
    "PATTERN SEQ(A a, A b) WITHIN 60",
    "PATTERN SEQ(A a, A b) PARTITION BY k WITHIN 200 RETURN a.k AS k",
    "PATTERN SEQ(A a, A+ b) WITHIN 6",
    "PATTERN SEQ(A a, OR(!ANY x, !ANY y), A b, A c) WHERE x.k = 7 AND y.k = 7 WITHIN 12",
    "PATTERN SEQ(A a, OR(A b, A c)) WITHIN 30",
    "PATTERN SEQ(A a, A b) WITHIN 60 FROM EVERY 30",
    "PATTERN SEQ(A a, FIRST A{200} b) WITHIN 300 CONSUME a",
    RULE,
    f"{RULE} consuming A",
]


def megabytes(result):
    """As the manual reckons them."""
    table = flat_table(result.tables)
    words = 2 * len(table)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith("values."):
            words += 2 * len(column)
        elif name.startswith("events."):
            ids = column.combine_chunks()
            words += len(ids.flatten() if hasattr(ids, "flatten") else ids.drop_null())
    return 8 * words / 2**20


@pytest.mark.parametrize("slice_events", [700, 3000])
@pytest.mark.parametrize("query", QUERIES)
def test_a_result_just_within_the_limit_is_whole_and_one_just_past_it_is_refused(
    query, slice_events
):
    def run(limit):
        return cepsim.run(query, EVENTS, max_match_mb=limit, slice_events=slice_events)

    whole = run(1024)
    needed = megabytes(whole)
    assert run(needed * 1.05).to_arrow() == whole.to_arrow()
    with pytest.raises(cepsim.CepsimError, match="--max-match-mb"):
        run(needed * 0.99)


@pytest.mark.parametrize("query", [query for query in QUERIES if "consum" not in query.lower()])
@pytest.mark.parametrize("engine", ["reference", "round-robin"])
def test_a_result_past_the_limit_is_refused_before_much_is_stored(query, engine, monkeypatch):
    limit, stored, spend = megabytes(cepsim.run(query, EVENTS)) * 0.9, [], Allowance.spend

    def noted(self, size, *names):
        stored.append(size)
        spend(self, size, *names)

    monkeypatch.setattr(Allowance, "spend", noted)
    with pytest.raises(cepsim.CepsimError, match="--max-match-mb"):
        cepsim.run(query, EVENTS, engine, max_match_mb=limit)
    assert sum(stored) < limit * 2**20 / 4
