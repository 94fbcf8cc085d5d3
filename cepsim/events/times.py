"""Read a column of times: numbers as exact ticks, and date-times in their usual spellings."""

from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.cells import BadCell, all_fit, first_true, fits, plain_numbers
from cepsim.events.kinds import Ints
from cepsim.events.timebase import MAX_TICKS

_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
ISO = rf"\d{{4}}-\d\d-\d\d({_CLOCK}{_ZONE}?)?"
_DATES = [
    *(f"{a}{mark}{b}{mark}{year}" for year in ("%Y", "%y") for mark in "/.-"
      for a, b in (("%d", "%m"), ("%m", "%d"))),
    "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%y-%m-%d",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y",
    "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y",
]  # fmt: skip
_CLOCKS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%z"]

# The same for a column of times: whether it is ISO, has zones, or has parts of a microsecond.
ISO_PATTERNS = (ISO, rf".*:\d\d([.,]\d+)? ?{_ZONE}", r".*[.,]\d{7}.*", r".*[.,]\d{6}0*[1-9].*")
# And whether it has fractions, and which fields of a date cannot be a month, or a day.
TIME_PATTERNS = (
    r".*[.,]0*[1-9].*",
    *(
        rf"(\d+\D){{{field}}}({values})(\D.*)?"
        for field in range(3)
        for values in (r"1[3-9]|[2-9]\d", r"3[2-9]|[4-9]\d|00")
    ),
)


def read_time_text(cells: pa.Array, separator: str) -> pa.Array:
    """Text as timestamps, or as text that holds plain numbers."""
    unpadded = pc.replace_substring_regex(cells, r"^0+(\d+)$", r"\1")
    if (numbers := plain_numbers(unpadded, separator)) is not None:
        return numbers
    if not all_fit(cells, ISO):
        cells = pc.replace_substring_regex(cells, r" ?(UTC|GMT)$", "")
        cells = pc.replace_substring_regex(cells, rf"(:\d\d(?:\.\d+)?) {_ZONE}$", r"\1\2")
        cells = pc.replace_substring_regex(cells, r"(:\d\d),(\d)", r"\1.\2")
    if pc.all(fits(cells[:1], ISO)).as_py() and all_fit(cells, ISO):
        return iso_timestamps(cells)
    return _spelt_timestamps(cells)


def _has_zones(cells: pa.Array) -> bool:
    zoned = pc.match_substring_regex(cells, rf":\d\d(\.\d+)?{_ZONE}$")
    has_zone = pc.any(zoned).as_py()
    if has_zone and (row := first_true(pc.invert(zoned))) >= 0:
        raise BadCell(row, f"'{cells[row]}' has no time zone, but other cells do. Add its zone.")
    return has_zone


def iso_timestamps(cells: pa.Array) -> pa.Array:
    unit = "ns" if pc.any(pc.match_substring_regex(cells, r"\.\d{7}")).as_py() else "us"
    target = pa.timestamp(unit, "UTC" if _has_zones(cells) else None)
    try:
        return cells.cast(target)
    except pa.ArrowInvalid:
        row = _first_uncastable(cells, target)
        raise BadCell(row, f"'{cells[row]}' is not a date-time that exists.") from None


def _first_uncastable(cells: pa.Array, target: pa.DataType) -> int:
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            cells[low:middle].cast(target)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _parses(text: str, spelling: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(text, spelling))
    return False


def _spelt_timestamps(cells: pa.Array) -> pa.Array:
    """Try each spelling that fits the first cell. The whole column must settle on one."""
    import duckdb

    _has_zones(cells)
    first = str(cells[0])
    spellings = [
        [date + gap + clock for clock in _CLOCKS for gap in " T"] + [date] for date in _DATES
    ]
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        database.register("cells", pa.table({"cell": cells}))
        query = "SELECT epoch_us(try_strptime(cell, ?)) AS microseconds FROM cells"
        readings = [
            pa.table(database.sql(query, params=[formats]))["microseconds"].combine_chunks()
            for formats in spellings
            if any(_parses(first, each) for each in formats)
        ]
    whole = [reading.cast(pa.timestamp("us")) for reading in readings if not reading.null_count]
    if not whole:
        row = max((first_true(reading.is_null()) for reading in readings), default=0)
        if not readings and fits(cells[:1], r"[-+]?[\d.,]+")[0].as_py():
            row = max(first_true(pc.invert(fits(cells, r"[-+]?\d+([.,]\d+)?"))), 0)
        raise BadCell(
            row,
            f"'{cells[row]}' is not a time. Times are all numbers, or all date-times "
            "such as 2013-01-31 17:05:00.",
        )
    for other in whole[1:]:
        if (row := first_true(pc.not_equal(whole[0], other))) >= 0:
            raise BadCell(
                row,
                f"'{cells[row]}' could be {whole[0][row]} or {other[row]}: the order of day, "
                "month and year is ambiguous. Save the dates like 2013-01-31.",
            )
    return whole[0]


def exact_ticks(columns: list[pa.Array]) -> tuple[list[Ints], int]:
    """Numeric times as integers on one scale, and that scale. Nine decimals are kept."""
    try:
        return [_whole(column) for column in columns], 1
    except pa.ArrowInvalid:
        pass
    texts = [column.cast(pa.string()) for column in columns]
    largest = 0.0
    for text in texts:
        sizes = pc.abs(text.cast(pa.float64()))
        if (row := first_true(pc.invert(pc.less(sizes, float(MAX_TICKS))))) >= 0:
            raise BadCell(row, f"{text[row]} is out of range for a time (the limit is 2^62).")
        largest = max(largest, pc.max(sizes).as_py() or 0.0)
    digits = max(n for n in range(10) if n == 0 or largest * 10**n < MAX_TICKS)
    ticks = []
    for text in texts:
        decimals = pc.round(text.cast(pa.decimal128(38, 18), safe=False), digits)
        unscaled = decimals.cast(pa.decimal128(38, digits)).view(pa.decimal128(38, 0))
        ticks.append(unscaled.cast(pa.int64()).to_numpy())
    scale = 10**digits
    if all(not np.any(column % scale) for column in ticks):
        return [column // scale for column in ticks], 1
    return ticks, scale


def _whole(column: pa.Array) -> Ints:
    return column.cast(pa.int64()).to_numpy()
