"""Write result files: JSON Lines, CSV and Parquet."""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError
from cepsim.events.shapes import is_text
from cepsim.results.jsonl import json_lines, json_text
from cepsim.results.tables import EVENTS_PREFIX, iso_text

SUFFIXES = (".jsonl", ".csv", ".parquet")

# A spreadsheet would run these as formulas. A leading apostrophe keeps them text.
FORMULA = r"('*[-+=@\t\r])"
# Its open quote makes it neither JSON nor a row of CSV.
_CUT_SHORT = b'\n"cepsim was stopped before it had written everything\n'


def flat_table(tables: dict[str, pa.Table]) -> pa.Table:
    """All queries in one table. A name that comes again with another type gets `@query`."""
    types: dict[str, pa.DataType] = {}
    parts = []
    for query, table in tables.items():
        names = [
            field.name if types.setdefault(field.name, field.type) == field.type
            else f"{field.name}@{query}"
            for field in table.schema
        ]  # fmt: skip
        parts.append(
            table.rename_columns(names).add_column(0, "query", pa.repeat(query, len(table)))
        )
    return pa.concat_tables(parts, promote_options="default")


def check_destination(path: str | os.PathLike[str], suffixes: tuple[str, ...] = SUFFIXES) -> Path:
    destination = Path(path).expanduser()
    if destination.suffix.lower() not in suffixes:
        raise CepsimError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")
    if not destination.parent.is_dir():
        raise CepsimError(f"Cannot write {path}: there is no folder {destination.parent}.")
    return destination


def check_spares(destination: Path, inputs: Iterable[str | os.PathLike[str] | None]) -> None:
    """Refuse to write over an input, or over a folder that holds one."""
    for name in filter(None, inputs):
        source = os.path.expanduser(name)
        if destination.exists() and os.path.exists(source):
            holders = Path(source).resolve().parents
            if any(map(destination.samefile, [Path(source), *holders])):
                raise CepsimError(
                    f"Writing {destination} would overwrite an input. Pick another name."
                )


@contextmanager
def replacing(destination: Path) -> Iterator[BinaryIO]:
    """A file that takes the destination's place only if the block ends well."""
    target = destination.resolve()
    draft = target.with_name(f".cepsim-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise CepsimError(f"Cannot write {destination}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):  # it is gone, or could never be made
            draft.unlink()


@contextmanager
def standard_output() -> Iterator[BinaryIO]:
    """A reader such as `head` may stop early. If the writer does, a file is made to show it."""
    descriptor = sys.stdout.fileno()
    before = os.fstat(descriptor)
    try:
        with suppress(BrokenPipeError), open(descriptor, "wb", closefd=False) as out:
            yield out
    except BaseException as error:
        with suppress(OSError):
            if stat.S_ISREG(before.st_mode):
                _mark_cut_short(descriptor, before.st_size)
        if isinstance(error, OSError):
            raise CepsimError(f"Cannot write to standard output: {error.strerror}.") from None
        raise


def _mark_cut_short(descriptor: int, start: int) -> None:
    end = os.lseek(descriptor, 0, os.SEEK_END)
    with suppress(OSError):
        if os.write(descriptor, _CUT_SHORT) == len(_CUT_SHORT):
            return
    # On a full disk, the mark takes the place of the last bytes, but of none from before `start`.
    os.ftruncate(descriptor, os.lseek(descriptor, max(end - len(_CUT_SHORT), start), os.SEEK_SET))
    os.write(descriptor, _CUT_SHORT)


def write_file(tables: dict[str, pa.Table], path: str | os.PathLike[str]) -> None:
    destination = check_destination(path)
    with replacing(destination) as file:
        if destination.suffix.lower() == ".jsonl":
            file.writelines(json_lines(tables))
        else:
            write_table(flat_table(tables), file, destination.suffix)


def write_table(table: pa.Table, file: BinaryIO, suffix: str, header: bool = True) -> None:
    """Parquet if the suffix says so, and otherwise CSV."""
    import pyarrow.csv
    import pyarrow.parquet

    if suffix.lower() == ".parquet":
        # Ids seldom repeat, but lie close together. Differences take half the time and room.
        ids = {
            field.name: "DELTA_BINARY_PACKED"
            for field in table.schema
            if field.type == pa.int64() and field.name.startswith(("window", EVENTS_PREFIX))
        }
        others = [name for name in table.column_names if name not in ids]
        pyarrow.parquet.write_table(table, file, use_dictionary=others, column_encoding=ids)
    else:
        options = pyarrow.csv.WriteOptions(include_header=header)
        cells = [_csv_cells(column.combine_chunks()) for column in table.columns]
        names = _csv_cells(pa.array(table.column_names, pa.string())).to_pylist()
        pyarrow.csv.write_csv(pa.table(cells, names=names), file, options)


def _csv_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_text(column):
        return pc.replace_substring_regex(column, f"^{FORMULA}", r"'\1")
    return json_text(column) if pa.types.is_nested(column.type) else iso_text(column)
