"""The vocabulary of venues that a model knows, and how records are matched to it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ml.traces.geometry import cartesian, distance, h3_cells
from ml.traces.trajectories import Trajectories

CELL_RESOLUTION = 10  # about 130 m across; such a cell stands in for the venue of a GPS fix
SAME_VENUE_METRES = 300  # a record further than this from the venue of its id means some other place by that id
MIN_SAME_VENUE_SHARE = 0.7  # under another numbering, a few ids still land near their namesake by chance
SAME_POINT_METRES = 25
POINT_KEY = ["venue", "longitude", "latitude"]


@dataclass(frozen=True)
class Venues:
    table: pd.DataFrame  # venue, longitude, latitude

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def from_trajectories(cls, trajectories: Trajectories, *, max_size: int | None = None) -> Self:
        """The most visited venues first, each at the point where it was most often recorded."""
        return cls.from_counts(count_venues(trajectories), max_size=max_size)

    @classmethod
    def from_counts(cls, counts: pd.DataFrame, *, max_size: int | None = None) -> Self:
        """From the rows of one or more ``count_venues``."""
        return cls(sum_venue_counts(counts)[POINT_KEY].iloc[:max_size].reset_index(drop=True))

    def union(self, other: Self) -> Self:
        return type(self)(pd.concat([self.table, other.table]).drop_duplicates("venue", ignore_index=True))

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
        """Whether a venue's id means the same place in the trajectories as it does here."""
        rows = self.encode(trajectories)
        metres = distance(self.points[rows], trajectories.points)[rows >= 0]
        return bool((metres <= SAME_VENUE_METRES).sum() > MIN_SAME_VENUE_SHARE * len(metres))

    def align(self, trajectories: Trajectories) -> Trajectories:
        """Another data set's trajectories with these ids. A record without a usable id is matched by cell or point."""
        if not self.has_same_ids(trajectories):
            trajectories = trajectories.with_venues(np.full(len(trajectories.records), ""))
        has_id = trajectories.records["venue"] != ""
        trajectories = fill_missing_venues(trajectories)
        metres, nearest = self.nearest(trajectories)
        by_point = ~has_id & (self.encode(trajectories) < 0) & (metres <= SAME_POINT_METRES)
        return trajectories.with_venues(np.where(by_point, self.ids.to_numpy()[nearest], trajectories.records["venue"]))

    def sort_into_clusters(self, cluster_size: int) -> Self:
        """Reordered so that each run of ``cluster_size`` venues lies close together, as the leaves of a k-d tree do."""

        def order(rows: np.ndarray) -> np.ndarray:
            if len(rows) <= cluster_size:
                return rows
            points = self.points[rows]
            rows = rows[np.argsort(points[:, points.var(axis=0).argmax()], kind="stable")]
            half = math.ceil(len(rows) / cluster_size) // 2 * cluster_size
            return np.concatenate([order(rows[:half]), order(rows[half:])])

        return type(self)(self.table.iloc[order(np.arange(len(self)))].reset_index(drop=True))


def count_venues(trajectories: Trajectories) -> pd.DataFrame:
    """For each venue: its ``visits``, the point where it was most often recorded, and its ``records`` there."""
    points = trajectories.records.groupby(POINT_KEY).size().reset_index(name="records")
    return _main_points(points.assign(visits=points["records"]))


def sum_venue_counts(counts: pd.DataFrame) -> pd.DataFrame:
    return _main_points(counts.groupby(POINT_KEY, as_index=False)[["records", "visits"]].sum())


def _main_points(points: pd.DataFrame) -> pd.DataFrame:
    points = points.assign(visits=points.groupby("venue")["visits"].transform("sum"))
    return points.sort_values(["visits", "records"], ascending=False, kind="stable").drop_duplicates("venue")


def fill_missing_venues(trajectories: Trajectories) -> Trajectories:
    """A record without a venue takes its H3 cell as one."""
    venues = trajectories.records["venue"].to_numpy(object, copy=True)
    missing = venues == ""
    venues[missing] = h3_cells(trajectories.records[missing], CELL_RESOLUTION)
    return trajectories.with_venues(venues)
