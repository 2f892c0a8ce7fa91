"""Geographical regularisation (section IV-C2): the Q people whom eq. 12 tries for an unlabelled trajectory."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

from ml.traces.trajectories import Trajectories

MAX_DISTANCE_METRES = 50_000
NEAREST_REGIONS = 64  # that are looked up for each record
CHUNK_TRAJECTORIES = 1024


class RegionIndex:
    """Each person's labelled records, clustered into regions by DBSCAN. A single record is a region too."""

    def __init__(self, labelled: Trajectories, labels: np.ndarray, num_people: int, radius: float) -> None:
        """``radius`` is DBSCAN's, in metres."""
        # Snapping to a grid bounds DBSCAN's neighbourhoods, where a phone leaves thousands of fixes at one spot.
        grid_metres = radius / 4
        snapped = np.column_stack([labels[labelled.trajectory_index], np.rint(labelled.points / grid_metres)])
        cells, visits = np.unique(snapped, axis=0, return_counts=True)
        person, points = cells[:, 0].astype(np.int64), cells[:, 1:] * grid_metres
        # A fourth axis sets people further apart than the radius, so that one run clusters each of them separately.
        region = DBSCAN(eps=radius, min_samples=1).fit_predict(np.column_stack([points, person * 2 * radius]))
        membership = sparse.csr_array((visits, (region, np.arange(len(region)))))  # [regions, cells]

        self.radius = radius
        self.num_people = num_people
        self.visits = membership.sum(axis=1)
        self.person = person[np.unique(region, return_index=True)[1]]
        self.centres = KDTree(membership @ points / self.visits[:, None])

    def shortlists(self, trajectories: Trajectories, size: int) -> np.ndarray:
        """[trajectories, size]: the people who have a region nearby, by falling affinity, padded with -1."""
        chunks = [np.empty((0, min(size, self.num_people)), np.int64)]
        for start in range(0, len(trajectories), CHUNK_TRAJECTORIES):
            affinity = self._affinity(trajectories.take(slice(start, start + CHUNK_TRAJECTORIES)))
            top = np.argsort(-affinity, axis=1, kind="stable")[:, :size]
            chunks.append(np.where(np.take_along_axis(affinity, top, axis=1) > 0, top, -1))
        return np.concatenate(chunks)

    def _affinity(self, trajectories: Trajectories) -> np.ndarray:
        """[trajectories, people]. A region's weight for a record is its visits, over the square of their distance."""
        metres, nearest = self.centres.query(
            trajectories.points, NEAREST_REGIONS, distance_upper_bound=MAX_DISTANCE_METRES
        )
        record, neighbour = np.nonzero(np.isfinite(metres))
        region = nearest[record, neighbour]
        weight = self.visits[region] / (1 + metres[record, neighbour] / self.radius) ** 2
        by_record = sparse.csr_array((weight, (record, self.person[region])), (len(metres), self.num_people))
        # The root favours someone who is near all the records over someone who lives at one of them.
        by_record = by_record.sqrt().tocoo()
        indices = trajectories.trajectory_index[by_record.row], by_record.col
        return sparse.coo_array((by_record.data, indices), (len(trajectories), self.num_people)).toarray()


def evaluate_shortlists(shortlists: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Over the trajectories whose person is a candidate."""
    shortlists, labels = shortlists[labels >= 0], labels[labels >= 0]
    sizes = (shortlists >= 0).sum(axis=1)
    return {
        "recall": float((shortlists == labels[:, None]).any(axis=1).mean()),
        "mean_size": float(sizes.mean()),
        "empty_share": float((sizes == 0).mean()),
    }
