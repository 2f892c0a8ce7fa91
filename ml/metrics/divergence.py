"""Distances between two samples of categories. A category is a number from 0; a negative one is not counted."""

import numpy as np
import pandas as pd
from scipy.special import rel_entr

# Bins of the time until a trajectory's next record end at these minutes. One more is for longer, and one for "last".
DURATION_MINUTES = np.array([5, 15, 30, 60, 120, 240])
DURATION_BINS = len(DURATION_MINUTES) + 2


def duration_bins(gaps: np.ndarray) -> np.ndarray:
    """From seconds, which are NaN at the last record of a trajectory."""
    return np.where(np.isnan(gaps), DURATION_BINS - 1, np.digitize(gaps / 60, DURATION_MINUTES))


def counts_of(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The categories that occur, and how often in each sample."""
    first, second = first[first >= 0], second[second >= 0]
    codes, categories = pd.factorize(np.concatenate([first, second]))
    ours, theirs = (np.bincount(part, minlength=len(categories)) for part in np.split(codes, [len(first)]))
    return categories, ours, theirs


def jsd(first: np.ndarray, second: np.ndarray) -> float | None:
    """The Jensen-Shannon divergence in bits, from 0 for equal shares to 1 for none in common (the paper's eq. 14)."""
    _, ours, theirs = counts_of(first, second)
    if not ours.any() or not theirs.any():
        return None
    return float(np.clip(_bits(ours / ours.sum(), theirs / theirs.sum()).sum(), 0, 1))


def jsd_by_person(
    first: np.ndarray, second: np.ndarray, people: tuple[np.ndarray, np.ndarray], size: int
) -> np.ndarray:
    """For each of ``size`` people, given the person of each item. NaN where a sample has nothing of theirs."""
    pairs, ours, theirs = counts_of(first * size + people[0], second * size + people[1])
    person = pairs % size
    totals = np.stack([np.bincount(person, counts, size) for counts in (ours, theirs)])
    bits = _bits(*(np.stack([ours, theirs]) / np.maximum(totals, 1)[:, person]))
    return np.where(totals.all(axis=0), np.bincount(person, bits, size).clip(0, 1), np.nan)


def common_share(first: np.ndarray, second: np.ndarray) -> float | None:
    """The common part of commuters, on shares: from 1 for equal shares to 0 for none in common."""
    _, ours, theirs = counts_of(first, second)
    if not ours.any():
        return None
    return min(float(np.minimum(ours / ours.sum(), theirs / max(theirs.sum(), 1)).sum()), 1.0)


def _bits(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)) / (2 * np.log(2))
