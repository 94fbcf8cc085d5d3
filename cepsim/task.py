"""A task: checked queries and events, which any engine can then be run on."""

import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from copy import copy
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cepsim.errors import (
    CepsimError,
    CepsimWarning,
    LimitExceeded,
    engine_code,
)
from cepsim.events.disorder import Disorder, disordered, read_model
from cepsim.events.read import read_events
from cepsim.events.slack import Slack, drop_late, slack_ticks
from cepsim.events.table import EventTable
from cepsim.host import host_processors
from cepsim.kernels.matches import Matches
from cepsim.kernels.state import Allowance
from cepsim.options import whole_number
from cepsim.query.compile import compile_plan
from cepsim.query.doubts import doubts
from cepsim.query.exact_time import in_ticks
from cepsim.query.outline import Outline, attributes
from cepsim.query.plan import Plan
from cepsim.query.read import read_queries
from cepsim.reference import spec
from cepsim.reference.engine import SHORTCUTS, Reference, match_all
from cepsim.reference.headcount import WaryAllowance
from cepsim.reference.spec.values import Overflow, TooMany
from cepsim.refusals import SEQUENTIAL, check_runs_on_threads, check_supported
from cepsim.results.pictures import Drawing
from cepsim.results.result import Answer, Result
from cepsim.results.tables import check_values, overflow_error, table_of_arrays, table_of_objects

if TYPE_CHECKING:
    from cepsim.sim.engine import Engine, RealEngine
    from cepsim.sim.simulate import Setup

REFERENCE_OPTIONS = {"threads": 0, "slice_events": 0}  # 0 leaves the choice to the engine
MAX_CORES = 1024
MAX_MATCH_MB = 1024
_SPEC_MATCH_BYTES = 1000  # about what a match takes as Python objects

T = TypeVar("T")
Progress = Callable[[float], None]  # told the share of a run that is done


def queries_of(text: str) -> tuple[Outline, ...]:
    if not isinstance(text, str):
        raise CepsimError(f"The query must be text, not a {type(text).__name__}.")
    return read_queries(text)


def read_for(
    queries: Sequence[Outline],
    source: Any,
    disorder: Disorder | None = None,
    seed: int = 0,
    **columns: str | None,
) -> EventTable:
    """Read events, loading only the attributes that the queries and the disorder model use."""
    model = read_model(disorder)
    wanted = {name.text for query in queries for name in attributes(query)}
    wanted.update(model.attributes() if model else ())
    return disordered(read_events(source, attributes=wanted, **columns), model, seed)


