"""Two ways to solve (I - Q) x = b for steps Q. Neither subtracts, so tiny sums are exact and empty ones are 0."""

from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

EXACT = 1e-17
SERIES_PER_FACTORING = 500  # factors are not worth more work than this many series


class Solver(Protocol):
    def solve(self, ends: np.ndarray, side: str, /) -> np.ndarray:
        """For columns. The side is "N", or "T" for the transpose."""


class Series:
    """b + Q b + Q Q b + ..., until no entry grows by more than a share of itself."""

    def __init__(self, steps: sparse.csr_array, precision: float) -> None:
        self._steps, self._precision = {"N": steps, "T": steps.T}, precision

    def solve(self, ends: np.ndarray, side: str, /) -> np.ndarray:
        term, total = ends, ends.copy()
        while (np.abs(term) > self._precision * np.abs(total)).any():
            term = self._steps[side] @ term
            total += term
        return total


def solver_for(steps: sparse.csr_array, precision: float = EXACT) -> Solver:
    """Factors stay sparse where steps join neighbours. Jumps fill them in, but make for short trips and series."""
    if 0 < (going_on := steps.sum(axis=1).max()) < 1 - 1e-9:
        terms = np.log(precision) / np.log(going_on)
        if _factoring_work(steps) > SERIES_PER_FACTORING * terms * steps.nnz:
            return Series(steps, precision)
    # Pivots on the diagonal keep every term positive.
    system = (sparse.eye_array(steps.shape[0]) - steps).tocsc()
    return splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


def _factoring_work(steps: sparse.csr_array) -> float:
    """That of banded factors, which is quick to count and an upper bound."""
    links = (steps + steps.T + sparse.eye_array(steps.shape[0])).tocsr()
    place = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    widths = place - np.minimum.reduceat(place[links.indices], links.indptr[:-1])
    return float(np.square(widths, dtype=float).sum())
