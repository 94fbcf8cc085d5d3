"""Places in a query's text, and errors that point at them."""

import re
from typing import NamedTuple

from cepsim.errors import CepsimError

_CONTEXT = 60  # characters shown on each side of a fault in a long line
_LONG_WORD = re.compile(r"(\S{200})\S+(\S{20})")


class Text(NamedTuple):
    content: str
    name: str = "query"


class Span(NamedTuple):
    text: Text
    start: int
    end: int

    def __str__(self) -> str:
        return " ".join(self.text.content[self.start : self.end].split())

    def error(self, message: str) -> CepsimError:
        content = self.text.content
        line_start = content.rfind("\n", 0, self.start) + 1
        line = content[line_start:].partition("\n")[0].rstrip().replace("\t", " ")
        column = self.start - line_start
        cut = max(0, column - _CONTEXT)
        shown = line[cut : column + _CONTEXT]
        width = max(1, min(self.end - self.start, len(shown) - (column - cut)))
        number = content.count("\n", 0, self.start) + 1
        message = _LONG_WORD.sub(r"\1...\2", message)
        return CepsimError(
            f"{self.text.name}, line {number}, column {column + 1}: {message}\n"
            f"  {shown}\n  {' ' * (column - cut)}{'^' * width}"
        )
