import json

import pyarrow.parquet
import pytest

import cepsim
from cepsim.engines.ais.engine import Ais
from cepsim.errors import LimitExceeded
from cepsim.properties.features import ALL_FEATURES, accepted_features
from cepsim.query.read import read_queries
from experiments.workloads import WORKLOADS
from tests.support import EXAMPLES, FLIGHTS, ROOT, check_conformance, stream

SLIDES = "EVENT SEQ(A, B, D) WITHIN 10"
ARRIVED = "b1 a3 c5 b6 a7 d10 b11 f12 c13 d15 f16"
ALL_OFF = {"ais_clock": False, "stack_partition": False, "lazy_purge": False, "key_groups": False}
FREE = dict.fromkeys(Ais.Costs.model_fields, 0) | {"pace": "trace"}


def named(text):
    """Events written as on the slides. Each arrives one second after the one before."""
    events = [(word[0].upper(), int(word[1:])) for word in text.split()]
    rows = [
        {"type": type, "ts": ts, "id": ts, "arrival": at} for at, (type, ts) in enumerate(events)
    ]
    return cepsim.read_events(rows, time_unit="s")


def ais(query, events, **options):
    result = cepsim.run(query, events, "ais", **options)
    expected = cepsim.run(query, events, slack=options.get("slack"))
    assert cepsim.first_difference(expected, result) is None
    return result


def disordered(name, events, keys=None, longest=1000):
    workload = WORKLOADS[name]
    options = {"types": workload.types, "keys": keys or workload.keys}
    model = f"uniform:share=0.3,max={longest}"
    return cepsim.read_events(cepsim.generate("uniform", events, 1, disorder=model, **options))


@pytest.mark.parametrize("options", [{}, ALL_OFF | {"quantum": 5, "cores": 3}])
def test_conformance(options):
    def runs(case):
        return not any(map(Ais.refusal, read_queries(case["query"])))

    papers = map(json.loads, (ROOT / "tests/conformance/papers.jsonl").read_text().splitlines())
    assert [runs(case) for case in papers if "out-of-order" in case["name"]] == [True, True]
    assert check_conformance("ais", runs, **options) >= 40


def test_seeded_campaign():
    report = cepsim.assert_verified("ais", examples=700, seed=7)
    assert (report.unreached, report.with_matches > 450, report.disordered > 200) == (
        [],
        True,
        True,
    )


def test_the_language_that_it_runs():
    assert ALL_FEATURES - accepted_features(Ais) == {
        "tesla", "first", "next", "repeat", "set", "or", "count", "from", "every", "until",
        "consume", "aggregate",
    }  # fmt: skip
    assert len(ais("PATTERN SEQ(FIRST A a, B b) WITHIN 5", stream("AAB"))) == 2


@pytest.mark.parametrize(
    ("window", "why"), [("5 EVENTS", "count window"), ("5 UNTIL C z", "UNTIL")]
)
def test_a_refusal_says_why(window, why):
    with pytest.raises(cepsim.Unsupported, match=f"{why}.*These engines can"):
        cepsim.run(f"PATTERN SEQ(A a, B b) WITHIN {window}", stream("ABC"), "ais")


def test_a_late_event_repairs_rips_and_makes_only_its_own_sequences():
    before, after = (ais(SLIDES, named(f"{ARRIVED} {late}"), slack=8) for late in ("", "b8"))
    new = [list(x["events"].values()) for x in after if x not in before.to_records()]
    assert new == [[3, 8, 10], [7, 8, 10], [7, 8, 15]]
    grown = {kind: n - before.metrics["work"][kind] for kind, n in after.metrics["work"].items()}
    assert (grown["match"], grown["stack_push"], grown["stack_shift"]) == (3, 1, 1)
    assert grown["rip_repair"] == 2  # d10 now points at b8, and b11 has moved up under d15


def test_a_match_is_found_at_once_and_waits_for_order_apart():
    events = named("a0 d5 b2 f13 f14 f15")  # the window closes once CLOCK is above 0 + W + K
    metrics = ais(SLIDES, events, slack=3, **FREE).metrics
    assert (metrics["latency_max_s"], metrics["order_wait_max_s"]) == (0, 2)


@pytest.mark.parametrize(
    ("pattern", "slack", "waits_s"),
    [
        ("A a, !C c, B b", 3, 4),  # until CLOCK is above b.ts + K
        ("A a, !C c, B b", 0, 1),
        ("A a, !C c, B b", None, 0),  # the stream is in order
        ("A a, !C c, B b, F f", 3, 3),  # only the gap counts, not the match's end
        ("A a, B b, !C c", 3, 8),  # until CLOCK is above a.ts + W + K
        ("A a, B b, !C c", None, 5),
    ],
)
@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
def test_a_match_is_held_exactly_until_nothing_can_remove_it(pattern, slack, waits_s):
    events = named("a0 b1 f2 " + " ".join(f"g{ts}" for ts in range(3, 15)))
    result = ais(f"PATTERN SEQ({pattern}) WITHIN 5", events, slack=slack, **FREE)
    assert (len(result), result.metrics["latency_max_s"]) == (1, waits_s)


