"""Read a column of text as date-times."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cepsim.events.blocks import blocks_of, cast, in_parallel
from cepsim.events.kinds import INT_MIN, Ints
from cepsim.events.places import BadCell
from cepsim.events.shapes import (
    all_fit,
    any_fit,
    bytes_of,
    distinct_shapes,
    first_rows,
    first_true,
    fits,
    shapes_of,
)
from cepsim.events.spellings import ANY_ORDER, MONTHS, Layout, layouts

# Every spelling fits this, and little else does.
DATE_LIKE = rf"(?is:\d+[-/.年년] ?\d+[-/.月월].*|\d{{8}}[-t _]\d.*|.*({'|'.join(MONTHS)}).*\d.*)"

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d(:?\d\d)?)?)?"
_CODE = r"\d+[-.]\d+[-.]\d\d?\.?|\d{8}[- _]\d+"  # 1.2.24 may be a version, and 12-03-45 a bank
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_NONE = INT_MIN  # a cell that is no date-time
_NANOSECOND_YEARS = 1678, 2261


def looks_like_dates(cells: pa.Array) -> bool:
    """Whether most cells are spelt as dates. None may be null."""
    if not 0 < len(cells) <= 2 * fits(cells, DATE_LIKE).true_count:
        return False
    shapes, counts = pc.value_counts(shapes_of(cells)).flatten()
    dated = pa.array([bool(layouts(shape)) for shape in shapes.to_pylist()])
    return len(cells) <= 2 * (pc.sum(counts.filter(pc.and_not(dated, _codes(shapes)))).as_py() or 0)


def _codes(shapes: pa.Array) -> pa.Array:
    return pc.and_not(fits(shapes, _CODE), fits(shapes, _ISO_DATE))


def dates_in_attribute(cells: pa.Array) -> pa.Array:
    shapes = distinct_shapes(cells)
    if (index := first_true(_codes(shapes))) >= 0:
        raise _bad(cells, shapes[index].as_py(), "is not a date-time.")
    return read_dates(cells, shapes)


def read_dates(cells: pa.Array, shapes: pa.Array, otherwise: str = "a date-time.") -> pa.Array:
    """Timestamps. The whole column must settle on one order of day, month and year."""
    target = _type_of(cells, shapes, otherwise)
    if all_fit(shapes, _ISO):
        with suppress(pa.ArrowInvalid):  # the general way names the cell
            return cast(cells, target)
    readings = _readings(cells, shapes, target.unit)
    flaws = [_first(ticks == _NONE) for ticks in readings]
    whole = [ticks for ticks, row in zip(readings, flaws, strict=True) if row < 0]
    if not whole:
        row = max(flaws)
        if any(ticks[row] != _NONE for ticks in readings):
            raise BadCell(row, f"'{cells[row]}' has day and month in another order than the rest.")
        raise BadCell(row, f"'{cells[row]}' is not a date-time that exists.")
    for other in whole[1:]:
        if (row := _first(whole[0] != other)) >= 0:
            one, another = (pa.scalar(ticks[row].item(), target) for ticks in (whole[0], other))
            raise BadCell(
                row,
                f"'{cells[row]}' could be {one} or {another}: the order of day, "
                "month and year is ambiguous. Save the dates like 2013-01-31.",
            )
    missing = cells.is_null().to_numpy(zero_copy_only=False) if cells.null_count else None
    return pa.array(whole[0], target, mask=missing)


def telling_rows(cells: pa.Array, shapes: pa.Array) -> Iterator[int]:
    """Rows that, with those of any other cells, are read or refused just as all would be."""
    by_traits: dict[object, str] = {}
    for shape, is_code in zip(shapes.to_pylist(), _codes(shapes).to_pylist(), strict=True):
        found = layouts(shape)
        traits = [(x.has_zone, "zone_name" in x.words, _is_fine(x)) for x in found.values()]
        by_traits.setdefault((*found, *traits, is_code, _is_in_utc(shape)), shape)
        if not found:
            break
    yield from first_rows(cells, pa.array(by_traits.values(), pa.large_string())).tolist()
    if not all(map(layouts, by_traits.values())):
        return
    unit = "ns" if any(map(_is_fine, _any_layouts(shapes))) else "us"
    readings = _readings(cells, shapes, unit)
    for index, ticks in enumerate(readings):
        yield from (_first(ticks == _NONE), int(ticks.argmin()), int(ticks.argmax()))
        yield from (_first(ticks != other) for other in readings[:index])
        if unit == "ns":
            yield _first(ticks % 1000 != 0)


def _first(flags: np.ndarray) -> int:
    return int(flags.argmax()) if flags.any() else -1


def _bad(cells: pa.Array, shape: str, cause: str) -> BadCell:
    row = int(first_rows(cells, pa.array([shape], pa.large_string()))[0])
    return BadCell(row, f"'{cells[row]}' {cause}")


def _any_layouts(shapes: pa.Array) -> list[Layout]:
    """One for each shape. A shape's layouts differ only in the date."""
    return [next(iter(layouts(shape).values())) for shape in shapes.to_pylist()]


def _is_fine(layout: Layout) -> bool:
    start, stop = layout.spans.get("fraction", (0, 0))
    return stop - start > 6


