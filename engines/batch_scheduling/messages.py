"""What the splitter, the instances and the merger send each other. `None` ends a link."""

from typing import NamedTuple

from cepsim.events.kinds import Floats, Ints

# An item from the splitter is a row or a window's index, with its kind in the low bits.
EVENT, OPEN, CLOSE = range(3)
KIND_BITS = 2
KIND_MASK = (1 << KIND_BITS) - 1


class Batch(NamedTuple):
    """From the splitter to an instance."""

    query: int
    items: Ints
    early_ns: Floats  # in a bundle, how long before its delivery each item was due; else empty
    feedback_ns: int  # how often the splitter wants to hear from the instance


class Report(NamedTuple):
    """From an instance to the merger. Windows are numbered in the order they opened."""

    query: int
    windows: Ints  # one for each ticket
    tickets: range
    closed: Ints
    early_ns: Floats | None = None  # as in a batch: the tickets', then the closings'


class Samples(NamedTuple):
    """In-window processing latencies. Each stands for `weights` of them."""

    types: Ints
    latencies_ns: Floats
    weights: Floats


class Feedback(NamedTuple):
    """From an instance to the splitter. Counts and samples are those since its last feedback."""

    query: int
    instance: int
    batches: int
    closed: int
    finished_ns: int  # when it finished the last of those batches
    latency_ns: float  # the operational latency of its latest event; 0 once it has no window left
    samples: Samples | None
    early_ns: int  # as in a batch
