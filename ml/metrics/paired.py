"""Whether two runs differ on the same test items. People are taken as independent, and their items are not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEVEL = 0.05
FEWEST_DIFFERING = 6  # people; with fewer, no result reaches the level
MOST_ENUMERATED = 13  # people; beyond, the swaps are drawn
DRAWS = 9999
MOST_GROUPS = 500  # more people are swapped in groups, which bounds the cost and keeps the level


@dataclass(frozen=True)
class Difference:
    value: float  # a share of the items
    low: float | None  # of its 95% interval; none if too few people differ to tell
    high: float | None
    p: float  # two-sided
    items: int
    people: int
    differing: int  # people


def paired_difference(leads: Sequence[int], items: Sequence[int]) -> Difference:
    """A permutation test, from each person's number of ``items`` and how many more of them one run got right.

    If neither run is better, swapping the two for some people is as likely as not. A swap raises the total exactly when
    those people's own mean lead is negative, so the means of all subsets give both the p-value and the interval of the
    differences that the test would not reject. Unlike a t-test, it keeps its level where a few people hold most items.
    """
    above, below = np.asarray(leads, float), np.asarray(items, float)
    means = _subset_means(above, below)
    # Swapping nobody is the data as they are. It ties with itself, and counts on both sides.
    p = min(1.0, 2 * (1 + min((means <= 0).sum(), (means >= 0).sum())) / (1 + len(means)))
    differing, outside = int(np.count_nonzero(above)), int(LEVEL / 2 * (1 + len(means)))
    low, high = means[[outside - 1, -outside]].tolist() if differing >= FEWEST_DIFFERING else (None, None)
    return Difference(float(above.sum() / below.sum()), low, high, float(p), int(below.sum()), len(above), differing)


def _subset_means(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Sorted. The same data always give the same draws."""
    groups = np.arange(len(above)) % MOST_GROUPS
    sums = np.column_stack([np.bincount(groups, above), np.bincount(groups, below)])
    if len(sums) <= MOST_ENUMERATED:
        chosen = (np.arange(2 ** len(sums))[:, None] >> np.arange(len(sums))) & 1
    else:
        chosen = np.random.default_rng(0).integers(0, 2, (DRAWS, len(sums)), bool)
    leads, items = (chosen.astype(float) @ sums).T
    return np.sort(leads[items > 0] / items[items > 0])


def holm(p_values: Sequence[float]) -> list[float]:
    """Raised so that the chance of any false finding among all these tests stays within the level."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(raised, 1)[np.argsort(order)].tolist()
