import json
import os
import subprocess
import sys

import pytest

import cepsim
from cepsim.engines.cdp.cpu import Aip, Cdp
from cepsim.query.read import read_queries
from cepsim.sim.gpu import Gpu, load_gpu_profile
from experiments.workloads import WORKLOADS, r5
from tests.support import ROOT, check_conformance, stream

pytestmark = pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")

PAPER = {"key_index": False, "many_terminators": False}
GTX460 = ROOT / "cepsim/sim/gpus/gtx460.toml"
R4 = """define R4() from C(p=$x) and each B(p=$x) within 8 from C
                                 and last A(p=$x) within 3 from B"""
FIGURE_5 = stream(
    "ABBABABABABAC",
    ts=[1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14, 15],
    p=[5, 2, 4, 4, 3, 1, 1, 2, 3, 3, 3, 3, 3],
)


def runs_on(engine):
    return lambda case: not any(map(engine.refusal, read_queries(case["query"])))


runs_on_columns = runs_on(Cdp)


def checked(query, events, engine, **options):
    result = cepsim.run(query, events, engine, **options)
    assert cepsim.first_difference(cepsim.run(query, events), result) is None
    return result


def test_which_of_the_trex_cases_run():
    lines = (ROOT / "tests/conformance/trex.jsonl").read_text().splitlines()
    cases = list(map(json.loads, lines))
    assert sum(map(runs_on_columns, cases)) == 150
    for case in cases:
        why = Aip.refusal(read_queries(case["query"])[0])
        assert why is None or "branches" in why


@pytest.mark.parametrize(
    ("engine", "options"),
    [
        ("aip", {}),
        ("cdp", {"cores": 2}),
        ("cdp", {"key_index": False, "quantum": 7}),
        ("cdp-gpu", {"quantum": 7}),
        ("cdp-gpu", PAPER),
    ],
)
def test_conformance(engine, options):
    assert check_conformance(engine, runs_on(Aip if engine == "aip" else Cdp), **options) > 200


@pytest.mark.parametrize(("engine", "examples"), [("aip", 500), ("cdp", 500), ("cdp-gpu", 1000)])
def test_seeded_campaign(engine, examples):
    assert cepsim.assert_verified(engine, examples=examples, seed=1).unreached == []


@pytest.mark.parametrize("engine", ["aip", "cdp", "cdp-gpu"])
@pytest.mark.parametrize("name", ["r5-last", "r5-each", "negation", "unkeyed-any"])
def test_workloads(engine, name):
    events = WORKLOADS[name]._replace(keys=300).stream(seed=5, scale=0.002)
    assert len(checked(WORKLOADS[name].query, events, engine)) > 50


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SEQ(A a, B b) WITHIN 5 FROM C o", "open by FROM"),
        ("SEQ(A a, B+ b) WITHIN 5", "a repeat"),
        ("SEQ(A a, B b) WITHIN 5 SELECT FIRST", "FIRST and NEXT"),
        ("SEQ(A a, B b) WITHIN 5 CONSUME b", "consumes"),
        ("SEQ(A a, B b) PARTITION BY p WITHIN 5 EVENTS", "nothing bounds"),
        ("SEQ(A a, !B b) WITHIN 5 UNTIL C z", "UNTIL"),
    ],
)
def test_refusals_give_the_reason(query, words):
    with pytest.raises(cepsim.Unsupported, match=words):
        cepsim.run(f"PATTERN {query}", FIGURE_5, "cdp-gpu")


@pytest.mark.parametrize("engine", ["aip", "cdp", "cdp-gpu"])
def test_a_null_key_matters_only_to_a_partition(engine):
    events, pattern = stream("AC", k=[None, 1]), "PATTERN SEQ(A a, !C c) {} WITHIN 3"
    assert len(checked(pattern.format("WHERE c.k = a.k"), events, engine)) == 1
    assert len(checked(pattern.format("PARTITION BY k"), events, engine)) == 0


