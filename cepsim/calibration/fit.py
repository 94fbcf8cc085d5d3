"""From timed runs and their counted work to a price for each kind of work."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

_ROUNDS = 5000


class Timed(NamedTuple):
    counts: Mapping[str, float]
    nanoseconds: float
    scale_ns: float  # an error counts by its share of this


def prices(runs: Sequence[Timed]) -> dict[str, float]:
    """The likeliest prices, by Richardson and Lucy's iteration. Unlike those of least squares,
    none can come out negative, and the runs' total time is kept."""
    kinds = sorted({kind for run in runs for kind, count in run.counts.items() if count})
    scales = np.array([max(run.scale_ns, 1) for run in runs])
    counts = np.array([[run.counts.get(kind, 0) for kind in kinds] for run in runs])
    counts, times = counts / scales[:, None], np.array([run.nanoseconds for run in runs]) / scales
    times, totals = times.clip(0), counts.sum(axis=0)
    found = times.sum() / totals / len(kinds)
    for _ in range(_ROUNDS):
        found *= counts.T @ (times / (counts @ found).clip(1e-300)) / totals
    return dict(zip(kinds, found.tolist(), strict=True))


def factor(known: Mapping[str, float], runs: Sequence[Timed]) -> float:
    """What some prices must be multiplied by, to explain the runs' time."""

    def as_one_kind(run: Timed) -> Timed:
        priced = sum(count * known.get(kind, 0) for kind, count in run.counts.items())
        return run._replace(counts={"all": priced})

    return prices(list(map(as_one_kind, runs)))["all"]
