"""Cheap choices drawn through Hypothesis.

A draw costs about as much as simulating an event, so choices come as blocks of bytes, a byte for
each. Every choice is arranged so that byte 0 gives the simplest outcome, which is where it shrinks.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")


@cache
def blocks(size: int) -> st.SearchStrategy[bytes]:
    return st.binary(min_size=size, max_size=size)


class Choices:
    def __init__(self, draw: st.DrawFn, block_size: int = 8) -> None:
        self._draw, self._blocks = draw, blocks(block_size)
        self._left: list[int] = []

    def fresh(self) -> None:
        """Start a new block, so that shrinking an earlier piece does not shift this one."""
        self._left = []

    def _byte(self) -> int:
        if not self._left:
            self._left = list(reversed(self._draw(self._blocks)))
        return self._left.pop()

    def pick(self, options: Sequence[T]) -> T:
        if len(options) <= 256:
            return options[self._byte() * len(options) >> 8]
        return options[(self._byte() << 8 | self._byte()) * len(options) >> 16]

    def number(self, low: int, high: int) -> int:
        return self.pick(range(low, high + 1))

    def chance(self, share: float) -> bool:
        return self._byte() >= 256 * (1 - share)

    def some_of(self, features: Iterable[str], share: float = 0.5) -> frozenset[str]:
        """Swarm testing: with each feature off half the time, rare mixes come up."""
        return frozenset(name for name in sorted(features) if self.chance(share))