def test_figure_5_and_its_work():
    result = checked(R4, FIGURE_5, "cdp", key_index=False)
    assert [match["events"] for match in result] == [{"C": 12, "B": 10, "A": 9}]
    # B at 8, 11 and 13; then A at 9 for the one and at 12 for the other.
    assert result.metrics["work"]["condition"] == 5
    assert result.metrics["work"]["partial"] == 4
    assert checked(R4, FIGURE_5, "cdp").metrics["work"]["condition"] == 3


def test_automata_work_as_events_come_and_columns_wait_for_a_terminator():
    work = {e: cepsim.run(R4, FIGURE_5[:-1], e).metrics["work"] for e in ("aip", "cdp")}
    assert work["aip"]["partial"] == 6 + 2  # an automaton for each A, and two that a B advances
    assert "partial" not in work["cdp"]
    assert cepsim.run(R4, FIGURE_5[:-1], "cdp-gpu").metrics["engine"]["launches"] == 0


def test_single_selection_stops_the_automata_early():
    events, rule = stream("A" * 50 + "B"), "define R() from B() and {} A() within 99 from B"
    made = {
        policy: checked(rule.format(policy), events, "aip").metrics["work"]["partial"]
        for policy in ("last", "each")
    }
    assert made == {"last": 51, "each": 100}


def test_rules_spread_over_cores():
    query = ";".join(r5("each", 2000, f"R{index}") for index in range(4))
    events = cepsim.generate("uniform", 6000)
    one, four, eight = (
        checked(query, events, "cdp", cores=cores, key_index=False).metrics["throughput_eps"]
        for cores in (1, 4, 8)
    )
    assert 3.8 < four / one <= 4
    assert eight == four


def test_consuming_terminators_share_a_launch_only_across_keys():
    events = stream("A" * 40 + "B" * 40, k=[*range(20)] * 4)
    rule = "define R() from B(k=$k) and first A({}) within 99 from B consuming A"
    keyed, unkeyed = (
        checked(rule.format(key), events, "cdp-gpu", quantum=80).metrics["engine"]["launches"]
        for key in ("k=$k", "")
    )
    assert unkeyed > 7 * keyed


def test_floats_are_summed_in_stream_order():
    values = [1e16, 1.0, -1e16, 1.0, 0.1, 0.2, 0.3, 0.0]
    rule = "define R(s: double) from B() where s=Sum(A().x within 9 from B)"
    result = checked(rule, stream("AAAAAAAB", x=values), "cdp-gpu")
    assert result.to_records()[0]["values"] == {"s": 1.0 + 0.1 + 0.2 + 0.3}


def test_a_reduction_wider_than_a_block_is_exact():
    values = [2**62, -(2**62), 7] * 300
    rule = "define R(s: int, m: int) from B() where s=Sum(A().x within 999 from B), m=Min(A().x within 999 from B)"  # noqa: E501
    result = checked(rule, stream("A" * 900 + "B", x=[*values, 0]), "cdp-gpu")
    assert result.to_records()[0]["values"] == {"s": 2100, "m": -(2**62)}


def test_a_kernels_time_comes_from_its_counts():
    gpu = Gpu(load_gpu_profile("gtx460"))
    for counts, beyond_launch_ns in [
        ((0, 0, 0), 0),
        ((7 * 10**6, 1, 0), 10**6 * 20 * 32 / 48 / 1.35),
        ((27, 27, 0), 27 * 400 / 1.35),
        ((1, 1, 1000), 5000),
    ]:
        gpu.kernel(*counts)
        assert gpu.take_owed_ns() == pytest.approx(5000 + beyond_launch_ns)
    gpu.transfer(6000)
    assert gpu.take_owed_ns() == 6000


def history_then(terminators, window):
    history = cepsim.generate("uniform", window, types="AB").to_pylist()
    return history + stream("C" * terminators, ts=[window] * terminators, key=range(terminators))


@pytest.mark.parametrize(("window", "gpu_wins"), [(1000, False), (60_000, True)])
def test_the_papers_gpu_wins_only_at_large_windows(window, gpu_wins):
    query, events = r5("each", window), cepsim.read_events(history_then(30, window))
    cpu_s = checked(query, events, "cdp", key_index=False).metrics["duration_s"]
    assert (checked(query, events, "cdp-gpu", **PAPER).metrics["duration_s"] < cpu_s) == gpu_wins


