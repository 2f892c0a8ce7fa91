"""The clock times of generated records. A generator names hours or nothing, so the rest comes from training records."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.traces.trajectories import Trajectories, positions_within

FILE = "timing.parquet"
MOST_RECORDS = 200_000
HOUR, DAY = 3600, 86_400
HOURS = 24


@dataclass(frozen=True)
class TimeSampler:
    """Times are seconds since the local midnight before a trajectory's start."""

    table: pd.DataFrame  # of a record: its trajectory's length, is_first, second of the day, gap (-1 at the last)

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
        kept = trajectories.trajectory_index % -(-len(table) // MOST_RECORDS) == 0
        return cls(table[kept].sort_values(list(table), ignore_index=True))  # sorted, so that it holds no trajectory

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / FILE).exists():
            raise InputError("This model was saved without what generating needs. Train it again.")
        return cls(pd.read_parquet(folder / FILE))

    def save(self, folder: Path) -> None:
        self.table.to_parquet(folder / FILE)

    @cached_property
    def _steps(self) -> pd.DataFrame:
        steps = self.table[self.table["gap"] >= 0]
        return steps.assign(hours=(steps["second"] % HOUR + steps["gap"]) // HOUR)

    @property
    def advances(self) -> np.ndarray:
        """For each number of hours, whether the clock ever moved on by that many from one record to the next."""
        return np.bincount(self._steps["hours"] % HOURS, minlength=HOURS) > 0

    def require_steps(self, lengths: np.ndarray) -> None:
        if self._steps.empty and lengths.max() > 1:
            raise InputError("The model saw only trajectories of one record, so it cannot make longer ones.")

    def sample(self, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A start and gaps as in training trajectories of about that length, one trajectory after another."""
        self.require_steps(lengths)
        firsts, steps = self.table[self.table["is_first"]], self._steps
        is_first, moves = positions_within(lengths) == 0, np.empty(lengths.sum(), np.int64)
        moves[is_first] = firsts["second"].to_numpy()[_Nearest(firsts["length"]).draw(lengths, random)]
        rows = _Nearest(steps["length"]).draw(np.repeat(lengths, lengths - 1), random)
        moves[~is_first] = np.maximum(steps["gap"].to_numpy()[rows], 1)
        return moves.cumsum() - np.repeat((moves.cumsum() - moves)[is_first], lengths)

    def within(self, hours: np.ndarray, lengths: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Rising times in these [trajectories, longest] hours. A gap is a training one from about the same minute."""
        count, longest = hours.shape
        advance = np.diff(hours, axis=1) % HOURS
        goes_on = np.arange(1, longest) < lengths[:, None]
        # Each record leaves a second free for every later one in its hour.
        latest = np.full(hours.shape, HOUR - 1)
        for column in reversed(range(longest - 1)):
            shares_hour = goes_on[:, column] & (advance[:, column] == 0)
            latest[shares_hour, column] = latest[shares_hour, column + 1] - 1

        times, second = np.zeros(hours.shape, np.int64), random.integers(HOUR, size=(count,))
        if longest > 1:
            from_second, gaps, elapsed = (self._steps[name].to_numpy() for name in ("second", "gap", "hours"))
            like = _Nearest(elapsed % HOURS).draw(advance[:, 0], random)
            second = np.where(goes_on[:, 0], from_second[like] % HOUR, second)
            by_minute = _Nearest(elapsed % HOURS * HOUR + from_second % HOUR // 60)
        times[:, 0] = hours[:, 0] * HOUR + np.minimum(second, latest[:, 0])
        for column in range(1, longest):
            before = times[:, column - 1]
            like = by_minute.draw(advance[:, column - 1] * HOUR + before % HOUR // 60, random)
            hour = (before // HOUR + elapsed[like]) * HOUR
            times[:, column] = np.clip(before + gaps[like], np.maximum(hour, before + 1), hour + latest[:, column])
        return times


class _Nearest:
    def __init__(self, keys: pd.Series | np.ndarray) -> None:
        self.order = np.argsort(np.asarray(keys), kind="stable")
        self.keys, self.starts, self.counts = np.unique(
            np.asarray(keys)[self.order], return_index=True, return_counts=True
        )

    def draw(self, wanted: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For each wanted key, one of the rows whose key is nearest."""
        nearest = np.searchsorted((self.keys[:-1] + self.keys[1:]) / 2, wanted)
        return self.order[self.starts[nearest] + random.integers(self.counts[nearest])]
