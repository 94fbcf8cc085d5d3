"""Laws of the reference that need no oracle. Each returns how it is broken, or None."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cepsim.properties.case import Case
from cepsim.properties.trial import Answer, disagreement, sequential, task_for
from cepsim.query import syntax as s
from cepsim.query.outline import Outline, PatternOutline, attributes
from cepsim.query.patterns import outline_pattern
from cepsim.results.reading import Record
from cepsim.task import Task

Row = dict[str, Any]


def _matches(case: Case, query: Outline, events: list[Row], slack: int | None = None) -> Answer:
    task = task_for(case.changed(events=events, slack=slack), [query])
    answer = sequential(task, "reference", case.options)
    return answer if isinstance(answer, str) else answer.to_records()


def _reads(query: Outline, *names: str) -> bool:
    return any(name.text in names for name in attributes(query))


def arrival_order_is_immaterial(
    case: Case, query: Outline, events: list[Row], task: Task
) -> str | None:
    backwards = _matches(case, query, events[::-1], events[-1]["ts"] - events[0]["ts"])
    return disagreement(
        _matches(case, query, events), backwards, ("the ordered run", "the reversed run")
    )


def time_can_be_shifted(case: Case, query: Outline, events: list[Row], task: Task) -> str | None:
    if not (isinstance(query, PatternOutline) and query.anchored) or _reads(query, "ts"):
        return None
    shifted = _matches(case, query, [row | {"ts": row["ts"] + 10**15 + 7} for row in events])
    return disagreement(
        _matches(case, query, events), shifted, ("the plain run", "the shifted run")
    )


def _with_policy(pattern: s.Pattern, policy: str) -> s.Pattern:
    if isinstance(pattern, s.Seq | s.Or):
        return replace(pattern, items=tuple(_with_policy(item, policy) for item in pattern.items))
    return replace(pattern, policy=policy)


def first_is_among_each(case: Case, query: Outline, events: list[Row], task: Task) -> str | None:
    if not isinstance(query, PatternOutline):
        return None
    first, each = (
        _matches(
            case,
            outline_pattern(replace(query.query, pattern=pattern, consume=(), outputs=())),
            events,
        )
        for pattern in (_with_policy(query.query.pattern, policy) for policy in ("first", "each"))
    )
    strays = [match for match in first if match not in each]
    return f"FIRST finds {strays[0]}, which EACH does not." if strays else None


def consumed_stays_consumed(
    case: Case, query: Outline, events: list[Row], task: Task
) -> str | None:
    matches = _matches(case, query, events)
    taken_by: dict[int, int] = {}
    for match in [] if isinstance(matches, str) else matches:
        held = {
            name: ids if isinstance(ids, list) else [ids] for name, ids in match["events"].items()
        }
        for id in (id for ids in held.values() for id in ids):
            if taken_by.get(id, match["window"]) != match["window"]:
                return f"{match} binds event {id}, which window {taken_by[id]} consumed."
        taken_by |= {id: match["window"] for name in query.consumed for id in held.get(name, [])}
    return None


def partitions_run_apart(case: Case, query: Outline, events: list[Row], task: Task) -> str | None:
    if not (isinstance(query, PatternOutline) and query.query.partition):
        return None
    whole, unkeyed = (
        _matches(case, query, events),
        outline_pattern(replace(query.query, partition=())),
    )
    keys = [tuple(row[name.text] for name in query.query.partition) for row in events]
    hop = task.plans[task.queries.index(query)].windowing.hop

    def opening(match: Record, own: list[Row]) -> tuple[int, int, int]:
        if not hop:
            first = next(row for row in own if row["id"] == match["window"])
        elif isinstance(query.query.window.size, s.Count):
            first = own[match["window"] * hop]
        else:
            first = next(row for row in own if row["ts"] >= match["window"] * hop)
        return first["ts"], first["id"], match["window"]

    merged = []
    for key in {key for key in keys if None not in key}:
        own = [row for row, its in zip(events, keys, strict=True) if its == key]
        if isinstance(matches := _matches(case, unkeyed, own), str):
            return None
        merged += [(opening(match, own), match) for match in matches]
    merged.sort(key=lambda pair: pair[0])
    return disagreement(
        [match for _, match in merged], whole, ("the run by keys", "the partitioned run")
    )


LAWS: dict[str, Callable[[Case, Outline, list[Row], Task], str | None]] = {
    "arrival": arrival_order_is_immaterial,
    "shift": time_can_be_shifted,
    "first": first_is_among_each,
    "consumed": consumed_stays_consumed,
    "partition": partitions_run_apart,
}


def broken_law(name: str, case: Case, task: Task) -> str | None:
    """Check a law on each query, over the case's on-time events with explicit ids."""
    events = task.events.rows()
    broken = (LAWS[name](case, query, events, task) for query in task.queries if events)
    return next(filter(None, broken), None)
