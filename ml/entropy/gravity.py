"""Where a step goes that nobody else took: a gravity model, in which busy and near zones attract."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

from ml.traces.geometry import cartesian

HALVINGS = 7  # so 128 districts at most
PRIOR_STEPS = 0.5  # into each zone, so that one which nobody entered can still be reached
ITERATIONS = 20


@dataclass(frozen=True, eq=False)
class Gravity:
    """The chance of a step from i to another zone j is ``origins[i] * between[district of i, of j] * targets[j]``.

    Distances are between districts of neighbouring zones, so that no table of all pairs of zones is ever needed.
    """

    districts: np.ndarray
    origins: np.ndarray
    between: np.ndarray
    targets: np.ndarray  # sum to 1 in each district

    @classmethod
    def fitted(cls, steps: sparse.csr_array, centres: np.ndarray, row_sums: np.ndarray) -> Self:
        """Each different step counts once, as in Kneser-Ney smoothing, since rare steps are the guide to new ones."""
        points = cartesian(pd.DataFrame(centres, columns=["longitude", "latitude"]))
        districts, (sources, targets) = _districts(points), steps.nonzero()
        attraction = np.bincount(targets, minlength=len(points)) + PRIOR_STEPS
        masses = np.bincount(districts, attraction)
        shares = attraction / masses[districts]

        # The deterrence of each band of distance is scaled until the model expects as many steps in it as were seen.
        bands = _distance_bands(points, districts)
        offered = np.tile(masses, (len(masses), 1))
        np.fill_diagonal(offered, masses * np.bincount(districts, shares * (1 - shares)))  # no step stays in its zone
        is_offered = np.bincount(bands.ravel(), offered.ravel()) > 0
        seen = np.bincount(bands[districts[sources], districts[targets]], minlength=len(is_offered))
        seen = seen + is_offered / is_offered.sum()
        leaving = np.bincount(districts[sources], minlength=len(masses)) + 1 / len(masses)
        deterrence = is_offered.astype(float)
        for _ in range(ITERATIONS):
            flows = offered * deterrence[bands]
            flows *= (leaving / flows.sum(axis=1))[:, None]
            deterrence[is_offered] *= seen[is_offered] / np.bincount(bands.ravel(), flows.ravel())[is_offered]

        between = masses * deterrence[bands] * (offered > 0)
        between /= between.sum(axis=1, keepdims=True)
        return cls(districts, row_sums / (1 - between.diagonal()[districts] * shares), between, shares)

    def at(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The product, which from a zone to itself is no chance, and has to be left out."""
        between = self.between[self.districts[sources], self.districts[targets]]
        return self.origins[sources] * between * self.targets[targets]

    def by_district(self, values: np.ndarray) -> sparse.csr_array:
        """[zones, districts], with each zone's value under its own district."""
        return sparse.csr_array((values, (np.arange(len(values)), self.districts)))


def _districts(points: np.ndarray) -> np.ndarray:
    """The leaves of a k-d tree, each with as many zones."""
    groups = [np.arange(len(points))]
    for _ in range(HALVINGS):
        ordered = (
            group[np.argsort(points[group, points[group].var(axis=0).argmax()], stable=True)] for group in groups
        )
        groups = [half for group in ordered for half in np.array_split(group, 2) if len(half)]
    return np.repeat(np.arange(len(groups)), list(map(len, groups)))[np.argsort(np.concatenate(groups))]


def _distance_bands(points: np.ndarray, districts: np.ndarray) -> np.ndarray:
    """For each pair of districts, the root mean square distance between their zones, in half doublings."""
    groups = pd.DataFrame(points).groupby(districts)
    middles, spreads = groups.mean().to_numpy(), groups.var(ddof=0).sum(axis=1).to_numpy()
    return np.log2(1 + cdist(middles, middles, "sqeuclidean") + spreads + spreads[:, None]).astype(int)
