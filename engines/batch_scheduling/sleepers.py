"""An index of the partial matches that wait for an equal value, as in `b2.plate = b1.plate`.

The modelled instance compares an event with every one of them, and is charged for that. The
simulator needs only their number, and those few whose value is the event's. Real threads go
without the index, so that they do the work that they count.
"""

from typing import NamedTuple

import numpy as np

from cepsim.engines.conditions import AwaitedValue, awaited_value
from cepsim.events.kinds import Ints
from cepsim.kernels.jit import inlined, int64, kernel
from cepsim.kernels.state import VARIABLE_BITS, Rows
from cepsim.query import plan as p

# The nodes of a bucket form a list, from the newest. A node that was woken has no window.
NODE = p.record(key=np.uint64, window=np.int32, older=np.int32)

_HASH = np.uint64(0x9E3779B97F4A7C15)


class Sleepers(NamedTuple):
    """It starts with the fields of an `AwaitedValue`."""

    step: int
    lane: int
    column: int
    depth: int
    other_column: int
    offset: int
    nodes: np.ndarray  # NODE
    bindings: Ints  # [node, depth]
    buckets: np.ndarray  # a power of two of them


def no_sleepers(program: p.Program, may_index: bool) -> Sleepers:
    awaited, length = awaited_value(program) if may_index else (AwaitedValue(), 0)
    return Sleepers(*awaited, *_room(0, length))


def _room(nodes: int, length: int) -> tuple[np.ndarray, Ints, np.ndarray]:
    buckets = np.full(1 << (nodes // 4).bit_length(), -1, np.int32)
    return np.empty(nodes, NODE), np.empty((nodes, length), np.int64), buckets


def resized(sleepers: Sleepers, nodes: int) -> Sleepers:
    return Sleepers(*sleepers[:-3], *_room(nodes, sleepers.bindings.shape[1]))


def node_bytes(sleepers: Sleepers) -> int:
    return NODE.itemsize + 8 * sleepers.bindings.shape[1] + 2  # with its share of the buckets


@inlined
def key_of(value: int, group: int) -> np.uint64:
    mixed = (np.uint64(value) + np.uint64(group) * _HASH) * _HASH
    return (mixed ^ mixed >> np.uint64(32)) * _HASH


@inlined
def bucket_of(sleepers: Sleepers, key: np.uint64) -> np.uint64:
    return key >> np.uint64(32) & np.uint64(len(sleepers.buckets) - 1)


@inlined
def _link(sleepers: Sleepers, index: int, key: np.uint64, window: int) -> None:
    node, bucket = sleepers.nodes[np.uint64(index)], bucket_of(sleepers, key)
    node.key, node.window, node.older = key, window, sleepers.buckets[bucket]
    sleepers.buckets[bucket] = index


@inlined
def put_to_sleep(
    sleepers: Sleepers, index: int, rows: Rows, owner: tuple[int, int], records: Ints, at: int
) -> bool:
    """Make node `index` of the bindings at `records[at]`, unless the value they wait for is null.
    `owner` is their window and its group."""
    row = records[np.uint64(at + sleepers.depth)] >> VARIABLE_BITS
    cell = rows.cells[np.uint64(row), np.uint64(sleepers.other_column)]
    if cell == rows.null:
        return False
    for depth in range(sleepers.bindings.shape[1]):
        sleepers.bindings[np.uint64(index), depth] = records[np.uint64(at + depth)]
    _link(sleepers, index, key_of(cell + sleepers.offset, owner[1]), owner[0])
    return True


@kernel
def move_sleepers(old: Sleepers, count: int, windows: np.ndarray, new: Sleepers) -> int:
    """Pack the nodes of open windows into an index, which may be the same. Returns their number."""
    for bucket in range(len(new.buckets)):
        new.buckets[bucket] = -1
    kept = 0
    for index in range(count):
        window = int64(old.nodes[index].window)
        if window >= 0 and windows[np.uint64(window)].is_open:
            for depth in range(old.bindings.shape[1]):
                new.bindings[np.uint64(kept), depth] = old.bindings[index, depth]
            _link(new, kept, old.nodes[index].key, window)
            kept += 1
    return kept
