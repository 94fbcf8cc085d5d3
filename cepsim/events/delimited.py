"""CSV and TSV files, as text cells."""

import csv
import re
from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError
from cepsim.events.cells import blank_to_null, first_true

_SEPARATORS = ",;\t|"


def read_delimited(
    stream: pa.NativeFile, name: str, head: str, header_words: Sequence[str]
) -> tuple[pa.Table, str]:
    """The cells and the separator. The header is the first line that names the columns we need,
    because a library's own guess can take ragged data rows for a title and skip them."""
    import pyarrow.csv

    skip, separator, names = find_header(head, header_words)
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    numbered = [str(index) for index in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=1 << 24, skip_rows=skip + 1, column_names=numbered
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise CepsimError(
                f"{name}, row {row.number}: expected {row.expected_columns} cells like the "
                f"header, but found {row.actual_columns}: {row.text[:80]!r}"
            ) from None
        if head.rstrip().count("\n") > skip:
            hint = " Save the file as UTF-8." * ("UTF8" in str(error))
            raise CepsimError(f"Cannot read {name}: {error}.{hint}") from None
        table = pa.table([pa.array([], pa.string())] * len(names), names=numbered)
    for column in table.columns:
        _check_quotes(column, separator, len(names), name)
    table = pa.table([blank_to_null(column) for column in table.columns], names=names)
    filled = reduce(pc.or_, (column.is_valid() for column in table.columns))
    return table if pc.all(filled).as_py() else table.filter(filled), separator


def _check_quotes(cells: pa.ChunkedArray, separator: str, width: int, name: str) -> None:
    """A stray quote makes one cell of the rows after it. It has a row's separators a line."""
    if not pc.any(pc.match_substring(cells, "\n")).as_py():
        return
    text = pc.utf8_rtrim_whitespace(cells)
    breaks, separators = pc.count_substring(text, "\n"), pc.count_substring(text, separator)
    like_rows = pc.equal(separators, pc.multiply(breaks, width - 1))
    row = first_true(pc.and_(like_rows, pc.match_substring_regex(text, r"(?s)\n.*\d")))
    if row >= 0:
        raise CepsimError(
            f"{name}, data row {row + 1}: a quote opens and takes in the next rows. To keep a "
            'quote as text, quote the cell and double it, as in "5"" disk".'
        )


def find_header(head: str, header_words: Sequence[str]) -> tuple[int, str, list[str]]:
    """The lines above the header, the separator, and the column names."""
    wanted = {word.casefold() for word in header_words}
    lines = re.split(r"\r\n|\n|\r", head)[:100]
    choices = [
        (skip, separator, [cell.strip() for cell in cells])
        for skip, line in enumerate(lines)
        for separator in _SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    return max(
        choices,
        key=lambda choice: (
            len(wanted & {cell.casefold() for cell in choice[2]}),
            sum(map(bool, choice[2])) > 1,
            -choice[0],
            len(choice[2]),
        ),
    )