def _is_in_utc(shape: str) -> bool:
    """Such a cell goes both with cells that have a zone and with those that have none."""
    return "UTC" in shape.upper() or "GMT" in shape.upper()


def _type_of(cells: pa.Array, shapes: pa.Array, otherwise: str) -> pa.TimestampType:
    listed = shapes.to_pylist()
    if (odd := next((shape for shape in listed if not layouts(shape)), None)) is not None:
        if any_fit(pa.array([odd]), r"(?i:\d\d?:\d\d[\d:.,]* ?([ap]m)?)"):
            raise _bad(cells, odd, "has no date. Put the date and the time in one column.")
        raise _bad(cells, odd, f"is not {otherwise}")
    found = dict(zip(listed, _any_layouts(shapes), strict=True))
    has_zones = any(layout.has_zone for layout in found.values())
    for shape, layout in found.items():
        if "zone_name" in layout.words:
            raise _bad(cells, shape, "names its time zone. Write it as an offset, like +01:00.")
        if has_zones and not layout.has_zone and not _is_in_utc(shape):
            raise _bad(cells, shape, "has no time zone, but other cells do. Add its zone.")
    unit = "ns" if any(map(_is_fine, found.values())) else "us"
    return pa.timestamp(unit, "UTC" if has_zones else None)


def _readings(cells: pa.Array, shapes: pa.Array, unit: str) -> Ints:
    """The cells' ticks, under each order that some cell assumes. Nulls are 0."""
    found = [layouts(shape) for shape in shapes.to_pylist()]
    orders = sorted({order for each in found for order in each} - {ANY_ORDER}) or [ANY_ORDER]
    readings = np.zeros((len(orders), len(cells)), np.int64)

    def read(block: slice) -> None:
        part = cells[block]
        codes = pc.index_in(shapes_of(part), shapes).fill_null(len(shapes)).to_numpy()
        by_shape = np.argsort(codes.astype(np.min_scalar_type(len(shapes))), kind="stable")
        counts = np.bincount(codes, minlength=len(shapes))[: len(shapes)]
        ends = np.cumsum(counts)
        for code in np.flatnonzero(counts):
            rows = by_shape[ends[code] - counts[code] : ends[code]]
            fields = _Fields(bytes_of(part.take(rows))[0].reshape(len(rows), -1), unit)
            for order, ticks in zip(orders, readings[:, block], strict=True):
                layout = found[code].get(order) or found[code].get(ANY_ORDER)
                ticks[rows] = fields.ticks(layout) if layout else _NONE

    in_parallel(read, blocks_of(len(cells)))
    return readings


@cache
def _month_starts() -> Ints:
    """The day on which each month begins, from January of the year 0."""
    months = np.arange(-1970 * 12, (10_000 - 1970) * 12 + 1).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64)


class _Fields:
    """Cells of one shape, as a matrix of bytes."""

    def __init__(self, matrix: np.ndarray, unit: str) -> None:
        self._matrix, self._decimals = matrix, 9 if unit == "ns" else 6
        self._clock: tuple[Ints, np.ndarray] | None = None

    def _number(self, layout: Layout, field: str) -> np.ndarray:
        number = np.zeros(len(self._matrix), np.int32)
        for column in range(*layout.spans.get(field, (0, 0))):
            number *= 10
            number += self._matrix[:, column] - ord("0")
        return number

    def ticks(self, layout: Layout) -> Ints:
        year, month, day = map(partial(self._number, layout), ("year", "month", "day"))
        if len(range(*layout.spans["year"])) == 2:
            year += np.where(year < 69, 2000, 1900)  # as POSIX has it
        if "name" in layout.words:
            month += MONTHS.index(layout.words["name"][:3]) + 1
        months = year * 12 + month - 1
        days = _month_starts().take(months, mode="clip") + day - 1
        self._clock = within_day, exists = self._clock or self._read_clock(layout)
        exists = exists & (month >= 1) & (month <= 12) & (day >= 1) & (year >= 1)
        exists &= days < _month_starts().take(months + 1, mode="clip")
        if self._decimals == 9:
            exists &= (year >= _NANOSECOND_YEARS[0]) & (year <= _NANOSECOND_YEARS[1])
        return np.where(exists, days * (86_400 * 10**self._decimals) + within_day, _NONE)

    def _read_clock(self, layout: Layout) -> tuple[Ints, np.ndarray]:
        number = partial(self._number, layout)
        hour, minute, second = map(number, ("hour", "minute", "second"))
        exists = (hour < 24) & (minute < 60) & (second < 60)
        if half := layout.words.get("half"):
            exists &= (hour <= 12) & ((hour > 0) | (half == "a"))
            hour = hour % 12 + 12 * (half == "p")
        if sign := layout.words.get("sign"):
            zone_hour, zone_minute = number("zone_hour"), number("zone_minute")
            exists &= (zone_hour < 24) & (zone_minute < 60)
            minute -= (zone_hour * 60 + zone_minute) * int(f"{sign}1")
        ticks = (hour * 3600 + minute * 60 + second).astype(np.int64) * 10**self._decimals
        if digits := len(range(*layout.spans.get("fraction", (0, 0)))):
            ticks += number("fraction") * 10 ** (self._decimals - digits)
        return ticks, exists
