"""Which engines can run some queries, and why the others cannot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cepsim.errors import Unsupported, engine_code
from cepsim.query.outline import Outline

if TYPE_CHECKING:
    from cepsim.sim.engine import Engine

SEQUENTIAL = {
    "spec": "The semantics in plain Python: slow, and plainly right.",
    "reference": "The compiled sequential engine.",
}


def refusals(queries: Sequence[Outline]) -> dict[str, str | None]:
    """For every known engine, why it cannot run the queries; None if it can."""
    from cepsim.sim.registry import engine_names, load_engine

    simulated = {name: refusal(load_engine(name), queries) for name in engine_names()}
    return dict.fromkeys(SEQUENTIAL) | simulated


def able_engines(queries: Sequence[Outline]) -> list[str]:
    return [name for name, why in refusals(queries).items() if not why]


def refusal(engine: type["Engine"], queries: Sequence[Outline]) -> str | None:
    with engine_code():
        reasons = [(query.query.name, engine.refusal(query)) for query in queries]
    return next((f"cannot run query '{name}': {why}" for name, why in reasons if why), None)


def check_supported(
    name: str | type["Engine"], engine: type["Engine"], queries: Sequence[Outline]
) -> None:
    if why := refusal(engine, queries):
        able = ", ".join(able_engines(queries))
        raise Unsupported(f"{label(name)} {why}. These engines can: {able}.")


def check_runs_on_threads(name: str | type["Engine"], engine: type["Engine"]) -> None:
    from cepsim.sim.registry import engine_names, load_engine

    if not engine.threads_name:
        able = ", ".join(each for each in engine_names() if load_engine(each).threads_name)
        raise Unsupported(f"{label(name)} does not run on threads. These engines do: {able}.")


def label(engine: str | type["Engine"]) -> str:
    return engine if isinstance(engine, str) else engine.__name__
