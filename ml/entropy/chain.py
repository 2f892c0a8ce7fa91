"""The slides' P: a population's Markov chain, whose states are zones, and the gravity model that smooths it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from ml.entropy.path_sums import entropy_terms, sparse_entropy_terms
from ml.traces.geometry import cartesian

DEFAULT_DISCOUNT = 0.75  # where there are too few steps to estimate it
HUB_SEARCH_STEPS = 1000
KD_TREE_DEPTH = 7  # so at most 128 districts
PSEUDO_COUNT = 0.5  # steps into each zone, so that one which nobody entered can still be reached
GRAVITY_ITERATIONS = 20


@dataclass(frozen=True, eq=False)
class Chain:
    """The probability of a step from i to j is ``transitions[i, j]``, plus that of ``gravity`` in a smoothed chain.

    A row may sum to less than 1. The rest is the probability that the trip ends there.
    """

    transitions: sparse.csr_array  # [n_states, n_states]
    gravity: "GravityModel | None" = None

    @classmethod
    def of(cls, steps: ArrayLike) -> Self:
        """From a dense matrix of transition probabilities."""
        return cls(sparse.csr_array(np.asarray(steps, float)))

    @classmethod
    def fit(cls, counts: sparse.csr_array, continue_prob: float = 1.0) -> Self:
        """Maximum likelihood, with each row scaled to sum to ``continue_prob`` (the setting ``going_on``)."""
        transitions = counts.astype(float)
        transitions.data *= continue_prob / np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        return cls(transitions)

    @classmethod
    def fit_smoothed(
        cls, weights: sparse.csr_array, people: sparse.csr_array, centres: np.ndarray, continue_prob: float
    ) -> Self:
        """Absolute discounting by the number of ``people`` who took each step, which has the entries of ``weights``.

        A step that few people took says little about the next person, however often they took it. So each step gives
        up most of one person's share of it, and the gravity model spreads that over all steps, seen or not.
        """
        n1, n2 = (people.data == 1).sum(), (people.data == 2).sum()
        discount = n1 / (n1 + 2 * n2) if n1 and n2 else DEFAULT_DISCOUNT
        transitions = cls.fit(weights, continue_prob).transitions
        transitions.data *= 1 - discount / people.data
        return cls(transitions, GravityModel.fit(weights, centres, continue_prob - transitions.sum(axis=1)))

    @property
    def n_states(self) -> int:
        return int(self.transitions.shape[0])

    def probs(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The probability of each of these steps."""
        if not len(sources):
            return np.empty(0)
        smoothing = self.gravity.probs(sources, targets) * (sources != targets) if self.gravity else 0
        return self.transitions[sources, targets] + smoothing

    @cached_property
    def entropy_terms(self) -> sparse.csr_array:
        """W = -P log2 P, entry by entry, so that row i sums to the slides' local entropy H(P_i.).

        In a smoothed chain it is what ``transitions`` add to the terms of ``gravity`` alone, and may be negative.
        """
        if not self.gravity:
            return sparse_entropy_terms(self.transitions)
        terms, smoothing = self.transitions.copy(), self.gravity.probs(*self.transitions.tocoo().coords)
        terms.data = entropy_terms(terms.data + smoothing) - entropy_terms(smoothing)
        return terms

    def can_reach(self, destination: int) -> np.ndarray:
        """Whether each state is the destination or has a path to it."""
        states = csgraph.breadth_first_order(self.transitions.T, destination, return_predecessors=False)
        return np.bincount(states, minlength=self.n_states) > 0

    @cached_property
    def expanded(self) -> "Chain":
        """A sparse chain without a gravity model that has the same path sums between zones, as ``Order`` needs.

        A gravity step to another district passes two extra states: one for the district that it leaves, and one for
        the district that it enters.
        """
        if not (gravity := self.gravity):
            return self
        to_districts, district_probs, to_zones = gravity.factors()
        within = to_districts @ sparse.diags_array(district_probs.diagonal()) @ to_zones
        within -= sparse.diags_array(within.diagonal())
        across = district_probs - np.diag(district_probs.diagonal())
        exit_probs = across.sum(axis=1)
        # Each of the three parts of such a step takes the cube root, so that no row sums to more than that.
        root = np.cbrt((self.transitions.sum(axis=1) + within.sum(axis=1) + to_districts @ exit_probs).max())
        parts = [
            to_districts * (exit_probs / root**2),
            sparse.csr_array(across * (root / exit_probs[:, None])),
            to_zones * root,
        ]

        def assemble(direct: sparse.sparray, parts: list[sparse.sparray]) -> sparse.csr_array:
            blocks = [[direct, parts[0], None], [None, None, parts[1]], [parts[2], None, None]]
            return sparse.block_array(blocks).tocsr()

        terms = assemble(self.entropy_terms + sparse_entropy_terms(within), list(map(sparse_entropy_terms, parts)))
        return ExpandedChain(assemble(self.transitions + within, parts), terms=terms)

    @cached_property
    def hubs(self) -> np.ndarray:
        """[2, n_states]: the states that ``order.make_transient`` damps, or -1. README.md says why.

        A hub is the most visited state of a communicating class in which no trip ends. Row 0 has the hub of each
        state's own class, if that is closed. Row 1 has the hub of the largest class that is not closed, in the state's
        connected component: a city with a few dead ends, say.
        """
        classes = csgraph.connected_components(self.transitions, connection="strong")[1]
        never_ends = ~np.isin(classes, classes[self.transitions.sum(axis=1) < 1 - 1e-12])
        if not never_ends.any():
            return np.full((2, self.n_states), -1)
        components = csgraph.connected_components(self.transitions, connection="weak")[1]
        sources, targets = self.transitions.nonzero()
        has_exit = np.isin(classes, classes[sources[classes[sources] != classes[targets]]])
        class_sizes = np.bincount(classes)[classes]
        ranked = np.lexsort([-self._visit_counts(), -class_sizes])

        def best_of_each(groups: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
            eligible, hubs = ranked[is_eligible[ranked]], np.full(self.n_states, -1)
            present, first = np.unique(groups[eligible], return_index=True)
            hubs[present] = eligible[first]
            return hubs[groups]

        closed_hubs = best_of_each(classes, never_ends & ~has_exit)
        return np.stack([closed_hubs, best_of_each(components, never_ends & has_exit & (class_sizes > 1))])

    def _visit_counts(self) -> np.ndarray:
        """Expected visits by one walk from each state. Rounded, so that every machine breaks a tie alike."""
        arrivals, visits, transposed = np.ones(self.n_states), np.zeros(self.n_states), self.transitions.T
        for _ in range(HUB_SEARCH_STEPS):
            visits += (arrivals := transposed @ arrivals)
        return visits.round(3)


@dataclass(frozen=True, eq=False, kw_only=True)
class ExpandedChain(Chain):
    """One step between zones may have two routes here, so its entropy term does not follow from ``transitions``."""

    terms: sparse.csr_array

    @cached_property
    def entropy_terms(self) -> sparse.csr_array:
        return self.terms


@dataclass(frozen=True, eq=False)
class GravityModel:
    """Probabilities for all steps between two zones, higher into near and busy ones.

    Distances are between districts of neighbouring zones, so no matrix of all pairs of zones is needed. The probability
    of a step from i to j is ``source_weights[i] * district_probs[districts[i], districts[j]] * target_shares[j]``.
    """

    districts: np.ndarray  # [n_states]
    source_weights: np.ndarray  # [n_states]
    district_probs: np.ndarray  # [n_districts, n_districts]
    target_shares: np.ndarray  # [n_states], summing to 1 in each district

    @classmethod
    def fit(cls, counts: sparse.csr_array, centres: np.ndarray, row_sums: np.ndarray) -> Self:
        """Each distinct step counts once, as in Kneser-Ney smoothing, since rare steps best predict unseen ones."""
        xyz = cartesian(pd.DataFrame(centres, columns=["longitude", "latitude"]))
        districts, (sources, targets) = _kd_tree_leaves(xyz), counts.nonzero()
        attraction = np.bincount(targets, minlength=len(xyz)) + PSEUDO_COUNT
        masses = np.bincount(districts, attraction)
        shares = attraction / masses[districts]

        # Iterative scaling: each distance band's deterrence is scaled until the model expects the observed steps in it.
        bands = _distance_bands(xyz, districts)
        target_masses = np.tile(masses, (len(masses), 1))
        np.fill_diagonal(target_masses, masses * np.bincount(districts, shares * (1 - shares)))  # no self-loops
        is_used = np.bincount(bands.ravel(), target_masses.ravel()) > 0
        observed = np.bincount(bands[districts[sources], districts[targets]], minlength=len(is_used))
        observed = observed + is_used / is_used.sum()
        outflows = np.bincount(districts[sources], minlength=len(masses)) + 1 / len(masses)
        deterrence = is_used.astype(float)
        for _ in range(GRAVITY_ITERATIONS):
            flows = target_masses * deterrence[bands]
            flows *= (outflows / flows.sum(axis=1))[:, None]
            deterrence[is_used] *= observed[is_used] / np.bincount(bands.ravel(), flows.ravel())[is_used]

        probs = masses * deterrence[bands] * (target_masses > 0)
        probs /= probs.sum(axis=1, keepdims=True)
        return cls(districts, row_sums / (1 - probs.diagonal()[districts] * shares), probs, shares)

    def probs(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The caller must leave out the product from a zone to itself, which is not a step."""
        district_probs = self.district_probs[self.districts[sources], self.districts[targets]]
        return self.source_weights[sources] * district_probs * self.target_shares[targets]

    def factors(self) -> tuple[sparse.csr_array, np.ndarray, sparse.csc_array]:
        """``probs`` as a product of [n_states, n_districts], [n_districts, n_districts] and [n_districts, n_states]."""
        entries = np.arange(len(self.districts)), self.districts
        to_districts = sparse.csr_array((self.source_weights, entries))
        return to_districts, self.district_probs, sparse.csr_array((self.target_shares, entries)).T


def _kd_tree_leaves(xyz: np.ndarray) -> np.ndarray:
    """Each point's leaf in a balanced k-d tree."""
    leaves = [np.arange(len(xyz))]
    for _ in range(KD_TREE_DEPTH):
        ordered = (leaf[np.argsort(xyz[leaf, xyz[leaf].var(axis=0).argmax()], stable=True)] for leaf in leaves)
        leaves = [half for leaf in ordered for half in np.array_split(leaf, 2) if len(half)]
    return np.repeat(np.arange(len(leaves)), list(map(len, leaves)))[np.argsort(np.concatenate(leaves))]


def _distance_bands(xyz: np.ndarray, districts: np.ndarray) -> np.ndarray:
    """[n_districts, n_districts]: the mean squared distance between their zones, binned by powers of 2."""
    groups = pd.DataFrame(xyz).groupby(districts)
    means, variances = groups.mean().to_numpy(), groups.var(ddof=0).sum(axis=1).to_numpy()
    return np.log2(1 + cdist(means, means, "sqeuclidean") + variances + variances[:, None]).astype(int)
