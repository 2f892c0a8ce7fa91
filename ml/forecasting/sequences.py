"""The paper's sequences: a zone for each slot, from a person's first slot to their last."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ml.traces.clock import Clock

# Any other code is a position in ``zones``. A model reads both of these as unknown.
MISSING = -1
ELSEWHERE = -2  # seen, but outside every zone


@dataclass(frozen=True, eq=False)
class Sequences:
    """All sequences end to end, in ``codes``. A sequence is a *row*, and an *index* is a position in ``codes``."""

    people: pd.Index  # of each row; one person may have several
    firsts: np.ndarray  # the slot at which each row starts
    lengths: np.ndarray
    codes: np.ndarray
    zones: pd.Index
    clock: Clock

    def __len__(self) -> int:
        return len(self.people)

    @cached_property
    def offsets(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def positions(self) -> np.ndarray:
        return np.arange(len(self.codes)) - self.offsets[self.rows]

    @property
    def slots(self) -> np.ndarray:
        return self.firsts[self.rows] + self.positions

    @property
    def lasts(self) -> np.ndarray:
        """The slot at which each row ends."""
        return self.firsts + self.lengths - 1

    @property
    def known(self) -> np.ndarray:
        return self.codes >= 0

    @cached_property
    def owners(self) -> np.ndarray:
        """A number for the person of each index."""
        return pd.factorize(self.people)[0][self.rows]

    def last_before(self, marked: np.ndarray) -> np.ndarray:
        """The nearest earlier index of the same row that is marked, or -1."""
        latest = np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))
        earlier = np.append(-1, latest)[:-1]
        return np.where(earlier >= self.offsets[self.rows], earlier, -1)

    def first_after(self, marked: np.ndarray) -> np.ndarray:
        """The nearest later index of the same row that is marked, or -1."""
        earliest = np.minimum.accumulate(np.where(marked, np.arange(len(marked)), len(marked))[::-1])[::-1]
        later = np.append(earliest, len(marked))[1:]
        return np.where(later < (self.offsets + self.lengths)[self.rows], later, -1)

    def codes_at(self, indices: np.ndarray) -> np.ndarray:
        return np.where(indices >= 0, self.codes[indices], MISSING)

    @cached_property
    def previous(self) -> np.ndarray:
        """The last known zone before each index."""
        return self.codes_at(self.last_before(self.known))

    @property
    def predictable(self) -> np.ndarray:
        """Where a next-location prediction is scored: every known slot but a row's first."""
        return self.known & (self.previous >= 0)

    def windows(self, rows: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
        """[rows, length] codes from these positions on. Whatever lies outside a row is missing."""
        positions = starts[:, None] + np.arange(length)
        inside = (positions >= 0) & (positions < self.lengths[rows, None])
        return self.codes_at(np.where(inside, self.offsets[rows, None] + positions, -1))

    def cut(self, rows: np.ndarray, starts: np.ndarray, length: int) -> Self:
        """Those windows as rows of their own."""
        return replace(
            self,
            people=self.people[rows],
            firsts=self.firsts[rows] + starts,
            lengths=np.full(len(rows), length),
            codes=self.windows(rows, starts, length).ravel(),
        )

    def take(self, rows: np.ndarray) -> Self:
        """The rows that are marked."""
        codes = self.codes[np.repeat(rows, self.lengths)]
        return replace(
            self, people=self.people[rows], firsts=self.firsts[rows], lengths=self.lengths[rows], codes=codes
        )

    def at_most(self, slots: float, seed: int) -> Self:
        """Whole rows at random, and one at least, that hold about this many slots together."""
        order = np.random.default_rng(seed).permutation(len(self))
        chosen = order[: max(1, int(np.searchsorted(self.lengths[order].cumsum(), slots, side="right")))]
        return self.take(np.isin(np.arange(len(self)), chosen))

    def without(self, hidden: np.ndarray) -> Self:
        return replace(self, codes=np.where(hidden, MISSING, self.codes))

    def coded_by(self, vocabulary: pd.Index) -> Self:
        """With the vocabulary's own codes. Other zones come after it, so they can be stayed in and returned to."""
        zones = vocabulary.append(self.zones.difference(vocabulary))
        recoded = np.append(zones.get_indexer(self.zones), [ELSEWHERE, MISSING]).astype(np.int32)
        return replace(self, codes=recoded[self.codes], zones=zones)

    def zone_counts(self) -> pd.DataFrame:
        """For each ``zone``: the slots spent there (``visits``), and by how many ``people``."""
        codes, size = self.codes[self.known], len(self.zones)
        pairs = np.unique(self.owners[self.known] * size + codes)
        counts = {"visits": np.bincount(codes, minlength=size), "people": np.bincount(pairs % size, minlength=size)}
        return pd.DataFrame({"zone": self.zones, **counts})
