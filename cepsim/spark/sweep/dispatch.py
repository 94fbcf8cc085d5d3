"""Keep the workers busy: share each stream, get each reference, then run the points on them."""

import pickle
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import chain, zip_longest

from cepsim.errors import CepsimError, CepsimWarning
from cepsim.report.rows import Row
from cepsim.spark.fanout import Fanout, Shared
from cepsim.spark.sweep.bench import failure
from cepsim.spark.sweep.isolation import Order, run_isolated
from cepsim.spark.sweep.point import Point
from cepsim.spark.sweep.streams import Streams

_QUEUED_PER_SLOT = 3  # enough that no core waits while the next job is made
_JOB_POINTS = 2000
_REFERENCE_TIMEOUT_S = 3600  # at least; a short limit is meant for the engines


def outcomes(
    points: list[Point], streams: Streams, fanout: Fanout, timeout_s: float
) -> Iterator[tuple[Point, Row] | None]:
    """Each point as it ends, and None now and then while none does."""
    for alike in _grouped(points, lambda point: point.is_on_threads):
        dispatcher = _Dispatcher(alike, streams, fanout, timeout_s)
        yield from dispatcher.outcomes()
        dispatcher.release_all()


class _Dispatcher:
    """There is no barrier: a point waits for its own reference and a free core, and for nothing
    else. Streams are made only as the queue runs low, and are dropped after their last point."""

    def __init__(
        self, points: list[Point], streams: Streams, fanout: Fanout, timeout_s: float
    ) -> None:
        self._streams, self._fanout, self._timeout_s = streams, fanout, timeout_s
        # Real threads are pinned to the host's first cores, where any other work would slow them.
        self._one_at_a_time = points[0].is_on_threads
        by_source = _grouped(points, lambda point: point.source_key)
        by_stream = (s for alike in by_source for s in _grouped(alike, lambda p: p.stream_key))
        tasks = [task for alike in by_stream for task in _grouped(alike, lambda p: p.task_key)]
        self._unstarted = deque(task[0] for task in tasks)
        self._points = {task[0].task_key: _engines_in_turn(task) for task in tasks}
        self._ready: deque[Order] = deque()
        self._shared: dict[str, Shared] = {}
        self._holds = Counter(point.stream_key for point in chain(points, self._unstarted))
        self._doubts: set[str] = set()

    def outcomes(self) -> Iterator[tuple[Point, Row] | None]:
        low_water = 1
        while self._unstarted or self._ready or self._fanout.unanswered:
            if (self._ready or self._unstarted) and self._fanout.unanswered < low_water:
                if not self._one_at_a_time:
                    low_water = _QUEUED_PER_SLOT * self._fanout.slots  # executors come and go
                yield from self._feed(low_water)
            elif answered := self._fanout.take():
                yield from self._answered(*answered)
            else:
                yield None

    def release_all(self) -> None:
        self._release(list(self._holds.elements()))

    def _feed(self, count: int) -> Iterator[tuple[Point, Row]]:
        most = 1 if self._one_at_a_time else _JOB_POINTS
        orders = [self._ready.popleft() for _ in range(min(len(self._ready), most))]
        timeout_s = self._timeout_s if orders else max(self._timeout_s, _REFERENCE_TIMEOUT_S)
        for _ in range(0 if orders else min(count, len(self._unstarted))):
            point = self._unstarted.popleft()
            try:
                events = None if point.stream_key in self._shared else self._streams.of(point)
            except (CepsimError, MemoryError) as error:
                self._release([point.stream_key])
                yield from self._give_up(point, failure(error), "No stream")
                continue
            if events is not None:
                self._shared[point.stream_key] = self._fanout.share(pickle.dumps(events))
            orders.append(Order(point, None))
        if keys := [order.point.stream_key for order in orders]:
            run = partial(run_isolated, {key: self._shared[key] for key in keys}, timeout_s)
            self._fanout.submit(run, orders, then=partial(self._release, keys))

    def _answered(self, order: Order, outcome: Row) -> Iterator[tuple[Point, Row]]:
        if order.expected is not None:
            yield order.point, outcome
        elif "digest" in outcome:
            points = self._points.pop(order.point.task_key)
            self._ready += (Order(point, outcome["digest"]) for point in points)
            for doubt in sorted(set(outcome["doubts"]) - self._doubts):
                self._doubts.add(doubt)
                warnings.warn(doubt, CepsimWarning, stacklevel=6)
        else:
            yield from self._give_up(order.point, outcome, "No reference result")

    def _give_up(self, first: Point, outcome: Row, why: str) -> Iterator[tuple[Point, Row]]:
        points = self._points.pop(first.task_key)
        self._release([point.stream_key for point in points])
        row = outcome | {"error": f"{why}: {outcome['error']}"}
        return ((point, row) for point in points)

    def _release(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._holds[key] -= 1
            if self._holds[key] == 0 and key in self._shared:
                self._shared.pop(key).destroy()


def _grouped(points: Iterable[Point], key: Callable[[Point], Hashable]) -> list[list[Point]]:
    groups = defaultdict(list)
    for point in points:
        groups[key(point)].append(point)
    return list(groups.values())


def _engines_in_turn(points: list[Point]) -> list[Point]:
    """So that cores compile different kernels at once, and the time left is judged from a fair
    sample. Users' own engines stay together, since a change of those restarts a process."""
    return [
        point
        for alike in _grouped(points, lambda point: point.inputs.get("engine"))
        for turn in zip_longest(*_grouped(alike, lambda point: point.settings["engine"]))
        for point in turn
        if point
    ]
