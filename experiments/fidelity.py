"""The simulator against queueing theory, and against itself at quantum 1. Figures are simulated.

python -m experiments.fidelity
"""

import math
import random
from statistics import fmean

import cepsim
from cepsim.sim.machine import SimulatedMachine
from cepsim.sim.primitives import Process, Receive, Send, SleepUntil, Work
from cepsim.sim.schedule import Schedule
from cepsim.sim.settings import Costs, Settings
from experiments.targets import Targets
from experiments.workloads import WORKLOADS

_SERVICE_NS = 1_000_000


def simulated_wait(servers: int, load: float, exponential: bool, jobs: int, seed: int = 1) -> float:
    """The mean wait, in service times, of Poisson arrivals at one queue."""
    costs = Costs(hand_off_ns=0, visit_ns=1)
    machine = SimulatedMachine(servers, Settings(), costs, Schedule(seed))
    queue, draw, waits = machine.queue("jobs"), random.Random(seed).expovariate, []

    def arrive() -> Process:
        for _ in range(jobs):
            yield SleepUntil(machine.now_ns + round(draw(load * servers / _SERVICE_NS)))
            yield Send(queue, machine.now_ns)
        for _ in range(servers):
            yield Send(queue, None)

    def serve() -> Process:
        while (arrived_ns := (yield Receive(queue))) is not None:
            waits.append(machine.now_ns - arrived_ns)
            yield Work(visit=draw(1 / _SERVICE_NS) if exponential else _SERVICE_NS)

    machine.start("source", machine.helper("source"), arrive())
    for core in machine.workers:
        machine.start(core.name, core, serve())
    machine.run()
    return fmean(waits) / _SERVICE_NS


def md1_wait(load: float) -> float:
    return load / (2 * (1 - load))


def mmc_wait(servers: int, load: float) -> float:
    """Erlang's C formula."""
    offered = load * servers
    queued = offered**servers / math.factorial(servers) / (1 - load)
    served_at_once = sum(offered**busy / math.factorial(busy) for busy in range(servers))
    return queued / (queued + served_at_once) / (servers - offered)


def quantum_error(query: str, events: cepsim.EventTable, cores: int) -> float:
    default, fine = (
        cepsim.run(query, events, "round-robin", cores, quantum=quantum).metrics["throughput_eps"]
        for quantum in (None, 1)
    )
    return default / fine - 1


def main() -> None:
    targets = Targets()
    for servers, load, exponential in (
        (1, 0.5, False),
        (1, 0.8, False),
        (1, 0.6, True),
        (4, 0.7, True),
        (16, 0.8, True),
    ):
        theory = mmc_wait(servers, load) if exponential else md1_wait(load)
        error = simulated_wait(servers, load, exponential, 3_000_000) / theory - 1
        name = f"M/{'M' if exponential else 'D'}/{servers} at load {load}"
        targets.report(f"{name}, mean wait against theory", f"{error:+.1%}", abs(error) <= 0.03)
    for name, workload in WORKLOADS.items():
        events = cepsim.read_events(workload.stream(scale=50_000 / workload.events))
        for cores in (1, 4, 16) if name != "q1-consume" else ():
            error = quantum_error(workload.query, events, cores)
            what = f"{name} on {cores} cores, throughput at the default quantum against quantum 1"
            targets.report(what, f"{error:+.1%}", abs(error) <= 0.05)
    targets.finish()


if __name__ == "__main__":
    main()
