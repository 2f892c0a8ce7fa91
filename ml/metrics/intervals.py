"""95% confidence intervals.

One person's items are alike, so most methods here take people as the independent units (the clusters).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

Interval = dict[str, float]  # value, low and high
Estimate = dict[str, float | None]  # the same, where the data may be too few for a low and a high

Z_95 = 1.96
JACKKNIFE_GROUPS = 10  # of people


def clustered_mean(
    values: np.ndarray,
    clusters: np.ndarray,
    weights: np.ndarray | None = None,
    bounds: tuple[float, float] = (0, 1),
) -> Estimate | None:
    """The sum of the values over the sum of the weights (1 each by default), with a cluster-robust t interval.

    NaN values are left out. There is no interval for one cluster, or for clusters that all have the same mean.
    """
    mask = ~np.isnan(values)
    sums = np.bincount(clusters[mask], values[mask])
    sizes = np.bincount(clusters[mask], None if weights is None else weights[mask])
    n_clusters = int((sizes > 0).sum())
    if not n_clusters:
        return None
    mean = float(sums.sum() / sizes.sum())
    squares = float(((sums - mean * sizes) ** 2).sum())
    if n_clusters < 2 or squares == 0:
        return {"value": mean, "low": None, "high": None}
    margin = float(stdtrit(n_clusters - 1, 0.975) * np.sqrt(squares * n_clusters / (n_clusters - 1)) / sizes.sum())
    return {"value": mean, "low": max(mean - margin, bounds[0]), "high": min(mean + margin, bounds[1])}


def clustered_difference(first: np.ndarray, second: np.ndarray, clusters: np.ndarray) -> Estimate | None:
    """The first accuracy minus the second, from whether each item was right."""
    return clustered_mean(first.astype(float) - second, clusters, bounds=(-1, 1))


def clustered_margin(values: np.ndarray, clusters: np.ndarray) -> float:
    """Half the width of a mean's cluster-robust interval, by the normal approximation."""
    return float(Z_95 * np.linalg.norm(np.bincount(clusters, values - values.mean())) / len(values))


def jackknife_margin(values: Sequence[float]) -> float:
    """Half the width of an interval, from a statistic's values with each group of people left out in turn."""
    return float(stdtrit(len(values) - 1, 0.975) * np.sqrt((len(values) - 1) * np.var(values)))


def percentile_interval(draws: np.ndarray) -> Interval:
    """From bootstrap draws of a statistic, the first of which is its value on the data itself."""
    value = float(draws[0])
    low, high = np.nanpercentile(draws, [2.5, 97.5]).tolist()
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def proportion_interval(draws: np.ndarray, n: int) -> Interval:
    """The percentile interval of a share of ``n`` items, widened to Wilson's: resampling 5 hits of 5 gives a point."""
    from scipy.stats import binomtest  # here, since it would add half a second to the start of every command

    interval = percentile_interval(draws)
    wilson = binomtest(round(interval["value"] * n), n).proportion_ci(method="wilson")
    return widen(interval, wilson.low, wilson.high)


def agresti_min_bounds(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """For the difference of two paired shares, from boolean arrays. It holds up where few pairs disagree."""
    only_first, only_second, n = (first & ~second).sum() + 0.5, (second & ~first).sum() + 0.5, len(first) + 2
    difference = only_first - only_second
    margin = ndtri(0.975) * np.sqrt(only_first + only_second - difference**2 / n)
    return max((difference - margin) / n, -1), min((difference + margin) / n, 1)


def widen(interval: Interval, low: float, high: float) -> Interval:
    return interval | {"low": min(interval["low"], float(low)), "high": max(interval["high"], float(high))}


def agresti_caffo_moments(shares: np.ndarray) -> tuple[float, float]:
    """The mean and its variance with one miss and one hit added, so that no interval is a point."""
    padded = np.append(shares, [0, 1])
    return float(padded.mean()), float(padded.var(ddof=1) / len(padded))


def normal_interval(value: float, centre: float, variance: float, lower_bound: float = 0) -> Interval:
    """Around ``centre``, stretched to hold ``value``, and clipped to between ``lower_bound`` and 1."""
    margin = Z_95 * variance**0.5
    low, high = max(min(centre - margin, value), lower_bound), min(max(centre + margin, value), 1)
    return {"value": float(value), "low": float(low), "high": float(high)}
