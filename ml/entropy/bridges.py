"""Entropy for the attacker who also knows the number of steps between the revealed places. It is not in the paper.

This attacker faces Markov bridges. A bridge is the set of paths that are at a target exactly ``n_steps`` after a
source. The probability that a trip continues is the same for all of them, and cancels.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ml.entropy.chain import Chain
from ml.entropy.path_sums import entropy_terms, path_entropy, sparse_entropy_terms
from ml.progress import ProgressCallback, silent

BATCH_SIZE = 32  # start states that are propagated together
RESCALE_EVERY = 8  # steps; too few to underflow


def bridge_entropy(chain: Chain, sources: np.ndarray, targets: np.ndarray, n_steps: np.ndarray) -> np.ndarray:
    """The bits of each bridge. NaN if it has no path."""
    return score_bridges(chain, sources, targets, n_steps)[0]


def score_bridges(
    chain: Chain,
    sources: np.ndarray,
    targets: np.ndarray,
    n_steps: np.ndarray,
    progress: ProgressCallback = silent,
    *,
    with_entropy: bool = True,
) -> np.ndarray:
    """[2, bridges]: the entropy in bits, and log2 P^n[source, target]. One pass serves all that share an end."""
    scores = np.full((2, len(n_steps)), np.nan)
    is_one_step = n_steps == 1
    log_probs = _log2(chain.probs(sources[is_one_step], targets[is_one_step]))
    scores[:, is_one_step] = np.where(np.isnan(log_probs), np.nan, 0), log_probs
    rows = np.flatnonzero(~is_one_step)

    # Go forward from the sources or backward from the targets, whichever takes fewer steps in all.
    from_sources, from_targets = (_max_steps(ends[rows], n_steps[rows], chain.n_states) for ends in (sources, targets))
    forward = bool(from_sources.sum() <= from_targets.sum())
    max_steps, starts, ends = (from_sources, sources, targets) if forward else (from_targets, targets, sources)

    # Start states that need about as many steps share a batch.
    start_states = np.argsort(-max_steps, kind="stable")
    batches, columns = np.divmod(np.argsort(start_states)[starts[rows]], BATCH_SIZE)
    order = np.lexsort([n_steps[rows], batches])
    rows, batches, columns = rows[order], batches[order], columns[order]

    def score_batch(offset: int) -> None:
        batch = slice(*np.searchsorted(batches, [offset // BATCH_SIZE, offset // BATCH_SIZE + 1]))
        batch_rows, batch_columns = rows[batch], columns[batch]
        edges = np.searchsorted(n_steps[batch_rows], np.arange(1, n_steps[batch_rows[-1]] + 2))
        steps = propagate(chain, start_states[offset : offset + BATCH_SIZE], forward=forward, with_entropy=with_entropy)
        for low, high, (sums, log_scales) in zip(edges, edges[1:], steps, strict=False):
            if low < high:  # some bridges end at this step
                row, column = batch_rows[low:high], batch_columns[low:high]
                at_end = sums[ends[row], :, column].T
                scores[1, row] = _log2(at_end[0]) - log_scales[column]
                if with_entropy:
                    scores[0, row] = path_entropy(*at_end)

    offsets, work = range(0, np.count_nonzero(max_steps), BATCH_SIZE), np.cumsum(max_steps[start_states])
    with ThreadPoolExecutor(2) as pool:  # sparse products release the GIL
        for offset, _ in zip(offsets, pool.map(score_batch, offsets), strict=True):
            progress(work[offset : offset + BATCH_SIZE][-1] / work[-1])
    return scores


def cumulative_nll(chain: Chain, states: np.ndarray) -> np.ndarray:
    """The running sum of -log2 of each step's probability. A step that the chain lacks counts as 0.

    Its rise over a segment, plus the log probability of the segment's bridge, is the surprisal of the real path.
    """
    return np.append(0, -np.nancumsum(_log2(chain.probs(states[:-1], states[1:]))))


class Bridge:
    """One bridge, with the probability of each state at each step between its ends (forward-backward)."""

    def __init__(self, chain: Chain, source: int, target: int, n_steps: int) -> None:
        def sums_by_step(start: int, forward: bool) -> np.ndarray:
            steps = propagate(chain, np.array([start]), forward=forward)
            return np.array([next(steps)[0][..., 0].T for _ in range(n_steps)])

        forward, backward = sums_by_step(source, True), sums_by_step(target, False)
        self.bits = float(path_entropy(*forward[-1, :, target]))
        self._forward, self._backward = forward[:-1], backward[:-1][::-1]  # [n_steps - 1, 2, n_states]
        weights = self._forward[:, 0] * self._backward[:, 0]
        totals = weights.sum(axis=1, keepdims=True)
        self.probs = np.divide(weights, totals, out=np.zeros_like(weights), where=totals > 0)  # [n_steps - 1, n_states]

    def conditional_entropies(self) -> np.ndarray:
        """[n_states]: the bits left if a state is revealed, at the step when the path is likeliest to be there."""
        states = np.arange(self.probs.shape[1])
        if not len(self.probs):
            return np.full(len(states), np.nan)
        step = self.probs.argmax(axis=0)
        return path_entropy(*self._forward[step, :, states].T) + path_entropy(*self._backward[step, :, states].T)


class StepOperator(NamedTuple):
    """One step of a chain. It acts on a column that holds the sums of each zone, and then those of each district."""

    to_districts: sparse.csr_array
    between_districts: np.ndarray
    to_zones: sparse.csr_array


_operators: WeakKeyDictionary[Chain, dict[tuple[bool, bool], StepOperator]] = WeakKeyDictionary()


def propagate(
    chain: Chain, starts: np.ndarray, *, forward: bool, with_entropy: bool = True
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the sums over all paths of 1, 2, ... steps as [n_states, 2, starts], and log2 of each start's scaling.

    Without entropy sums, the second axis has only the weight, and a step takes a third of the time.
    """
    cache, key, width = _operators.setdefault(chain, {}), (forward, with_entropy), 1 + with_entropy
    if key not in cache:
        cache[key] = _step_operator(chain, *key)
    operator, n_zone_rows = cache[key], width * chain.n_states
    x, log_scales = np.zeros((operator.to_zones.shape[0], len(starts))), np.zeros(len(starts))
    x[width * starts, np.arange(len(starts))] = 1
    for step in count(1):
        x[n_zone_rows:] = operator.between_districts @ (operator.to_districts @ x[:n_zone_rows])
        x = operator.to_zones @ x
        sums = x[:n_zone_rows].reshape(chain.n_states, width, -1)
        if step % RESCALE_EVERY == 0:
            totals = sums[:, 0].sum(axis=0)
            scales = 1 / np.where(totals > 0, totals, 1)
            sums *= scales
            sums[:, 1:] -= sums[:, :1] * np.log2(scales)
            log_scales = log_scales + np.log2(scales)
        yield sums, log_scales


