"""The latency model of section 4: the peak that a new window would meet at an instance.

All times are in nanoseconds. As in the paper, a *negative* gain is a positive number: it is an
event's processing latency beyond the time to the next event, and makes the queue longer.
"""

import math
from typing import NamedTuple

import numpy as np

from cepsim.events.kinds import Floats
from cepsim.kernels.jit import kernel, part

VALUE, WEIGHT = range(2)  # the columns of a table of bins; weights add up to 1

_GOLDEN = (math.sqrt(5) - 1) / 2
_SEARCH_STEPS = 24


class Parameters(NamedTuple):
    """What is predicted of a new window, whichever instance it goes to (section 4.2)."""

    scope: float  # ws
    shift: float  # from one window's start to the next
    share: float  # of the open windows that hold an event; below 1 where keys divide them
    events: float  # n
    iat_bins: Floats  # lowest first
    latency_bins: Floats  # in-window, of all types together; highest first
    compensation: float  # alpha


class Bursts(NamedTuple):
    """What `burst_peak` needs."""

    risk: float
    events: float
    iats: Floats  # fine bins
    latencies: Floats  # a bin for each type


class Prediction(NamedTuple):
    negative_gain: float
    positive_gain: float
    initial_queuing: float
    queuing_peak: float
    peak: float  # of operational latency


def predict(
    parameters: Parameters, bursts: Bursts, open_windows: int, initial_queuing: float
) -> Prediction:
    """`open_windows` counts the new one."""
    scope, shift, share, events, iat_bins, latency_bins, compensation = parameters
    overlap = average_overlap(open_windows, scope, shift) * share
    negative, positive = predict_gains(latency_bins, iat_bins, events, overlap)
    queuing = queuing_peak(initial_queuing, negative, positive, compensation)
    peak = queuing + max(overlap, 1) * latency_bins[0, VALUE]
    if bursts.risk < 1:
        peak = max(peak, initial_queuing + burst_peak(*bursts, open_windows * share))
    return Prediction(negative, positive, initial_queuing, queuing, peak)


def queuing_peak(initial: float, negative: float, positive: float, compensation: float) -> float:
    return initial + max(negative + compensation * positive, 0)


def average_overlap(open_windows: int, scope: float, shift: float) -> float:
    """All windows stay open until the oldest closes. For the rest of the time, half of them do."""
    closing = min((open_windows - 1) * shift / scope, 1) if scope else 0
    return open_windows * (1 - closing / 2)


def t_count(is_costly: np.ndarray) -> float:
    """The compensation factor: how far costly and cheap events take turns."""
    costly = int(np.count_nonzero(is_costly))
    transitions = int(np.count_nonzero(is_costly[1:] != is_costly[:-1]))
    fewer = min(costly, len(is_costly) - costly)
    return (transitions - 1) / (2 * fewer) if fewer else 0.0


def into_bins(values: Floats, weights: Floats, count: int) -> Floats:
    """Bins of equal width over the values' range, lowest first, without the empty ones."""
    low, width = values.min(), np.ptp(values) / count or 1
    chosen = np.minimum((values - low) / width, count - 1).astype(np.int64)
    totals, sums = np.bincount(chosen, weights), np.bincount(chosen, weights * values)
    used = totals > 0
    return np.column_stack([sums[used] / totals[used], totals[used] / totals.sum()])


@kernel
def predict_gains(
    latency_bins: Floats, iat_bins: Floats, events: float, overlap: float
) -> tuple[float, float]:
    """Figure 9: the total negative and positive gain, if the costliest events come fastest."""
    negative = positive = 0.0
    latency = iat = 0
    latency_left, iat_left = events * latency_bins[0, WEIGHT], events * iat_bins[0, WEIGHT]
    while True:
        combined = min(latency_left, iat_left)
        gain = combined * (overlap * latency_bins[latency, VALUE] - iat_bins[iat, VALUE])
        negative, positive = negative + max(gain, 0), positive + min(gain, 0)
        latency_left, iat_left = latency_left - combined, iat_left - combined
        latency, iat = latency + (latency_left == 0), iat + (iat_left == 0)
        if latency == len(latency_bins) or iat == len(iat_bins):
            return negative, positive
        latency_left = latency_left or events * latency_bins[latency, WEIGHT]
        iat_left = iat_left or events * iat_bins[iat, WEIGHT]


@part
def _log_mean_exp(bins: Floats, factor: float) -> float:
    top, total = -math.inf, 0.0
    for index in range(len(bins)):
        top = max(top, factor * bins[index, VALUE])
    for index in range(len(bins)):
        total += bins[index, WEIGHT] * math.exp(factor * bins[index, VALUE] - top)
    return top + math.log(total)


@part
def _chernoff(bursts: tuple[float, float, Floats, Floats], overlap: float, theta: float) -> float:
    risk, events, iats, latencies = bursts
    cost = _log_mean_exp(latencies, theta * max(overlap, 1))
    if overlap < 1:  # so many of the events meet one window, and the rest meet none
        cost += math.log(overlap + (1 - overlap) * math.exp(-cost))
    return (
        cost + (events - 1) * max(cost + _log_mean_exp(iats, -theta), 0) - math.log(risk)
    ) / theta


@kernel
def burst_peak(
    risk: float, events: float, iats: Floats, latencies: Floats, overlap: float
) -> float:
    """Not in the paper: the latency that an event exceeds with a chance of at most `risk`.

    The paper's gains net out to nothing until an instance is nearly overloaded, yet events that
    come close together by chance queue long before that. Latency is the top of a random walk of
    gains, so Chernoff's bound limits it, for any theta. A golden-section search finds the best.
    """
    costliest, bursts = 0.0, (risk, events, iats, latencies)
    for index in range(len(latencies)):
        costliest = max(costliest, latencies[index, VALUE] * max(overlap, 1))
    if costliest == 0:
        return 0.0
    low, high = math.log(0.1 / (events * costliest)), math.log(1000 / costliest)
    one, other = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_one = _chernoff(bursts, overlap, math.exp(one))
    at_other = _chernoff(bursts, overlap, math.exp(other))
    for _ in range(_SEARCH_STEPS):
        if at_one < at_other:
            high, other, at_other = other, one, at_one
            one = high - _GOLDEN * (high - low)
            at_one = _chernoff(bursts, overlap, math.exp(one))
        else:
            low, one, at_one = one, other, at_other
            other = low + _GOLDEN * (high - low)
            at_other = _chernoff(bursts, overlap, math.exp(other))
    return min(at_one, at_other)
