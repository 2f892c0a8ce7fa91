"""Similarity within and between two groups of zones (figure 3 of the paper)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.pmt.embeddings.similarity import count_pairs, mean_similarity, usual_at
from ml.pmt.embeddings.stored import Atlas

SHUFFLES = 100
BINS = 40
FEWEST_IN_GROUP = 2


@dataclass(frozen=True)
class Measure:
    """An attribute, or one divided by another."""

    attribute: str
    per: str = ""

    def __str__(self) -> str:
        return f"{self.attribute} per {self.per}" if self.per else self.attribute

    def of(self, attributes: pd.DataFrame) -> np.ndarray:
        """NaN where a figure is missing, or the divisor is 0."""
        for name in (self.attribute, self.per or self.attribute):
            if name not in attributes:
                raise InputError(f"“{name}” is not a numeric attribute of these zones. Choose one from the list.")
        values = attributes[self.attribute] / (attributes[self.per] if self.per else 1)
        if not np.isfinite(values).any():
            raise InputError(f"No zone has a figure for {self}. Choose another attribute.")
        return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class Rule:
    """The zones whose measure is above the value, or else at or below it. Without a value, the median serves."""

    measure: Measure
    above: bool
    value: float | None = None

    def threshold(self, attributes: pd.DataFrame) -> float:
        return float(np.nanmedian(self.measure.of(attributes))) if self.value is None else self.value

    def holds(self, attributes: pd.DataFrame) -> np.ndarray:
        values, threshold = self.measure.of(attributes), self.threshold(attributes)
        return values > threshold if self.above else values <= threshold


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each figure is given for the pairs within A, within B, and between them."""

    a: np.ndarray
    b: np.ndarray
    in_both: int  # these are in neither `a` nor `b`
    means: pd.DataFrame  # pairs, similarity, as_far_apart, shuffled_low, shuffled_high
    shares: pd.DataFrame  # of the pairs, by the middle of each bin of similarity


def compare(atlas: Atlas, first: Rule, second: Rule) -> Comparison:
    in_a, in_b = first.holds(atlas.attributes), second.holds(atlas.attributes)
    a, b, in_both = np.flatnonzero(in_a & ~in_b), np.flatnonzero(in_b & ~in_a), int((in_a & in_b).sum())
    for name, group in {"A": a, "B": b}.items():
        if len(group) < FEWEST_IN_GROUP:
            shared = f", leaving out the {in_both:,} in both" if in_both else ""
            raise InputError(
                f"Group {name} needs at least {FEWEST_IN_GROUP} zones, and has {len(group)}{shared}. Change its rule."
            )
    space, rng = atlas.space, np.random.default_rng(atlas.seed)
    rows, samples = {}, {}
    for name, (some, others) in {"Within A": (a, None), "Within B": (b, None), "Between": (a, b)}.items():
        starts, ends, samples[name] = space.pairs(rng, some, others)
        rows[name] = {
            "pairs": count_pairs(some, others),
            "similarity": mean_similarity(space.vectors[some], None if others is None else space.vectors[others]),
            # Like zones are often neighbours, and that alone would make them similar.
            "as_far_apart": usual_at(atlas.distance["bands"], space.kilometres(starts, ends)).mean(),
        }
    low, high = np.quantile(_shuffled_means(space.vectors[np.r_[a, b]], len(a), rng), [0.025, 0.975], axis=1)
    means = pd.DataFrame.from_dict(rows, orient="index").assign(shuffled_low=low, shuffled_high=high)
    edges = np.histogram_bin_edges(np.concatenate(list(samples.values())), BINS)
    shares = {name: np.histogram(sample, edges)[0] / len(sample) for name, sample in samples.items()}
    return Comparison(a, b, in_both, means, pd.DataFrame(shares, index=(edges[:-1] + edges[1:]) / 2))


def _shuffled_means(vectors: np.ndarray, in_a: int, rng: np.random.Generator) -> np.ndarray:
    """The three means, [3, SHUFFLES], with the same zones dealt at random into groups of the same sizes."""
    in_b = len(vectors) - in_a
    dealt = rng.permuted(np.tile(np.arange(len(vectors)) < in_a, (SHUFFLES, 1)), axis=1)
    a, b = (group.astype(np.float32) @ vectors for group in (dealt, ~dealt))
    within_a, within_b = (((sums**2).sum(axis=1) - n) / (n * (n - 1)) for sums, n in ((a, in_a), (b, in_b)))
    return np.stack([within_a, within_b, (a * b).sum(axis=1) / (in_a * in_b)])
