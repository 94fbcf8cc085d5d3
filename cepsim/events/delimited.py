"""CSV and TSV files, as text cells."""

import csv
import glob
import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError
from cepsim.events.cells import blank_to_null

_SEPARATORS = ",;\t|"


def read_delimited(
    path: Path, name: str, head: str, header_words: Sequence[str], gzipped: bool
) -> pa.Table:
    """DuckDB's own guess at the header can skip ragged data rows as if they were a title.
    So the header is the first line that names the columns we need, and nothing is guessed."""
    import duckdb

    skip, separator, names = _find_header(head, header_words)
    try:
        with duckdb.connect() as database:
            table = database.read_csv(
                glob.escape(str(path.resolve())),
                auto_detect=False,
                header=True,
                skiprows=skip,
                sep=separator,
                quotechar='"',
                escapechar='"',
                columns={f"c{index}": "VARCHAR" for index in range(len(names))},
                compression="gzip" if gzipped else "none",
            ).to_arrow_table()
    except duckdb.Error as error:
        cause = re.split(r"\n\s*(?:Possible|\n)", str(error).partition("Error: ")[2])[0]
        raise CepsimError(f"Cannot read {name}: {cause.strip()}") from None
    table = pa.table([blank_to_null(column) for column in table.columns], names=names)
    filled = reduce(pc.or_, (column.is_valid() for column in table.columns))
    return table if pc.all(filled).as_py() else table.filter(filled)


def _find_header(head: str, header_words: Sequence[str]) -> tuple[int, str, list[str]]:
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
