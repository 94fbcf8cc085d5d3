"""Read result files back, ours or another program's."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError
from cepsim.events.delimited import Dialect, find_dialect, why_ragged
from cepsim.events.json_text import is_json
from cepsim.events.kinds import INT_MAX, INT_MIN
from cepsim.events.shapes import is_text
from cepsim.events.sources import (
    PARQUET,
    files_in,
    head_of,
    json_objects,
    open_bytes,
    reading,
    text_of,
)
from cepsim.results.files import FORMULA
from cepsim.results.tables import EVENTS_PREFIX, VALUES_PREFIX, iso_text
from cepsim.results.values import Cell, CommaCell

Record = dict[str, Any]

_HEADER_WORDS = "query", "window"
_BATCH_ROWS, _RECORDS, _CSV_BLOCK_BYTES = 1 << 16, 1 << 10, 1 << 22


class ResultFile:
    """The matches in a result file, or in a folder of Parquet files. Few are in memory at once."""

    def __init__(self, name: str) -> None:
        self.name, self._path = name, Path(name).expanduser()
        with reading(name):
            is_folder = self._path.is_dir()
            # It may be read more than once, which a pipe cannot be.
            self._file = (
                self._path if is_folder or self._path.is_file() else self._path.read_bytes()
            )
            self._head = PARQUET if is_folder else head_of(self._file)
        self.is_parquet = self._head.startswith(PARQUET)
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
            for each in files_in(self._path) if self._path.is_dir() else [self._file]:
                file = pyarrow.parquet.ParquetFile(open_bytes(each))
                self._check_columns(file.schema_arrow.names)
                yield from map(pa.table, file.iter_batches(_BATCH_ROWS))

    def _of_parquet(self, skipped: int) -> Iterator[Record]:
        for table in self.tables():
            for start in range(skipped, len(table), _RECORDS):
                yield from _records_of(table.slice(start, _RECORDS))
            skipped = max(skipped - len(table), 0)

    def _of_text(self) -> Iterator[Record]:
        head = text_of(self._head, self.name)
        if head.strip() and not is_json(head):
            return self._of_csv(head, find_dialect(head, _HEADER_WORDS))
        return json_objects(self._file, self.name)

    def _of_csv(self, head: str, dialect: Dialect) -> Iterator[Record]:
        names = [
            re.sub(r"(?i)^(query$|window$|events\.|values\.)", _lower, x) for x in dialect.names
        ]
        self._check_columns(names)
        header, _, rows = head.partition(dialect.names[0])[2].partition("\n")
        is_spaced = f"{dialect.separator} " in header
        quotes_all = re.match(rf'"[^"]*"[{dialect.separator}]"', rows)  # so "" may be null
        kind = Cell if dialect.separator == "," else CommaCell
        for batch in self._batches(dialect, null_if_quoted=bool(quotes_all)):
            for row in batch.rename_columns(names).to_pylist():
                if is_spaced:
                    row = {name: (text or "").strip() or None for name, text in row.items()}
                if cells := _unescaped(row, kind):
                    yield _from_flat(cells)

    def _batches(self, dialect: Dialect, null_if_quoted: bool) -> Iterator[pa.RecordBatch]:
        import pyarrow.csv

        ragged = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if not dialect.is_blank(row.text):
                ragged.append(row)
            return "skip"

        numbered = [str(index) for index in range(len(dialect.names))]
        options = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=_CSV_BLOCK_BYTES, column_names=numbered
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(numbered, pa.string()), null_values=[""],
            strings_can_be_null=True, quoted_strings_can_be_null=null_if_quoted,
        )  # fmt: skip
        with reading(self.name), open_bytes(self._file) as stream:
            if len(stream.read(dialect.header_bytes(self._head))) == len(self._head):
                return
            for batch in pyarrow.csv.open_csv(stream, options, dialect.options(on_ragged), as_text):
                if ragged:
                    break
                yield batch
        for row in ragged:
            raise CepsimError(f"{self.name}: {why_ragged(row)}")

    def _check_columns(self, names: list[str]) -> None:
        if not set(_HEADER_WORDS) <= set(names):
            raise CepsimError(
                f"{self.name} is not a result: it has no columns 'query' and 'window'."
            )


def _records_of(table: pa.Table) -> Iterator[Record]:
    table = pa.table(list(map(iso_text, table.columns)), names=table.column_names)
    return map(_from_flat, table.to_pylist())


def _lower(found: re.Match[str]) -> str:
    return found[0].lower()


def _unescaped(row: Record, kind: type[Cell]) -> Record:
    return {
        name: kind(re.sub(f"^'{FORMULA}", r"\1", text))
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


def _with_whole_ids(record: Record) -> Record:
    """pandas writes the ids in a column with gaps as 12.0."""

    def whole(id: Any) -> Any:
        if isinstance(id, list):
            return list(map(whole, id))
        return int(id) if type(id) is float and id.is_integer() and abs(id) < 2**53 else id

    events = record.get("events")
    if isinstance(events, dict):
        events = {name: whole(ids) for name, ids in events.items() if ids is not None}
    kept = {name: value for name, value in record.items() if value is not None}
    return kept | {"window": whole(record.get("window")), "events": events}


def checked_records(records: Iterable[Record], name: str, first: int = 1) -> Iterator[Record]:
    for number, record in enumerate(records, first):
        if not _is_match(record) and not _is_match(record := _with_whole_ids(record)):
            raise CepsimError(
                f"{name}, match {number} is malformed. A match looks like "
                '{"query": "q1", "window": 3, "events": {"a": 3, "b": [6, 8]}}.'
            )
        yield record
