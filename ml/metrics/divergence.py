"""Distances between two samples of categories. A category is an integer from 0; a negative one is left out."""

import numpy as np
import pandas as pd
from scipy.special import rel_entr

# The upper edges of the bins of the time until a trajectory's next record. Two more bins hold "longer" and "last".
DURATION_MINUTES = np.array([5, 15, 30, 60, 120, 240])
DURATION_BINS = len(DURATION_MINUTES) + 2


def duration_bins(gaps: np.ndarray) -> np.ndarray:
    """``gaps`` are in seconds, and NaN at the last record of a trajectory."""
    return np.where(np.isnan(gaps), DURATION_BINS - 1, np.digitize(gaps / 60, DURATION_MINUTES))


def category_counts(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The categories that occur, and their counts in each sample."""
    first, second = first[first >= 0], second[second >= 0]
    codes, categories = pd.factorize(np.concatenate([first, second]))
    p, q = (np.bincount(part, minlength=len(categories)) for part in np.split(codes, [len(first)]))
    return categories, p, q


def jsd(first: np.ndarray, second: np.ndarray) -> float | None:
    """The Jensen-Shannon divergence in bits (STULIG's eq. 14): 0 for equal shares, 1 for no category in common."""
    _, p, q = category_counts(first, second)
    if not p.any() or not q.any():
        return None
    return float(np.clip(_jsd_terms(p / p.sum(), q / q.sum()).sum(), 0, 1))


def jsd_by_person(
    first: np.ndarray, second: np.ndarray, people: tuple[np.ndarray, np.ndarray], n_people: int
) -> np.ndarray:
    """[n_people], given the person of each item of each sample. NaN for a person who is missing from either."""
    pairs, p, q = category_counts(first * n_people + people[0], second * n_people + people[1])
    person = pairs % n_people
    totals = np.stack([np.bincount(person, counts, n_people) for counts in (p, q)])
    terms = _jsd_terms(*(np.stack([p, q]) / np.maximum(totals, 1)[:, person]))
    return np.where(totals.all(axis=0), np.bincount(person, terms, n_people).clip(0, 1), np.nan)


def common_share(first: np.ndarray, second: np.ndarray) -> float | None:
    """The common part of commuters (CPC), on shares: 1 for equal shares, 0 for no category in common."""
    _, p, q = category_counts(first, second)
    if not p.any():
        return None
    return min(float(np.minimum(p / p.sum(), q / max(q.sum(), 1)).sum()), 1.0)


def _jsd_terms(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    return (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)) / (2 * np.log(2))
