"""The paper's measures of a forecast."""

import numpy as np
import pandas as pd

BUSIEST_SHARE = 0.25


def ngram_matches(paths: np.ndarray, truth: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row: the numerator and the denominator of the paper's modified n-gram precision."""
    ours, theirs = _ngrams(paths, n), _ngrams(truth, n)
    matched = np.minimum(ours.reindex(theirs.index, fill_value=0), theirs)
    rows = theirs.index.get_level_values("row").to_numpy(int)
    return np.bincount(rows, matched, len(truth)), np.bincount(rows, theirs, len(truth))


def _ngrams(codes: np.ndarray, n: int) -> pd.Series:
    """How often each row holds each n-gram that has no gap."""
    starts = max(codes.shape[1] - n + 1, 0)
    grams = pd.DataFrame({place: codes[:, place : place + starts].ravel() for place in range(n)})
    return grams.assign(row=np.repeat(np.arange(len(codes)), starts))[(grams >= 0).all(axis=1)].value_counts()


def head_counts(codes: np.ndarray, zones: int) -> np.ndarray:
    """[steps, zones] from [people, steps] codes, of which the negative are not counted."""
    return np.stack([np.bincount(column[column >= 0], minlength=zones) for column in codes.T])


def count_errors(expected: np.ndarray, observed: np.ndarray) -> tuple[float, float]:
    """RMSE over all zones, and MAPE over the busiest quarter of the occupied ones, at steps when anyone was seen."""
    seen = observed.any(axis=1)
    errors, observed = np.abs(expected[seen] - observed[seen]), observed[seen]
    least = np.nanquantile(np.where(observed > 0, observed, np.nan), 1 - BUSIEST_SHARE, axis=1, keepdims=True)
    busiest = observed >= least
    return float(np.sqrt((errors**2).mean())), float((errors[busiest] / observed[busiest]).mean())
