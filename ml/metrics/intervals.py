"""Means with 95% intervals that take people as independent."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

Estimate = dict[str, float | None]  # value, low and high
JACKKNIFE_GROUPS = 10  # of people


def estimate(
    amounts: np.ndarray,
    owners: np.ndarray,
    weights: np.ndarray | None = None,
    bounds: tuple[float, float] = (0, 1),
) -> Estimate | None:
    """The sum of the amounts over the sum of the weights, which are otherwise 1. NaN amounts are left out.

    The 95% interval takes people as independent, not their amounts. One person gives none, nor do people who all agree.
    """
    kept = ~np.isnan(amounts)
    above = np.bincount(owners[kept], amounts[kept])
    below = np.bincount(owners[kept], None if weights is None else weights[kept])
    people = int((below > 0).sum())
    if not people:
        return None
    value = float(above.sum() / below.sum())
    spread = float(((above - value * below) ** 2).sum())
    if people < 2 or spread == 0:
        return {"value": value, "low": None, "high": None}
    margin = float(stdtrit(people - 1, 0.975) * np.sqrt(spread * people / (people - 1)) / below.sum())
    return {"value": value, "low": max(value - margin, bounds[0]), "high": min(value + margin, bounds[1])}


def lead(ours: np.ndarray, theirs: np.ndarray, owners: np.ndarray) -> Estimate | None:
    """The paired difference between two accuracies."""
    return estimate(ours.astype(float) - theirs, owners, bounds=(-1, 1))


def jackknife_margin(values: Sequence[float]) -> float:
    """Half of an interval, from a figure's values with each group of people left out in turn."""
    return float(stdtrit(len(values) - 1, 0.975) * np.sqrt((len(values) - 1) * np.var(values)))
