"""Read result files back, ours or another program's."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError
from cepsim.events.encode import is_text
from cepsim.events.kinds import INT_MAX, INT_MIN
from cepsim.events.sources import files_in, json_objects, reading
from cepsim.results.tables import EVENTS_PREFIX, VALUES_PREFIX, iso_text

Record = dict[str, Any]

_BATCH_ROWS, _RECORDS, _CSV_BLOCK_BYTES = 1 << 16, 1 << 10, 1 << 22


class Cell(str):
    """A value read from CSV, which does not say whether it is text or JSON."""

    def parsed(self) -> Any:
        with suppress(ValueError):
            return json.loads(self.replace("inf", "1e999"))
        return str(self)


class ResultFile:
    """The matches in a result file, or in a folder of Parquet files. Few are in memory at once."""

    def __init__(self, name: str) -> None:
        self.name, self._path = name, Path(name).expanduser()
        self.is_parquet = self._path.suffix.lower() == ".parquet" or self._path.is_dir()
        self._size: int | None = None

    def __iter__(self) -> Iterator[Record]:
        return self.records()

    def __len__(self) -> int:
        if self._size is None:
            self._size = sum(map(len, self.tables())) if self.is_parquet else sum(1 for _ in self)
        return self._size

    def records(self, skipped: int = 0) -> Iterator[Record]:
        """Only Parquet can skip."""
        found = self._of_parquet(skipped) if self.is_parquet else self._of_text()
        count = skipped
        for record in checked_records(found, self.name, skipped + 1):
            count += 1
            yield record
        self._size = count

    def in_window(self, window: int) -> Iterable[Record]:
        """At least those of a window."""
        if not self.is_parquet or not INT_MIN <= window <= INT_MAX:
            return self
        tables = (table.filter(pc.equal(table["window"], window)) for table in self.tables())
        return (record for table in tables for record in _records_of(table))

    def tables(self) -> Iterator[pa.Table]:
        import pyarrow.parquet

        with reading(self.name):
            for path in files_in(self._path):
                file = pyarrow.parquet.ParquetFile(path)
                self._check_columns(file.schema_arrow.names)
                yield from map(pa.table, file.iter_batches(_BATCH_ROWS))

    def _of_parquet(self, skipped: int) -> Iterator[Record]:
        for table in self.tables():
            for start in range(skipped, len(table), _RECORDS):
                yield from _records_of(table.slice(start, _RECORDS))
            skipped = max(skipped - len(table), 0)

    def _of_text(self) -> Iterator[Record]:
        import pyarrow.csv

        with reading(self.name):
            if not self._path.name.lower().endswith((".csv", ".csv.gz")):
                yield from json_objects(self._path, self.name)
                return
            options = {
                "read_options": pyarrow.csv.ReadOptions(block_size=_CSV_BLOCK_BYTES),
                "parse_options": pyarrow.csv.ParseOptions(newlines_in_values=True),
            }
            names = pyarrow.csv.open_csv(self._path, **options).schema.names
            self._check_columns(names)
            as_text = pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""],
                strings_can_be_null=True, quoted_strings_can_be_null=False,
            )  # fmt: skip
            for batch in pyarrow.csv.open_csv(self._path, **options, convert_options=as_text):
                yield from (_from_flat(_unescaped(row)) for row in batch.to_pylist())

    def _check_columns(self, names: list[str]) -> None:
        if not {"query", "window"} <= set(names):
            raise CepsimError(
                f"{self.name} is not a result: it has no columns 'query' and 'window'."
            )


def _records_of(table: pa.Table) -> Iterator[Record]:
    table = pa.table(list(map(iso_text, table.columns)), names=table.column_names)
    return map(_from_flat, table.to_pylist())


def _unescaped(row: Record) -> Record:
    return {
        name: Cell(re.sub(r"^'('*[-+=@\t\r])", r"\1", text))
        for name, text in row.items()
        if text is not None
    }


def _from_flat(row: Record) -> Record:
    def typed(cell: Any) -> Any:
        return cell.parsed() if isinstance(cell, Cell) else cell

    def members(prefix: str) -> Record:
        return {
            name.removeprefix(prefix).removesuffix(f"@{row.get('query')}"): cell
            for name, cell in row.items()
            if name.startswith(prefix) and cell is not None
        }

    events = {name: typed(ids) for name, ids in members(EVENTS_PREFIX).items()}
    record = {"query": row.get("query"), "window": typed(row.get("window")), "events": events}
    return record | ({"values": values} if (values := members(VALUES_PREFIX)) else {})


def _is_match(record: Record) -> bool:
    events = record.get("events")
    if not (isinstance(events, dict) and isinstance(record.get("values", {}), dict)):
        return False
    ids = [id for held in events.values() for id in (held if isinstance(held, list) else [held])]
    are_whole = all(type(number) is int for number in (record.get("window"), *ids))
    return are_whole and isinstance(record.get("query"), str)


def is_well_formed(table: pa.Table) -> bool:
    """Whether its types alone show that every row is a match."""
    ids = (field.type for field in table.schema if field.name.startswith(EVENTS_PREFIX))
    kinds = [table["window"].type, *(getattr(kind, "value_type", kind) for kind in ids)]
    return (
        is_text(table["query"])
        and table["query"].null_count == table["window"].null_count == 0
        and all(map(pa.types.is_integer, kinds))
    )


def checked_records(records: Iterable[Record], name: str, first: int = 1) -> Iterator[Record]:
    for number, record in enumerate(records, first):
        if not _is_match(record):
            raise CepsimError(
                f"{name}, match {number} is malformed. A match looks like "
                '{"query": "q1", "window": 3, "events": {"a": 3, "b": [6, 8]}}.'
            )
        yield record
