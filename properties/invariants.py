"""What must hold of every simulated run, beyond its result."""

import math

import numpy as np

from cepsim.events.timebase import unit_ns
from cepsim.kernels.state import VARIABLE_BITS
from cepsim.properties.case import Case, Finding
from cepsim.properties.schedules import make_schedule
from cepsim.properties.trial import Livelock, Run, simulate, task_for
from cepsim.query.plan import TICKS
from cepsim.sim.base import Deadlock
from cepsim.sim.engine import Engine
from cepsim.sim.schedule import Schedule
from cepsim.task import Task

_COPIES = 4, 16, 64  # bounded state can grow at first too, so growth must go on
_TOLERATED_GROWTH = 2.5  # a leak grows with the copies, so about fourfold
_PERIOD_NS = 10**12
_LONGEST_SPAN = 2**32


def ends(run: Run) -> Finding | None:
    if run.failure is None:
        return None
    kinds = {Deadlock: "deadlock", Livelock: "hang"}
    return Finding(broke=kinds.get(type(run.failure), "crash"), message=str(run.failure))  # type: ignore[arg-type]


def waits_for_arrival(run: Run) -> Finding | None:
    events = run.simulation.job.events
    arrival_rank = np.argsort(events.arrivals())
    for plan, delivered in zip(run.simulation.job.plans, run.delivered, strict=True):
        positions = delivered.matches.bindings >> VARIABLE_BITS
        seen = np.repeat(delivered.events_seen, np.diff(delivered.matches.offsets()))
        if len(early := positions[arrival_rank[positions] >= seen]):
            event = events.ids[early[0]]
            message = f"A match of {plan.name} holds event {event} before that has arrived."
            return Finding(broke="early", message=message)
    return None


def frees_all_state(run: Run) -> Finding | None:
    held = [
        f"{owner} holds {size} bytes" for owner, size in run.simulation.machine.held.items() if size
    ]
    return (
        Finding(broke="state", message=f"When the run has ended, {', '.join(held)}.")
        if held
        else None
    )


def repeats(run: Run, task: Task, case: Case, engine: type[Engine]) -> Finding | None:
    def trace(run: Run) -> tuple[object, ...]:
        arrays = (x for each in run.delivered for x in (*each.matches, each.emitted_ns))
        return run.turns, run.simulation.machine.now_ns, [array.tolist() for array in arrays]

    if trace(simulate(task, case, engine, make_schedule(case.schedule))) == trace(run):
        return None
    return Finding(
        broke="repeat", message="Two runs with the same seed differ in their matches or times."
    )


def frees_state_as_windows_close(task: Task, case: Case, engine: type[Engine]) -> Finding | None:
    """Play the stream again and again, with pauses that close all windows. State must level off."""
    spans = [plan.windowing.span for plan in task.plans]
    is_timed = all(plan.layout.clock == TICKS for plan in task.plans)
    if not (case.events and is_timed and max(spans) < _LONGEST_SPAN):
        return None
    times = [event["ts"] for event in case.events]
    hop = math.lcm(*(plan.windowing.hop or 1 for plan in task.plans))
    period = hop * (max(times) - min(times) + 2 * max(spans) + (case.slack or 0) + 2)
    rows = sorted(case.events, key=lambda event: event["ts"])
    plain = [
        {name: cell for name, cell in row.items() if name not in ("id", "arrival")} for row in rows
    ]
    # Slow enough that no backlog builds up, which would also be state.
    unit = case.time_unit or "us"
    options = case.options | {
        "pace": "trace",
        "speedup": max(1e-6, unit_ns(unit) * period / _PERIOD_NS),
    }
    peaks: list[int] = []
    for copies in _COPIES:
        events = [
            row | {"ts": row["ts"] + copy * period} for copy in range(copies) for row in plain
        ]
        events = [row | {"arrival": row["ts"]} for row in events]
        long = case.changed(
            events=events, cores=min(case.cores, 2), options=options, time_unit=unit
        )
        run = simulate(task_for(long, task.queries), long, engine, Schedule())
        if finding := ends(run):
            return finding
        peaks.append(run.simulation.machine.peak_state_bytes)
        if len(peaks) > 1 and peaks[-1] <= _TOLERATED_GROWTH * peaks[-2]:
            return None
    return Finding(
        broke="state",
        message=f"State outlives its windows. With the stream played {_COPIES[0]} times it peaks "
        f"at {peaks[0]} bytes, and with {_COPIES[1]} times at {peaks[1]}.",
    )
