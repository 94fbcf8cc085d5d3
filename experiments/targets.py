"""Print figures beside their targets, and exit with 1 if any falls short."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    outcome = work()
    return time.perf_counter() - started, outcome


class Targets:
    def __init__(self) -> None:
        self.missed: list[str] = []

    def report(self, what: str, figure: str, is_met: bool) -> None:
        print(f"{'ok    ' if is_met else 'MISSED'} {what}: {figure}", flush=True)
        if not is_met:
            self.missed.append(what)

    def finish(self) -> None:
        sys.exit(f"Missed: {'; '.join(self.missed)}" if self.missed else 0)
