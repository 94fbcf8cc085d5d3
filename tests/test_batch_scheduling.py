"""The schedulers of the split, process and merge framework, and what they report."""

import json
from pathlib import Path

import numpy as np
import pytest

import cepsim
from cepsim.engines.batch_scheduling import sleepers
from cepsim.sim.settings import Costs
from experiments.batch_scheduling import FACES, TRAFFIC, play
from tests.support import EXAMPLES, check_conformance, stream

ENGINES = ["reactive", "batch", "rip", "llsf"]
FREE = dict.fromkeys([*Costs.model_fields, "schedule_ns"], 0) | {
    "link_latency_us": 0,
    "link_gbit_s": 1e9,
}
PAIRS = "PATTERN SEQ(A a, B b) WITHIN 9"
OVERTAKING = (EXAMPLES / "overtaking.cep").read_text()
SECOND = 1e9


def metrics(query, events, engine="round-robin", cores=1, **options):
    """At the trace's pace, with a tick a second, where only the given costs take time."""
    events = cepsim.read_events(events, time_unit="s")
    return cepsim.run(query, events, engine, cores, **FREE | {"pace": "trace"} | options).metrics


def listed(*arguments, **options):
    return metrics(*arguments, latency_lists=True, **options)["engine"]["queries"]["q1"]


def cars(events=3000, **options):
    """The traffic scenario, with a tenth of its windows' length and a fifth of its period."""
    options = {"travel_s": 50, "period_s": 1800} | options
    return cepsim.read_events(cepsim.generate("traffic", events, 1, **options))


@pytest.mark.parametrize(
    ("engine", "options"),
    [
        ("reactive", {"threshold_s": 1e-7, "link_latency_us": 0}),
        ("batch", {"latency_bound_s": 1e-6, "monitor_s": 1e-9, "link_latency_us": 0}),
        ("rip", {"chunk_events": 3}),
        ("llsf", {"key_groups": False}),
    ],
)
def test_conformance(engine, options):
    def runs(case):
        return "consum" not in case["query"].lower()

    assert check_conformance(engine, runs, cores=3, **options) > 400


def test_a_short_campaign_reaches_every_probe():
    assert cepsim.assert_verified("batch", examples=700, seed=5).unreached == []


@pytest.mark.parametrize("engine", ["reactive", "rip", "llsf"])
def test_a_shorter_one_reaches_a_schedulers_own_probes(engine):
    unreached = cepsim.assert_verified(engine, examples=120, seed=5).unreached
    assert not {"feedback", "threshold reached", "match held for order"} & set(unreached)


# ---- Instances and costs


def test_an_event_waits_its_turn_and_is_processed_in_each_window():
    found = listed(PAIRS, stream("AABB", ts=[0, 1, 2, 3]), event_ns="A:0.25e9,B:1e9")
    assert found["processing_latency_s"] == [0.25, 0.5, 2, 2]
    assert found["queuing_latency_s"] == [0, 0, 0, 1]


def test_a_cost_can_grow_with_position():
    events = stream("AABB", ts=[0, 1, 2, 3])
    run = metrics(PAIRS, events, position_ns={"B": 1000}, event_ns=7, latency_lists=True)
    assert (run["work"]["position B"], run["work"]["event"]) == (2 + 1 + 3 + 2, 7)
    latencies = run["engine"]["queries"]["q1"]["processing_latency_s"]
    assert latencies == pytest.approx([7e-9, 14e-9, 3014e-9, 5014e-9])


def test_a_rules_latency_is_its_terminators():
    rule = "define q1() from B() and each A() within 9 from B"
    assert listed(rule, stream("AAB"), position_ns=SECOND)["processing_latency_s"] == [0, 0, 2]


