"""Cosine similarity between zones, and how it goes with the distance between their centres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from ml.traces.geometry import cartesian, distance

MOST_PAIRS = 500_000
FEWEST_ZONES = 4  # three points correlate strongly whatever they are
SHUFFLES = 20
BANDS = 24
FEWEST_PAIRS_IN_BAND = 20


@dataclass(frozen=True, eq=False)
class Space:
    """Zones in the model and on the ground. A zone is its row."""

    vectors: np.ndarray  # [n, D], of length 1
    places: np.ndarray  # [n, 3], from the Earth's centre

    @classmethod
    def of(cls, vectors: np.ndarray, centres: pd.DataFrame) -> "Space":
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return cls(np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1), np.float32), cartesian(centres))

    def __len__(self) -> int:
        return len(self.vectors)

    def only(self, zones: np.ndarray | slice) -> "Space":
        return Space(self.vectors[zones], self.places[zones])

    def kilometres(self, first: np.ndarray | int, second: np.ndarray | slice) -> np.ndarray:
        return distance(self.places[first], self.places[second]) / 1000

    def pairs(
        self, rng: np.random.Generator, some: np.ndarray, others: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both ends and the similarity of each pair within ``some``, or between them and ``others``.

        Where there are too many, the zones are dealt into blocks and paired only there. So every zone takes part,
        and the work is still products of matrices.
        """
        blocks = max(-(-count_pairs(some, others) // MOST_PAIRS), 1)
        lefts = np.array_split(rng.permutation(some), blocks)
        rights = lefts if others is None else np.array_split(rng.permutation(others), blocks)
        found = []
        for left, right in zip(lefts, rights, strict=True):
            wanted = np.ones((len(left), len(right)), bool)
            rows, columns = np.nonzero(np.triu(wanted, 1) if others is None else wanted)
            found.append((left[rows], right[columns], (self.vectors[left] @ self.vectors[right].T)[rows, columns]))
        first, second, similarity = map(np.concatenate, zip(*found, strict=True))
        return first, second, similarity.astype(float)


def count_pairs(some: np.ndarray, others: np.ndarray | None = None) -> int:
    return len(some) * (len(some) - 1) // 2 if others is None else len(some) * len(others)


def mean_similarity(some: np.ndarray, others: np.ndarray | None = None) -> float:
    """Over all pairs of these unit vectors, exactly, from their sums. NaN if there is no pair."""
    total = some.sum(axis=0, dtype=float)
    products = (total @ total - len(some)) / 2 if others is None else total @ others.sum(axis=0, dtype=float)
    return float(products / (count_pairs(some, others) or np.nan))


def against_distance(space: Space, seed: int, shuffles: int = SHUFFLES) -> dict[str, Any]:
    """The correlations, the furthest from 0 that they get with the places shuffled, and similarity by distance."""
    rng = np.random.default_rng(seed)
    first, second, similarity = space.pairs(rng, np.arange(len(space)))
    kilometres, ranks = space.kilometres(first, second), rankdata(similarity)
    figures: dict[str, Any] = {"zones": len(space), "pairs": len(first), "bands": _bands(kilometres, similarity)}
    figures |= dict.fromkeys(["pearson", "spearman", "shuffled_pearson", "shuffled_spearman"])
    figures["mean"] = float(similarity.mean()) if len(first) else None
    if len(space) < FEWEST_ZONES or np.ptp(similarity) < 1e-6 or not np.ptp(kilometres):
        return figures

    def correlations(apart: np.ndarray) -> list[float]:
        return [float(np.corrcoef(similarity, apart)[0, 1]), float(np.corrcoef(ranks, rankdata(apart))[0, 1])]

    figures["pearson"], figures["spearman"] = correlations(kilometres)
    # Pairs that share a zone are not independent, so it is zones that are shuffled (Mantel's test).
    orders = (rng.permutation(len(space)) for _ in range(shuffles))
    if chance := [correlations(space.kilometres(order[first], order[second])) for order in orders]:
        figures["shuffled_pearson"], figures["shuffled_spearman"] = np.abs(chance).max(axis=0).tolist()
    return figures


def _bands(kilometres: np.ndarray, similarity: np.ndarray) -> list[dict[str, float]]:
    """Narrow bands for the closest pairs, where similarity changes fastest, and wider ones from there."""
    if not len(kilometres):
        return []
    order = np.argsort(kilometres)
    edges = [0]
    for edge in (np.linspace(0, 1, BANDS + 1) ** 2.5 * len(order)).astype(int):
        if min(edge - edges[-1], len(order) - edge) >= FEWEST_PAIRS_IN_BAND:
            edges.append(edge)
    return [
        {
            "km": float(np.median(kilometres[band])),
            "pairs": len(band),
            "mean": float(similarity[band].mean()),
            "low": float(np.quantile(similarity[band], 0.1)),
            "high": float(np.quantile(similarity[band], 0.9)),
        }
        for band in np.split(order, edges[1:])
    ]


def usual_at(bands: list[dict[str, float]], kilometres: np.ndarray) -> np.ndarray:
    """The mean similarity of any two zones that lie this far apart."""
    return np.interp(kilometres, [band["km"] for band in bands], [band["mean"] for band in bands])


def likeness(space: Space, zone: int, bands: list[dict[str, float]]) -> pd.DataFrame:
    """Each other zone against this one, the most similar first. The further half of them are ``far``."""
    kilometres = space.kilometres(zone, slice(None))
    similarity = (space.vectors @ space.vectors[zone]).astype(float)
    others = pd.DataFrame({"similarity": similarity, "km": kilometres, "usual": usual_at(bands, kilometres)}).drop(zone)
    others["far"] = others["km"] > others["km"].median()
    return others.sort_values("similarity", ascending=False, kind="stable")
