"""Faults in HYPERSONIC's agents. Most are literal readings of the paper's text."""

from typing import Any

from cepsim.properties.faults.planting import fault

_AGENTS = "engines.hypersonic"
# Generated queries show these faults too, but a race in a long one is slow to shrink.
_TWO = "PATTERN SEQ(A a, B b) WITHIN 3"
_THREE = "PATTERN SEQ(A a, B b, C c) WITHIN 3"


@fault("hypersonic", f"{_AGENTS}.worker.Worker.meet", _TWO)
def scan_before_store(original: Any, worker: Any, part: Any) -> Any:
    """A worker scans the opposite buffer and then stores its item, so two can miss each other."""
    if part.state.is_negation:
        return (yield from original(worker, part))
    scans = yield from worker.look(part, worker.agent.visit(part))
    yield from worker.store(part)
    return scans


@fault("hypersonic", f"{_AGENTS}.worker.Worker.meet", _TWO)
def store_before_scan(original: Any, worker: Any, part: Any) -> Any:
    """A worker stores its item and then scans all that is stored, so two can find the same pair."""
    if part.state.is_negation:
        return (yield from original(worker, part))
    yield from worker.store(part)
    return (yield from worker.look(part, worker.agent.visit(part)))


@fault("hypersonic", f"{_AGENTS}.agent.Agent.purge_marks", _TWO)
def purge_assumes_no_delay(original: Any, agent: Any, state: Any) -> tuple[int, int]:
    """A buffer is purged a window behind the other's latest item, whatever is on its way."""
    if state.is_negation:
        return original(agent, state)
    # The latest event's position, and the latest closing among the partial matches' windows.
    event, closing = (
        max((listing.expiry for listing in listed.values()), default=0)
        for listed in agent._buffers[state]
    )
    windows = agent.query.windows
    latest = windows.closes.searchsorted(closing)
    return windows.oldest_open(int(windows.opens[latest])) if closing else 0, event


@fault("hypersonic", f"{_AGENTS}.agent.Agent.due_marks", "PATTERN SEQ(A a, !C c, B b) WITHIN 3")
def negation_judged_at_once(original: Any, agent: Any, part: Any) -> Any:
    """A match is tested against the negated events that have reached the agent so far."""
    return original(agent, part) * 0


@fault("hypersonic", f"{_AGENTS}.agent.Agent.visit", _THREE)
def migrant_takes_its_fragment(original: Any, agent: Any, part: Any) -> Any:
    """Only the agent's present workers are asked for their fragments, not those who have left."""
    listed = dict(agent._buffers[part.state][1 - part.side])
    visit = original(agent, part)
    present = [each for each in visit.fragments if listed[each].owner in agent.residents]
    return visit._replace(fragments=present)


@fault("hypersonic", f"{_AGENTS}.worker.Worker.pass_inside", _THREE)
def fused_match_only_stored(original: Any, worker: Any, scan: Any, partials: Any) -> Any:
    """In a fused agent, what an event extends is written to the next match buffer, not compared."""
    from cepsim.engines.hypersonic.items import EVENTS

    scans = yield from original(worker, scan, partials)
    return [each for each in scans if scan.trigger != EVENTS or each.state.is_negation]
