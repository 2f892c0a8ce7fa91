"""Scores a forecast whose hours have not come yet, by making it again from earlier days (a rolling origin)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ml.forecasting.description import Description
from ml.forecasting.generating import history_length
from ml.forecasting.model import Model
from ml.forecasting.outlook import Outlook, look_ahead, seen_before
from ml.forecasting.parameters import ForecastParameters
from ml.forecasting.sequences import Sequences
from ml.progress import Progress
from ml.traces.clock import Clock
from ml.traces.slots import Sightings

DAYS = 7
ENOUGH_FORECASTS = 200  # of one person from one start; no earlier start is added after that


def earlier_starts(start: int, steps: int, clock: Clock) -> list[int]:
    """The latest first. They share its time of day, and their forecasts overlap neither it nor each other."""
    days = math.ceil(steps / clock.day)
    return [start - back * clock.day for back in range(days, max(DAYS, days) + 1, days)]


@dataclass(frozen=True)
class Backtest:
    sequences: Sequences
    rows: dict[int, np.ndarray]  # by start, those that are forecast from there
    steps: int

    @classmethod
    def plan(
        cls, description: Description, sightings: Sightings, last_learnt: pd.Series, starts: list[int], steps: int
    ) -> Self:
        """Only people are forecast of whom the model has learnt nothing from that start on."""
        clock, length = sightings.clock, history_length(description.shape)
        near = sightings.where(sightings.table["slot"] >= starts[-1] - max(length, clock.day))
        sequences = near.sequences().coded_by(description.zone_ids)
        learnt_until = last_learnt[sequences.people].to_numpy()

        chosen: dict[int, np.ndarray] = {}
        for start in starts:
            rows = np.intersect1d(seen_before(sequences, start, length), seen_before(sequences, start + steps, steps))
            if len(rows := rows[learnt_until[rows] < start]) and sum(map(len, chosen.values())) < ENOUGH_FORECASTS:
                chosen[start] = rows
        return cls(sequences, chosen, steps)

    @property
    def forecasts(self) -> int:
        return sum(map(len, self.rows.values()))

    def run(self, model: Model, settings: ForecastParameters, progress: Progress) -> dict[int, Outlook]:
        """The forecast from each start."""
        outlooks, done = {}, 0
        for number, (start, rows) in enumerate(self.rows.items()):
            part = progress.part(done / self.forecasts, (done := done + len(rows)) / self.forecasts)
            seed = settings.seed + number
            outlooks[start] = look_ahead(model, self.sequences, rows, start, self.steps, settings.paths, seed, part)
        return outlooks
