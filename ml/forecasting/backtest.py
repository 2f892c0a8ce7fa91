"""Scores a forecast whose hours have not come yet, by making it again from earlier days (a rolling origin)."""

import math

import numpy as np
import pandas as pd

from ml.forecasting.clock import Clock
from ml.forecasting.generating import history_length
from ml.forecasting.model import Model
from ml.forecasting.outlook import Outlook, look_ahead, seen_before
from ml.forecasting.parameters import ForecastParameters
from ml.forecasting.sightings import Sightings
from ml.progress import Progress

DAYS = 7
ENOUGH_FORECASTS = 200  # of one person from one start; no earlier start is added after that


def earlier_starts(start: int, steps: int, clock: Clock) -> list[int]:
    """The latest first. They share its time of day, and their forecasts overlap neither it nor each other."""
    days = math.ceil(steps / clock.day)
    return [start - back * clock.day for back in range(days, max(DAYS, days) + 1, days)]


def backtest(
    model: Model,
    sightings: Sightings,
    last_learnt: pd.Series,
    starts: list[int],
    steps: int,
    settings: ForecastParameters,
    progress: Progress,
) -> tuple[dict[int, Outlook], pd.Index]:
    """The forecast from each start, and the person of each row.

    Only people are forecast of whom the model has learnt nothing from that start on.
    """
    clock, length = sightings.clock, history_length(model.description.shape)
    near = sightings.where(sightings.table["slot"] >= starts[-1] - max(length, clock.day))
    sequences = near.sequences().coded_by(model.description.zone_ids)
    learnt_until = last_learnt[sequences.people].to_numpy()

    chosen: dict[int, np.ndarray] = {}
    for start in starts:
        rows = np.intersect1d(seen_before(sequences, start, length), seen_before(sequences, start + steps, steps))
        if len(rows := rows[learnt_until[rows] < start]) and sum(map(len, chosen.values())) < ENOUGH_FORECASTS:
            chosen[start] = rows
    outlooks = {}
    for number, (start, rows) in enumerate(chosen.items()):
        part = progress.part(number / len(chosen), (number + 1) / len(chosen))
        outlooks[start] = look_ahead(model, sequences, rows, start, steps, settings.paths, settings.seed + number, part)
    return outlooks, sequences.people
