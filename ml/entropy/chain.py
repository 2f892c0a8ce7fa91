"""A population's Markov chain over zones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import entr

from ml.entropy.gravity import Gravity

TRAFFIC_STEPS = 1000
USUAL_DISCOUNT = 0.75  # where the steps are too few to estimate it


def surprise(chances: np.ndarray) -> np.ndarray:
    """Each chance times its bits."""
    return entr(chances) / np.log(2)


def surprise_of(steps: sparse.sparray) -> sparse.csr_array:
    surprises = sparse.csr_array(steps, copy=True)
    surprises.data = surprise(surprises.data)
    return surprises


@dataclass(frozen=True, eq=False)
class Chain:
    """The chance of going from i to j is ``steps[i, j]``, plus that of ``gravity`` if the chain is smoothed.

    What a row lacks of 1 is the chance that the trip ends.
    """

    steps: sparse.csr_array
    gravity: Gravity | None = None

    @classmethod
    def of(cls, steps: ArrayLike) -> Self:
        return cls(sparse.csr_array(np.asarray(steps, float)))

    @classmethod
    def fitted(cls, counts: sparse.csr_array, going_on: float = 1.0) -> Self:
        steps = counts.astype(float)
        steps.data *= going_on / np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        return cls(steps)

    @classmethod
    def smoothed(
        cls, weights: sparse.csr_array, people: sparse.csr_array, centres: np.ndarray, going_on: float
    ) -> Self:
        """Absolute discounting by ``people``, which has the entries of ``weights``.

        A step that few people took says little about the next person, however often they took it. So each step gives
        up most of one person's share of it, and the gravity model spreads that over all steps, seen or not.
        """
        once, twice = (people.data == 1).sum(), (people.data == 2).sum()
        discount = once / (once + 2 * twice) if once and twice else USUAL_DISCOUNT
        steps = cls.fitted(weights, going_on).steps
        steps.data *= 1 - discount / people.data
        return cls(steps, Gravity.fitted(weights, centres, going_on - steps.sum(axis=1)))

    @property
    def states(self) -> int:
        return int(self.steps.shape[0])

    @cached_property
    def surprises(self) -> sparse.csr_array:
        """What each of ``steps`` adds to a step's chance times its bits. Beside ``gravity``, that may be negative."""
        if not self.gravity:
            return surprise_of(self.steps)
        surprises, smoothing = self.steps.copy(), self.gravity.at(*self.steps.tocoo().coords)
        surprises.data = surprise(surprises.data + smoothing) - surprise(smoothing)
        return surprises

    def probs(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if not len(sources):
            return np.empty(0)
        smoothing = self.gravity.at(sources, targets) * (sources != targets) if self.gravity else 0
        return self.steps[sources, targets] + smoothing

    @cached_property
    def expanded(self) -> "Chain":
        """A sparse chain with the same sums over the paths between zones, for the attacker who counts no steps.

        A step of the gravity model to another district passes two extra states: one of the district that it leaves,
        and one of that which it enters.
        """
        if not (gravity := self.gravity):
            return self
        into, out_of = gravity.by_district(gravity.origins), gravity.by_district(gravity.targets).T
        near = into @ sparse.diags_array(gravity.between.diagonal()) @ out_of
        near -= sparse.diags_array(near.diagonal())
        far = gravity.between - np.diag(gravity.between.diagonal())
        # The three share the chance of going on, so that no row sums to more than that share.
        going_on, leaving = (self.steps.sum(axis=1) + near.sum(axis=1) + into @ far.sum(axis=1)).max(), far.sum(axis=1)
        third = np.cbrt(going_on)
        legs = [into * (leaving / third**2), sparse.csr_array(far * (third / leaving[:, None])), out_of * third]

        def joined(direct: sparse.sparray, legs: list[sparse.sparray]) -> sparse.csr_array:
            return sparse.block_array([[direct, legs[0], None], [None, None, legs[1]], [legs[2], None, None]]).tocsr()

        surprises = joined(self.surprises + surprise_of(near), list(map(surprise_of, legs)))
        return Expanded(joined(self.steps + near, legs), own_surprises=surprises)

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Expanded(Chain):
    """A step between zones may have two ways here, so its surprise does not follow from either alone."""

    own_surprises: sparse.csr_array

    @cached_property
    def surprises(self) -> sparse.csr_array:
        return self.own_surprises
