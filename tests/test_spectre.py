import numpy as np
import pytest

import cepsim
from cepsim.engines.spectre import markov
from cepsim.engines.spectre.options import SpectreCosts
from experiments.spectre import SLOW, WHOLE_WINDOWS, Trial, q1, q2, q3
from experiments.workloads import WORKLOADS
from tests.support import EXAMPLES, FLIGHTS, SHARED, check_conformance, stream

METHODS = ["repair", "tree"]
PAIRS = "PATTERN SEQ(A a, B b) WITHIN 9 SELECT FIRST CONSUME ALL"
FREE = dict.fromkeys(SpectreCosts.model_fields, 0)


def run(query, events, cores=2, **options):
    """The metrics of a run whose matches are the reference's."""
    events = events if isinstance(events, cepsim.EventTable) else read(events)
    result = cepsim.run(query, events, "spectre", cores, **options)
    assert result.to_arrow().equals(cepsim.run(query, events).to_arrow())
    return result.metrics


def read(events):
    return cepsim.read_events(events, time_unit="s")


def quotes(count):
    return cepsim.read_events(cepsim.generate("quotes", count, seed=1))


@pytest.mark.parametrize(
    ("cores", "method"), [(1, "repair"), (2, "repair"), (8, "repair"), (8, "tree")]
)
def test_conformance(cores, method):
    assert check_conformance("spectre", cores=cores, speculation=method) >= 666


def test_a_campaign_reaches_every_probe():
    query = "PATTERN SEQ(A a, B{2} b, !A n, C c) WHERE c.x > a.x WITHIN 9 SELECT FIRST CONSUME b, c"
    assert not cepsim.assert_verified("spectre", query=query, examples=400).unreached


@pytest.mark.parametrize("method", METHODS)
def test_the_flights(method):
    query = (EXAMPLES / "delay-storm.cep").read_text()
    assert run(query, cepsim.read_events(FLIGHTS), 8, speculation=method)["engine"]["rollbacks"]
    if (year := SHARED / "data/flights.parquet").exists():  # not part of the repository
        assert len(cepsim.run(query, year, "spectre", 8, speculation=method)) == 746


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "query",
    [
        "PATTERN SEQ(A a, B b, C c) WHERE b.x > a.x AND c.x < 99 WITHIN 150 CONSUME b",
        "PATTERN SEQ(A a, B+ b, !A n, C c) WHERE n.x > c.x AND c.x > 950 WITHIN 300 SELECT FIRST "
        "CONSUME ALL",
        "PATTERN SEQ(A a, FIRST B b, NEXT C c, !B n) PARTITION BY key WHERE n.x > 970 AND "
        "b.x > a.x WITHIN 80 EVENTS CONSUME b, c",
        "PATTERN SEQ(SET(A a, B b), C{9} c) WHERE c.x < 99 WITHIN 300 FROM EVERY 40 SELECT FIRST "
        "CONSUME ALL",
        "PATTERN SEQ(A a, B b) WHERE b.x < 50 AND z.x < a.x % 50 + 20 UNTIL C z SELECT FIRST "
        "CONSUME b",
        "define R(n: int) from C(x > 500) and last B() within 90 from C and each A(x < 60) within "
        "70 from B where n=Count(A() within 9 from B) consuming B, A",
    ],
)
def test_long_windows_with_many_conflicts(query, method):
    """The verifier's windows fit one word of marks, and its matches the first output arrays."""
    events = cepsim.generate("uniform", 1500, keys=3)
    runs = [
        run(query, events, cores, speculation=method, check_every=16, **SLOW | options)
        for cores, options in ((3, {"quantum": 7, "lookahead": 5}), (12, {"early_finish": False}))
    ]
    assert any(metrics["engine"]["events_wasted"] for metrics in runs)


def test_one_cycle_settles_more_matches_than_the_output_first_holds():
    metrics = run("PATTERN SEQ(A a) WITHIN 9 CONSUME ALL", stream("A" * 900), 4, quantum=300)
    assert metrics["work"]["merge"] == 900


def test_a_late_addition_rolls_back_the_version_that_used_the_event():
    """The second window gets to the first B before the first window has claimed it."""
    metrics = run(PAIRS, stream("AABB"), speculation="tree", completion_probability=1, **SLOW)
    totals = metrics["engine"]
    assert (totals["rollbacks"], totals["versions_dropped"]) == (1, 0)
    assert totals["events_processed"] - totals["events_wasted"] == 3 + 3


