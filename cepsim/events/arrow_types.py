"""Bring Arrow's many types down to the few that an event table stores."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import blockwise, one_array
from cepsim.events.shapes import bytes_of, is_text

_FIRST_COMBINING_BYTE = 0xCC  # text of lower bytes alone has just one spelling in Unicode


def normalised(column: pa.ChunkedArray, is_exact: bool = False) -> pa.Array:
    """Decimals become floats unless they must be exact. Integers beyond 64 bits become text."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        coded = one_array(column)
        return _or_nulls(normalised(pa.chunked_array([coded.dictionary])).take(coded.indices))
    if isinstance(kind, pa.UuidType):
        coded = one_array(column).storage.dictionary_encode()
        texts = list(map(str, coded.dictionary.cast(kind).to_pylist()))
        return _or_nulls(pa.array(texts, pa.large_string()).take(coded.indices))
    if types.is_decimal(kind) and kind.scale > 0 and is_exact:
        return _or_nulls(one_array(column))
    if kind == pa.float32() or (types.is_decimal(kind) and kind.scale > 0):
        # By way of text, 0.1 stays the 0.1 of a query. A direct cast would make it another float.
        values = blockwise(lambda x: x.cast(pa.string()).cast(pa.float64()), one_array(column))
    else:
        try:
            values = one_array(column.cast(_wide(kind)))
        except pa.ArrowInvalid:
            if not is_whole(kind):
                raise
            values = one_array(column.cast(pa.large_string()))
    if types.is_floating(values.type) and (is_nan := pc.is_nan(values)).true_count:
        values = pc.if_else(is_nan, None, values)
    return _or_nulls(_composed(values) if is_text(values) else values)


def is_whole(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale <= 0)


def _or_nulls(values: pa.Array) -> pa.Array:
    return pa.nulls(len(values)) if values.null_count == len(values) else values


def _composed(text: pa.Array) -> pa.Array:
    """An é typed as one character equals one typed as two, as macOS stores it."""

    def compose(block: pa.Array) -> pa.Array:
        coded = block.dictionary_encode()
        return pc.utf8_normalize(coded.dictionary, "NFC").take(coded.indices)

    is_plain = bytes_of(text)[0].max(initial=0) < _FIRST_COMBINING_BYTE
    return text if is_plain else blockwise(compose, text)


def _wide(given: pa.DataType) -> pa.DataType:
    types = pa.types
    texts = pa.string(), pa.large_string(), pa.string_view()
    binaries = pa.binary(), pa.large_binary(), pa.binary_view()  # as older writers store text
    if is_whole(given):
        return pa.int64()
    if types.is_floating(given):
        return pa.float64()
    if given in texts or given in binaries or types.is_time(given):
        return pa.large_string()
    if types.is_date(given):
        return pa.timestamp("us")
    if types.is_list(given) or types.is_large_list(given) or types.is_fixed_size_list(given):
        if given.value_type in texts or types.is_nested(given.value_type):
            raise pa.ArrowInvalid("lists of anything but numbers are not supported.")
        return pa.large_list(pa.float64())
    if given in (pa.bool_(), pa.null()) or is_timed(given):
        return given
    raise pa.ArrowInvalid(f"cells of type {given} are not supported.")


def is_timed(given: pa.DataType) -> bool:
    return pa.types.is_timestamp(given) or pa.types.is_duration(given)


def date_tick_ns(columns: Iterable[pa.Array]) -> int:
    """Microseconds, which span all of history, unless a cell needs nanoseconds."""
    fine = (
        np.any(column.cast(pa.int64()).drop_null().to_numpy() % 1000)
        for column in columns
        if is_timed(column.type) and column.type.unit == "ns"
    )
    return 1 if any(fine) else 1000


def date_ticks(values: pa.Array, tick_ns: int) -> pa.Array:
    unit = "ns" if tick_ns == 1 else "us"
    is_span = pa.types.is_duration(values.type)
    target = pa.duration(unit) if is_span else pa.timestamp(unit, values.type.tz)
    return values.cast(target).cast(pa.int64())
