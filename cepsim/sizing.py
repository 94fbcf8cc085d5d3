"""`fewest_instances`: how many operator instances a trace needs to keep a latency bound."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from cepsim.errors import CepsimError
from cepsim.events.disorder import Disorder
from cepsim.events.slack import Slack
from cepsim.events.timebase import parse_duration, unit_ns
from cepsim.options import whole_number
from cepsim.refusals import SEQUENTIAL, label
from cepsim.sim.settings import Settings
from cepsim.task import MAX_CORES, MAX_MATCH_MB, Progress, Task, queries_of, read_for

if TYPE_CHECKING:
    from cepsim.sim.engine import Engine

Bound = str | float | timedelta

_ENDLESS_QUEUE = 2**40  # back pressure would move the wait to the splitter, where no bound sees it


class Trial(NamedTuple):
    """One simulated run."""

    instances: int
    peak_s: float  # of operational latency
    violations: int
    events_sent: int
    splitter_share: float  # of its time that it was busy


@dataclass(frozen=True)
class Sizing:
    instances: int | None  # None if no number keeps the bound
    bound_s: float
    least_peak_s: float  # had every window an instance of its own
    is_impossible: bool  # whether that rules out every number, tried or not
    trials: list[Trial]  # by their number of instances


def fewest_instances(
    query_text: str,
    events: Any,
    bound: Bound,
    engine: "str | type[Engine]" = "round-robin",
    slack: Slack | None = None,
    late: str = "error",
    seed: int = 0,
    *,
    most: int = MAX_CORES,
    every: bool = False,
    disorder: Disorder | None = None,
    max_match_mb: float = MAX_MATCH_MB,
    **engine_options: Any,
) -> Sizing:
    """Play a trace at its own pace, and find the fewest instances, up to `most`, on which no
    event's operational latency is above `bound`: seconds, a timedelta, or text such as `"500ms"`.

    The search doubles the number and then halves the gap, so it takes more instances to be no
    worse than fewer. With `every`, it tries each number in turn.
    """
    queries = queries_of(query_text)
    task = Task(queries, read_for(queries, events, disorder, seed), slack, late, max_match_mb)
    task.warn_of_doubts(stacklevel=3)
    return Search(task, bound_seconds(bound), engine, seed, engine_options).run(most, every)


def bound_seconds(bound: Bound) -> float:
    try:
        amount, unit = parse_duration(bound)
        seconds = float(amount * unit_ns(unit or "s") / 10**9)
    except CepsimError as error:
        raise CepsimError(f"bound: {error}") from None
    if seconds == 0:
        raise CepsimError("bound: it must be above zero.")
    return seconds


class Search:
    def __init__(
        self,
        task: Task,
        bound_s: float,
        engine: "str | type[Engine]",
        seed: int,
        options: dict[str, Any],
        progress: Callable[[int], Progress | None] = lambda instances: None,
    ) -> None:
        _check_engine(engine)
        if options.get("pace", "trace") != "trace" or "latency_bound_s" in options:
            raise CepsimError("The search sets pace and latency_bound_s itself. Leave them out.")
        if options.get("machine") == "threads":
            raise CepsimError(
                "The search needs each event's simulated times, so it does not run on real "
                "threads. Use machine=threads-model."
            )
        self.task, self.bound_s, self.engine, self.seed = task, bound_s, engine, seed
        own = {"pace": "trace", "latency_bound_s": bound_s, "queue_capacity": _ENDLESS_QUEUE}
        self.options, self.progress = own | options, progress
        # With either of these, when events reach an instance depends on how busy the others are.
        shares_cores = Settings.picked_from(options).shares_cores
        self.arrivals_are_fixed = not (shares_cores or "queue_capacity" in options)
        self.trials: dict[int, Trial] = {}
        self.least_peak_s = 0.0

    def run(self, most: int, every: bool) -> Sizing:
        most, too_few, enough = whole_number(most, "most", MAX_CORES), 0, None
        while enough is None and too_few < most and not self._is_impossible():
            count = too_few + 1 if every else min(max(2 * too_few, 1), most)
            too_few, enough = (too_few, count) if self._keeps_bound(count) else (count, None)
        while enough and enough - too_few > 1:
            count = (too_few + enough) // 2
            too_few, enough = (too_few, count) if self._keeps_bound(count) else (count, enough)
        trials, is_impossible = sorted(self.trials.values()), not enough and self._is_impossible()
        return Sizing(enough, self.bound_s, self.least_peak_s, is_impossible, trials)

    def _is_impossible(self) -> bool:
        return self.arrivals_are_fixed and self.least_peak_s > self.bound_s

    def _keeps_bound(self, instances: int) -> bool:
        progress = self.progress(instances)
        metrics = self.task.run(self.engine, instances, self.seed, self.options, progress).metrics
        own = metrics["engine"]
        self.least_peak_s = own["least_peak_s"]
        self.trials[instances] = Trial(
            instances,
            own["operational_latency_max_s"],
            own["violations"],
            metrics["events_sent"],
            metrics["utilisation"].get("splitter", 0),
        )
        return own["violations"] == 0


def _check_engine(engine: "str | type[Engine]") -> None:
    from cepsim.engines.batch_scheduling import ENGINES
    from cepsim.engines.batch_scheduling.framework import Framework
    from cepsim.sim.registry import load_engine

    if not isinstance(engine, str | type):
        raise CepsimError(f"engine must be a name or a class, not {engine!r}.")
    if engine in SEQUENTIAL or Framework not in load_engine(engine).__mro__:
        raise CepsimError(
            f"{label(engine)} has no operator instances. These engines do: {', '.join(ENGINES)}."
        )