def _step_operator(chain: Chain, forward: bool, with_entropy: bool) -> StepOperator:
    def interleave(probs: sparse.sparray, terms: sparse.sparray) -> sparse.csr_array:
        """Each entry becomes the block [[p, 0], [term, p]], which multiplies a weight and an entropy sum."""
        probs, terms = (probs.T, terms.T) if forward else (probs, terms)
        if not with_entropy:
            return sparse.csr_array(probs)
        return sparse.kron(probs, sparse.eye_array(2), "csr") + sparse.kron(terms, sparse.eye_array(2, k=-1), "csr")

    if not (gravity := chain.gravity):
        direct = interleave(chain.transitions, chain.entropy_terms)
        return StepOperator(direct[:0], np.empty((0, 0)), direct)
    to_districts, district_probs, to_zones = gravity.factors()
    factors = [to_districts, sparse.csr_array(district_probs), to_zones][:: 1 if forward else -1]
    first, middle, last = (interleave(factor, sparse_entropy_terms(factor)) for factor in factors)
    # The product of the factors includes self-loops, which the direct steps take away again.
    self_loops = gravity.probs(np.arange(chain.n_states), np.arange(chain.n_states))
    direct = interleave(
        chain.transitions - sparse.diags_array(self_loops),
        chain.entropy_terms - sparse.diags_array(entropy_terms(self_loops)),
    )
    combined = sparse.hstack([direct, last], "csr")
    combined.resize((combined.shape[1],) * 2)
    return StepOperator(first, middle.toarray(), combined)


def _max_steps(ends: np.ndarray, n_steps: np.ndarray, n_states: int) -> np.ndarray:
    """[n_states]: the length of the longest bridge with that end."""
    longest = np.zeros(n_states, np.int64)
    np.maximum.at(longest, ends, n_steps)
    return longest


def _log2(probs: np.ndarray) -> np.ndarray:
    return np.log2(np.where(probs > 0, probs, np.nan))
