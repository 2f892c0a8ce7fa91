"""Name a pseudonym from all its trajectories together, and from the first 1, 2, 4... of its records."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from ml.linking.ranking import CalibratedLinker, Ranking, highest, rank_candidates, scores_in_chunks, true_ranks
from ml.traces.trajectories import Trajectories

OUTLIER_SHARE = 0.1  # of a person's trajectories are taken to look like anyone's, so that none can rule them out
BLOCK_CELLS = 50_000_000  # pseudonyms x steps of the curve x people that are summed at once
FEWEST_WITH_MORE = 0.05  # of the pseudonyms; the curve's last step before "all" leaves records out for so many


@dataclass(frozen=True)
class Pools:
    """Which records the attacker holds at each step. A pseudonym's trajectories come in a random order."""

    pseudonyms: pd.Index
    pool: np.ndarray  # [trajectories]: a position in ``pseudonyms``, or -1
    before: np.ndarray  # [trajectories]: the records of its pool that come before it
    records: np.ndarray  # [pseudonyms]
    limits: np.ndarray  # the most records at each step but the last, which has them all

    @classmethod
    def of(cls, owners: pd.Series, lengths: np.ndarray, seed: int) -> Self:
        """A trajectory without an owner is in no pool."""
        pool, pseudonyms = pd.factorize(owners, sort=True)
        # Not by time: the earliest lie right beside the training part, and are the easiest to link.
        order = np.random.default_rng(seed).permutation(len(pool))
        ends = pd.Series(lengths[order], order).groupby(pool[order]).cumsum().sort_index().to_numpy()
        records = np.bincount(pool[pool >= 0], lengths[pool >= 0]).astype(np.int64)
        limits = 2 ** np.arange(int(records.max(initial=0)).bit_length())
        have_more = (records[:, None] > limits).sum(axis=0)
        return cls(pseudonyms, pool, ends - lengths, records, limits[have_more >= FEWEST_WITH_MORE * len(records)])


class PooledRanking(NamedTuple):
    candidates: np.ndarray  # [pseudonyms], from all their records
    margins: np.ndarray  # [pseudonyms]: that candidate's score less the next one's
    ranks: np.ndarray  # [pseudonyms, steps], of the true person from 1; 0 where that person is no candidate


def log_likelihood_ratios(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """[trajectories, people]: log p(T | u) / p(T), which adds up over trajectories.

    Each trajectory's probabilities favour busy people. That must go, as everyone has one pseudonym, however busy.
    """
    return np.log((1 - OUTLIER_SHARE) * softmax(scores.astype(np.float32), axis=1) / prior + OUTLIER_SHARE)


def rank_and_pool(
    calibrated: CalibratedLinker,
    trajectories: Trajectories,
    labels: np.ndarray,
    pools: Pools,
    prior: np.ndarray,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[Ranking, PooledRanking]:
    """Scoring is the costly part, so one pass serves single trajectories and pools."""
    people, steps, prior = len(prior), len(pools.limits) + 1, prior.astype(np.float32)
    truth = np.full(len(pools.pseudonyms), -1)
    truth[pools.pool[pools.pool >= 0]] = labels[pools.pool >= 0]
    ends = pools.before + trajectories.lengths
    first_step = np.searchsorted(pools.limits, ends)  # that holds the whole trajectory
    size = max(1, BLOCK_CELLS // (steps * people))
    blocks = pools.pool.clip(0) // size

    def report(done: int, count: int, share: float) -> None:
        progress((done + share * count) / len(blocks))

    def add(totals: np.ndarray, targets: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
        """``targets`` gives each trajectory's pseudonym and step as one number, which is negative outside the pools."""
        wanted = np.flatnonzero(targets[rows] >= 0)
        cells, cell = np.unique(targets[rows[wanted]], return_inverse=True)
        summing = sparse.csr_array((np.ones(len(cell), np.float32), (cell, wanted)), (len(cells), len(rows)))
        totals.reshape(-1, people)[cells] += summing @ log_likelihood_ratios(scores, prior)

    rankings, pooled = [], []
    for block in range(blocks.max() + 1):
        rows, theirs = np.flatnonzero(blocks == block), truth[block * size : (block + 1) * size]
        totals = np.zeros((len(theirs), steps, people), np.float32)
        first_cell = (pools.pool - block * size) * steps
        advance = partial(report, (blocks < block).sum(), len(rows))
        on_chunk = partial(add, totals, (first_cell + first_step)[rows])
        rankings.append(rank_candidates(calibrated, trajectories.take(rows), labels[rows], people, advance, on_chunk))
        np.cumsum(totals, axis=1, out=totals)

        # Where a limit falls inside a trajectory, its first records are scored as a trajectory of their own.
        rows = rows[pools.pool[rows] >= 0]
        cut, step = np.nonzero((pools.before[rows, None] < pools.limits) & (pools.limits < ends[rows, None]))
        if len(cut := rows[cut]):
            heads = trajectories.take(cut).truncate(pools.limits[step] - pools.before[cut])
            for chunk, scores in scores_in_chunks(calibrated.linker, heads, people):
                tempered = calibrated.temperature.apply(scores[:, :people], heads.lengths[chunk])
                add(totals, first_cell[cut] + step, chunk, tempered)
        pooled.append(_ranked(totals, theirs))

    order = np.argsort(np.argsort(blocks, kind="stable"))
    columns = zip(*(vars(each).values() for each in rankings), strict=True)
    ranking = Ranking(*(np.concatenate(column)[order] for column in columns if column[0] is not None))
    return ranking, PooledRanking(*map(np.concatenate, zip(*pooled, strict=True)))


def _ranked(totals: np.ndarray, truth: np.ndarray) -> PooledRanking:
    """From scores [pseudonyms, steps, people]."""
    best = highest(totals[:, -1], 2)
    first, second = np.take_along_axis(totals[:, -1], best, axis=1).astype(np.float64).T
    ranks = np.column_stack([true_ranks(scores, truth) for scores in totals.swapaxes(0, 1)])
    return PooledRanking(best[:, 0], first - second, ranks)
