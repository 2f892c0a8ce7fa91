"""Cross-validation by person, so that nobody is scored by a chain that learnt from them."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ml.entropy.config import FOLDS, EntropyParameters
from ml.entropy.routes import Journeys

NO_FOLD = -1  # of steps that every chain learns from
# Two folds are much faster. They cost the attacker little where steps are many and nearly all of them shared.
MANY_STEPS, MOST_UNSHARED = 1_000_000, 0.02

HeldOut = Literal["person", "trajectory", "nothing"]


@dataclass(frozen=True, eq=False)
class StepCounts:
    """An entry for each step that a fold took."""

    states: int
    sources: np.ndarray
    targets: np.ndarray
    folds: np.ndarray
    counts: np.ndarray
    people: np.ndarray  # who took it; trajectories, where the chain is not meant for other people
    weights: np.ndarray  # the counts, scaled so that a person's steps out of a zone weigh as much as they have kinds

    def total(self) -> sparse.csr_array:
        return self._summed(self.counts, np.ones(len(self.folds), bool))

    def without(self, fold: int, column: Literal["counts", "people", "weights"] = "counts") -> sparse.csr_array:
        return self._summed(getattr(self, column), self.folds != fold)

    def _summed(self, values: np.ndarray, is_kept: np.ndarray) -> sparse.csr_array:
        places = self.sources[is_kept], self.targets[is_kept]
        return sparse.coo_array((values[is_kept], places), (self.states, self.states)).tocsr()


@dataclass(frozen=True, eq=False)
class Folds:
    held_out: HeldOut
    count: int
    of_trajectory: np.ndarray  # `count` for those that no chain learnt from anyway
    steps: StepCounts

    @classmethod
    def assign(cls, scored: Journeys, training: Journeys, states: int, parameters: EntropyParameters) -> Self:
        """``training`` is what the chains learn from: the population, or else ``scored`` itself."""
        scored_ids, training_ids = (each.trajectories["owner"] for each in (scored, training))
        is_moving = training.routes.lengths > 1
        held_out: HeldOut = "person" if scored.trajectories["person"].notna().any() else "trajectory"
        if parameters.fit_on == "everyone":
            held_out, training_ids = "nothing", training_ids.index.to_series()
            scored_ids = training_ids[:0].reindex(scored_ids.index)
        elif training is scored and training_ids[is_moving].nunique() == 1:
            held_out = "trajectory"
            scored_ids = training_ids = training_ids.index.to_series()

        owners, ids = pd.factorize(training_ids)
        starts, ends = training.routes.steps()
        pairs = training.routes.states[starts].astype(np.int64) * states + training.routes.states[ends]
        taken = pd.DataFrame({"pair": pairs, "owner": owners[training.routes.owner[starts]]})
        taken = taken.value_counts(sort=False).reset_index()
        unshared = taken["count"][~taken["pair"].duplicated(keep=False)].sum()
        is_plenty = len(pairs) >= MANY_STEPS and unshared < MOST_UNSHARED * len(pairs)

        in_both = np.intersect1d(owners[is_moving], ids.get_indexer(scored_ids.dropna()))
        count = min(parameters.folds or (2 if is_plenty else FOLDS), len(in_both))
        of_owner = np.full(len(ids) + 1, NO_FOLD)  # the last is for those who are not among the ids
        of_owner[np.random.default_rng(parameters.seed).permutation(in_both)] = np.arange(len(in_both)) % max(count, 1)
        of_trajectory = of_owner[ids.get_indexer(scored_ids)]

        leaving = taken.groupby([taken["pair"] // states, "owner"])["count"]
        taken = taken.assign(fold=of_owner[taken["owner"]], weight=taken["count"] / leaving.transform("mean"))
        groups = taken.groupby(["pair", "fold"])
        pair, fold, counts, people = groups["count"].agg(["sum", "size"]).reset_index().to_numpy(np.int64).T
        steps = StepCounts(
            states, pair // states, pair % states, fold, counts, people, groups["weight"].sum().to_numpy()
        )
        return cls(held_out, count, np.where(of_trajectory == NO_FOLD, count, of_trajectory), steps)
