"""Read result files back, ours or another program's."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.events.sources import open_source, read_json_objects
from cepsim.results.tables import EVENTS_PREFIX, VALUES_PREFIX, iso_text

Record = dict[str, Any]


class Cell(str):
    """A value read from CSV, which does not say whether it is text or JSON."""

    def parsed(self) -> Any:
        with suppress(ValueError):
            return json.loads(self.replace("inf", "1e999"))
        return str(self)


def read_file(name: str) -> list[Record]:
    """The matches in a result file, as records."""
    path = Path(name).expanduser()
    try:
        if path.name.lower().endswith((".csv", ".csv.gz")):
            import pyarrow.csv

            parse = pyarrow.csv.ParseOptions(newlines_in_values=True)
            names = pyarrow.csv.open_csv(path, parse_options=parse).schema.names
            as_text = pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""],
                strings_can_be_null=True, quoted_strings_can_be_null=False,
            )  # fmt: skip
            table = pyarrow.csv.read_csv(path, parse_options=parse, convert_options=as_text)
            records = [_from_flat(_unescaped(row)) for row in _rows(table, name)]
        elif path.suffix.lower() == ".parquet":
            table = open_source(name, ()).table
            table = pa.table(list(map(iso_text, table.columns)), names=table.column_names)
            records = list(map(_from_flat, _rows(table, name)))
        else:
            records = read_json_objects(path, name)
    except (OSError, pa.ArrowException) as error:
        raise CepsimError(
            f"Cannot read {name}: {getattr(error, 'strerror', '') or error}."
        ) from None
    return checked_records(records, name)


def _rows(table: pa.Table, name: str) -> list[Record]:
    if not {"query", "window"} <= set(table.column_names):
        raise CepsimError(f"{name} is not a result: it has no columns 'query' and 'window'.")
    return table.to_pylist()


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


def checked_records(records: list[Record], name: str) -> list[Record]:
    for number, record in enumerate(records, 1):
        if not _is_match(record):
            raise CepsimError(
                f"{name}, match {number} is malformed. A match looks like "
                '{"query": "q1", "window": 3, "events": {"a": 3, "b": [6, 8]}}.'
            )
    return records