class Task:
    def __init__(
        self,
        queries: Sequence[Outline],
        events: EventTable,
        slack: Slack | None = None,
        late: str = "error",
        max_match_mb: float = MAX_MATCH_MB,
    ) -> None:
        check_limits(late, max_match_mb)
        self.queries = [in_ticks(query, events) for query in queries]
        self.max_match_mb = max_match_mb
        self.arrived = events  # with the late ones
        self._apply_slack(None if slack is None else slack_ticks(slack, events), late == "drop")

    def _apply_slack(self, slack: int | None, may_drop: bool) -> None:
        self.slack, self.events = slack, self.arrived
        self.late_ids: list[int] = []
        if slack is not None:
            self.events, late_ids = drop_late(self.arrived, slack, allowed=may_drop)
            self.late_ids = late_ids.tolist()
        self.plans = [compile_plan(query, self.events, SHORTCUTS) for query in self.queries]

    def dropping(self, slack: int) -> "Task":
        """The same task without the events that are late under a slack, which is in ticks."""
        other = copy(self)
        other._apply_slack(slack, may_drop=True)
        return other

    def warn_of_doubts(self, stacklevel: int = 4) -> None:
        for message in doubts(self.queries, self.arrived):
            warnings.warn(message, CepsimWarning, stacklevel=stacklevel)

    def run(
        self,
        engine: str | type["Engine"] = "reference",
        cores: int = 1,
        seed: int = 0,
        options: dict[str, Any] | None = None,
        progress: Progress | None = None,
    ) -> Result:
        cores = core_count(cores)
        if not isinstance(seed, Integral):
            raise CepsimError(f"seed must be a whole number, not {seed!r}.")
        if not isinstance(engine, str | type):
            raise CepsimError(f"engine must be a name or a class, not {engine!r}.")
        options = dict(options or {})
        if engine not in SEQUENTIAL:
            return self._run_engine(engine, cores, seed, options, progress)
        own = dict(REFERENCE_OPTIONS) if engine == "reference" else {}
        for name, value in options.items():
            if name not in own:
                raise CepsimError(f"{engine} is not simulated, and has no option '{name}'.")
            own[name] = whole_number(value, name, MAX_CORES if name == "threads" else 2**31)
        started = time.perf_counter()
        if engine == "spec":
            answers = self._spec(Allowance(self.max_match_mb))
        else:
            answers = self.answers(self.plans, self.reference_matches(progress, **own))
        return self.result(answers, {"simulated": False, "wall_s": time.perf_counter() - started})

    def reference_matches(
        self, progress: Progress | None = None, threads: int = 0, slice_events: int = 0
    ) -> list[Matches]:
        allowance, threads = Allowance(self.max_match_mb), threads or len(host_processors())
        advance = _counter(progress, len(self.events) * len(self.plans))
        given = self.plans, self.events, allowance, advance, threads, slice_events
        return _interruptibly(partial(match_all, *given), allowance)

    def _check_size(self, allowance: Allowance) -> None:
        for plan in self.plans:
            Reference(plan, self.events, allowance).check_size(len(host_processors()))

    def answers(self, plans: list[Plan], found: list[Matches]) -> list[Answer]:
        for plan, matches in zip(plans, found, strict=True):
            check_values(plan, matches, self.events)
        return [
            Answer(
                plan.name, len(matches.heads), partial(table_of_arrays, plan, matches, self.events)
            )
            for plan, matches in zip(plans, found, strict=True)
        ]

    def result(
        self, answers: list[Answer], metrics: dict[str, Any], draw: Drawing | None = None
    ) -> Result:
        counts = {"events": len(self.events), "late_events": len(self.late_ids)}
        return Result(answers, counts | metrics, self.late_ids, draw)

    def _spec(self, allowance: Allowance) -> list[Answer]:
        stream, answers = spec.stream_of(self.arrived.arrived_rows(), self.slack), []
        for plan in self.plans:
            found, most = [], allowance.left // _SPEC_MATCH_BYTES
            try:
                for match in spec.matches(plan.outline.query, stream, self.arrived.time, most):
                    allowance.spend(_SPEC_MATCH_BYTES, plan.name)
                    ids = {
                        v: [e.attributes["id"] for e in held] for v, held in match.events.items()
                    }
                    found.append((match.window, ids, match.values))
            except Overflow as error:
                raise overflow_error(plan, *error.args) from None
            except TooMany:
                raise allowance.exceeded(plan.name) from None
            except RecursionError:
                raise LimitExceeded(
                    f"The spec cannot follow query '{plan.name}' through a match of about a "
                    "thousand steps or EACH repeats. Use the reference."
                ) from None
            table = partial(table_of_objects, plan, found, self.events)
            answers.append(Answer(plan.name, len(found), table))
        return answers

    def _run_engine(
        self,
        name: str | type["Engine"],
        cores: int,
        seed: int,
        options: dict[str, Any],
        progress: Progress | None,
    ) -> Result:
        from cepsim.sim.registry import load_engine
        from cepsim.sim.simulate import Setup
        from cepsim.sim.threads import with_kernels_loaded

        engine = load_engine(name)
        check_supported(name, engine, self.queries)
        setup = Setup.of(engine, cores, options)
        if setup.settings.is_threaded:
            check_runs_on_threads(name, engine)
        attempt = partial(self._attempt, seed=seed, progress=progress)
        if not setup.settings.is_measured:
            return attempt(setup)
        if setup.settings.pace == "trace":
            attempt(setup.anew(pace="fast"))  # loads the kernels without playing the trace twice
        return with_kernels_loaded(lambda: attempt(setup.anew()))

    def _attempt(self, setup: "Setup", seed: int, progress: Progress | None) -> Result:
        from cepsim.sim.engine import is_real

        allowance: Allowance = WaryAllowance(self.max_match_mb, self._check_size)
        if setup.settings.is_measured:  # the count would fall into the measured time
            allowance = Allowance(self.max_match_mb)
        if is_real(type(setup.engine)):
            work = partial(self._measure, cast("RealEngine", setup.engine))
        else:
            work = partial(self._simulate, setup, seed)
        advance = _counter(progress, len(self.events))
        return _interruptibly(partial(work, allowance, advance), allowance)

    def _simulate(
        self, setup: "Setup", seed: int, allowance: Allowance, advance: Callable[[float], None]
    ) -> Result:
        from cepsim.sim.schedule import Schedule
        from cepsim.sim.simulate import Simulation

        simulation = Simulation(
            setup, self.queries, self.events, self.slack, Schedule(int(seed)), allowance, advance
        )
        delivered = simulation.run()
        answers = self.answers(simulation.job.plans, [each.matches for each in delivered])
        return self.result(answers, simulation.metrics(delivered), simulation.engine.draw_run)

    def _measure(
        self, engine: "RealEngine", allowance: Allowance, advance: Callable[[float], None]
    ) -> Result:
        started = time.perf_counter()
        plans = [compile_plan(query, self.events, engine.shortcuts()) for query in self.queries]
        with engine_code():
            found = engine.run(plans, self.events, allowance, advance)
            wall_s, own = time.perf_counter() - started, engine.own_metrics()
        metrics = {"simulated": False, "wall_s": wall_s, "engine": own}
        return self.result(self.answers(plans, found), metrics)


def check_limits(late: str, max_match_mb: float) -> None:
    if late not in ("error", "drop"):
        raise CepsimError(f"late must be 'error' or 'drop', not {late!r}.")
    if not (isinstance(max_match_mb, int | float) and 0 < max_match_mb < 2**40):
        raise CepsimError(f"max_match_mb must be a number above zero, not {max_match_mb!r}.")


def core_count(given: Any) -> int:
    return whole_number(given, "cores", MAX_CORES)


def _counter(progress: Progress | None, total: int) -> Callable[[float], None]:
    done = 0.0

    def advance(events: float) -> None:
        nonlocal done
        done += events
        if progress:
            progress(done / max(total, 1))

    return advance


def _interruptibly(work: Callable[[], T], allowance: Allowance) -> T:
    """Python handles Ctrl-C only on the main thread, and never inside compiled code. So the work
    runs on another thread, and the flag that its loops watch is set when the wait ends."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result()
    finally:
        allowance.halt[0] = 1
