"""The Python interface: `run` and `compare`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cepsim.errors import EngineFailure, LimitExceeded, Unsupported
from cepsim.events.disorder import Disorder
from cepsim.events.slack import Slack
from cepsim.refusals import SEQUENTIAL, label, refusal
from cepsim.results.diff import Difference, first_difference
from cepsim.results.result import Result
from cepsim.task import MAX_MATCH_MB, Progress, Task, core_count, queries_of, read_for

if TYPE_CHECKING:
    from cepsim.sim.engine import Engine

DEFAULT_CORES = (1, 4, 16)


def _task(
    text: str,
    events: Any,
    slack: Slack | None,
    late: str,
    max_match_mb: float,
    disorder: Disorder | None,
    seed: int,
) -> Task:
    queries = queries_of(text)
    task = Task(queries, read_for(queries, events, disorder, seed), slack, late, max_match_mb)
    task.warn_of_doubts()
    return task


def run(
    query_text: str,
    events: Any,
    engine: "str | type[Engine]" = "reference",
    cores: int = 1,
    slack: Slack | None = None,
    late: str = "error",
    seed: int = 0,
    *,
    disorder: Disorder | None = None,
    max_match_mb: float = MAX_MATCH_MB,
    **engine_options: Any,
) -> Result:
    """Find the matches of every query in a text.

    `events` is anything that `read_events` takes or returns. `disorder` is a model of how they
    arrive, such as `"uniform:share=0.3,max=5s"`. `engine_options` are the engine's own options and,
    for a simulated engine, the machine's settings and costs.
    """
    task = _task(query_text, events, slack, late, max_match_mb, disorder, seed)
    return task.run(engine, cores, seed, engine_options)


@dataclass(frozen=True)
class Comparison:
    """One engine at one core count, checked against the reference."""

    engine: str
    cores: int | None  # None where it does not apply
    verdict: str  # reference, equal, differs, failed or unsupported
    result: Result | None = None
    difference: Difference | None = None
    reason: str = ""  # why it failed or is unsupported
    refusal: str | None = None  # if it refuses a query: the reason, with no engine's name in it


def compare(
    query_text: str,
    events: Any,
    engines: "Iterable[str | type[Engine]] | None" = None,
    cores: Iterable[int] = DEFAULT_CORES,
    slack: Slack | None = None,
    late: str = "error",
    seed: int = 0,
    *,
    disorder: Disorder | None = None,
    max_match_mb: float = MAX_MATCH_MB,
    **engine_options: Any,
) -> list[Comparison]:
    """Run engines, by default all simulated ones, and check each against the reference.

    The first row is the reference's. Each option goes to the engines that have it.
    """
    task = _task(query_text, events, slack, late, max_match_mb, disorder, seed)
    engines = [engines] if isinstance(engines, str | type) else engines
    cores = [cores] if isinstance(cores, int) else cores
    return list(comparisons(task, engines, list(cores), seed, engine_options))


def comparisons(
    task: Task,
    engines: "Iterable[str | type[Engine]] | None",
    cores: list[int],
    seed: int,
    options: dict[str, Any],
    progress: Callable[[str], Progress | None] = lambda title: None,
) -> Iterator[Comparison]:
    from cepsim.sim.engine import is_real
    from cepsim.sim.registry import engine_names, load_engine
    from cepsim.sim.simulate import Setup, check_option_names, option_names

    chosen = [each for each in dict.fromkeys(engines or engine_names()) if each != "reference"]
    classes = {each: load_engine(each) for each in chosen if each not in SEQUENTIAL}
    check_option_names(options, classes.values())
    own = {
        each: {name: options[name] for name in options.keys() & set(option_names(engine))}
        for each, engine in classes.items()
    }
    for each, engine in classes.items():  # fail before the long work, not after it
        for workers in cores:
            Setup.of(engine, core_count(workers), own[each])
    expected = task.run(progress=progress("reference"))
    yield Comparison("reference", None, "reference", expected)
    for each in chosen:
        name = label(each)
        for count in cores if each in classes and not is_real(classes[each]) else [None]:
            title = f"{name} on {count} core{'s' * (count > 1)}" if count else name
            try:
                result = task.run(each, count or 1, seed, own.get(each), progress(title))
            except Unsupported as error:
                why = refusal(classes[each], task.queries) if each in classes else None
                yield Comparison(name, None, "unsupported", reason=str(error), refusal=why)
                break
            except (EngineFailure, LimitExceeded) as error:
                # One engine's appetite for memory should not cost the other engines' rows.
                if isinstance(error, LimitExceeded) and len(chosen) == 1:
                    raise
                yield Comparison(name, count, "failed", reason=str(error))
                continue
            difference = first_difference(expected, result)
            yield Comparison(name, count, "differs" if difference else "equal", result, difference)
