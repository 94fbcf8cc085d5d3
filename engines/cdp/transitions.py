"""The automaton model of a rule that does not branch: what each transition checks.

A rule lists its steps from the terminator back, so an automaton enters the last step's state
first, and accepts on entering step 0's.
"""

from typing import NamedTuple

import numpy as np

from cepsim.engines.cdp.shape import Shape, equalities
from cepsim.engines.conditions import variables_read
from cepsim.events.kinds import Ints
from cepsim.query import plan as p

# `stops_early`: only the latest event that fits can be selected, so the search ends with it.
TRANSITION = p.record(
    joins_from=np.int32, joins_to=np.int32, tests_from=np.int32, tests_to=np.int32,
    stops_early=np.int32,
)  # fmt: skip

Cell = tuple[int, int]  # a step, and an attribute of its event


class Model(NamedTuple):
    transitions: np.ndarray  # TRANSITION, by the step whose state it enters
    joins: Ints  # [join, (the new event's attribute, a step, that step's attribute)]
    tests: Ints  # [test, (its place in the program, its step)]
    reach: int  # from an automaton's first event to its last


def model_of(shape: Shape) -> Model:
    program, steps = shape.plan.program, range(shape.steps)
    classes, decided = _equal_cells(shape), _tests_by_state(shape)
    transitions, joins, tests = [], list[tuple[int, int, int]](), list[tuple[int, int]]()
    for step in steps:
        own = [join for cells in classes for join in _joins(cells, step)]
        stops_early = step + 1 < shape.steps and _is_settled(shape, classes, decided, step + 1)
        ends = len(joins), len(joins) + len(own), len(tests), len(tests) + len(decided[step])
        transitions.append((*ends, stops_early and not program.consumes.any()))
        joins += own
        tests += decided[step]
    return Model(
        np.array(transitions, TRANSITION),
        np.array(joins, np.int64).reshape(-1, 3),
        np.array(tests, np.int64).reshape(-1, 2),
        int(shape.query.windowing.span),
    )


def _equal_cells(shape: Shape) -> list[set[Cell]]:
    """The parameters: attributes that are equal in every match, directly or through others."""
    classes: list[set[Cell]] = []
    for step in range(shape.steps):
        for each in equalities(shape.plan.program, step).values():
            pair = {(step, each.own), (each.step, each.other)}
            merged = pair.union(*(cells for cells in classes if cells & pair))
            classes = [cells for cells in classes if not cells & pair] + [merged]
    return classes


def _joins(cells: set[Cell], step: int) -> list[tuple[int, int, int]]:
    """Tie a step's event to the nearest one in the automaton that has the same parameter."""
    nearest = min((other for other, _ in cells if other > step), default=-1)
    theirs = sorted(cell for cell in cells if cell[0] == nearest)
    return [(own, *cell) for mine, own in sorted(cells) if mine == step for cell in theirs]


def _tests_by_state(shape: Shape) -> list[list[tuple[int, int]]]:
    """Each test that joins do not cover goes to the first state that has all that it reads."""
    program = shape.plan.program
    decided: list[list[tuple[int, int]]] = [[] for _ in range(shape.steps)]
    for step, fields in enumerate(program.steps[: shape.steps]):
        joined = equalities(program, step)
        for at in range(fields.tests_from, fields.tests_to):
            if at not in joined:
                decided[min([step, *variables_read(program, program.tests[at])])].append((at, step))
    return decided


def _is_settled(
    shape: Shape, classes: list[set[Cell]], decided: list[list[tuple[int, int]]], step: int
) -> bool:
    """Whether a `last` step's event is known to qualify when the following event comes."""
    fields = shape.plan.program.steps[step]
    own = {(step, each.own) for each in equalities(shape.plan.program, step).values()}
    return (
        fields.policy == p.LAST
        and fields.negations_from == fields.negations_to
        and not any(owner == step for tests in decided[: step - 1] for _, owner in tests)
        and all(any(other == step - 1 for other, _ in cells) for cells in classes if cells & own)
    )
