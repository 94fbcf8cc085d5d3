"""Run a function on many items, one Spark task each, and take each answer as its task ends."""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cepsim.errors import CepsimError
from cepsim.spark.code import check_code, code_version
from cepsim.spark.failures import on_driver, on_worker
from cepsim.spark.tasks import cheapen_next_task

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

TICK_S = 0.5


class Shared(Protocol):
    """Bytes that many tasks read, and that travel to each executor once."""

    @property
    def value(self) -> bytes: ...

    def destroy(self) -> None: ...


class Fanout(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    @property
    def unanswered(self) -> int: ...

    def share(self, content: bytes) -> Shared: ...

    def submit(
        self, function: Callable[[Any], Any], items: Sequence[Any], then: Callable[[], None]
    ) -> None:
        """`then` is called, from `take`, once nothing of these items can run any more."""

    def take(self) -> tuple[Any, Any] | None:
        """An item and its answer. None, if there was none for a moment."""


class SparkFanout:
    """A job's results come only when it ends, but Spark hands a task's accumulator updates to the
    driver when the task ends. So the answers travel in an accumulator."""

    def __init__(self, spark: "SparkSession") -> None:
        self._context = spark.sparkContext
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._answers = self._context.accumulator(self._inbox, _Delivery())  # type: ignore[arg-type]
        self._items: dict[int, Any] = {}
        self._numbers = count()
        self._tag = f"cepsim-{uuid.uuid4()}"

    def __enter__(self) -> "SparkFanout":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # the JVM may be what failed
            self._context.cancelJobsWithTag(self._tag)

    @property
    def slots(self) -> int:
        with on_driver():
            return self._context.defaultParallelism

    @property
    def unanswered(self) -> int:
        return len(self._items)

    def share(self, content: bytes) -> Shared:
        with on_driver():
            return self._context.broadcast(content)

    def submit(
        self, function: Callable[[Any], Any], items: Sequence[Any], then: Callable[[], None]
    ) -> None:
        from pyspark import InheritableThread

        numbered = [(next(self._numbers), item) for item in items]
        self._items.update(numbered)
        task = partial(_task, function, code_version(), self._answers)
        with on_driver():  # only one thread at a time may pickle a task that reads broadcasts
            job = self._context.parallelize(numbered, len(numbered)).mapPartitions(task)._jrdd
            ended = partial(self._end, [number for number, _ in numbered], then)
            InheritableThread(partial(self._run, job, ended), daemon=True).start()

    def _end(self, numbers: list[int], then: Callable[[], None]) -> None:
        if not self._items.keys().isdisjoint(numbers):  # Spark only logs such a failure
            raise CepsimError("Spark ended a job without delivering its results. Run it again.")
        then()

    def _run(self, job: Any, then: Callable[[], None]) -> None:
        try:
            with on_driver():
                self._context.addJobTag(self._tag)
                job.count()
            self._inbox.put(then)
        except Exception as error:
            self._inbox.put(error)

    def take(self) -> tuple[Any, Any] | None:
        while True:
            try:
                message = self._inbox.get(timeout=TICK_S)
            except Empty:
                return None
            if isinstance(message, Exception):
                raise message
            if callable(message):
                with on_driver():
                    message()
            elif message[0] in self._items:  # a task that Spark ran twice answers twice
                return self._items.pop(message[0]), message[1]


class _Delivery:
    """An accumulator's arithmetic: a list on a worker, and the inbox on the driver."""

    def zero(self, value: Any) -> list[Any]:
        return []

    def addInPlace(self, held: Any, answers: list[Any]) -> Any:
        for answer in answers:
            held.append(answer) if isinstance(held, list) else held.put(answer)
        return held


def _task(
    function: Callable[[Any], Any], code: str, answers: Any, items: Iterable[tuple[int, Any]]
) -> list[Any]:
    with on_worker():
        check_code(code)
        answers.add([(number, function(item)) for number, item in items])
    cheapen_next_task()
    return []


class _Held(NamedTuple):
    value: bytes

    def destroy(self) -> None:
        pass


class LocalFanout:
    """One item at a time, with no Spark."""

    slots = 1

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[Any], Any], Any, Callable[[], None] | None]] = deque()

    @property
    def unanswered(self) -> int:
        return len(self._waiting)

    def share(self, content: bytes) -> Shared:
        return _Held(content)

    def submit(
        self, function: Callable[[Any], Any], items: Sequence[Any], then: Callable[[], None]
    ) -> None:
        self._waiting += [(function, item, None) for item in items[:-1]]
        self._waiting.append((function, items[-1], then))

    def take(self) -> tuple[Any, Any] | None:
        function, item, then = self._waiting.popleft()
        answer = function(item)
        if then:
            then()
        return item, answer
