"""Every text is refused with a CepsimError, or else runs, and the spec and the reference agree.

`make fuzz` searches for longer.
"""

import os
from collections import Counter
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cepsim
from cepsim.query.explain import explain
from cepsim.query.read import read_queries
from cepsim.refusals import refusals
from cepsim.results.jsonl import json_lines
from tests import query_texts
from tests.support import stream

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 300))
COLUMNS = {
    "x": [1, 2, 2**63 - 1, None, -2, 0], "k": [1] * 6, "y": [0.5, 1e308, None, -0.0, 2.0, 1.0],
    "s": list("pqpqp="), "f": [True, False] * 3, "v": [[1, 2], [2, 1], []] * 2, "n": [None] * 6,
}  # fmt: skip
TIMES = [0, 1, 1, 2, 4, 5]
STREAMS = {
    "ticks": (TIMES, "s"),
    "fractions": ([ts / 10 for ts in TIMES], "s"),
    "dates": ([datetime(2024, 3, 1, 0, 0, ts) for ts in TIMES], None),
}


def outcome(text, events):
    try:
        outlines = read_queries(text)
    except cepsim.CepsimError:
        return "unreadable"
    assert all(list(explain(outline)) for outline in outlines)
    assert refusals(outlines)["reference"] is None
    results = []
    for options in ({"engine": "spec"}, {}, {"slice_events": 2}):
        try:
            result = cepsim.run(text, events, max_match_mb=1, **options)
            results.append(b"".join(json_lines(result.tables)))
        except cepsim.errors.LimitExceeded:  # the spec's matches are larger
            return "too large"
        except cepsim.CepsimError as error:
            results.append(str(error))
    assert results == results[:1] * 3
    return "refused" if isinstance(results[0], str) else "ran"


@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
@pytest.mark.parametrize("texts", [query_texts.derived, query_texts.in_frames, query_texts.damaged])
def test_every_text_runs_or_gets_a_clear_error(texts):
    outcomes = Counter()
    streams = {
        name: cepsim.read_events(stream("ABBCAC", ts=ts, arrival=ts, **COLUMNS), time_unit=unit)
        for name, (ts, unit) in STREAMS.items()
    }

    @settings(max_examples=EXAMPLES)
    @given(texts(), st.sampled_from(list(STREAMS)))
    def check(text, name):
        outcomes[outcome(text, streams[name])] += 1

    check()
    print(outcomes)
    assert min(outcomes["ran"], outcomes["unreadable"]) >= EXAMPLES // 100
