"""Rates and selectivities, measured on a prefix of the stream before the run (section 3.3.1).

The unit of time is one event of the stream. A sample of the partial matches goes through each
state, so that measuring stays cheap however many there are.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from cepsim.engines.hypersonic.automaton import Chain, State
from cepsim.engines.hypersonic.items import LENGTH, WINDOW, stacked
from cepsim.engines.hypersonic.matcher import Matcher, Outcome, events_of, first_partials
from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.state import Allowance
from cepsim.sim.settings import Costs

_SAMPLE = 4096
_ENOUGH = 8 * _SAMPLE  # outputs, after which the rest of a sample is left out
_MOST_ROUNDS = 64  # of a self-loop
_MOST_RATE = 1e30  # far beyond what a run can hold, and far below overflow
_GOLDEN = (5**0.5 - 1) / 2


class Statistics(NamedTuple):
    """One state's, under the names of the paper's Table 1."""

    window: float  # W
    event_rate: float  # e
    match_rate: float  # m, with what comes round the self-loop
    # The share of the paper's 2emW pairs that need comparing: same key, event after match.
    overlap: float
    comparison_ns: float  # c, with the making of what passes
    selectivity: float  # s: outputs for each comparison; at a negation, for each partial match
    match_events: float  # a
    earlier_rate: float  # of the events of all earlier steps
    is_negation: bool


class _Sample(NamedTuple):
    partials: Ints
    rate: float  # of the partial matches that it stands for


def prefix_length(events: int, wanted: int | None) -> int:
    return min(events, wanted or min(max(events // 10, 1000), 200_000))


def measure(chain: Chain, prefix: int, costs: Costs, allowance: Allowance) -> list[Statistics]:
    windows, length = chain.query.windows, max(prefix, 1)
    firsts = first_partials(chain, 0, prefix)
    rate = len(firsts) / length
    # Windows that the prefix cuts short would make the later states look light.
    if (is_whole := windows.closes[firsts[:, WINDOW]] <= prefix).any():
        firsts = firsts[is_whole]
    opened = firsts[:, WINDOW]
    sizes = np.minimum(windows.closes[opened], prefix) - windows.opens[opened]
    window = float(sizes.mean()) if len(sizes) else 0.0
    matcher, measured = Matcher(chain.query, allowance), []
    sample, earlier_rate = _Sample(firsts, rate), rate * (chain.opens_as is not None)
    for state in chain.states:
        events = events_of(chain.query, state.wanted, 0, prefix)
        totals, sample = _through(state, sample, events, matcher, costs)
        match_rate, held, comparisons, spent_ns = totals.tolist()
        if state is chain.states[-1] and not chain.query.needs_settling:
            spent_ns += sample.rate * costs.match_ns
        event_rate = len(events) / length
        measured.append(
            Statistics(
                window,
                event_rate,
                match_rate,
                _ratio(comparisons, 2 * event_rate * match_rate * window),
                _ratio(spent_ns, comparisons),
                _ratio(sample.rate, match_rate if state.is_negation else comparisons),
                _ratio(held, match_rate),
                earlier_rate,
                state.is_negation,
            )
        )
        earlier_rate += event_rate * (not state.is_negation)
    return measured


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _through(
    state: State, sample: _Sample, events: Ints, matcher: Matcher, costs: Costs
) -> tuple[Floats, _Sample]:
    """The rates of partial matches, of their events, of comparisons and of cost; and the output."""
    totals, outputs, nothing = np.zeros(4), [], _Sample(sample.partials[:0], 0)
    for _ in range(_MOST_ROUNDS):
        if len(sample.partials) == 0:
            break
        partials = _spread(sample.partials, _SAMPLE)
        done, looping, onward, work = _compared(matcher, state, partials, events)
        weight = min(sample.rate, _MOST_RATE) / done
        counted = done, partials[:done, LENGTH].sum(), work["visit"], costs.of(dict(work))
        totals += weight * np.array(counted)
        outputs += [_Sample(onward, weight * len(onward))] if len(onward) else []
        sample = _Sample(looping, weight * len(looping))
    return totals, _mixed(outputs) if outputs else nothing


def _compared(matcher: Matcher, state: State, partials: Ints, events: Ints) -> Outcome:
    looping, onward, work = [], [], Counter[str]()
    done = made = 0
    while done < len(partials) and made < _ENOUGH:
        outcome = matcher.compare(state, partials[done:], events)
        done, made = done + outcome.done, made + len(outcome.looping) + len(outcome.onward)
        looping.append(outcome.looping)
        onward.append(outcome.onward)
        work.update(outcome.work)
    return Outcome(done, stacked(looping), stacked(onward), work)


def _mixed(samples: list[_Sample]) -> _Sample:
    """One sample, of which each has a share in proportion to its rate."""
    if len(samples) == 1:
        return samples[0]
    rate, shares = sum(sample.rate for sample in samples), []
    for partials, own_rate in samples:
        count = round(_SAMPLE * own_rate / rate)
        shares.append(partials[np.arange(count) * len(partials) // max(count, 1)])
    return _Sample(stacked(shares), rate)


def _spread(partials: Ints, count: int) -> Ints:
    """At most `count` of them, in an order whose every beginning is spread evenly over all."""
    count = min(count, len(partials))
    ranks = np.argsort(np.arange(count) * _GOLDEN % 1, kind="stable")
    return partials[ranks * len(partials) // max(count, 1)]
