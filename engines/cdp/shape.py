"""A query as columns: which there are, how far back each reaches, and how steps search them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cepsim.engines.cdp.patterns import as_rule, ends_in_negation
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.events.table import EventTable
from cepsim.query import plan as p
from cepsim.query.compile import Shortcuts, compile_plan
from cepsim.query.outline import PatternOutline

# Equalities stay tests, so the key index only narrows a search and a hash collision is harmless.
SHORTCUTS = Shortcuts(column_filters=True, key_groups=False)

# A step's range. WITHIN: before `reference`, and at most `span` before `other`.
# BETWEEN: between the two. TRAILING: after `reference`, and at most `span` after `other`.
WITHIN, BETWEEN, TRAILING = range(3)
LINK = p.record(
    column=np.int32,
    kind=np.int32,
    reference=np.int32,
    other=np.int32,
    keys_from=np.int32,
    keys_to=np.int32,
    span=np.int64,
)

TERMINATORS = 0  # the column


class Equality(NamedTuple):
    """An attribute of a step's event equals one of an earlier step's."""

    own: int
    step: int
    other: int


class Batch(NamedTuple):
    """The terminators at positions `start` up to `stop`, once `arrived` events have come."""

    start: int
    stop: int
    arrived: int


def equalities(program: p.Program, index: int) -> dict[int, Equality]:
    """A step's, by their tests."""
    step = program.steps[index]
    return {
        at: Equality(int(test.column), int(test.variable), int(test.other_column))
        for at, test in enumerate(program.tests[step.tests_from : step.tests_to], step.tests_from)
        if test.form == p.RELATIVE and test.accepts == p.ACCEPTS["="] and test.offset == 0
    }


class Shape:
    def __init__(self, query: p.Plan, events: EventTable, key_index: bool) -> None:
        self.query, self.plan, self.events = query, query, events
        self.is_pattern = isinstance(query.outline, PatternOutline)
        if isinstance(query.outline, PatternOutline):
            plan = compile_plan(as_rule(query.outline), events, SHORTCUTS)
            self.plan = replace(plan, layout=plan.layout._replace(clock=query.layout.clock))
            code, declared = self.plan.program.code, query.program.code
            corr_cost = declared["constant"][declared["operation"] == p.CORR].max(initial=0)
            code["constant"][code["operation"] == p.CORR] = corr_cost
        self.steps = int(self.plan.program.entries[p.RULE_FILTERS])
        self.aggregates = int(self.plan.program.entries[p.RULE_NEGATIONS]) - self.steps - 1
        self.width = len(self.plan.layout.slots) + 1  # the last cell is the consumed flag
        self.found_width = self.steps + 2 * len(query.values)
        self._waits = ends_in_negation(query.outline)
        self._link(key_index)

    def _link(self, key_index: bool) -> None:
        program, behind = self.plan.program, [0] * self.steps
        columns: dict[tuple[int, tuple[int, ...]], list[int]] = {(program.steps[0].lane, ()): [0]}
        self.reaches = [0]
        self.links = np.zeros(len(program.steps), LINK)
        keys: list[Equality] = []
        for index in range(1, len(program.steps)):
            if index == self.steps:  # the filters
                continue
            kind, reference, other, span = self._range(index)
            reach = {WITHIN: behind[other] + span, BETWEEN: max(behind[reference], behind[other])}
            if index < self.steps:
                behind[index] = reach[kind]
            by_own = {each.own: each for each in equalities(program, index).values() if key_index}
            own = sorted(by_own.values())
            name = program.steps[index].lane, tuple(each.own for each in own)
            if name not in columns:
                columns[name] = []
                self.reaches.append(0)
            columns[name].append(index)
            column = list(columns).index(name)
            self.reaches[column] = max(self.reaches[column], reach.get(kind, 0))
            self.links[index] = column, kind, reference, other, len(keys), len(keys + own), span
            keys += own
        self.keys: Ints = np.array(keys, np.int64).reshape(-1, 3)
        self.lanes = [int(lane) for lane, _ in columns]
        # For each column with a key index, one of the steps that search it.
        self.indexed = {
            column: steps[0] for column, ((_, own), steps) in enumerate(columns.items()) if own
        }

    def _range(self, index: int) -> tuple[int, int, int, int]:
        step, window = self.plan.program.steps[index], int(self.query.windowing.span)
        if step.other >= 0:
            return BETWEEN, step.reference, step.other, 0
        if not self.is_pattern:
            return WITHIN, step.reference, step.reference, int(step.span)
        if index < self.steps:
            return WITHIN, index - 1, 0, window
        return TRAILING, 0, self.steps - 1, window

    def clock(self, position: int) -> int:
        is_counted = self.plan.layout.clock == p.POSITIONS
        return position if is_counted else int(self.events.ticks[position])

    def earliest(self, position: int, reach: int) -> int:
        """The first position at most `reach` behind the event at `position`."""
        clock = max(self.clock(position) - reach, INT_MIN)
        is_counted = self.plan.layout.clock == p.POSITIONS
        return max(clock, 0) if is_counted else int(self.events.ticks.searchsorted(clock))

    def oldest_needed(self, position: int) -> list[int]:
        """For each column, the first position that a terminator from `position` on can use."""
        return [self.earliest(position, reach) for reach in self.reaches]

    def ready(self, arrived: int, has_ended: bool) -> int:
        """Terminators before this position have all the events that they need."""
        if has_ended or not self._waits:
            return arrived
        return self.earliest(arrived - 1, self.query.windowing.span)

    def shared_key(self) -> int | None:
        """An attribute on which every step's event agrees with its terminator."""
        tied = [equalities(self.plan.program, step).values() for step in range(1, self.steps)]
        common = set(range(self.width - 1))
        for step in tied:
            common &= {each.own for each in step if each.own == each.other}
        return max(common, default=None)
