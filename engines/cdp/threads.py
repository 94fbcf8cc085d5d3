"""What each GPU thread does. Both devices run this same code.

A thread works on private data until it needs an atomic. It then returns a request, the device
carries that out, and the thread resumes with the reply. So a device can put any other thread's
steps between two of its own.
"""

from typing import NamedTuple

from cepsim.engines.cdp.search import (
    Rule,
    Span,
    consume,
    entry_of,
    folded,
    is_negated,
    locate,
    next_qualifying,
    number_in,
    passes_filters,
    row_of,
    write_match,
)
from cepsim.events.kinds import INT_MAX, Ints
from cepsim.kernels.evaluate import evaluate
from cepsim.kernels.jit import inlined, int64
from cepsim.kernels.numbers import KNOWN, fold
from cepsim.kernels.rule import aggregate_value
from cepsim.kernels.state import PARTIALS, Partial
from cepsim.query.plan import LAST, RULE_FILTERS

# The kernels. Each has `width` threads for each of its items.
SIFT, HASH, LOCATE, SELECT_EACH, SELECT_ONE, KEEP, EMIT, CONSUME, REDUCE = range(9)

# Requests. INCREMENT is on `counter[0]`, and the others are on the sequence's cell of `chosen`.
END, INCREMENT, MAXIMUM, MINIMUM = range(4)
STARTING = -1  # the reply with which a thread begins

BLOCK = 256  # threads

Request = tuple[int, int, int]  # which, the rank that the thread is at, the operand


class Launch(NamedTuple):
    rule: Rule
    step: int
    items: int
    width: int
    limit: int  # SELECT_EACH gives up past this many sequences. HASH: the first event's number
    sequences: Ints  # [sequence, (each step's row, each aggregate's cell and state)]
    spans: Ints  # [sequence, Span]
    chosen: Ints
    out: Ints
    counter: Ints


@inlined
def _take_up(launch: Launch, partial: Partial, sequence: int) -> None:
    steps = launch.rule.program.entries[RULE_FILTERS]
    for step in range(min(launch.step + 1, steps)):
        partial.bound[step] = launch.sequences[sequence, step]


@inlined
def _take_up_aggregates(launch: Launch, partial: Partial, sequence: int) -> None:
    steps = launch.rule.program.entries[RULE_FILTERS]
    for cell in range(launch.sequences.shape[1] - steps):
        partial.registers[cell >> 1, cell & 1] = launch.sequences[sequence, steps + cell]


@inlined
def _span(launch: Launch, sequence: int) -> Span:
    spans = launch.spans
    return Span(spans[sequence, 0], spans[sequence, 1], spans[sequence, 2], spans[sequence, 3])


@inlined
def _copy_out(launch: Launch, partial: Partial, sequence: int, slot: int, number: int) -> None:
    """With the step's event of that number, if there is one. An overflow writes nothing."""
    partial.counts[PARTIALS] += 1
    if slot < len(launch.out):
        for cell in range(launch.sequences.shape[1]):
            launch.out[slot, cell] = launch.sequences[sequence, cell]
        if number >= 0:
            column = int64(launch.rule.links[launch.step].column)
            launch.out[slot, launch.step] = row_of(launch.rule, column, number)


@inlined
def single_selection(policy: int) -> int:
    return MAXIMUM if policy == LAST else MINIMUM


@inlined
def _select(
    is_each: bool, launch: Launch, partial: Partial, sequence: int, rank: int, reply: int
) -> Request:
    """Figure 6: one event against one partial sequence. Past the last thread, it wraps around."""
    rule, span = launch.rule, _span(launch, sequence)
    if reply != STARTING:
        if is_each:
            _copy_out(launch, partial, sequence, reply, number_in(rule, span, rank))
        rank = span.size if reply >= launch.limit else rank + launch.width
    if rank >= span.size:
        return END, 0, 0
    _take_up(launch, partial, sequence)
    rank = next_qualifying(rule, partial, launch.step, span, rank, launch.width)
    if rank < 0:
        return END, 0, 0
    request = INCREMENT if is_each else single_selection(rule.program.steps[launch.step].policy)
    return request, rank, number_in(rule, span, rank)


@inlined
def _keep(launch: Launch, partial: Partial, sequence: int, reply: int) -> Request:
    """Drop the sequences that a terminator's negation, a single selection or the filters fail."""
    is_selection = 0 < launch.step < launch.rule.program.entries[RULE_FILTERS]
    number = launch.chosen[sequence] if is_selection else -1
    if reply != STARTING:
        _copy_out(launch, partial, sequence, reply, number)
        return END, 0, 0
    _take_up(launch, partial, sequence)
    if is_selection:
        is_kept = 0 <= number < INT_MAX
    elif launch.step == 0:
        is_kept = not is_negated(launch.rule, partial, launch.step)
    else:
        _take_up_aggregates(launch, partial, sequence)
        is_kept = passes_filters(launch.rule, partial)
    return INCREMENT if is_kept else END, 0, 0


@inlined
def resume(
    kernel: int, launch: Launch, partial: Partial, item: int, rank: int, reply: int
) -> Request:
    """Run a thread up to its next atomic. It starts with its place among its item's threads."""
    rule = launch.rule
    if SELECT_EACH <= kernel <= SELECT_ONE:
        return _select(kernel == SELECT_EACH, launch, partial, item, rank, reply)
    if kernel == KEEP:
        return _keep(launch, partial, item, reply)
    if kernel == LOCATE:
        _take_up(launch, partial, item)
        span = launch.spans[item]
        span[0], span[1], span[2], span[3] = locate(rule, partial, launch.step)
    elif kernel == HASH:
        launch.chosen[item] = entry_of(rule, launch.step, launch.limit + item)
    elif kernel == EMIT:
        _take_up(launch, partial, item)
        _take_up_aggregates(launch, partial, item)
        write_match(rule, partial, launch.out[item])
    elif kernel == CONSUME:
        consume(rule, partial, launch.out[item])
    else:  # `step` is where the code of a one-event condition starts
        outcome, state = evaluate(rule.program.code, launch.step, rule.rows, partial, item)
        launch.chosen[item] = state == KNOWN and outcome != 0
    return END, 0, 0


# ---- Figure 7. Barriers stand between these three, and `shared` has a row for each thread.


@inlined
def reduce_share(launch: Launch, partial: Partial, sequence: int, rank: int, own: Ints) -> None:
    _take_up(launch, partial, sequence)
    span = _span(launch, sequence)
    own[0], own[1], own[2] = folded(launch.rule, partial, launch.step, span, rank, launch.width)


@inlined
def reduce_pair(launch: Launch, own: Ints, other: Ints) -> None:
    step = launch.rule.program.steps[launch.step]
    if other[0]:
        _, high, low = fold(step.function, step.is_float, (own[0], own[1], own[2]), other[2])
        own[0], own[1], own[2] = own[0] + other[0], high + other[1], low


@inlined
def reduce_store(launch: Launch, sequence: int, own: Ints) -> None:
    program = launch.rule.program
    cell, state = aggregate_value(program.steps[launch.step], (own[0], own[1], own[2]))
    at = 2 * (launch.step - 1) - program.entries[RULE_FILTERS]
    launch.sequences[sequence, at], launch.sequences[sequence, at + 1] = cell, state
