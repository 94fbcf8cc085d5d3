"""Put rows in stream order and in arrival order. None stands for "as they are"."""

from itertools import accumulate, pairwise

import numpy as np

from cepsim.events.blocks import BLOCK_ROWS, blocks_of, in_parallel
from cepsim.events.kinds import Ints


def stable_order(values: Ints) -> Ints | None:
    """A stream is mostly out of order only locally. So blocks are sorted on their own, in cache
    and on all cores, and then the seams where neighbours overlap."""
    if _is_rising(values):
        return None
    blocks = blocks_of(len(values))
    bounds = [(values[block].min(), values[block].max()) for block in blocks]
    reached = accumulate((most for _, most in bounds), max)
    overlaps_far = any(most > least for most, (least, _) in zip(reached, bounds[2:], strict=False))
    if len(blocks) < 3 or overlaps_far:
        return _order_of(values)
    order = np.empty(len(values), np.int64)

    def sort_block(block: slice) -> None:
        np.add(_order_of(values[block]), block.start, out=order[block])

    def sort_seam(index: int) -> None:
        (_, most), (least, _) = bounds[index : index + 2]
        before, after = (values[block] for block in blocks[index : index + 2])
        border = (index + 1) * BLOCK_ROWS
        seam = order[border - (before > least).sum() : border + (after < most).sum()]
        seam[:] = seam[np.argsort(values[seam], kind="stable")]

    in_parallel(sort_block, blocks)
    in_parallel(sort_seam, [at for at, (a, b) in enumerate(pairwise(bounds)) if a[1] > b[0]])
    return order


def _is_rising(values: Ints) -> bool:
    return all(np.all(part[1:] >= part[:-1]) for part in (values[:1000], values))


def _order_of(values: Ints) -> Ints:
    """The plain sort is several times faster than a stable argsort, so the index rides along."""
    least, index_bits = int(values.min()), len(values).bit_length()
    dropped_bits = max((int(values.max()) - least).bit_length() + index_bits - 64, 0)
    keys = (values - np.int64(least)).view(np.uint64)
    if dropped_bits:
        keys >>= dropped_bits
    keys <<= index_bits
    keys |= np.arange(len(values), dtype=np.uint64)
    keys.sort()
    keys &= (1 << index_bits) - 1
    order = keys.view(np.int64)
    if dropped_bits and not _is_rising(nearly := _taken(values, order)):
        return order[np.argsort(nearly, kind="stable")]  # quick on what is nearly sorted
    return order


def _taken(values: Ints, order: Ints) -> Ints:
    taken = np.empty_like(order)
    in_parallel(
        lambda block: values.take(order[block], out=taken[block], mode="clip"),
        blocks_of(len(order)),
    )
    return taken


def stream_order(ticks: Ints, by_id: Ints | None) -> Ints | None:
    """The rows sorted by `(ts, id)`, given the rows sorted by id."""
    if by_id is None:
        return stable_order(ticks)
    by_time = stable_order(_taken(ticks, by_id))
    return by_id if by_time is None else _unless_plain(_taken(by_id, by_time))


def arrival_order(order: Ints | None, arrival_ticks: Ints | None) -> Ints | None:
    """Positions as they arrive, given the rows in stream order and each row's arrival time."""
    rows = None if arrival_ticks is None else stable_order(arrival_ticks)
    if order is None:
        return rows
    positions = np.empty_like(order)

    def place(block: slice) -> None:
        positions[order[block]] = np.arange(*block.indices(len(order)))

    in_parallel(place, blocks_of(len(order)))
    return positions if rows is None else _unless_plain(_taken(positions, rows))


def _unless_plain(order: Ints) -> Ints | None:
    return None if _is_rising(order) else order
