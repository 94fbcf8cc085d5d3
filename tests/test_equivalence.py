"""The compiled engines against the spec, on generated cases."""

import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import cepsim
from cepsim.errors import LimitExceeded
from cepsim.kernels.matches import joined
from cepsim.kernels.state import Allowance
from cepsim.properties import strategies
from cepsim.properties.trial import sequential, task_for
from cepsim.reference.engine import Reference
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")


def outcome(query, stream, *arguments, **options):
    events = cepsim.read_events(stream.events, time_unit=stream.time_unit or "us")
    try:
        return cepsim.run(
            query, events, *arguments, slack=stream.slack, late="drop", **options
        ).to_records()
    except LimitExceeded:
        assume(False)
    except cepsim.CepsimError as error:
        assert "overflows" in str(error)
        return str(error)


@settings(max_examples=1500)
@given(strategies.cases())
def test_reference_equals_spec(case):
    expected = outcome(case.query, case, "spec", max_match_mb=2)
    assert outcome(case.query, case, **case.options) == expected


@pytest.mark.parametrize("engine", ["reference", "round-robin"])
def test_seeded_campaign(engine):
    report = cepsim.assert_verified(engine, examples=2000, seed=7)
    assert report.cases == 2000
    assert report.with_matches >= 1200
    assert report.unreached == []


@settings(max_examples=300)
@given(strategies.cases(), st.data())
def test_ranges_of_windows_chain_through_their_consumed_sets(case, data):
    task = task_for(case)
    try:
        assume(not isinstance(sequential(task, "spec"), str))
    except LimitExceeded:
        assume(False)
    total = len(task.events)
    borders = sorted(data.draw(st.sets(st.integers(0, total), max_size=4)) | {0, total})
    reference = Reference(task.plans[0], task.events, Allowance(64))
    parts, consumed = [], np.empty(0, np.int64)
    for owned in pairwise(borders):
        matches, consumed, _ = reference.own(owned, consumed)
        parts.append(matches)
    for ours, whole in zip(joined(parts, task.plans[0]), reference.run(1), strict=True):
        assert ours.tolist() == whole.tolist()


def test_kernels_stay_in_bounds_with_the_jit_off():
    script = (
        "import cepsim\n"
        "for engine in ('reference', 'round-robin'):\n"
        "    cepsim.assert_verified(engine, examples=400, seed=3)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
