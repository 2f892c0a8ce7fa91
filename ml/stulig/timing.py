"""The clock times of generated records. A generator gives at most the hour, so the rest is resampled from training."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.traces.trajectories import Trajectories, positions_within

TIMING_FILE = "timing.parquet"
MAX_RECORDS = 200_000
HOUR, DAY = 3600, 86_400  # in seconds
HOURS_PER_DAY = 24


@dataclass(frozen=True)
class TimeSampler:
    """Times are in seconds since the local midnight before a trajectory's start."""

    # A row for each training record: length (of its trajectory), is_first, second (of the day), and gap (seconds to
    # the next record, or -1 at the last).
    table: pd.DataFrame

    @classmethod
    def fit(cls, trajectories: Trajectories) -> Self:
        local = trajectories.records["local"].to_numpy("datetime64[s]").view(np.int64)
        table = pd.DataFrame(
            {
                "length": trajectories.lengths[trajectories.trajectory_index],
                "is_first": positions_within(trajectories.lengths) == 0,
                "second": local % DAY,
                "gap": np.nan_to_num(trajectories.gaps, nan=-1).astype(np.int64),
            }
        )
        kept = trajectories.trajectory_index % math.ceil(len(table) / MAX_RECORDS) == 0
        # Sorted, so that no real trajectory can be read from it.
        return cls(table[kept].sort_values(list(table), ignore_index=True))

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / TIMING_FILE).exists():
            raise InputError("This model was saved without what generating needs. Train it again.")
        return cls(pd.read_parquet(folder / TIMING_FILE))

    def save(self, folder: Path) -> None:
        self.table.to_parquet(folder / TIMING_FILE)

    @property
    def seen_hour_steps(self) -> np.ndarray:
        """[24]: whether the clock's hour ever advanced by that many from one training record to the next."""
        return np.bincount(self._steps["hours"] % HOURS_PER_DAY, minlength=HOURS_PER_DAY) > 0

    def check_lengths(self, lengths: np.ndarray) -> None:
        if self._steps.empty and lengths.max() > 1:
            raise InputError("The model saw only trajectories of one record, so it cannot make longer ones.")

    def sample(self, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The time of each record, with a start and gaps from training trajectories of about the same length."""
        self.check_lengths(lengths)
        firsts, steps = self.table[self.table["is_first"]], self._steps
        is_first, increments = positions_within(lengths) == 0, np.empty(lengths.sum(), np.int64)
        increments[is_first] = firsts["second"].to_numpy()[_NearestKey(firsts["length"]).sample(lengths, rng)]
        rows = _NearestKey(steps["length"]).sample(np.repeat(lengths, lengths - 1), rng)
        increments[~is_first] = np.maximum(steps["gap"].to_numpy()[rows], 1)
        total = increments.cumsum()
        return total - np.repeat((total - increments)[is_first], lengths)

    def sample_within_hours(self, hours: np.ndarray, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Strictly rising times within ``hours``, padded like them to [trajectories, longest].

        Each gap is that of a training record from about the same minute, whose clock advanced by as many hours.
        """
        count, longest = hours.shape
        hour_steps = np.diff(hours, axis=1) % HOURS_PER_DAY
        has_next = np.arange(1, longest) < lengths[:, None]
        # Each record leaves a second free for every later record in its hour.
        latest = np.full(hours.shape, HOUR - 1)
        for position in reversed(range(longest - 1)):
            shares_hour = has_next[:, position] & (hour_steps[:, position] == 0)
            latest[shares_hour, position] = latest[shares_hour, position + 1] - 1

        times, second = np.zeros(hours.shape, np.int64), rng.integers(HOUR, size=(count,))
        if longest > 1:
            seconds, gaps, elapsed_hours = (self._steps[name].to_numpy() for name in ("second", "gap", "hours"))
            rows = _NearestKey(elapsed_hours % HOURS_PER_DAY).sample(hour_steps[:, 0], rng)
            second = np.where(has_next[:, 0], seconds[rows] % HOUR, second)
            by_step_and_minute = _NearestKey(elapsed_hours % HOURS_PER_DAY * HOUR + seconds % HOUR // 60)
        times[:, 0] = hours[:, 0] * HOUR + np.minimum(second, latest[:, 0])
        for position in range(1, longest):
            previous = times[:, position - 1]
            rows = by_step_and_minute.sample(hour_steps[:, position - 1] * HOUR + previous % HOUR // 60, rng)
            hour_start = (previous // HOUR + elapsed_hours[rows]) * HOUR
            earliest = np.maximum(hour_start, previous + 1)
            times[:, position] = np.clip(previous + gaps[rows], earliest, hour_start + latest[:, position])
        return times

    @cached_property
    def _steps(self) -> pd.DataFrame:
        """The records that have a next one, with the ``hours`` by which the clock advances until then."""
        steps = self.table[self.table["gap"] >= 0]
        return steps.assign(hours=(steps["second"] % HOUR + steps["gap"]) // HOUR)


class _NearestKey:
    def __init__(self, keys: pd.Series | np.ndarray) -> None:
        self.order = np.argsort(np.asarray(keys), kind="stable")
        self.keys, self.starts, self.counts = np.unique(
            np.asarray(keys)[self.order], return_index=True, return_counts=True
        )

    def sample(self, queries: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each query, a random row among those whose key is nearest."""
        nearest = np.searchsorted((self.keys[:-1] + self.keys[1:]) / 2, queries)
        return self.order[self.starts[nearest] + rng.integers(self.counts[nearest])]
