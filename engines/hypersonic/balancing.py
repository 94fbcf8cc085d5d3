"""The outer load balancer (section 3.3.1) and agent fusion (section 4.2)."""

from heapq import heapify, heapreplace
from typing import NamedTuple

import numpy as np

from cepsim.engines.hypersonic.items import POINTER_BYTES
from cepsim.engines.hypersonic.statistics import Statistics
from cepsim.events.kinds import Floats, Ints
from cepsim.sim.settings import Costs


class Allotment(NamedTuple):
    """An agent to be. States are numbered through all chains."""

    states: range
    load_ns: float  # predicted, for each event of the stream
    computation_ns: float  # of that load
    workers: int


class CostModel:
    def __init__(self, states: list[Statistics], costs: Costs, workers: int, locks: bool) -> None:
        w, e, m, overlap, c, s, _, _, is_negation = np.array(states).T
        comparisons = 2 * e * m * w * overlap
        output_rate = np.where(is_negation, m, comparisons) * s
        self._computation = c * comparisons
        self._locking = (e + m) * workers * costs.lock_ns * locks / 2
        self._sending = output_rate * costs.hand_off_ns

    def loads(self, starts: Ints) -> Floats:
        """comp + sync of the agents whose states start at these. Only the last of each sends."""
        synchronisation = np.add.reduceat(self._locking, starts) / len(starts)
        synchronisation += self._sending[np.append(starts[1:], 0) - 1]
        return self.computation(starts) + synchronisation

    def computation(self, starts: Ints) -> Floats:
        return np.add.reduceat(self._computation, starts)


def memory_bytes(states: list[Statistics], event_bytes: int) -> float:
    """The formula of section 3.4, for one agent."""
    events = states[0].earlier_rate + sum(each.event_rate for each in states)
    pointers = sum(each.event_rate + each.match_rate * each.match_events for each in states)
    return states[0].window * (events * event_bytes + pointers * POINTER_BYTES)


class Balancer(NamedTuple):
    model: CostModel
    chain_of: Ints  # by state
    by_load: bool  # or else all agents count alike

    def _weights(self, starts: Ints) -> Floats:
        loads = self.model.loads(starts)
        return (
            loads / loads.sum()
            if self.by_load and loads.any()
            else np.full(len(starts), 1 / len(starts))
        )

    def _fuse(self, starts: Ints, is_light: np.ndarray) -> Ints | None:
        """Join the lightest of these agents with its lighter neighbour, if any has a neighbour."""
        weights, chains = self._weights(starts), self.chain_of[starts]
        linked = chains[1:] == chains[:-1]
        before = np.append(np.inf, np.where(linked, weights[:-1], np.inf))
        after = np.append(np.where(linked, weights[1:], np.inf), np.inf)
        is_light = is_light & (np.minimum(before, after) < np.inf)
        if not is_light.any():
            return None
        agent = int(np.where(is_light, weights, np.inf).argmin())
        return np.delete(starts, agent + (before[agent] >= after[agent]))

    def fused(self, starts: Ints, workers: int) -> Ints:
        """Algorithm 2: fuse until every agent's share comes to two workers."""
        while True:
            is_light = self._weights(starts) * workers < 2 - 1e-9
            if (fewer := self._fuse(starts, is_light)) is None:
                return starts
            starts = fewer

    def fitted(self, starts: Ints, agents: int) -> Ints:
        """Fuse until there are no more than so many agents."""
        while len(starts) > agents:
            if (fewer := self._fuse(starts, np.ones(len(starts), bool))) is None:
                break
            starts = fewer
        return starts

    def allot(self, starts: Ints, workers: int, least: int) -> list[Allotment]:
        """Each further worker goes where the load on each worker is highest."""
        weights, counts = self._weights(starts).tolist(), [least] * len(starts)
        heapify(neediest := [(-weight / least, agent) for agent, weight in enumerate(weights)])
        for _ in range(workers - sum(counts)):
            counts[agent := neediest[0][1]] += 1
            heapreplace(neediest, (-weights[agent] / counts[agent], agent))
        spans = map(range, starts.tolist(), [*starts[1:].tolist(), len(self.chain_of)])
        loads = self.model.loads(starts).tolist(), self.model.computation(starts).tolist()
        return list(map(Allotment, spans, *loads, counts))
