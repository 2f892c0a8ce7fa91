"""Fits the chains: one for each fold of people, with one probability that a trip continues. Also their stored form.

The folds keep anyone from being scored by a chain that learnt from them.
"""

from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import IO, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, logit

from ml.contract import InputError
from ml.entropy.chain import Chain
from ml.entropy.config import DEFAULT_FOLDS, EntropyParameters
from ml.entropy.data import EntropyDataset, StateSequences, sum_steps
from ml.entropy.order import SolvedSums
from ml.entropy.path_sums import MIN_WEIGHT, first_passages
from ml.entropy.solvers import choose_solver
from ml.progress import ProgressCallback, between, silent

NO_FOLD = -1  # of the steps that every chain learns from
# Two folds are much faster, and cost the attacker little where there are many steps and nearly all are shared.
TWO_FOLDS_MIN_STEPS, TWO_FOLDS_MAX_UNSHARED = 1_000_000, 0.02

TRIP_SAMPLE_SIZE = 500
TRIP_LENGTH_RTOL = 1e-4
MIN_CONTINUE_PROB, MAX_CONTINUE_PROB = 0.01, 0.9999
TYPICAL_EVALUATIONS = 6  # of the root search, for the progress bar

CHAIN_FILE = "chain.npz"
CHAIN_FORMAT = 2  # pages smooth the stored counts again, so another way of smoothing needs another format
STEP_COLUMNS = ("sources", "targets", "folds", "counts", "people", "weights")

HeldOut = Literal["person", "trajectory", "nothing"]


@dataclass(frozen=True, eq=False)
class TransitionCounts:
    """Parallel arrays, with an entry for each distinct step of each fold."""

    n_states: int
    sources: np.ndarray
    targets: np.ndarray
    folds: np.ndarray
    counts: np.ndarray
    people: np.ndarray  # how many took the step; trajectories, where people are not held out
    weights: np.ndarray  # as in ``StateSequences.steps_by_owner``

    def total(self) -> sparse.csr_array:
        return self._to_matrix(self.counts, np.ones(len(self.folds), bool))

    def without(self, fold: int, column: Literal["counts", "people", "weights"] = "counts") -> sparse.csr_array:
        return self._to_matrix(getattr(self, column), self.folds != fold)

    def _to_matrix(self, values: np.ndarray, mask: np.ndarray) -> sparse.csr_array:
        entries = self.sources[mask], self.targets[mask]
        return sparse.coo_array((values[mask], entries), (self.n_states, self.n_states)).tocsr()


@dataclass(frozen=True, eq=False)
class ChainFolds:
    held_out: HeldOut
    n_folds: int
    trajectory_folds: np.ndarray  # of the scored trajectories; `n_folds` for one that no chain learnt from anyway
    steps: TransitionCounts


def assign_folds(
    scored: EntropyDataset, train: EntropyDataset, n_states: int, parameters: EntropyParameters
) -> ChainFolds:
    """``train`` is what the chains learn from: the population, or else ``scored`` itself."""
    scored_ids, train_ids = scored.trajectories["owner"], train.trajectories["owner"]
    sequences, has_steps = train.sequences, train.sequences.lengths > 1
    held_out: HeldOut = "person" if scored.trajectories["person"].notna().any() else "trajectory"
    if parameters.fit_on == "everyone":
        held_out, train_ids = "nothing", train_ids.index.to_series()
        scored_ids = train_ids[:0].reindex(scored_ids.index)  # all missing
    elif train is scored and train_ids[has_steps].nunique() == 1:
        held_out = "trajectory"
        scored_ids = train_ids = train_ids.index.to_series()

    owners, ids = pd.factorize(train_ids)
    steps = sequences.steps_by_owner(owners)
    n_steps, n_unshared = (
        steps["count"].sum(),
        steps["count"][~steps.duplicated(["source", "target"], keep=False)].sum(),
    )
    two_suffice = n_steps >= TWO_FOLDS_MIN_STEPS and n_unshared < TWO_FOLDS_MAX_UNSHARED * n_steps

    in_both = np.intersect1d(owners[has_steps], ids.get_indexer(scored_ids.dropna()))
    n_folds = min(parameters.folds or (2 if two_suffice else DEFAULT_FOLDS), len(in_both))
    owner_folds = np.full(len(ids) + 1, NO_FOLD)  # the last entry is for the index -1, an id that `train` lacks
    owner_folds[np.random.default_rng(parameters.seed).permutation(in_both)] = np.arange(len(in_both)) % max(n_folds, 1)
    trajectory_folds = owner_folds[ids.get_indexer(scored_ids)]

    steps = sum_steps(steps.assign(fold=owner_folds[steps["owner"]]), "fold")
    if train.other_steps is not None:
        steps = sum_steps(pd.concat([steps, train.other_steps.assign(fold=NO_FOLD)]), "fold")
    columns = steps[["source", "target", "fold", "count", "people"]].to_numpy(np.int64).T
    step_counts = TransitionCounts(n_states, *columns, steps["weight"].to_numpy())  # type: ignore[call-arg]
    return ChainFolds(held_out, n_folds, np.where(trajectory_folds == NO_FOLD, n_folds, trajectory_folds), step_counts)


