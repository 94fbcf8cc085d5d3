"""The load that a new window must be ready for. This feeds `burst_peak`, and is not in the paper.

A window is assigned for its whole scope. One that outlasts the monitoring window meets a load that
has moved on since, and one that is shorter can meet a crowd that the averages hide.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from cepsim.engines.batch_scheduling.latency_model import Bursts
from cepsim.events.kinds import Floats, Ints

_FINE_BINS = 64
_MOST_GROWTH = 2
_CROWDS_REMEMBERED = 64  # one from each monitoring window


class _Load(NamedTuple):
    iat_ns: float  # the mean
    iats: Floats  # bins of equal weight, which tell the short gaps apart
    ratios: Floats  # by type

    @classmethod
    def of(cls, iats_ns: Floats, types: Ints, type_count: int) -> "_Load":
        edges = np.unique(np.arange(_FINE_BINS + 1) * len(iats_ns) // _FINE_BINS)
        sizes = np.diff(edges)
        means = np.add.reduceat(np.sort(iats_ns), edges[:-1]) / sizes
        bins = np.column_stack([means, sizes / len(iats_ns)])
        ratios = np.bincount(types, minlength=type_count) / len(types)
        return cls(max(iats_ns.mean(), 1e-3), bins, ratios)


class _Past(NamedTuple):
    at_ns: int
    iat_ns: float
    levels_ns: Floats


class Outlook:
    def __init__(self, risk: float) -> None:
        self.risk = risk
        self.past: deque[_Past] = deque()
        self.crowds: deque[_Load] = deque(maxlen=_CROWDS_REMEMBERED)

    def bursts(self, seen: tuple[Ints, Ints], levels_ns: Floats, scope_ns: float) -> Bursts:
        """From a monitoring window's times and types, and each type's biased in-window latency."""
        times_ns, types = seen
        load = _Load.of(np.diff(times_ns).astype(float), types, len(levels_ns))
        now = _Past(int(times_ns[-1]), load.iat_ns, levels_ns.copy())
        rate_growth, cost_growth = self._growth(now, load.ratios, scope_ns)
        risk, length_ns = self.risk, int(times_ns[-1] - times_ns[0])
        if 1 <= scope_ns < length_ns:
            self.crowds.append(_busiest_stretch(times_ns, types, levels_ns, int(scope_ns)))
            load = max(self.crowds, key=lambda crowd: crowd.ratios @ levels_ns / crowd.iat_ns)
            # The busiest of so many stretches is rare already, which covers part of the risk.
            risk = min(risk * len(self.crowds) * length_ns / scope_ns, risk**0.5)
        present = load.ratios > 0
        return Bursts(
            risk,
            max(scope_ns / load.iat_ns * rate_growth, 1),
            load.iats / (rate_growth, 1),
            np.column_stack([levels_ns[present] * cost_growth, load.ratios[present]]),
        )

    def _growth(self, now: _Past, ratios: Floats, scope_ns: float) -> tuple[float, float]:
        """What rose over the last scope is taken to rise on: the rate until the new window's
        middle, and the cost until its end, where positions are highest."""
        past = self.past
        past.append(now)
        while len(past) > 2 and now.at_ns - past[1].at_ns >= scope_ns:
            past.popleft()
        then = past[0]
        scopes = scope_ns / max(now.at_ns - then.at_ns, scope_ns, 1)
        cost = float(now.levels_ns @ ratios / (then.levels_ns @ ratios or np.inf))
        rate, cost = (min(max(x, 1), _MOST_GROWTH) for x in (then.iat_ns / now.iat_ns, cost))
        return rate ** (scopes / 2), cost**scopes


def _busiest_stretch(times_ns: Ints, types: Ints, levels_ns: Floats, length_ns: int) -> _Load:
    so_far = np.concatenate([[0], np.cumsum(levels_ns[types])])
    stops = times_ns.searchsorted(times_ns + length_ns)
    start = int(np.argmax(so_far[stops] - so_far[:-1]))
    during = slice(start, stops[start])
    iats_ns = np.diff(times_ns[during], append=times_ns[start] + length_ns)
    return _Load.of(iats_ns.astype(float), types[during], len(levels_ns))