def test_rules_that_outgrow_the_memory_are_swapped():
    query = ";".join(r5("last", 20_000, f"R{index}") for index in range(3))
    events = cepsim.read_events(history_then(20, 20_000))
    roomy, tight = (
        checked(query, events, "cdp-gpu", gpu_memory_mb=size, **PAPER).metrics for size in (8, 5)
    )
    assert (roomy["engine"]["swaps"], tight["engine"]["swaps"]) == (0, 58)
    assert tight["duration_s"] > 2 * roomy["duration_s"]
    with pytest.raises(cepsim.CepsimError, match=r"columns of query 'R0' need.*use the engine cdp"):
        cepsim.run(query, events, "cdp-gpu", gpu_memory_mb=1)


def test_placement_goes_by_cost():
    query = f"{r5('each', 300, 'Small')}; {r5('each', 40_000, 'Large')}"
    events = history_then(40, 40_000) + history_then(0, 1)
    events += stream("X" * 39_000, ts=[40_001] * 39_000)
    placed = checked(query, events, "cdp-gpu", placement="auto", **PAPER).metrics["engine"]
    assert {name: rule["on"] for name, rule in placed["placement"].items()} == {
        "Small": "cpu",
        "Large": "gpu",
    }


@pytest.mark.parametrize("engine", ["aip", "cdp", "cdp-gpu"])
def test_runaway_matches_are_refused(engine):
    with pytest.raises(cepsim.CepsimError, match="need more than 4 MB"):
        query = "PATTERN SEQ(A a, A b, A c, A d) WITHIN 999"
        cepsim.run(query, stream("A" * 600), engine, max_match_mb=4)


def test_a_profile_of_ones_own(tmp_path):
    (own := tmp_path / "own.toml").write_text(GTX460.read_text().replace("= 5 ", "= 50 "))
    usual, slow = (
        cepsim.run(R4, FIGURE_5, "cdp-gpu", gpu_profile=name).metrics["duration_s"]
        for name in ("gtx460", str(own))
    )
    assert slow > 5 * usual


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("lanes =", "lames =", "no option 'lames'. Did you mean 'lanes'"),
        ("lanes =", "#", "lacks lanes"),
        ("version = 1", "version = 2", "version 2, and this cepsim reads 1"),
        ("= 1.35", "= 1,35", "line 9"),
        ("= 7 ", "= 0 ", "multiprocessors=0"),
    ],
)
def test_a_bad_profile_is_named(tmp_path, old, new, words):
    (own := tmp_path / "own.toml").write_text(GTX460.read_text().replace(old, new))
    with pytest.raises(cepsim.CepsimError, match=f"own.toml.*{words}"):
        cepsim.run(R4, FIGURE_5, "cdp-gpu", gpu_profile=str(own))


def in_own_process(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )


SIMULATOR = {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}


@pytest.mark.parametrize("check", [("campaign", 120), ("conformance", 12)], ids=lambda x: x[0])
def test_cuda_kernels_in_the_simulator(check):
    run = in_own_process("tests.cuda_checks", *check, **SIMULATOR)
    assert run.returncode == 0, run.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="numba-cuda is installed on Linux only")
def test_cuda_kernels_compile_to_ptx():
    run = in_own_process("tests.cuda_checks", "ptx")
    assert run.returncode == 0, run.stderr


def test_the_gpu_benchmark_runs_to_its_end():
    run = in_own_process("experiments.gpu", 2e-5, **SIMULATOR)
    assert (run.stdout.count("on the GPU"), run.stdout.count("result: equal")) == (6, 5), run.stderr


def test_without_a_device_cuda_says_so(tmp_path):
    (events := tmp_path / "events.csv").write_text("ts,type,p\n1,A,1\n2,B,1\n3,C,1\n")
    run = in_own_process(
        "cepsim", "run", R4, events, "--engine", "cdp-cuda", CUDA_VISIBLE_DEVICES=""
    )
    assert (run.returncode, run.stdout) == (2, "")
    assert "cdp-gpu runs the same kernels" in run.stderr
    assert "Traceback" not in run.stderr
