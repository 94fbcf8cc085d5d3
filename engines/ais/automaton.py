"""The NFA of a query: a state for each step, all of them always active.

Steps are numbered as in the pattern, and the negated ones follow the positive ones.
"""

from typing import NamedTuple

import numpy as np

from cepsim.engines.conditions import variables_read
from cepsim.events.kinds import Ints
from cepsim.query import plan as p

# A condition, by its index in the plan, and the step whose event it was compiled to try.
CHECK = p.record(test=np.int64, owner=np.int64)
# A negated step, by its index in the plan, and the positive step that ends its gap.
NEGATION = p.record(step=np.int64, before=np.int64)

NEVER_HELD = -1


class Optimisations(NamedTuple):
    ais_clock: bool
    stack_partition: bool
    lazy_purge: bool


class Automaton(NamedTuple):
    length: int  # positive steps
    lanes: Ints  # by step
    negations: np.ndarray  # NEGATION
    checks: np.ndarray  # CHECK
    # Where the checks start that binding a step completes: `[step]` going back, and
    # `[length + step]` going forward.
    checks_from: Ints
    span: int  # W
    slack: int  # K
    # The last `ts` that a negating event can have is this step's, plus `hold_offset`.
    hold_step: int
    hold_offset: int
    optimisations: Optimisations


def automaton_of(plan: p.Plan, slack: int | None, optimisations: Optimisations) -> Automaton:
    """With no slack the stream is known to be in order."""
    first, length, span = (
        int(plan.program.entries[0]),
        len(plan.outline.variables),
        plan.windowing.span,
    )
    steps = plan.program.steps[first : first + length + 1]  # the last one is the END step
    negations = [
        (index, at if (gap_end := plan.program.steps[index].reference) < 0 else gap_end)
        for at, step in enumerate(steps)
        for index in range(step.negations_from, step.negations_to)
    ]
    lanes = [*steps["lane"][:-1], *(plan.program.steps[index].lane for index, _ in negations)]
    last_gap = max((int(before) for _, before in negations), default=NEVER_HELD)
    hold = (0, span) if last_gap == length else (NEVER_HELD if slack is None else last_gap, 0)
    return Automaton(
        length, np.array(lanes, np.int64), np.array(negations, NEGATION),
        *_checks(plan.program, steps[:-1]), span, slack or 0, *hold, optimisations,
    )  # fmt: skip


def _checks(program: p.Program, steps: np.ndarray) -> tuple[np.ndarray, Ints]:
    """Going back, a condition is tested at the earliest step that it reads; forward, at its own."""
    backward: list[list[tuple[int, int]]] = [[] for _ in steps]
    forward: list[list[tuple[int, int]]] = [[] for _ in steps]
    for owner, step in enumerate(steps):
        for test in range(step.tests_from, step.tests_to):
            read = variables_read(program, program.tests[test])
            backward[min([owner, *read])].append((test, owner))
            forward[owner].append((test, owner))
    lists = backward + forward
    checks = np.array([check for each in lists for check in each], CHECK)
    return checks, np.cumsum([0, *map(len, lists)])
