"""Rank the strings of all columns in one sorted list, so that any two can be compared."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import BLOCK_ROWS, blockwise, in_parallel, one_array
from cepsim.events.kinds import Ints

_MANY = 200_000  # strings; DuckDB sorts that many in less time than it takes to start


def coded(text: pa.Array) -> pa.DictionaryArray:
    if pa.types.is_dictionary(text.type):
        return text
    text = text.cast(pa.large_string())
    if len(text) > BLOCK_ROWS and len(text[:BLOCK_ROWS].unique()) > BLOCK_ROWS // 8:
        return text.dictionary_encode()  # merging blocks' dictionaries would be the same work again
    return blockwise(pc.dictionary_encode, text)


def ranked(columns: list[pa.Array]) -> tuple[pa.Array, list[tuple[Ints, pa.Array]]]:
    """The distinct strings in order. And for each column, ranks and each cell's index into them."""
    is_long = any(len(column) > BLOCK_ROWS for column in columns)
    codes = in_parallel(coded, columns) if is_long else list(map(coded, columns))
    every = one_array(pa.chunked_array([each.dictionary for each in codes], pa.large_string()))
    order = _sort_indices(every)
    rising = every.take(order)
    is_new = np.ones(len(every), bool)
    is_new[1:] = pc.not_equal(rising[1:], rising[:-1]).to_numpy(zero_copy_only=False)
    ranks = np.empty(len(every), np.int64)
    ranks[order] = np.cumsum(is_new) - 1
    by_column = np.split(ranks, np.cumsum([len(each.dictionary) for each in codes])[:-1])
    return rising.filter(is_new), list(zip(by_column, (x.indices for x in codes), strict=True))


def _sort_indices(strings: pa.Array) -> np.ndarray:
    if len(strings) < _MANY:
        return pc.sort_indices(strings).to_numpy()
    import duckdb

    rows = pa.table({"text": strings, "row": np.arange(len(strings))})
    with duckdb.connect(config={"threads": pa.cpu_count(), "temp_directory": ""}) as database:
        ordered = database.from_arrow(pa.Table.from_batches(rows.to_batches(BLOCK_ROWS)))
        return pa.table(ordered.order("text").select("row"))[0].to_numpy()
