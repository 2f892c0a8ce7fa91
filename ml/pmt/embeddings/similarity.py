"""Cosine similarity between zones, and its correlation with their distance (table 2 of the paper)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ml.traces.geometry import cartesian, distance

MAX_PAIRS = 500_000
MIN_ZONES = 4  # three points correlate strongly whatever they are
SHUFFLES = 20
BANDS = 24
MIN_PAIRS_IN_BAND = 20


@dataclass(frozen=True, eq=False)
class EmbeddingSpace:
    """The zones' embeddings and their positions on the ground. Zones are addressed by row."""

    vectors: np.ndarray  # [n, D], of length 1
    positions: np.ndarray  # [n, 3], in metres from the Earth's centre

    @classmethod
    def from_vectors(cls, vectors: np.ndarray, centres: pd.DataFrame) -> Self:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return cls(np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1), np.float32), cartesian(centres))

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, zones: np.ndarray | slice) -> Self:
        return type(self)(self.vectors[zones], self.positions[zones])

    def kilometres(self, first: np.ndarray | int, second: np.ndarray | slice) -> np.ndarray:
        return distance(self.positions[first], self.positions[second]) / 1000

    def pairs(
        self, rng: np.random.Generator, group: np.ndarray, other_group: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two zones and the similarity of each pair within a group, or between two groups.

        Where there are too many, the zones are split into random blocks and paired within those. So every zone
        takes part, and the work is still matrix products.
        """
        blocks = max(-(-count_pairs(group, other_group) // MAX_PAIRS), 1)
        lefts = np.array_split(rng.permutation(group), blocks)
        rights = lefts if other_group is None else np.array_split(rng.permutation(other_group), blocks)
        parts = []
        for left, right in zip(lefts, rights, strict=True):
            mask = np.ones((len(left), len(right)), bool)
            rows, columns = np.nonzero(np.triu(mask, 1) if other_group is None else mask)
            parts.append((left[rows], right[columns], (self.vectors[left] @ self.vectors[right].T)[rows, columns]))
        first, second, similarity = map(np.concatenate, zip(*parts, strict=True))
        return first, second, similarity.astype(float)


def count_pairs(group: np.ndarray, other_group: np.ndarray | None = None) -> int:
    return len(group) * (len(group) - 1) // 2 if other_group is None else len(group) * len(other_group)


def mean_similarity(group: np.ndarray, other_group: np.ndarray | None = None) -> float:
    """Over all pairs of these unit vectors, exactly, from their sums. NaN if there is no pair."""
    total = group.sum(axis=0, dtype=float)
    products = (total @ total - len(group)) / 2 if other_group is None else total @ other_group.sum(axis=0, dtype=float)
    return float(products / (count_pairs(group, other_group) or np.nan))


def similarity_vs_distance(space: EmbeddingSpace, seed: int, shuffles: int = SHUFFLES) -> dict[str, Any]:
    """Table 2: the correlations, their largest size when the zones are shuffled, and similarity by distance."""
    rng = np.random.default_rng(seed)
    first, second, similarity = space.pairs(rng, np.arange(len(space)))
    kilometres, ranks = space.kilometres(first, second), _ranks(similarity)
    result: dict[str, Any] = {"zones": len(space), "pairs": len(first), "bands": _bands(kilometres, similarity)}
    result |= dict.fromkeys(["pearson", "spearman", "shuffled_pearson", "shuffled_spearman"])
    result["mean"] = float(similarity.mean()) if len(first) else None
    if len(space) < MIN_ZONES or np.ptp(similarity) < 1e-6 or not np.ptp(kilometres):
        return result

    def correlations(distances: np.ndarray) -> list[float]:
        return [float(np.corrcoef(similarity, distances)[0, 1]), float(np.corrcoef(ranks, _ranks(distances))[0, 1])]

    result["pearson"], result["spearman"] = correlations(kilometres)
    # Pairs that share a zone are not independent, so it is zones that are shuffled (Mantel's test).
    orders = (rng.permutation(len(space)) for _ in range(shuffles))
    if shuffled := [correlations(space.kilometres(order[first], order[second])) for order in orders]:
        result["shuffled_pearson"], result["shuffled_spearman"] = np.abs(shuffled).max(axis=0).tolist()
    return result


def _bands(kilometres: np.ndarray, similarity: np.ndarray) -> list[dict[str, float]]:
    """Narrow bands for the closest pairs, where similarity changes fastest, and wider ones from there."""
    if not len(kilometres):
        return []
    order = np.argsort(kilometres)
    edges = [0]
    for edge in (np.linspace(0, 1, BANDS + 1) ** 2.5 * len(order)).astype(int):
        if min(edge - edges[-1], len(order) - edge) >= MIN_PAIRS_IN_BAND:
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


def expected_similarity(bands: list[dict[str, float]], kilometres: np.ndarray) -> np.ndarray:
    """The mean similarity of any two zones that lie this far apart."""
    return np.interp(kilometres, [band["km"] for band in bands], [band["mean"] for band in bands])


def most_similar(space: EmbeddingSpace, zone: int, bands: list[dict[str, float]]) -> pd.DataFrame:
    """Each other zone against this one, the most similar first. The further half of them are ``far``."""
    kilometres = space.kilometres(zone, slice(None))
    similarity = (space.vectors @ space.vectors[zone]).astype(float)
    expected = expected_similarity(bands, kilometres)
    others = pd.DataFrame({"similarity": similarity, "km": kilometres, "usual": expected}).drop(zone)
    others["far"] = others["km"] > others["km"].median()
    return others.sort_values("similarity", ascending=False, kind="stable")


def _ranks(values: np.ndarray) -> np.ndarray:
    """As scipy.stats.rankdata, whose import would add half a second to every start of the dashboard."""
    return np.asarray(pd.Series(values).rank())
