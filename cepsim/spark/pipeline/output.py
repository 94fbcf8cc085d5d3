"""Put the pieces' matches in window order, and write them or make a DataFrame of them."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import pyarrow as pa

from cepsim.errors import CepsimError
from cepsim.events.kinds import Ints
from cepsim.results.files import check_destination, flat_table, replacing, write_table
from cepsim.results.jsonl import json_lines
from cepsim.results.tables import iso_text, short_offsets
from cepsim.spark.failures import on_driver
from cepsim.spark.pipeline.blobs import pack, unpack
from cepsim.spark.pipeline.dealing import Places, dealt
from cepsim.spark.pipeline.matching import OPENS
from cepsim.spark.pipeline.parts import Parts

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_PART = re.compile(r"part-\d{5}-\d{7}\.parquet")
_BATCH_ROWS = 1 << 16


def merged(matches: Parts, borders: Ints) -> Parts:
    """Several streams' matches as one order, cut at some ticks."""

    def deal(_: int, table: pa.Table | None) -> Iterator[tuple[int, bytes]]:
        if table is not None:
            for part, rows in dealt(table, borders.searchsorted(table[OPENS[0]].to_numpy())):
                yield part, pack(rows)

    return matches.shuffle(len(borders) + 1, deal).map(_sorted)


def _sorted(_: int, blobs: list[bytes]) -> pa.Table | None:
    """A window's matches come from one piece, and the sort keeps their order."""
    if not blobs:
        return None
    table = pa.concat_tables(map(unpack, blobs)).combine_chunks()
    order = Places(*(table[name].to_numpy() for name in OPENS)).order
    return table if order is None else table.take(order)


def finished(empty: pa.Table, _: int, table: pa.Table | None) -> pa.Table:
    return empty if table is None else table.select(empty.column_names)


def _flat(empties: dict[str, pa.Table], query: str, table: pa.Table) -> pa.Table:
    return flat_table(empties | {query: table})


def check_folder(path: str | os.PathLike[str]) -> Path:
    destination = check_destination(path, (".parquet",)).resolve()
    if destination.is_dir() and not all(_PART.fullmatch(x.name) for x in destination.iterdir()):
        raise CepsimError(f"Cannot write {path}: that folder holds more than an earlier result.")
    return destination


def write_parquet(results: dict[str, Parts], empties: dict[str, pa.Table], path: Path) -> int:
    """A folder of files, in order by name. It takes the destination's place only when whole."""
    draft, old = (path.with_name(f".{path.name}.{uuid.uuid4().hex}.{x}") for x in ("part", "old"))
    try:
        draft.mkdir()
        written = {
            name: count
            for number, (query, parts) in enumerate(results.items())
            for name, count in parts.collect(partial(_write, draft, empties, number, query))
        }
        if not written.keys() - {""} <= {each.name for each in draft.iterdir()}:
            raise CepsimError(f"Cannot write {path}: Spark's workers do not share its folder.")
        for each in draft.iterdir():  # what a lost worker had begun
            if each.name not in written:
                each.unlink()
        if path.exists():
            check_folder(path).rename(old)
        draft.rename(path)
    except OSError as error:
        raise CepsimError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(old) if old.is_dir() else old.unlink(missing_ok=True)
    return sum(written.values())


def _write(
    folder: Path, empties: dict[str, pa.Table], number: int, query: str, index: int, table: pa.Table
) -> tuple[str, int]:
    import pyarrow.parquet

    if len(table) == 0 and (number or index):  # the first is kept, for the columns
        return "", 0
    name = f"part-{number:05}-{index:07}.parquet"
    with replacing(folder / name) as file:
        flat = _flat(empties, query, table)
        pyarrow.parquet.write_table(flat, file, use_dictionary=["query"])
    return name, len(table)


def write_text(
    results: dict[str, Parts], empties: dict[str, pa.Table], file: BinaryIO, suffix: str
) -> int:
    """JSON Lines or CSV. One file has one writer, so this goes through the driver, part by part."""
    count, is_csv = 0, suffix.lower() == ".csv"
    if is_csv:
        write_table(flat_table(empties), file, suffix)
    for query, parts in results.items():
        for table in map(unpack, parts.stream(lambda _, table: pack(table))):
            count += len(table)
            if is_csv:
                write_table(_flat(empties, query, table), file, suffix, header=False)
            else:
                file.writelines(json_lines({query: table}))
    return count


def data_frame(
    spark: "SparkSession", results: dict[str, Parts], empties: dict[str, pa.Table]
) -> "DataFrame":
    """It is computed at once and kept on the workers' disks, so that errors come now."""
    from pyspark import StorageLevel
    from pyspark.sql.pandas.types import from_arrow_schema

    def blobs(query: str, _: int, table: pa.Table) -> Sequence[tuple[bytes]]:
        flat = _for_spark(_flat(empties, query, table))
        return [(pack(flat.slice(at, _BATCH_ROWS)),) for at in range(0, len(flat), _BATCH_ROWS)]

    def to_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for blob in (blob for batch in batches for blob in batch["blob"].to_pylist()):
            yield from unpack(blob).to_batches()

    rows = [parts.map(partial(blobs, query)).rdd.flatMap(iter) for query, parts in results.items()]
    kept = spark.sparkContext.union(rows).persist(StorageLevel.DISK_ONLY)
    with on_driver():
        kept.count()
    schema = from_arrow_schema(_for_spark(flat_table(empties)).schema)
    return spark.createDataFrame(kept, "blob binary").mapInArrow(to_batches, schema)


def _for_spark(table: pa.Table) -> pa.Table:
    """Spark has no nanoseconds, so such date-times come as ISO text."""

    def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
        is_fine = pa.types.is_timestamp(column.type) and column.type.unit == "ns"
        return short_offsets(iso_text(column) if is_fine else column)

    return pa.table(list(map(plain, table.columns)), table.column_names)
