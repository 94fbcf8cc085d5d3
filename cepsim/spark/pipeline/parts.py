"""All that the pipeline asks of Spark: numbered parts that it can map, shuffle and sum up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from cepsim.spark.code import check_code, code_version
from cepsim.spark.failures import on_driver, on_worker
from cepsim.spark.tasks import cheapen_next_task

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

Step = Callable[[int, Any], Any]  # takes a part's number and its content


class Parts:
    """An RDD with one item in each partition. Nothing runs until `collect` or `stream`."""

    def __init__(self, rdd: "RDD[Any]", count: int) -> None:
        self.rdd, self.count = rdd, count

    @classmethod
    def spread(cls, context: "SparkContext", items: Sequence[Any]) -> "Parts":
        return cls(context.parallelize(items, len(items)), len(items))

    def map(self, step: Step) -> "Parts":
        drivers = code_version()

        def apply(index: int, items: Iterable[Any]) -> list[Any]:
            with on_worker():
                check_code(drivers)
                cheapen_next_task()
                return [step(index, item) for item in items]

        return Parts(self.rdd.mapPartitionsWithIndex(apply), self.count)

    def shuffle(
        self, count: int, deal: Callable[[int, Any], Iterable[tuple[int, bytes]]]
    ) -> "Parts":
        """Each new part is the list of what was dealt to it, in the order of the old parts."""

        def dealt(index: int, items: Iterable[Any]) -> Iterator[tuple[int, tuple[int, bytes]]]:
            with on_worker():
                for item in items:
                    yield from ((target, (index, blob)) for target, blob in deal(index, item))

        def gathered(pairs: Iterable[tuple[int, tuple[int, bytes]]]) -> list[list[bytes]]:
            return [[blob for _, blob in sorted(map(itemgetter(1), pairs), key=itemgetter(0))]]

        shuffled = self.rdd.mapPartitionsWithIndex(dealt).partitionBy(count, int)
        return Parts(shuffled.mapPartitions(gathered), count)

    def collect(self, step: Step, only: Sequence[int] | None = None) -> list[Any]:
        """What a step gives for each part, or for some. It must be small."""
        with on_driver():
            return self.rdd.context.runJob(self.map(step).rdd, list, only)

    def stream(self, step: Step) -> Iterator[Any]:
        """The same, one part at a time."""
        with on_driver():
            yield from self.map(step).rdd.toLocalIterator(prefetchPartitions=True)
