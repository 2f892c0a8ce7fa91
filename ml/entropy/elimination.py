"""Solves (I - Q) x = b for thousands of columns. Most zones have few neighbours, so they are eliminated by sparse
products, and only the busy core is left to dense factors. As in ``solving``, only a pivot takes a subtraction.
"""

from itertools import pairwise

import numpy as np
from scipy import linalg, sparse

SPARSE_COST = 12  # a link costs as much as this many states of the core
SMALL_CORE = 200  # states that are not worth thinning out
LEAST_GAIN = 0.005  # of the states that are left; after a round that takes fewer, they are the core


class Elimination:
    """I - Q = (I - L) D (I - U), with the states in order of elimination. D is diagonal but for the core."""

    def __init__(self, steps: sparse.csr_array) -> None:
        states = steps.shape[0]
        left, rounds, pivots, lower, upper = np.arange(states), [], [np.empty(0)], [], []
        while len(left) > SMALL_CORE and (is_gone := _quietest(steps)).sum() > LEAST_GAIN * len(left):
            pivots.append(1 - steps.diagonal()[is_gone])
            loops, staying = sparse.diags_array(1 / pivots[-1]), steps[~is_gone]
            into, out_of = staying[:, is_gone], loops @ steps[is_gone][:, ~is_gone]
            steps = staying[:, ~is_gone] + into @ out_of  # the paths through them become steps
            gone, left = left[is_gone], left[~is_gone]
            rounds.append(gone)
            lower.append(_placed(into @ loops, left, gone, states))
            upper.append(_placed(out_of, gone, left, states))
        self._order, self._pivots = np.concatenate([*rounds, left]), np.concatenate(pivots)
        self._edges = np.cumsum([0, *map(len, rounds), len(left)])
        below, above = (sum(parts, sparse.csr_array((states, states))) for parts in (lower, upper))
        self._sweeps = {"N": (self._by_round(below), self._by_round(above))}
        self._sweeps["T"] = self._by_round(above.T.tocsr()), self._by_round(below.T.tocsr())

        # Factored as its transpose, whose diagonal is never smaller than an entry below it. The slope breaks ties, so
        # that LAPACK takes every pivot there.
        self._slope = np.linspace(2, 1, len(left))[:, None]
        core = (sparse.eye_array(len(left)) - steps).toarray(order="C")
        core *= self._slope.T
        self._core = linalg.lu_factor(core.T, overwrite_a=True, check_finite=False)

    def solve(self, ends: np.ndarray, side: str, /) -> np.ndarray:
        (forward, backward), core, sums = self._sweeps[side], len(self._pivots), ends[self._order]
        for rows, links in forward:
            sums[rows] += links @ sums
        sums[:core] /= self._pivots[:, None]
        if side == "N":
            sums[core:] = self._slope * linalg.lu_solve(self._core, sums[core:], trans=1, check_finite=False)
        else:
            sums[core:] = linalg.lu_solve(self._core, self._slope * sums[core:], check_finite=False)
        for rows, links in reversed(backward):
            sums[rows] += links @ sums
        return sums[np.argsort(self._order)]

    def _by_round(self, links: sparse.csr_array) -> list[tuple[slice, sparse.csr_array]]:
        ordered = links[self._order][:, self._order]
        return [(slice(start, end), ordered[start:end]) for start, end in pairwise(self._edges)]


def _quietest(steps: sparse.csr_array) -> np.ndarray:
    """States with few links, and fewer than any neighbour has, so that no two of them are neighbours."""
    states = steps.shape[0]
    links = (steps + steps.T + sparse.eye_array(states)).tocsr()
    degrees = np.diff(steps.indptr) + np.bincount(steps.indices, minlength=states)
    turns = degrees * states + np.random.default_rng(0).permutation(states)  # by number, a road would lose one a round
    is_first = turns == np.minimum.reduceat(turns[links.indices], links.indptr[:-1])
    return is_first & (degrees <= states / SPARSE_COST)


def _placed(block: sparse.sparray, rows: np.ndarray, columns: np.ndarray, states: int) -> sparse.csr_array:
    entries = block.tocoo()
    return sparse.csr_array((entries.data, (rows[entries.row], columns[entries.col])), (states, states))
