"""What a run has shown: latencies against the bound, traffic, batches, and the model's accuracy."""

from functools import cached_property
from typing import Any

import numpy as np

from cepsim.engines.batch_scheduling.forecast import Forecaster
from cepsim.engines.batch_scheduling.latency_model import Prediction
from cepsim.engines.batch_scheduling.messages import CLOSE, EVENT, KIND_BITS, KIND_MASK, OPEN
from cepsim.engines.batch_scheduling.splitter import QuerySplitter
from cepsim.engines.batch_scheduling.timing import PROCESSING, QUEUING, Latencies, Log
from cepsim.events.kinds import Floats, Ints
from cepsim.query.plan import POSITION
from cepsim.sim.engine import Job

_LEVELS = {"median": 0.5, "p99": 0.99, "max": 1.0}
_CANDLE = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}


class QuerySummary:
    def __init__(self, job: Job, splitter: QuerySplitter, latencies: Latencies) -> None:
        self.job, self.splitter, self.latencies = job, splitter, latencies
        self.name, self.instances = splitter.plan.name, len(splitter.machine.workers)

    @cached_property
    def events(self) -> tuple[Ints, Floats]:
        """The positions of the events that were sent, with their latencies in seconds."""
        was_sent = self.latencies.worst[:, QUEUING] >= 0
        positions = self.splitter.stream.rows.cells[:, POSITION][was_sent]
        return positions, self.latencies.worst[was_sent] / 1e9

    @cached_property
    def batch_starts(self) -> Ints:
        """The first window of each run that went to one instance."""
        return np.flatnonzero(np.diff(self.splitter.instance_of, prepend=-1))

    @property
    def batch_sizes(self) -> Ints:
        return np.diff(self.batch_starts, append=self.splitter.assigned)

    def round_robin_events(self) -> int:
        """How many events would have been sent had the windows been dealt one by one."""
        firsts, stops = self.splitter.stream.windows["first"], self.splitter.routes.windows["stop"]
        rows = np.arange(len(firsts)) % self.instances * (len(self.latencies.worst) + 1)
        order = np.argsort(rows + firsts)
        firsts, reached = (rows + firsts)[order], np.maximum.accumulate((rows + stops)[order])
        firsts[1:] = np.maximum(firsts[1:], reached[:-1])
        return int((reached - firsts).sum())

    @cached_property
    def windows(self) -> tuple[Ints, Floats, Floats]:
        """The windows with a prediction; then a `Prediction` for each, and what came about."""
        scheduler = self.splitter.scheduler
        predictions = scheduler.predictions if isinstance(scheduler, Forecaster) else {}
        windows, width = np.array(sorted(predictions), np.int64), len(Prediction._fields)
        predicted = np.array([predictions[each] for each in windows.tolist()], float).reshape(
            -1, width
        )
        actual, owners = np.zeros_like(predicted), self.splitter.instance_of[windows]
        for instance in np.unique(owners).tolist():
            own = owners == instance
            actual[own] = _outcomes(
                self.latencies.logs[instance], windows[own], self.splitter.looks_back
            )
        return windows, predicted / 1e9, actual / 1e9


def _outcomes(log: Log, windows: Ints, looks_back: bool) -> Floats:
    """The fields of a `Prediction`, measured over the events that an instance got while each
    window was open. For a rule, the window's CLOSE stands for its one event."""
    kinds, values = log.items() & KIND_MASK, log.items() >> KIND_BITS

    def places(kind: int) -> Ints:
        marks = np.flatnonzero(kinds == kind)
        marks = marks[np.argsort(values[marks])]
        return marks[values[marks].searchsorted(windows)]

    events = np.flatnonzero(kinds == (CLOSE if looks_back else EVENT))
    firsts = events.searchsorted(places(CLOSE if looks_back else OPEN))
    stops = events.searchsorted(places(CLOSE), "right")
    arrival, queuing, processing = log.times()[events].T
    gains = processing[:-1] - np.diff(arrival)
    negative, positive = (np.append(0, x.cumsum()) for x in (gains.clip(0), gains.clip(None, 0)))
    return np.column_stack(
        [
            negative[stops - 1] - negative[firsts],
            positive[stops - 1] - positive[firsts],
            queuing[firsts],
            _maxima(queuing, firsts, stops),
            _maxima(queuing + processing, firsts, stops),
        ]
    )


