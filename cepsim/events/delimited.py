"""CSV and TSV files, as text cells."""

import csv
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import in_parallel
from cepsim.events.cells import shown_mark
from cepsim.events.places import BadLine, Content, decoded, line_breaks
from cepsim.events.shapes import any_fit, bytes_of, first_true, fits
from cepsim.events.wanted import Wanted, plain_name

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = _SAMPLED_LINES = 100
_LONGEST_NAME = 1000
_BLOCK_BYTES, _LONGEST_ROW_BYTES = 1 << 22, 1 << 24


class Dialect(NamedTuple):
    lines: int  # down to the header's last
    separator: str
    names: list[str]
    decimal_mark: str = "."  # the one that is known not to part thousands, if any

    def options(self, on_ragged: Callable[[Any], str] | None, has_quotes: bool = True) -> Any:
        import pyarrow.csv

        return pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=has_quotes, invalid_row_handler=on_ragged
        )

    def is_blank(self, line: str) -> bool:
        return not line.strip(f" \t\x1a{self.separator}")

    def header_bytes(self, head: bytes) -> int:
        return sum(map(len, head.splitlines(keepends=True)[: self.lines]))


def find_dialect(head: str, header_words: Sequence[str]) -> Dialect:
    """The header is the first row that names the columns we need, because a library's own guess
    can take ragged data rows for a title and skip them."""
    words = set(map(plain_name, header_words[:2]))
    found = re.finditer(r"[^\r\n]*(?:\r\n|\n|\r|\Z)", head)
    lines = [line[0] for line in islice(found, _MOST_TITLE_LINES + _SAMPLED_LINES)]
    choices = []
    for above in range(min(len(lines), _MOST_TITLE_LINES)):
        for separator in _SEPARATORS:
            rows, names = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True), []
            with suppress(csv.Error):  # a cell too long to be a name
                names = [cell.strip() for cell in next(rows)]
            named = len(words & {plain_name(name) for name in names if len(name) < _LONGEST_NAME})
            score = named, sum(map(bool, names)) > 1, -rows.line_num, -above, len(names)
            choices.append((score, Dialect(above + rows.line_num, separator, names or [""])))
        if max(score for score, _ in choices[-len(_SEPARATORS) :])[0] == len(words):
            break
    dialect = max(choices, key=lambda choice: choice[0])[1]
    below = lines[dialect.lines : dialect.lines + _SAMPLED_LINES]
    return dialect._replace(decimal_mark=_decimal_mark(below, dialect.separator))


def _decimal_mark(lines: list[str], separator: str) -> str:
    """Where decimal commas are about, 1.200 may well be twelve hundred."""
    if separator == ",":
        return "."
    cells = [cell.strip(' "\r\n') for line in lines for cell in line.split(separator)]
    shown = shown_mark(pa.array(cells, pa.string()))
    return shown if separator == ";" else "" if shown == "," else "."


def read_delimited(content: Content, start: int, dialect: Dialect, wanted: Wanted) -> pa.Table:
    """The rows from a byte on. Cells are trimmed, and blank ones are null."""
    has_quotes = content.find(b'"', start) >= 0
    is_wanted = list(map(wanted.has, dialect.names))
    columns = None
    if has_quotes and content.find(b' "', start) >= 0:
        with suppress(BadLine):
            columns = _parsed(content, start, dialect, is_wanted, has_quotes).columns
        if columns is None or any(map(_has_space_before_quote, columns)):
            rows = _without_spaces_before_quotes(content[start:], dialect)
            content, columns = content[:start] + rows, None
    columns = columns or _parsed(content, start, dialect, is_wanted, has_quotes).columns
    for column in columns if has_quotes else ():
        _check_quotes(column, dialect, content)
    cells = [
        pa.chunked_array(in_parallel(_trimmed, column.chunks), column.type)
        if has
        else pa.nulls(len(column))
        for column, has in zip(columns, is_wanted, strict=True)
    ]
    table = pa.table(cells, names=dialect.names)
    if not all(column.null_count for column in cells):
        return table
    filled = (
        trimmed.is_valid() if has else pc.invert(fits(column, r"\s*").fill_null(True))
        for column, trimmed, has in zip(columns, cells, is_wanted, strict=True)
    )
    return table.filter(reduce(pc.or_, filled))


