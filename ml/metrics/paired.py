"""Tests of whether two runs differ on the same items. People are taken as independent, and their items are not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SIGNIFICANCE_LEVEL = 0.05
MIN_DIFFERING = 6  # people; with fewer, no result is significant
MAX_EXACT = 13  # people; for more, the permutations are sampled
N_RESAMPLES = 9999
MAX_GROUPS = 500  # more people are permuted in groups, which bounds the cost and keeps the level


@dataclass(frozen=True)
class PairedDifference:
    value: float  # a share of the items
    low: float | None  # of the 95% interval; None if too few people differ
    high: float | None
    p: float  # two-sided
    items: int
    people: int
    differing: int  # people


def paired_difference(differences: Sequence[int], items: Sequence[int]) -> PairedDifference:
    """A sign-flip permutation test, from each person's number of ``items`` and how many more the first run got right.

    If neither run is better, swapping the two for some people is as likely as not. A swap raises the total exactly when
    the mean difference of those people is negative, so the means of all subsets give both the p-value and the interval
    that the test would not reject. Unlike a t-test, it keeps its level where a few people hold most items.
    """
    sums, sizes = np.asarray(differences, float), np.asarray(items, float)
    means = _subset_means(sums, sizes)
    # The empty subset is the data itself, and counts on both sides.
    p = min(1.0, 2 * (1 + min((means <= 0).sum(), (means >= 0).sum())) / (1 + len(means)))
    differing, tail = int(np.count_nonzero(sums)), int(SIGNIFICANCE_LEVEL / 2 * (1 + len(means)))
    low, high = means[[tail - 1, -tail]].tolist() if differing >= MIN_DIFFERING else (None, None)
    mean = float(sums.sum() / sizes.sum())
    return PairedDifference(mean, low, high, float(p), int(sizes.sum()), len(sums), differing)


def _subset_means(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Sorted. The seed is fixed, so the same data always give the same result."""
    groups = np.arange(len(sums)) % MAX_GROUPS
    totals = np.column_stack([np.bincount(groups, sums), np.bincount(groups, sizes)])
    if len(totals) <= MAX_EXACT:
        subsets = (np.arange(2 ** len(totals))[:, None] >> np.arange(len(totals))) & 1
    else:
        subsets = np.random.default_rng(0).integers(0, 2, (N_RESAMPLES, len(totals)), bool)
    differences, items = (subsets.astype(float) @ totals).T
    return np.sort(differences[items > 0] / items[items > 0])


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, which keep the chance of any false finding among these tests within the level."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()