def _maxima(values: Floats, starts: Ints, stops: Ints) -> Floats:
    """The highest value in each range. The ranges overlap, so their pieces are reduced first."""
    edges = np.union1d(starts, stops)
    pieces = np.maximum.reduceat(values[: edges[-1]], edges[:-1])
    ranges = map(slice, edges.searchsorted(starts), edges.searchsorted(stops))
    return np.array([pieces[each].max() for each in ranges])


def metrics(queries: list[QuerySummary], bound_s: float | None, lists: bool) -> dict[str, Any]:
    latencies = np.concatenate([query.events[1] for query in queries])
    operational = latencies[:, QUEUING] + latencies[:, PROCESSING]
    sizes = np.concatenate([query.batch_sizes for query in queries])
    baseline = sum(query.round_robin_events() for query in queries)
    events_sent = sum(query.splitter.events_sent for query in queries)
    found: dict[str, Any] = {
        **_quantiles(operational, _LEVELS, "operational_latency_{}_s"),
        **_quantiles(latencies[:, QUEUING], _LEVELS, "queuing_latency_{}_s"),
        **_quantiles(latencies[:, PROCESSING], _LEVELS, "processing_latency_{}_s"),
        "least_peak_s": max(query.latencies.least_peak_ns for query in queries) / 1e9,
        "round_robin_events_sent": baseline,
        "traffic_saved": 1 - events_sent / baseline if baseline else 0.0,
        "batches": len(sizes),
        **{name: int(size) for name, size in _quantiles(sizes, _LEVELS, "batch_size_{}").items()},
    }
    if bound_s is not None:
        violations = int(np.count_nonzero(operational > bound_s))
        found |= {"latency_bound_s": bound_s, "violations": violations}
    if queries[0].splitter.scheduler.needs_samples:
        found["predictions"] = _accuracy(queries)
    if lists:
        found["queries"] = {query.name: _lists(query) for query in queries}
    return found


def _quantiles(values: np.ndarray, levels: dict[str, float], name: str) -> dict[str, float]:
    sample = values if len(values) else np.zeros(1)
    found = np.quantile(sample, list(levels.values()), method="inverted_cdf").tolist()
    return {name.format(level): value for level, value in zip(levels, found, strict=True)}


def _accuracy(queries: list[QuerySummary]) -> dict[str, Any]:
    """Predicted over actual, as in Figures 12 and 13, for windows that end a batch. An actual
    value of 0 is left out."""
    ends = [np.isin(query.windows[0] + 1, query.batch_starts) for query in queries]
    predicted, actual = (
        np.concatenate([query.windows[side][own] for query, own in zip(queries, ends, strict=True)])
        for side in (1, 2)
    )
    found: dict[str, Any] = {
        "windows": len(actual),
        "peaks_underestimated": int(np.count_nonzero(predicted[:, -1] < actual[:, -1])),
    }
    for name, ours, real in zip(Prediction._fields, predicted.T, actual.T, strict=True):
        ratios = ours[real != 0] / real[real != 0]
        found[name] = _quantiles(ratios, _CANDLE, "{}") if len(ratios) else None
    return found


def _lists(query: QuerySummary) -> dict[str, Any]:
    (positions, latencies), (windows, predicted, actual) = query.events, query.windows
    order = np.argsort(positions)
    found = {
        "event": query.job.events.ids[positions[order]].tolist(),
        "queuing_latency_s": latencies[order, QUEUING].tolist(),
        "processing_latency_s": latencies[order, PROCESSING].tolist(),
        "batch_size": query.batch_sizes.tolist(),
    }
    if query.splitter.scheduler.needs_samples:
        found["predicted_window"] = windows.tolist()
        for side, values in (("predicted", predicted), ("actual", actual)):
            names = (f"{side}_{name}_s" for name in Prediction._fields)
            found |= zip(names, values.T.tolist(), strict=True)
    return found
