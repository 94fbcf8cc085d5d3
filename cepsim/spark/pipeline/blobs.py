"""Arrow tables as bytes, for a shuffle."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import one_array
from cepsim.events.shapes import is_text

_FEW_STRINGS = 127
_BASE = b"base"


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack(blob: bytes) -> pa.Table:
    return pa.ipc.open_stream(blob).read_all()


def narrowed(table: pa.Table) -> pa.Table:
    """Fewer bytes to shuffle: integers count from their least, and a few strings become codes."""
    pairs = [_narrow(field, one_array(table[field.name])) for field in table.schema]
    return pa.table([cells for _, cells in pairs], pa.schema(field for field, _ in pairs))


def _narrow(field: pa.Field, cells: pa.Array) -> tuple[pa.Field, pa.Array]:
    if is_text(cells) and len(cells[:4096].unique()) <= _FEW_STRINGS:
        coded = cells.dictionary_encode()
        if len(coded.dictionary) <= _FEW_STRINGS:
            coded = pa.DictionaryArray.from_arrays(coded.indices.cast(pa.int8()), coded.dictionary)
            return field.with_type(coded.type), coded
    is_whole = cells.type == pa.int64() or pa.types.is_timestamp(cells.type)
    if is_whole and len(cells) and not cells.null_count:
        numbers = cells.view(pa.int64()).to_numpy()
        least = int(numbers.min())
        kind = np.min_scalar_type(int(numbers.max()) - least)
        if kind.itemsize < numbers.itemsize:
            small = pa.array(numbers.astype(kind) - np.int64(least).astype(kind))  # it wraps back
            return field.with_type(small.type).with_metadata({_BASE: str(least)}), small
    return field, cells


def widened(blobs: Iterable[bytes], schema: pa.Schema) -> pa.Table:
    """One table of the packed parts of narrowed ones."""
    tables = [unpack(blob) for blob in blobs]
    columns = [
        pa.chunked_array(
            [_widen(table.field(field.name), cells, field.type)
             for table in tables for cells in table[field.name].chunks],
            field.type,
        ).combine_chunks()
        for field in schema
    ]  # fmt: skip
    return pa.table(columns, schema)


def _widen(field: pa.Field, cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if field.metadata and _BASE in field.metadata:
        return pc.add(cells.cast(pa.int64()), int(field.metadata[_BASE])).view(kind)
    return cells.cast(kind)