@dataclass(frozen=True)
class TripSample:
    """Parts of real trajectories, each up to the next arrival at its trajectory's destination."""

    sources: np.ndarray
    destinations: np.ndarray
    n_steps: np.ndarray

    @classmethod
    def draw(cls, sequences: StateSequences, seed: int) -> Self:
        starts, ends = sequences.segments(sequences.is_endpoint_or_arrival)
        rows = np.random.default_rng(seed).permutation(len(starts))[:TRIP_SAMPLE_SIZE]
        return cls(sequences.states[starts[rows]], sequences.states[ends[rows]], (ends - starts)[rows])

    def expected_steps(self, chain: Chain, progress: ProgressCallback = silent) -> float:
        """The mean length of the chain's paths between the same ends. The chain's rows must sum to less than 1."""
        # With Q in place of W, the second sum is that of each path's probability times its length.
        Q = chain.transitions
        solved = SolvedSums(Q, Q, solver=choose_solver(Q, TRIP_LENGTH_RTOL))
        sums = solved.at(np.append(self.sources, self.destinations), np.tile(self.destinations, 2), progress)
        weights, length_sums = first_passages(*np.split(sums, 2, axis=1)).values
        underflows = weights < MIN_WEIGHT
        return float(np.where(underflows, self.n_steps, length_sums / np.where(underflows, 1, weights)).mean())


def fit_continue_prob(counts: sparse.csr_array, trips: TripSample, progress: ProgressCallback = silent) -> float:
    """The probability of continuing after a step at which the chain's paths are, on average, as long as the trips."""
    evaluations = count()

    @cache
    def log_length_ratio(log_odds: float) -> float:
        done = next(evaluations)
        part = between(_progress_after(done), _progress_after(done + 1), progress)
        expected = trips.expected_steps(Chain.fit(counts, expit(log_odds)), part)
        # The offset gives the highest probability to a chain whose paths always have the real length.
        return float(np.log(expected / trips.n_steps.mean())) - 1e-9

    # Bracket the root outwards from a first guess, since a high probability can be slow to solve for.
    lowest, highest = logit([MIN_CONTINUE_PROB, MAX_CONTINUE_PROB])
    near = far = np.clip(logit(1 - 1 / trips.n_steps.mean()), lowest, highest)
    stride = 0.5 if log_length_ratio(near) < 0 else -0.5
    while (log_length_ratio(far) < 0) == (stride > 0):
        if far == (highest if stride > 0 else lowest):
            return round(float(expit(far)), 4)
        near, far, stride = far, np.clip(far + stride, lowest, highest), 1.5 * stride
    return round(float(expit(brentq(log_length_ratio, near, far, xtol=0.01))), 4)


def _progress_after(evaluations: int) -> float:
    """Each evaluation beyond the typical number gets half of what is left of the bar."""
    extra = max(evaluations - TYPICAL_EVALUATIONS, 0)
    return (min(evaluations, TYPICAL_EVALUATIONS) + 1 - 0.5**extra) / (TYPICAL_EVALUATIONS + 1)


@dataclass(frozen=True, eq=False)
class StoredChains:
    """The content of ``CHAIN_FILE``. The job and its pages both build a fold's chain from it."""

    zones: np.ndarray  # [n_states], their ids
    centres: np.ndarray  # [n_states, 2], longitude and latitude
    steps: TransitionCounts
    is_smoothed: bool
    continue_prob: float
    diagonal: np.ndarray  # [2, n_states]: the path sums from each state to itself, in the unsmoothed chain of all steps

    def chain(self, fold: int) -> Chain:
        """The chain that scores this fold."""
        if self.is_smoothed and (weights := self.steps.without(fold, "weights")).nnz:
            return Chain.fit_smoothed(weights, self.steps.without(fold, "people"), self.centres, self.continue_prob)
        return Chain.fit(self.steps.without(fold), self.continue_prob)

    def save(self, file: IO[bytes]) -> None:
        np.savez_compressed(
            file,
            format=CHAIN_FORMAT,
            zones=self.zones.astype(str),
            centres=self.centres,
            **{name: getattr(self.steps, name) for name in STEP_COLUMNS},
            is_smoothed=self.is_smoothed,
            going_on=self.continue_prob,
            returns=self.diagonal,
        )

    @classmethod
    def load(cls, file: IO[bytes]) -> Self:
        with np.load(file) as archive:
            arrays = dict(archive)
        if arrays["format"] > CHAIN_FORMAT:
            raise InputError("This chain was stored by a later version of mobilityweb.")
        if arrays["format"] == 1:  # one unsmoothed chain for everyone
            counts = arrays["counts"]
            arrays.update(folds=np.full(len(counts), NO_FOLD), people=counts, weights=counts, is_smoothed=False)
        steps = TransitionCounts(len(arrays["zones"]), *(arrays[name] for name in STEP_COLUMNS))
        is_smoothed, continue_prob = bool(arrays["is_smoothed"]), float(arrays["going_on"])
        return cls(arrays["zones"], arrays["centres"], steps, is_smoothed, continue_prob, arrays["returns"])
