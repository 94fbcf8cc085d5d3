"""The splitter's statistics over a tumbling monitoring window, and the parameters they predict."""

import numpy as np

from cepsim.engines.batch_scheduling.latency_model import (
    VALUE,
    WEIGHT,
    Bursts,
    Parameters,
    into_bins,
    t_count,
)
from cepsim.engines.batch_scheduling.messages import Samples
from cepsim.engines.batch_scheduling.options import ModelOptions
from cepsim.engines.batch_scheduling.outlook import Outlook
from cepsim.engines.batch_scheduling.scheduler import Routed
from cepsim.events.kinds import Floats, Ints

_PERIODS_IN_A_SCOPE = 5
_LEAST_EVENTS = 100  # in a monitoring window whose length is left to the monitor
_MOST_SPEED_UP = 10  # however large the bias, events are not expected to come faster than this


class _Period:
    """What one monitoring window has seen."""

    def __init__(self, began_ns: int) -> None:
        self.began_ns = began_ns
        self.times_ns: list[Ints] = []
        self.types: list[Ints] = []
        self.samples: list[Samples] = []
        self.events = self.opened = self.closed = self.memberships = self.open_windows = 0
        self.scopes_ns = 0.0


class Monitor:
    """It starts when the first window closes, since nothing is known of a whole one before."""

    def __init__(self, options: ModelOptions, type_of: Ints, types: int, queries: int) -> None:
        self.options, self.type_of, self.queries = options, type_of, queries
        self.period: _Period | None = None
        self.scope_ns, self.share = 0.0, 1.0
        # In-window processing latency by type. A type keeps its figures until it is sampled again.
        self.bins: dict[int, Floats] = {}
        self.means_ns, self.levels_ns = np.zeros((2, types))  # a level is a mean with its bias
        self.outlook = Outlook(options.risk)

    def note(self, routed: Routed) -> None:
        if self.period is None:
            if len(routed.scopes_ns) == 0:
                return
            self.period = _Period(int(routed.times_ns[0]))
            self.scope_ns = float(routed.scopes_ns.mean())
        period, kept = self.period, routed.rows >= 0
        period.times_ns.append(routed.times_ns[kept])
        period.types.append(self.type_of[routed.rows[kept]])
        period.events += len(period.types[-1])
        period.closed += len(routed.scopes_ns)
        period.scopes_ns += routed.scopes_ns.sum(dtype=float)
        period.opened += routed.opened
        period.memberships += routed.memberships
        period.open_windows += routed.open_windows

    def hear(self, samples: Samples) -> None:
        if self.period:
            self.period.samples.append(samples)

    def has_ended(self, now_ns: int) -> bool:
        period, monitor_s = self.period, self.options.monitor_s
        if period is None or not (period.samples or self.bins):
            return False
        if monitor_s is not None:
            return period.events > 1 and now_ns - period.began_ns >= monitor_s * 1e9
        is_long = now_ns - period.began_ns >= self.scope_ns / _PERIODS_IN_A_SCOPE
        return is_long and period.events >= _LEAST_EVENTS

    def tumble(self, now_ns: int) -> tuple[Parameters, Bursts, int]:
        """Start the next window. Also returns how many measurements the last one had."""
        assert self.period
        period, self.period, options = self.period, _Period(now_ns), self.options
        if period.closed:
            self.scope_ns = period.scopes_ns / period.closed
        if period.memberships:
            self.share = period.memberships / period.open_windows
        measured = period.events + self._update_latencies(period.samples)
        seen = times_ns, types = np.concatenate(period.times_ns), np.concatenate(period.types)
        # The gap from the last event belongs to the next monitoring window.
        self.period.times_ns.append(times_ns[-1:])
        self.period.types.append(types[-1:])
        iats = np.diff(times_ns).astype(float)
        ratios = np.bincount(types, minlength=len(self.means_ns)) / len(types)
        mean, bias = max(iats.mean(), 1e-3), options.iat_bias * iats.std()
        iat_bins = into_bins(iats, np.ones(len(iats)), options.iat_bins)
        iat_bins[:, VALUE] = np.maximum(iat_bins[:, VALUE] - bias, 0)
        parameters = Parameters(
            self.scope_ns,
            mean * len(types) / max(period.opened, 1),
            self.share,
            self.scope_ns / max(mean - bias, mean / _MOST_SPEED_UP),
            iat_bins,
            self._latency_bins(ratios),
            self._compensation(types) if options.compensation is None else options.compensation,
        )
        return parameters, self.outlook.bursts(seen, self.levels_ns, self.scope_ns), measured

    def _update_latencies(self, samples: list[Samples]) -> int:
        if not samples:
            return 0
        types, latencies, weights = map(np.concatenate, zip(*samples, strict=True))
        latencies *= self.queries  # each query counts on an equal part of an instance's time
        for of_type in np.unique(types).tolist():
            own, shares = latencies[types == of_type], weights[types == of_type]
            mean = own @ shares / shares.sum()
            bias = self.options.latency_bias * np.sqrt((own - mean) ** 2 @ shares / shares.sum())
            self.bins[of_type] = into_bins(own, shares, self.options.latency_bins)
            self.bins[of_type][:, VALUE] += bias
            self.means_ns[of_type], self.levels_ns[of_type] = mean, mean + bias
        return len(types)

    def _latency_bins(self, ratios: Floats) -> Floats:
        """Types that were never sampled have been in no window, and cost nothing."""
        parts = [self.bins[each] * (1, ratios[each]) for each in self.bins if ratios[each]]
        rest = 1 - sum(part[:, WEIGHT].sum() for part in parts)
        bins = np.concatenate([*parts, [(0, max(rest, 0))]])
        return bins[np.argsort(-bins[:, VALUE], kind="stable")]

    def _compensation(self, types: Ints) -> float:
        present = np.unique(types)
        by_cost = present[np.argsort(self.means_ns[present], kind="stable")]
        return t_count(np.isin(types, by_cost[len(by_cost) // 2 :]))
