"""Give a column of text cells one type, decided on the whole column."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.errors import CepsimError

_INTEGER = r"[-+]?(0|[1-9]\d*)"  # 007 is a code, not a number
_EXPONENT = r"([eE]([-+]\d+|\d\d?))?"  # 12e345 is a hexadecimal code
_FLOAT = rf"{_INTEGER}(\.\d*)?{_EXPONENT}|[-+]?\.\d+{_EXPONENT}|(?i:[-+]?inf(inity)?)"
_DECIMAL_COMMA = rf"{_INTEGER}(,\d+)?{_EXPONENT}"
_GROUPED_BY_COMMA = r"[-+]?(0|[1-9]\d{0,2}(,\d{3})*)(\.\d+)?"
_GROUPED_BY_POINT = r"[-+]?(0|[1-9]\d{0,2}(\.\d{3})*)(,\d+)?"
_GROUPED_BY_GAP = r"[-+]?[1-9]\d{0,2}([ \x{a0}\x{202f}']\d{3})+([.,]\d+)?"
_AMOUNT = r"[-+]?[$€£¥]? ?[-+]?(0[.,]\d+|[1-9][\d.,]*|0) ?(%|°?[$€£\pL]{0,3})"
_LIST = r"\[[^\[\]]*\]"
_NO_VALUE = r"(?i:na|n/a|#n/a|nan|null|none|\\n)"
_ITEM = rf"\s*([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:[-+]?inf(inity)?)|{_NO_VALUE})\s*"

LOOKED_AT = 10_000  # a column's first rows, by which it is judged to look numeric

# A column's type, and how its cells are read, depend only on which mixes of these its cells fit.
TELLING_PATTERNS = (
    _INTEGER, _FLOAT, _DECIMAL_COMMA, _GROUPED_BY_COMMA, _GROUPED_BY_POINT, _GROUPED_BY_GAP, _LIST,
    _NO_VALUE, "(?i:nan)", "(?i:true|false)", r"[-+\d].*", ".*,.*", r".*\..*",
    rf"\[ *({_ITEM}(,{_ITEM})*)?\]",
)  # fmt: skip


class BadCell(CepsimError):
    """A cell that cannot be read. Whoever knows the column and the file adds the place."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class Typed(NamedTuple):
    values: pa.Array
    remark: str = ""  # why it is text
    numeric_looking: bool = False


def fits(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^({pattern})$")


def all_fit(cells: pa.Array, pattern: str) -> bool:
    # Most columns fail on their first cells, which saves a pass over the rest.
    return all(pc.all(fits(part, pattern), min_count=0).as_py() for part in (cells[:64], cells))


def first_true(flags: pa.Array) -> int:
    return pc.index(flags, True).as_py()


def blank_to_null(cells: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def without_placeholders(cells: pa.Array) -> pa.Array:
    return pc.if_else(fits(cells, _NO_VALUE), None, cells)


def plain_numbers(cells: pa.Array, separator: str = "") -> pa.Array | None:
    """The cells spelt as Arrow's casts want them, or None if some are not numbers."""
    # Where semicolons separate, 1.200 may well be twelve hundred.
    is_plain = all_fit(cells, _FLOAT)
    if is_plain and not (
        separator == ";" and all_fit(cells, _GROUPED_BY_POINT) and not all_fit(cells, _INTEGER)
    ):
        return pc.utf8_ltrim(cells, "+")
    if not all_fit(cells, r"[-+\d].*"):
        return None
    ungapped = pc.replace_substring_regex(cells, r"[^-+\d.,]", "")
    cells = pc.if_else(fits(cells, _GROUPED_BY_GAP), ungapped, cells)
    if not is_plain and all_fit(cells, _FLOAT):
        return pc.utf8_ltrim(cells, "+")
    readings = []
    if all_fit(cells, _GROUPED_BY_COMMA):
        readings.append(pc.replace_substring(cells, ",", ""))
    has_commas = separator == ";" or pc.any(pc.match_substring(cells, ",")).as_py()
    if has_commas and all_fit(cells, f"{_DECIMAL_COMMA}|{_GROUPED_BY_POINT}"):
        readings.append(pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", "."))
    if len(readings) == 2:
        row = first_true(pc.not_equal(*readings))
        raise BadCell(
            row,
            f"'{cells[row]}' could be {readings[0][row]} or {readings[1][row]}. "
            "Save the file with commas between cells, decimal points, and no thousands separator.",
        )
    return pc.utf8_ltrim(readings[0], "+") if readings else None


def type_cells(cells: pa.Array, separator: str, row_number: Callable[[int], int]) -> Typed:
    """Integers, floats, booleans or lists if every cell is one; otherwise the text itself."""
    if cells.null_count == len(cells):
        return Typed(pa.nulls(len(cells)))
    if (integers := plain_integers(cells)) is not None:
        return Typed(integers)
    present = without_placeholders(cells)
    if present.null_count == len(cells):
        only_nan = all_fit(cells, "(?i:nan)")
        return Typed(pa.nulls(len(cells)) if only_nan else cells)
    if (numbers := plain_numbers(present, separator)) is not None:
        if not all_fit(numbers, _INTEGER):
            return Typed(numbers.cast(pa.float64()))
        try:
            return Typed(numbers.cast(pa.int64()))
        except pa.ArrowInvalid:
            return Typed(cells, "it holds an integer too large for 64 bits", numeric_looking=True)
    if all_fit(present, "(?i:true|false)"):
        return Typed(present.cast(pa.bool_()))
    if all_fit(present, _LIST) and (lists := _lists(present)) is not None:
        return Typed(lists)
    return Typed(cells, _why_text(present, row_number), looks_numeric(present))


def looks_numeric(cells: pa.Array) -> bool:
    """Whether text mostly holds amounts, so that its alphabetical order would mislead."""
    return (pc.mean(fits(cells[:LOOKED_AT], _AMOUNT).cast(pa.int8())).as_py() or 0) >= 0.5


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """The common case, without a regular expression for each cell."""
    try:
        integers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return integers if integers.cast(cells.type).equals(cells) else None


def _lists(cells: pa.Array) -> pa.Array | None:
    inside = pc.utf8_trim(cells, "[] ")
    split = pc.split_pattern(pc.if_else(pc.equal(inside, ""), None, inside), ",")
    items = pc.utf8_trim_whitespace(split.values)
    try:
        numbers = without_placeholders(items).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return pa.ListArray.from_arrays(split.offsets, numbers, mask=cells.is_null())


def _why_text(cells: pa.Array, row_number: Callable[[int], int]) -> str:
    numeric = fits(cells, f"{_FLOAT}|{_DECIMAL_COMMA}")
    row = first_true(pc.invert(numeric))
    if row < 0:
        return "it mixes decimal points and decimal commas"
    return f"data row {row_number(row)} holds '{cells[row]}'"
