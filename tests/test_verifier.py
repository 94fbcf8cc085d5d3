import json
import math
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cepsim
from cepsim.engines.batch_scheduling.round_robin import RoundRobin
from cepsim.properties import laws, strategies
from cepsim.properties.case import Case, Counterexample, Subject
from cepsim.properties.checker import Checker, engine_of
from cepsim.properties.faults import FAULTS
from cepsim.properties.features import ALL_FEATURES, accepted_features
from cepsim.properties.schedules import Pct, every_schedule
from cepsim.properties.trial import task_for
from cepsim.reference.engine import Reference
from cepsim.sim.machine import SimulatedMachine
from cepsim.sim.primitives import Work
from cepsim.sim.settings import Costs, Settings
from tests import wrong_engines
from tests.support import EXAMPLES, ROOT, stream, subprocess_cli

PAIRS = "PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 5"
PROGRAM = f"{shlex.join([sys.executable, '-S', str(ROOT / 'tests/pairs_program.py')])} {{events}}"
RACES = {"merger-releases-too-soon", "merger-stops-at-first-end"}


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_faults_are_caught_and_shrunk(fault):
    found = cepsim.verify(fault=fault, examples=5000).counterexample
    assert len(found.case.events) <= 8
    # Shrinking a race can use up its time, and then the query's length depends on the clock.
    assert len(found.case.query) < 120 or FAULTS[fault].engine != "reference"
    assert found.passing_schedule or fault not in RACES
    assert cepsim.replay(found).outcome.finding == found.finding
    assert not cepsim.replay(found, FAULTS[fault].engine).fails


@pytest.mark.parametrize(
    ("engine", "broke", "words", "events"),
    [
        ("Raises", "crash", "ZeroDivisionError", 3),
        ("Segfaults", "crash", "SIGSEGV", 3),
        ("Spins", "hang", "without yielding", 3),
        ("NeverEnds", "hang", "has not ended", 3),
        ("Leaks", "state", "cache holds 8 bytes", 3),
        ("Unseeded", "repeat", "same seed", 3),
        ("Peeks", "early", "before that has arrived", 3),
        ("Repeats", "result", "duplicate", 2),
    ],
)
def test_each_property_can_fail(engine, broke, words, events):
    found = cepsim.verify(getattr(wrong_engines, engine), query=PAIRS, timeout_s=1.5).counterexample
    assert (found.finding.broke, len(found.case.events)) == (broke, events)
    assert words in found.finding.message


@pytest.mark.parametrize("law", laws.LAWS)
def test_each_law_can_fail(law, monkeypatch):
    query = "PATTERN SEQ(A a, B b) PARTITION BY k WITHIN 5 CONSUME b"
    case = Case(query=query, events=stream("AABB", k=[1] * 4))
    assert laws.broken_law(law, case, task_for(case)) is None
    windows = iter(range(99))

    def erratic(*_):
        return [{"query": "q1", "window": next(windows), "events": {"a": 0, "b": 2}} for _ in "12"]

    monkeypatch.setattr(laws, "_matches", erratic)
    assert laws.broken_law(law, case, task_for(case))


def test_the_reference_running_out_of_memory_is_a_finding(monkeypatch):
    def exhausted(reference, threads):
        raise reference.allowance.exceeded("q1")

    monkeypatch.setattr(Reference, "run", exhausted)
    case = Case(query=PAIRS, events=stream("AB", x=[1, 2]))
    assert Checker(Subject(engine="reference"), None).check(case).finding.broke == "crash"


def test_an_engine_defined_in_a_test_runs_in_its_process():
    class Local(wrong_engines.Repeats):
        pass

    with pytest.raises(AssertionError, match=r"(?s)FAILED.*duplicate.*Events, as they arrive"):
        cepsim.assert_verified(Local, query=PAIRS)


def test_a_vacuous_pass_is_visible(cli):
    status, out, _ = cli(
        "verify", "--engine", "round-robin", "--features", "pattern", "--examples", 40
    )
    assert status == 0
    assert "out-of-order arrival" in out.partition("NEVER reached:")[2]
    with pytest.raises(AssertionError, match="No case had a match"):
        cepsim.assert_verified(
            "reference", query="PATTERN A a WHERE a.x != a.x WITHIN 1", examples=20
        )


def test_a_counterexample_replays_in_another_process(cli):
    status, out, _ = cli("verify", "--fault", "merger-releases-too-soon")
    (file,) = Path("counterexamples").glob("*.json")
    assert (status, file.with_suffix(".png").read_bytes()[1:4]) == (1, b"PNG")
    replayed = subprocess_cli("replay", file, text=True)
    assert replayed.returncode == 1
    assert replayed.stdout.partition("\n\n")[2].strip() in out
    assert "This is a race" in replayed.stdout
    for engine in ("round-robin", "reference", "spec"):
        assert cli("replay", file, "--engine", engine)[0] == 0


