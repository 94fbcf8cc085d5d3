"""Limits on a query's size, far above what people write, so that refusal is quick."""

from cepsim.query.source import Span

MAX_CHARACTERS = 200_000
MAX_NESTING = 100
MAX_VARIABLES = 1_000
MAX_ALTERNATIVES = 256
MAX_FLAT_STEPS = 10_000  # over all alternatives
MAX_REPEAT = 1_000_000
MAX_TERMS = 250_000  # in a file; only OR and SET can reach it within MAX_CHARACTERS


class Terms:
    """A file's steps and operands, each counted once for every place that it is copied to."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, count: int, at: Span) -> None:
        self._count += count
        if self._count > MAX_TERMS:
            raise at.error(
                f"With each OR and SET multiplied out, the file has over {MAX_TERMS:,} steps and "
                "operands. Use fewer alternatives, or split the file."
            )
