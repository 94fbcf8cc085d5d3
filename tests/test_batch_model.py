"""The latency model of the batch-scheduling paper's section 4."""

import math

import numpy as np
import pytest

from cepsim.engines.batch_scheduling import latency_model as model
from cepsim.engines.batch_scheduling.forecast import Backlog
from cepsim.engines.batch_scheduling.messages import Feedback, Samples
from cepsim.engines.batch_scheduling.monitor import Monitor
from cepsim.engines.batch_scheduling.options import ModelOptions
from cepsim.engines.batch_scheduling.outlook import Outlook
from cepsim.engines.batch_scheduling.scheduler import Routed

# Section 4.1: seven events, 5 apart, that take 8, 8, 7, 7, 4, 4 and 2.
LATENCIES = np.array([[8, 2 / 7], [7, 2 / 7], [4, 2 / 7], [2, 1 / 7]])
IATS = np.array([[5.0, 1]])
NO_BURSTS = model.Bursts(1.0, 1.0, IATS, LATENCIES)


def test_the_gains_of_the_worked_example():
    assert model.predict_gains(LATENCIES, IATS, 7.0, 1.0) == pytest.approx((10, -5))


@pytest.mark.parametrize(("compensation", "peak"), [(0, 10), (1, 5), (0.8, 6)])
def test_the_peaks_of_the_worked_example(compensation, peak):
    parameters = model.Parameters(35.0, 35.0, 1.0, 7.0, IATS, LATENCIES, compensation)
    assert model.predict(parameters, NO_BURSTS, 1, 0) == pytest.approx((10, -5, 0, peak, peak + 8))
    assert model.predict(parameters, NO_BURSTS, 1, 3).queuing_peak == pytest.approx(peak + 3)


def test_gains_cannot_take_the_queue_below_where_it_starts():
    assert model.queuing_peak(3, 1, -5, 1) == 3


def test_the_costliest_events_are_paired_with_the_shortest_gaps():
    latencies, iats = np.array([[5, 0.25], [1, 0.75]]), np.array([[1, 0.5], [9, 0.5]])
    # At an overlap of 2: two events gain 10 - 1, two gain 2 - 1, and four gain 2 - 9.
    assert model.predict_gains(latencies, iats, 8.0, 2.0) == (20, -28)


@pytest.mark.parametrize(("windows", "overlap"), [(1, 1), (3, 2.7), (11, 5.5), (30, 15)])
def test_average_overlap(windows, overlap):
    assert model.average_overlap(windows, 100, 10) == pytest.approx(overlap)


@pytest.mark.parametrize(
    ("order", "compensation"), [("---+++", 0), ("+-+-+-+", 5 / 6), ("--+--+", 2 / 4), ("----", 0)]
)
def test_t_count(order, compensation):
    assert model.t_count(np.array(list(order)) == "-") == compensation


def test_bins_are_equally_wide_and_hold_their_means():
    bins = model.into_bins(np.array([0.0, 2, 11, 12]), np.array([1.0, 1, 0, 2]), 3)
    assert bins.tolist() == [[1, 0.5], [12, 0.5]]


def routed(times, rows, scopes=(), opened=0):
    times, nothing = np.array(times), np.empty(0, np.int64)
    counts = opened, len(times), 2 * len(times)
    return Routed(
        np.array(rows), times, times, nothing, nothing, *counts, nothing, np.array(scopes)
    )


def test_a_monitoring_window_gives_the_parameters_and_then_tumbles():
    options = ModelOptions(monitor_s=1e-6, iat_bins=2, latency_bins=2, iat_bias=0.5, latency_bias=1)
    monitor = Monitor(options, np.array([0, 1]), types=2, queries=1)
    monitor.note(routed([-50], [0]))
    monitor.note(routed([0, 100, 250, 400, 500, 800], [0, 1, -1, 0, 0, 1], [3000], opened=2))
    assert not monitor.has_ended(1000)
    monitor.hear(Samples(np.array([0, 1, 1]), np.array([1.0, 10, 30]), np.ones(3)))
    assert (monitor.has_ended(999), monitor.has_ended(1000)) == (False, True)
    parameters = monitor.tumble(1000)[0]
    assert parameters[:4] == (3000, 500, 0.5, 3000 / (200 - 50))
    assert parameters.iat_bins.tolist() == [[50, 0.5], [250, 0.5]]
    assert parameters.latency_bins[:3].tolist() == [[40, 0.2], [20, 0.2], [1, 0.6]]
    assert parameters.compensation == 2 / 4
    monitor.note(routed([1500, 2000], [0, 0]))
    assert monitor.tumble(2000)[0].iat_bins.tolist() == [[450, 0.5], [650, 0.5]]


def test_the_initial_queue_is_what_was_sent_and_has_had_no_time():
    backlog = Backlog()
    backlog.add(100, 0, 0)
    backlog.add(50, 10, 10)
    assert [backlog.at(now) for now in (20, 500)] == [130, 0]
    backlog.hear(Feedback(0, 0, 1, 0, finished_ns=400, latency_ns=0, samples=None, early_ns=0))
    assert backlog.at(420) == 30


@pytest.mark.parametrize("load", [0.2, 0.7])
def test_the_burst_peak_is_near_that_of_a_real_queue(load):
    iats = np.random.default_rng(1).exponential(1000, 400_000)
    walk = np.append(0, np.cumsum(1000 * load - iats))
    latencies = walk - np.minimum.accumulate(walk) + 1000 * load
    seen = np.cumsum(iats).astype(np.int64), np.zeros(len(iats), np.int64)
    bursts = Outlook(1e-3).bursts(seen, np.array([100 * load]), math.inf)._replace(events=1e4)
    assert 0.95 <= model.burst_peak(*bursts, 10.0) / np.quantile(latencies, 1 - 1e-3) <= 1.5


def test_a_rising_load_is_expected_to_rise_on_and_a_falling_one_to_stay():
    def expected_events(*gaps):
        outlook, types = Outlook(1e-3), np.zeros(10, np.int64)
        for scopes, gap in enumerate(gaps):
            times = 10_000 * scopes + gap * np.arange(-9, 1)
            bursts = outlook.bursts((times, types), np.ones(1), 10_000)
        return bursts.events

    assert expected_events(144, 100) == pytest.approx(120)
    assert expected_events(50, 100) == pytest.approx(100)


def test_a_crowd_is_remembered():
    outlook, types = Outlook(1e-3), np.zeros(8, np.int64)
    outlook.bursts((np.array([0, 100, 101, 102, 103, 104, 400, 700]), types), np.ones(1), 50)
    assert outlook.bursts((1000 + 100 * np.arange(8), types), np.ones(1), 50).events == 5
