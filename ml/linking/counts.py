"""The count linker: naive Bayes on where and when each person has been. It is the baseline beside every figure."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import convolve1d

from ml.linking.reasons import FeatureSupport, find_reasons
from ml.traces.geometry import h3_cells
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues

VENUE_WEIGHT = 0.45
CELL_WEIGHTS = {9: 0.10, 7: 0.20, 5: 0.15, 3: 0.10}  # by H3 resolution
SCALE_WEIGHTS = {"venue": VENUE_WEIGHT} | {f"cell_{resolution}": weight for resolution, weight in CELL_WEIGHTS.items()}
MIN_LIKELIHOOD = 1e-6
HOUR_KERNEL_EDGE = 0.2  # the share of a record that counts for the hour before, and again for the hour after
HOUR_PSEUDOCOUNT = 2.0  # records added to every hour, since hours tell much less than places

VISITS_FILE = "counts-visits.parquet"
PEOPLE_FILE = "counts-people.parquet"
VENUES_FILE = "counts-venues.parquet"
HOUR_COLUMNS = [f"hour_{hour}" for hour in range(24)]


@dataclass(frozen=True)
class CountLinker:
    venues: Venues
    visits: pd.DataFrame  # place (a venue or a cell), person (an index), records, likelihood; only pairs that occur
    people: pd.DataFrame  # a row for each person: their trajectories, and their records at each hour

    @classmethod
    def fit(cls, labelled: Trajectories, people: pd.Index) -> Self:
        labels = labelled.labels(people)
        person = labels[labelled.trajectory_index]
        hours = np.bincount(person * 24 + labelled.hours, minlength=len(people) * 24).reshape(-1, 24)
        venues = Venues.from_trajectories(labelled)
        venue = venues.encode(labelled)

        by_scale = []
        for weight, place in zip(SCALE_WEIGHTS.values(), _places(labelled.records, venue), strict=True):
            records = pd.DataFrame({"place": place, "person": person, "venue": venue})
            visits = records.groupby(["place", "person"]).size().reset_index(name="records")
            share = visits["records"] / hours.sum(axis=1)[visits["person"]]
            venues_in_place = visits["place"].map(records.groupby("place")["venue"].nunique())
            by_scale.append(visits.assign(likelihood=weight * share / venues_in_place))

        by_person = pd.DataFrame(hours, columns=HOUR_COLUMNS)
        by_person["trajectories"] = np.bincount(labels, minlength=len(people))
        return cls(venues, pd.concat(by_scale, ignore_index=True), by_person)

    @classmethod
    def load(cls, folder: Path) -> Self:
        venues, visits, people = (pd.read_parquet(folder / name) for name in (VENUES_FILE, VISITS_FILE, PEOPLE_FILE))
        if "records" not in visits:
            visits = visits.assign(records=_recover_counts(venues, visits, people))
        return cls(Venues(venues), visits, people)

    def save(self, folder: Path) -> None:
        self.venues.table.to_parquet(folder / VENUES_FILE)
        self.visits.to_parquet(folder / VISITS_FILE)
        self.people.to_parquet(folder / PEOPLE_FILE)

    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        """The log prior, plus the log likelihoods of each record's location and hour."""
        places, likelihoods = self._likelihoods
        rows = np.column_stack(self._place_rows(trajectories, places))  # [records, scales]
        locations, location_index = np.unique(rows, axis=0, return_inverse=True)
        # Many locations share their large cells, and few people have been at a location's venue or smallest cell.
        areas, area_index = np.unique(locations[:, 2:], axis=0, return_inverse=True)
        coarse = _sum_rows(likelihoods, areas).toarray() + MIN_LIKELIHOOD  # [areas, people]
        fine = _sum_rows(likelihoods, locations[:, :2]).tocoo()  # [locations, people]
        # A row of log terms for each location, then one for each hour, then the prior.
        terms = np.vstack([np.log(coarse), self._log_hours_and_prior])[
            np.append(area_index, len(areas) + np.arange(25))
        ]
        terms[fine.row, fine.col] = np.log(fine.data + coarse[area_index[fine.row], fine.col])

        # A sparse product adds up each trajectory's terms.
        of_record, count = trajectories.trajectory_index, len(trajectories)
        trajectory = np.concatenate([of_record, of_record, np.arange(count)])
        term = np.concatenate([location_index, len(locations) + trajectories.hours, np.full(count, len(terms) - 1)])
        return sparse.csr_array((np.ones(len(term)), (trajectory, term))) @ terms

    def reasons(self, trajectories: Trajectories, people: np.ndarray) -> pd.DataFrame:
        person, hour = people[trajectories.trajectory_index], trajectories.hours
        places, counts = self._by_place("records")
        support = {
            scale: FeatureSupport(rows, counts[rows, person], counts.sum(axis=1)[rows])
            for scale, rows in zip(SCALE_WEIGHTS, self._place_rows(trajectories, places), strict=True)
        }
        hours = self.people[HOUR_COLUMNS].to_numpy()
        support["hour"] = FeatureSupport(hour, hours[person, hour], hours.sum(axis=0)[hour])
        return find_reasons(trajectories, people, support, hours.sum(axis=1))

    @cached_property
    def _log_hours_and_prior(self) -> np.ndarray:
        """[25, people]: the logs of each hour's smoothed share, and of the number of trajectories."""
        kernel = [HOUR_KERNEL_EDGE, 1 - 2 * HOUR_KERNEL_EDGE, HOUR_KERNEL_EDGE]
        hours = convolve1d(self.people[HOUR_COLUMNS].to_numpy(float).T, kernel, axis=0, mode="wrap") + HOUR_PSEUDOCOUNT
        return np.log(np.vstack([hours / hours.sum(axis=0), np.maximum(self.people["trajectories"], MIN_LIKELIHOOD)]))

    @cached_property
    def _likelihoods(self) -> tuple[pd.Index, sparse.csr_array]:
        return self._by_place("likelihood")

    def _by_place(self, column: str) -> tuple[pd.Index, sparse.csr_array]:
        """The known places, and a matrix [places + 1, people] whose empty last row stands for unknown places."""
        rows, places = pd.factorize(self.visits["place"])
        shape = (len(places) + 1, len(self.people))
        return places, sparse.csr_array((self.visits[column], (rows, self.visits["person"])), shape)

    def _place_rows(self, trajectories: Trajectories, places: pd.Index) -> list[np.ndarray]:
        """For each scale, each record's row in a matrix from ``_by_place``."""
        by_scale = _places(trajectories.records, self.venues.encode(trajectories))
        return [places.get_indexer(place) % (len(places) + 1) for place in by_scale]


