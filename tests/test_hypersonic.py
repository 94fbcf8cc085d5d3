import json

import numpy as np
import pytest

import cepsim
from cepsim.engines.hypersonic.balancing import Balancer, CostModel
from cepsim.engines.hypersonic.statistics import Statistics
from cepsim.engines.hypersonic.windows import Windows
from cepsim.properties.case import Case
from cepsim.properties.trial import simulate
from cepsim.query.read import read_queries
from cepsim.results.diff import first_difference
from cepsim.sim.registry import load_engine
from cepsim.sim.schedule import Schedule
from cepsim.sim.settings import Costs
from cepsim.task import Task
from experiments.hypersonic import BASIC, q1a, simulated, stocks, throughput
from experiments.workloads import WORKLOADS
from tests.support import EXAMPLES, check_conformance, stream

ENGINES = ["hypersonic", "state-parallel"]
RISING = "PATTERN SEQ(A a, B b, C c, D d) WHERE b.x > a.x AND c.x > b.x AND d.x > c.x WITHIN 40"
FREE = dict.fromkeys(Costs.model_fields, 0) | {"link_latency_us": 0, "link_gbit_s": 1e9}


def uniform(events, types="ABCD", **options):
    table = cepsim.generate("uniform", events, 1, types=types, **options)
    return cepsim.read_events(table, time_unit="us")


def exact(query, events, engine="hypersonic", cores=4, **options):
    """The metrics of a run whose matches, of which there are some, equal the reference's."""
    result = cepsim.run(query, events, engine, cores, **options)
    assert len(result) > 0
    assert first_difference(cepsim.run(query, events), result) is None
    return result.metrics


def column(metrics, key):
    return [agent[key] for agent in metrics["engine"]["agents"]]


@pytest.mark.parametrize(
    ("engine", "cores", "options"),
    [("hypersonic", 6, {"fusion": False, "hosts": 2}), ("state-parallel", 2, {})],
)
def test_conformance(engine, cores, options):
    def runs(case):
        return not any(map(load_engine(engine).refusal, read_queries(case["query"])))

    assert check_conformance(engine, runs, cores=cores, **options) >= 100


@pytest.mark.parametrize("engine", ENGINES)
def test_a_short_campaign_passes_and_reaches_every_probe(engine):
    consuming = "PATTERN SEQ(A a, !B n, B b) WITHIN 5 CONSUME b"
    reports = [
        cepsim.assert_verified(engine, examples=250),
        cepsim.assert_verified(engine, examples=40, query=consuming),
    ]
    assert set(reports[0].unreached).isdisjoint(reports[1].unreached)


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("define R() from A() and each B() within 5 from A", "it is a rule"),
        ("PATTERN SEQ(A a, B b) WITHIN 5 FROM EVERY 2", "open by FROM"),
        ("PATTERN SEQ(A a, B b) WITHIN 5 FROM A o", "open by FROM"),
        ("PATTERN SEQ(A a, NEXT B b) WITHIN 5", "'b' selects NEXT"),
        ("PATTERN SEQ(FIRST A+ a, B b) WITHIN 5", "'a' selects FIRST"),
    ],
)
def test_refusals_give_the_reason(query, reason):
    with pytest.raises(cepsim.Unsupported, match=reason):
        cepsim.run(query, stream("AB"), "hypersonic")


@pytest.mark.parametrize(
    "query",
    [
        "PATTERN SEQ(FIRST A a, B+ b, C c) WHERE b.x > PREV(b.x) AND COUNT(b) > 1 WITHIN 20",
        "PATTERN SEQ(SET(A a, B b), !C c, D d) WHERE c.x > d.x AND a.x < b.x WITHIN 12 EVENTS",
        "PATTERN SEQ(A a, B b, !C c) PARTITION BY key WHERE c.x > 700 WITHIN 8 EVENTS CONSUME b",
        "PATTERN SEQ(A a, !B n, B b, C c) WITHIN 60 CONSUME b, c RETURN c.x - a.x AS gain",
        "PATTERN SEQ(A a, OR(!B b, !C c), D d) WHERE a.key = d.key WITHIN 30",
        "PATTERN SEQ(A a, OR(B b, C c)) WHERE z.x > a.x UNTIL D z; PATTERN A a WITHIN 1",
    ],
)
def test_long_streams_are_exact_in_large_quanta_and_small_queues(query):
    events = uniform(3000, keys=5)
    exact(query, events, cores=9, quantum=100, queue_capacity=150, fusion=False)
    exact(query, events, "state-parallel", quantum=700, hosts=3, link_jitter_us=90)


