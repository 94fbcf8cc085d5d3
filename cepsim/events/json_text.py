"""JSON objects: one to a line, in an array, or each over several lines."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import in_parallel
from cepsim.events.mixed import joined_tables
from cepsim.events.objects import table_of_rows
from cepsim.events.places import BadLine, Content, decoded, line_breaks
from cepsim.events.times import DECIMALS
from cepsim.events.wanted import Wanted

_BLOCK_BYTES = 1 << 21
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")
_BETWEEN_BYTES = b" \t\r\n,[]"
_FINEST = 19  # decimals that leave room in 128 bits for any time
_BOM = "\ufeff".encode()


def is_json(head: str) -> bool:
    return bool(re.match(r"\s*+((#|//|```)[^\r\n]*+\s*+)*+(\{|\[\s*[{\]])", head))


def joint_of(head: str) -> bytes:
    """What stands from the first object's last byte to the next one's first, if the head shows."""
    with suppress(ValueError, RecursionError):
        _, end = json.JSONDecoder().raw_decode(head, _skip(head, 0))
        if head.startswith("{", following := _skip(head, end)):
            return head[end - 1 : following + 1].encode()
    return b""


def is_line_by_line(head: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(head.lstrip().partition("\n")[0]), dict)
    return False


def _skip(text: str, at: int) -> int:
    between = _BETWEEN.match(text, at)
    assert between is not None
    return between.end()


def read_json(content: Content, head: str, wanted: Wanted) -> pa.Table:
    """Blocks are cut where objects seem to meet. If they don't meet there, the block before
    is no JSON, and the rest of the file is read as one."""
    if head.lstrip().startswith("[") and not content[-1000:].rstrip().endswith(b"]"):
        raise BadLine(line_breaks(content) + 1, "the array has no closing ]. Is the file whole?")
    joint, starts = joint_of(head), [len(_BOM) * (content[: len(_BOM)] == _BOM)]
    while joint and (found := content.find(joint, starts[-1] + _BLOCK_BYTES)) >= 0:
        starts.append(found + 1)

    def attempt(span: tuple[int, int]) -> pa.Table | None:
        with suppress(BadLine):
            return _read_block(content[slice(*span)], joint, wanted)
        return None

    tables = in_parallel(attempt, list(zip(starts, [*starts[1:], len(content)], strict=True)))
    for index, table in enumerate(tables):
        if table is None:
            try:
                tables[index:] = [_read_by_python(content[starts[index] :], wanted)]
            except BadLine as error:
                error.line += line_breaks(content, starts[index])
                raise
            break
    return joined_tables(tables)


def _read_block(block: bytes, joint: bytes, wanted: Wanted) -> pa.Table:
    # No string may hold a line break. So where these replace too much, Arrow only refuses.
    lines, decimals = block.strip(_BETWEEN_BYTES), DECIMALS
    lines = lines.replace(joint, b"}\n{") if b"," in joint else lines
    while True:
        try:
            table = _read_by_arrow(lines, wanted, decimals)
        except pa.ArrowException as error:
            if b"NaN" in lines:
                lines = lines.replace(b"NaN", b"\nnull")
            elif decimals < _FINEST and "decimal" in str(error):
                decimals = _FINEST
            else:
                return _read_by_python(block, wanted)
        else:
            return _read_by_python(block, wanted) if _may_have_rounded(table) else table


def _may_have_rounded(table: pa.Table) -> bool:
    """Arrow makes floats of integers that are too large for it."""
    floats = (column for column in table.columns if pa.types.is_floating(column.type))
    return any((pc.max(pc.abs(column)).as_py() or 0) >= 2**63 for column in floats)


def _read_by_arrow(lines: bytes, wanted: Wanted, decimals: int) -> pa.Table:
    import pyarrow.json

    def read(text: bytes, fields: list[pa.Field]) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(text) + 1, 1 << 30)),
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields)),
        )

    guess = pa.schema([])
    with suppress(pa.ArrowException):  # the first object mostly spares a second reading
        guess = read(lines[: lines.find(b"\n{") + 1], []).schema
    overruled = partial(_overruled, wanted=wanted, exact=pa.decimal128(38, decimals))
    table = read(lines, overruled(guess))
    if overruled(table.schema, is_kept=False):
        guess, table = table.schema, read(lines, overruled(table.schema))
    order = dict.fromkeys([*guess.names, *table.column_names])
    return wanted.only(table.select(list(order)))


def _overruled(
    fields: Any, wanted: Wanted, exact: pa.DataType, prefix: str = "", is_kept: bool = True
) -> list[pa.Field]:
    """Where Arrow's own types won't do. Date-times stay text, to be read just like those in CSV.
    Times and ids with a decimal point keep all their digits. `is_kept` lists those that already
    are so, too."""
    found = []
    for field in fields:
        name, kind = prefix + field.name, field.type
        if pa.types.is_struct(kind):
            if inner := _overruled(kind, wanted, exact, f"{name}.", is_kept):
                found.append(field.with_type(pa.struct(inner)))
        elif pa.types.is_timestamp(kind) and wanted.has(name):
            found.append(field.with_type(pa.string()))
        elif pa.types.is_floating(kind) and wanted.is_special(name):
            found.append(field.with_type(exact))
        elif is_kept and kind in (pa.string(), exact):
            found.append(field)
    return found


def _read_by_python(content: bytes, wanted: Wanted) -> pa.Table:
    """It is slower, but it names the line, lets a mixed column pass, and keeps every integer."""
    text = decoded(content)
    try:
        table = table_of_rows(list(_objects(text)), wanted)
    except RecursionError:
        raise BadLine(1, "the objects are nested too deep.") from None
    special = Wanted.of({}, wanted.special)
    inexact = [
        index
        for index, field in enumerate(table.schema)
        if wanted.is_special(field.name) and "double" in str(field.type)
    ]
    if inexact:
        exact = table_of_rows(list(_objects(text, _exactly)), special)
        for index in inexact:
            table = table.set_column(index, table.column_names[index], exact.column(index))
    return table


def _exactly(number: str) -> Decimal | float:
    return Decimal(f"{Decimal(number):.{_FINEST}f}") if abs(float(number)) < 1e19 else float(number)


def _objects(text: str, parse_float: Any = float) -> Iterator[dict[str, Any]]:
    decode, at = json.JSONDecoder(parse_float=parse_float).raw_decode, _skip(text, 0)
    while at < len(text):
        try:
            if text[at] != "{":
                found = text[at : at + 40].splitlines()[0]
                raise json.JSONDecodeError(f"expected a JSON object, but found {found!r}", text, at)
            each, at = decode(text, at)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "a number is too long, or the nesting too deep")
            before = text[: getattr(error, "pos", at)].encode()
            if len(before) >= len(text.encode()):
                before, cause = before.rstrip(), "it ends inside an object. Is the file whole?"
            raise BadLine(line_breaks(before) + 1, cause + "." * (cause[-1] != "?")) from None
        yield each
        at = _skip(text, at)


def objects_in(stream: pa.NativeFile) -> Iterator[dict[str, Any]]:
    """As long as each line is an object, only that line is in memory."""
    lines = io.BufferedReader(stream)
    for before, line in enumerate(lines):
        if not line.strip():
            continue
        found = None
        with suppress(ValueError, RecursionError):
            found = json.loads(line)
        if isinstance(found, dict):
            yield found
            continue
        try:
            yield from _objects(decoded(line + lines.read()))
        except BadLine as error:
            error.line += before
            raise
