"""The results table as a Parquet file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cepsim.errors import CepsimError
from cepsim.report.rows import MEASURES, Row, is_setting
from cepsim.results.files import replacing

FORMAT_VERSION = 1
WAITING = "waiting"  # the status of a point that has not run
_VERSION_KEY = b"cepsim.sweep.version"
_FIRST = ("point", "status", "error", "label", "engine", "cores", "seed")
_LAST = (
    "finished", "host", "code", "cepsim", "folder", "query_text", "settings", "all_options",
    "inputs",
)  # fmt: skip
# So that these have the same type in every table, even in one where they are all null.
_TYPES = {name: pa.int64() if name in ("cores", "seed") else pa.string() for name in _FIRST} | {
    name: pa.int64() if each.is_whole else pa.float64() for name, each in MEASURES.items()
}


def table_of(rows: Sequence[Row], has_measures: bool = True) -> pa.Table:
    seen = dict.fromkeys(name for row in rows for name in row)
    seen |= dict.fromkeys([*_FIRST, *(MEASURES if has_measures else ())])
    columns = {
        name: _column(name, [row.get(name) for row in rows]) for name in sorted(seen, key=_place)
    }
    return pa.table(columns, metadata={_VERSION_KEY: str(FORMAT_VERSION)})


def _place(name: str) -> tuple[int, int | str]:
    if name in _FIRST or name in _LAST:
        return (0, _FIRST.index(name)) if name in _FIRST else (6, _LAST.index(name))
    if name in MEASURES:
        return 3, list(MEASURES).index(name)
    return (1 if is_setting(name) else 4) + ("." in name), name


def _column(name: str, cells: list[Any]) -> pa.Array:
    """Typed by its cells. One that holds several kinds, as `slack = [0, "5s"]` does, is text."""
    kinds = set(map(type, cells)) - {type(None)}
    if name == "finished":
        return pa.array(cells, pa.string()).cast(pa.timestamp("ms", "UTC"))
    if len(kinds) <= 1 or kinds == {int, float}:
        try:
            return pa.array(cells, _TYPES.get(name))
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([x if x is None or isinstance(x, str) else json.dumps(x) for x in cells])


def write_rows(rows: Sequence[Row], path: Path) -> pa.Table:
    table = table_of(rows)
    with replacing(path) as file:
        pq.write_table(table, file)
    return table


def read_rows(path: Path) -> list[Row]:
    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
    except (OSError, pa.ArrowException) as error:
        raise CepsimError(f"Cannot read {path}: {error}") from None
    version = (table.schema.metadata or {}).get(_VERSION_KEY, b"").decode()
    if not version:
        raise CepsimError(f"{path} was not written by a sweep. Pick another folder.")
    if version != str(FORMAT_VERSION):
        raise CepsimError(
            f"{path} has format version {version}, and this cepsim reads version "
            f"{FORMAT_VERSION}. Upgrade cepsim."
        )
    ended = (row for row in table.to_pylist() if row["status"] != WAITING)
    rows = [{k: v for k, v in row.items() if v is not None} for row in ended]
    return [row | {"finished": row["finished"].isoformat(timespec="milliseconds")} for row in rows]
