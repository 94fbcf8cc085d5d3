"""Turn whatever holds events into an Arrow table."""

import io
import mmap
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.events.delimited import Dialect, find_dialect, read_delimited
from cepsim.events.json_text import is_json, objects_in, read_json
from cepsim.events.kinds import Ints
from cepsim.events.mixed import joined_tables
from cepsim.events.objects import table_of_columns, table_of_rows
from cepsim.events.places import BadLine, Content
from cepsim.events.wanted import Wanted, plain_name

HEAD_BYTES = 1 << 20
PARQUET = b"PAR1"

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive", b"\xd0\xcf\x11\xe0": "a workbook",
    b"ARROW1": "an Arrow or Feather file", b"ORC\n": "an ORC file", b"Obj\x01": "an Avro file",
    b"SQLite format": "an SQLite database", b"\xfd7zXZ": "an xz archive", b"%PDF": "a PDF file",
    b"<?xml": "XML", b"<!DOCTYPE": "a web page", b"<!doctype": "a web page", b"<html": "a web page",
    b"version https://git-lfs": "only a Git LFS pointer",
}  # fmt: skip


class Source(NamedTuple):
    table: pa.Table
    name: str  # for messages
    separator: str = ""  # of a file whose cells are all text that still needs a type
    decimal_mark: str = "."
    is_text_file: bool = False
    rows: Ints | None = None  # if it is only a part: each row's index in the whole

    def row_number(self, row: int) -> int:
        """As users count, from 1."""
        return 1 + (row if self.rows is None else int(self.rows[row]))


def open_source(source: Any, wanted: Wanted) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_path(os.fspath(source), wanted)
    return Source(_table_of(source, wanted), "events")


def _table_of(source: Any, wanted: Wanted) -> pa.Table:
    if isinstance(source, list | tuple):
        for number, row in enumerate(source, 1):
            if type(row) is not dict and not isinstance(row, Mapping):
                raise CepsimError(f"events, data row {number}: expected a dict, not {row!r}.")
        return table_of_rows(source, wanted)
    if type(source).__module__.partition(".")[0] == "pandas" and hasattr(source, "columns"):
        levels = [level for level in source.index.names if level and level not in source.columns]
        frame = source.reset_index(levels) if levels else source
        return table_of_columns(((str(name), cells) for name, cells in frame.items()), wanted)
    if isinstance(source, Mapping):
        sizes = {
            len(x) if isinstance(x, Sized) and type(x) is not str else -1 for x in source.values()
        }
        if len(sizes) > 1 or -1 in sizes:
            raise CepsimError("A dict of events must hold columns, all of the same length.")
        return table_of_columns(((str(name), cells) for name, cells in source.items()), wanted)
    if hasattr(source, "__arrow_c_stream__"):
        with suppress(pa.ArrowException):  # a single column has this interface too
            return wanted.only(pa.table(source))
    raise CepsimError(
        f"Cannot read events from a {type(source).__name__}. Give a path, a list of dicts, "
        "a dict of columns, or an Arrow, pandas or Polars table."
    )


def _open_path(name: str, wanted: Wanted) -> Source:
    path = Path(name).expanduser()
    with reading(name):
        if name == "-":
            return read_file(sys.stdin.buffer.read(), "standard input", wanted)
        if path.is_dir():
            parts = [read_file(each, str(each), wanted) for each in files_in(path)]
            return joined([each._replace(name=name) for each in parts])
        return read_file(path if path.is_file() else path.read_bytes(), name, wanted)  # a pipe


@contextmanager
def reading(name: str, lines_before: Callable[[], int] = lambda: 0) -> Iterator[None]:
    try:
        yield
    except BadLine as error:
        raise CepsimError(f"{name}, line {lines_before() + error.line}: {error}") from None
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


def compression_of(file: Path | bytes) -> str | None:
    if isinstance(file, Path):
        with file.open("rb") as opened:
            file = opened.read(8)
    return next((name for mark, name in _COMPRESSIONS.items() if file.startswith(mark)), None)


def open_bytes(file: Path | bytes) -> pa.NativeFile:
    plain = pa.py_buffer(file) if isinstance(file, bytes) else pa.OSFile(os.fsencode(file))
    return pa.input_stream(plain, compression=compression_of(file))


