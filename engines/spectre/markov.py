"""The Markov model of completion (the paper's Figure 5).

A state is the number of events that a partial match still needs. An event leaves it as it is,
lowers it by one, or negates the match. So the transition matrix has two diagonals, and of each
power only the column for state 0 is ever read. That column is all that is computed and kept.
"""

import numpy as np

from cepsim.engines.spectre.memory import (
    LEADER,
    MARKOV_WORK,
    MEAN_ROWS,
    MEASURED,
    MODEL_UPDATES,
    Model,
    Store,
    block,
)
from cepsim.engines.spectre.options import SpectreOptions
from cepsim.events.kinds import Floats, Ints
from cepsim.kernels.jit import hot_kernel, inlined
from cepsim.kernels.state import VARIABLE_BITS, VARIABLE_MASK
from cepsim.query import plan as p

SEEN, ADVANCED, NEGATED = range(3)

_UNINFORMED = 0.5
_NEGLIGIBLE = 1e-9
_MOST_NUMBERS = 1 << 22  # in all powers; beyond that they are spaced more widely


def first_model(plan: p.Plan, options: SpectreOptions) -> Model:
    """The model before anything is learned: one probability for every group."""
    program, probability = plan.program, options.completion_probability
    needs = np.zeros(len(program.steps), np.int64)
    least = np.zeros(len(program.consumes), np.int64)
    if program.window_kind == p.LOOKING_BACK:  # a terminator's group is complete once it exists
        return Model(needs, least, np.zeros((1, 3)), np.ones((1, 1)), 1, 0, 0)
    policies, waits = program.steps["policy"].tolist(), 0
    for entry in program.entries.tolist():
        end = policies.index(p.END, entry)
        steps = program.steps[entry:end]
        needs[entry:end] = np.cumsum((steps["least"] // steps["members"])[::-1])[::-1]
        least[steps["variable"]] = steps["least"]
        waits |= int(program.steps["negations_to"][end] > 0)
    states = int(needs.max()) + waits + 1
    powers = np.full((1, states), _UNINFORMED if probability is None else probability, np.float64)
    start = int(needs[program.entries].min()) + waits
    return Model(needs, least, np.zeros((states, 3)), powers, 1, start, waits)


@inlined
def completion_probability(model: Model, counters: Ints, state: int, position: int) -> float:
    """Interpolate between the two powers around the events that the window is expected to have."""
    left, last = max(1, counters[MEAN_ROWS] - position), len(model.powers) - 1
    below, beyond = left // model.step, left % model.step / model.step
    lower, upper = model.powers[min(below, last), state], model.powers[min(below + 1, last), state]
    return lower + beyond * (upper - lower)


@inlined
def _advances(model: Model, bindings: Ints, depth: int) -> bool:
    """A repeated step's events beyond its least number bring the match no nearer."""
    variable = bindings[depth] & VARIABLE_MASK
    earlier = depth - model.least[variable]
    return earlier < 0 or bindings[earlier] & VARIABLE_MASK != variable


@inlined
def measure(model: Model, store: Store, version: np.record, first: int) -> None:
    """Count the transitions of a settled version's leading partial match."""
    bindings, measured = block(store, version, LEADER), model.measured
    state, row = version.needs, first
    for depth in range(len(bindings)):
        state += _advances(model, bindings, depth)
    for depth in range(len(bindings)):
        if _advances(model, bindings, depth):
            reached = (bindings[depth] >> VARIABLE_BITS) + 1
            measured[state, SEEN] += reached - row
            measured[state, ADVANCED] += 1
            state, row = state - 1, reached
    if state:
        measured[state, SEEN] += max(version.decided - row, 1)
        measured[state, ADVANCED] += version.matches > 0
        measured[state, NEGATED] += version.was_negated
    store.counters[MEASURED] += version.decided - first
    store.counters[MARKOV_WORK] += len(bindings) + 1


@hot_kernel
def raise_to_powers(rates: Floats, step: int, column: Floats, powers: Floats, halt: Ints) -> int:
    """Fill `powers`, given each state's chances to advance and to be negated. Returns the work.

    Only a band of states changes with each event: those below it have reached their limit, and
    those above are still out of reach.
    """
    states, low, high, limit, work = len(column), 1, 1, 1.0, 0
    for state in range(states):
        powers[0, state] = column[state] = state == 0
    for power in range(1, len(powers)):
        for _ in range(step if low < states and not halt[0] else 0):
            high += high < states and column[high - 1] > _NEGLIGIBLE
            for state in range(high - 1, low - 1, -1):
                advance, negate = rates[state, 0], rates[state, 1]
                column[state] += advance * column[state - 1] - (advance + negate) * column[state]
            work += high - low
            while low < high:
                leaves = rates[low, 0] + rates[low, 1]
                own_limit = limit * rates[low, 0] / leaves if leaves else 0.0
                if own_limit - column[low] > _NEGLIGIBLE * low:
                    break
                low, limit = low + 1, own_limit
        for state in range(states):
            powers[power, state] = column[state]
    return work


class Learner:
    """Smooths the measurements, and decides when new powers are worth their cost."""

    def __init__(self, model: Model, options: SpectreOptions, halt: Ints) -> None:
        self._options, self._halt = options, halt
        self._smoothed = np.zeros_like(model.measured)
        self.due = options.learn_every

    def update(self, model: Model, counters: Ints) -> Model:
        options, states = self._options, len(model.measured)
        self._smoothed *= 1 - options.smoothing
        self._smoothed += options.smoothing * model.measured
        model.measured[:] = 0
        horizon = int(counters[MEAN_ROWS])
        step = max(options.power_step, -(-horizon * states // _MOST_NUMBERS))
        powers = np.empty((horizon // step + 2, states))
        work = raise_to_powers(self._rates(), step, np.empty(states), powers, self._halt)
        counters[MARKOV_WORK] += work + states
        # The pauses double, until an update costs one number for each event measured.
        measured = int(counters[MEASURED])
        self.due = measured + max(options.learn_every, min(measured, work))
        counters[MODEL_UPDATES] += 1
        return model._replace(powers=powers, step=step)

    def _rates(self) -> Floats:
        """A state that was never reached takes the rates of all the others together."""
        counts = self._smoothed.copy()
        counts[counts[:, SEEN] < _NEGLIGIBLE] = counts.sum(axis=0) + np.array([_NEGLIGIBLE, 0, 0])
        return counts[:, ADVANCED:] / counts[:, SEEN, None]
