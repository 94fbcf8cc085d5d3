"""A row: one run's settings, its verdict and its measures, each under one flat name."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from cepsim.api import Comparison
    from cepsim.results.result import Result

Row = dict[str, Any]

TROUBLE = ("differs", "failed", "timeout")
STATUSES = (*TROUBLE, "equal", "unsupported")
SEEDS = ("seed", "generator.seed", "disorder.seed")
# In the order in which they are preferred for telling rows apart.
_SETTINGS = (
    "label", "engine", "cores", "parameters", "query", "stream", "generator", "disorder", "slack",
    "late", "options", "columns", "max_match_mb", "warm_up_events", "seed",
)  # fmt: skip
_GROUPS = ("parameters", "generator", "disorder", "options", "columns")


class Measure(NamedTuple):
    words: str
    unit: str = ""
    is_whole: bool = False


LATENCY_LEVELS = ("min", "p25", "median", "p75", "p99", "max")
MEASURES = {
    "matches": Measure("matches", is_whole=True),
    "events": Measure("events", is_whole=True),
    "late_events": Measure("late events", is_whole=True),
    "duration_s": Measure("simulated duration", "s"),
    "throughput_eps": Measure("simulated throughput", "events/s"),
    "steady_time_per_event_s": Measure("simulated time for each event after the warm-up", "s"),
    **{f"latency_{x}_s": Measure(f"simulated latency, {x}", "s") for x in LATENCY_LEVELS},
    **{f"order_wait_{x}_s": Measure(f"simulated wait for order, {x}", "s") for x in LATENCY_LEVELS},
    "peak_state_bytes": Measure("simulated peak state", "bytes", True),
    "events_sent": Measure("sent over links", "events", True),
    "bytes_sent": Measure("sent over links", "bytes", True),
    "utilisation_max": Measure("simulated utilisation of the busiest core", "share of the run"),
    "utilisation_workers": Measure("simulated mean utilisation of workers", "share of the run"),
    "wall_s": Measure("measured wall-clock time", "s"),
}


def is_setting(name: str) -> bool:
    head, dot, _ = name.partition(".")
    return head in (_GROUPS if dot else _SETTINGS)


def setting_names(rows: Iterable[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row)
    return sorted(filter(is_setting, names), key=lambda x: _SETTINGS.index(x.partition(".")[0]))


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def is_worker(core: str) -> bool:
    return core.startswith("worker ")


def is_measured(row: Row) -> bool:
    """Whether its costs come from real threads."""
    return "throughput_eps" in row and not row.get("simulated")


def reworded(label: str, rows: Iterable[Row]) -> str:
    """A label for simulated costs, made true of these rows."""
    kinds = {is_measured(row) for row in rows if "throughput_eps" in row}
    if True not in kinds:
        return label
    return label.replace("simulated", "simulated or measured" if False in kinds else "measured")


def measures(result: "Result") -> Row:
    """A result's metrics. Nested ones get dotted names, as in `work.visit` and `engine.rounds`."""
    metrics = json.loads(json.dumps(result.metrics, default=plain))
    row: Row = {"matches": len(result)}
    if shares := metrics.pop("utilisation", None):
        workers = [share for core, share in shares.items() if is_worker(core)]
        row |= {
            "utilisation_max": max(shares.values()),
            "utilisation_workers": sum(workers) / len(workers),
            "core_names": list(shares),
            "core_utilisation": list(shares.values()),
        }
    row |= _flat(metrics, "")
    is_timed = len(result) > 0  # without a match there is no latency
    return {k: v for k, v in row.items() if is_timed or not k.startswith(("latency", "order_wait"))}


def plain(value: Any) -> Any:
    """For JSON. An engine's own metrics easily hold NumPy's values."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _flat(nested: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif isinstance(value, list) and not all(map(is_number, value)):
            yield prefix + name, json.dumps(value)
        elif value is not None:
            yield prefix + name, value


def rows_of(comparisons: Iterable["Comparison"], settings: Mapping[str, Any]) -> list[Row]:
    """`settings` are those that all the comparisons share."""
    rows = []
    for each in comparisons:
        error = each.difference.describe() if each.difference else each.reason or None
        if each.refusal:
            error = f"{each.engine} {each.refusal}."
        row = {"engine": each.engine, "cores": each.cores, "status": each.verdict, "error": error}
        row |= {**settings, **({} if each.result is None else measures(each.result))}
        if each.verdict != "reference":
            rows.append({name: value for name, value in row.items() if value is not None})
    return rows
