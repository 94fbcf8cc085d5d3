"""Turn whatever holds events or results into an Arrow table."""

import io
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError
from cepsim.events.delimited import read_delimited
from cepsim.events.kinds import Ints


class Source(NamedTuple):
    table: pa.Table
    name: str  # for messages
    separator: str = ""  # of a file whose cells are all text that still needs a type
    is_text_file: bool = False
    unusable: Mapping[str, str] = {}  # columns that Arrow could not hold, and why
    rows: Ints | None = None  # if it is only a part: each row's index in the whole

    def row_number(self, row: int) -> int:
        """As users count, from 1."""
        return 1 + (row if self.rows is None else int(self.rows[row]))


def open_source(source: Any, header_words: Sequence[str]) -> Source:
    """`header_words` are column names by which the header of a CSV file is recognised."""
    if isinstance(source, Source):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_path(os.fspath(source), header_words)
    if isinstance(source, list | tuple):
        return _from_dicts(source, "events")
    if type(source).__module__.partition(".")[0] == "pandas" and hasattr(source, "columns"):
        levels = [level for level in source.index.names if level and level not in source.columns]
        frame = source.reset_index(levels) if levels else source
        return _from_columns(((str(name), cells) for name, cells in frame.items()), "events")
    if hasattr(source, "__arrow_c_stream__"):
        with suppress(pa.ArrowException):  # a single column has this interface too
            return Source(pa.table(source), "events")
    raise CepsimError(
        f"Cannot read events from a {type(source).__name__}. Give a path, a list of dicts, "
        "or an Arrow, pandas or Polars table."
    )


def _open_path(name: str, header_words: Sequence[str]) -> Source:
    path = Path(name).expanduser()
    with reading(name):
        if name != "-" and path.is_file():
            return read_content(path, name, header_words)
        # The readers seek, so a pipe goes through a file.
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "piped")
            with (
                copy.open("wb") as out,
                sys.stdin.buffer if name == "-" else path.open("rb") as pipe,
            ):
                shutil.copyfileobj(pipe, out)
            return read_content(copy, "standard input" if name == "-" else name, header_words)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CepsimError(f"Cannot read {name}: {error.strerror or error}.") from None
    except pa.ArrowException as error:
        raise CepsimError(f"Cannot read {name}: {error}") from None


def files_in(path: Path) -> list[Path]:
    """A file, or a folder's files by name, without those that start with `.` or `_`."""
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.iterdir() if not each.name.startswith((".", "_")))
    if not found or not all(map(Path.is_file, found)):
        raise CepsimError(f"Cannot read {path}: a folder must hold files, and only files.")
    return found


def open_bytes(path: Path | bytes) -> pa.NativeFile:
    if isinstance(path, bytes):
        return pa.BufferReader(path)
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    return pa.input_stream(path, compression="gzip" if gzipped else None)


def read_content(path: Path | bytes, name: str, header_words: Sequence[str]) -> Source:
    """The format is told by content, since a pipe has no file name."""
    with open_bytes(path) as stream:
        head = stream.read(1 << 16)
    if head.startswith(b"PAR1"):
        import pyarrow.parquet

        with open_bytes(path) as stream:
            seekable = stream if stream.seekable() else pa.BufferReader(stream.read_buffer())
            return Source(pyarrow.parquet.ParquetFile(seekable).read(), name)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise CepsimError(f"{name} is a workbook or a zip archive. Save the events as CSV.")
    text = head.decode("utf-8-sig", errors="replace")
    if text[:200].count("\0") > 8:
        raise CepsimError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    if not text.strip():
        raise CepsimError(f"{name} is empty. Even a CSV file with no events has a header.")
    if is_json(text):
        return _read_json_lines(path, name)._replace(is_text_file=True)
    with open_bytes(path) as stream:
        table, separator = read_delimited(stream, name, text, header_words)
    return Source(table, name, separator, is_text_file=True)


def is_json(head: str) -> bool:
    return bool(re.match(r"\s*((#|//|```).*\s*)*(\{|\[\s*[{\]])", head))


def _read_json_lines(path: Path | bytes, name: str) -> Source:
    import pyarrow.json

    def read(schema: pa.Schema | None) -> pa.Table:
        with open_bytes(path) as stream:
            options = pyarrow.json.ParseOptions(explicit_schema=schema)
            return pyarrow.json.read_json(stream, parse_options=options)

    # Python's reader is slower, but names the line, lets one bad column pass, and keeps integers.
    with suppress(pa.ArrowException):
        table = read(None)
        # Date-times stay text, to be read just like those in CSV.
        if dated := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            table = read(pa.schema([(column, pa.string()) for column in dated]))
        floats = (column for column in table.columns if pa.types.is_floating(column.type))
        if not any((pc.max(pc.abs(column)).as_py() or 0) >= 2**63 for column in floats):
            return Source(table, name)
    return _from_dicts(list(json_objects(path, name)), name)


def json_objects(path: Path | bytes, name: str) -> Iterator[dict[str, Any]]:
    with open_bytes(path) as stream:
        lines = (line for text in io.BufferedReader(stream) for line in text.splitlines())
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                found = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "not UTF-8, or nested too deep")
                raise CepsimError(
                    f"{name}, line {number}: {cause}. "
                    "Each line must hold one JSON object, with no array around them."
                ) from None
            if not isinstance(found, dict):
                raise CepsimError(f"{name}, line {number}: each line must hold one JSON object.")
            yield found


def _from_dicts(rows: Sequence[Any], name: str) -> Source:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise CepsimError(f"{name}, data row {number}: expected a dict, not {row!r}.")
    keys = dict.fromkeys(key for row in rows for key in row)
    return _from_columns(((str(key), [row.get(key) for row in rows]) for key in keys), name)


def _from_columns(columns: Iterable[tuple[str, Any]], name: str) -> Source:
    arrays, names, unusable = [], [], {}
    for column, cells in columns:
        try:
            arrays.append(_array(cells))
        except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
            arrays.append(pa.nulls(len(cells)))
            unusable[column] = str(error)
        names.append(column)
    return Source(pa.table(arrays, names=names), name, unusable=unusable)


def _array(cells: Any) -> pa.Array:
    """Arrow would quietly turn mixed Python objects into the first one's type."""
    if isinstance(cells, list) or cells.dtype == object:
        cells = list(cells)
        if set(map(type, cells)) - {type(None)} not in ({str}, {float}, {bool}):
            _check_alike(cells)
        if any(getattr(cell, "nanosecond", 0) > 0 for cell in cells):
            cells = [
                cell.isoformat() if isinstance(cell, datetime) and cell == cell else None
                for cell in cells
            ]
    return pa.array(cells, from_pandas=True)


def _sort_of(cell: Any) -> Any:
    if cell is None or type(cell).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool
    if isinstance(cell, Real):
        return Real if cell == cell else None
    if isinstance(cell, datetime):
        return datetime, cell.tzinfo is None
    return (
        list
        if isinstance(cell, tuple | np.ndarray)
        else str
        if isinstance(cell, str)
        else type(cell)
    )


def _check_alike(cells: list[Any]) -> None:
    first: dict[Any, str] = {}
    for row, cell in enumerate(cells, 1):
        if type(cell) is int:
            if not -(2**63) <= cell < 2**63:
                raise ValueError(f"data row {row} holds {cell}, which is too large for 64 bits.")
            sort = Real
        elif (sort := _sort_of(cell)) is None:
            continue
        if sort not in first:
            first[sort] = f"data row {row} holds {cell!r}"
            if len(first) == 2:
                raise ValueError(f"{', but '.join(first.values())}. A column has one type.")
