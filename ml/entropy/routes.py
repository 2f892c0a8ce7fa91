"""Trajectories as sequences of zones. A point is one visit to a zone, however many records it holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Routes:
    """The points of all trajectories, end to end."""

    states: np.ndarray
    lengths: np.ndarray  # points in each trajectory; 0 if it lies outside the zones

    @cached_property
    def owner(self) -> np.ndarray:
        """The trajectory of each point."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def firsts(self) -> np.ndarray:
        """For each point, where its trajectory's first point is."""
        return self.starts[self.owner]

    @property
    def lasts(self) -> np.ndarray:
        return (self.starts + self.lengths - 1)[self.owner]

    @property
    def positions(self) -> np.ndarray:
        return np.arange(len(self.states)) - self.firsts

    @cached_property
    def is_end(self) -> np.ndarray:
        return (self.positions == 0) | (self.lasts == np.arange(len(self.states)))

    @cached_property
    def destinations(self) -> np.ndarray:
        return self.states[self.lasts]

    def only(self, is_chosen: np.ndarray) -> Self:
        return type(self)(self.states[is_chosen[self.owner]], self.lengths[is_chosen])

    def between(self, is_known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each known point that has another after it in its trajectory, and that next one."""
        known = np.flatnonzero(is_known)
        follows = np.diff(self.owner[known]) == 0
        return known[:-1][follows], known[1:][follows]

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        return self.between(np.ones(len(self.states), bool))

    def count_steps(self, states: int) -> sparse.csr_array:
        """How often each state follows each other one."""
        sources, targets = (self.states[points] for points in self.steps())
        return sparse.coo_array((np.ones(len(sources), np.int64), (sources, targets)), (states, states)).tocsr()

    def total(self, points: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """For each trajectory, the sum of the values at these points, or the number of them."""
        return np.bincount(self.owner[points], values, len(self.lengths))


@dataclass(frozen=True, eq=False)
class Journeys:
    """A data set, cut and placed."""

    routes: Routes
    trajectories: pd.DataFrame  # id, person, owner (the person, or else the file's id), started (local), records
    points: pd.DataFrame  # arrived and left (UTC, of its first and last record), is_stay, minutes spent there
    sightings: pd.DataFrame  # person, state and local hour of all records, in order, less repeats
    records: int  # that were read, wild ones too
    wild: int  # records that were dropped as too fast
    outside: int  # records in no zone
    silences: int  # that a trajectory was cut at
