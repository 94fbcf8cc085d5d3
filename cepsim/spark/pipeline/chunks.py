"""Read files, or a DataFrame, as chunks of rows that follow one another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.events.delimited import Dialect, find_dialect
from cepsim.events.json_text import is_json, is_line_by_line
from cepsim.events.places import line_breaks
from cepsim.events.sources import (
    PARQUET,
    Source,
    compression_of,
    files_in,
    head_of,
    read_file,
    read_parquet,
    read_rows,
    reading,
    text_of,
)
from cepsim.events.wanted import Wanted
from cepsim.spark.pipeline.blobs import pack, unpack
from cepsim.spark.pipeline.parts import Parts
from cepsim.spark.pipeline.row_starts import Scan, row_starts, scan

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Spread = Callable[[Sequence[Any]], Parts]

_TEXT_ROW_BYTES = 32  # about
_COUNTED_BYTES = 1 << 26


class _Whole(NamedTuple):
    path: Path

    def read(self, wanted: Wanted) -> Source:
        return read_file(self.path, str(self.path), wanted)


class _RowGroups(NamedTuple):
    path: Path
    groups: list[int]

    def read(self, wanted: Wanted) -> Source:
        with reading(str(self.path)):
            return Source(read_parquet(self.path, wanted, self.groups), "")


class _Lines(NamedTuple):
    """A text file's rows from one byte up to another."""

    path: Path
    dialect: Dialect | None  # None for JSON
    start: int
    stop: int

    def read(self, wanted: Wanted) -> Source:
        with reading(str(self.path), self._lines_before):
            body = _bytes_of(self.path, self.start, self.stop)
            return read_rows(body, 0, self.dialect, "", wanted)

    def _lines_before(self) -> int:
        with self.path.open("rb") as file:
            lines = 0
            while (left := self.start - file.tell()) > 0 and (
                read := file.read(min(left, _COUNTED_BYTES))
            ):
                lines += line_breaks(read + (b"" if read.endswith(b"\n") else file.readline()))
            return lines


_Split = _Whole | _RowGroups | _Lines


def _plain(table: pa.Table) -> pa.Table:
    """In types that can be taken from and joined."""

    def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        return column.cast(pa.large_string()) if column.type == pa.string_view() else column

    return pa.table(list(map(plain, table.columns)), names=table.column_names)


def _bytes_of(path: Path, start: int, stop: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(stop - start)


def of_files(spread: Spread, name: str, wanted: Wanted, chunk_rows: int) -> Parts:
    if name == "-" or "://" in name:
        raise CepsimError(
            f"Spark's workers cannot read '{name}'. Give a file or a folder that they all see, "
            "or load a DataFrame and call cepsim.spark.detect."
        )
    with reading(name):
        files = files_in(Path(name).expanduser().absolute())
        splits = [each for file in files for each in _splits(file, wanted, chunk_rows)]
    if rough := [each for each in splits if isinstance(each, _Lines)]:
        scans = iter(spread(rough).collect(_scan))
        splits = list(_at_row_starts(splits, scans))
    return spread(splits).map(partial(_read, name, wanted))


def _read(name: str, wanted: Wanted, _: int, split: _Split) -> Source:
    source = split.read(wanted)
    return source._replace(table=_plain(source.table), name=name)


def _splits(path: Path, wanted: Wanted, chunk_rows: int) -> list[_Split]:
    if compression_of(path):
        return [_Whole(path)]
    if (head := head_of(path)).startswith(PARQUET):
        return list(_row_groups(path, chunk_rows))
    size, step, text = path.stat().st_size, chunk_rows * _TEXT_ROW_BYTES, text_of(head, str(path))
    if size <= step or "\n" not in text.strip() or (is_json(text) and not is_line_by_line(text)):
        return [_Whole(path)]
    dialect = None if is_json(text) else find_dialect(text, wanted.special)
    starts = range(dialect.header_bytes(head) if dialect else 0, size, step) or [size]
    return [_Lines(path, dialect, at, min(at + step, size)) for at in starts]


def _row_groups(path: Path, chunk_rows: int) -> Iterator[_RowGroups]:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(path)
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    by_chunk: dict[int, list[int]] = {0: []}
    for group, before in zip(range(len(sizes)), accumulate(sizes, initial=0), strict=False):
        by_chunk.setdefault(before // chunk_rows, []).append(group)
    return (_RowGroups(path, groups) for groups in by_chunk.values())


def _scan(_: int, split: _Lines) -> Scan:
    with reading(str(split.path)):
        separator = split.dialect.separator if split.dialect else ""
        return scan(split.path, split.start, split.stop, separator)


def _at_row_starts(splits: list[_Split], scans: Iterator[Scan]) -> Iterator[_Split]:
    for _, group in groupby(splits, lambda split: split.path):
        of_file = list(group)
        if lines := [each for each in of_file if isinstance(each, _Lines)]:
            borders = [*row_starts([next(scans) for _ in lines]), lines[-1].stop]
            yield from (lines[0]._replace(start=a, stop=b) for a, b in pairwise(borders))
        else:
            yield from of_file


def of_frame(frame: "DataFrame", wanted: Wanted) -> Parts:
    """A chunk for each partition. It is kept on the workers' disks, so the frame runs once."""
    from pyspark import StorageLevel

    names, kept = frame.columns, [name for name in frame.columns if wanted.needs(name)]
    fields = [pa.field(name, pa.null()) for name in names]
    numbered = frame.toDF(*(f"c{index}" for index in range(len(names))))
    chosen = [f"c{index}" for index, name in enumerate(names) if wanted.needs(name)]

    def to_blobs(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch([[pack(pa.table(batch))]], pa.schema({"blob": pa.binary()}))

    def to_source(rows: Iterable[Any]) -> list[Source]:
        tables = [unpack(row.blob).rename_columns(kept) for row in rows]
        table = pa.concat_tables(tables) if tables else pa.table([pa.nulls(0)] * len(kept), kept)
        return [Source(_plain(wanted.among(fields, table, len(table))), "events")]

    blobs = numbered.select(*chosen).mapInArrow(to_blobs, "blob binary").rdd
    if blobs.getNumPartitions() == 0:
        blobs = blobs.context.parallelize([], 1)
    blobs = blobs.persist(StorageLevel.DISK_ONLY)
    return Parts(blobs.mapPartitions(to_source), blobs.getNumPartitions())
