"""The paper's algorithm, steps 1 to 3: the entropy of a Markov trajectory, given some of the states that it visits.

Kafsi, Grossglauser and Thiran (2013), "The entropy of conditional Markov trajectories". The module is named for its
attacker, who knows the order of the revealed states and nothing else. ``bridges`` has the one who also counts steps.

    Step 1  Split the trajectory from s to d into segments, at the revealed states u.    Order
    Step 2  Make d and d' absorbing, and condition on reaching d'. This turns P into P'.  AbsorbingChain, _closed_form
    Step 3  Sum the local entropies, weighted by the expected visits (I - Q)^-1.          SolvedSums, TabulatedSums

A segment goes from a ``source`` (the slides' s') to its first arrival at a ``target`` (d'), and does not meet the
trajectory's ``destination`` (d) on the way.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from ml.entropy.chain import Chain
from ml.entropy.path_sums import EPS_BITS, PathSums, first_passages, path_entropy
from ml.entropy.solvers import EliminationSolver, Solver, Trans, choose_solver
from ml.progress import ProgressCallback, silent

SEGMENT_BATCH_SIZE = 20_000  # so that a batch's arrays stay in the processor's cache
COLUMN_BATCH_SIZE = 256  # right-hand sides that are solved together
RTOL = 1e-10  # a segment whose closed form may be further off is solved directly


# Step 1: a trajectory's entropy is the sum of its segments' entropies.


class Order:
    """Entropies in bits on one chain. With ``TabulatedSums``, the default, a segment takes constant time."""

    def __init__(self, chain: Chain, sums: "SolvedSums | TabulatedSums | None" = None) -> None:
        """``sums`` are those of ``make_transient(chain)``."""
        self.chain, self.sums = chain, sums or TabulatedSums(*make_transient(chain))

    def trajectory(self, source: int, via: Sequence[int], destination: int) -> float:
        """H(sd|u) = sum over k of H(u_k u_k+1 | not d), plus H(u_l d). NaN if no path passes ``via`` in that order."""
        if destination in via:
            return np.nan
        states = np.array([source, *via, destination])
        return float(self.segments(states[:-1], states[1:], np.full(len(via) + 1, destination)).sum())

    def segments(self, sources: np.ndarray, targets: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """H(s'd' | not d) of each segment, by steps 2 and 3. NaN if it has no path, or d' has none on to d."""
        bits, errors = self.estimate_segments(sources, targets, destinations)
        is_inexact = errors > np.fmax(RTOL * bits, EPS_BITS / 2)
        for destination in np.unique(destinations[is_inexact]):
            rows = np.flatnonzero(is_inexact & (destinations == destination))
            bits[rows] = AbsorbingChain(self.chain, int(destination)).segments(sources[rows], targets[rows])
        return bits

    def estimate_segments(self, sources: np.ndarray, targets: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """[2, segments]: the bits by the closed form alone, and a bound on their rounding error."""
        estimates = np.empty((2, len(sources)))
        with np.errstate(all="ignore"):
            for start in range(0, len(sources), SEGMENT_BATCH_SIZE):
                rows = slice(start, start + SEGMENT_BATCH_SIZE)
                estimates[:, rows] = _closed_form(self, sources[rows], targets[rows], destinations[rows])
        return estimates


# Step 2: transforming P into P'.
#
# 1. Make d and d' absorbing, which gives P-bar.
# 2. Let alpha[i] be the probability that a path from i is absorbed in d', and not in d.
# 3. Condition on that: P'[i, j] = P-bar[i, j] * alpha[j] / alpha[i].
#
# P' is never stored. Along a path from s' to d' the ratios cancel, which leaves p'(path) = p(path) / alpha[s']. So two
# sums over the segment's paths under P are enough: the weight w = sum of p = alpha[s'], and m = sum of -p log2 p. Then
#
#     H(s'd' | not d) = sum of -(p / w) log2 (p / w) = m / w + log2 w,
#
# which is ``path_entropy``. Step 3 gives (w, m) for all paths between two states, including those that go on after
# reaching d'. Each of those is a first passage followed by loops at d', so ``first_passages`` divides by 1 + loops.


class AbsorbingChain:
    """Step 2 as on the slides, for one destination. It needs solves of its own, and no subtraction can cancel."""

    def __init__(self, chain: Chain, destination: int) -> None:
        # P-bar, for d: emptying its row makes it absorbing. An extra state keeps that row, to start round trips.
        self.destination, self.destination_copy = destination, chain.n_states
        states = np.append(np.arange(chain.n_states), destination)
        can_reach = chain.can_reach(destination)  # leaving out the other states keeps I - Q invertible
        rows = sparse.diags_array(np.append(can_reach & (states[:-1] != destination), True), dtype=float)
        columns = sparse.diags_array(can_reach, shape=(chain.n_states, chain.n_states + 1), dtype=float)
        self.sums = SolvedSums(*(rows @ P[states] @ columns for P in (chain.transitions, chain.entropy_terms)))

    def segment(self, source: int, target: int) -> tuple[float, np.ndarray]:
        """H(s'd' | not d), and the expected visits to each state under P', not counting the segment's two ends."""
        source = self.destination_copy if source == self.destination else source
        # P-bar, for d': keep only the paths that end at their first arrival there. Their weight from i is alpha[i].
        to_target = self.sums.to_targets(np.array([target]))[..., 0]
        alpha, entropy_sums = first_passages(to_target, to_target[:, [target]]).values
        bits = float(path_entropy(alpha[source], entropy_sums[source]))  # under P', since it divides by alpha[s']
        if np.isnan(bits):
            return bits, np.zeros(self.destination_copy)
        # The visits under P' are those under P-bar, times alpha[i] / alpha[s'].
        from_source, from_target = self.sums.expected_visits(np.array([source, target])).T
        visits = (from_source - alpha[source] * from_target) * alpha / alpha[source]
        visits[target] = 0
        return bits, np.maximum(visits[:-1], 0)

    def segments(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """H(s'd' | not d) of many segments, without the visits."""
        sources = np.where(sources == self.destination, self.destination_copy, sources)
        return first_passages(self.sums.at(sources, targets), self.sums.at(targets, targets)).entropy()


# For a batch of segments, the sums from one of their states to another, such as ("source", "target").
SumsBetween = Callable[[str, str], PathSums]


def _closed_form(
    order: Order, sources: np.ndarray, targets: np.ndarray, destinations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``AbsorbingChain.segments`` without a solve, for any destinations. Returns bits and their error bounds.

    Making a state x absorbing is a rank-one update of the whole chain's sums S, which removes the paths through x:
    S'[i, x] = S[i, x] / (1 + S[x, x]), and S'[i, j] = S[i, j] - S'[i, x] S[x, j]. It is applied for d, then for d'.
    """
    states = {"source": sources, "target": targets, "destination": destinations}

    @lru_cache
    def all_paths(start: str, end: str) -> PathSums:
        return PathSums.from_solve(order.sums.at(states[start], states[end]))

    paths, end = _make_absorbing(all_paths, states, "destination", np.array(True)), "destination"
    if (is_intermediate := targets != destinations).any():
        paths, end = _make_absorbing(paths, states, "target", is_intermediate), "target"
    # The hubs come last, since their sums are huge and a later subtraction would cancel.
    for name, hubs in zip(("class hub", "component hub"), order.chain.hubs[:, destinations], strict=True):
        paths = _restore_hub(paths, states, name, hubs)
    segments = paths("source", end)

    can_finish = ~is_intermediate | (all_paths(end, "destination").values[0] > 0)
    has_path = can_finish & (all_paths("source", end).values[0] > 0)
    bits = np.where(has_path, segments.entropy(), np.nan)
    return bits, np.where(has_path, np.where(np.isnan(bits), np.inf, segments.entropy_error()), 0)


def _make_absorbing(paths: SumsBetween, states: dict[str, np.ndarray], name: str, mask: np.ndarray) -> SumsBetween:
    """Removes the paths that go on from the named state after reaching it, for the segments in ``mask``."""
    without_loops = paths(name, name).scale(mask).inverse_1p()

    @lru_cache
    def first_passage(start: str) -> PathSums:
        return paths(start, name) * without_loops

    @lru_cache
    def absorbed(start: str, end: str) -> PathSums:
        if end == name:
            return first_passage(start)
        avoiding = paths(start, end) - (first_passage(start) * paths(name, end)).scale(mask)
        is_same_state = states[end] == states[name]  # these sums are known without the subtraction
        return avoiding.scale(~is_same_state) + first_passage(start).scale(is_same_state)

    return absorbed


def _restore_hub(paths: SumsBetween, states: dict[str, np.ndarray], name: str, hubs: np.ndarray) -> SumsBetween:
    """Undoes ``make_transient``, by counting each departure from the hub twice. Adds the hub to ``states``."""
    if (hubs < 0).all():
        return paths
    has_hub = (hubs >= 0) & (hubs != states["target"]) & (hubs != states["destination"])
    states[name] = np.where(has_hub, hubs, states["destination"])

    @lru_cache
    def restored(start: str, end: str) -> PathSums:
        sums = paths(start, end)
        if has_hub.any():
            loops = paths(name, name).scale(has_hub).geometric_series()
            sums += (paths(start, name) * loops * paths(name, end)).scale(has_hub)
        return sums.scale(1 + (states[start] == hubs))

    return restored


# Step 3: expected visits times local entropies.
#
# With transitions Q, the expected visits are G = (I - Q)^-1, and the rows of W = -Q log2 Q sum to the local entropies.
# Over all paths of one step or more from i to j, the weight is (G - I)[i, j] and the entropy sum is (G W G)[i, j].


class SolvedSums:
    """G - I and G W G by sparse solves, for the states that are asked for."""

    def __init__(
        self,
        transitions: sparse.csr_array,
        entropy_terms: sparse.csr_array,
        diagonal: np.ndarray | None = None,
        solver: Solver | None = None,
    ) -> None:
        """``diagonal`` is [2, n_states], the sums from each state to itself. If it is known, it saves many solves."""
        self.Q, self.W, self.diagonal = transitions, entropy_terms, diagonal
        self._solver = solver or choose_solver(transitions)

    def to_targets(self, targets: np.ndarray) -> np.ndarray:
        """[2, n_states, targets]"""
        return self._solve(self.Q, self.W, targets, "N")

    def from_sources(self, sources: np.ndarray) -> np.ndarray:
        """[2, n_states, sources]"""
        return self._solve(self.Q.T, self.W.T, sources, "T")

    def _solve(self, Q: sparse.sparray, W: sparse.sparray, columns: np.ndarray, trans: Trans) -> np.ndarray:
        weights = self._solver.solve(Q[:, columns].toarray(), trans)  # G Q = G - I
        entropy_sums = self._solver.solve(W @ weights + W[:, columns].toarray(), trans)  # G W G
        return np.stack([weights, entropy_sums])

    def expected_visits(self, sources: np.ndarray) -> np.ndarray:
        """[n_states, sources]: the rows of G - I."""
        return self._solver.solve(self.Q[sources].T.toarray(), "T")

    def at(self, sources: np.ndarray, targets: np.ndarray, progress: ProgressCallback = silent) -> np.ndarray:
        """[2, pairs]. It solves for the sources or for the targets, whichever are fewer."""
        if self.diagonal is not None and np.array_equal(sources, targets):
            return self.diagonal[:, sources]
        by_source = len(np.unique(sources)) < len(np.unique(targets))
        solve, ends, rows = (self.from_sources, sources, targets) if by_source else (self.to_targets, targets, sources)
        distinct, columns = np.unique(ends, return_inverse=True)
        sums = np.empty((2, len(ends)))
        for batch, start in enumerate(range(0, len(distinct), COLUMN_BATCH_SIZE)):
            pairs = np.flatnonzero(columns // COLUMN_BATCH_SIZE == batch)
            sums[:, pairs] = solve(distinct[start : start + COLUMN_BATCH_SIZE])[:, rows[pairs], columns[pairs] - start]
            progress(min((start + COLUMN_BATCH_SIZE) / len(distinct), 1))
        return sums


class TabulatedSums:
    """G - I and G W G for all pairs of states, in 16 bytes a pair."""

    def __init__(
        self, transitions: sparse.csr_array, entropy_terms: sparse.csr_array, progress: ProgressCallback = silent
    ) -> None:
        solved = SolvedSums(transitions, entropy_terms, solver=EliminationSolver(transitions))
        states = np.arange(transitions.shape[0])
        self._table = np.empty((len(states), len(states), 2))  # a pair's two sums lie in one cache line
        for start in range(0, len(states), COLUMN_BATCH_SIZE):
            progress(start / len(states))
            columns = slice(start, start + COLUMN_BATCH_SIZE)
            self._table[:, columns, 0], self._table[:, columns, 1] = solved.to_targets(states[columns])
        self._diagonal = self._table[states, states].T.copy()

    def at(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """[2, pairs]"""
        if sources is targets:
            return self._diagonal.take(sources, axis=1)
        return self._table.reshape(-1, 2).take(sources.astype(np.int64) * len(self._table) + targets, axis=0).T.copy()


def make_transient(chain: Chain) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Q and W with each hub's row halved, so that I - Q is invertible even where trips never end."""
    damping = sparse.diags_array(np.where(np.isin(np.arange(chain.n_states), chain.hubs), 0.5, 1))
    return damping @ chain.transitions, damping @ chain.entropy_terms
