from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cepsim
from cepsim.events.disorder import disordered, read_model
from cepsim.events.slack import lateness
from cepsim.properties import strategies
from tests.support import EXAMPLES, FLIGHTS, stream

PAIRS = "PATTERN SEQ(A a, B b) WITHIN 5"
MODELS = [
    "uniform:share=0.3,max=2h",
    "exponential:mean=5min",
    "pareto:share=0.1,mean=10min,shape=1.2",
    "sources:by=origin,latency=1min/20min,jitter=5min,skew=-9min..9min,outage=1h,outage_every=1day",
    "trace",
]


@pytest.fixture(scope="module")
def ticks():
    return cepsim.read_events(cepsim.generate("uniform", 100_000, keys=3), time_unit="ms")


def arriving(events, model, seed=0):
    return disordered(events, read_model(model), seed)


def delays(events, model, seed=0):
    return arriving(events, model, seed).arrival_ticks - events.ticks


def test_uniform_delays_a_share(ticks):
    drawn = delays(ticks, "uniform:share=0.3,min=100,max=0.5s")
    assert np.mean(drawn > 0) == pytest.approx(0.3, abs=0.01)
    assert np.quantile(drawn[drawn > 0], [0, 0.25, 1]) == pytest.approx([100, 200, 500], abs=4)


@pytest.mark.parametrize(
    ("model", "median", "beyond_ten_means"),
    [
        ("exponential:mean=1s", 1000 * np.log(2), np.exp(-10)),
        ("pareto:mean=1s,shape=3", 2000 * (2 ** (1 / 3) - 1), 6.0**-3),
    ],
)
def test_tails(ticks, model, median, beyond_ten_means):
    drawn = delays(ticks, model)
    assert (drawn.mean(), np.median(drawn)) == pytest.approx((1000, median), rel=0.03)
    assert np.mean(drawn > 10_000) == pytest.approx(beyond_ten_means, abs=7e-4)
    assert delays(ticks, f"{model},max=2s").max() == 2000


def test_each_source_has_its_own_link_and_clock(ticks):
    drawn, keys = (
        delays(ticks, "sources:by=key,latency=10/200/3s,skew=0/-5/1s"),
        ticks.cells[ticks.columns["key"].slot],
    )
    assert [set(drawn[keys == key]) for key in range(3)] == [{10}, {205}, {2000}]
    spread = set(delays(ticks, "sources:count=20,latency=100..9000"))
    assert (len(spread), 100 <= min(spread) < max(spread) <= 9000) == (20, True)


def test_a_link_keeps_order_through_jitter_and_outages(ticks):
    events = arriving(ticks, "sources:by=key,jitter=50,outage=300,outage_every=1s")
    keys = ticks.cells[ticks.columns["key"].slot][events.arrivals()]
    assert all(np.all(np.diff(events.arrivals()[keys == key]) > 0) for key in range(3))
    assert 300 <= lateness(events).max() <= 350


def test_an_outage_holds_events_back_until_it_ends(ticks):
    drawn = delays(ticks, "sources:count=1,outage=100,outage_every=1s")
    assert (drawn.max(), np.mean(drawn > 0)) == (100, pytest.approx(0.1, abs=0.002))
    assert np.all(np.diff(drawn)[drawn[:-1] > 1] == -1)


def test_text_and_options_say_the_same_and_a_seed_fixes_the_draws(ticks):
    text = delays(ticks, " Sources: latency = 1s/2s, jitter=30", 4)
    options = {"model": "sources", "latency": [timedelta(seconds=1), "2s"], "jitter": 30}
    assert np.array_equal(text, delays(ticks, options, 4))
    assert np.array_equal(text, delays(ticks, options | {"seed": 4}, 5))
    assert not np.array_equal(text, delays(ticks, options, 5))


