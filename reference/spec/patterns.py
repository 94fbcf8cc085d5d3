"""PATTERN queries: windows, order and consumption."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from cepsim.query import syntax as s
from cepsim.reference.spec.selection import Bindings, Sequence, flatten, reader, variables_of
from cepsim.reference.spec.values import Event, Match, Time, TooMany, holds, outputs


class Window(NamedTuple):
    name: int
    events: list[Event]


def pattern_matches(
    query: s.PatternQuery, stream: list[Event], time: Time, most: int
) -> Iterator[Match]:
    parts = _parts(query.where)
    sequences = [Sequence(items, parts, query, time) for items in flatten(query.pattern)]
    declared = list(variables_of(query.pattern))
    consuming = declared if query.consume is None else [name.text for name in query.consume]
    windows = [
        window
        for partition in _partitions(query, stream)
        for window in _windows(query, partition, parts, sequences, time, most)
    ]
    windows.sort(key=lambda window: (window.events[0].position, window.name))

    def order(candidate: Bindings) -> tuple[Any, ...]:
        bound = sorted((e.position, declared.index(v)) for v in candidate for e in candidate[v])
        return bound[-1][0], [position for position, _ in bound], [index for _, index in bound]

    consumed: set[int] = set()
    for window in windows:
        visible = [event for event in window.events if event.position not in consumed]
        opener = query.window.opener
        context = {opener.variable: window.events[:1]} if opener else {}
        if not (opener or query.window.every or visible[:1] == window.events[:1]):
            continue
        found = (each for sequence in sequences for each in sequence.candidates(visible, context))
        candidates = list(islice(found, most + 1))
        if len(candidates) > most:
            raise TooMany
        candidates.sort(key=order)
        for before, candidate in zip([None, *candidates], candidates, strict=False):
            taken = (event.position in consumed for held in candidate.values() for event in held)
            if candidate == before or any(taken):
                continue
            consumed |= {e.position for name in consuming for e in candidate.get(name, [])}
            values = outputs(query.outputs, reader(candidate | context), time, window.name)
            yield Match(window.name, candidate, values)


def _parts(condition: s.Expression | None) -> list[s.Expression]:
    if isinstance(condition, s.Operation) and condition.operator == "and":
        return [part for operand in condition.operands for part in _parts(operand)]
    return [] if condition is None else [condition]


def _partitions(query: s.PatternQuery, stream: list[Event]) -> list[list[Event]]:
    by_key: dict[tuple[Any, ...], list[Event]] = {}
    for event in stream:
        key = tuple(event.attributes[name.text] for name in query.partition)
        if None not in key:
            by_key.setdefault(key, []).append(event)
    return list(by_key.values())


def _windows(
    query: s.PatternQuery,
    events: list[Event],
    parts: list[s.Expression],
    sequences: list[Sequence],
    time: Time,
    most: int,
) -> Iterator[Window]:
    size, every, opener, until = (
        getattr(query.window, f) for f in ("size", "every", "opener", "until")
    )
    counted = isinstance(size, s.Count)
    clocks = list(range(len(events))) if counted else [event.ticks for event in events]

    def length(size: s.Count | s.Duration) -> Any:
        return size.events if isinstance(size, s.Count) else time.ticks(size.amount, size.unit)

    def fits(step: s.Step, event: Event, others: Bindings) -> bool:
        bound = others | {step.variable: [event]}
        mentioned = (
            {getattr(leaf, "variable", None) for leaf in s.leaves(x)} - {None} for x in parts
        )
        own = [x for x, names in zip(parts, mentioned, strict=True)
               if step.variable in names and names <= bound.keys()]  # fmt: skip
        right_type = step.types is None or event.attributes["type"] in step.types
        return right_type and all(holds(part, reader(bound), time) for part in own)

    if every:
        d, hop = length(size), length(every)
        lowest: Any = 0 if counted else -math.inf
        ranges = [range(max((c - d) // hop + 1, lowest), c // hop + 1) for c in clocks]
        if max(map(len, ranges)) > most:
            raise TooMany
        for k in sorted({k for ks in ranges for k in ks}):
            yield Window(
                k, [e for e, c in zip(events, clocks, strict=True) if 0 <= c - k * hop < d]
            )
        return
    for index, first in enumerate(events):
        if fits(opener, first, {}) if opener else any(each.opens_at(first) for each in sequences):
            known_as = (opener or sequences[0].stages[0].members[0]).variable
            held = [first]
            for later in range(index + 1, len(events)):
                if size and clocks[later] - clocks[index] > length(size) - counted:
                    break
                held.append(events[later])
                if until and fits(until, events[later], {known_as: [first]}):
                    break
            yield Window(first.attributes["id"], held)
