"""The picture of a run: latency against the bound, traffic, batches, and predicted peaks."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cepsim.engines.batch_scheduling.summary import QuerySummary
from cepsim.events.kinds import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 400


def draw(figure: "Figure", queries: list[QuerySummary], metrics: dict[str, Any]) -> None:
    (peaks, distribution), (batches, traffic) = figure.subplots(2, 2, width_ratios=(2, 1))
    is_measured = queries[0].splitter.machine.settings.is_measured
    time = f"{'measured' if is_measured else 'simulated'} time (s)"
    for query in queries:
        prefix = f"{query.name}: " * (len(queries) > 1)
        _draw_peaks(peaks, query, prefix)
        opened_s = query.splitter.opened_ns[query.batch_starts] / 1e9
        batches.plot(*_highest(opened_s, query.batch_sizes), ".", markersize=4)
    _draw_distribution(distribution, np.concatenate([q.events[1].sum(axis=1) for q in queries]))
    if (bound_s := metrics.get("latency_bound_s")) is not None:
        label = f"bound ({metrics['violations']:,} violations)"
        peaks.axhline(bound_s, color="firebrick", linestyle="--", label=label)
        distribution.axvline(bound_s, color="firebrick", linestyle="--")
    peaks.set(title="Peaks of operational latency", xlabel=time, ylabel="seconds")
    peaks.set_ylim(0, 1.25 * peaks.get_ylim()[1])
    peaks.legend(loc="upper left", fontsize="small", ncols=3)
    batches.set(title="Batch sizes", xlabel=time, ylabel="windows")
    batches.sharex(peaks)
    events_sent = sum(query.splitter.events_sent for query in queries)
    sent = {"round robin": metrics["round_robin_events_sent"], "this run": events_sent}
    bars = traffic.bar(list(sent), list(sent.values()), color=["grey", "C0"])
    traffic.bar_label(bars, fmt="{:,.0f}")
    traffic.margins(y=0.12)
    traffic.set(title=f"Events sent: {metrics['traffic_saved']:.0%} saved", yticks=[])


def _draw_peaks(axes: "Axes", query: QuerySummary, prefix: str) -> None:
    positions, latencies = query.events
    arrived_s = query.job.source.arrived_ns[positions] / 1e9
    axes.plot(*_highest(arrived_s, latencies.sum(axis=1)), linewidth=0.8, label=f"{prefix}actual")
    windows, predicted, _ = query.windows
    if len(windows):
        opened_s = query.splitter.opened_ns[windows] / 1e9
        label = f"{prefix}predicted for a new window"
        axes.plot(*_highest(opened_s, predicted[:, -1]), ".", markersize=3, label=label)


def _draw_distribution(axes: "Axes", latencies_s: Floats) -> None:
    axes.set(title="Events that took as long or longer", xlabel="operational latency (s)")
    if count := len(latencies_s):
        ranks = np.unique(np.geomspace(1, count, _POINTS).round().astype(np.int64))
        axes.semilogy(np.sort(latencies_s)[count - ranks], ranks / count)
        axes.set_ylabel("share")


def _highest(times_s: Floats, values: np.ndarray) -> tuple[Floats, np.ndarray]:
    """The highest value in each of a few hundred stretches of time."""
    if len(values) == 0:
        return times_s, values
    order = np.argsort(times_s)
    times_s = times_s[order]
    starts = np.unique(times_s.searchsorted(np.linspace(times_s[0], times_s[-1], _POINTS)))
    return times_s[starts], np.maximum.reduceat(values[order], starts)
