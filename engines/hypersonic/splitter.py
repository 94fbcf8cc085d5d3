"""The splitter: it sends each state its events, and each chain its first partial matches."""

from collections.abc import Iterator

import numpy as np

from cepsim.engines.hypersonic.agent import Agent
from cepsim.engines.hypersonic.automaton import Chain, Part, Query
from cepsim.engines.hypersonic.items import EVENTS, MATCHES
from cepsim.engines.hypersonic.matcher import events_of, first_partials
from cepsim.sim.engine import Job
from cepsim.sim.intake import intake
from cepsim.sim.primitives import Machine, Process, Request, Work


def splitter(
    job: Job, machine: Machine, queries: list[Query], agents: dict[Chain, list[Agent]]
) -> Process:
    source, mark, end = job.in_order(machine), 0, len(job.events) + 1
    while mark < end:
        positions = yield from source.take()
        start, mark = mark, int(positions[-1]) + 1 if len(positions) else end
        for query in queries:
            for request in _split(query, agents, start, mark):  # noqa: UP028 (it takes no replies)
                yield request


def _split(
    query: Query, agents: dict[Chain, list[Agent]], start: int, mark: int
) -> Iterator[Request]:
    each, rows = intake(query.plan.layout), query.row_at[start:mark]
    kept = int(np.count_nonzero(rows >= 0))
    closed, visits, conditions = query.windows.closing(start, mark)
    firsts = [first_partials(chain, start, mark) for chain in query.chains]
    yield Work(
        filter=len(rows) * each.filters,
        lookup=kept * each.lookups,
        # A partial match knows its window's size. Only UNTIL makes the splitter track windows.
        window=(len(query.windows.opening(start, mark)) + closed)
        * (query.plan.windowing.until >= 0),
        visit=visits,
        condition=conditions + kept * each.conditions,
        partial=sum(map(len, firsts)),
    )
    if not (kept or closed or mark == query.windows.end):
        return  # the mark would tell the agents nothing
    for chain, partials in zip(query.chains, firsts, strict=True):
        parts = [Part(chain.states[0], MATCHES, partials)] if len(partials) else []
        yield agents[chain][0].matches.send(parts, mark)._replace(events=len(partials))
        for agent in agents[chain]:
            streams = (
                (state, events_of(query, state.wanted, start, mark)) for state in agent.states
            )
            parts = [Part(state, EVENTS, events) for state, events in streams if len(events)]
            yield agent.events.send(parts, mark)
