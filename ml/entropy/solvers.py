"""Solvers of (I - Q) x = b, for a matrix Q of transition probabilities.

None subtracts, except to form a pivot. So a tiny sum keeps its digits, and a sum over no paths is exactly 0.
"""

from itertools import pairwise
from typing import Literal, Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

Trans = Literal["N", "T"]  # as in SciPy: the system itself, or its transpose

SERIES_RTOL = 1e-17
SERIES_PER_LU = 500  # an LU factorisation is not worth more work than this many series
SPARSE_ENTRY_COST = 12  # an edge costs as much as this many states of the dense core
MIN_CORE_SIZE = 200  # states; a smaller core is not worth reducing
MIN_ELIMINATED_SHARE = 0.005  # elimination stops at a round that would remove less of the remaining states


class Solver(Protocol):
    def solve(self, b: np.ndarray, trans: Trans, /) -> np.ndarray:
        """``b`` and the result are [n_states, columns]."""


def choose_solver(Q: sparse.csr_array, rtol: float = SERIES_RTOL) -> Solver:
    """Sparse LU where steps join neighbours. Long jumps would fill the factors in, but make the series short."""
    if 0 < (max_row_sum := Q.sum(axis=1).max()) < 1 - 1e-9:
        n_terms = np.log(rtol) / np.log(max_row_sum)
        if _lu_cost(Q) > SERIES_PER_LU * n_terms * Q.nnz:
            return SeriesSolver(Q, rtol)
    # Pivots on the diagonal keep every term positive.
    system = (sparse.eye_array(Q.shape[0]) - Q).tocsc()
    return splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


class SeriesSolver:
    """The Neumann series b + Q b + Q Q b + ..., until no entry grows by more than ``rtol`` of itself."""

    def __init__(self, Q: sparse.csr_array, rtol: float) -> None:
        self._Q, self._rtol = {"N": Q, "T": Q.T}, rtol

    def solve(self, b: np.ndarray, trans: Trans, /) -> np.ndarray:
        term, x = b, b.copy()
        while (np.abs(term) > self._rtol * np.abs(x)).any():
            term = self._Q[trans] @ term
            x += term
        return x


class EliminationSolver:
    """For thousands of columns. States with few neighbours are eliminated by sparse products, in rounds, and only the
    remaining core gets a dense LU factorisation.

    I - Q = (I - L) D (I - U), with the states in order of elimination. D is diagonal, except for the core's block.
    """

    def __init__(self, Q: sparse.csr_array) -> None:
        n_states = Q.shape[0]
        core, rounds, pivots, lower, upper = np.arange(n_states), [], [np.empty(0)], [], []
        while len(core) > MIN_CORE_SIZE and (mask := _independent_set(Q)).sum() > MIN_ELIMINATED_SHARE * len(core):
            pivots.append(1 - Q.diagonal()[mask])
            inverse_pivots, kept_rows = sparse.diags_array(1 / pivots[-1]), Q[~mask]
            incoming, outgoing = kept_rows[:, mask], inverse_pivots @ Q[mask][:, ~mask]
            Q = kept_rows[:, ~mask] + incoming @ outgoing  # paths through the eliminated states become single steps
            eliminated, core = core[mask], core[~mask]
            rounds.append(eliminated)
            lower.append(_embed(incoming @ inverse_pivots, core, eliminated, n_states))
            upper.append(_embed(outgoing, eliminated, core, n_states))
        self.core_size = len(core)
        self._order, self._pivots = np.concatenate([*rounds, core]), np.concatenate(pivots)
        self._offsets = np.cumsum([0, *map(len, rounds), len(core)])
        L, U = (sum(blocks, sparse.csr_array((n_states, n_states))) for blocks in (lower, upper))
        self._sweeps = {
            "N": (self._split_by_round(L), self._split_by_round(U)),
            "T": (self._split_by_round(U.T.tocsr()), self._split_by_round(L.T.tocsr())),
        }

        # The core is factorised as its transpose, whose diagonal is never smaller than an entry below it. The scaling
        # breaks ties, so that LAPACK takes every pivot on the diagonal.
        self._scaling = np.linspace(2, 1, len(core))[:, None]
        system = (sparse.eye_array(len(core)) - Q).toarray(order="C")
        system *= self._scaling.T
        self._core_lu = linalg.lu_factor(system.T, overwrite_a=True, check_finite=False)

    def solve(self, b: np.ndarray, trans: Trans, /) -> np.ndarray:
        (forward, backward), core, x = self._sweeps[trans], slice(len(self._pivots), None), b[self._order]
        for rows, block in forward:
            x[rows] += block @ x
        x[: core.start] /= self._pivots[:, None]
        if trans == "N":
            x[core] = self._scaling * linalg.lu_solve(self._core_lu, x[core], trans=1, check_finite=False)
        else:
            x[core] = linalg.lu_solve(self._core_lu, self._scaling * x[core], check_finite=False)
        for rows, block in reversed(backward):
            x[rows] += block @ x
        return x[np.argsort(self._order)]

    def _split_by_round(self, factor: sparse.csr_array) -> list[tuple[slice, sparse.csr_array]]:
        ordered = factor[self._order][:, self._order]
        return [(slice(start, end), ordered[start:end]) for start, end in pairwise(self._offsets)]


def _adjacency(Q: sparse.csr_array) -> sparse.csr_array:
    """Undirected, with each state as its own neighbour."""
    return (Q + Q.T + sparse.eye_array(Q.shape[0])).tocsr()


def _min_over_neighbours(values: np.ndarray, adjacency: sparse.csr_array) -> np.ndarray:
    return np.minimum.reduceat(values[adjacency.indices], adjacency.indptr[:-1])


def _lu_cost(Q: sparse.csr_array) -> float:
    """The operations of a banded factorisation, which are quick to count and an upper bound."""
    adjacency = _adjacency(Q)
    positions = np.argsort(reverse_cuthill_mckee(adjacency, symmetric_mode=True))
    bandwidths = positions - _min_over_neighbours(positions, adjacency)
    return float(np.square(bandwidths, dtype=float).sum())


def _independent_set(Q: sparse.csr_array) -> np.ndarray:
    """A mask of the states whose degree is low, and lower than that of any neighbour, so no two are neighbours."""
    n_states = Q.shape[0]
    degrees = np.diff(Q.indptr) + np.bincount(Q.indices, minlength=n_states)
    # Ties are broken at random. By index, a line of states would lose only one state a round.
    ranks = degrees * n_states + np.random.default_rng(0).permutation(n_states)
    return (ranks == _min_over_neighbours(ranks, _adjacency(Q))) & (degrees <= n_states / SPARSE_ENTRY_COST)


def _embed(block: sparse.sparray, rows: np.ndarray, columns: np.ndarray, size: int) -> sparse.csr_array:
    """A [size, size] matrix with the block at these rows and columns."""
    entries = block.tocoo()
    return sparse.csr_array((entries.data, (rows[entries.row], columns[entries.col])), (size, size))
