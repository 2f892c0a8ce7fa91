"""The paper's two classical baselines. Each is one model for everyone, and knows nothing of the time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ml.traces.trajectories import positions_within


class Table:
    """Weights of choices, in rows to draw from."""

    def __init__(self, weights: np.ndarray | sparse.csr_array) -> None:
        self.weights = sparse.csr_array(weights)
        self.totals = np.append(0, self.weights.data.cumsum())

    def draw(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        first, end = self.weights.indptr[rows], self.weights.indptr[rows + 1]
        drawn = np.searchsorted(self.totals, random.uniform(self.totals[first], self.totals[end]), side="right") - 1
        return self.weights.indices[drawn.clip(first, end - 1)]


def walk(moves: Table, lengths: np.ndarray, random: np.random.Generator, restart: np.ndarray) -> np.ndarray:
    """States, one sequence after another. The last row of ``moves`` starts one, and ``restart`` picks each next row."""
    states, starts = np.empty(lengths.sum(), np.int64), lengths.cumsum() - lengths
    rows = np.full(len(lengths), moves.weights.shape[0] - 1)
    for position in range(lengths.max()):
        going = lengths > position
        lengths, starts = lengths[going], starts[going]
        states[starts + position] = drawn = moves.draw(rows[going], random)
        rows = restart[drawn]
    return states


@dataclass(frozen=True)
class Markov:
    """First order, unsmoothed. From a place that nobody left, it goes on as a trajectory starts."""

    origins: np.ndarray  # the number of places stands for a start
    destinations: np.ndarray
    counts: np.ndarray

    @classmethod
    def fit(cls, places: np.ndarray, lengths: np.ndarray) -> Self:
        origins = np.where(positions_within(lengths) == 0, places.max() + 1, np.roll(places, 1))
        moves = sparse.csr_array((np.ones(len(places)), (origins, places))).tocoo()
        return cls(moves.row, moves.col, moves.data)

    def places(self, people: np.ndarray, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        moves = Table(sparse.csr_array((self.counts, (self.origins, self.destinations))))
        has_way_on = np.diff(moves.weights.indptr) > 0
        return walk(moves, lengths, random, np.where(has_way_on, np.arange(len(has_way_on)), len(has_way_on) - 1))


@dataclass(frozen=True)
class HiddenMarkov:
    moves: np.ndarray  # [states + 1, states]; the last row starts a trajectory
    emissions: np.ndarray  # [states, places]

    def places(self, people: np.ndarray, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        states = walk(Table(self.moves), lengths, random, np.arange(len(self.emissions)))
        return Table(self.emissions).draw(states, random)
