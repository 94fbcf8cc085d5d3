"""The event table: every column as 64-bit integers, in stream order."""

import operator
import re
import unicodedata
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cepsim.events.kinds import Floats, Ints, Kind, load_floats, stored
from cepsim.events.timebase import TimeBase

# A fractional time also has a column of its ticks, under a name that no query can spell.
TICKS_SUFFIX = "\nticks"
# A column called ts, type or id that does not play that role.
SHADOWED_PREFIX = "source_"


def loose_spelling(name: str) -> str:
    """The same for types that a person would take for one, such as `Order`, `ORDER` and `Order.`"""
    return re.sub(
        r"[\s_.,;:!'\"`\u200b-\u200d\ufeff\0]|\b-\b", "", unicodedata.normalize("NFKC", name)
    ).casefold()


class Column(NamedTuple):
    slot: int  # its row in `EventTable.cells`
    kind: Kind
    least: int  # bounds on the stored cells, nulls aside
    most: int
    nullable: bool
    remark: str = ""  # why it has this kind, where that may surprise
    looks_like: str = ""  # "numbers" or "dates", if it is text that was probably meant as those


class Lists(NamedTuple):
    """List `i` is `items[offsets[i]:offsets[i + 1]]`."""

    offsets: Ints
    items: Floats


@dataclass(frozen=True, eq=False, repr=False)
class EventTable:
    """Events sorted by `(ts, id)`. An event's index in that order is its *position*."""

    cells: Ints  # [slot, position]
    null: int  # marks an empty cell; no real cell has this value
    columns: dict[str, Column]
    unusable: dict[str, str]  # the other columns of the source, and why a query cannot read them
    types: list[str]
    strings: pa.Array
    lists: Lists
    time: TimeBase
    arrival_order: Ints | None  # positions as they arrived; None when that is stream order
    arrival_ticks: Ints | None  # by position

    def __len__(self) -> int:
        return self.cells.shape[1]

    def __repr__(self) -> str:
        return f"<EventTable of {len(self):,} events: {', '.join(self.names)}>"

    @property
    def names(self) -> list[str]:
        return [name for name in self.columns if not name.endswith(TICKS_SUFFIX)]

    @property
    def ticks_slot(self) -> int:
        return self.columns.get("ts" + TICKS_SUFFIX, self.columns["ts"]).slot

    @property
    def ticks(self) -> Ints:
        return self.cells[self.ticks_slot]

    @property
    def ids(self) -> Ints:
        return self.cells[self.columns["id"].slot]

    def arrivals(self) -> Ints:
        return np.arange(len(self)) if self.arrival_order is None else self.arrival_order

    def string_rank(self, text: str) -> tuple[int, bool]:
        """Where `text` sorts among the table's strings, and whether it is one of them."""
        rank = bisect_left(self.strings, text, key=lambda scalar: scalar.as_py())
        return rank, rank < len(self.strings) and self.strings[rank].as_py() == text

    def decode(self, cells: Ints, missing: np.ndarray, kind: Kind) -> pa.Array:
        """Stored cells as values. Date-times and durations stay in ticks."""
        if kind is Kind.EMPTY:
            return pa.nulls(len(cells))
        if kind is Kind.FLOAT:
            return pa.array(load_floats(cells), mask=missing)
        if kind is Kind.BOOL:
            return pa.array(cells == 1, mask=missing)
        integers = pa.array(cells, mask=missing)
        if kind is Kind.STRING:
            return self.strings.take(integers)
        if kind is Kind.LIST:
            items = pa.array(self.lists.items, mask=np.isnan(self.lists.items))
            return pa.LargeListArray.from_arrays(self.lists.offsets, items).take(integers)
        return integers

    def encode(self, value: Any, kind: Kind) -> int:
        """The cell that stands for a value. A string or a list must be one of the table's."""
        if kind is Kind.FLOAT:
            return stored(float(value))
        if kind is Kind.STRING:
            rank, is_present = self.string_rank(value)
            if not is_present:
                raise ValueError(f"no event has the string {value!r}")
            return rank
        if kind is Kind.LIST:
            every = np.arange(len(self.lists.offsets) - 1)
            return self.decode(every, every < 0, kind).to_pylist().index(value)
        return operator.index(value)

    def rows(self) -> list[dict[str, Any]]:
        """Each event's attributes as plain Python, by position."""
        values = [
            self.decode(self.cells[column.slot], self.cells[column.slot] == self.null, column.kind)
            for column in self.columns.values()
        ]
        cells = zip(*(column.to_pylist() for column in values), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in cells]

    def arrived_rows(self) -> list[tuple[int, dict[str, Any]]]:
        """Each event's ticks and attributes, in arrival order."""
        ticks, rows = self.ticks.tolist(), self.rows()
        return [(ticks[position], rows[position]) for position in self.arrivals().tolist()]

    def without(self, positions: Ints) -> "EventTable":
        kept = np.ones(len(self), bool)
        kept[positions] = False
        arrivals = self.arrivals()
        return replace(
            self,
            cells=np.compress(kept, self.cells, axis=1),
            arrival_order=(np.cumsum(kept) - 1)[arrivals[kept[arrivals]]],
            arrival_ticks=None if self.arrival_ticks is None else self.arrival_ticks[kept],
        )
