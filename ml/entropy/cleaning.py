"""Finds speed outliers and silences, with limits that follow the data's own sampling rate.

A silence is an unusually long time between two records in different zones. Either would teach the chain a step that
nobody can take.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ml.entropy.config import DEFAULT_MAX_SPEED, EntropyParameters
from ml.traces.geometry import cartesian, distance
from ml.traces.records import Traces
from ml.traces.speed import within_speed
from ml.traces.zones import Zones

SAMPLE_SIZE = 200_000  # pairs of consecutive records
AIRLINER_SPEED = 1000  # km/h
MIN_SILENCE_MINUTES = 2
SILENCE_FACTOR = 3  # a silence lasts more than this many usual intervals
MIN_STEPS_PER_PERSON = 10  # to estimate a person's own usual interval
MINUTE = pd.Timedelta(minutes=1)


@dataclass(frozen=True)
class CleaningLimits:
    """Either limit may be infinite. The fields' names are keys of the report."""

    max_speed: float  # km/h
    silence_minutes: float

    @classmethod
    def estimate(cls, chunks: Iterable[Traces], n_records: int, zones: Zones, parameters: EntropyParameters) -> Self:
        """A limit that the settings leave empty comes from a sample of the steps. The chunks hold ``n_records``."""
        samples = [_sample_steps(chunk.records, SAMPLE_SIZE / n_records, zones, parameters) for chunk in chunks]
        minutes, speeds = np.concatenate([np.empty((2, 0)), *samples], axis=1)
        max_speed, silence = DEFAULT_MAX_SPEED, np.inf
        if len(minutes):
            # If over 10% of the steps are fast, the travellers are fast or the clock is too coarse to give speeds.
            if (p90 := np.quantile(speeds, 0.9, method="lower")) > DEFAULT_MAX_SPEED / 2:
                max_speed = np.ceil(2 * p90) if p90 < AIRLINER_SPEED else np.inf
            # Tukey's fence on a log scale. It lies far out for check-ins, whose intervals vary widely.
            q1, q3 = np.quantile(np.maximum(minutes, 1 / 60), [0.25, 0.75])
            silence = max(MIN_SILENCE_MINUTES, round(q3 * max(SILENCE_FACTOR, (q3 / q1) ** 1.5), 1))
        return cls(parameters.max_speed or float(max_speed), parameters.silence_minutes or float(silence))


def has_plausible_speed(records: pd.DataFrame, limits: CleaningLimits, parameters: EntropyParameters) -> np.ndarray:
    """False for speed outliers. No speed is taken across a gap, in which someone may well have flown."""
    mask = np.ones(len(records), bool)
    if np.isfinite(limits.max_speed):
        order, same_track = _sort_by_track(records, parameters)
        fixes = records[["instant", "longitude", "latitude"]].iloc[order]
        same_track &= (fixes["instant"].diff() / MINUTE <= parameters.gap_minutes).to_numpy()
        mask[order] = within_speed(fixes.assign(person=np.cumsum(~same_track)), limits.max_speed)
    return mask


def follows_silence(records: pd.DataFrame, limits: CleaningLimits, parameters: EntropyParameters) -> np.ndarray:
    """Whether each record, in order of trajectory ``number``, is the first in a new zone after a silence.

    Time spent outside the zones counts as a silence too.
    """
    located = records.loc[records["state"] >= 0, ["number", "state", "instant", "owner"]]
    is_step = (located["number"].diff() == 0) & (located["state"].diff() != 0)
    minutes = (located["instant"].diff() / MINUTE)[is_step]
    is_silence = minutes > limits.silence_minutes
    if parameters.silence_minutes is None:
        # One device may report far less often than the rest.
        by_owner = minutes.groupby(located["owner"][is_step])
        has_few_steps = by_owner.transform("size") < MIN_STEPS_PER_PERSON
        is_silence &= has_few_steps | (minutes > SILENCE_FACTOR * by_owner.transform("median"))
    return is_silence.reindex(records.index, fill_value=False).to_numpy(bool)


def _sort_by_track(records: pd.DataFrame, parameters: EntropyParameters) -> tuple[np.ndarray, np.ndarray]:
    """An order that keeps each track together, and whether each record in it is on the track of the one before.

    A track is one of the file's own trajectories, or else all of a person's records.
    """
    ids = records["trajectory"].where(records["person"].isna() | parameters.own_trajectories)
    tracks = records.groupby(["person", ids], dropna=False).ngroup().to_numpy()
    order = np.argsort(tracks, kind="stable")
    has_owner = (records["person"].notna() | ids.notna()).to_numpy()
    return order, (np.diff(tracks[order], prepend=-1) == 0) & has_owner[order]


def _sample_steps(records: pd.DataFrame, share: float, zones: Zones, parameters: EntropyParameters) -> np.ndarray:
    """[2, steps]: the minutes and km/h of a random share of the steps between two zones."""
    order, same_track = _sort_by_track(records, parameters)
    sampled = np.flatnonzero(same_track & (np.random.default_rng(0).random(len(records)) < share))
    if not len(sampled):
        return np.empty((2, 0))
    pairs = records.iloc[order[np.append(sampled - 1, sampled)]]
    sources, targets = np.split(zones.locate(pairs["longitude"], pairs["latitude"]).codes, 2)
    start, end = np.split(pairs["instant"].to_numpy("datetime64[us]"), 2)
    minutes, metres = (end - start) / np.timedelta64(1, "m"), distance(*np.split(cartesian(pairs), 2))
    speeds = np.divide(0.06 * metres, minutes, out=np.full(len(sampled), np.inf), where=minutes > 0)
    return np.stack([minutes, speeds])[:, (sources != targets) & (sources >= 0) & (targets >= 0)]