def test_a_corr_costs_what_is_declared():
    query = "PATTERN SEQ(A a, B b) WHERE b.x > a.x AND CORR(a.v, b.v) > 0 WITHIN 9"
    events = stream("ABB", x=[1, 0, 2], v=[[1.0, 2.0]] * 3)
    found = listed(query, events, condition_ns=10, corr_ns=5000)
    assert found["processing_latency_s"] == pytest.approx([0, 10e-9, 5020e-9])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_ns": "A:fast"}, "by type as in A:200"),
        ({"event_ns": "A:1,2"}, "by type as in A:200"),
        ({"position_ns": -1}, "position_ns=-1"),
        ({"corr_ns": 5, "condition_ns": 0}, "condition_ns must be at least"),
        ({"latency_bound_s": 0}, "latency_bound_s=0"),
        ({"compensation": 2}, "compensation=2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        metrics(PAIRS, stream("AB"), "batch", **options)


def test_a_cost_for_a_type_that_never_comes_is_a_warning():
    with pytest.warns(cepsim.CepsimWarning, match="event_ns names the type 'b'.*'B'"):
        metrics(PAIRS, stream("AB"), event_ns="b:5")


@pytest.mark.parametrize(
    ("query", "kind", "options"),
    [
        (OVERTAKING, "traffic", {"travel_s": 60, "speeders": 0.3, "gain": 0.3}),
        (
            "PATTERN SEQ(A a, B b, C c) WHERE c.key = b.key + 1 AND c.x > a.x WITHIN 40",
            "uniform",
            {"keys": 3},
        ),
    ],
)
def test_the_index_of_partial_matches_changes_no_figure(query, kind, options, monkeypatch):
    events = cepsim.generate(kind, 1500, **options)
    indexed = cepsim.run(query, events, "round-robin", 3)
    make, steps = sleepers.no_sleepers, []

    def no_index(program, may_index):
        steps.append(make(program, may_index).step)
        return make(program, False)

    monkeypatch.setattr(sleepers, "no_sleepers", no_index)
    scanned = cepsim.run(query, events, "round-robin", 3)
    assert (steps, indexed.metrics) == ([2], scanned.metrics)
    assert cepsim.first_difference(cepsim.run(query, events), indexed) is None
    assert len(indexed) > 100


@pytest.mark.parametrize("event_ns", [0, 1e6, 2e7], ids=["idle", "busy", "overloaded"])
def test_bundles_give_the_times_of_a_run_that_goes_event_by_event(event_ns):
    options = {"pace": "trace", "latency_lists": True, "event_ns": event_ns, "batch_size": 7}
    events = cars(1200, quiet_gap_s=0.3, speeders=0.2, gain=0.2)
    bundled, single = (
        cepsim.run(OVERTAKING, events, "round-robin", 3, quantum=quantum, **options).metrics
        for quantum in (64, 1)
    )
    assert bundled["work"] == single["work"]
    for name in ("latency_median_s", "latency_max_s", "order_wait_median_s", "order_wait_max_s"):
        assert bundled[name] == pytest.approx(single[name], rel=0.005, abs=1e-6), name
    ours, theirs = (each["engine"]["queries"]["overtaking"] for each in (bundled, single))
    for name in ("queuing_latency_s", "processing_latency_s"):
        assert ours[name] == pytest.approx(theirs[name], abs=5e-6)


# ---- Schedulers


def test_round_robin_deals_batches_and_counts_the_traffic_saved():
    run = metrics(PAIRS, stream("AAAAAB"), cores=3, batch_size=2, latency_lists=True)
    own = run["engine"]
    assert own["queries"]["q1"]["batch_size"] == [2, 2, 1]
    assert (run["events_sent"], own["round_robin_events_sent"]) == (6 + 4 + 2, 6 + 5 + 4)
    assert (own["traffic_saved"], own["batches"], own["batch_size_max"]) == (1 - 12 / 15, 3, 2)


@pytest.mark.parametrize(
    "query",
    [
        "PATTERN SEQ(A a, B b) PARTITION BY key WITHIN 9 EVENTS",
        "PATTERN SEQ(A a, B b) WHERE z.key = a.key WITHIN 40 UNTIL C z",
        "PATTERN SEQ(A a, B b) WITHIN 20 FROM EVERY 7 SELECT FIRST",
        "define R() from C(key=$k) and last A(key=$k) within 50 from C; PATTERN A WITHIN 9",
    ],
)
def test_the_baseline_is_what_round_robin_really_sends(query):
    events = cepsim.generate("uniform", 500, keys=4)
    real, other = (cepsim.run(query, events, name, 5).metrics for name in ("round-robin", "batch"))
    assert other["engine"]["round_robin_events_sent"] == real["events_sent"]


def test_rip_deals_chunks_that_overlap_as_far_as_their_windows_reach():
    run = metrics("PATTERN SEQ(A a, A b) WITHIN 2", stream("A" * 12), "rip", 2, chunk_events=4)
    assert (run["engine"]["batches"], run["events_sent"]) == (3, 6 + 6 + 4)


def test_llsf_steers_round_a_busy_instance():
    # Window 0 holds a B, which takes a minute. No later window holds one.
    events = stream("AB" + "A" * 8, ts=[0, 1, *range(20, 60, 5)])
    query, options = "PATTERN SEQ(A a, B b) WITHIN 2", {"event_ns": {"B": 60 * SECOND}}
    waits = [
        max(listed(query, events, engine, 3, **options)["queuing_latency_s"])
        for engine in ("llsf", "round-robin")
    ]
    assert waits == [0, 31]


@pytest.mark.parametrize("engine", ["rip", "llsf"])
def test_the_baselines_scale_on_a_heavy_query(engine):
    query = "PATTERN SEQ(A a, B b) WHERE b.x > a.x + 990 WITHIN 90"
    events = cepsim.read_events(cepsim.generate("uniform", 20_000))
    one, eight = (
        cepsim.run(query, events, engine, cores, condition_ns=1000).metrics["throughput_eps"]
        for cores in (1, 8)
    )
    assert eight / one > 7.3


@pytest.mark.parametrize(("link_s", "first_batch"), [(0, 5), (2, 9)])
def test_reactive_moves_on_when_late_feedback_reaches_its_threshold(link_s, first_batch):
    options = {"event_ns": 0.1 * SECOND, "threshold_s": 0.45, "feedback_s": 0}
    options |= {"link_latency_us": link_s * 1e6}
    found = listed("PATTERN SEQ(A a, A b) WITHIN 99", stream("A" * 12), "reactive", 2, **options)
    assert found["batch_size"][0] == first_batch


def test_batch_keeps_each_bound_and_saves_more_under_a_looser_one():
    options = {"event_ns": "L2:1.3e6"}
    events, saved = cars(6000), []
    for bound_s in (0.5, 2):
        own = play(TRAFFIC, "batch", events, latency_bound_s=bound_s, **options).own
        assert bound_s / 3 < own["operational_latency_max_s"] <= bound_s
        saved.append(own["traffic_saved"])
    assert 0.5 < saved[0] < saved[1] - 0.05
    fixed = play(TRAFFIC, "round-robin", events, latency_bound_s=2, batch_size=500, **options).own
    assert fixed["violations"] > 0


@pytest.mark.parametrize(("next_instance", "used"), [("first-free", 3), ("in-turn", 8)])
def test_figure_10_ends_a_batch_where_the_prediction_passes_the_bound(next_instance, used):
    # Ten windows are open at once, and an event takes a tenth of a second in each.
    options = {"event_ns": 0.1 * SECOND, "latency_bound_s": 0.39, "monitor_s": 5, "risk": 1}
    options |= {"next_instance": next_instance, "latency_lists": True}
    run = metrics("PATTERN SEQ(A a, A b) WITHIN 8", stream("A" * 400), "batch", 8, **options)
    # The average overlap is 3.3 with four windows, and 3.9 with five.
    assert run["engine"]["batch_size_median"] == 5
    assert sum(share > 0.05 for share in run["utilisation"].values()) <= used
    assert sum(share > 0.05 for share in run["utilisation"].values()) > used / 2


def test_predictions_steer_nothing_and_meet_a_steady_load():
    events = cepsim.read_events(cepsim.generate("steady-faces", 900))
    options = {"batch_size": 4, "risk": 1, "iat_bias": 0, "latency_bias": 0}
    plain, watched = (
        play(FACES, "round-robin", events, predict=predict, **options).own
        for predict in (False, True)
    )
    predictions = watched.pop("predictions")
    assert watched == pytest.approx(plain, abs=1e-6)
    assert predictions["windows"] > 40
    for name in ("negative_gain", "positive_gain"):
        assert 0.75 < predictions[name]["median"] < 1.33


@pytest.mark.parametrize("engine", ["round-robin", *ENGINES])
@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
def test_an_empty_stream_has_metrics(engine):
    own = cepsim.run(PAIRS, [], engine, 2, latency_lists=True).metrics["engine"]
    assert (own["batches"], own["operational_latency_max_s"], own["traffic_saved"]) == (0, 0, 0)


def test_the_command_line_reports_and_draws_a_run(cli):
    cli("generate", "traffic", "--events", 1500, "--set", "travel_s=30", "-o", "cars.csv")
    status, _, _ = cli(
        "run", EXAMPLES / "overtaking.cep", "cars.csv", "--engine", "batch", "--cores", 4,
        "--pace", "trace", "--set", "event_ns=L2:2e7", "--set", "latency_bound_s=0.1",
        "--metrics", "m.json", "--plot", "run.svg",
    )  # fmt: skip
    violations = json.loads(Path("m.json").read_text())["engine"]["violations"]
    assert (status, violations > 0) == (0, True)
    assert f"bound ({violations:,} violations)" in Path("run.svg").read_text()


# ---- Scenarios


def test_traffic_follows_its_sinusoid_for_five_hours():
    table = cepsim.generate("traffic", seed=1)
    seconds = (table["ts"].to_numpy() - table["ts"].to_numpy()[0]) / np.timedelta64(1, "s")
    entries = seconds[table["type"].to_numpy() == "L1"]
    assert seconds[-1] == pytest.approx(5 * 3600, rel=0.02)
    for middle, gap in ((4500, 0.2), (9000, 2), (11_250, 1.1)):
        gaps = np.diff(entries[abs(entries - middle) < 200])
        assert (gaps.mean(), gaps.std()) == pytest.approx((gap, gap), rel=0.2)


def test_only_speeders_overtake():
    found = [len(cepsim.run(OVERTAKING, cars(speeders=share))) for share in (0, 0.1)]
    assert found[0] == 0 < found[1]


def test_a_query_finds_the_person_that_it_asks_for():
    table = cepsim.generate("faces", 2000, people=20)
    rows = table.drop_columns("features").to_pylist()
    expected = [
        {"q": q, "f": f}
        for q, query in enumerate(rows)
        for f, face in enumerate(rows[q : q + 200], q)
        if query["type"] == "query" and face["type"] == "face"
        if face["person"] == query["person"] and face["ts"] < query["deadline"]
    ]
    result = cepsim.run((EXAMPLES / "faces.cep").read_text(), table, "batch", 3)
    found = [match["events"] for match in result]
    assert all(match in expected for match in found)
    assert len(found) > 0.97 * len(expected) > 100


@pytest.mark.parametrize("kind", ["traffic", "faces"])
@pytest.mark.parametrize("events", [1, 777])
def test_a_scenario_has_as_many_events_as_asked_for_in_order(kind, events):
    times = cepsim.generate(kind, events)["ts"].to_numpy()
    assert (len(times), np.all(times[1:] >= times[:-1])) == (events, True)