def _has_space_before_quote(cells: pa.ChunkedArray) -> bool:
    return any_fit(cells.filter(pc.starts_with(cells, " ")), '(?s: +".*)')


def _without_spaces_before_quotes(rows: bytes, dialect: Dialect) -> bytes:
    """In `1, "a, b"` people mean a quoted cell. Arrow takes a quote after a space for text."""
    edge = re.escape(dialect.separator) + r"\r\n"
    quoted, on_one_line = r'"(?:[^"]++|"")*+"', r'"(?:[^"\n]++|"")*+"'
    cell = rf"(?<![^{edge}])(?:({quoted})| ++({on_one_line})(?= *(?:[{edge}]|\Z)))"
    return re.sub(cell.encode(), rb"\1\2", rows)


def _parsed(
    content: Content, start: int, dialect: Dialect, is_wanted: list[bool], has_quotes: bool
) -> pa.Table:
    import pyarrow.csv

    kinds = {str(index): pa.string() if has else pa.binary() for index, has in enumerate(is_wanted)}
    if start >= len(content):
        return pa.schema(kinds).empty_table()
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if dialect.is_blank(row.text):
            return "skip"
        ragged.append(row)
        return "error"

    def read(is_careful: bool) -> pa.Table:
        size = _LONGEST_ROW_BYTES if is_careful else _BLOCK_BYTES
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            pyarrow.csv.ReadOptions(
                use_threads=not is_careful, block_size=size, column_names=list(kinds)
            ),
            dialect.options(on_ragged if is_careful else None, has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types=kinds, null_values=[""], strings_can_be_null=True
            ),
        )

    with suppress(pa.ArrowInvalid):
        return read(is_careful=False)
    decoded(content)
    try:
        return read(is_careful=True)
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise pa.ArrowInvalid(
                f"a row is longer than {_LONGEST_ROW_BYTES >> 20} MB, or a quote never closes."
            ) from None
        if not ragged:
            raise
    text = re.escape(ragged[0].text.encode())
    found = re.compile(rb"(?<![^\r\n])%s(?![^\r\n])" % text).search(content, start)
    raise BadLine(line_breaks(content, found.start() if found else 0) + 1, why_ragged(ragged[0]))


def why_ragged(row: Any) -> str:
    return (
        f"expected {row.expected_columns} cells like the header, "
        f"but found {row.actual_columns}: {row.text[:80]!r}"
    )


def _trimmed(cells: pa.Array) -> pa.Array:
    held, _ = bytes_of(cells)
    if held.view("i1").min(initial=127) > ord(" "):  # bytes beyond ASCII are negative
        return cells
    trimmed = pc.utf8_trim_whitespace(cells)
    blank = pc.equal(pc.binary_length(trimmed), 0)
    return pc.if_else(blank, None, trimmed) if blank.true_count else trimmed


def _check_quotes(cells: pa.ChunkedArray, dialect: Dialect, content: Content) -> None:
    """A stray quote makes one cell of the rows after it. It has a row's separators a line."""
    if not any((bytes_of(chunk)[0] == ord("\n")).any() for chunk in cells.chunks):
        return
    width = len(dialect.names)
    cells = cells.filter(pc.greater_equal(pc.count_substring(cells, dialect.separator), width - 1))
    text = pc.replace_substring_regex(cells, r"[\r\n]+$", "")
    text = pc.replace_substring_regex(text, r"\n[\r\n]+", "\n")
    breaks, separators = (pc.count_substring(text, each) for each in ("\n", dialect.separator))
    like_rows = pc.equal(separators, pc.multiply(breaks, width - 1))
    row = first_true(pc.and_(like_rows, pc.match_substring_regex(text, r"(?s)\n.*\d")))
    if row >= 0:
        cell = cells[row].as_buffer().to_pybytes()
        taken = cell.splitlines(keepends=True)[0].partition(b'"')[0]
        raise BadLine(
            line_breaks(content, max(content.find(b'"' + taken[:200]), 0)) + 1,
            "a quote opens and takes in the next rows. To keep a quote as text, quote the cell "
            'and double it, as in "5"" disk".',
        )
