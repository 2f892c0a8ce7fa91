"""Which fixes are wild and which silences are too long, by the data's own sampling.

Either would teach the chain a short cut that nobody can take.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ml.entropy.config import LEAST_MAX_SPEED, EntropyParameters
from ml.traces.geometry import cartesian, distance
from ml.traces.records import Traces
from ml.traces.speed import within_speed
from ml.traces.zones import Zones

SAMPLE = 200_000  # pairs of consecutive records
AIRLINER_SPEED = 1000  # km/h
LEAST_SILENCE = 2  # minutes
INTERVALS = 3  # a silence lasts more than so many usual intervals
FEWEST_STEPS = 10  # for a person to have a usual interval of their own
MINUTE = pd.Timedelta(minutes=1)


@dataclass(frozen=True)
class Limits:
    """Either may be infinite."""

    max_speed: float  # km/h
    silence_minutes: float

    @classmethod
    def estimate(cls, chunks: Iterable[Traces], records: int, zones: Zones, parameters: EntropyParameters) -> Self:
        """Those that the settings leave empty come from a sample of the steps."""
        samples = [_sample_steps(chunk.records, SAMPLE / records, zones, parameters) for chunk in chunks]
        minutes, speeds = np.concatenate([np.empty((2, 0)), *samples], axis=1)
        max_speed, silence = LEAST_MAX_SPEED, np.inf
        if len(minutes):
            # Where over a tenth of the steps are fast, the travellers are fast or the clock cannot tell speeds.
            if (fast := np.quantile(speeds, 0.9, method="lower")) > LEAST_MAX_SPEED / 2:
                max_speed = np.ceil(2 * fast) if fast < AIRLINER_SPEED else np.inf
            # Tukey's fence on a log scale. It lies far out for check-ins, whose intervals vary widely.
            low, high = np.quantile(np.maximum(minutes, 1 / 60), [0.25, 0.75])
            silence = max(LEAST_SILENCE, round(high * max(INTERVALS, (high / low) ** 1.5), 1))
        return cls(parameters.max_speed or float(max_speed), parameters.silence_minutes or float(silence))


def is_plausible(records: pd.DataFrame, limits: Limits, parameters: EntropyParameters) -> np.ndarray:
    """False for wild fixes. Nothing is compared across a gap, in which someone may well have flown."""
    is_kept = np.ones(len(records), bool)
    if np.isfinite(limits.max_speed):
        order, follows = _tracks(records, parameters)
        fixes = records[["instant", "longitude", "latitude"]].iloc[order]
        follows &= (fixes["instant"].diff() / MINUTE <= parameters.gap_minutes).to_numpy()
        is_kept[order] = within_speed(fixes.assign(person=np.cumsum(~follows)), limits.max_speed)
    return is_kept


def ends_silence(records: pd.DataFrame, limits: Limits, parameters: EntropyParameters) -> np.ndarray:
    """Whether each record, in order of trajectory ``number``, is the first in a new zone after a silence.

    Time spent outside the zones is a silence too.
    """
    located = records.loc[records["state"] >= 0, ["number", "state", "instant", "owner"]]
    is_step = (located["number"].diff() == 0) & (located["state"].diff() != 0)
    minutes = (located["instant"].diff() / MINUTE)[is_step]
    is_silence = minutes > limits.silence_minutes
    if parameters.silence_minutes is None:
        # One device may report far less often than the rest.
        own = minutes.groupby(located["owner"][is_step])
        is_silence &= (own.transform("size") < FEWEST_STEPS) | (minutes > INTERVALS * own.transform("median"))
    return is_silence.reindex(records.index, fill_value=False).to_numpy(bool)


def _tracks(records: pd.DataFrame, parameters: EntropyParameters) -> tuple[np.ndarray, np.ndarray]:
    """An order that keeps each of the file's trajectories together, and whether a record there follows on the last."""
    ids = records["trajectory"].where(records["person"].isna() | parameters.own_trajectories)
    tracks = records.groupby(["person", ids], dropna=False).ngroup().to_numpy()
    order = np.argsort(tracks, kind="stable")
    has_owner = (records["person"].notna() | ids.notna()).to_numpy()
    return order, (np.diff(tracks[order], prepend=-1) == 0) & has_owner[order]


def _sample_steps(records: pd.DataFrame, share: float, zones: Zones, parameters: EntropyParameters) -> np.ndarray:
    """[minutes and km/h, steps]"""
    order, follows = _tracks(records, parameters)
    drawn = np.flatnonzero(follows & (np.random.default_rng(0).random(len(records)) < share))
    if not len(drawn):
        return np.empty((2, 0))
    pairs = records.iloc[order[np.append(drawn - 1, drawn)]]
    before, after = np.split(zones.locate(pairs["longitude"], pairs["latitude"]).codes, 2)
    start, end = np.split(pairs["instant"].to_numpy("datetime64[us]"), 2)
    minutes, metres = (end - start) / np.timedelta64(1, "m"), distance(*np.split(cartesian(pairs), 2))
    speeds = np.divide(0.06 * metres, minutes, out=np.full(len(drawn), np.inf), where=minutes > 0)
    return np.stack([minutes, speeds])[:, (before != after) & (before >= 0) & (after >= 0)]
