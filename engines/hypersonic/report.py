"""The engine's own metrics, and its picture of a run."""

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cepsim.engines.hypersonic.agent import Agent
from cepsim.engines.hypersonic.automaton import Chain
from cepsim.engines.hypersonic.balancing import Allotment, memory_bytes
from cepsim.engines.hypersonic.statistics import Statistics
from cepsim.engines.hypersonic.worker import Ledger, Worker

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SAMPLES = 100  # of the workers' places over a run
_MOST_LABELS = 12


class Placed(NamedTuple):
    """An agent, with what was decided and predicted before the run."""

    agent: Agent
    chain: Chain
    host: int
    allotment: Allotment
    statistics: list[Statistics]  # by state


def metrics(
    placed: list[Placed], workers: list[Worker], events: int, end_ns: int
) -> dict[str, Any]:
    totals = {each.agent: Ledger() for each in placed}
    for worker in workers:
        for agent, ledger in worker.ledgers.items():
            totals[agent].busy_ns += ledger.busy_ns
            totals[agent].computation_ns += ledger.computation_ns
            totals[agent].lock_wait_ns += ledger.lock_wait_ns
    arrivals = Counter(hop.target for worker in workers for hop in worker.hops)
    times_ns = np.linspace(0, end_ns, _SAMPLES + 1 if arrivals else 2)
    over_time = _workers_over_time(placed, workers, times_ns)
    agents = [
        {
            "name": each.agent.name,
            "query": each.agent.query.plan.name,
            "states": [state.name for state in each.agent.states],
            "event_rates": [state.event_rate for state in each.statistics],
            "match_rates": [state.match_rate for state in each.statistics],
            "selectivities": [state.selectivity for state in each.statistics],
            "host": each.host,
            "workers": each.allotment.workers,
            "predicted_load_ns": each.allotment.load_ns,
            "counted_load_ns": totals[each.agent].busy_ns / max(events, 1),
            "predicted_computation_ns": each.allotment.computation_ns,
            "counted_computation_ns": totals[each.agent].computation_ns / max(events, 1),
            "lock_wait_s": totals[each.agent].lock_wait_ns / 1e9,
            "migrations_in": arrivals[each.agent],
            "peak_buffer_bytes": each.agent.peak_bytes,
            "formula_buffer_bytes": round(
                memory_bytes(each.statistics, each.agent.query.event_bytes)
            ),
            "workers_over_time": over_time[each.agent].tolist(),
        }
        for each in placed
    ]
    return {
        "migrations": arrivals.total(),
        "lock_wait_s": sum(ledger.lock_wait_ns for ledger in totals.values()) / 1e9,
        "agents": agents,
        "times_s": (times_ns / 1e9).tolist(),
    }


def _workers_over_time(
    placed: list[Placed], workers: list[Worker], times_ns: np.ndarray
) -> dict[Agent, np.ndarray]:
    counts = {each.agent: np.full(len(times_ns), each.allotment.workers) for each in placed}
    for worker in workers:
        for time_ns, source, target in worker.hops:
            since = max(1, int(times_ns.searchsorted(time_ns)))
            counts[source][since:] -= 1
            counts[target][since:] += 1
    return counts


def draw(own: dict[str, Any], figure: "Figure", is_measured: bool) -> None:
    panels = figure.subplot_mosaic([["workers", "workers"], ["load", "memory"]])
    agents, axes = own["agents"], panels["workers"]
    axes.stackplot(
        np.array(own["times_s"]) * 1e3,
        [agent["workers_over_time"] for agent in agents],
        labels=[agent["name"] for agent in agents],
        step="post",
    )
    time = f"{'measured' if is_measured else 'simulated'} time (ms)"
    axes.set(xlabel=time, ylabel="workers", title="Workers at each agent")
    axes.margins(0)
    if len(agents) <= _MOST_LABELS:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, reverse=True)
    loads = {"predicted": "predicted_load_ns", "counted": "counted_load_ns"}
    _draw_pairs(panels["load"], agents, loads, "Load (ns for each event of the stream)")
    sizes = {"the paper's formula": "formula_buffer_bytes", "peak": "peak_buffer_bytes"}
    _draw_pairs(panels["memory"], agents, sizes, "Buffer memory (bytes)")


def _draw_pairs(
    axes: "Axes", agents: list[dict[str, Any]], keys: dict[str, str], title: str
) -> None:
    places = np.arange(1, len(agents) + 1)
    for shift, colour, (label, key) in zip((-0.2, 0.2), ("0.7", "0.2"), keys.items(), strict=True):
        axes.bar(places + shift, [agent[key] for agent in agents], 0.4, color=colour, label=label)
    axes.set(xlabel="agent", title=title)
    if len(agents) <= _MOST_LABELS:
        axes.set_xticks(places)
    axes.legend(frameon=False)
