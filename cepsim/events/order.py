"""Put rows in stream order and in arrival order. None stands for "as they are"."""

import numpy as np

from cepsim.events.kinds import Ints


def stable_order(values: Ints) -> Ints | None:
    if np.all(values[1:] >= values[:-1]):
        return None
    least, index_bits = int(values.min()), len(values).bit_length()
    spread = int(values.max()) - least
    if spread == len(values) - 1:  # row numbers, most likely, which need no sorting
        order = np.full(len(values), -1)
        order[values - least if least else values] = np.arange(len(values))
        if order.min() >= 0:
            return order
    if spread.bit_length() + index_bits > 63:
        return np.argsort(values, kind="stable")
    # The plain sort is several times faster than a stable argsort, so the index rides along.
    keys = values - least
    keys <<= index_bits
    keys |= np.arange(len(values))
    keys.sort()
    keys &= (1 << index_bits) - 1
    return keys


def stream_order(ticks: Ints, by_id: Ints | None) -> Ints | None:
    """The rows sorted by `(ts, id)`, given the rows sorted by id."""
    if by_id is None:
        return stable_order(ticks)
    by_time = stable_order(ticks[by_id])
    return by_id if by_time is None else _unless_plain(by_id[by_time])


def arrival_order(order: Ints | None, arrival_ticks: Ints | None) -> Ints | None:
    """Positions as they arrive, given the rows in stream order and each row's arrival time."""
    rows = None if arrival_ticks is None else stable_order(arrival_ticks)
    if order is None:
        return rows
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions if rows is None else _unless_plain(positions[rows])


def _unless_plain(order: Ints) -> Ints | None:
    return None if np.all(order[1:] > order[:-1]) else order
