"""Which of a source's columns a run needs, and the names that they answer to."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from cepsim.events.table import SHADOWED_PREFIX

ROLES = "ts", "type", "id", "arrival"


@lru_cache(1 << 16)
def plain_name(name: str) -> str:
    """`Order Amount` and `order.amount` also answer to `order_amount`."""
    return "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", name).lower()))


class Wanted(NamedTuple):
    """Other columns keep only their names, for the messages."""

    special: Sequence[str] = ROLES  # the names of the columns with a role, ts and type first
    names: Collection[str] | None = None  # plain ones; None for every column

    @classmethod
    def of(cls, named: Mapping[str, str | None], attributes: Collection[str] | None) -> "Wanted":
        given = {role: named.get(role) for role in ROLES}
        special = [name or role for role, name in given.items() if name != "" or role in ROLES[:2]]
        if attributes is None:
            return cls(special)
        unshadowed = (name.removeprefix(SHADOWED_PREFIX) for name in attributes)
        return cls(special, set(map(plain_name, [*special, *attributes, *unshadowed])))

    def is_special(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.special)

    def has(self, name: str) -> bool:
        return self.names is None or plain_name(name) in self.names

    def needs(self, name: str) -> bool:
        """The column itself, or one that is nested in it."""
        outer = plain_name(name) + "_"
        return self.has(name) or any(each.startswith(outer) for each in self.names or ())

    def among(self, fields: Iterable[pa.Field], loaded: pa.Table, rows: int) -> pa.Table:
        """A flat table with all the fields, given one with at least those that are needed."""
        columns = dict(zip(loaded.column_names, loaded.columns, strict=True))
        found = [
            (name, cells if self.has(name) else pa.nulls(rows))
            for field in fields
            for name, cells in flattened(
                field.name, columns.get(field.name, pa.nulls(0, field.type))
            )
        ]
        return pa.table([cells for _, cells in found], names=[name for name, _ in found])

    def only(self, table: pa.Table) -> pa.Table:
        return self.among(table.schema, table, len(table))


def flattened(name: str, cells: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if not pa.types.is_struct(cells.type):
        yield name, cells
        return
    if cells.type.num_fields == 0:
        yield name, pa.nulls(len(cells))
    for inner, values in zip(cells.type.names, cells.flatten(), strict=True):
        yield from flattened(f"{name}.{inner}", values)