def _places(records: pd.DataFrame, venue: np.ndarray) -> list[np.ndarray]:
    """Each record's place at every scale. A venue goes by its index, which cannot be mistaken for a cell's id."""
    return [venue.astype(str), *(h3_cells(records, resolution) for resolution in CELL_WEIGHTS)]


def _sum_rows(matrix: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """``matrix[rows].sum(axis=1)``, for a sparse matrix and two-dimensional ``rows``."""
    first, *others = (matrix[column] for column in rows.T)
    return sum(others, start=first)


def _recover_counts(venues: pd.DataFrame, visits: pd.DataFrame, people: pd.DataFrame) -> np.ndarray:
    """The counts behind the likelihoods, for a model that was stored without them.

    A venue that was seen in several cells is listed in only one, so the other cells' counts come out too low. A place's
    counts are certain if those of one of its visitors add up to that person's total. The rest stay 0.
    """
    totals, person = people[HOUR_COLUMNS].to_numpy().sum(axis=1), visits["person"].to_numpy()
    records = np.zeros(len(visits))
    for weight, place in zip(SCALE_WEIGHTS.values(), _places(venues, np.arange(len(venues))), strict=True):
        venues_in_place = visits["place"].map(pd.Series(place).value_counts()).fillna(0)
        counts = (visits["likelihood"] * venues_in_place).to_numpy() * totals[person] / weight
        adds_up = np.abs(np.bincount(person, counts, len(totals)) - totals) < 1e-6
        records += counts * visits["place"].isin(visits["place"][adds_up[person]]).to_numpy()
    return np.rint(records).astype(np.int64)
