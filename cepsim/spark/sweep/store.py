"""A sweep's folder. Each row goes to a journal at once, and from there into the table."""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.report.rows import Row
from cepsim.spark.sweep.table import WAITING, read_rows, write_rows

RESULTS, SUPERSEDED, JOURNAL = "results.parquet", "superseded.parquet", ".journal"
_LEAST_PAUSE_S = 2
_PAUSE_TO_WRITE = 100  # so that writing the whole table again and again takes 1% of the time


def stored_rows(folder: Path) -> dict[str, Row]:
    """Every row that a folder has ever held, by its point. The latest attempt counts."""
    tables = [folder / name for name in (SUPERSEDED, RESULTS)]
    rows = [row for path in tables if path.exists() for row in read_rows(path)]
    with suppress(FileNotFoundError):
        for line in (folder / JOURNAL).read_bytes().splitlines():
            with suppress(ValueError):  # the line that was being written when the driver died
                rows.append(json.loads(line))
    return {row["point"]: row for row in rows}


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CepsimError(f"Cannot write to the folder {folder}: {error.strerror}.") from None


@contextmanager
def open_store(folder: Path, points: Sequence[str]) -> Iterator["Store"]:
    with _writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        journal = (folder / JOURNAL).open("a", encoding="utf-8")
    try:
        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CepsimError(f"Another sweep is writing to {folder}.") from None
        store = Store(folder, points, journal)
        try:
            yield store
        finally:
            store.save()
    finally:
        with _writing_to(folder):
            journal.close()


class Store:
    """The table holds only rows of the present points. All others wait in `SUPERSEDED`."""

    def __init__(self, folder: Path, points: Sequence[str], journal: TextIO) -> None:
        self._folder, self._points, self._journal = folder, points, journal
        others = stored_rows(folder)
        self.rows = {point: others.pop(point) for point in points if point in others}
        self.superseded = len(others)
        # In this order, so that whenever the driver dies, each row is still in some file.
        for row in self.rows.values() if (folder / SUPERSEDED).exists() else ():
            self._note(row)
        if others:
            write_rows(list(others.values()), folder / SUPERSEDED)
        self._due_at, self._is_saved = 0.0, False
        self.table: pa.Table
        self.save()
        if not others:
            (folder / SUPERSEDED).unlink(missing_ok=True)

    def _note(self, row: Row) -> None:
        with _writing_to(self._folder):
            self._journal.write(f"\n{json.dumps(row)}")  # a torn line before it must not spoil it
            self._journal.flush()

    def add(self, row: Row) -> None:
        self._note(row)
        self.amend(row)

    def amend(self, row: Row) -> None:
        """For a change that need not survive a crash."""
        self.rows[row["point"]], self._is_saved = row, False

    def in_order(self) -> list[Row]:
        return [self.rows[point] for point in self._points if point in self.rows]

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self.save()

    def save(self) -> None:
        if not self._is_saved:
            started = time.thread_time()
            # With a row for every point, a table that was cut short cannot pass for a whole one.
            rows = [self.rows.get(x) or {"point": x, "status": WAITING} for x in self._points]
            self.table = write_rows(rows, self._folder / RESULTS)
            with _writing_to(self._folder), (self._folder / RESULTS).open("rb") as file:
                os.fsync(file.fileno())
                self._journal.truncate(0)
            pause_s = max(_LEAST_PAUSE_S, _PAUSE_TO_WRITE * (time.thread_time() - started))
            self._due_at, self._is_saved = time.monotonic() + pause_s, True
