"""Faults in a source. Whoever knows the column and the file adds the rest of the place."""

from cepsim.errors import CepsimError


class BadCell(CepsimError):
    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


class BadLine(CepsimError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def line_breaks(content: bytes, stop: int | None = None) -> int:
    return (content.count(b"\n", 0, stop) + content.count(b"\r", 0, stop)) - content.count(
        b"\r\n", 0, stop
    )


def decoded(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = line_breaks(content, error.start) + 1
        raise BadLine(line, "this is not UTF-8 text. Save the file as UTF-8.") from None
