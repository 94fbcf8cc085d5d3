"""Faults in a source. Whoever knows the column and the file adds the rest of the place."""

from mmap import mmap

from cepsim.errors import CepsimError

Content = bytes | mmap


class BadCell(CepsimError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class BadLine(CepsimError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def line_breaks(content: Content, stop: int | None = None) -> int:
    before = content[:stop]
    return before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")


def decoded(content: Content) -> str:
    try:
        return str(content, "utf-8")
    except UnicodeDecodeError as error:
        line = line_breaks(content, error.start) + 1
        raise BadLine(line, "this is not UTF-8 text. Save the file as UTF-8.") from None
