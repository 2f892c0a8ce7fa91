"""The embeddings as a picture: a place in the plane for each zone, and its region for each number of regions."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

COMPONENTS = 50
MOST_REGIONS = 10
MOST_CLUSTERED = 4000  # the rest join the nearest of their centres
MOST_ANCHORS = 1000
FEWEST_ANCHORS = 10


def lay_out(vectors: np.ndarray, seed: int) -> pd.DataFrame:
    """``x``, ``y``, and ``regions_2`` onwards as far as the zones allow. Region 1 is the largest."""
    distinct = len({vector.tobytes() for vector in vectors.round(4)})
    if distinct < 2:
        return pd.DataFrame(0.0, index=range(len(vectors)), columns=["x", "y"])
    reduced = PCA(min(COMPONENTS, *vectors.shape), random_state=seed).fit_transform(vectors)
    with threadpool_limits(1):  # these threads wait for each other by spinning, which is ruinous on a shared core
        plane = _project(reduced, seed) if distinct >= FEWEST_ANCHORS else reduced[:, :2]
        counts = range(2, min(MOST_REGIONS, distinct) + 1)
        regions = {f"regions_{count}": _cluster(reduced, count, seed) for count in counts}
    return pd.DataFrame(plane, columns=["x", "y"], dtype=float).assign(**regions)


def _project(points: np.ndarray, seed: int) -> np.ndarray:
    """t-SNE would take minutes on a large city, so there it places a sample, and the rest go beside their nearest."""
    anchors = np.random.default_rng(seed).permutation(len(points))[:MOST_ANCHORS]
    tsne = TSNE(perplexity=min(30, (len(anchors) - 1) / 3), max_iter=500, angle=0.7, random_state=seed)
    placed = tsne.fit_transform(points[anchors])
    # Steep weights keep a zone out of the gap between two islands.
    nearest = KNeighborsRegressor(3, weights=lambda apart: (apart.astype(float) + 1e-6) ** -6)
    plane = nearest.fit(points[anchors], placed).predict(points)
    plane[anchors] = placed
    return plane


def _cluster(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    sample = np.random.default_rng(seed).permutation(points)[:MOST_CLUSTERED]
    labels = KMeans(count, n_init=4, random_state=seed).fit(sample).predict(points)
    largest_first = np.argsort(-np.bincount(labels, minlength=count), kind="stable")
    return np.argsort(largest_first)[labels] + 1
