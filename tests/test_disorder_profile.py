import json
import shutil
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pyarrow.csv
import pytest
from hypothesis import assume, given, settings

import cepsim
from cepsim.errors import LimitExceeded
from cepsim.properties import strategies
from cepsim.sim.settings import Costs
from tests.support import EXAMPLES, FLIGHTS, SHARED, stream

STORM = EXAMPLES / "delay-storm.cep"


def test_a_small_stream_by_hand():
    events = stream("ACBAB", ts=[0, 10, 4, 8, 12], arrival=[0, 10, 11, 15, 20])
    profile = cepsim.profile_disorder(events, "PATTERN SEQ(A a, !B b, C c) WITHIN 20", [6, 1, 2])
    assert (profile.out_of_order, profile.lossless_slack) == (2, "6")
    assert (profile.lateness["median"], profile.lateness["max"]) == (2, 6)
    assert profile.true_matches == {"q1": 1}
    assert [(x.slack, x.dropped, x.matches, x.lost, x.gained) for x in profile.rows] == [
        ("1", 2, 1, 1, 1), ("2", 1, 2, 0, 1), ("6", 0, 1, 0, 0),
    ]  # fmt: skip
    lossless = profile.rows[-1]
    assert (lossless.event_wait_median, lossless.match_wait_median, lossless.buffer_peak) == (
        9,
        5,
        3,
    )


@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
@settings(max_examples=100)
@given(strategies.cases(disorder="uniform:share=0.4,max=6"))
def test_lost_and_gained_are_the_differences_between_two_runs(case):
    try:
        truth, left = (
            cepsim.run(case.query, case.events, slack=slack, late="drop", max_match_mb=1)
            for slack in (None, 1)
        )
    except cepsim.CepsimError as error:
        assume(not (isinstance(error, LimitExceeded) or "overflows" in str(error)))
        raise
    for row in cepsim.profile_disorder(case.events, case.query, 1).rows:
        true, found = (
            Counter(json.dumps(match) for match in result if match["query"] == row.query)
            for result in (truth, left)
        )
        assert (row.dropped, row.matches) == (len(left.late_ids), found.total())
        assert (row.lost, row.gained) == ((true - found).total(), (found - true).total())


def test_the_wait_is_what_a_simulated_buffer_adds():
    events = cepsim.read_events(
        cepsim.generate("uniform", 600, disorder="exponential:share=0.4,mean=9"), time_unit="s"
    )
    query, free = "PATTERN SEQ(A a, B b) WITHIN 9", dict.fromkeys(Costs.model_fields, 0)
    for row in cepsim.profile_disorder(events, query, [0, 7, 30]).rows:
        metrics = cepsim.run(
            query, events, "round-robin", slack=row.slack, late="drop", pace="trace", **free
        ).metrics
        assert (row.match_wait_median, row.match_wait_p99) == pytest.approx(
            (metrics["latency_median_s"], metrics["latency_p99_s"]), abs=1e-3
        )


def test_a_year_of_flights():
    if not (flights := SHARED / "data/flights.parquet").exists():
        pytest.skip("not part of the repository")
    profile = cepsim.profile_disorder(flights, STORM.read_text())
    (row,) = (row for row in profile.rows if row.slack == "120min")
    assert (profile.lossless_slack, profile.true_matches) == ("1300min", {"delay_storm": 746})
    assert (row.dropped, row.matches, row.lost, row.gained) == (8201, 24, 744, 22)
    assert round(100 * profile.out_of_order / profile.events) == 31


def test_the_lossless_slack_is_the_smallest_that_run_accepts():
    profile, query = cepsim.profile_disorder(FLIGHTS), STORM.read_text()
    assert cepsim.run(query, FLIGHTS, slack=profile.lossless_slack).late_ids == []
    just_under = timedelta(seconds=profile.rows[-1].k, microseconds=-1)
    assert cepsim.profile_disorder(FLIGHTS, slacks=just_under).rows[0].dropped > 0
    assert profile.rows[0].dropped == profile.out_of_order
    assert profile.to_arrow().column_names[-1] == "event_wait_p99"


@pytest.mark.parametrize(
    ("times", "slacks"),
    [
        ([], ["0"]),
        ([1, 2], ["0"]),
        ([5, 4], ["0", "1"]),
        ([900, 0], ["0", "100", "200", "500", "900"]),
        ([0.5, 0.25], ["0", "0.05", "0.1", "0.2", "0.25"]),
        (["2024-01-01 00:00:20", "2024-01-01 00:00:00"], ["0min", "2s", "5s", "10s", "20s"]),
    ],
)
def test_round_slacks_and_their_picture(times, slacks, tmp_path):
    profile = cepsim.profile_disorder(stream("A" * len(times), ts=times), "PATTERN A a WITHIN 0")
    assert [row.slack for row in profile.rows] == slacks
    if len(times) == 0 or len(slacks) == 2:
        profile.plot(tmp_path / "a.svg")
        assert b"Events dropped" in (tmp_path / "a.svg").read_bytes()


def test_the_command_prints_a_table_for_each_query(cli):
    Path("two.cep").write_text(
        f"{STORM.read_text()};{(EXAMPLES / 'cancellations.cep').read_text()}"
    )
    files = ["-o", "k.csv", "--plot", "k.png"]
    status, out, _ = cli(
        "disorder", FLIGHTS, "two.cep", "--slack", "2h,1h", "--slack", "1day", *files
    )
    printed = [line.split() for line in out.splitlines() if line.split()[:1] == ["120min"]]
    saved = [row for row in pyarrow.csv.read_csv("k.csv").to_pylist() if row["k"] == 7200]
    dropped = len(cepsim.run(STORM.read_text(), FLIGHTS, slack="2h", late="drop").late_ids)
    assert (status, [cells[1] for cells in printed]) == (0, [f"{dropped:,}"] * 2)
    assert [(row["query"], row["dropped"]) for row in saved] == [
        ("delay_storm", dropped), ("cancellations", dropped),
    ]  # fmt: skip
    assert Path("k.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--slack", "soon"], "not a duration"),
        (["--slack", "5"], "needs a unit"),
        (["--slack", ","], "at least one slack"),
        (["--plot", "a.txt"], "must end in"),
        (["-o", "f.parquet"], "overwrite an input"),
        (["PATTERN Departure a WHERE a.nope > 1 WITHIN 1 s"], "nope"),
    ],
)
def test_bad_input(cli, arguments, message):
    shutil.copy(FLIGHTS, "f.parquet")
    status, out, error = cli("disorder", "f.parquet", *arguments)
    assert (status, out, message in error) == (2, "", True)


@pytest.mark.parametrize(
    "query", [STORM, STORM.read_text().partition("\n")[2]], ids=["file", "text"]
)
def test_arguments_in_the_order_of_run_are_explained(cli, query):
    status, _, error = cli("disorder", query, FLIGHTS)
    assert (status, "the events come first" in error) == (2, True)
