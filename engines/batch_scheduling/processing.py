"""An operator instance's compiled loop: each event is processed in each of its windows in turn."""

from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling.holdings import (
    ARENA_END,
    EVERY_LANE,
    LANE_BITS,
    NODES_END,
    OLDEST_ROW,
    ROWS_END,
    Holdings,
    close_window,
    next_open,
    open_window,
    purge_oldest,
    retain,
    store,
    wake,
)
from cepsim.engines.batch_scheduling.messages import EVENT, KIND_BITS, KIND_MASK, OPEN
from cepsim.engines.stream import Stream
from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.bits import add, has
from cepsim.kernels.jit import hot_kernel, inlined, int64
from cepsim.kernels.rule import History, detect
from cepsim.kernels.settle import settle
from cepsim.kernels.state import (
    CANDIDATES,
    CONDITIONS,
    DONE,
    HALTED,
    MATCH_COUNT,
    PARKED,
    VISITS,
    WORK_KINDS,
    Found,
    Rows,
    Scratch,
)
from cepsim.kernels.window import RECORD_BINDINGS, Stretch, advance
from cepsim.query.plan import CLOCK, Program, record

NEEDS_ARENA, NEEDS_NODES = -1, -2

# In `Meter.work`, after the kernels' own kinds: windows resumed, and the words that they parked.
RESUMED, CARRIED, METERED = range(WORK_KINDS, WORK_KINDS + 3)

# What one item took. Times are in nanoseconds.
TAKEN = record(
    arrival=np.float64,
    row=np.int64,  # the event that it stands for, or -1
    overlap=np.int64,  # the windows that this was processed in
    positions=np.int64,  # the sum of its positions in them
    reported=np.int64,  # matches and closings
    lot=np.int64,  # decides which of the windows is sampled
    sample=np.float64,  # its cost in that one
    cost=np.float64,
    queuing=np.float64,  # `timing.serve` fills in these
    processing=np.float64,
    start=np.float64,
)
# When a match was found: in which item, and at what cost into it.
FOUND_AT = record(item=np.int64, cost=np.float64)


class Meter(NamedTuple):
    """The work of one batch of items."""

    prices_ns: Floats  # of the kernels' kinds of work
    declared_ns: Floats  # [type, (event, position)]
    work: Ints
    taken: np.ndarray  # TAKEN, by item
    found_at: np.ndarray  # FOUND_AT, by match
    alone_ns: Floats  # one value: the highest latency yet, had each window an instance of its own


@inlined
def _start_counting(scratch: Scratch) -> None:
    """Counts start anew for each step, so that one which is tried again is charged once."""
    for kind in range(WORK_KINDS):
        scratch.partial.counts[kind] = 0


@inlined
def _counted_ns(meter: Meter, scratch: Scratch) -> float:
    cost = 0.0
    for kind in range(WORK_KINDS):
        meter.work[kind] += scratch.partial.counts[kind]
        cost += scratch.partial.counts[kind] * meter.prices_ns[kind]
    return cost


@inlined
def _charge_event(
    meter: Meter, item: int, of_type: int, window: int, held: np.record, position: int, cost: float
) -> None:
    """Add an event's cost in one window: what was counted, and what its type declares."""
    taken, declared = meter.taken[np.uint64(item)], meter.declared_ns
    cost += declared[np.uint64(of_type), 0] + declared[np.uint64(of_type), 1] * position
    taken.cost += cost
    taken.overlap += 1
    taken.positions += position
    latency = max(held.free_at - taken.arrival, 0) + cost
    held.free_at, meter.alone_ns[0] = taken.arrival + latency, max(meter.alone_ns[0], latency)
    lot = (window * 40_503 + taken.row * 30_011) & 0xFFFF
    if lot >= taken.lot:
        taken.lot, taken.sample = lot, cost


@inlined
def _note_matches(meter: Meter, item: int, found: Found, matches_before: int) -> None:
    taken = meter.taken[np.uint64(item)]
    for match in range(matches_before, found.counts[MATCH_COUNT]):
        meter.found_at[match].item, meter.found_at[match].cost = item, taken.cost
        taken.reported += 1


@inlined
def is_out_of_reach(clock: int, terminator_clock: int, span: int) -> bool:
    """An event may be purged once no later terminator can reach back to it."""
    return terminator_clock - clock > span


@inlined
def _lanes_of(rows: Rows, row: int) -> int:
    lanes = EVERY_LANE
    for lane in range(len(rows.lanes)):
        lanes |= int64(has(rows.lanes[lane], row)) << lane % LANE_BITS
    return lanes


