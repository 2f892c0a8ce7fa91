"""Guesses that need no network. A rank is that of the true zone among a baseline's guesses, from 1."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from ml.forecasting.guessing import MISSED
from ml.forecasting.sequences import MISSING, Sequences

GUESSES = 10
ORIGINS_AT_ONCE = 512


def ranks_among(guesses: np.ndarray, truth: np.ndarray) -> np.ndarray:
    hits = guesses == truth[:, None]
    return np.where(hits.any(1), hits.argmax(1) + 1, MISSED)


def favourite_ranks(sequences: Sequences) -> np.ndarray:
    """For every index. Of two zones visited equally often, the more recent comes first."""
    ranks = np.full(len(sequences.codes), MISSED)
    for offset, length in zip(sequences.offsets.tolist(), sequences.lengths.tolist(), strict=True):
        visits: Counter[int] = Counter()
        favourites: list[int] = []
        guesses: list[int] = []
        for index, code in enumerate(sequences.codes[offset : offset + length].tolist(), offset):
            if code < 0:
                continue
            if code in guesses:
                ranks[index] = guesses.index(code) + 1
            visits[code] += 1
            guesses = [code, *(other for other in favourites if other != code)]
            favourites = sorted(guesses, key=visits.__getitem__, reverse=True)[:GUESSES]
    return ranks


def past_frequency_ranks(sequences: Sequences, wanted: np.ndarray) -> np.ndarray:
    """The frequency model on the person's earlier slots alone. Of two zones that tie, the more recent comes first."""
    ranks, halves = np.full(len(sequences.codes), MISSED), sequences.clock.is_daytime(sequences.slots).astype(int)
    for offset, length in zip(sequences.offsets.tolist(), sequences.lengths.tolist(), strict=True):
        indices = offset + np.flatnonzero(sequences.codes[offset : offset + length] >= 0)
        zones, codes = np.unique(sequences.codes[indices], return_inverse=True)
        # A visit in the same half of the day outweighs all those in the other, which only break ties.
        scores, latest = np.zeros((2, len(zones)), np.int64), np.zeros(len(zones))
        for index, code, half in zip(indices.tolist(), codes.tolist(), halves[indices].tolist(), strict=True):
            if wanted[index] and scores[half, code]:
                order = scores[half] + latest
                ranks[index] = np.count_nonzero(order >= order[code])
            scores[half, code] += length
            scores[1 - half, code] += 1
            latest[code] = (index - offset) / length
    return ranks[wanted]


def _frequencies(sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """[rows, night or day, GUESSES + 1] zones and their visits, most first. The other half of the day breaks ties."""
    known = sequences.known
    is_day = sequences.clock.is_daytime(sequences.slots[known])
    visits = pd.DataFrame({"row": sequences.rows[known], "code": sequences.codes[known], 0: ~is_day, 1: is_day})
    counts = visits.groupby(["row", "code"], as_index=False).sum()
    zones, scores = np.full((len(sequences), 2, GUESSES + 1), MISSING), np.zeros((len(sequences), 2, GUESSES + 1))
    for half in (0, 1):
        counts["score"] = counts[half] + counts[1 - half] / (counts[1 - half] + 1)
        best = counts.sort_values("score", ascending=False, kind="stable").groupby("row").head(GUESSES + 1)
        places = best["row"], half, best.groupby("row").cumcount()
        zones[places], scores[places] = best["code"], best["score"]
    return zones, scores


def frequent_zones(sequences: Sequences) -> np.ndarray:
    return _frequencies(sequences)[0]


def blind_frequency_ranks(sequences: Sequences, wanted: np.ndarray) -> np.ndarray:
    """As the frequency model would rank each slot's zone if that one slot were not counted. Ties go to the truth."""
    places = sequences.rows[wanted], sequences.clock.is_daytime(sequences.slots[wanted]).astype(int)
    zones, scores = (table[places] for table in _frequencies(sequences))
    is_true = zones == sequences.codes[wanted, None]
    own = (scores * is_true).sum(1, keepdims=True) - 1
    return np.where(own[:, 0] > 0, 1 + ((scores > own) & ~is_true).sum(1), MISSED)


def frequent_guesses(sequences: Sequences, wanted: np.ndarray) -> np.ndarray:
    is_day = sequences.clock.is_daytime(sequences.slots[wanted])
    return frequent_zones(sequences)[sequences.rows[wanted], is_day.astype(int)]


def nearest_known(sequences: Sequences, wanted: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(wanted)
    before, after = sequences.last_before(sequences.known)[wanted], sequences.first_after(sequences.known)[wanted]
    is_before = (after < 0) | ((before >= 0) & (indices - before <= after - indices))
    return sequences.codes_at(np.where(is_before, before, after))


@dataclass(frozen=True)
class Markov:
    """From one known zone to the next, backed off to the zones' popularity as Witten and Bell do."""

    counts: sparse.csr_array  # [vocabulary, vocabulary]

    @classmethod
    def fit(cls, sequences: Sequences, zones: int) -> Self:
        pairs = sequences.previous[sequences.predictable], sequences.codes[sequences.predictable]
        return cls(sparse.csr_array((np.ones(len(pairs[0])), pairs), (zones, zones)))

    @cached_property
    def _popularity(self) -> np.ndarray:
        arrivals = self.counts.sum(0) + 1
        return arrivals / arrivals.sum()

    @cached_property
    def _successors(self) -> np.ndarray:
        return np.maximum(np.diff(self.counts.indptr), 1)

    @cached_property
    def _likeliest(self) -> np.ndarray:
        size = len(self._popularity)
        most = min(GUESSES, size)
        table = np.full((size, GUESSES), MISSING)
        for start in range(0, size, ORIGINS_AT_ONCE):
            origins = slice(start, start + ORIGINS_AT_ONCE)
            scores = -(self.counts[origins].toarray() + self._successors[origins, None] * self._popularity)
            best = np.argpartition(scores, most - 1, axis=1)[:, :most]
            table[origins, :most] = np.take_along_axis(best, np.take_along_axis(scores, best, 1).argsort(1), 1)
        return table

    def guesses(self, origins: np.ndarray) -> np.ndarray:
        """[origins, GUESSES]. From a zone that it has never seen, it stays put."""
        size = len(self._popularity)
        popular = np.tile(np.resize(np.argsort(-self._popularity, kind="stable"), GUESSES - 1), (len(origins), 1))
        return np.where((origins < size)[:, None], self._likeliest[origins % size], np.column_stack([origins, popular]))

    def losses(self, origins: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """In nats; NaN where the true zone is outside the vocabulary."""
        size = len(self._popularity)
        start, end = origins % size, truth % size
        weight = self._successors[start]
        chances = (self.counts[start, end] + weight * self._popularity[end]) / (self.counts.sum(1)[start] + weight)
        return np.where(truth < size, -np.log(np.where(origins < size, chances, self._popularity[end])), np.nan)
