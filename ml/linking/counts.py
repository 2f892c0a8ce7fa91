"""The count linker: naive Bayes on where and when each person has been. It is the baseline beside every figure."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import convolve1d

from ml.linking.reasons import Support, reasons
from ml.traces.geometry import h3_cells
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues

VENUE_WEIGHT = 0.45
CELL_WEIGHTS = {9: 0.10, 7: 0.20, 5: 0.15, 3: 0.10}  # by H3 resolution
SCALES = {"venue": VENUE_WEIGHT} | {f"cell_{resolution}": weight for resolution, weight in CELL_WEIGHTS.items()}
FLOOR = 1e-6
HOUR_SPILL = 0.2  # the share of a record that counts for the hour before, and again for the hour after
HOUR_SMOOTHING = 2.0  # records added to every hour; hours tell much less than places

VISITS_FILE = "counts-visits.parquet"
PEOPLE_FILE = "counts-people.parquet"
VENUES_FILE = "counts-venues.parquet"
HOUR_COLUMNS = [f"hour_{hour}" for hour in range(24)]


@dataclass(frozen=True)
class CountLinker:
    venues: Venues
    visits: pd.DataFrame  # place (a venue or a cell), person (a position), records, likelihood; only pairs that occur
    people: pd.DataFrame  # trajectories, and records at each hour; a row for each person

    @classmethod
    def fit(cls, labelled: Trajectories, people: pd.Index) -> Self:
        labels = labelled.labels(people)
        person = labels[labelled.trajectory_index]
        hours = np.bincount(person * 24 + labelled.hours, minlength=len(people) * 24).reshape(-1, 24)
        venues = Venues.from_trajectories(labelled)
        venue = venues.encode(labelled)

        scales = []
        for weight, place in zip(SCALES.values(), _places(labelled.records, venue), strict=True):
            records = pd.DataFrame({"place": place, "person": person, "venue": venue})
            visits = records.groupby(["place", "person"]).size().reset_index(name="records")
            share = visits["records"] / hours.sum(axis=1)[visits["person"]]
            venues_there = visits["place"].map(records.groupby("place")["venue"].nunique())
            scales.append(visits.assign(likelihood=weight * share / venues_there))

        habits = pd.DataFrame(hours, columns=HOUR_COLUMNS)
        habits["trajectories"] = np.bincount(labels, minlength=len(people))
        return cls(venues, pd.concat(scales, ignore_index=True), habits)

    @classmethod
    def load(cls, folder: Path) -> Self:
        venues, visits, people = (pd.read_parquet(folder / name) for name in (VENUES_FILE, VISITS_FILE, PEOPLE_FILE))
        if "records" not in visits:
            visits = visits.assign(records=_recovered_records(venues, visits, people))
        return cls(Venues(venues), visits, people)

    def save(self, folder: Path) -> None:
        self.venues.table.to_parquet(folder / VENUES_FILE)
        self.visits.to_parquet(folder / VISITS_FILE)
        self.people.to_parquet(folder / PEOPLE_FILE)

    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        """A sum of rows: the prior, and for each record that of its hour and that of its spot, or set of places."""
        places, likelihoods = self._likelihoods
        scales = _places(trajectories.records, self.venues.encode(trajectories))
        rows = np.column_stack([places.get_indexer(place) for place in scales]) % likelihoods.shape[0]
        spots, spot = np.unique(rows, axis=0, return_inverse=True)
        # Many spots share their wide cells, and few people have been at a spot's venue or in its smallest cell.
        areas, area = np.unique(spots[:, 2:], axis=0, return_inverse=True)
        wide = _sum_of_rows(likelihoods, areas).toarray() + FLOOR  # [areas, people]
        near = _sum_of_rows(likelihoods, spots[:, :2]).tocoo()  # [spots, people]
        terms = np.vstack([np.log(wide), self._by_hour_and_prior])[np.append(area, len(areas) + np.arange(25))]
        terms[near.row, near.col] = np.log(near.data + wide[area[near.row], near.col])

        whose = np.concatenate(
            [trajectories.trajectory_index, trajectories.trajectory_index, np.arange(len(trajectories))]
        )
        which = np.concatenate([spot, len(spots) + trajectories.hours, np.full(len(trajectories), len(terms) - 1)])
        return sparse.csr_array((np.ones(len(whose)), (whose, which))) @ terms

    def reasons(self, trajectories: Trajectories, people: np.ndarray) -> pd.DataFrame:
        person, hour, hours = (
            people[trajectories.trajectory_index],
            trajectories.hours,
            self.people[HOUR_COLUMNS].to_numpy(),
        )
        places, table = self._by_place("records")
        support = {}
        for scale, place in zip(SCALES, _places(trajectories.records, self.venues.encode(trajectories)), strict=True):
            rows = places.get_indexer(place) % table.shape[0]
            support[scale] = Support(rows, table[rows, person], table.sum(axis=1)[rows])
        support["hour"] = Support(hour, hours[person, hour], hours.sum(axis=0)[hour])
        return reasons(trajectories, people, support, hours.sum(axis=1))

    @cached_property
    def _by_hour_and_prior(self) -> np.ndarray:
        """[25, people]: the logs of each hour's smoothed share, and of the number of trajectories."""
        hours = self.people[HOUR_COLUMNS].to_numpy(float).T
        hours = convolve1d(hours, [HOUR_SPILL, 1 - 2 * HOUR_SPILL, HOUR_SPILL], axis=0, mode="wrap") + HOUR_SMOOTHING
        return np.log(np.vstack([hours / hours.sum(axis=0), np.maximum(self.people["trajectories"], FLOOR)]))

    @cached_property
    def _likelihoods(self) -> tuple[pd.Index, sparse.csr_array]:
        return self._by_place("likelihood")

    def _by_place(self, column: str) -> tuple[pd.Index, sparse.csr_array]:
        """The known places, and a table of [places + 1, people] whose empty last row serves all others."""
        rows, places = pd.factorize(self.visits["place"])
        shape = (len(places) + 1, len(self.people))
        return places, sparse.csr_array((self.visits[column], (rows, self.visits["person"])), shape)


