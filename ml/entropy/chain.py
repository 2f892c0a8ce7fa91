"""A population's Markov chain over zones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

TRAFFIC_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Chain:
    """``steps[i, j]`` is the chance of going from i to j. What a row lacks of 1 is the chance that the trip ends."""

    steps: sparse.csr_array

    @classmethod
    def of(cls, steps: ArrayLike) -> Self:
        return cls(sparse.csr_array(np.asarray(steps, float)))

    @classmethod
    def fitted(cls, counts: sparse.csr_array, going_on: float = 1.0) -> Self:
        steps = counts.astype(float)
        steps.data *= going_on / np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        return cls(steps)

    @property
    def states(self) -> int:
        return int(self.steps.shape[0])

    @cached_property
    def surprises(self) -> sparse.csr_array:
        """Each step's chance times its bits."""
        surprises = self.steps.copy()
        surprises.data *= -np.log2(surprises.data)
        return surprises

    @cached_property
    def hubs(self) -> np.ndarray:
        """Where trips never end, paths circle for ever or nearly so. A hub is the busiest state of such a class.

        Two rows give each state's hubs, or -1. The first is that of its own class, if no step leaves it. The second is
        that of the largest class with a way out on its island: a city, say, with a few dead ends.
        """
        labels = csgraph.connected_components(self.steps, connection="strong")[1]
        is_endless = ~np.isin(labels, labels[self.steps.sum(axis=1) < 1 - 1e-12])
        if not is_endless.any():
            return np.full((2, self.states), -1)
        islands = csgraph.connected_components(self.steps, connection="weak")[1]
        sources, targets = self.steps.nonzero()
        has_exit = np.isin(labels, labels[sources[labels[sources] != labels[targets]]])
        sizes = np.bincount(labels)[labels]
        ranked = np.lexsort([-self._traffic(), -sizes])

        def first_of_each(groups: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
            eligible, hubs = ranked[is_eligible[ranked]], np.full(self.states, -1)
            found, first = np.unique(groups[eligible], return_index=True)
            hubs[found] = eligible[first]
            return hubs[groups]

        own = first_of_each(labels, is_endless & ~has_exit)
        return np.stack([own, first_of_each(islands, is_endless & has_exit & (sizes > 1))])

    def _traffic(self) -> np.ndarray:
        """Visits by trips that start everywhere. Rounded, so that every machine breaks a tie alike."""
        arrivals, visits, onward = np.ones(self.states), np.zeros(self.states), self.steps.T
        for _ in range(TRAFFIC_STEPS):
            visits += (arrivals := onward @ arrivals)
        return visits.round(3)

    def reaching(self, destination: int) -> np.ndarray:
        """Whether each state has a path to the destination, or is it."""
        found = csgraph.breadth_first_order(self.steps.T, destination, return_predecessors=False)
        return np.bincount(found, minlength=self.states) > 0