def test_links_may_be_far_slower_than_the_window():
    query = "PATTERN SEQ(A a, B b, !C c, D d) WITHIN 9"
    slow = {"pace": "trace", "hosts": 3, "link_latency_us": 500, "link_jitter_us": 2000}
    assert exact(query, uniform(400), cores=9, fusion=False, **slow)["latency_median_s"] > 500e-6


def test_a_candidate_carries_any_number_of_negating_events():
    query = "PATTERN OR(SEQ(X x, B{40} all), SEQ(A a, !B b, C c)) WITHIN 99 CONSUME ALL"
    chained = query.replace("WITHIN", "WHERE all.id = PREV(all.id) + 1 WITHIN")
    assert len(cepsim.run(chained, stream("XA" + "B" * 40 + "C"), "hypersonic", 8)) == 2
    assert len(cepsim.run(chained, stream("XA" + "B" * 41 + "C"), "hypersonic", 8)) == 1


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("cores", [1, 1024])
def test_an_empty_stream_ends(engine, cores):
    assert len(cepsim.run(RISING.partition("WHERE")[0] + "WITHIN 4", [], engine, cores)) == 0


def test_runaway_partial_matches_are_refused():
    query, events = "PATTERN SEQ(A a, B+ b, C c) WITHIN 99", stream("A" + "B" * 60 + "C")
    with pytest.raises(cepsim.CepsimError, match="partial matches of query 'q1' need more than 9"):
        cepsim.run(query, events, "hypersonic", 4, max_match_mb=9)


def test_each_pair_is_compared_once_however_the_work_is_shared():
    events = uniform(2000)
    kinds = "visit", "condition", "partial", "match", "merge"
    runs = [
        exact(RISING, events, "state-parallel", 1),
        exact(RISING, events, cores=2, quantum=500),
        exact(RISING, events, cores=13, quantum=3, fusion=False, hosts=2, seed=5),
    ]
    assert len({tuple(run["work"][kind] for kind in kinds) for run in runs}) == 1


def test_time_is_counted_work():
    query, events = "PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 9", stream("AABB", x=[1, 3, 2, 4])
    run = exact(query, events, "state-parallel", 1, **FREE | {"condition_ns": 1000})
    assert [run["work"][kind] for kind in ("condition", "partial", "match")] == [4, 5, 3]
    assert (run["duration_s"], column(run, "counted_load_ns")) == (4e-6, [1000])
    assert "lock" not in run["work"]


def test_a_match_waits_only_for_what_could_negate_it():
    events = cepsim.read_events(stream("ABD", ts=[0, 1, 20]), time_unit="s")
    options = FREE | {"pace": "trace", "fusion": False}
    with pytest.warns(cepsim.CepsimWarning):
        middle, trailing = (
            exact(f"PATTERN SEQ({steps}) WITHIN 9", events, **options)["latency_max_s"]
            for steps in ("A a, !C c, B b", "A a, B b, !C c")
        )
    assert (middle, trailing) == (0, 19)


def test_hosts_put_links_between_agents():
    events = cepsim.read_events(stream("ABCD", ts=[0] * 4, x=range(4)), time_unit="s")
    options = FREE | {"pace": "trace", "link_latency_us": 7, "fusion": False}
    runs = [exact(RISING, events, cores=6, hosts=hosts, **options) for hosts in (1, 2, 9)]
    assert [column(run, "host") for run in runs] == [[0, 0, 0], [0, 0, 1], [0, 1, 2]]
    assert [run["latency_max_s"] for run in runs] == pytest.approx([0, 7e-6, 14e-6])


