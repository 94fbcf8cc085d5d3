"""The fewest instances that keep a bound."""

from datetime import timedelta

import pytest

import cepsim
from tests.support import stream

# Twelve windows hold the B, which takes a second in each.
QUERY = "PATTERN SEQ(A a, B b) WITHIN 99"
EVENTS = stream("A" * 12 + "B")
COSTS = {"event_ns": "B:1e9"}


def size(bound, events=EVENTS, **options):
    events = cepsim.read_events(events, time_unit="s")
    return cepsim.fewest_instances(QUERY, events, bound, **COSTS | options)


@pytest.mark.parametrize(
    ("bound", "instances", "tried"),
    [
        (13, 1, [1]),
        ("4500ms", 3, [1, 2, 3, 4]),
        (timedelta(seconds=2.5), 6, [1, 2, 4, 5, 6, 8]),
        (1.5, 12, [1, 2, 4, 8, 10, 11, 12, 16]),
    ],
)
def test_the_fewest_instances(bound, instances, tried):
    sizing = size(bound)
    assert (sizing.instances, [trial.instances for trial in sizing.trials]) == (instances, tried)


def test_every_number_can_be_tried():
    trials = size(2.5, every=True, engine="llsf").trials
    assert [round(trial.peak_s) for trial in trials] == [12, 6, 4, 3, 3, 2]


def test_one_run_shows_that_no_number_will_do():
    # The second B waits for the first even in a window that has an instance to itself.
    sizing = size(1.5, stream("AABB", ts=[0, 1, 2, 2]))
    assert (sizing.instances, sizing.is_impossible, len(sizing.trials)) == (None, True, 1)
    assert sizing.least_peak_s == pytest.approx(2)


def test_on_shared_cores_one_run_proves_nothing():
    sizing = size(1.5, stream("AABB", ts=[0, 1, 2, 2]), host_cores=1, most=2)
    assert (sizing.instances, sizing.is_impossible, len(sizing.trials)) == (None, False, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bound": "soon"}, "bound: 'soon' is not a duration"),
        ({"bound": 0}, "above zero"),
        ({"bound": 1, "engine": "reference"}, "These engines do: round-robin"),
        ({"bound": 1, "most": 0}, "most must be"),
        ({"bound": 1, "machine": "threads"}, "does not run on real threads"),
        ({"bound": 1, "pace": "fast"}, "Leave them out"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        size(**options)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["2.5s"], 0, "round-robin needs 6 instances"),
        (["2.5s", "--most", 5], 1, "Up to 5 instances"),
        (["900ms"], 1, "No number of instances"),
        (["1min", "--set", "ingest_ns=1e11"], 0, "But the splitter"),
    ],
)
def test_the_command(cli, tmp_path, arguments, status, words):
    (tmp_path / "e.csv").write_text(
        "ts,type\n" + "".join(f"{e['ts']},{e['type']}\n" for e in EVENTS)
    )
    given = "size", QUERY, "e.csv", "--time-unit", "s", "--set", "event_ns=B:1e9", "--bound"
    ended, out, _ = cli(*given, *arguments)
    assert (ended, words in " ".join(out.split())) == (status, True)
