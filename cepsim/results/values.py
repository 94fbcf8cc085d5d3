"""When two values in results are the same, though the files spell them differently."""

import json
import re
import unicodedata
from contextlib import suppress
from fractions import Fraction
from typing import Any

from cepsim.errors import CepsimError
from cepsim.events.timebase import nanoseconds_of

_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


class Cell(str):
    """A value read from CSV, which does not say whether it is text or JSON."""

    def parsed(self) -> Any:
        spelt = self.lower().replace("\N{MINUS SIGN}", "-")
        with suppress(ValueError, RecursionError):
            if not isinstance(found := json.loads(re.sub("inf(inity)?", "1e999", spelt)), str):
                return found
        return str(self)


class CommaCell(Cell):
    """From a file that may have decimal commas."""

    def parsed(self) -> Any:
        return Cell(re.sub(r"^(\D?\d+),(\d+([eE].*)?)$", r"\1.\2", self)).parsed()


def same_value(one: Any, other: Any) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        if one == other or _meaning(one) == _meaning(other):
            return True
        if not (isinstance(one, Cell) and isinstance(other, Cell)):
            return False
    one, other = (each.parsed() if isinstance(each, Cell) else each for each in (one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def _meaning(text: str) -> Fraction | str:
    """Each program writes date-times in its own way."""
    if _DATE_TIME.fullmatch(text):
        with suppress(CepsimError):
            return nanoseconds_of(re.sub(r" ?UTC$|\[.*\]$", "", text))
    return unicodedata.normalize("NFC", text)