def balancer(loads, chain_of=None):
    """Each state's load is its cost of a comparison."""
    states = [Statistics(1, 1, 1, 0.5, load, 0, 1, 0, False) for load in loads]
    chains = np.array(chain_of or [0] * len(loads))
    return Balancer(CostModel(states, Costs(), 1, locks=False), chains, by_load=True)


def test_the_cost_model_is_the_papers():
    state = Statistics(10, 0.5, 0.25, 1, 4, 0.2, 1, 0, False)
    model = CostModel([state, state], Costs(lock_ns=20, hand_off_ns=10), 8, locks=True)
    pairs = 2 * 0.5 * 0.25 * 10
    load = 4 * pairs + (0.5 + 0.25) * 8 * 20 / (2 * 2) + 10 * 0.2 * pairs
    assert model.loads(np.arange(2)).tolist() == [load, load]


def test_workers_follow_load():
    allotments = balancer([1, 3, 8]).allot(np.arange(3), 24, least=2)
    assert [each.workers for each in allotments] == [2, 6, 16]


@pytest.mark.parametrize(
    ("loads", "chain_of", "starts"),
    [
        ([9, 1, 5, 9], None, [0, 1, 3]),
        ([5, 1, 9, 9], None, [0, 2, 3]),
        ([5, 1, 9, 9], [0, 1, 1, 1], [0, 1, 3]),
        ([6, 6, 6, 6], None, [0, 1, 2, 3]),
    ],
)
def test_a_light_agent_joins_its_lighter_neighbour_in_its_chain(loads, chain_of, starts):
    assert balancer(loads, chain_of).fused(np.arange(4), 12).tolist() == starts


def test_a_long_pattern_runs_on_two_cores():
    types = "ABCDEFGHIJKLMNOP"
    query, events = f"PATTERN SEQ({', '.join(types)}) WITHIN 20", stream(types * 9)
    assert column(exact(query, events, cores=2), "workers") == [2]
    assert column(exact(query, events, cores=2, fusion=False), "workers") == [2] * 15


def test_the_prediction_is_near_the_count_and_the_buffers_near_the_formula():
    run = exact(RISING, uniform(20_000), cores=12, profile="round", **BASIC)
    predicted = column(run, "predicted_computation_ns")
    assert column(run, "counted_computation_ns") == pytest.approx(predicted, rel=0.2)
    assert column(run, "selectivities")[0] == pytest.approx([0.5], rel=0.1)
    paced = exact(RISING, uniform(1000), cores=6, pace="trace", speedup=0.01, **BASIC)
    peaks, formula = column(paced, "peak_buffer_bytes"), column(paced, "formula_buffer_bytes")
    assert all(0.5 < peak / wanted < 5 for peak, wanted in zip(peaks, formula, strict=True))


def test_role_dynamic_workers_take_the_busier_stream():
    query, events = q1a(2, 2000, 0.99), stocks(8000, types=2, rates="1,1")
    gain = throughput(query, events, "hypersonic", 8) / throughput(
        query, events, "hypersonic", 8, role_dynamic=False
    )
    assert gain > 1.1


