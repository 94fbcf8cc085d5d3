"""Read files, or a DataFrame, as chunks of rows that follow one another."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.events.delimited import find_header
from cepsim.events.sources import Source, files_in, is_json, read_content, reading
from cepsim.spark.pipeline.blobs import pack, unpack
from cepsim.spark.pipeline.parts import Parts
from cepsim.spark.pipeline.row_starts import Scan, row_starts, scan

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Spread = Callable[[Sequence[Any]], Parts]

_TEXT_ROW_BYTES = 32  # about
_HEAD_BYTES = 1 << 16


class Wanted(NamedTuple):
    """The columns to load. The others keep only their names, for the messages."""

    names: Collection[str]  # in lower case
    header_words: Sequence[str]

    def has(self, name: str) -> bool:
        return name.strip().casefold() in self.names

    def of(self, table: pa.Table, names: Sequence[str], rows: int) -> pa.Table:
        loaded = (column for name, column in zip(table.column_names, table.columns, strict=True)
                  if self.has(name))  # fmt: skip
        cells = [_plain(next(loaded)) if self.has(name) else pa.nulls(rows) for name in names]
        return pa.table(cells, names=list(names))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


class _Whole(NamedTuple):
    path: Path

    def read(self, wanted: Wanted) -> Source:
        return _only(read_content(self.path, str(self.path), wanted.header_words), wanted)


class _RowGroups(NamedTuple):
    path: Path
    groups: list[int]

    def read(self, wanted: Wanted) -> Source:
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(self.path)
        names = file.schema_arrow.names
        table = file.read_row_groups(
            self.groups, list(filter(wanted.has, names)), use_threads=False
        )
        rows = sum(file.metadata.row_group(group).num_rows for group in self.groups)
        return Source(wanted.of(table, names, rows), "")


class _Lines(NamedTuple):
    """A text file's rows from one byte up to another."""

    path: Path
    header: bytes
    separator: str  # empty for JSON
    start: int
    stop: int

    def read(self, wanted: Wanted) -> Source:
        body = _bytes_of(self.path, self.start, self.stop)
        if not (body.strip() or self.header):
            return Source(pa.table({}), "", is_text_file=True)
        where = f" (from byte {self.start:,} on)" * (self.start > len(self.header))
        source = read_content(self.header + body, f"{self.path}{where}", wanted.header_words)
        unusable = {name: why + where for name, why in source.unusable.items()}
        return _only(source._replace(unusable=unusable), wanted)


_Split = _Whole | _RowGroups | _Lines


def _only(source: Source, wanted: Wanted) -> Source:
    table = source.table
    return source._replace(table=wanted.of(table, table.column_names, len(table)))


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
        scans = dict(zip(rough, spread(rough).collect(_scan), strict=True))
        splits = list(_at_row_starts(splits, scans))
    return spread(splits).map(partial(_read, name, wanted))


def _read(name: str, wanted: Wanted, _: int, split: _Split) -> Source:
    with reading(str(split.path)):
        return split.read(wanted)._replace(name=name)


def _splits(path: Path, wanted: Wanted, chunk_rows: int) -> list[_Split]:
    head = _bytes_of(path, 0, _HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return list(_row_groups(path, chunk_rows))
    size, step = path.stat().st_size, chunk_rows * _TEXT_ROW_BYTES
    text = head.decode("utf-8-sig", errors="replace")
    if size <= step or head.startswith(b"\x1f\x8b") or b"\0" in head or b"\n" not in head:
        return [_Whole(path)]
    header, separator = b"", ""
    if not is_json(text):
        above, separator, _ = find_header(text, wanted.header_words)
        header = b"".join(head.splitlines(keepends=True)[: above + 1])
    starts = range(len(header), size, step) or [size]
    return [_Lines(path, header, separator, at, min(at + step, size)) for at in starts]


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
        return scan(split.path, split.start, split.stop, split.separator)


def _at_row_starts(splits: list[_Split], scans: dict[_Lines, Scan]) -> Iterator[_Split]:
    for _, group in groupby(splits, lambda split: split.path):
        of_file = list(group)
        if lines := [each for each in of_file if isinstance(each, _Lines)]:
            borders = [*row_starts([scans[each] for each in lines]), lines[-1].stop]
            yield from (lines[0]._replace(start=a, stop=b) for a, b in pairwise(borders))
        else:
            yield from of_file


def of_frame(frame: "DataFrame", wanted: Wanted) -> Parts:
    """A chunk for each partition. It is kept on the workers' disks, so the frame runs once."""
    from pyspark import StorageLevel

    names, kept = frame.columns, [name for name in frame.columns if wanted.has(name)]
    numbered = frame.toDF(*(f"c{index}" for index in range(len(names))))
    chosen = [f"c{index}" for index, name in enumerate(names) if wanted.has(name)]

    def to_blobs(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch([[pack(pa.table(batch))]], pa.schema({"blob": pa.binary()}))

    def to_source(rows: Iterable[Any]) -> list[Source]:
        tables = [unpack(row.blob).rename_columns(kept) for row in rows]
        table = pa.concat_tables(tables) if tables else pa.table([pa.nulls(0)] * len(kept), kept)
        return [Source(wanted.of(table, names, len(table)), "events")]

    blobs = numbered.select(*chosen).mapInArrow(to_blobs, "blob binary").rdd
    if blobs.getNumPartitions() == 0:
        blobs = blobs.context.parallelize([], 1)
    blobs = blobs.persist(StorageLevel.DISK_ONLY)
    return Parts(blobs.mapPartitions(to_source), blobs.getNumPartitions())
