"""Give a column of text cells one type, decided on the whole column."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import blockwise, cast
from cepsim.events.dates import DATE_LIKE, dates_in_attribute, looks_like_dates
from cepsim.events.places import BadCell
from cepsim.events.shapes import (
    FIRST_FEW,
    all_fit,
    any_fit,
    distinct_shapes,
    first_misfit,
    first_true,
    fits,
)

_PLACEHOLDERS = "", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"
_NO_VALUE = "(?i:{})".format("|".join(_PLACEHOLDERS).replace("\\", r"\\"))
_MINUS_SIGN = "\N{MINUS SIGN}"
_INTEGER = r"[-+]?(0|[1-9]\d*)"  # 007 is a code, not a number
_EXPONENT = r"([eE]([-+]\d+|\d\d?))?"  # 12e345 is a hexadecimal code
_INFINITY, _BOOLEAN = "(?i:[-+]?inf(inity)?)", "(?i:true|false)"
FLOAT = rf"{_INTEGER}(\.\d*)?{_EXPONENT}|[-+]?\.\d+{_EXPONENT}|{_INFINITY}"
_DECIMAL_COMMA = rf"{_INTEGER}(,\d+)?{_EXPONENT}"
_GROUPED_BY_COMMA = r"[-+]?(0|[1-9]\d{0,2}(,\d{3})*)(\.\d+)?"
_GROUPED_BY_POINT = r"[-+]?(0|[1-9]\d{0,2}(\.\d{3})*)(,\d+)?"
_GROUPED_BY_GAP = r"[-+]?[1-9]\d{0,2}([ \x{a0}\x{202f}'\x{2019}]\d{3})+([.,]\d+)?"
_IP_ADDRESS = r"\d+(\.\d+){3}"
_AMOUNT = r"[-+(\x{2212}]?[$€£¥]? ?[-+]?(0[.,]\d+|[1-9][\d.,]*|0)[-)]? ?(%|°?[$€£\pL]{0,3})"
_LIST = r"\[[^\[\]]*\]"
_ITEM = rf"\s*([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|{_INFINITY}|{_NO_VALUE})\s*"
_NO_WORD = rf"[^A-Za-z].*|{_NO_VALUE}|{_INFINITY}|{_BOOLEAN}|{DATE_LIKE}"

LOOKED_AT = 10_000  # a column's first rows, by which it is judged to look like numbers or dates

# Whether a column holds numbers, booleans or lists, and how they are spelt, depends only on which
# mixes of these its cells fit.
TELLING_PATTERNS = (
    _INTEGER, FLOAT, _DECIMAL_COMMA, _GROUPED_BY_COMMA, _GROUPED_BY_POINT, _GROUPED_BY_GAP, _LIST,
    _IP_ADDRESS, _NO_VALUE, "(?i:nan)", _BOOLEAN, r"[-+\d].*", ".*,.*", r".*\..*",
    rf"\[ *({_ITEM}(,{_ITEM})*)?\]",
)  # fmt: skip


class Typed(NamedTuple):
    values: pa.Array
    remark: str = ""  # why it is text
    looks_like: str = ""  # "numbers" or "dates", if it is text that was probably meant as those


def has_word(cells: pa.Array) -> bool:
    """Whether one of the first cells already shows that the column is text."""
    return not all_fit(cells[:FIRST_FEW], f"(?s:{_NO_WORD})")


@cache
def _placeholders() -> pa.Array:
    cases = (product(*({c, c.upper()} for c in word)) for word in _PLACEHOLDERS)
    return pa.array(["".join(each) for word in cases for each in word], pa.large_string())


def without_placeholders(cells: pa.Array) -> pa.Array:
    absent = blockwise(lambda block: pc.is_in(block, _placeholders()), cells)
    return pc.if_else(absent, None, cells) if absent.true_count else cells


def _replaced(cells: pa.Array, old: str, new: str) -> pa.Array:
    return blockwise(lambda block: pc.replace_substring(block, old, new), cells)


def with_plain_minus(cells: pa.Array, shapes: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Nordic spreadsheets write the typographic sign."""
    if not any_fit(shapes, f"{_MINUS_SIGN}.*"):
        return cells, shapes
    cells = _replaced(cells, _MINUS_SIGN, "-")
    return cells, distinct_shapes(cells)


def shown_mark(cells: pa.Array) -> str:
    """The decimal mark that these cells show beyond doubt. A comma outweighs a point."""
    comma, point = (
        fits(cells, pattern) for pattern in (f"{_DECIMAL_COMMA}|{_GROUPED_BY_POINT}", FLOAT)
    )
    if pc.and_not(comma, pc.or_(point, fits(cells, f"{_GROUPED_BY_COMMA}|[^,]*"))).true_count:
        return ","
    return "." if pc.and_not(point, pc.or_(comma, fits(cells, "[^.]*"))).true_count else ""


