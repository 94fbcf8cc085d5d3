"""Schedules that look for trouble, built from the small descriptions that cases store."""

from collections.abc import Iterator, Sequence
from typing import Any

from cepsim.errors import CepsimError
from cepsim.sim.schedule import Schedule

Description = dict[str, Any]


class Untimed(Schedule):
    """Nothing takes time, so every yield is a tie, and `pick` alone decides the interleaving."""

    def work_ns(self, planned_ns: int) -> int:
        return 0

    def link_ns(self, planned_ns: int, jitter_ns: int) -> int:
        return 0


class Pct(Untimed):
    """Priority-based search: the ready process of highest priority runs, and at each change point
    the running one drops below all others. A race that needs d orderings takes d - 1 points."""

    def __init__(self, seed: int, change_points: Sequence[int] = ()) -> None:
        super().__init__(seed)
        self._change_points, self._turn = set(change_points), 0
        self._priorities: dict[int, float] = {}

    def pick(self, ready: Sequence[int]) -> int:
        for process in ready:
            if process not in self._priorities:
                self._priorities[process] = self._random()
        chosen = max(ready, key=self._priorities.__getitem__)
        if self._turn in self._change_points:
            self._priorities[chosen] = -1 - self._turn
        self._turn += 1
        return chosen


class Scripted(Untimed):
    """Keeps the running process going, or else takes the first; `switches` overrides some turns."""

    def __init__(self, switches: Sequence[Any] = ()) -> None:
        super().__init__()
        self._switches: dict[int, int] = dict(switches)
        self._running = -1
        self.turns: list[tuple[Sequence[int], int]] = []  # who was ready, and who had been running

    def pick(self, ready: Sequence[int]) -> int:
        wishes = self._switches.get(len(self.turns)), self._running, ready[0]
        self.turns.append((ready, self._running))
        self._running = next(wish for wish in wishes if wish in ready and wish is not None)
        return self._running


class Forked(Schedule):
    """One schedule for some turns, then another."""

    def __init__(self, before: Description, turns: int, after: Description) -> None:
        self._current, self._after, self._left = make_schedule(before), make_schedule(after), turns

    def pick(self, ready: Sequence[int]) -> int:
        if self._left == 0:
            self._current = self._after
        self._left -= 1
        return self._current.pick(ready)

    def slowness(self) -> float:
        return self._current.slowness()

    def work_ns(self, planned_ns: int) -> int:
        return self._current.work_ns(planned_ns)

    def link_ns(self, planned_ns: int, jitter_ns: int) -> int:
        return self._current.link_ns(planned_ns, jitter_ns)


# Counterexample files hold these names, so what each means must not change.
_KINDS: dict[str, Any] = {
    "ties": Schedule,
    "uneven": lambda seed: Schedule(seed, speed_spread=1000),
    "stalls": lambda seed: Schedule(seed, stall_chance=0.1, stall_ns=20_000_000),
    "untimed": Untimed,
    "pct": Pct,
    "scripted": Scripted,
    "forked": Forked,
}


def make_schedule(description: Description) -> Schedule:
    try:
        return _KINDS[description["kind"]](**{k: v for k, v in description.items() if k != "kind"})
    except (KeyError, TypeError, ValueError):
        raise CepsimError(f"{description} does not describe a schedule.") from None


def assorted(count: int, turns: int) -> Iterator[Description]:
    """A fixed series of unlike schedules, for runs of about `turns` turns."""
    for seed in range(count):
        kind = ("pct", "untimed", "pct", "stalls", "pct", "ties")[seed % 6]
        points = {"change_points": [seed * 37 % max(turns, 1)][: seed % 4]} if kind == "pct" else {}
        yield {"kind": kind, "seed": seed} | points


def every_schedule(preemptions: int) -> Iterator[tuple[Description, Scripted]]:
    """Every interleaving in which at most that many switches leave a process that could go on.

    Each schedule must be run before the next is asked for, since its turns show what else there is.
    """
    pending: list[tuple[list[list[int]], int]] = [([], preemptions)]
    while pending:
        switches, left = pending.pop()
        schedule = Scripted(switches)
        yield {"kind": "scripted", "switches": switches}, schedule
        for turn in range(switches[-1][0] + 1 if switches else 0, len(schedule.turns)):
            ready, running = schedule.turns[turn]
            preempts = running in ready
            if left >= preempts:
                others = (each for each in ready if each != (running if preempts else ready[0]))
                pending += [([*switches, [turn, other]], left - preempts) for other in others]
