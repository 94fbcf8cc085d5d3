"""The verifier's entry points: `verify`, `assert_verified` and `replay`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from cepsim.errors import CepsimError
from cepsim.events.arrival_models import Ordered, Trace
from cepsim.events.disorder import Disorder, read_model
from cepsim.properties.campaign import Budget, Campaign, Checking, Report
from cepsim.properties.case import Counterexample, Subject
from cepsim.properties.checker import LATE_PROBE, Checker, Outcome, engine_of
from cepsim.properties.faults import fault_named
from cepsim.properties.features import ALL_FEATURES, checked_features
from cepsim.properties.isolation import IsolatedChecker
from cepsim.properties.narrate import story, summary
from cepsim.properties.program import command_words
from cepsim.properties.race import Parting, parting
from cepsim.properties.strategies import cases
from cepsim.properties.trust import check_trusted, remember
from cepsim.query.read import read_queries
from cepsim.refusals import check_supported
from cepsim.sim.engine import Engine, is_real
from cepsim.sim.simulate import option_names
from cepsim.task import REFERENCE_OPTIONS

DEFAULT_EXAMPLES = 1000
EXHAUSTIVE_EXAMPLES = 20


def locate(engine: str | type[Engine] | None) -> tuple[str | None, type[Engine] | None]:
    """An engine's name, and also its class if another process could not find it by that name."""
    if not isinstance(engine, type):
        return engine, None
    module = sys.modules.get(engine.__module__)
    found: object = getattr(module, engine.__qualname__, None)
    if engine.__module__ == "__main__" or id(found) != id(engine):
        return engine.__name__, engine
    file = getattr(module, "__file__", None)
    is_named = "." in engine.__module__ or not file
    return f"{engine.__module__ if is_named else file}:{engine.__qualname__}", None


@contextmanager
def _checking(subject: Subject, local: type[Engine] | None = None) -> Iterator[Checking]:
    if subject.command or local:
        yield Checker(subject, local)
    else:
        with IsolatedChecker(subject) as checker:
            yield checker


def verify(
    engine: str | type[Engine] | None = None,
    *,
    command: str | None = None,
    fault: str | None = None,
    query: str | None = None,
    features: Iterable[str] | None = None,
    without: Iterable[str] = (),
    examples: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    exhaustive: int | None = None,
    timeout_s: float = 10,
    ignore_order: bool = False,
    disorder: Disorder | None = None,
    progress: Callable[[float], None] | None = None,
) -> Report:
    """Search for a case on which an engine, an outside `command` or a planted `fault` goes wrong.

    `query` is a query's text; without one, queries are generated from `features`. The search ends
    after `examples` cases or `seconds`. With `exhaustive`, cases are tiny, and each is run under
    every schedule with at most that many preemptions. With a `disorder` model, every stream arrives
    as that says. `progress` is told the share of the budget spent, and 1 when a case fails.
    """
    if [engine, command, fault].count(None) != 2:
        raise CepsimError("Give exactly one of an engine, a command and a fault.")
    if any(limit is not None and not limit > 0 for limit in (examples, seconds)):
        raise CepsimError("The budget in examples or seconds must be above zero.")
    name, local = locate(engine)
    try:
        subject = Subject(
            engine=fault_named(fault).engine if fault else name, fault=fault, command=command,
            ignore_order=ignore_order, timeout_s=timeout_s,
        )  # fmt: skip
    except ValidationError:
        raise CepsimError(
            f"The timeout must be above zero and at most a day, not {timeout_s}."
        ) from None
    simulated = engine if isinstance(engine, type) else engine_of(subject)
    allowed = ALL_FEATURES if features is None else checked_features(features)
    allowed -= checked_features(without)
    if fault and query is None and features is None:
        query = fault_named(fault).query
    _check_fit(subject, simulated, query, exhaustive)
    _check_disorder(disorder, allowed)
    if command and "{slack}" not in command:
        allowed -= {"slack"}
    if examples is None and seconds is None:
        examples = DEFAULT_EXAMPLES if exhaustive is None else EXHAUSTIVE_EXAMPLES
    probes = [LATE_PROBE] * ("slack" in allowed) + list(simulated.probes if simulated else ())
    report = Report(subject, dict.fromkeys(probes, 0))
    remember(subject)
    with _checking(subject, local) as checker:
        campaign = Campaign(checker, report, Budget(examples, seconds), exhaustive, progress)
        generated = cases(simulated, allowed, query, exhaustive is not None, disorder)
        if command:
            generated = generated.map(lambda case: case.changed(options={}, also=""))
        campaign.run(generated, seed, query is not None)
    if report.cases == 0:
        raise CepsimError(
            "Nothing was verified: every case was too large for the spec. "
            "Try the query with shorter windows or repeats."
        )
    return report


