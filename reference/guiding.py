"""Choose and build the guides of a slice's rows. `kernels.guides` reads them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import numpy as np

from cepsim.events.kinds import INT_MIN, Ints
from cepsim.kernels import guides as g
from cepsim.kernels.bits import member_count
from cepsim.kernels.state import Rows
from cepsim.query import plan as p

_LONG_WINDOW = 64  # rows
_SAMPLED_WINDOWS = 256
_SPARSE_LANE = 256  # rows to a member
_PAIR_STEPS = 3  # with its END; so short a pattern gains nothing by `useful_stop` either
_MOST_WORDS_A_ROW = 16  # the steps that would pass this are scanned

_FOR_COMPARISON = {
    p.ACCEPTS["="]: g.EQUAL,
    **dict.fromkeys((p.ACCEPTS[">"], p.ACCEPTS[">="]), g.GREATEST),
    **dict.fromkeys((p.ACCEPTS["<"], p.ACCEPTS["<="]), g.LEAST),
}
_FOR_AGGREGATE = {p.COUNT: g.MEMBERS, p.MIN: g.LEAST, p.MAX: g.GREATEST}


class _Need(NamedTuple):
    kind: int
    lane: int
    column: int = p.POSITION


def searching_steps(plan: p.Plan) -> Iterator[int]:
    """All but those that take the row at which the window opens, and UNTIL."""
    program, others = plan.program, {plan.windowing.until}
    if program.window_kind == p.LOOKING_BACK:
        others.add(0)
    elif program.window_kind == p.ANCHORED:
        others.update(entry for entry in program.entries if program.steps[entry].most == 1)
    yield from (number for number in range(len(program.steps)) if number not in others)


def with_guides(
    plan: p.Plan, rows: Rows, windows: np.ndarray, steps: Iterable[int], always: bool
) -> Rows:
    """The rows, with guides for these steps if scanning the windows would take longer.

    `always` is for tests: it builds them all, and has them asked at once.
    """
    if not (always or _are_long(windows, len(rows.cells))):
        return rows
    guides, parts = np.zeros(len(plan.program.steps), g.GUIDE), [np.empty(0, np.int64)]
    built: dict[_Need, tuple[int, ...]] = {}
    used = 0
    for number in steps:
        need, strict = _need(plan.program, number, rows, always)
        if need and need not in built and (always or used < _MOST_WORDS_A_ROW * len(rows.cells)):
            arrays, shape = _build(need, rows)
            *places, used = np.cumsum([used, *map(len, arrays)]).tolist()
            built[need] = need.kind, *places, *shape
            parts += arrays
        if need in built:
            guides[number] = *built[need], strict
    if not built and len(guides) <= _PAIR_STEPS:
        return rows
    whole = g.Guides(guides, np.concatenate(parts), always)
    return cast(Rows, g.GuidedRows(*rows, whole))


def _are_long(windows: np.ndarray, rows: int) -> bool:
    if rows <= _LONG_WINDOW:
        return False
    stride = len(windows) // _SAMPLED_WINDOWS + 1
    lengths = windows["stop"][::stride] - windows["first"][::stride]
    return stride * int(lengths[lengths > _LONG_WINDOW].sum()) >= rows


def _need(program: p.Program, number: int, rows: Rows, always: bool) -> tuple[_Need | None, bool]:
    """The guide that would serve a step, and whether its comparison is strict."""
    step = program.steps[number]
    if step.policy in (p.END, p.NEXT):
        return None, False
    if step.tests_from < step.tests_to:
        lead = program.tests[step.tests_from]
        if lead.form != p.GENERAL and (kind := _FOR_COMPARISON.get(lead.accepts)):
            return _Need(kind, step.lane, lead.column), not lead.accepts & p.ACCEPTS["="]
    elif program.window_kind == p.LOOKING_BACK and (
        program.entries[p.RULE_FILTERS] < number < program.entries[p.RULE_NEGATIONS]
    ):
        kind = _FOR_AGGREGATE.get(step.function, g.FLOATS if step.is_float else g.WHOLE_SUMS)
        return _Need(kind, step.lane, step.column), False
    is_sparse = _SPARSE_LANE * member_count(rows.lanes[step.lane]) < len(rows.cells)
    return _Need(g.MEMBERS, step.lane) if always or is_sparse else None, False


def _build(need: _Need, rows: Rows) -> tuple[list[Ints], tuple[int, int, int]]:
    """The guide's starts, members and values; and its count, leaves and shift."""
    lane = np.unpackbits(rows.lanes[need.lane].view(np.uint8), bitorder="little")
    members = np.flatnonzero(lane.view(bool))
    cells = rows.cells[:, need.column][members]
    if need.kind != g.MEMBERS and not (known := cells != rows.null).all():
        members, cells = members[known], cells[known]
    bits = max(len(members) - 1, 1).bit_length()
    if need.kind == g.EQUAL:
        buckets, bucket_count = g.bucket_of(cells, 64 - bits), 1 << bits
        members = np.sort(buckets << 32 | members) & 2**32 - 1
    else:
        buckets, bucket_count = members >> g.ROW_SHIFT, (len(rows.cells) >> g.ROW_SHIFT) + 1
    starts = _running(np.bincount(buckets, minlength=bucket_count))
    values = _values(need.kind, cells, 1 << bits)
    return [starts, members, values], (len(members), 1 << bits, 64 - bits)


def _values(kind: int, cells: Ints, leaves: int) -> Ints:
    if kind == g.WHOLE_SUMS:
        return np.concatenate([_running(cells >> 32), _running(cells & 2**32 - 1)])
    if kind not in (g.GREATEST, g.LEAST):
        return cells if kind == g.FLOATS else cells[:0]
    tree = np.full(2 * leaves, INT_MIN)
    tree[leaves : leaves + len(cells)] = cells if kind == g.GREATEST else ~cells
    while leaves > 1:
        level, leaves = tree[leaves : 2 * leaves], leaves // 2
        np.maximum(level[::2], level[1::2], out=tree[leaves : 2 * leaves])
    return tree


def _running(counts: Ints) -> Ints:
    sums = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=sums[1:])
    return sums
