"""Turn roles into steps: a lane of column filters, and tests for what the filters cannot decide."""

from collections.abc import Collection, Sequence

import numpy as np

from cepsim.events.kinds import INT_MAX, INT_MIN
from cepsim.query import plan as p
from cepsim.query import syntax as s
from cepsim.query.code import Coder, Scope
from cepsim.query.comparisons import (
    Range,
    as_comparison,
    as_range,
    as_relation,
    is_hoistable,
    reads_only,
)
from cepsim.query.keys import equated
from cepsim.query.outline import Role
from cepsim.query.source import Span, Text

_EVERYTHING = Range(p.ADD_RANGE, 0, INT_MIN, INT_MAX)


class StepTable:
    def __init__(
        self, coder: Coder, keys: list[s.Name], column_filters: bool, equalities_first: bool
    ) -> None:
        self.coder = coder
        self.keys = keys  # implied ones, whose equalities grouping settles
        self.column_filters = column_filters
        self.equalities_first = equalities_first
        self.steps: list[dict[str, int]] = []
        self.tests: list[tuple[int, ...]] = []
        self.lanes: dict[tuple[tuple[Range, ...], tuple[int, ...]], int] = {}
        self._residuals: dict[int, int] = {}

    def add(
        self, role: Role, unsure: Collection[str] = (), ranges: Sequence[Range] = (), **fields: int
    ) -> int:
        name = role.variable
        parts = [part for part in role.parts if not self.settled_key(part, name)]
        if self.column_filters:
            lane = self.lane(role, ranges)
            parts = [part for part in parts if not reads_only(part, name)]
        else:
            lane = self.lane(Role(name, None, [part for part in role.parts if part not in parts]))
            parts = [*self._type_test(role), *parts]
        variable = self.coder.variables.get(name, -1)
        return self.add_checks(parts, Scope(name, unsure), variable=variable, lane=lane, **fields)

    def add_checks(self, parts: list[s.Expression], scope: Scope, **fields: int) -> int:
        tests = sorted((self._test(part, scope) for part in parts), key=self._urgency)
        span = {"tests_from": len(self.tests), "tests_to": len(self.tests) + len(tests)}
        self.tests += tests
        self.steps.append(fields | span | {"number": len(self.steps)})
        return len(self.steps) - 1

    def _urgency(self, test: tuple[int, ...]) -> tuple[int, int]:
        """Cheap tests come first. But only the first can have a guide, and an equality on a column
        of many values gains most by one."""
        form, column, accepts, *_ = test
        if self.equalities_first and form != p.GENERAL and accepts == p.ACCEPTS["="]:
            slot, columns = self.coder.slots[column], self.coder.types.events.columns.values()
            return min(each.least - each.most for each in columns if each.slot == slot), form
        return 1, form

    def lane(self, role: Role, implied: Sequence[Range] = ()) -> int:
        """The lane of the events that pass a role's type and its one-event conditions."""
        types, events = self.coder.types, self.coder.types.events
        ranges, residuals, compared = list(implied), [], set()
        for part in role.parts:
            if key := self.settled_key(part, role.variable):
                compared.add(types.column(key).slot)
            elif kept := as_range(part, role.variable, self.coder):
                ranges.append(kept)
            elif reads_only(part, role.variable):
                if id(part) not in self._residuals:
                    self._residuals[id(part)] = self.coder.compile(part, Scope(role.variable))
                residuals.append(self._residuals[id(part)])
        nullable = {column.slot for column in events.columns.values() if column.nullable}
        for slot in nullable & (compared | {kept.slot for kept in ranges}):
            ranges.append(Range(p.REMOVE_RANGE, slot, events.null, events.null))
        filters = tuple(sorted({*self._type_ranges(role), *ranges}))
        return self.lanes.setdefault((filters, tuple(residuals)), len(self.lanes))

    def every_row(self) -> int:
        return self.lane(Role("", None))

    def step_array(self) -> np.ndarray:
        names = p.STEP.names or ()
        return np.array([tuple(step.get(name, 0) for name in names) for step in self.steps], p.STEP)

    def settled_key(self, part: s.Expression, variable: str) -> s.Name | None:
        """Within a group, an equality on its key only asks that the key is not null."""
        equality = equated(part)
        if equality and equality[0] in self.keys and variable in equality[1]:
            return equality[0]
        return None

    def _type_ranges(self, role: Role) -> list[Range]:
        if role.types is None:
            return [_EVERYTHING]
        events = self.coder.types.events
        slot = events.columns["type"].slot
        ranks = (events.string_rank(name) for name in role.types)
        return [Range(p.ADD_RANGE, slot, rank, rank) for rank, present in ranks if present]

    def _type_test(self, role: Role) -> list[s.Expression]:
        if role.types is None:
            return []
        at = Span(Text(""), 0, 0)
        own = s.Attribute(at, role.variable, s.Name(at, "type"))
        return [s.Operation(at, "in", (own, *(s.Literal(at, name) for name in role.types)))]

    def _test(self, part: s.Expression, scope: Scope) -> tuple[int, ...]:
        coder, name = self.coder, scope.tried or ""
        if not coder.quantified(part, scope):
            if relation := as_relation(part, name, coder.types):
                own, accepts, other, offset = relation
                bound = coder.variables[other.variable], coder.column(other.name)
                return p.RELATIVE, coder.column(own.name), accepts, *bound, 0, offset
            comparison = as_comparison(part, name)
            if comparison and is_hoistable(comparison, coder.types):
                column, entry = (
                    coder.column(comparison.own.name),
                    coder.compile(comparison.other, scope),
                )
                return p.COMPUTED, column, comparison.accepts, 0, 0, entry, 0
        return p.GENERAL, 0, 0, 0, 0, coder.compile(part, scope), 0
