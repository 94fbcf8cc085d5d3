"""Rank the strings of all columns in one sorted list, so that any two can be compared."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import BLOCK_ROWS, blocks_of, blockwise, in_parallel, one_array
from cepsim.events.kinds import Ints
from cepsim.events.shapes import bytes_of

_CACHED, _PARTS = 2 * BLOCK_ROWS, 32
_MANY = 200_000  # strings; DuckDB sorts that many in less time than it takes to start


def coded(text: pa.Array) -> pa.DictionaryArray:
    if pa.types.is_dictionary(text.type):
        return text
    text = text.cast(pa.large_string())
    if len(text) > _CACHED and len(text[:BLOCK_ROWS].unique()) > BLOCK_ROWS // 8:
        return _coded_in_parts(text)
    return blockwise(pc.dictionary_encode, text)


def _coded_in_parts(text: pa.Array) -> pa.DictionaryArray:
    """One table of many strings would miss the cache at each cell. So cells are dealt to parts by
    a few of their bytes, and each part gets a table of its own."""

    def deal(block: slice) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        held, starts = bytes_of(cells := text[block])
        sizes, parts = np.diff(starts), np.zeros(len(cells), np.uint8)
        for back in (1, 2, 3, sizes // 2, sizes) if len(held) else ():
            parts = parts * 31 + held.take(starts[1:] - np.minimum(back, sizes), mode="clip")
        parts = parts % _PARTS * (sizes > 0)
        rows = np.argsort(parts, kind="stable")
        return rows, parts[rows].searchsorted(np.arange(_PARTS + 1)), cells.take(rows)

    blocks = blocks_of(len(text))
    dealt = in_parallel(deal, blocks)

    def encode(part: int) -> pa.Array:
        pieces = [cells[ends[part] : ends[part + 1]] for _, ends, cells in dealt]
        return pa.concat_arrays(pieces).dictionary_encode()

    parts, indices, before = in_parallel(encode, range(_PARTS)), np.empty(len(text), np.int32), 0
    for index, part in enumerate(parts):
        rows = [
            rows[ends[index] : ends[index + 1]] + block.start
            for block, (rows, ends, _) in zip(blocks, dealt, strict=True)
        ]
        indices[np.concatenate(rows)] = part.indices.fill_null(0).to_numpy() + before
        before += len(part.dictionary)
    missing = text.is_null().to_numpy(zero_copy_only=False) if text.null_count else None
    dictionary = pa.concat_arrays([part.dictionary for part in parts])
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=missing), dictionary, safe=False)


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
        database.execute("SET enable_progress_bar = false")  # it would go to standard output
        ordered = database.from_arrow(pa.Table.from_batches(rows.to_batches(BLOCK_ROWS)))
        return pa.table(ordered.order("text").select("row"))[0].to_numpy()
