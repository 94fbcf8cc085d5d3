"""Find where rows start in the middle of a text file. A line break in quotes ends no row.

No stretch can tell whether it starts in quotes. So each is scanned both ways, and the answers are
then chained from the file's start.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple


class Scan(NamedTuple):
    """Of the lines that start in a stretch. Each pair is for a start outside quotes, and inside."""

    first_row: tuple[int, int | None]
    ends_in_quotes: tuple[bool, bool]


def _line_start(file: BinaryIO, offset: int) -> int:
    file.seek(max(offset - 1, 0))
    return offset and offset - 1 + len(file.readline())


def _cells(separator: str, plain: str) -> str:
    """As Arrow reads them: a quote opens only at the start of a cell."""
    return rf'(?:{plain}++|(?<=[^{re.escape(separator)}\r\n])"|"(?:[^"]++|"")*+")*+'


def scan(path: Path, start: int, stop: int, separator: str) -> Scan:
    """With no separator, the file is JSON Lines."""
    with path.open("rb") as file:
        stop, start = _line_start(file, stop), _line_start(file, start)
        file.seek(start)
        text = file.read(stop - start) if separator else b""
    if b'"' not in text:
        return Scan((start, None), (False, True))
    closed = re.compile(_cells(separator, '[^"]').encode())
    row = re.match(_cells(separator, r'[^"\n]').encode() + b"\n", quoted := b'"' + text)
    return Scan(
        (start, row and start + row.end() - 1),
        (not closed.fullmatch(text), not closed.fullmatch(quoted)),
    )


def row_starts(scans: Sequence[Scan]) -> list[int]:
    starts, in_quotes = [], False
    for each in scans:
        starts.append(each.first_row[in_quotes])
        in_quotes = each.ends_in_quotes[in_quotes]
    return sorted({start for start in starts if start is not None})
