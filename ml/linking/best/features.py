"""What each person has done before, as sparse tallies of places, hours and steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from ml.linking.reasons import Support, reasons
from ml.traces.geometry import EARTH_RADIUS, cartesian, h3_cells
from ml.traces.trajectories import Trajectories, positions_within

RESOLUTIONS = (9, 8, 7, 6, 5, 3)
PLACES = ("venue", *(f"cell_{resolution}" for resolution in RESOLUTIONS))
TRAITS: dict[str, tuple[str, ...]] = {
    **{place: (place,) for place in PLACES},
    "hour": ("hour",),
    "daypart": ("daypart", "weekend"),
    "weekday": ("weekday",),
    "pause": ("pause",),
    "length": ("length",),
    "venue_hour": ("venue", "hour"),
    "venue_daypart": ("venue", "daypart"),
    "venue_weekday": ("venue", "weekday"),
    "venue_position": ("venue", "position"),
    "area_daypart": ("cell_7", "daypart"),
    "step": ("venue", "previous"),
}
HALF_LIVES = (0.3, 0.06)  # as shares of a person's own history
PAUSE_SECONDS = [30, 120, 600, 1800, 5400, 14_400]
LENGTHS = [2, 3, 4, 6, 9, 14, 21, 32, 64]
NEIGHBOURS = 4


def describe(trajectories: Trajectories) -> pd.DataFrame:
    """Each record's point, and a key for each trait. Dates are left out: they would tell where a split was cut."""
    records, position = trajectories.records, positions_within(trajectories.lengths)
    lengths, weekday = trajectories.lengths[trajectories.trajectory_index], records["local"].dt.day_of_week
    facts = pd.DataFrame(
        {
            "venue": records["venue"],
            **{f"cell_{resolution}": h3_cells(records, resolution) for resolution in RESOLUTIONS},
            "previous": records["venue"].shift().mask(position == 0, ""),
            "hour": trajectories.hours,
            "daypart": trajectories.hours // 4,
            "weekday": weekday.astype(np.int64),
            "weekend": weekday >= 5,
            "pause": np.digitize(np.nan_to_num(trajectories.gaps, nan=-1), [0, *PAUSE_SECONDS]),
            "length": np.digitize(lengths, LENGTHS),
            "position": (position == 0) + 2 * (position == lengths - 1),
        }
    )
    keys = {name: pd.util.hash_pandas_object(facts[list(by)], index=False) for name, by in TRAITS.items()}
    return records[["longitude", "latitude"]].assign(**keys)


def relative_ages(labels: np.ndarray) -> np.ndarray:
    """For trajectories in order of time: the share of its person's trajectories that come later."""
    by_person = pd.Series(labels).groupby(labels)
    return (by_person.cumcount(ascending=False) / by_person.transform("size")).to_numpy()


class Tally(NamedTuple):
    keys: pd.Index
    pairs: sparse.csr_array  # [keys + 1, people]: a row of ``sums``, or 0; the last row serves unknown keys
    sums: np.ndarray  # [pairs + 1, weights]
    records: np.ndarray  # [keys + 1], of everyone
    people: np.ndarray  # [keys + 1]

    @classmethod
    def of(cls, keys: pd.Series, person: np.ndarray, people: int, weights: np.ndarray) -> Self:
        rows, known = pd.factorize(keys)
        pairs, pair = np.unique(rows * people + person, return_inverse=True)
        table = sparse.csr_array((np.arange(len(pairs)) + 1, np.divmod(pairs, people)), (len(known) + 1, people))
        sums = np.stack([np.bincount(pair + 1, weight) for weight in weights.T], axis=1).astype(np.float32)
        return cls(known, table, sums, np.bincount(rows, minlength=len(known) + 1), np.diff(table.indptr))

    def find(self, keys: pd.Series) -> np.ndarray:
        return self.keys.get_indexer(keys) % (len(self.keys) + 1)

    def at(self, rows: np.ndarray, people: np.ndarray) -> np.ndarray:
        """[records, candidates, weights] for rows [records] and people [records, candidates]."""
        return self.sums[self.pairs[np.repeat(rows, people.shape[1]), people.ravel()].reshape(people.shape)]


@dataclass(frozen=True)
class Habits:
    records: pd.DataFrame  # as from ``describe``, with person (a position) and age
    people: int

    @cached_property
    def person(self) -> np.ndarray:
        return self.records["person"].to_numpy()

    @cached_property
    def weights(self) -> np.ndarray:
        """[records, weights]: 1, and then what is left of a record at each half-life."""
        return 0.5 ** (self.records["age"].to_numpy()[:, None] / np.array([np.inf, *HALF_LIVES]))

    @cached_property
    def totals(self) -> np.ndarray:
        return self._by_person(self.weights)

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        return {name: Tally.of(self.records[name], self.person, self.people, self.weights) for name in TRAITS}

    @cached_property
    def novelty(self) -> np.ndarray:
        """[people, places]: the share of a person's records that are their only one there (Good and Turing)."""
        alone = [~self.records.duplicated(["person", place], keep=False) for place in PLACES]
        return (self._by_person(np.stack(alone, axis=1)) + 0.5) / (self.totals[:, :1] + 1)

    def metres(self, points: np.ndarray, people: np.ndarray) -> np.ndarray:
        """[records, candidates, NEIGHBOURS]: straight through the Earth to the candidate's nearest venues."""
        asked = _apart(np.repeat(points, people.shape[1], axis=0), people.ravel())
        metres, _ = self._tree.query(asked, NEIGHBOURS, distance_upper_bound=2 * EARTH_RADIUS)
        return np.minimum(metres, 2 * EARTH_RADIUS).reshape(*people.shape, NEIGHBOURS)

    def reasons(self, trajectories: Trajectories, people: np.ndarray) -> pd.DataFrame:
        described, person, support = describe(trajectories), people[trajectories.trajectory_index, None], {}
        for trait in (*PLACES, "hour"):
            tally = self.tallies[trait]
            rows = tally.find(described[trait])
            support[trait] = Support(rows, tally.at(rows, person)[:, 0, 0].astype(np.float64), tally.records[rows])
        return reasons(trajectories, people, support, self.totals[:, 0])

    @cached_property
    def _tree(self) -> KDTree:
        venues = self.records.drop_duplicates(["person", "venue"])
        return KDTree(_apart(cartesian(venues), venues["person"].to_numpy()))

    def _by_person(self, values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(self.person, column, self.people) for column in values.T], axis=1)


def _apart(points: np.ndarray, people: np.ndarray) -> np.ndarray:
    """A fourth axis gives each person a world of their own, so that one tree serves all."""
    return np.column_stack([points, people * 4 * EARTH_RADIUS])