def _check_fit(
    subject: Subject, simulated: type[Engine] | None, query: str | None, exhaustive: int | None
) -> None:
    if subject.engine == "spec":
        raise CepsimError("The spec is what the others are verified against. Pick another engine.")
    if subject.command is not None:
        command_words(subject.command)
        if query is None and "{query}" not in subject.command:
            raise CepsimError("The command needs {query}, or else name its one query with --query.")
    elif subject.ignore_order:
        raise CepsimError("Order can be ignored only for a command. An engine must keep it.")
    if exhaustive is not None and (simulated is None or is_real(simulated) or exhaustive < 0):
        raise CepsimError(
            "A search of all schedules needs a simulated engine and a bound of 0 or more."
        )
    if query is not None and simulated:
        check_supported(subject.name, simulated, read_queries(query))


def _check_disorder(disorder: Disorder | None, allowed: frozenset[str]) -> None:
    model = read_model(disorder)
    if isinstance(model, Trace):
        raise CepsimError(
            "The verifier makes its own streams, so there is no trace. Pick another model, or "
            "check an engine on your trace with `cepsim compare`."
        )
    if model and not isinstance(model, Ordered) and "disorder" not in allowed:
        raise CepsimError("A disorder model needs the feature 'disorder', which is left out.")


@dataclass(frozen=True)
class Replay:
    """A counterexample, run again."""

    counterexample: Counterexample
    outcome: Outcome
    passing: Outcome | None

    @property
    def fails(self) -> bool:
        return self.outcome.finding is not None

    @property
    def parted(self) -> Parting | None:
        if self.passing is None or self.passing.finding or not self.fails:
            return None
        return parting(self.outcome.steps, self.passing.steps)

    def describe(self) -> str:
        found = self.counterexample
        now = found.model_copy(update={"finding": self.outcome.finding or found.finding})
        return "\n".join(story(now, self.outcome.turns > 0, self.parted))

    def draw(self, path: Path) -> bool:
        """Write the timeline as PNG. Returns False if there is no simulated run to show."""
        if self.outcome.steps:
            from cepsim.properties.timeline import draw_timeline

            draw_timeline(
                self.outcome.steps, self.passing.steps if self.passing else [], self.parted, path
            )
        return bool(self.outcome.steps)


def replay(
    counterexample: Counterexample | str | Path,
    engine: str | type[Engine] | None = None,
    trust: bool = False,
) -> Replay:
    """Run a counterexample again, on its own subject or on another engine.

    `trust` lets a file run a command or a Python file that this user has not verified before.
    """
    found = (
        counterexample
        if isinstance(counterexample, Counterexample)
        else Counterexample.load(counterexample)
    )
    name, local = locate(engine)
    if name is not None:
        subject = Subject(engine=name, timeout_s=found.subject.timeout_s)
        simulated = local or engine_of(subject)
        known = (
            option_names(simulated)
            if simulated
            else REFERENCE_OPTIONS
            if name == "reference"
            else ()
        )
        options = {key: value for key, value in found.case.options.items() if key in known}
        found = found.model_copy(
            update={"subject": subject, "case": found.case.changed(options=options)}
        )
    elif not trust and not isinstance(counterexample, Counterexample):
        check_trusted(found.subject, counterexample)
    with _checking(found.subject, local) as checker:
        outcome, passing = checker.check(found.case, record=True), None
        if outcome.set_aside:
            raise CepsimError("The case is too large for the spec to judge.")
        if found.passing_schedule and outcome.finding:
            passing = checker.check(
                found.case.changed(schedule=found.passing_schedule), record=True
            )
    return Replay(found, outcome, passing)


def assert_verified(engine: str | type[Engine] | None = None, **options: object) -> Report:
    """`verify` for a test suite: raises AssertionError with the shrunk counterexample."""
    __tracebackhide__ = True
    report = verify(engine, **options)  # type: ignore[arg-type]
    if report.counterexample:
        told = replay(report.counterexample, engine).describe()
        raise AssertionError("\n".join([*summary(report), told]))
    if report.with_matches == 0:
        raise AssertionError("\n".join(summary(report)))
    return report
