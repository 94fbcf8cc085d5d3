"""The `Plan`: a query as flat arrays, which the same compiled kernels run for every query."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import Ints, Kind
from cepsim.query.outline import Outline


def record(**fields: type) -> np.dtype:
    """A struct whose fields read as attributes, in Numba and in plain Python alike."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


# Columns that every row starts with. CLOCK is what window sizes are measured in.
CLOCK, POSITION = 0, 1

# Policies. END marks the step after an alternative's last.
EACH, FIRST, NEXT, LAST, END = range(5)
POLICIES = {"each": EACH, "first": FIRST, "next": NEXT, "last": LAST}

# Aggregate functions.
COUNT, SUM, AVG, MIN, MAX, FIRST_VALUE, LAST_VALUE = range(7)
FUNCTIONS = {"count": COUNT, "sum": SUM, "avg": AVG, "min": MIN, "max": MAX}
FUNCTIONS |= {"first": FIRST_VALUE, "last": LAST_VALUE}

# A comparison is the set of outcomes that it accepts: less (1), equal (2), greater (4).
ACCEPTS = {"<": 1, "=": 2, "<=": 3, ">": 4, "!=": 5, ">=": 6}

UNBOUNDED = 2**31 - 1

# One role of a query. A SET's members are adjacent, and so are a sequence's stages.
STEP = record(
    number=np.int32,  # its own index
    variable=np.int32,
    lane=np.int32,  # the rows that pass its type and its column filters
    tests_from=np.int32,
    tests_to=np.int32,
    policy=np.int32,
    least=np.int32,
    most=np.int32,
    members=np.int32,
    negations_from=np.int32,  # steps; a pattern checks them on entering this one
    negations_to=np.int32,
    # A pattern's negation: the first variable after its gap, or -1 if the gap ends at this step.
    # A rule's range: `span` back from this variable's event, or between it and `other`'s.
    reference=np.int32,
    other=np.int32,
    span=np.int64,
    function=np.int32,  # a rule's aggregate
    reads_to=np.int32,  # the last step that it depends on
    column=np.int32,
    is_float=np.int32,
)

# How a test finds what to compare the tried event's column with.
RELATIVE = 0  # a column of a bound event, plus an offset
COMPUTED = 1  # an expression that does not read the tried event
GENERAL = 2  # no comparison: the expression is the whole condition
TEST = record(
    form=np.int32,
    column=np.int32,
    accepts=np.int32,
    variable=np.int32,
    other_column=np.int32,
    entry=np.int32,
    offset=np.int64,
)

# The evaluator's operations. Each leaves its result in register `target`; operands are there and
# in the next register. ONE_OF is followed by its `mode` options, as CONSTANTs in rising order.
(
    RETURN, CONSTANT, COPY, LOAD_TRIED, LOAD_BOUND, LOAD_CURRENT, AGGREGATE,
    SKIP_UNBOUND, FOR_EACH, NEXT_EACH, TO_FLOAT, INT_ARITHMETIC, FLOAT_ARITHMETIC, ABS,
    COMPARE, COMPARE_INT_FLOAT, COMPARE_FLOAT_INT, AND, OR, NOT, IS_NULL, CORR, ONE_OF,
) = range(23)  # fmt: skip
ADD, SUBTRACT, MULTIPLY, DIVIDE, MODULO = range(5)
ARITHMETIC = {"+": ADD, "-": SUBTRACT, "*": MULTIPLY, "/": DIVIDE, "%": MODULO}
INSTRUCTION = record(
    operation=np.int32,
    target=np.int32,
    variable=np.int32,
    column=np.int32,
    mode=np.int32,  # which arithmetic, comparison or aggregate; or a register; or a jump
    is_float=np.int32,
    constant=np.int64,  # for AGGREGATE, one more than the register of its running total, or 0
)
RUNNING_REGISTERS = 3  # hold one running total

# A lane starts empty. Its filters add, keep or remove the events with `low <= cell <= high`.
ADD_RANGE, KEEP_RANGE, REMOVE_RANGE = range(3)
FILTER = record(lane=np.int32, action=np.int32, slot=np.int32, low=np.int64, high=np.int64)

# Kinds of window, and of clock.
ANCHORED, OPENED, HOPPING, LOOKING_BACK = range(4)
TICKS, POSITIONS, PER_KEY = range(3)


class Program(NamedTuple):
    """What matching needs."""

    steps: np.ndarray  # STEP
    tests: np.ndarray  # TEST
    code: np.ndarray  # INSTRUCTION
    entries: Ints  # a pattern: each alternative's first step. A rule: see `RULE_*`
    outputs: Ints  # where each value's code starts
    consumes: np.ndarray  # bool, by variable; the last variable is the window's opener
    window_kind: int
    unbinds: bool  # whether conditions ask if a variable is bound: with a SET or a repeat


# A rule's `entries`: its positive steps come first, then a step that holds its filters, then the
# aggregates that the filters read, then those that only the outputs read.
RULE_FILTERS, RULE_OUTPUT_AGGREGATES, RULE_NEGATIONS = range(3)


class Layout(NamedTuple):
    """How events become the rows that a program reads."""

    filters: np.ndarray  # FILTER
    residuals: Ints  # [lane, code entry] of one-event conditions that are not ranges
    lane_count: int
    slots: Ints  # the table's column for each of a row's columns
    keys: Ints  # [slot, least, most] of the columns that rows are grouped by
    common: np.ndarray  # FILTER that every row passes, such as a PARTITION BY key not being null
    clock: int
    required: Ints  # lanes without an event in each of which a group may be left out


class Windowing(NamedTuple):
    kind: int
    span: int  # a window holds clocks up to this far from its origin
    hop: int
    openers: Ints  # lanes
    until: int  # a step, or -1
    until_reads: int  # the variable by which that step knows the opener


class Value(NamedTuple):
    name: str
    kind: Kind
    text: str | None  # a constant string, which the table's strings may lack


@dataclass(frozen=True, eq=False)
class Plan:
    outline: Outline
    program: Program
    layout: Layout
    windowing: Windowing
    values: list[Value]
    registers: int

    @property
    def name(self) -> str:
        return self.outline.query.name

    @property
    def consumes(self) -> bool:
        return bool(self.outline.consumed)
