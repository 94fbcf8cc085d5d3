"""One case, read and run: what the spec says, and what an engine says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cepsim.errors import CepsimError, EngineFailure, LimitExceeded, Unsupported
from cepsim.events.read import read_events
from cepsim.kernels.state import Allowance
from cepsim.properties.case import Case, Finding
from cepsim.query.outline import Outline
from cepsim.query.read import read_queries
from cepsim.results.diff import first_difference
from cepsim.results.reading import Record
from cepsim.results.result import Result
from cepsim.sim.engine import Engine
from cepsim.sim.machine import SimulatedMachine, Step
from cepsim.sim.schedule import Schedule
from cepsim.sim.simulate import Setup, Simulation
from cepsim.sim.sink import Delivered
from cepsim.task import Task

_SPEC_MB = 1  # a case with more matches than fit is set aside
_ENGINE_MB = 256
_TURNS_PER_EVENT_AND_CORE = 2000

# Matches, or the message with which a run rightly ends, such as an overflow in a value.
Answer = Result | Sequence[Record] | str


class Livelock(EngineFailure):
    pass


def task_for(case: Case, queries: Sequence[Outline] | None = None) -> Task:
    events = read_events(case.events, time_unit=case.time_unit)
    return Task(queries or read_queries(case.query), events, case.slack, "drop", _SPEC_MB)


def sequential(
    task: Task, engine: str | type[Engine], options: dict[str, Any] | None = None
) -> Result | str:
    try:
        return task.run(engine, options=options)
    except (LimitExceeded, Unsupported):
        raise
    except CepsimError as error:
        return str(error)


def disagreement(expected: Answer, actual: Answer, names: tuple[str, str]) -> str | None:
    if not (isinstance(expected, str) or isinstance(actual, str)):
        difference = first_difference(expected, actual)
        return difference and difference.describe(*names)
    outcomes = [
        f'stops with "{answer.splitlines()[0]}"'
        if isinstance(answer, str)
        else f"finds {len(answer)} matches"
        for answer in (expected, actual)
    ]
    if outcomes[0] == outcomes[1]:
        return None
    return f"{names[0].capitalize()} {outcomes[0]}, but {names[1]} {outcomes[1]}."


def against_spec(expected: Answer, actual: Answer, name: str = "the engine") -> Finding | None:
    message = disagreement(expected, actual, ("the spec", name))
    return Finding(broke="result", message=message) if message else None


@dataclass
class Run:
    """A simulated run. It has either a failure, or what was delivered."""

    simulation: Simulation
    steps: list[Step] | None  # if they were recorded
    turns: int = 0
    failure: EngineFailure | LimitExceeded | None = None
    delivered: Sequence[Delivered] = ()

    def answer(self, task: Task) -> Answer:
        try:
            found = [each.matches for each in self.delivered]
            return task.result(task.answers(self.simulation.job.plans, found), {})
        except CepsimError as error:
            return str(error)


def simulate(
    task: Task, case: Case, engine: type[Engine], schedule: Schedule, record: bool = False
) -> Run:
    # Fixed costs, so that a seed or a saved counterexample keeps its schedule.
    setup = Setup.of(engine, case.cores, {"profile": "round"} | case.options)
    simulation = Simulation(
        setup, task.queries, task.events, task.slack, schedule, Allowance(_ENGINE_MB)
    )
    if not isinstance(simulation.machine, SimulatedMachine):
        raise CepsimError("A case needs its schedule, so it cannot run on real threads.")
    simulation.machine.steps = [] if record else None
    run = Run(simulation, simulation.machine.steps)
    most = _TURNS_PER_EVENT_AND_CORE * (len(task.events) + case.cores)

    def count_turn() -> None:
        run.turns += 1
        if run.turns > most:
            raise Livelock(f"The run has not ended after {most:,} turns.")

    try:
        run.delivered = simulation.run(count_turn)
    except (EngineFailure, LimitExceeded) as error:
        run.failure = error
    return run
