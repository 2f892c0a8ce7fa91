"""Models when a slot is missing. The networks only say where a person is, given that they report.

A sampled sequence without gaps is unlike any in training: a cab that would stop reporting at its depot stays there.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from ml.traces.slots import SlotSequences

MAX_TRAINING_SLOTS = 1_000_000
RUN_LENGTH_BINS = [2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 96]  # in slots
# The one-hot features are a constant, the hour, the run's length, and the zone, with a last column for OOV zones.
RUN_LENGTH_OFFSET = 1 + 24
ZONE_OFFSET = RUN_LENGTH_OFFSET + len(RUN_LENGTH_BINS) + 1


@dataclass(frozen=True)
class RunState:
    """For each sequence: its last known zone, and its current run of missing or of known slots."""

    last_zones: np.ndarray
    is_missing: np.ndarray
    run_lengths: np.ndarray

    @classmethod
    def at_each_slot(cls, sequences: SlotSequences) -> Self:
        known, indices = sequences.known, np.arange(len(sequences.codes))
        is_start = (sequences.positions == 0) | (known != np.roll(known, 1))
        run_lengths = indices + 1 - np.maximum.accumulate(np.where(is_start, indices, 0))
        return cls(np.where(known, sequences.codes, sequences.previous_codes), ~known, run_lengths)

    def take(self, indices: np.ndarray) -> Self:
        return type(self)(self.last_zones[indices], self.is_missing[indices], self.run_lengths[indices])

    def advance(self, codes: np.ndarray) -> Self:
        """The state after one more slot."""
        is_missing = codes < 0
        run_lengths = np.where(is_missing == self.is_missing, self.run_lengths + 1, 1)
        return type(self)(np.where(is_missing, self.last_zones, codes), is_missing, run_lengths)


@dataclass(frozen=True)
class MissingnessModel:
    """A logistic regression for whether the next slot is missing."""

    weights: np.ndarray  # [2, features]: after a known slot, and after a missing one

    @classmethod
    def fit(cls, train: SlotSequences, vocab_size: int) -> Self:
        from sklearn.linear_model import LogisticRegression  # takes a second to import, and only fitting needs it

        train, num_features = train.subsample(MAX_TRAINING_SLOTS, 0), ZONE_OFFSET + vocab_size + 1
        indices = np.flatnonzero(train.positions[1:] > 0)  # those with a next slot
        hours = train.clock.hour_of(train.slots[indices] + 1)
        columns = _feature_columns(RunState.at_each_slot(train).take(indices), hours, num_features)
        # Two rows with no features, one of each class, let it fit data in which no slot is missing.
        indptr = np.append([0, 0], np.arange(len(indices) + 1) * columns.shape[1])
        shape = len(indices) + 2, 2 * num_features
        features = sparse.csr_array((np.ones(columns.size), columns.ravel(), indptr), shape)
        labels = np.append([True, False], ~train.known[indices + 1])
        regression = LogisticRegression(fit_intercept=False, solver="newton-cg").fit(features, labels)
        return cls(regression.coef_.reshape(2, num_features))

    def predict_proba(self, state: RunState, hour: int) -> np.ndarray:
        """The probability that the next slot, which starts in this hour, is missing."""
        columns = _feature_columns(state, np.full(len(state.last_zones), hour), self.weights.shape[1])
        return np.asarray(expit(self.weights.ravel()[columns].sum(axis=1)))


def _feature_columns(state: RunState, hours: np.ndarray, num_features: int) -> np.ndarray:
    """[sequences, 4]: the features that are 1, as positions in the flattened weights."""
    zones = ZONE_OFFSET + state.last_zones
    zones = np.where((state.last_zones < 0) | (zones >= num_features), num_features - 1, zones)
    run_lengths = RUN_LENGTH_OFFSET + np.digitize(state.run_lengths, RUN_LENGTH_BINS)
    return np.stack([0 * hours, 1 + hours, run_lengths, zones], axis=1) + num_features * state.is_missing[:, None]