def test_a_late_event_removes_a_held_match_even_on_a_tie():
    events = stream("ABFC", ts=[0, 5, 8, 5], id=[0, 2, 3, 1])
    result = ais("PATTERN SEQ(A a, !C c, B b) WITHIN 9", events, slack=3)
    assert (len(result), result.metrics["engine"]["held_matches_removed"]) == (0, 1)


@pytest.mark.parametrize(
    ("clock", "purged"), [(13, (0, 0)), (14, (0, 1)), (15, (1, 0)), (99, (1, 1))]
)
def test_an_instance_is_purged_once_its_ts_with_w_and_k_is_below_the_clock(clock, purged):
    """The lazy purge reaches a0 from b1 if that can go. It needs a sweep for all else."""
    events = named(f"a0 b1 a9 f{clock}")
    tallies = ais("PATTERN SEQ(A a, B b) WITHIN 10", events, slack=3).metrics["engine"]
    assert (tallies["purged_along_rips"], tallies["swept"]) == purged


def test_each_optimisation_saves_its_own_work():
    query, events = WORKLOADS["keyed-any"].query, disordered("keyed-any", 40_000, longest=9000)
    on, no_clock, no_partition, eager = (
        ais(query, events, **options).metrics
        for options in ({}, *({name: False} for name in list(ALL_OFF)[:3]))
    )

    def purging(metrics):
        return metrics["work"]["purge_test"] + metrics["work"]["reorder"]

    assert no_clock["work"]["stack_search"] > 3 * on["work"]["stack_search"]
    assert no_partition["work"]["visit"] > 1.3 * on["work"]["visit"]
    assert purging(eager) > 2 * purging(on)
    assert eager["peak_state_bytes"] < on["peak_state_bytes"]


def test_work_is_exact_and_owes_nothing_to_the_quantum():
    query, events = WORKLOADS["negation"].query, disordered("negation", 6000, keys=100)
    one, many = (ais(query, events, quantum=size).metrics["work"] for size in (1, 4096))
    assert one | {"hand_off": 0} == many | {"hand_off": 0}
    counts = [many[kind] for kind in ("visit", "condition", "stack_search", "reorder")]
    assert counts == [85_853, 35_494, 8415, 18_151]


@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
@pytest.mark.parametrize("lazy_purge", [True, False])
@pytest.mark.parametrize("pattern", ["A a, B b, C c", "A a, !B b, C c", "A a, B b, Never c"])
def test_state_is_flat(pattern, lazy_purge):
    query = f"PATTERN SEQ({pattern}) PARTITION BY key WITHIN 600"
    short, long = (
        ais(query, disordered("keyed-any", events, 100, 300), quantum=64, lazy_purge=lazy_purge)
        for events in (10_000, 100_000)
    )
    assert long.metrics["peak_state_bytes"] < 1.2 * short.metrics["peak_state_bytes"]


@pytest.mark.parametrize("pattern", ["A a, B b, C c", "A a, B b, !D d, C c"])
@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
def test_one_event_can_outgrow_every_array(pattern):
    events = named(
        " ".join([*(f"a{x}" for x in range(40)), *(f"c{x}" for x in range(50, 90)), "b45 b44"])
    )
    assert len(ais(f"PATTERN SEQ({pattern}) WITHIN 99 RETURN c.ts - a.ts AS gap", events)) == 3200


def test_construction_follows_no_dead_end():
    """Each window has one match, among 2^39 sequences that cannot be finished."""
    query = f"PATTERN SEQ({', '.join(f'A a{step}' for step in range(40))}) WITHIN 39"
    result = cepsim.run(query, stream("A" * 100), "ais", disorder="uniform:max=30")
    assert (len(result), result.metrics["work"]["partial"] < 2 * 61 * 40) == (61, True)


@pytest.mark.parametrize("tail", ["", ", !B z"])
@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
def test_runaway_matches_are_refused(tail):
    query = f"PATTERN SEQ(A a, A b, A c, A d{tail}) WITHIN 9999"
    with pytest.raises(LimitExceeded, match="more than 2 MB"):
        cepsim.run(query, stream("A" * 2000), "ais", max_match_mb=2)


def test_on_the_flights_it_is_ten_times_as_prompt_as_a_buffer():
    query = (EXAMPLES / "growing-delay.cep").read_text()
    week = pyarrow.parquet.read_table(FLIGHTS)[:5000]
    rows = cepsim.compare(query, week, ["ais", "round-robin"], 1, pace="trace")
    assert [row.verdict for row in rows] == ["reference", "equal", "equal"]
    direct, buffered = (row.result.metrics["latency_median_s"] for row in rows[1:])
    assert 0 < 10 * direct < buffered


def test_a_reversed_stream_is_charged_for_every_instance_that_moves_up():
    table = cepsim.generate("uniform", 3000, 1, types="AB")
    events = cepsim.read_events(table.take(list(range(len(table)))[::-1]))
    result = ais("PATTERN SEQ(A a, B b) WHERE a.x < b.x WITHIN 9", events)
    sizes = [table["type"].to_pylist().count(name) for name in "AB"]
    assert len(result) > 0
    assert result.metrics["work"]["stack_shift"] == sum(n * (n - 1) // 2 for n in sizes)
