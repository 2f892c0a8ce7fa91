"""Weight and surprise, summed over all paths of one step or more between two states.

With steps Q, surprises W and G = (I - Q)^-1, they are the entries of G - I and of G W G.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from ml.entropy.chain import Chain
from ml.entropy.elimination import Elimination
from ml.entropy.solving import Solver, solver_for
from ml.progress import ProgressCallback, silent

BLOCK = 256  # columns that are solved together


class Sums(Protocol):
    def at(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """[weight and surprise, pairs]"""


def transient(chain: Chain) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Steps and surprises whose sums are finite, because half of what leaves a hub is lost. ``order`` restores it."""
    kept = sparse.diags_array(np.where(np.isin(np.arange(chain.states), chain.hubs), 0.5, 1))
    return kept @ chain.steps, kept @ chain.surprises


class Solved:
    """Sums from sparse solves, as they are asked for."""

    def __init__(
        self,
        steps: sparse.csr_array,
        surprises: sparse.csr_array,
        returns: np.ndarray | None = None,
        solver: Solver | None = None,
    ) -> None:
        """``returns`` are the sums from each state to itself, if they are known, since each would cost two solves."""
        self.steps, self.surprises, self.returns = steps, surprises, returns
        self._solver = solver or solver_for(steps)

    def towards(self, targets: np.ndarray) -> np.ndarray:
        """[weight and surprise, every source, targets]"""
        return self._solve(self.steps, self.surprises, targets, "N")

    def away_from(self, sources: np.ndarray) -> np.ndarray:
        """[weight and surprise, every target, sources]"""
        return self._solve(self.steps.T, self.surprises.T, sources, "T")

    def weights_from(self, sources: np.ndarray) -> np.ndarray:
        """[every target, sources]"""
        return self._solver.solve(self.steps[sources].T.toarray(), "T")

    def at(self, sources: np.ndarray, targets: np.ndarray, progress: ProgressCallback = silent) -> np.ndarray:
        if self.returns is not None and np.array_equal(sources, targets):
            return self.returns[:, sources]
        by_source = len(np.unique(sources)) < len(np.unique(targets))
        solve, asked, others = (self.away_from, sources, targets) if by_source else (self.towards, targets, sources)
        distinct, column = np.unique(asked, return_inverse=True)
        sums = np.empty((2, len(asked)))
        for start in range(0, len(distinct), BLOCK):
            pairs = np.flatnonzero(column // BLOCK == start // BLOCK)
            sums[:, pairs] = solve(distinct[start : start + BLOCK])[:, others[pairs], column[pairs] - start]
            progress(min((start + BLOCK) / len(distinct), 1))
        return sums

    def _solve(self, steps: sparse.sparray, surprises: sparse.sparray, ends: np.ndarray, side: str) -> np.ndarray:
        weights = self._solver.solve(steps[:, ends].toarray(), side)
        return np.stack([weights, self._solver.solve(surprises @ weights + surprises[:, ends].toarray(), side)])


class Tabled:
    """Every sum at once, in 16 bytes for each pair of states."""

    def __init__(
        self, steps: sparse.csr_array, surprises: sparse.csr_array, progress: ProgressCallback = silent
    ) -> None:
        solved, states = Solved(steps, surprises, solver=Elimination(steps)), np.arange(steps.shape[0])
        self._sums = np.empty((len(states), len(states), 2))  # a pair's two sums cost one miss of the cache
        for start in range(0, len(states), BLOCK):
            progress(start / len(states))
            block = slice(start, start + BLOCK)
            self._sums[:, block, 0], self._sums[:, block, 1] = solved.towards(states[block])
        self._returns = self._sums[states, states].T.copy()

    def at(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if sources is targets:
            return self._returns.take(sources, axis=1)
        return self._sums.reshape(-1, 2).take(sources.astype(np.int64) * len(self._sums) + targets, axis=0).T.copy()