def test_a_wrong_guess_is_dropped():
    metrics = run(PAIRS, stream("AABB"), speculation="tree", completion_probability=0, **SLOW)
    totals = metrics["engine"]
    assert (totals["versions_created"], totals["versions_dropped"]) == (3, 1)


def test_repair_goes_back_only_to_the_conflict():
    query = "PATTERN SEQ(A a, B b) WITHIN 999 EVENTS SELECT FIRST CONSUME b"
    options = SLOW | {"column_filters": False, "check_every": 10, "completion_probability": 1}
    events = stream("A" + "C" * 20 + "A" + "C" * 500 + "BB")
    tree, repair = (
        run(query, events, quantum=10, speculation=method, **options)["engine"]
        for method in ("tree", "repair")
    )
    assert (tree["rollbacks"], repair["rollbacks_to_checkpoint"]) == (1, 1)
    assert tree["events_wasted"] > 500 > 10 >= repair["events_wasted"]


def test_groups_are_abandoned_by_a_negation_and_by_the_end_of_a_window():
    query = "PATTERN SEQ(A a, !C n, B b) WITHIN 2 CONSUME ALL"
    totals = run(query, stream("ACBDDADDDAB"))["engine"]
    assert (totals["groups_created"], totals["groups_completed"]) == (3, 1)
    assert totals["completion_probability"] == 1 / 3


def test_versions_are_created_only_when_they_are_to_run():
    """Forty windows are open at once. The whole tree would have 2^40 versions."""
    query = "PATTERN SEQ(A a, B b) WITHIN 99 SELECT FIRST CONSUME ALL"
    options = {"speculation": "tree", "completion_probability": 0.5}
    totals = run(query, stream("A" * 40 + "B" * 20), 8, **SLOW | options)["engine"]
    assert 8 <= totals["peak_tree_size"] < 2**11


def test_time_is_counted_work():
    events, options = stream("AB" + "C" * 10 + "AB"), FREE | {"process_ns": 1000, "quantum": 99}
    one, two = (run(PAIRS, events, cores, **options) for cores in (1, 2))
    assert [one["work"][kind] for kind in ("process", "partial", "match")] == [4, 4, 2]
    assert (one["duration_s"], two["duration_s"]) == (4e-6, 2e-6)


def test_a_valid_match_does_not_wait_for_its_window_to_close():
    query, events = "PATTERN SEQ(A a, B b) WITHIN 9 CONSUME b", stream("ABC", ts=[0, 1, 30])
    metrics = run(query, events, pace="trace", **FREE)
    assert metrics["latency_max_s"] == metrics["order_wait_max_s"] == 0


def test_a_speculative_match_waits_until_its_version_is_valid():
    query = "PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 9 CONSUME b"
    events = stream("AABC", ts=[0, 1, 2, 30], x=[5, 0, 1, 0])
    assert run(query, events, pace="trace", **FREE)["latency_max_s"] == 28


@pytest.mark.parametrize("query", [q1(40), q1(2560), q2(8, 110)], ids=["Q1", "Q1 long", "Q2"])
def test_a_foregone_outcome_scales(query):
    trial = Trial("", query, ("quotes", 100_000, 3000), WHOLE_WINDOWS)
    assert trial.throughput(8) > 6.5 * trial.alone()[0]


def test_even_odds_stall_the_tree_but_not_repair():
    trial = Trial("", q3(1), ("rand", 30_000, 170), WHOLE_WINDOWS | {"check_every": 128})
    one, completion = trial.alone()
    assert 0.4 < completion < 0.6
    assert trial.throughput(8) < 4 * one < 5 * one < trial.throughput(8, "repair", lookahead=40)


@pytest.mark.parametrize(
    ("name", "most"), [("q1-consume", 3), ("keyed-any", 0.1), ("r5-last", 0.1)]
)
def test_the_simulation_takes_few_cycles_for_a_window(name, most):
    workload = WORKLOADS[name]
    totals = run(workload.query, workload.stream(scale=0.05), 16, quantum=4096)["engine"]
    assert totals["scheduling_cycles"] < most * totals["versions_created"]


