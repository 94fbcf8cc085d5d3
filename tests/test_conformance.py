import pytest

import cepsim
from experiments.workloads import REWORDINGS, WORKLOADS
from tests.support import EXAMPLES, FLIGHTS, SHARED, check_conformance

pytestmark = pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")

RUNS = {
    "spec": ("spec", {}),
    "reference": ("reference", {}),
    "reference in slices": ("reference", {"slice_events": 3, "threads": 3}),
    "round-robin": ("round-robin", {"cores": 3}),
    "round-robin, plain scan": (
        "round-robin",
        {"cores": 2, "quantum": 5, "column_filters": False, "key_groups": False},
    ),
}


@pytest.mark.parametrize("run", RUNS)
def test_cases(run):
    engine, options = RUNS[run]

    def runs(case):
        return engine != "round-robin" or "consum" not in case["query"].lower()

    assert check_conformance(engine, runs, **options) > 400


@pytest.mark.parametrize(
    ("name", "lossless", "with_slack"),
    [("growing-delay", 2772, 1924), ("delay-storm", 746, 24), ("cancellations", 2174, 2174)],
)
def test_a_year_of_flights(name, lossless, with_slack):
    flights, query = SHARED / "data/flights.parquet", (EXAMPLES / f"{name}.cep").read_text()
    if not flights.exists():
        pytest.skip("not part of the repository")
    assert len(cepsim.run(query, flights)) == lossless
    dropped = cepsim.run(query, flights, slack="120min", late="drop")
    assert (len(dropped), len(dropped.late_ids)) == (with_slack, 8201)


@pytest.mark.parametrize("name", ["growing-delay", "delay-storm", "cancellations"])
def test_a_month_of_flights(name):
    query = (EXAMPLES / f"{name}.cep").read_text()
    rows = cepsim.compare(
        query, FLIGHTS, ["spec", "round-robin"], [3], slack="3 hours", late="drop"
    )
    verdict = "unsupported" if name == "delay-storm" else "equal"
    assert [row.verdict for row in rows] == ["reference", "equal", verdict]
    assert len(rows[0].result) > 0


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(name):
    workload = WORKLOADS[name]
    events = cepsim.read_events(workload.stream())
    result = cepsim.run(workload.query, events, threads=2)
    assert len(result) == workload.matches
    whole = cepsim.run(workload.query, events, threads=1, slice_events=len(events))
    assert cepsim.first_difference(whole, result) is None
    if name in REWORDINGS:
        assert cepsim.first_difference(whole, cepsim.run(REWORDINGS[name], events)) is None
