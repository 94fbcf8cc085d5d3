import pytest

import cepsim
from cepsim.sim.settings import Costs
from experiments.fidelity import quantum_error
from experiments.workloads import WORKLOADS
from tests.support import EXAMPLES, FLIGHTS, stream, subprocess_cli

FREE = dict.fromkeys(Costs.model_fields, 0) | {"link_latency_us": 0, "link_gbit_s": 1e9}


def metrics(query, events, cores=2, **options):
    events = cepsim.read_events(events, time_unit="s")
    return cepsim.run(query, events, "round-robin", cores, **options).metrics


@pytest.mark.parametrize(("cores", "sent"), [(1, 4), (2, 7)])
def test_an_event_goes_once_to_each_instance_with_a_window_for_it(cores, sent):
    assert metrics("PATTERN SEQ(A a, B b) WITHIN 9", stream("BAABBC"), cores)["events_sent"] == sent


def test_time_is_counted_work():
    query, events = "PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 9", stream("AABB", x=[1, 3, 2, 4])
    one, two = (metrics(query, events, cores, **FREE | {"condition_ns": 1000}) for cores in (1, 2))
    assert {kind: one["work"][kind] for kind in ("condition", "partial", "match")} == {
        "condition": 4,
        "partial": 5,
        "match": 3,
    }
    assert (one["duration_s"], two["duration_s"]) == (4e-6, 2e-6)


def test_latency_runs_from_the_last_arrival_and_the_wait_for_order_is_apart():
    events = stream("AABC", ts=[0, 1, 2, 30])
    paced = metrics(
        "PATTERN SEQ(A a, B b) WITHIN 9", events, **FREE | {"pace": "trace", "link_latency_us": 7}
    )
    assert paced["latency_max_s"] == pytest.approx(7e-6)
    assert paced["order_wait_max_s"] == pytest.approx(28, abs=1e-3)


def test_a_trailing_negation_waits_for_its_window_and_speedup_shortens_that():
    events = stream("ABC", ts=[0, 12, 20])
    options = FREE | {"pace": "trace", "speedup": 4}
    assert metrics("PATTERN SEQ(A a, !C c) WITHIN 9", events, **options)[
        "latency_max_s"
    ] == pytest.approx(3)


def test_the_slack_buffer_shows_in_latency():
    events = stream("ABCC", ts=[0, 1, 5, 9])
    query, options = "PATTERN SEQ(A a, B b) WITHIN 9", FREE | {"pace": "trace"}
    waits = [
        metrics(query, events, slack=slack, **options)["latency_max_s"] for slack in (None, 3, 4)
    ]
    assert waits == pytest.approx([0, 4, 8])


def test_shortcuts_save_work():
    query, events = (
        "PATTERN SEQ(A a, B b) WHERE a.key = b.key AND b.x < 99 WITHIN 300",
        WORKLOADS["keyed-any"].stream(scale=0.005),
    )
    visits = [
        metrics(query, events, column_filters=filters, key_groups=groups)["work"]["visit"]
        for filters, groups in ((True, True), (True, False), (False, False))
    ]
    assert visits[0] * 5 < visits[1] < visits[2] / 2


@pytest.mark.parametrize("name", ["kleene", "unkeyed-any", "r5-each"])
def test_the_quantum_changes_no_work_and_hardly_any_throughput(name):
    workload = WORKLOADS[name]
    table = workload.stream(scale=20_000 / workload.events)
    assert abs(quantum_error(workload.query, cepsim.read_events(table), 4)) < 0.05
    assert (
        metrics(workload.query, table, quantum=1)["work"]
        == metrics(workload.query, table, quantum=999)["work"]
    )


def test_everything_can_share_one_core():
    shared = metrics("PATTERN SEQ(A a, B b) WITHIN 9", stream("AB" * 20), 1, helper_cores=False)
    assert list(shared["utilisation"]) == ["worker 0"]


def test_a_seed_gives_the_same_bytes_in_two_processes(tmp_path):
    def run(seed, name):
        options = [
            "--engine",
            "round-robin",
            "--cores",
            4,
            "--seed",
            seed,
            "--set",
            "link_jitter_us=90",
        ]
        done = subprocess_cli(
            "run",
            EXAMPLES / "spreading-delay.cep",
            FLIGHTS,
            *options,
            "--metrics",
            tmp_path / name,
            check=True,
        )
        return done.stdout, (tmp_path / name).read_bytes()

    first, again, other = run(1, "a.json"), run(1, "b.json"), run(2, "c.json")
    assert first == again
    assert (first[0] == other[0], first[1] == other[1]) == (True, False)
