"""The few people worth trying for an unlabelled trajectory (section IV-C of the paper)."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

from ml.traces.trajectories import Trajectories

REACH_METRES = 50_000
REGIONS_A_RECORD = 64
CHUNK_TRAJECTORIES = 1024


class Regions:
    """Each person's labelled records, clustered by DBSCAN. A lone record is a region too."""

    def __init__(self, labelled: Trajectories, labels: np.ndarray, people: int, radius: float) -> None:
        # Snapping to a grid bounds DBSCAN's neighbourhoods, where a phone leaves thousands of fixes at one spot.
        grid = radius / 4
        spots, visits = np.unique(
            np.column_stack([labels[labelled.trajectory_index], np.rint(labelled.points / grid)]),
            axis=0,
            return_counts=True,
        )
        person, points = spots[:, 0].astype(np.int64), spots[:, 1:] * grid
        # A fourth axis sets people further apart than the radius, so that one run clusters each of them alone.
        region = DBSCAN(eps=radius, min_samples=1).fit_predict(np.column_stack([points, person * 2 * radius]))
        members = sparse.csr_array((visits, (region, np.arange(len(region)))))  # [regions, spots]

        self.radius = radius
        self.people = people
        self.visits = members.sum(axis=1)
        self.person = person[np.unique(region, return_index=True)[1]]
        self.centres = KDTree(members @ points / self.visits[:, None])

    def shortlists(self, trajectories: Trajectories, size: int) -> np.ndarray:
        """[trajectories, size]: people with a region within reach, the strongest pull first, then -1."""
        chunks = [np.empty((0, min(size, self.people)), np.int64)]
        for start in range(0, len(trajectories), CHUNK_TRAJECTORIES):
            pull = self._pull(trajectories.take(slice(start, start + CHUNK_TRAJECTORIES)))
            best = np.argsort(-pull, axis=1, kind="stable")[:, :size]
            chunks.append(np.where(np.take_along_axis(pull, best, axis=1) > 0, best, -1))
        return np.concatenate(chunks)

    def _pull(self, trajectories: Trajectories) -> np.ndarray:
        """[trajectories, people]. A region pulls on a record with its visits, which fade with distance squared."""
        metres, nearest = self.centres.query(trajectories.points, REGIONS_A_RECORD, distance_upper_bound=REACH_METRES)
        record, slot = np.nonzero(np.isfinite(metres))
        region = nearest[record, slot]
        pull = self.visits[region] / (1 + metres[record, slot] / self.radius) ** 2
        by_record = sparse.csr_array((pull, (record, self.person[region])), (len(metres), self.people))
        # The root favours someone who is near all the records over someone who lives at one of them.
        by_record = by_record.sqrt().tocoo()
        shape = (len(trajectories), self.people)
        return sparse.coo_array(
            (by_record.data, (trajectories.trajectory_index[by_record.row], by_record.col)), shape
        ).toarray()


def describe_shortlists(shortlists: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Over the trajectories whose person is a candidate."""
    shortlists, labels = shortlists[labels >= 0], labels[labels >= 0]
    sizes = (shortlists >= 0).sum(axis=1)
    return {
        "recall": float((shortlists == labels[:, None]).any(axis=1).mean()),
        "mean_size": float(sizes.mean()),
        "empty_share": float((sizes == 0).mean()),
    }
