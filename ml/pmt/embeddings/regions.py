"""What sets each functional region apart."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ml.pmt.embeddings.similarity import mean_similarity
from ml.pmt.embeddings.stored import Atlas

FEWEST_FOR_TRAIT = 5
LEAST_LEAN = 0.15  # the region's mean rank must lie this far from the middle


def describe_regions(atlas: Atlas, count: int) -> pd.DataFrame:
    """A row for each region. Its ``trait`` is the attribute in which it ranks furthest from the middle, if any."""
    regions, vectors, visits = atlas.regions(count), atlas.space.vectors, atlas.well_seen["visits"]
    ranks = atlas.traits.rank(pct=True) - 0.5
    rows = []
    for region in np.unique(regions):
        inside = regions == region
        leans = ranks[inside].mean()[ranks[inside].count() >= FEWEST_FOR_TRAIT]
        trait = leans.abs().idxmax() if (leans.abs() >= LEAST_LEAN).any() else None
        row = {
            "region": region,
            "zones": inside.sum(),
            "share_of_visits": visits[inside].sum() / visits.sum(),
            "similarity_within": mean_similarity(vectors[inside]),
            "similarity_to_others": mean_similarity(vectors[inside], vectors[~inside]),
            "trait": trait,
            "trait_lean": None if trait is None else "high" if leans[trait] > 0 else "low",
            "trait_median": np.nan if trait is None else atlas.traits[trait][inside].median(),
            "trait_median_of_all": np.nan if trait is None else atlas.traits[trait].median(),
        }
        rows.append(row)
    return pd.DataFrame(rows)


def contiguity(atlas: Atlas, count: int) -> tuple[float, float]:
    """The share of zones that are in the region of the closest zone on the ground, and that share by chance."""
    regions, places = atlas.regions(count), atlas.space.places
    _, closest = KDTree(places).query(places, k=2)
    sizes, zones = np.bincount(regions), len(regions)
    return float((regions[closest[:, 1]] == regions).mean()), float(sizes @ (sizes - 1) / (zones * (zones - 1)))
