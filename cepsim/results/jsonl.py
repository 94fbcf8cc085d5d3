"""Matches as JSON text, built a column at a time."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.results.tables import EVENTS_PREFIX, VALUES_PREFIX, iso_text

_BATCH_ROWS = 1 << 16
_TEXT = pa.large_string()


def _joined(*pieces: str | pa.Array, separator: str = "", skip_nulls: bool = False) -> pa.Array:
    arguments = [pa.scalar(x, _TEXT) if isinstance(x, str) else x for x in (*pieces, separator)]
    return pc.binary_join_element_wise(
        *arguments, null_handling="skip" if skip_nulls else "emit_null"
    )


def json_text(column: pa.Array) -> pa.Array:
    """Each cell as JSON. Nulls stay null."""
    column = iso_text(column)
    if pa.types.is_nested(column.type):
        offsets = pc.subtract(column.offsets, column.offsets[0])
        items = json_text(column.flatten()).fill_null("null")
        lists = pa.LargeListArray.from_arrays(offsets, items, mask=column.is_null())
        return _joined("[", pc.binary_join(lists, pa.scalar(", ", _TEXT)), "]")
    text = column.cast(_TEXT)
    if pa.types.is_floating(column.type):
        # JSON has no infinity, but every reader takes 1e999 for it.
        text = pc.replace_substring(text, "inf", "1e999")
        return pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), _joined(text, ".0"), text)
    if column.type in (pa.string(), _TEXT):
        coded = text.dictionary_encode()
        quoted = [json.dumps(value, ensure_ascii=False) for value in coded.dictionary.to_pylist()]
        return pa.array(quoted, _TEXT).take(coded.indices)
    return text


def _members(batch: pa.RecordBatch, prefix: str, keep_nulls: bool) -> pa.Array | None:
    members = []
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if name.startswith(prefix):
            key, text = json.dumps(name.removeprefix(prefix), ensure_ascii=False), json_text(column)
            members.append(_joined(f"{key}: ", text.fill_null("null") if keep_nulls else text))
    return _joined(*members, separator=", ", skip_nulls=True) if members else None


def json_lines(tables: dict[str, pa.Table]) -> Iterator[memoryview]:
    for query, table in tables.items():
        start = f'{{"query": {json.dumps(query, ensure_ascii=False)}, "window": '
        for batch in table.to_batches(_BATCH_ROWS) if len(table) else ():
            pieces = [start, json_text(batch["window"]), ', "events": {']
            pieces.append(_members(batch, EVENTS_PREFIX, keep_nulls=False))
            if (values := _members(batch, VALUES_PREFIX, keep_nulls=True)) is not None:
                pieces += ['}, "values": {', values]
            _, offsets, data = _joined(*pieces, "}}\n").buffers()
            yield memoryview(data)[: np.frombuffer(offsets, np.int64)[len(batch)]]
