"""Links a pseudonym from all its trajectories together, and from only 1, 2, 4... of its records."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from ml.linking.ranking import CalibratedLinker, Ranking, rank_candidates, scores_in_chunks, top_k, true_ranks
from ml.progress import ProgressCallback, between, silent
from ml.traces.trajectories import Trajectories

OUTLIER_SHARE = 0.1  # of a person's trajectories may look like anyone's, so that no single one can rule them out
MAX_BLOCK_SCORES = 50_000_000  # pseudonyms x steps x people that are summed at once
MIN_TRUNCATED_SHARE = 0.05  # a limit is a step of the curve only if this share of the pseudonyms has more records


@dataclass(frozen=True)
class Pools:
    """A pool is one pseudonym's trajectories, in a random order. At each step, the attacker has its first records."""

    pseudonyms: pd.Index
    pool_index: np.ndarray  # [trajectories]: an index into ``pseudonyms``, or -1
    offsets: np.ndarray  # [trajectories]: the records of its pool that come before it
    sizes: np.ndarray  # [pseudonyms], in records
    limits: np.ndarray  # the most records at each step but the last, which has them all

    @classmethod
    def from_pseudonyms(cls, pseudonyms: pd.Series, lengths: np.ndarray, seed: int) -> Self:
        """From each trajectory's pseudonym. One that has none is in no pool."""
        pool, unique_pseudonyms = pd.factorize(pseudonyms, sort=True)
        # Not in order of time: the earliest come right after the training part, and are the easiest to link.
        order = np.random.default_rng(seed).permutation(len(pool))
        ends = pd.Series(lengths[order], order).groupby(pool[order]).cumsum().sort_index().to_numpy()
        sizes = np.bincount(pool[pool >= 0], lengths[pool >= 0]).astype(np.int64)
        limits = 2 ** np.arange(int(sizes.max(initial=0)).bit_length())
        truncated = (sizes[:, None] > limits).sum(axis=0)
        return cls(
            unique_pseudonyms, pool, ends - lengths, sizes, limits[truncated >= MIN_TRUNCATED_SHARE * len(sizes)]
        )


class PooledRanking(NamedTuple):
    candidates: np.ndarray  # [pseudonyms]: the first candidate, from all their records
    margins: np.ndarray  # [pseudonyms]: that candidate's score minus the second's
    ranks: np.ndarray  # [pseudonyms, steps]: of the true person, from 1; 0 where that person is no candidate


def log_likelihood_ratios(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """[trajectories, people]: log p(T | u) / p(T), which adds up over trajectories.

    A trajectory's probabilities favour people with many trajectories. Dividing by the prior removes that, since
    everyone has exactly one pseudonym.
    """
    return np.log((1 - OUTLIER_SHARE) * softmax(scores.astype(np.float32), axis=1) / prior + OUTLIER_SHARE)


def rank_and_pool(
    calibrated: CalibratedLinker,
    trajectories: Trajectories,
    labels: np.ndarray,
    pools: Pools,
    prior: np.ndarray,
    progress: ProgressCallback = silent,
) -> tuple[Ranking, PooledRanking]:
    """Scoring is the costly part, so one pass ranks both the single trajectories and the pools."""
    num_people, num_steps, prior = len(prior), len(pools.limits) + 1, prior.astype(np.float32)
    in_pool = pools.pool_index >= 0
    pool_labels = np.full(len(pools.pseudonyms), -1)
    pool_labels[pools.pool_index[in_pool]] = labels[in_pool]
    ends = pools.offsets + trajectories.lengths
    first_whole_step = np.searchsorted(pools.limits, ends)  # the first that includes the whole trajectory
    block_size = max(1, MAX_BLOCK_SCORES // (num_steps * num_people))  # in pseudonyms
    blocks = pools.pool_index.clip(0) // block_size

    order = np.argsort(pools.pool_index, kind="stable")  # one person's trajectories share places, which saves work
    rankings, pooled = [], []
    for block in range(blocks.max() + 1):
        indices = order[blocks[order] == block]
        block_labels = pool_labels[block * block_size : (block + 1) * block_size]
        totals = np.zeros((len(block_labels), num_steps, num_people), np.float32)
        first_row = (pools.pool_index - block * block_size) * num_steps  # in ``totals`` as [pools x steps, people]
        add_whole = partial(_add_to_totals, totals, prior, (first_row + first_whole_step)[indices])
        part = between((blocks < block).mean(), (blocks <= block).mean(), progress)
        ranking = rank_candidates(calibrated, trajectories.take(indices), labels[indices], num_people, part, add_whole)
        rankings.append([column for column in ranking if column is not None])
        np.cumsum(totals, axis=1, out=totals)

        # Where a limit falls inside a trajectory, its first records are scored as a trajectory of their own.
        indices = indices[in_pool[indices]]
        row, step = np.nonzero((pools.offsets[indices, None] < pools.limits) & (pools.limits < ends[indices, None]))
        if len(truncated := indices[row]):
            prefixes = trajectories.take(truncated).truncate(pools.limits[step] - pools.offsets[truncated])
            for chunk, scores in scores_in_chunks(calibrated.linker, prefixes, num_people):
                scores = calibrated.temperature.apply(scores[:, :num_people], prefixes.lengths[chunk])
                _add_to_totals(totals, prior, first_row[truncated] + step, chunk, scores)
        pooled.append(_rank_pools(totals, block_labels))

    unsort = np.argsort(order)
    ranking = Ranking(*(np.concatenate(column)[unsort] for column in zip(*rankings, strict=True)))
    return ranking, PooledRanking(*map(np.concatenate, zip(*pooled, strict=True)))


def _add_to_totals(
    totals: np.ndarray, prior: np.ndarray, target_rows: np.ndarray, chunk: np.ndarray, scores: np.ndarray
) -> None:
    """Adds each trajectory of the chunk to its row of ``totals``. A negative row means that it is in no pool."""
    in_pool = np.flatnonzero(target_rows[chunk] >= 0)
    rows, row_index = np.unique(target_rows[chunk[in_pool]], return_inverse=True)
    membership = sparse.csr_array((np.ones(len(in_pool), np.float32), (row_index, in_pool)), (len(rows), len(chunk)))
    totals.reshape(-1, len(prior))[rows] += membership @ log_likelihood_ratios(scores, prior)


def _rank_pools(totals: np.ndarray, labels: np.ndarray) -> PooledRanking:
    """From scores [pseudonyms, steps, people]."""
    top_two = top_k(totals[:, -1], 2)
    first, second = np.take_along_axis(totals[:, -1], top_two, axis=1).astype(np.float64).T
    ranks = np.column_stack([true_ranks(scores, labels) for scores in totals.swapaxes(0, 1)])
    return PooledRanking(top_two[:, 0], first - second, ranks)
