"""Matches as JSON text, built a column at a time."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.shapes import bytes_of, is_text
from cepsim.results.tables import EVENTS_PREFIX, VALUES_PREFIX, iso_text

_BATCH_ROWS = 1 << 16
_TEXT = pa.large_string()
_ESCAPED = bytes(range(32)) + b'"\\'


def _joined(*pieces: str | pa.Array, separator: str = "", skip_nulls: bool = False) -> pa.Array:
    arguments = [pa.scalar(x, _TEXT) if isinstance(x, str) else x for x in (*pieces, separator)]
    return pc.binary_join_element_wise(
        *arguments, null_handling="skip" if skip_nulls else "emit_null"
    )


def _needs_escapes(text: pa.Array) -> bool:
    data = bytes_of(text)[0].tobytes()
    return len(data.translate(None, _ESCAPED)) < len(data)


def json_text(column: pa.Array) -> pa.Array:
    """Each cell as JSON. Nulls stay null."""
    if pa.types.is_timestamp(column.type):
        return _joined('"', iso_text(column).cast(_TEXT), '"')
    if pa.types.is_nested(column.type):
        offsets = pc.subtract(column.offsets, column.offsets[0])
        items = json_text(column.flatten()).fill_null("null")
        lists = pa.LargeListArray.from_arrays(offsets, items, mask=column.is_null())
        return _joined("[", pc.binary_join(lists, pa.scalar(", ", _TEXT)), "]")
    text = column.cast(_TEXT)
    if pa.types.is_floating(column.type):
        # JSON has no infinity, but every reader takes 1e999 for it.
        if pc.any(pc.is_inf(column)).as_py():
            text = pc.replace_substring(text, "inf", "1e999")
        return pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), _joined(text, ".0"), text)
    if is_text(column):
        if not _needs_escapes(text):
            return _joined('"', text, '"')
        coded = text.dictionary_encode()
        quoted = [json.dumps(value, ensure_ascii=False) for value in coded.dictionary.to_pylist()]
        return pa.array(quoted, _TEXT).take(coded.indices)
    return text


def _members(batch: pa.RecordBatch, prefix: str, keep_nulls: bool) -> list[str | pa.Array]:
    """The pieces of an object's text, braces aside."""
    members = []
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if name.startswith(prefix):
            key, text = json.dumps(name.removeprefix(prefix), ensure_ascii=False), json_text(column)
            members.append((f"{key}: ", text.fill_null("null") if keep_nulls else text))
    if any(text.null_count for _, text in members):
        return [_joined(*(_joined(*each) for each in members), separator=", ", skip_nulls=True)]
    return [
        piece for at, (key, text) in enumerate(members) for piece in (", " * (at > 0) + key, text)
    ]


def json_lines(tables: dict[str, pa.Table]) -> Iterator[memoryview]:
    for query, table in tables.items():
        start = f'{{"query": {json.dumps(query, ensure_ascii=False)}, "window": '
        for batch in table.to_batches(_BATCH_ROWS) if len(table) else ():
            pieces = [start, json_text(batch["window"]), ', "events": {']
            pieces += _members(batch, EVENTS_PREFIX, keep_nulls=False)
            if values := _members(batch, VALUES_PREFIX, keep_nulls=True):
                pieces += ['}, "values": {', *values]
            yield bytes_of(_joined(*pieces, "}}\n"))[0].data
