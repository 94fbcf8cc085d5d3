"""The machine on real threads, and the engines that run on it."""

import itertools
import sys
import threading

import matplotlib
import numba
import pytest

import cepsim
from cepsim.host import host_processors
from cepsim.refusals import able_engines
from cepsim.sim.base import Deadlock
from cepsim.sim.engine import Engine
from cepsim.sim.primitives import (
    Acquire,
    Lock,
    Receive,
    ReceiveAny,
    Release,
    Send,
    SleepUntil,
    Work,
)
from cepsim.sim.settings import Costs, Settings
from cepsim.sim.threads import ThreadedMachine
from cepsim.task import queries_of
from tests.support import check_conformance, stream
from tests.test_machine import logged, run, script

pytestmark = pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")

ENGINES = "round-robin", "hypersonic"
QUERY = "PATTERN SEQ(A a, !D d, B+ b, C c) PARTITION BY key WHERE b.x > a.x WITHIN 400"


@pytest.fixture
def restless():
    """Threads are switched as often as Python can."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


def threaded():
    return ThreadedMachine(2, Settings(machine="threads"), Costs(), 1)


def uniform(events):
    return cepsim.read_events(cepsim.generate("uniform", events, types="AABBCCD", keys=50))


def test_each_process_has_a_thread_and_they_run_at_once():
    meeting, seen = threading.Barrier(3, timeout=60), set()

    def process():
        meeting.wait()
        seen.add(threading.get_ident())
        yield SleepUntil(0)

    run(threaded(), process(), process(), process())
    assert len(seen) == 3


def test_a_lock_excludes(restless):
    machine, lock, total = threaded(), Lock("l"), [0]

    def adder():
        for _ in range(200):
            yield Acquire(lock)
            before = total[0]
            yield SleepUntil(machine.now_ns + 1000)
            total[0] = before + 1
            yield Release(lock)

    run(machine, adder(), adder(), adder())
    assert (total, machine.work["lock"]) == ([600], 600)


def test_a_full_queue_holds_the_sender_back_and_keeps_order(restless):
    machine, waited, received = threaded(), [], []
    queue = machine.queue("q", capacity=2)

    def late_receiver():
        while "back pressure" not in machine.probes:
            yield SleepUntil(machine.now_ns + 10**5)
        yield from logged(received, *[ReceiveAny([machine.queue("idle"), queue])] * 500)

    run(machine, logged(waited, *(Send(queue, index) for index in range(500))), late_receiver())
    assert (waited[:3], received) == ([False, False, True], list(range(500)))


def test_a_deadlock_is_reported_and_a_crash_ends_every_thread():
    machine, before = threaded(), threading.active_count()
    with pytest.raises(Deadlock, match="p0 waits for a message on 'q'"):
        run(machine, script(Receive(machine.queue("q"))), script())
    machine = threaded()
    waiting = script(Receive(machine.queue("q"))), script(SleepUntil(10**15))
    with pytest.raises(TypeError, match="p2 yielded 7"):
        run(machine, *waiting, script(7))
    assert threading.active_count() <= before


@pytest.mark.parametrize("engine", ENGINES)
def test_conformance(engine, restless):
    turns = itertools.count()

    def is_tried(case):
        if next(turns) % 3:  # a third, since threads that switch this often are slow
            return False
        query = queries_of(case["query"])
        return engine in able_engines(query)

    options = {"cores": 3, "machine": "threads", "quantum": 1, "queue_capacity": 2}
    assert check_conformance(engine, tried=is_tried, **options) > 40


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("cores", "quantum"), [(1, None), (2, 500), (8, 50)])
def test_long_runs_equal_the_reference_and_count_the_same_work(engine, cores, quantum, restless):
    events, options = uniform(20_000), {"quantum": quantum, "disorder": "uniform:max=30"}
    rows = [
        cepsim.compare(QUERY, events, engine, cores, machine=machine, **options)[1]
        for machine in ("threads", "threads-model")
    ]
    assert [row.verdict for row in rows] == ["equal"] * 2 and len(rows[0].result) > 1000
    real, simulated = (row.result.metrics for row in rows)
    assert (real["simulated"], simulated["simulated"]) == (False, True)
    for kind in ("ingest", "reorder", "partial", "match"):
        assert real["work"][kind] == simulated["work"][kind] > 0
    assert real["utilisation"].keys() == simulated["utilisation"].keys()
    assert len(real["utilisation"]) <= len(host_processors())


def test_a_trace_is_played_in_real_time():
    events = cepsim.read_events(stream("ABAB", ts=[0, 20, 40, 60]), time_unit="ms")
    query = "PATTERN SEQ(A a, B b) WITHIN 30"
    result = cepsim.run(query, events, "round-robin", 2, machine="threads", pace="trace")
    assert len(result) == 2 and result.metrics["duration_s"] >= 0.06


@pytest.mark.parametrize("engine", ENGINES)
def test_a_picture_calls_its_times_measured(engine, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        cepsim.run(QUERY, uniform(500), engine, 2, machine="threads").plot(tmp_path / "run.svg")
    picture = (tmp_path / "run.svg").read_text()
    assert "measured time" in picture and "simulated" not in picture


def test_helpers_share_the_hosts_cores():
    def metrics(**options):
        return cepsim.run(QUERY, uniform(5000), "round-robin", 2, **options).metrics

    one = metrics(host_cores=1, link_latency_us=0)
    assert one["utilisation"] == {"worker 0": pytest.approx(1, abs=0.01)}
    assert one["duration_s"] > 1.5 * metrics(link_latency_us=0)["duration_s"]
    with_overheads = metrics(host_cores=1, machine="threads-model")
    assert with_overheads["duration_s"] > 2 * one["duration_s"]


@pytest.mark.parametrize(
    ("engine", "options", "words"),
    [
        ("spectre", {}, "spectre does not run on threads. These engines do: round-robin, hypers"),
        ("round-robin", {"link_latency_us": 5}, "have no links. Leave out link_latency_us"),
        ("round-robin", {"event_ns": 5}, "Leave out event_ns"),
        ("round-robin", {"predict": True}, "predict needs simulated times"),
        ("round-robin", {"host_cores": 1000, "cores": 1000}, "that this host has"),
        ("hypersonic", {"machine": "threads-model", "profile": "round"}, "has no overheads"),
    ],
)
def test_refusals(engine, options, words):
    with pytest.raises(cepsim.CepsimError, match=words):
        cepsim.run(QUERY, uniform(100), engine, **{"machine": "threads"} | options)


def test_the_command_line_calls_its_figures_measured(cli):
    cli("generate", "uniform", "--events", 500, "-o", "e.csv")
    arguments = "PATTERN SEQ(A a, B b) WITHIN 9", "e.csv", "--cores", 2, "--set", "machine=threads"
    status, out, _ = cli("compare", *arguments)
    assert status == 0 and out.count("equal") == 2 and "measured on real threads" in out
    assert out.count("does not run on threads") == 1
    assert "Measured on real threads" in cli("run", *arguments, "--engine", "hypersonic")[2]


@pytest.mark.parametrize("pace", ["fast", "trace"])
def test_compiling_a_kernel_is_not_measured(pace):
    fresh, was_compiled = numba.njit(lambda: 0), {}

    class Compiling(Engine):
        threads_name = "compiling"

        def build(self, job, machine):
            was_compiled.setdefault(machine.settings.pace, []).append(bool(fresh.signatures))
            self.compiles = not fresh.signatures
            machine.start("p", machine.workers[0], script(SleepUntil(fresh())))

        def own_metrics(self):
            return {"compiles": self.compiles}

    events = cepsim.read_events(stream("AB"), time_unit="ms")
    for _ in range(2):
        result = cepsim.run("PATTERN A WITHIN 1", events, Compiling, machine="threads", pace=pace)
        assert result.metrics["engine"] == {"compiles": False}
    assert was_compiled[pace] == [False] * (pace == "fast") + [True, True]


def test_a_profile_prices_an_engine_whose_name_has_capitals(tmp_path):
    class Mine(Engine):
        threads_name = "Mine"

        def build(self, job, machine):
            machine.start("p", machine.workers[0], script(Work()))

    tables = "[threads.Mine.one_worker]\nturn_ns = 500\n[threads.Mine.more_workers]"
    (profile := tmp_path / "p.toml").write_text(f'version = 1\nname = ""\n[costs]\n{tables}')
    result = cepsim.run(QUERY, uniform(9), Mine, machine="threads-model", profile=profile)
    assert result.metrics["duration_s"] == 500e-9
