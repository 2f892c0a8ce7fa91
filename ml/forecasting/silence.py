"""When people stop reporting, and when they start again. The networks only say where someone is who reports.

A sample without gaps is unlike anything that a network has read: a cab that would fall silent at its depot stays there.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from ml.forecasting.sequences import Sequences

MOST_SLOTS = 1_000_000
SPELLS = [2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 96]  # bins of slots
HOURS = 24


@dataclass(frozen=True)
class Spells:
    """For each person: their last known zone, whether they are silent, and for how many slots they have been or not."""

    zones: np.ndarray
    is_silent: np.ndarray
    lengths: np.ndarray

    @classmethod
    def at_each_slot(cls, sequences: Sequences) -> Self:
        known, indices = sequences.known, np.arange(len(sequences.codes))
        starts = (sequences.positions == 0) | (known != np.roll(known, 1))
        lengths = indices + 1 - np.maximum.accumulate(np.where(starts, indices, 0))
        return cls(np.where(known, sequences.codes, sequences.previous), ~known, lengths)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(self.zones[which], self.is_silent[which], self.lengths[which])

    def after(self, codes: np.ndarray) -> Self:
        is_silent = codes < 0
        lengths = np.where(is_silent == self.is_silent, self.lengths + 1, 1)
        return type(self)(np.where(is_silent, self.zones, codes), is_silent, lengths)


@dataclass(frozen=True)
class Silence:
    """A logistic model of an empty next slot, from its hour, the spell so far and the last zone."""

    weights: np.ndarray  # a row for those who report, and one for the silent

    @classmethod
    def fit(cls, train: Sequences, zones: int) -> Self:
        from sklearn.linear_model import LogisticRegression  # a second to import, which using a model is spared

        train, width = train.at_most(MOST_SLOTS, 0), 2 + HOURS + len(SPELLS) + zones + 1
        now = np.flatnonzero(train.positions[1:] > 0)
        hours = (train.slots[now] + 1) % train.clock.day * HOURS // train.clock.day
        columns = _columns(Spells.at_each_slot(train).take(now), hours, width)
        # Two rows with no feature let it fit people who never fall silent.
        starts = np.append([0, 0], np.arange(len(now) + 1) * columns.shape[1])
        features = sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (len(now) + 2, 2 * width))
        model = LogisticRegression(fit_intercept=False, solver="newton-cg")
        return cls(model.fit(features, np.append([True, False], ~train.known[now + 1])).coef_.reshape(2, width))

    def chances(self, spells: Spells, hour: int) -> np.ndarray:
        columns = _columns(spells, np.full(len(spells.zones), hour), self.weights.shape[1])
        return np.asarray(expit(self.weights.ravel()[columns].sum(axis=1)))


def _columns(spells: Spells, hours: np.ndarray, width: int) -> np.ndarray:
    """A constant, the hour, the spell and the zone. The last column of a row is for all zones outside the model."""
    zones = 2 + HOURS + len(SPELLS) + spells.zones
    zones = np.where((spells.zones < 0) | (zones >= width), width - 1, zones)
    within = np.stack([0 * hours, 1 + hours, 1 + HOURS + np.digitize(spells.lengths, SPELLS), zones], axis=1)
    return within + width * spells.is_silent[:, None]
