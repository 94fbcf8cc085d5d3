"""Cost profiles, and measuring one."""

from pathlib import Path

import pytest

import cepsim
from cepsim.calibration.fit import Timed, prices
from cepsim.sim.profile import DEFAULT_PROFILE, load_cost_profile
from cepsim.sim.registry import load_engine
from cepsim.sim.settings import Costs
from tests.support import ROOT, stream

QUERY, EVENTS = "PATTERN SEQ(A a, B b) WITHIN 9", stream("AB" * 50)
HEAD = 'version = 1\nname = "mine"\n'


def duration(**options):
    return cepsim.run(QUERY, EVENTS, "round-robin", 2, **options).metrics["duration_s"]


def test_the_fit_recovers_prices_and_makes_none_negative():
    counts = [{"a": 10, "b": 1}, {"a": 1, "b": 10, "c": 0}, {"a": 5, "b": 5}]
    runs = [Timed(each, 3 * each["a"] + 70 * each["b"], 100) for each in counts]
    assert prices(runs) == pytest.approx({"a": 3, "b": 70})
    shrinking = [Timed({"a": 1, "b": 1}, 12, 1), Timed({"a": 1, "b": 2}, 8, 1)]
    assert prices(shrinking) == pytest.approx({"a": 10, "b": 0}, abs=1e-6)


def test_a_measured_profile_has_every_cost_and_is_taken(cli):
    status, out, _ = cli(
        "calibrate", "-o", "p.toml", "--events", 2000, "--repeats", 1, "--name", 'é "x"'
    )
    profile = load_cost_profile("p.toml")
    assert (status, profile.name) == (0, 'é "x"') and "--profile p.toml" in out
    assert profile.costs.keys() == Costs.model_fields.keys() - {"corr_ns"}
    assert profile.costs != load_cost_profile(DEFAULT_PROFILE).costs
    assert duration(profile=Path("p.toml")) == duration(**profile.costs, schedule_ns=0)
    assert profile.threads.keys() == {"round-robin", "hypersonic"}
    assert duration(profile="p.toml", machine="threads-model") > 0


def test_options_override_a_profile_and_the_default_fills_its_gaps(cli):
    Path("p.toml").write_text(f"{HEAD}[Costs]\r\nVisit_NS = 9000\r\n", "utf-8-sig")
    assert duration(profile="p.toml") == duration(visit_ns=9000) > duration()
    assert duration(profile="p.toml", visit_ns=7) == duration(visit_ns=7)
    cli("generate", "uniform", "--events", 50, "-o", "e.csv")
    command = "compare", QUERY, "e.csv", "--engine", "rip"
    printed = cli(*command, "--profile", "p.toml")[1]
    assert printed == cli(*command, "--set", "visit_ns=9000")[1] != cli(*command)[1]


def test_an_engines_own_costs_follow_the_profile_but_not_an_option():
    costs = load_engine("spectre").Costs.under("round", {"visit_ns": 99})
    assert (costs.process_ns, costs.version_ns, costs.word_ns) == (5, 20, 1)


def test_a_profile_of_version_1_opens_whole():
    profile = load_cost_profile(str(ROOT / "tests/profiles/version-1.toml"))
    assert profile.as_toml() == (ROOT / "tests/profiles/version-1.toml").read_text()
    assert duration(profile=ROOT / "tests/profiles/version-1.toml", machine="threads-model") > 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{HEAD}[costs]\nvisits_ns = 1", "no cost 'visits_ns'. Did you mean 'visit_ns'"),
        (f"{HEAD}[costs]\nvisit_ns = -1", "p.toml: costs.visit_ns=-1"),
        (f"{HEAD}[costs]\nvisit_ns = 1,5", "p.toml: .* line 4"),
        (HEAD, "It lacks costs"),
        ("version = 2\nnew = 1", "version 2, and this cepsim reads 1"),
    ],
)
def test_a_bad_profile_is_named(cli, text, words):
    Path("p.toml").write_text(text)
    with pytest.raises(cepsim.CepsimError, match=words):
        duration(profile="p.toml")


def test_refusals_come_before_the_measuring(cli):
    with pytest.raises(cepsim.CepsimError, match="Did you mean 'round'"):
        duration(profile="rond")
    assert ".toml" in cli("calibrate", "-o", "p.json")[2]
    assert "repeats must be" in cli("calibrate", "-o", "p.toml", "--repeats", 0)[2]


@pytest.mark.parametrize("cost", load_cost_profile(DEFAULT_PROFILE).costs)
def test_the_manual_lists_the_shipped_costs(cost):
    prices_ns = (load_cost_profile(name).costs[cost] for name in (DEFAULT_PROFILE, "round"))
    row = f"| `{cost}` | {' | '.join(f'{ns:g}' for ns in prices_ns)} |"
    assert row in (ROOT / "docs/machine.md").read_text()
