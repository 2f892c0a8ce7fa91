"""The numbers that the re-ranker reads: how each record fits each person on a trajectory's shortlist."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ml.linking.best.features import PLACES, Habits, describe, relative_ages
from ml.linking.counts import CountLinker
from ml.linking.ranking import highest
from ml.traces.trajectories import Trajectories, positions_within

SHORTLIST = 24
NEAR_METRES = 20  # closer than this is as good as the same spot


class Evidence(NamedTuple):
    """T trajectories of R records in all, with C candidates each. No number says who a candidate is."""

    lengths: np.ndarray  # [T]
    pairs: np.ndarray  # [R, C, features]
    records: np.ndarray  # [R, features]
    candidates: np.ndarray  # [T, C, features]

    def take(self, rows: np.ndarray) -> Self:
        lengths = self.lengths[rows]
        records = np.repeat(np.cumsum(self.lengths)[rows] - lengths, lengths) + positions_within(lengths)
        return type(self)(lengths, self.pairs[records], self.records[records], self.candidates[rows])


class Case(NamedTuple):
    evidence: Evidence
    shortlists: np.ndarray  # [T, C], as positions among the people
    by_counts: np.ndarray  # [T, people]: the count linker's scores, from 0 down, softened by length


@dataclass(frozen=True)
class Witness:
    """Everything that was counted in some labelled trajectories."""

    counts: CountLinker
    habits: Habits

    @classmethod
    def fit(cls, labelled: Trajectories, people: pd.Index) -> Self:
        """Each person's trajectories must come in order of time."""
        labels = labelled.labels(people)
        records = describe(labelled).assign(
            person=labels[labelled.trajectory_index], age=relative_ages(labels)[labelled.trajectory_index]
        )
        return cls(CountLinker.fit(labelled, people), Habits(records, len(people)))

    def case(self, trajectories: Trajectories) -> Case:
        has_history = self.habits.totals[:, 0] > 0
        scores = self.counts.log_scores(trajectories) / np.sqrt(trajectories.lengths)[:, None]
        scores[:, ~has_history] = -np.inf
        scores -= scores.max(axis=1, keepdims=True)
        shortlists = highest(scores, min(SHORTLIST, has_history.sum()))
        pairs, records = self._of_records(trajectories, shortlists[trajectories.trajectory_index])
        candidates = self._of_candidates(shortlists, np.take_along_axis(scores, shortlists, axis=1))
        return Case(Evidence(trajectories.lengths, pairs, records, candidates), shortlists, scores)

    def _of_records(self, trajectories: Trajectories, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        habits, described = self.habits, describe(trajectories)
        totals = habits.totals[people].astype(np.float32)
        pairs = [np.log(habits.metres(trajectories.points, people) + NEAR_METRES), np.log1p(totals[..., :1])]
        records = [np.log(trajectories.lengths[trajectories.trajectory_index])]
        for name, tally in habits.tallies.items():
            rows = tally.find(described[name])
            theirs = tally.at(rows, people)
            # Against everyone's share, which also stands in for two records of a person's own.
            usual = ((tally.records[rows] + 0.5) / len(habits.records)).astype(np.float32)[:, None, None]
            lift = np.log((theirs / usual + 2) / (totals + 2))
            pairs += [np.log1p(theirs[..., :1]), lift if name in PLACES else lift[..., :2]]
            records.append(np.log1p(tally.records[rows]))
            if name in PLACES:
                again = described.groupby([trajectories.trajectory_index, name])[name].transform("size")
                records += [np.log1p(tally.people[rows]), np.log(again.to_numpy())]
        return np.concatenate(pairs, axis=-1, dtype=np.float16), np.stack(records, axis=-1).astype(np.float16)

    def _of_candidates(self, shortlists: np.ndarray, scores: np.ndarray) -> np.ndarray:
        trajectories = np.log(self.counts.people["trajectories"].to_numpy() + 1)
        of_people = np.column_stack([trajectories, np.log1p(self.habits.totals[:, 0]), np.log(self.habits.novelty)])
        return np.dstack([np.log1p(-scores), np.exp(scores), of_people[shortlists]]).astype(np.float16)
