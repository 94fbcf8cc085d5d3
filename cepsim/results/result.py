"""`Result`: what a run gives back."""

import gc
from collections.abc import Callable, Iterator
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.results.files import flat_table, write_file
from cepsim.results.pictures import Drawing, save_picture
from cepsim.results.tables import records_of


class Answer(NamedTuple):
    """One query's matches. They stay in the engine's arrays until `table` is called."""

    query: str
    size: int
    table: Callable[[], pa.Table]


class Result:
    """The matches of every query, in order. `late_ids` lists the events dropped as late."""

    def __init__(
        self,
        answers: list[Answer],
        metrics: dict[str, Any],
        late_ids: list[int],
        draw: Drawing | None = None,
    ) -> None:
        self._answers, self._draw = answers, draw
        self.metrics = metrics
        self.late_ids = late_ids

    def __len__(self) -> int:
        return sum(answer.size for answer in self._answers)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for query, table in self.tables.items():
            for start in range(0, len(table), 4096):
                yield from records_of(query, table.slice(start, 4096))

    def __repr__(self) -> str:
        return f"<Result of {len(self):,} matches>"

    @property
    def counts(self) -> dict[str, int]:
        """The number of matches of each query."""
        return {answer.query: answer.size for answer in self._answers}

    @cached_property
    def tables(self) -> dict[str, pa.Table]:
        """A table for each query."""
        return {answer.query: answer.table() for answer in self._answers}

    def to_records(self) -> list[dict[str, Any]]:
        # Records hold no cycles, and searching them for some would take twice as long again.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return list(self)
        finally:
            if was_collecting:
                gc.enable()

    def to_arrow(self) -> pa.Table:
        """A row for each match: `query`, `window`, `events.<variable>` and `values.<name>`."""
        return flat_table(self.tables)

    def write(self, path: str | PathLike[str]) -> None:
        """Write a `.jsonl`, `.csv` or `.parquet` file. It is replaced whole or not at all."""
        write_file(self.tables, path)

    def plot(self, path: str | PathLike[str]) -> None:
        """Write the engine's picture of its run to a `.png`, `.svg` or `.pdf` file."""
        if self._draw is None:
            raise CepsimError("Only a simulated engine has a picture of its run.")
        save_picture(self._draw, path)
