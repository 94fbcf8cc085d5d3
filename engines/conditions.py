"""What engines need to know of a plan's conditions."""

from typing import NamedTuple

import numpy as np

from cepsim.query import plan as p


class AwaitedValue(NamedTuple):
    """A step at which partial matches wait for an equal value, as in `b2.plate = b1.plate`."""

    step: int = -1  # if the query has none
    lane: int = 0
    column: int = 0  # the event's side of the equality
    depth: int = 0  # the other side: which binding, its column, and what is added to that
    other_column: int = 0
    offset: int = 0


def awaited_value(program: p.Program) -> tuple[AwaitedValue, int]:
    """The last such step, since partial matches multiply with depth, and their length there."""
    found, length = AwaitedValue(), 0
    for entry in program.entries.tolist() if program.window_kind != p.LOOKING_BACK else ():
        bound: list[int] = []
        while (step := program.steps[entry + len(bound)]).most == 1:
            if waits_for_its_lane(step) and step.tests_from < step.tests_to:
                test = program.tests[step.tests_from].tolist()
                form, column, accepts, variable, other, _, offset = test
                if form == p.RELATIVE and accepts == p.ACCEPTS["="] and variable in bound:
                    depth, length = bound.index(variable), len(bound)
                    found = AwaitedValue(
                        entry + length, int(step.lane), column, depth, other, offset
                    )
            bound.append(step.variable)
    return found, length


def waits_for_its_lane(step: np.record) -> bool:
    """Whether a partial match at a step stays as it is for every event outside the step's lane."""
    return step.most == 1 and step.policy != p.NEXT and step.negations_to == 0


def variables_read(program: p.Program, test: np.record) -> list[int]:
    """Those whose bound events a test compares its own with."""
    if test.form == p.RELATIVE:
        return [test.variable]
    code = program.code[test.entry :]
    code = code[: np.argmax(code["operation"] == p.RETURN)]
    return code["variable"][code["operation"] == p.LOAD_BOUND].tolist()