def test_migration_follows_a_shift_and_leaves_a_worker_of_each_role():
    events = stocks(20_000, types=4, rates="4,4,0.25,0.25", shifted_rates="1,1,2,8")
    options = {"fusion": False, "role_dynamic": False, "prefix_events": 9000}
    moving, fixed = (
        simulated(q1a(4, 300, 0.8), events, "hypersonic", 16, agent_dynamic=moves, **options)
        for moves in (True, False)
    )
    assert moving["throughput_eps"] > 1.2 * fixed["throughput_eps"]
    assert fixed["engine"]["migrations"] == 0 < moving["engine"]["migrations"]
    places = np.array(column(moving, "workers_over_time"))
    assert set(places.sum(axis=0)) == {16}
    assert places[:, : places.shape[1] // 4].min() >= 2


def test_a_worker_hops_at_most_once_in_a_window(monkeypatch):
    def hops():
        options = {"fusion": False, "pace": "trace", "allocation": "equal", "condition_ns": 40}
        query = "PATTERN SEQ(A a, B b, C c) WHERE b.x > a.x + 870 AND c.x = b.x WITHIN 500"
        return exact(query, uniform(1000, "ABC"), cores=6, **options)["engine"]["migrations"]

    most = 6 * (1 + 1000 // 500 + 1)  # the last hop is free, once a worker's agent has ended
    assert 0 < hops() <= most
    monkeypatch.setattr(Windows, "one_later", lambda windows, mark: 0)
    assert hops() > most


def test_locks_are_waited_for():
    assert exact(RISING, uniform(1000), cores=8, quantum=1)["engine"]["lock_wait_s"] > 0


def test_more_cores_pay_until_state_parallel_runs_out_of_states():
    query, events = q1a(4, 800, 0.9), stocks(40_000)
    one, three, many = (throughput(query, events, "state-parallel", n) for n in (1, 3, 24))
    assert 1.2 * one < three == pytest.approx(many, rel=0.01)
    assert throughput(query, events, "hypersonic", 24) > 15 * one


@pytest.mark.parametrize(
    ("name", "most"), [("keyed-any", 100), ("unkeyed-any", 140), ("kleene", 320)]
)
def test_a_quantum_takes_few_turns(name, most):
    """Turns of the machine, not comparisons, are what a simulation's speed hangs on."""
    workload = WORKLOADS[name]
    events = cepsim.read_events(workload.stream(scale=100_000 / workload.events))
    task = Task(read_queries(workload.query), events)
    case = Case(query="", events=[], cores=16, options={"quantum": 4096})
    run = simulate(task, case, load_engine("hypersonic"), Schedule())
    assert run.turns < most * 25


@pytest.mark.parametrize("name", ["q1a", "q2a", "q3a", "q1b", "q2b", "q3b"])
def test_the_papers_queries_find_matches(name):
    events = cepsim.generate("histories" if name.endswith("a") else "smart-home", 5000)
    exact((EXAMPLES / f"hypersonic-{name}.cep").read_text(), events, cores=12, quantum=200)


def test_the_command_line_generates_runs_and_draws(cli, tmp_path):
    assert cli("generate", "histories", "--events", 500, "-o", "stocks.csv")[0] == 0
    status, out, _ = cli(
        "run", EXAMPLES / "hypersonic-q1a.cep", "stocks.csv", "--engine", "hypersonic",
        "--cores", 8, "--metrics", "metrics.json", "--plot", "run.png",
    )  # fmt: skip
    assert (status, '"query": "Q1A"' in out) == (0, True)
    assert "counted_load_ns" in json.dumps(json.loads((tmp_path / "metrics.json").read_text()))
    assert (tmp_path / "run.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize("kind", ["histories", "smart-home"])
def test_rates_shift(kind):
    table = cepsim.generate(kind, 4000, types=3, rates="3,1,0", shifted_rates=[0, 0], shift_at=0.75)
    types = table["type"].to_pylist()
    assert types[:3000].count("S1") == pytest.approx(2250, rel=0.05)
    assert (set(types[:3000]), set(types[3000:])) == ({"S1", "S2"}, {"S3"})


def test_a_history_is_the_stocks_last_twenty_prices():
    rows = cepsim.generate("histories", 200, types=2, market_share=0.5).to_pylist()
    own = [row for row in rows if row["type"] == "S2"]
    assert own[-1]["history"] == [row["price"] for row in own[-20:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": 2, "rates": "1,1,1"}, "rates has 3 numbers, but types is 2"),
        ({"types": 1, "shifted_rates": 0}, "some type a rate above zero"),
        ({"rates": "1,-1"}, "greater than or equal to 0"),
    ],
)
def test_bad_rates_are_refused(options, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        cepsim.generate("smart-home", 10, **options)
