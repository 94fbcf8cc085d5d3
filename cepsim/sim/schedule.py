"""Schedules: every choice that the machine leaves open."""

import random
from collections.abc import Sequence


class Schedule:
    """Seeded random choices. By default only ties and link jitter are random.

    `speed_spread` makes each core up to that many times slower. Each piece of work stalls with
    `stall_chance`, for up to `stall_ns`.
    """

    def __init__(
        self, seed: int = 0, speed_spread: float = 1, stall_chance: float = 0, stall_ns: int = 0
    ) -> None:
        # Of this generator's methods, only `random()` is promised to repeat across Python versions.
        self._random = random.Random(seed).random
        self.speed_spread, self.stall_chance, self.stall_ns = speed_spread, stall_chance, stall_ns

    def pick(self, ready: Sequence[int]) -> int:
        """Which process runs next, of those due at this instant. They are numbered as started."""
        return ready[int(self._random() * len(ready))] if len(ready) > 1 else ready[0]

    def slowness(self) -> float:
        """How many times its cost a new core takes for all work."""
        return 1 + (self.speed_spread - 1) * self._random() ** 2

    def work_ns(self, planned_ns: int) -> int:
        if self.stall_chance and self._random() < self.stall_chance:
            return planned_ns + int(self._random() * self.stall_ns)
        return planned_ns

    def link_ns(self, planned_ns: int, jitter_ns: int) -> int:
        return planned_ns + (int(self._random() * jitter_ns) if jitter_ns else 0)