def test_delays_owe_nothing_to_the_generator_with_the_same_seed():
    table = cepsim.generate("uniform", 20_000, types="AB", disorder="uniform:share=0.5,max=1000")
    is_delayed = table["arrival"].to_numpy() > table["ts"].to_numpy()
    assert np.mean(is_delayed[table["type"].to_numpy() == "A"]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_changes_arrivals_and_no_match(model):
    query = (EXAMPLES / "growing-delay.cep").read_text()
    rows = cepsim.compare(query, FLIGHTS, ["ais", "round-robin"], 2, disorder=model)
    assert [row.verdict for row in rows] == ["reference", "equal", "equal"]
    assert cepsim.first_difference(cepsim.run(query, FLIGHTS), rows[0].result) is None
    assert rows[1].result.metrics["engine"]["out_of_order_events"] > 1000


def test_none_puts_a_trace_in_order():
    assert cepsim.profile_disorder(FLIGHTS, disorder="none").out_of_order == 0


@pytest.mark.parametrize("model", ["uniform:max=9", "sources:by=x,outage=1,outage_every=5"])
@pytest.mark.parametrize("times", [[], [7], [-(2**62) + 1, 2**62 - 1], [0.5, 0.25]])
def test_small_and_extreme_streams(model, times):
    events = stream("A" * len(times), ts=times, x=times)
    assert len(cepsim.run("PATTERN A a WITHIN 1", events, "ais", disorder=model)) == len(times)


def test_the_command_line_says_what_a_model_did(cli):
    arguments = [EXAMPLES / "growing-delay.cep", FLIGHTS, "--disorder", "sources:latency=0/1h"]
    for command in (["run"], ["compare", "--engine", "ais", "--cores", 1]):
        status, _, error = cli(*command, *arguments, "--slack", "1h")
        assert (status, "are out of order, by up to 59min" in error) == (0, True)
    assert "is late" in cli("run", *arguments, "--slack", "30min")[2]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("unifrom:max=3", "Did you mean 'uniform'"),
        ("", "names no 'model'"),
        ({"max": 3}, "names no 'model'"),
        (0.3, "Give a text"),
        ("uniform", "needs a duration for max"),
        ("uniform:3", "Write MODEL:NAME=VALUE"),
        ("uniform:max=3,max=4", "given twice"),
        ("uniform:max=3,shar=1", "Did you mean 'share'"),
        ("uniform:max=3,share=30", "share=30"),
        ("uniform:max=-3", "not a duration"),
        ("uniform:max=3s", "--time-unit"),
        ("uniform:max=1e30", "too long"),
        ("uniform:min=4,max=3", "min is above max"),
        ("pareto:mean=3,shape=1", "shape=1"),
        ("sources:by=xx", "Did you mean 'x'"),
        ("sources:by=v", "holds lists"),
        ("sources:latency=1//2", "not a duration"),
        ("sources:outage=3", "go together"),
        ("sources:outage=3,outage_every=3", "shorter than"),
        ("trace", "no arrival column"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(cepsim.CepsimError, match=f"^disorder: .*{message}"):
        cepsim.run(PAIRS, stream("AB", x=[1, 2], v=[[1], [2]]), disorder=model)


@settings(max_examples=40)
@given(strategies.cases(query=PAIRS, disorder="sources:by=site,latency=0/4h/8h"))
def test_a_model_decides_how_generated_cases_arrive(case):
    assert case.time_unit == "h"
    sites = sorted({row["site"] for row in case.events})
    arrivals = [row["ts"] + 4 * sites.index(row["site"]) for row in case.events]
    assert arrivals == sorted(arrivals)


def test_verify_takes_a_model(cli):
    report = cepsim.assert_verified("ais", examples=60, disorder="exponential:mean=9")
    assert report.disordered > 35
    status, out, _ = cli("verify", "--engine", "ais", "--examples", 30, "--disorder", "none")
    assert (status, " 0% out of order" in out) == (0, True)
    assert "no trace" in cli("verify", "--disorder", "trace")[2]
    assert "left out" in cli("verify", "--disorder", "uniform:max=3", "--without", "disorder")[2]


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            *[st.sampled_from([0, 1, 2, 3, -(2**61), 2**61])] * 2,
            st.integers(1, 4) | st.integers(-(2**63), 2**63 - 1),
        ),
        min_size=1,
        unique_by=lambda row: row[2],
    )
)
def test_reading_sorts_by_time_and_id_and_keeps_the_arrivals(rows):
    table = [{"ts": ts, "arrival": at, "id": id, "type": "A"} for ts, at, id in rows]
    events = cepsim.read_events(table)
    assert events.ids.tolist() == [id for _, _, id in sorted(rows, key=lambda row: row[::2])]
    arrived = sorted(rows, key=lambda row: row[1])
    assert events.ids[events.arrivals()].tolist() == [id for _, _, id in arrived]
    assert events.arrival_ticks[events.arrivals()].tolist() == [at for _, at, _ in arrived]