def head_of(file: Path | bytes) -> bytes:
    """The format is told by content, since a pipe has no file name."""
    with open_bytes(file) as stream:
        return stream.read(HEAD_BYTES)


def text_of(head: bytes, name: str) -> str:
    for mark, what in _OTHER_FORMATS.items():
        if head.startswith(mark):
            raise CepsimError(f"{name} is {what}. cepsim reads CSV, JSON and Parquet.")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or head[:200].count(0) > 8:
        raise CepsimError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return head.decode("utf-8-sig", errors="replace")


def read_file(file: Path | bytes, name: str, wanted: Wanted) -> Source:
    with reading(name), open_bytes(file) as stream:
        head = head_of(file)
        if head.startswith(PARQUET):
            seekable = stream if stream.seekable() else pa.BufferReader(stream.read_buffer())
            return Source(read_parquet(seekable, wanted), name)
        text = text_of(head, name)
        if not text.strip():
            raise CepsimError(f"{name} is empty. Even a CSV file with no events has a header.")
        content = _unpacked(stream) if compression_of(file) else _mapped(file)
        if not is_json(text):
            dialect = find_dialect(text, wanted.special)
            return read_rows(content, dialect.header_bytes(head), dialect, name, wanted)
        source = read_rows(content, 0, None, name, wanted)
    if len(source.table) == 1 and not any(map(wanted.is_special, source.table.column_names)):
        raise CepsimError(
            f"{name} is one JSON object, with no key '{wanted.special[0]}'. Save the events as an "
            "array, or one to a line (in pandas, orient='records'), or name the key with --ts."
        )
    return source


def _unpacked(stream: pa.NativeFile) -> bytes:
    """The stream's own `read` would hold all the bytes twice."""
    shutil.copyfileobj(stream, whole := io.BytesIO(), 1 << 20)
    return whole.getvalue()


def _mapped(file: Path | bytes) -> Content:
    if isinstance(file, bytes):
        return file
    with file.open("rb") as opened:
        return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)


def read_rows(
    content: Content, start: int, dialect: Dialect | None, name: str, wanted: Wanted
) -> Source:
    """With no dialect, they are JSON."""
    if dialect is None:
        head = content[:HEAD_BYTES].decode("utf-8-sig", errors="replace")
        return Source(read_json(content, head, wanted), name, is_text_file=True)
    table = read_delimited(content, start, dialect, wanted)
    return Source(table, name, dialect.separator, dialect.decimal_mark, is_text_file=True)


def read_parquet(file: Any, wanted: Wanted, groups: Sequence[int] | None = None) -> pa.Table:
    import pyarrow.parquet

    opened = pyarrow.parquet.ParquetFile(file)
    metadata, schema = opened.metadata, opened.schema_arrow
    groups = range(metadata.num_row_groups) if groups is None else groups
    # Types are few, and a file holds them as a dictionary already.
    coded = [x.name for x in schema if x.name in wanted.special[1:2] and x.type == pa.string()]
    opened = pyarrow.parquet.ParquetFile(file, metadata=metadata, read_dictionary=coded)
    loaded = opened.read_row_groups(groups, list(filter(wanted.needs, dict.fromkeys(schema.names))))
    return wanted.among(schema, loaded, sum(metadata.row_group(each).num_rows for each in groups))


def joined(sources: Sequence[Source]) -> Source:
    """The files of a folder, or the parts of a file."""
    first = sources[0]
    if len({bool(each.separator) for each in sources}) > 1:
        raise CepsimError(f"The files in {first.name} differ in their format.")
    spellings = {plain_name(name): name for name in first.table.column_names}
    for names in {tuple(each.table.column_names) for each in sources if first.separator}:
        for name in set(names) - set(first.table.column_names):
            if (other := spellings.setdefault(plain_name(name), name)) not in names:
                raise CepsimError(f"Some files in {first.name} have '{other}', and some '{name}'.")
    with reading(first.name):
        table = joined_tables([each.table for each in sources])
    rows = [each.rows for each in sources if each.rows is not None]
    marks = {each.decimal_mark for each in sources}
    return first._replace(
        table=table,
        decimal_mark=marks.pop() if len(marks) == 1 else "",
        rows=np.concatenate(rows) if rows else None,
    )


def json_objects(file: Path | bytes, name: str) -> Iterator[dict[str, Any]]:
    with reading(name), open_bytes(file) as stream:
        yield from objects_in(stream)