def test_the_powers_are_those_of_the_transition_matrix():
    rates = np.random.default_rng(0).uniform(0, [0.6, 0.05], (30, 2))
    rates[0], powers = 0, np.empty((40, 30))
    markov.raise_to_powers(rates, 10, np.empty(30), powers, np.zeros(1, np.int64))
    matrix = np.diag(1 - rates.sum(axis=1)) + np.diag(rates[1:, 0], -1)
    expected = [np.linalg.matrix_power(matrix, 10 * power)[:, 0] for power in range(40)]
    assert powers == pytest.approx(np.array(expected), abs=1e-6)


def test_a_long_pattern_costs_a_band_of_its_states():
    rates, powers = np.tile([0.32, 0], (2561, 1)), np.empty((802, 2561))
    work = markov.raise_to_powers(rates, 10, np.empty(2561), powers, np.zeros(1, np.int64))
    assert powers[800, [2400, 2560]] == pytest.approx([1, 0.5], abs=0.01)
    assert work < 8000 * 2560 / 6


@pytest.mark.parametrize(("length", "wrong"), [(40, 0), (2560, 1)])
def test_the_model_learns_which_way_groups_go(length, wrong):
    learned, misled = (
        run(q1(length), quotes(40_000), 4, speculation="tree", **WHOLE_WINDOWS | options)
        for options in ({}, {"completion_probability": wrong})
    )
    assert learned["engine"]["model_updates"] > 0 == misled["engine"]["model_updates"]
    assert learned["engine"]["versions_dropped"] < misled["engine"]["versions_dropped"] / 2


def test_runaway_speculation_ends_in_a_refusal():
    query = "PATTERN SEQ(A a, B+ b, C c) WITHIN 99 CONSUME c"
    with pytest.raises(cepsim.CepsimError, match="need more than 2 MB"):
        cepsim.run(query, stream("AA" + "B" * 60 + "C"), "spectre", 2, max_match_mb=2)


@pytest.mark.parametrize("method", METHODS)
def test_the_picture(method, tmp_path):
    result = cepsim.run(PAIRS, stream("AAAABBBB" * 3), "spectre", 4, speculation=method, **SLOW)
    result.plot(tmp_path / "tree.svg")
    assert "p = 0.50" in (tmp_path / "tree.svg").read_text()


def test_no_speculation_gives_no_picture(tmp_path):
    result = cepsim.run("PATTERN SEQ(A a, B b) WITHIN 9", stream("AABB"), "spectre", 2)
    with pytest.raises(cepsim.CepsimError, match="no dependency tree"):
        result.plot(tmp_path / "tree.png")


@pytest.mark.parametrize("kind", ["quotes", "rand"])
def test_a_quote_opens_where_its_symbol_last_closed(kind):
    table = cepsim.generate(kind, 5003, symbols=50, leaders=3, flat=0.5)
    rows, last = table.to_pylist(), {}
    for row in rows:
        assert row["open"] == last.get(row["symbol"], row["open"]) > 0
        last[row["symbol"]] = row["close"]
    assert (len(rows), len(last)) == (5003, 50)
    assert {row["symbol"] for row in rows if row["leading"]} == {"S0", "S1", "S2"}
    assert sum(row["open"] == row["close"] for row in rows) == pytest.approx(2500, rel=0.05)


def test_every_symbol_has_one_quote_a_minute():
    rows = cepsim.generate("quotes", 600, symbols=60).to_pylist()
    assert len({(row["ts"], row["symbol"]) for row in rows}) == 600
    assert (rows[-1]["ts"] - rows[0]["ts"]).total_seconds() == 9 * 60


@pytest.mark.parametrize(("name", "kind"), [("q1", "quotes"), ("q2", "quotes"), ("q3", "rand")])
def test_the_examples_find_matches(name, kind):
    events = cepsim.read_events(cepsim.generate(kind, 20_000))
    assert run((EXAMPLES / f"spectre-{name}.cep").read_text(), events, 4)["work"]["merge"] > 9


def test_partial_matches_that_are_passed_over_are_still_charged():
    query = (EXAMPLES / "overtaking.cep").read_text()
    events = cepsim.read_events(cepsim.generate("traffic", 1500, seed=1, speeders=0.3))
    # With one step to a window, nothing is ever parked.
    whole, stepped = (run(query, events, 4, quantum=size)["work"] for size in (1500, 7))
    assert whole["match"] > 0
    assert [stepped[kind] for kind in ("visit", "condition", "partial", "match")] == [
        whole[kind] for kind in ("visit", "condition", "partial", "match")
    ]
