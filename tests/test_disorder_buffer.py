"""Every engine but `ais` takes a disordered stream through the K-slack buffer."""

import pytest

import cepsim
from cepsim.query.read import read_queries
from cepsim.sim.registry import engine_names, load_engine
from tests.support import stream

QUERIES = [
    "PATTERN SEQ(A a, B b) WITHIN 5",
    "define R() from B() and last A() within 5 from B",
]
EVENT_BYTES = 3 * 8  # at least ts, type and id
SLACK_S = 100


@pytest.mark.parametrize("engine", [name for name in engine_names() if name != "ais"])
def test_the_wait_shows_in_latency_and_the_size_in_memory(engine):
    query = next(text for text in QUERIES if not load_engine(engine).refusal(read_queries(text)[0]))
    events = cepsim.read_events(stream(("AB" + "Z" * 18) * 20), time_unit="s")
    ordered, buffered = (
        cepsim.run(query, events, engine, 2, pace="trace", **options)
        for options in ({}, {"slack": SLACK_S, "disorder": "uniform:share=0.3,max=3"})
    )
    assert buffered.to_records() == ordered.to_records() != []
    waited_s = buffered.metrics["latency_median_s"] - ordered.metrics["latency_median_s"]
    assert waited_s == pytest.approx(SLACK_S, abs=5)
    held_bytes = buffered.metrics["peak_state_bytes"] - ordered.metrics["peak_state_bytes"]
    assert held_bytes >= 0.5 * SLACK_S * EVENT_BYTES
