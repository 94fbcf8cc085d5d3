"""When each item of a batch arrived at an instance, and was processed.

At the trace's pace the simulator may hold events back, and pass them on as a *bundle*. Each item
then carries how much earlier it was really due, and its times are worked out from that.
"""

from array import array

import numpy as np

from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.jit import kernel
from cepsim.sim.primitives import Machine

QUEUING, PROCESSING = range(2)


@kernel
def serve(
    taken: np.ndarray, early: Floats, free_at: float, pace: tuple[float, float], worst: Floats
) -> float:
    """Take a batch's items in turn. Times count from its delivery; returns when the last ends.

    `pace` is the time that a nanosecond of cost takes, and that of a hand-off. `worst` keeps each
    event's latencies from the instance where their sum is highest.
    """
    slowness, hand_off = pace
    for index in range(len(taken)):
        item, arrival = taken[index], -early[index] if len(early) else 0.0
        item.start = max(free_at, arrival) + hand_off
        item.queuing, item.processing = item.start - arrival, item.cost * slowness
        free_at = item.start + item.processing + item.reported * hand_off
        row = item.row
        if row >= 0 and item.queuing + item.processing > worst[row, 0] + worst[row, 1]:
            worst[row, QUEUING], worst[row, PROCESSING] = item.queuing, item.processing
    return free_at


def bulk_ns(machine: Machine, items: int, size_bytes: int) -> float:
    """How much longer it takes to send a bundle than one of its items."""
    wire_ns = size_bytes * 8 / machine.settings.link_gbit_s
    return (items - 1) * (machine.costs.hand_off_ns + wire_ns / items)


class Departures:
    """When a bundle's events would have left the splitter, had it taken them one by one."""

    def __init__(self) -> None:
        self._at_ns, self._free_ns = 0, 0.0  # free so long after `_at_ns`

    def of(self, arrived_ns: Ints, service_ns: float, now_ns: int) -> Floats:
        """Counted from now, since a float cannot tell nanoseconds apart over a long trace."""
        free_ns = self._free_ns - (now_ns - self._at_ns)
        if len(arrived_ns) == 0:
            return np.array([free_ns + service_ns])
        each_ns = service_ns / len(arrived_ns)
        before = each_ns * np.arange(len(arrived_ns))
        left = np.maximum.accumulate(np.maximum(arrived_ns - now_ns - before, free_ns))
        left += before + each_ns
        self._at_ns, self._free_ns = now_ns, left[-1]
        return left


class Log:
    """Every item that one instance has processed for a query."""

    def __init__(self) -> None:
        self._items, self._times = array("q"), array("d")

    def add(self, items: Ints, taken: np.ndarray) -> None:
        self._items.frombytes(items.tobytes())
        times = np.array([taken["arrival"], taken["queuing"], taken["processing"]])
        self._times.frombytes(times.T.tobytes())

    def items(self) -> Ints:
        return np.frombuffer(self._items, np.int64)

    def times(self) -> Floats:
        """[item, (arrival, queuing, processing)]"""
        return np.frombuffer(self._times).reshape(-1, 3)


class Latencies:
    """One query's record of queuing and processing latency."""

    def __init__(self, rows: int, logs: int) -> None:
        self.worst = np.full((rows, 2), -1.0)  # negative for an event that was never sent
        self.logs = [Log() for _ in range(logs)]  # by instance, if predictions are to be checked
        self.least_peak_ns = 0.0  # had each window had an instance to itself