def plain_numbers(cells: pa.Array, shapes: pa.Array, decimal_mark: str) -> pa.Array | None:
    """The cells spelt as Arrow's casts want them, or None if some are not numbers.

    `decimal_mark` is the one that is known not to part thousands, as in 1.200 or 1,200.
    """
    cells, shapes = with_plain_minus(cells, shapes)
    if any_fit(shapes, _GROUPED_BY_GAP):
        ungapped = pc.replace_substring_regex(cells, r"[^-+\d.,]", "")
        cells = pc.if_else(fits(cells, _GROUPED_BY_GAP), ungapped, cells)
        shapes = distinct_shapes(cells)
    has_points, has_commas = any_fit(shapes, r".*\..*"), any_fit(shapes, ".*,.*")
    by_point = all_fit(shapes, FLOAT) or all_fit(shapes, _GROUPED_BY_COMMA)
    by_comma = all_fit(shapes, f"{_DECIMAL_COMMA}|{_GROUPED_BY_POINT}") and (
        has_commas or (has_points and decimal_mark != "." and not all_fit(shapes, _IP_ADDRESS))
    )
    readings = []
    if by_point and not (by_comma and has_commas and decimal_mark == ","):
        readings.append(_replaced(cells, ",", "") if has_commas else cells)
    if by_comma:
        readings.append(_replaced(_replaced(cells, ".", "") if has_points else cells, ",", "."))
    if len(readings) == 2:
        row = first_true(pc.not_equal(*readings))
        raise BadCell(
            row,
            f"'{cells[row]}' could be {readings[0][row]} or {readings[1][row]}. "
            "Save the file with commas between cells, decimal points, and no thousands separator.",
        )
    if not readings:
        return None
    return pc.utf8_ltrim(readings[0], "+") if any_fit(shapes, r"\+.*") else readings[0]


def type_cells(cells: pa.Array, decimal_mark: str, row_number: Callable[[int], int]) -> Typed:
    """Integers, floats, booleans, lists or date-times if every cell is one; otherwise text."""
    if cells.null_count == len(cells):
        return Typed(pa.nulls(len(cells)))
    if not has_word(cells) and (typed := _if_all_alike(cells, decimal_mark)) is not None:
        return typed
    typed = type_text(cells, row_number)
    if typed.values is not cells or typed.looks_like == "dates":
        return typed
    row = first_misfit(cells, f"{FLOAT}|{_DECIMAL_COMMA}|{_NO_VALUE}")
    if row < 0:
        return typed._replace(remark="it mixes decimal points and decimal commas")
    return typed._replace(remark=f"data row {row_number(row)} holds '{cells[row]}'")


def _if_all_alike(cells: pa.Array, decimal_mark: str) -> Typed | None:
    present, shapes = cells, distinct_shapes(cells)
    if any_fit(shapes, _NO_VALUE):
        if all_fit(shapes, _NO_VALUE):
            return Typed(pa.nulls(len(cells)) if all_fit(shapes, "(?i:nan)") else cells)
        present, shapes = without_placeholders(cells), without_placeholders(shapes).drop_null()
    if (numbers := plain_numbers(present, shapes, decimal_mark)) is not None:
        if not all_fit(shapes if numbers is present else distinct_shapes(numbers), _INTEGER):
            return Typed(cast(numbers, pa.float64()))
        try:
            return Typed(cast(numbers, pa.int64()))
        except pa.ArrowInvalid:
            return too_large(cells)
    if all_fit(shapes, _BOOLEAN):
        return Typed(cast(present, pa.bool_()))
    if all_fit(shapes, _LIST) and (lists := _lists(present)) is not None:
        return Typed(lists)
    return None


def too_large(digits: pa.Array) -> Typed:
    """As text they still serve as keys."""
    return Typed(digits, "it holds an integer too large for 64 bits", "numbers")


def type_text(cells: pa.Array, row_number: Callable[[int], int]) -> Typed:
    """Text as date-times if every cell is one. Otherwise itself, with what it looks like."""
    first = without_placeholders(cells[:LOOKED_AT]).drop_null()
    is_dated = looks_like_dates(first)
    if is_dated or len(first) == 0:
        present = without_placeholders(cells)
        try:
            return Typed(dates_in_attribute(present) if present.null_count < len(cells) else cells)
        except BadCell as error:
            if is_dated:
                remark = f"data row {row_number(error.row)}: {error}".removesuffix(".")
                return Typed(cells, remark, "dates")
    has_amounts = 0 < len(first) <= 2 * fits(first, r"[^A-Za-z].*").true_count  # spares the next
    if has_amounts and len(first) <= 2 * fits(first, _AMOUNT).true_count:
        return Typed(cells, "its numbers are in quotes", "numbers")
    return Typed(cells)


def sorts_unlike_numbers(cells: pa.Array) -> bool:
    """Whether they start with plain numbers whose alphabetical order may not be their own."""
    shapes = without_placeholders(distinct_shapes(cells[:LOOKED_AT])).drop_null()
    forms = pc.replace_substring(shapes, "0", "1").unique()
    return all_fit(shapes, FLOAT) and (len(forms) > 1 or any_fit(forms, "-.*"))


def _lists(cells: pa.Array) -> pa.Array | None:
    inside = pc.utf8_trim(cells, "[] ")
    split = pc.split_pattern(pc.if_else(pc.equal(inside, ""), None, inside), ",")
    items = pc.utf8_trim_whitespace(split.values)
    try:
        numbers = cast(without_placeholders(items), pa.float64())
    except pa.ArrowInvalid:
        return None
    return pa.ListArray.from_arrays(split.offsets, numbers, mask=cells.is_null())