@inlined
def _advance(
    program: Program,
    stream: Stream,
    holdings: Holdings,
    window: int,
    stretch: Stretch,
    scratch: Scratch,
    found: Found,
) -> int:
    held, cursors = holdings.windows[np.uint64(window)], holdings.cursors
    counts, sleepers = scratch.partial.counts, holdings.sleepers
    state = holdings.arena[held.offset : held.offset + held.length]
    _start_counting(scratch)
    status = advance(program, stream.rows, holdings.present, stretch, state, scratch)
    if status != DONE:
        return status
    if cursors[ARENA_END] + counts[PARKED] + counts[CANDIDATES] > len(holdings.arena):
        return NEEDS_ARENA
    free_nodes = len(sleepers.nodes) - cursors[NODES_END]
    if sleepers.step >= 0 and counts[PARKED] > free_nodes * RECORD_BINDINGS:
        return NEEDS_NODES
    if counts[CANDIDATES]:
        status = settle(program, stream.rows, holdings.present, window, scratch, found)
        if status != DONE:
            return status
    store(stream, holdings, window, scratch.parked, counts[PARKED])
    return DONE


@inlined
def _look_ns(meter: Meter, compared: int) -> float:
    """Charge for looking at an event in a window, and for comparing it with so many sleepers."""
    meter.work[VISITS] += 1 + compared
    meter.work[CONDITIONS] += compared
    return (1 + compared) * meter.prices_ns[VISITS] + compared * meter.prices_ns[CONDITIONS]


@hot_kernel
def process_forward(
    program: Program,
    stream: Stream,
    holdings: Holdings,
    items: Ints,
    start: int,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> tuple[int, int]:
    """Returns a status and how many items are finished. Matches name a window by its index."""
    for index in range(start, len(items)):
        kind, value = items[index] & KIND_MASK, items[index] >> KIND_BITS
        taken, is_event = meter.taken[index], kind == EVENT
        taken.row, window, lanes, of_type, meets_sleepers = -1, value, -1, 0, False
        if scratch.halt[0]:
            return HALTED, index
        if kind == OPEN:
            open_window(stream, holdings, window)
            continue
        if is_event:
            add(holdings.present, value)
            group, of_type = stream.group_of[value], stream.type_of[value]
            window = holdings.newest[group] = next_open(holdings, int64(holdings.newest[group]))
            taken.row, lanes = value, _lanes_of(stream.rows, value)
            meets_sleepers = holdings.sleepers.step >= 0 and has(
                stream.rows.lanes[holdings.sleepers.lane], value
            )
            if meets_sleepers and not wake(stream, holdings, value):
                return NEEDS_ARENA, index
        while window >= 0:
            held = holdings.windows[np.uint64(window)]
            first, done, compared = (
                int64(held.first),
                int64(held.done),
                held.asleep * meets_sleepers,
            )
            stop = value + 1 if is_event else done
            if done < stop or not is_event:  # or else this is a second try, and it has had its turn
                is_alive = held.length > 0 or held.asleep > 0 or done == first < stop
                cost, matches_before = 0.0, found.counts[MATCH_COUNT]
                if is_alive and held.listens & lanes:
                    stretch = Stretch(first, done, stop, not is_event)
                    status = _advance(program, stream, holdings, window, stretch, scratch, found)
                    if status != DONE:
                        return status, index
                    cost = _counted_ns(meter, scratch)
                    meter.work[RESUMED] += 1
                    meter.work[CARRIED] += held.length
                if is_alive:
                    cost += _look_ns(meter, int64(compared))
                if is_event:
                    _charge_event(meter, index, of_type, window, held, value - first, cost)
                else:
                    taken.cost, taken.reported = cost, 1
                _note_matches(meter, index, found, matches_before)
                held.done = stop
            held.older = next_open(holdings, int64(held.older))
            window = int64(held.older) if is_event else -1
        if is_event:
            retain(holdings, value)
        else:
            close_window(stream, holdings, value)
    return DONE, len(items)


@hot_kernel
def process_back(
    program: Program,
    stream: Stream,
    holdings: Holdings,
    items: Ints,
    start: int,
    span: int,
    meter: Meter,
    scratch: Scratch,
    found: Found,
) -> tuple[int, int]:
    """A rule's work is all its terminator's, so the window's CLOSE stands for that event."""
    cells, cursors = stream.rows.cells, holdings.cursors
    for index in range(start, len(items)):
        kind, value, taken = items[index] & KIND_MASK, items[index] >> KIND_BITS, meter.taken[index]
        if kind == EVENT:
            taken.row = value
            retain(holdings, value)
            continue
        first, terminator = (
            int64(stream.windows[value].first),
            int64(stream.windows[value].stop) - 1,
        )
        while cursors[OLDEST_ROW] < cursors[ROWS_END] and is_out_of_reach(
            cells[holdings.retained[cursors[OLDEST_ROW]], CLOCK], cells[terminator, CLOCK], span
        ):
            purge_oldest(holdings)
        _start_counting(scratch)
        matches_before = found.counts[MATCH_COUNT]
        history = History(first, terminator, holdings.present, holdings.present)
        status = detect(program, stream.rows, history, value, scratch, found)
        if status != DONE:
            return status, index
        taken.row, taken.reported = terminator, 1
        cost = _counted_ns(meter, scratch) + _look_ns(meter, int64(0))
        of_type, held = stream.type_of[terminator], holdings.windows[value]
        _charge_event(meter, index, of_type, value, held, terminator - first, cost)
        _note_matches(meter, index, found, matches_before)
    return DONE, len(items)
