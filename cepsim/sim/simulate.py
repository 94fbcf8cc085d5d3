"""Run one engine on one modelled machine, and work out the metrics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cepsim.errors import CepsimError, engine_code
from cepsim.events.table import EventTable
from cepsim.kernels.state import Allowance
from cepsim.options import check_names
from cepsim.query.compile import compile_plan
from cepsim.query.outline import Outline
from cepsim.sim.engine import Engine, Job, is_real
from cepsim.sim.machine import SimulatedMachine
from cepsim.sim.profile import Overheads, load_cost_profile
from cepsim.sim.schedule import Schedule
from cepsim.sim.settings import Costs, Settings
from cepsim.sim.sink import Delivered, Sink
from cepsim.sim.source import Source
from cepsim.sim.threads import ThreadedMachine


def option_names(engine: type[Engine]) -> list[str]:
    models = (engine.Options, *(() if is_real(engine) else (Settings, engine.Costs)))
    return [name for model in models for name in model.model_fields]


def check_option_names(names: Iterable[str], engines: Iterable[type[Engine]]) -> None:
    check_names(names, dict.fromkeys(name for engine in engines for name in option_names(engine)))


@dataclass(frozen=True)
class Setup:
    """An engine with its options, on a machine."""

    engine: Engine
    cores: int
    settings: Settings = field(default_factory=Settings)
    costs: Costs = field(default_factory=Costs)

    @classmethod
    def of(cls, engine: type[Engine], cores: int, options: dict[str, Any]) -> "Setup":
        check_option_names(options, [engine])
        settings = Settings.picked_from(options)
        if "speedup" in options and settings.pace != "trace":
            raise CepsimError("A speed-up applies only at the trace's pace. Add --pace trace.")
        with engine_code():
            made = engine(engine.Options.picked_from(options))
        setup = cls(made, cores, settings, engine.Costs.under(settings.profile, options))
        if settings.is_threaded:
            setup._check_threads(options)
        return setup

    def anew(self, **settings: Any) -> "Setup":
        """For another run, since an engine keeps the state of its last one."""
        with engine_code():
            engine = type(self.engine)(self.engine.options)
        return replace(self, engine=engine, settings=self.settings.model_copy(update=settings))

    def machine(self, schedule: Schedule, events: int) -> SimulatedMachine | ThreadedMachine:
        settings, quantum = self.settings, self.settings.quantum_for(events)
        if settings.is_measured:
            return ThreadedMachine(self.cores, settings, self.costs, quantum)
        machine = SimulatedMachine(self.cores, settings, self.costs, schedule, quantum)
        if settings.is_threaded:
            own = self._overheads()
            machine.overheads_ns = own.one_worker if self.cores == 1 else own.more_workers
        return machine

    def _check_threads(self, options: dict[str, Any]) -> None:
        if self.settings.is_measured:
            if costs := sorted(options.keys() & type(self.costs).model_fields.keys()):
                raise CepsimError(f"Real threads take the time they take. Leave out {costs[0]}.")
        elif self.engine.threads_name:
            self._overheads()

    def _overheads(self) -> Overheads:
        name, profile = str(self.engine.threads_name), self.settings.profile
        if found := load_cost_profile(profile).threads.get(name.lower()):  # as all keys are read
            return found
        raise CepsimError(
            f"The profile {profile} has no overheads of {name} on threads. "
            "Use one from `cepsim calibrate`."
        )


class Simulation:
    def __init__(
        self,
        setup: Setup,
        queries: Sequence[Outline],
        events: EventTable,
        slack: int | None,
        schedule: Schedule,
        allowance: Allowance,
        progress: Callable[[float], None] = lambda events: None,
    ) -> None:
        self.engine = setup.engine
        with engine_code():
            shortcuts = setup.engine.shortcuts()
        plans = [compile_plan(query, events, shortcuts) for query in queries]
        for plan in plans:
            setup.costs.declare(plan)
        self.machine = setup.machine(schedule, len(events))
        source = Source(events, self.machine, setup.settings, progress)
        sinks = [Sink(plan, events, source, self.machine) for plan in plans]
        self.job = Job(plans, sinks, events, source, slack, allowance)

    def run(self, on_turn: Callable[[], None] | None = None) -> list[Delivered]:
        with engine_code():
            self.engine.build(self.job, self.machine)
            self.machine.run(on_turn or self.job.allowance.check)
            return [sink.delivered() for sink in self.job.sinks]

    def metrics(self, delivered: list[Delivered]) -> dict[str, Any]:
        machine, arrived_ns = self.machine, self.job.source.arrived_ns
        latencies = np.concatenate(
            [d.confirmed_ns - d.last_arrival_ns(arrived_ns) for d in delivered]
        )
        waits = np.concatenate([d.emitted_ns - d.confirmed_ns for d in delivered])
        with engine_code():
            own = self.engine.own_metrics()
        return {
            "simulated": not machine.settings.is_measured,
            "pace": machine.settings.pace,
            "quantum": machine.quantum,
            "duration_s": machine.now_ns / 1e9,
            "throughput_eps": len(arrived_ns) * 1e9 / max(machine.now_ns, 1),
            **_spread("latency", latencies),
            **_spread("order_wait", waits),
            "utilisation": machine.utilisation(),
            "peak_state_bytes": machine.peak_state_bytes,
            "events_sent": machine.events_sent,
            "bytes_sent": machine.bytes_sent,
            "work": dict(sorted(machine.work.items())),
            "engine": own,
        }


def _spread(name: str, nanoseconds: np.ndarray) -> dict[str, float]:
    levels = {"min": 0.0, "p25": 0.25, "median": 0.5, "p75": 0.75, "p99": 0.99, "max": 1.0}
    sample = nanoseconds if len(nanoseconds) else np.zeros(1)
    values = np.quantile(sample, list(levels.values()), method="inverted_cdf")
    return {
        f"{name}_{level}_s": float(value) / 1e9 for level, value in zip(levels, values, strict=True)
    }