@pytest.mark.parametrize(
    "file", sorted((ROOT / "tests/counterexamples").glob("*.json")), ids=lambda file: file.stem
)
def test_stored_counterexamples_keep_opening(file):
    replayed = cepsim.replay(file)
    stored = json.loads(file.read_text())
    assert replayed.counterexample.model_dump(include=stored.keys()) == stored
    # A race depends on where the engine yields, which may change.
    assert replayed.fails or stored["passing_schedule"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format version 99"),
        ({"case": {}}, "at case.query"),
        ({"subject": {"command": "touch unasked {events}"}}, "--trust"),
        ({"subject": {"engine": "theirs.py:Engine"}}, "--trust"),
    ],
)
def test_bad_counterexample_files(cli, change, message):
    stored = json.loads(next((ROOT / "tests/counterexamples").glob("*.json")).read_text())
    Path("case.json").write_text(json.dumps(stored | change))
    status, _, error = cli("replay", "case.json")
    assert (status, message in error, Path("unasked").exists()) == (2, True, False)


def test_a_right_program_passes():
    report = cepsim.assert_verified(command=PROGRAM, query=PAIRS, examples=150)
    assert report.with_matches > 90
    cepsim.assert_verified(command=f"{PROGRAM} order", query=PAIRS, examples=60, ignore_order=True)


@pytest.mark.parametrize(
    ("flaw", "words", "events"),
    [
        ("edge", "is missing", 2),
        ("order", "too early", 3),
        ("crash", "out of luck", 2),
        ("noise", "line 2", 2),
        ("hang", "ran for over", 2),
    ],
)
def test_a_wrong_program_is_caught_and_shrunk(cli, flaw, words, events):
    status, out, _ = cli(
        "verify", "--command", f"{PROGRAM} {flaw}", "--query", PAIRS, "--timeout", 1
    )
    (file,) = Path("counterexamples").glob("*.json")
    assert (status, words in out, len(Counterexample.load(file).case.events)) == (1, True, events)
    assert cli("replay", file)[0] == 1


def interleaving(schedule, processes, turns):
    machine, log = SimulatedMachine(processes, Settings(), Costs(), schedule), []

    def process(name):
        for _ in range(turns - 1):
            log.append(name)
            yield Work(visit=1)
        log.append(name)

    for name, core in enumerate(machine.workers):
        machine.start(str(name), core, process(name))
    machine.run()
    return tuple(log)


@pytest.mark.parametrize(("bound", "count"), [(0, 2), (1, 6), (9, math.comb(6, 3))])
def test_every_schedule_is_tried_once(bound, count):
    orders = [interleaving(schedule, 2, 3) for _, schedule in every_schedule(bound)]
    assert len(orders) == len(set(orders)) == count


def test_pct_switches_only_at_its_change_points():
    assert {interleaving(Pct(seed, [1]), 2, 3) for seed in range(9)} == {
        (0, 0, 1, 1, 1, 0),
        (1, 1, 0, 0, 0, 1),
    }


def test_the_search_of_all_schedules_finds_a_race_and_counts():
    assert cepsim.verify(
        fault="merger-stops-at-first-end", exhaustive=0, query=PAIRS
    ).counterexample.passing_schedule
    report = cepsim.assert_verified("round-robin", exhaustive=0, query=PAIRS, examples=4)
    assert report.schedules > 4 * 6


def test_an_engine_gets_only_the_language_that_it_accepts():
    assert ALL_FEATURES - accepted_features(RoundRobin) == {"consume"}


@settings(max_examples=100)
@given(strategies.queries(frozenset({"pattern", "negation"})))
def test_features_limit_the_queries(query):
    assert not any(
        word in query for word in ("FIRST", "NEXT", "SET(", "OR(", "define", "EVENTS", "{")
    )


@pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")
@settings(max_examples=60)
@given(
    st.data(),
    strategies.core_counts(),
    strategies.machines(),
    strategies.engine_options(RoundRobin),
)
def test_the_public_strategies_fit_together(data, cores, machine, options):
    query = (EXAMPLES / "cancellations.cep").read_text()
    events, slack, time_unit = data.draw(strategies.streams(query))
    events = cepsim.read_events(events, time_unit=time_unit)
    rows = cepsim.compare(query, events, "round-robin", cores, slack, "drop", **machine, **options)
    assert rows[1].verdict == "equal"


@pytest.mark.parametrize(
    "name", ["spreading-delay", "growing-delay", "delay-storm", "cancellations"]
)
def test_streams_fit_a_users_own_query(name):
    report = cepsim.assert_verified(
        "reference", query=(EXAMPLES / f"{name}.cep").read_text(), examples=150
    )
    assert report.with_matches >= 0.6 * report.cases


def test_state_that_levels_off_late_is_no_leak():
    """The second instance gets its first batch only after eight windows."""
    case = Case(
        query="define R() from A()", events=stream("AA", ts=[-7, 0]), cores=2, also="state",
        options={"quantum": 64, "feedback_s": 3, "batch_size": 8},
    )  # fmt: skip
    subject = Subject(engine="round-robin")
    assert Checker(subject, engine_of(subject)).check(case).finding is None
