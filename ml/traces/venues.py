"""The venues that a model knows, and how records are matched to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ml.traces.geometry import cartesian, distance, h3_cells
from ml.traces.trajectories import Trajectories

CELL_RESOLUTION = 10  # about 130 m across; such a cell stands in for the venue of a GPS fix
SAME_VENUE_METRES = 300  # if ids turn up further than this from their venues, they mean other places
SAME_SPOT_METRES = 25


@dataclass(frozen=True)
class Venues:
    table: pd.DataFrame  # venue, longitude, latitude

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def from_trajectories(cls, trajectories: Trajectories, *, most: int | None = None) -> Self:
        """The ``most`` visited venues, each at the point where it was most often recorded."""
        spots = trajectories.records.groupby(["venue", "longitude", "latitude"]).size().reset_index(name="here")
        spots["visits"] = spots.groupby("venue")["here"].transform("sum")
        spots = spots.sort_values(["visits", "here"], ascending=False, kind="stable").drop_duplicates("venue")
        return cls(spots[["venue", "longitude", "latitude"]].iloc[:most].reset_index(drop=True))

    @classmethod
    def merged(cls, *several: Self) -> Self:
        return cls(pd.concat([venues.table for venues in several]).drop_duplicates("venue", ignore_index=True))

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.table["venue"])

    @cached_property
    def points(self) -> np.ndarray:
        return cartesian(self.table)

    def encode(self, trajectories: Trajectories) -> np.ndarray:
        """Each record's venue as a row of ``table``, or -1 if it is not known."""
        return self.ids.get_indexer(trajectories.records["venue"])

    def nearest(self, trajectories: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """Metres to the nearest venue, and its row, for each record."""
        return KDTree(self.points).query(trajectories.points)

    def has_same_ids(self, trajectories: Trajectories) -> bool:
        """Whether ids mean the same in both. Under another numbering a few still land near their namesake by chance."""
        rows = self.encode(trajectories)
        metres = distance(self.points[rows], trajectories.points)[rows >= 0]
        return bool((metres <= SAME_VENUE_METRES).sum() > 0.7 * len(metres))

    def adopt(self, trajectories: Trajectories) -> Trajectories:
        """Another data set in these venues' terms. A record without a usable id goes by its cell, or by its point."""
        if not self.has_same_ids(trajectories):
            trajectories = trajectories.with_venues(np.full(len(trajectories.records), ""))
        has_id = trajectories.records["venue"] != ""
        trajectories = fill_missing_venues(trajectories)
        metres, nearest = self.nearest(trajectories)
        by_point = ~has_id & (self.encode(trajectories) < 0) & (metres <= SAME_SPOT_METRES)
        return trajectories.with_venues(np.where(by_point, self.ids.to_numpy()[nearest], trajectories.records["venue"]))

    def in_districts(self, size: int) -> Self:
        """Reordered so that each run of ``size`` venues lies close together, by halving along the widest axis."""

        def order(rows: np.ndarray) -> np.ndarray:
            if len(rows) <= size:
                return rows
            points = self.points[rows]
            rows = rows[np.argsort(points[:, points.var(axis=0).argmax()], kind="stable")]
            half = -(-len(rows) // size) // 2 * size
            return np.concatenate([order(rows[:half]), order(rows[half:])])

        return type(self)(self.table.iloc[order(np.arange(len(self)))].reset_index(drop=True))


def fill_missing_venues(trajectories: Trajectories) -> Trajectories:
    venues = trajectories.records["venue"].to_numpy(object, copy=True)
    missing = venues == ""
    venues[missing] = h3_cells(trajectories.records[missing], CELL_RESOLUTION)
    return trajectories.with_venues(venues)