def _sum_of_rows(table: sparse.csr_array, rows: np.ndarray) -> sparse.csr_array:
    """A row for each row of ``rows``."""
    first, *others = (table[column] for column in rows.T)
    return sum(others, start=first)


def _recovered_records(venues: pd.DataFrame, visits: pd.DataFrame, people: pd.DataFrame) -> np.ndarray:
    """The counts behind the likelihoods, for a model that was stored without them.

    A venue that was seen in several cells is listed in one, so the others' counts come out too low. A place is certain
    if one of its visitors' counts add up to their total. The rest stay 0, and give no reasons.
    """
    totals, person = people[HOUR_COLUMNS].to_numpy().sum(axis=1), visits["person"].to_numpy()
    records = np.zeros(len(visits))
    for weight, place in zip(SCALES.values(), _places(venues, np.arange(len(venues))), strict=True):
        venues_there = visits["place"].map(pd.Series(place).value_counts()).fillna(0)
        counts = (visits["likelihood"] * venues_there).to_numpy() * totals[person] / weight
        adds_up = np.abs(np.bincount(person, counts, len(totals)) - totals) < 1e-6
        records += counts * visits["place"].isin(visits["place"][adds_up[person]]).to_numpy()
    return np.rint(records).astype(np.int64)


def _places(records: pd.DataFrame, venue: np.ndarray) -> list[np.ndarray]:
    """Each record's place at every scale. A venue's row number cannot be mistaken for the name of a cell."""
    return [venue.astype(str), *(h3_cells(records, resolution) for resolution in CELL_WEIGHTS)]
