import numpy as np
import pytest
from scipy import stats

from ml.metrics import intervals

VALUES = np.array([0.5, 0.6, 0.8, 0.7, 0.3])


def test_with_one_value_a_cluster_the_margins_are_the_textbook_ones():
    low, high = stats.ttest_1samp(VALUES, 0).confidence_interval()
    assert intervals.clustered_mean(VALUES, np.arange(5)) == pytest.approx({"value": 0.58, "low": low, "high": high})
    left_out = [np.delete(VALUES, i).mean() for i in range(5)]
    assert intervals.jackknife_margin(left_out) == pytest.approx((high - low) / 2)
    assert intervals.clustered_margin(VALUES, np.arange(5)) == pytest.approx(1.96 * stats.sem(VALUES, ddof=0))


def test_repeating_a_clusters_values_does_not_narrow_the_margin():
    repeated = intervals.clustered_margin(np.repeat(VALUES, 50), np.repeat(np.arange(5), 50))
    assert repeated == pytest.approx(intervals.clustered_margin(VALUES, np.arange(5)))


def test_a_difference_of_accuracies_may_be_negative():
    first, second = np.array([False, False, True, False]), np.array([True, True, True, False])
    difference = intervals.clustered_difference(first, second, np.arange(4))
    assert (difference["value"], difference["low"]) == (-0.5, -1)


def test_five_hits_of_five_get_wilsons_interval():
    expected = {"value": 1, "low": 5 / (5 + 1.96**2), "high": 1}
    assert intervals.proportion_interval(np.ones(100), 5) == pytest.approx(expected, abs=1e-4)


def test_agresti_and_mins_bounds_add_half_a_pair_to_each_cell():
    first, second = np.repeat([[True, False, True], [False, True, True]], [16, 8, 29], axis=1)
    centre, margin = 8 / 55, 1.96 * np.sqrt(25 - 8**2 / 55) / 55
    assert intervals.agresti_min_bounds(first, second) == pytest.approx((centre - margin, centre + margin), abs=1e-4)


def test_no_hits_still_give_an_interval_that_starts_at_zero():
    interval = intervals.normal_interval(0, *intervals.agresti_caffo_moments(np.zeros(18)))
    assert interval == pytest.approx({"value": 0, "low": 0, "high": 0.05 + 1.96 * 0.05})
