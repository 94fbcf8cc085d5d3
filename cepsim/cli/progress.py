"""Progress on standard error, for work that turns out to be long."""

import sys
import threading
import time
from collections.abc import Callable
from types import TracebackType

_FIRST_S, _TERMINAL_S, _LOG_S = 1.0, 0.2, 10.0


class Reporter:
    """On a terminal it keeps one line up to date; in a log it writes a line now and then."""

    def __init__(self, title: str) -> None:
        self._title, self._share, self._started = title, 0.0, time.monotonic()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def __enter__(self) -> "Reporter":
        self._thread.start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._ended.set()
        self._thread.join()

    def stage(self, title: str) -> Callable[[float], None]:
        """Start a new piece of work, and return what takes its share done."""
        self._title, self._share = title, 0.0
        return self._advance

    def _advance(self, share: float) -> None:
        self._share = share

    def _report(self) -> None:
        live = sys.stderr.isatty()
        wait = _FIRST_S if live else _LOG_S
        while not self._ended.wait(wait):
            share = f"{self._share:.0%}, " if self._share else ""
            line = f"{self._title}: {share}{time.monotonic() - self._started:.0f} s"
            print(f"\x1b[K{line}\r" if live else f"{line}\n", end="", file=sys.stderr)
            wait = _TERMINAL_S if live else _LOG_S
        if live:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
