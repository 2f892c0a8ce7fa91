"""The built city: a centre and sub-centres, neighbourhoods, dwellings and venues. Points are on the plan, in km."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.cluster.vq import kmeans2
from scipy.spatial import KDTree

from ml.simulation.ground import to_degrees

# The share of venues in each category, and how far from a centre they spread, relative to dwellings.
CATEGORIES = {
    "Office": (0.08, 0.45),
    "Café": (0.15, 0.75),
    "Restaurant": (0.25, 0.7),
    "Shop": (0.2, 0.8),
    "Gym": (0.05, 0.9),
    "Park": (0.07, 1.0),
    "Bar": (0.13, 0.35),
    "Theatre": (0.07, 0.3),
}
SUB_CENTRES = 5
NEIGHBOURHOODS = 64
DWELLINGS = 12_000
RESIDENTS_PER_DWELLING = 22  # a dwelling is a block of homes
NAME_STARTS = ["Alder", "Bright", "Cedar", "Elm", "Fox", "Hazel", "Kings", "Lark", "Mill", "Oak", "Stone", "Wren"]
NAME_ENDS = ["field", "brook", "gate", "wood", "dale", " Hill", " Heights", " Cross"]


class Venues(NamedTuple):
    numbers: np.ndarray  # rows of `Town.venues`
    positions: np.ndarray
    shares: np.ndarray  # of their appeal
    incomes: np.ndarray


@dataclass(frozen=True)
class Town:
    neighbourhoods: gpd.GeoDataFrame
    dwellings: pd.DataFrame  # x, y, neighbourhood (a row number)
    venues: pd.DataFrame  # x, y, category, appeal, income (that of its surroundings)

    @cached_property
    def by_category(self) -> dict[str, Venues]:
        """As arrays, since every outing of every day chooses among them."""
        return {
            category: Venues(
                venues.index.to_numpy(),
                venues[["x", "y"]].to_numpy(),
                (venues["appeal"] / venues["appeal"].sum()).to_numpy(),
                venues["income"].to_numpy(),
            )
            for category, venues in self.venues.groupby("category")
        }


def build_town(venue_count: int, rng: np.random.Generator) -> Town:
    centres = _centres(rng)
    sites, _ = kmeans2(_scatter(centres, 4000, 1.0, rng), NEIGHBOURHOODS, minit="++", rng=rng)
    # Every site claims the ground nearest to it. The countryside's sites close the outer neighbourhoods.
    all_sites = np.vstack([sites, _countryside(sites, rng)])

    def settle(count: int, spread: float) -> pd.DataFrame:
        points = _scatter(centres, 2 * count + 50, spread, rng)
        _, nearest = KDTree(all_sites).query(points)
        table = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "neighbourhood": nearest})
        return table[nearest < len(sites)].head(count).reset_index(drop=True)

    dwellings = settle(DWELLINGS, 1.0)
    neighbourhoods = gpd.GeoDataFrame(
        _census(sites, dwellings, rng), geometry=_polygons(all_sites, len(sites)), crs="EPSG:4326"
    )
    venues = pd.concat(
        [
            settle(round(share * venue_count), spread).assign(category=name)
            for name, (share, spread) in CATEGORIES.items()
        ],
        ignore_index=True,
    )
    venues["appeal"] = rng.lognormal(0, 1.2, len(venues))
    venues["income"] = neighbourhoods["median_income"].to_numpy()[venues.pop("neighbourhood")]
    return Town(neighbourhoods, dwellings, venues)


def _centres(rng: np.random.Generator) -> np.ndarray:
    headings = 2 * np.pi * (np.arange(SUB_CENTRES) + rng.uniform(0, 0.6, SUB_CENTRES)) / SUB_CENTRES
    distances = rng.uniform(4, 7, (SUB_CENTRES, 1))
    return np.vstack([[0, 0], distances * np.column_stack([np.cos(headings), np.sin(headings)])])


def _scatter(centres: np.ndarray, count: int, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Points whose density falls off exponentially from each centre (Clark's law). Half are the main centre's."""
    centre = np.where(rng.random(count) < 0.5, 0, rng.integers(1, len(centres), count))
    distance = np.minimum(rng.gamma(2, 1, count), rng.uniform(3, 5, count)) * spread * np.where(centre == 0, 1.4, 0.75)
    heading = rng.uniform(0, 2 * np.pi, count)
    return centres[centre] + distance[:, None] * np.column_stack([np.cos(heading), np.sin(heading)])


def _countryside(sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    axis = np.arange(-18, 18.1, 1.2)
    grid = np.array(list(product(axis, axis)))
    grid += rng.uniform(-0.4, 0.4, grid.shape)
    distance, _ = KDTree(sites).query(grid)
    return grid[distance > 2.2]


def _polygons(sites: np.ndarray, count: int) -> np.ndarray:
    """The warped Voronoi cells of the first sites. Borders are warped once, so neighbours share them exactly."""
    borders = shapely.segmentize(shapely.voronoi_polygons(shapely.multipoints(sites), only_edges=True), 0.06)
    cells = shapely.get_parts(shapely.polygonize(shapely.get_parts(shapely.transform(borders, to_degrees))))
    _, cell = shapely.STRtree(cells).query(shapely.points(to_degrees(sites[:count])), predicate="within")
    return cells[cell]


def _census(sites: np.ndarray, dwellings: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """One side of town is richer and better schooled than the other, and the centre is young."""
    count = len(sites)
    heading = rng.uniform(0, 2 * np.pi)
    wealth = sites @ [np.cos(heading), np.sin(heading)] / 4 + rng.normal(0, 0.5, count)
    names = [start + end for start, end in product(NAME_STARTS, NAME_ENDS)]
    return pd.DataFrame(
        {
            "zone": [f"{number:03d}" for number in range(1, count + 1)],
            "name": rng.choice(names, count, replace=False),
            "population": np.bincount(dwellings["neighbourhood"], minlength=count) * RESIDENTS_PER_DWELLING,
            "median_income": (62_000 * np.exp(0.35 * wealth)).round(-2).astype(int),
            "median_age": (28 + 2 * np.hypot(*sites.T) + rng.normal(0, 2, count)).round(1),
            "degree_share": (1 / (1 + np.exp(0.6 - 0.7 * wealth + rng.normal(0, 0.25, count)))).round(3),
        }
    )
