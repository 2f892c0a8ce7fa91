"""Invents people from a release. It never sees the data, so any number of samples costs no more privacy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ml.progress import ProgressCallback
from ml.synthesis.chains import Table
from ml.synthesis.order import CHUNK_RECORDS, Order, new_ids
from ml.synthesis.parameters import PRIVATE_LABEL, GenerateParameters, require_output_size
from ml.synthesis.private.habits import Habits
from ml.synthesis.private.release import Release
from ml.synthesis.private.tallies import END, GAP_SECONDS, MOVE, PARTS, STAY, TRAJECTORIES
from ml.traces.provenance import Provenance
from ml.traces.trajectories import CUT_HOURS

PERIODS_AT_ONCE = 20 * CHUNK_RECORDS
LONGEST = 360  # records of a trajectory
PERIOD_SECONDS = CUT_HOURS * 3600
UNCOUNTED_PEOPLE = 100
TOO_NOISY = (
    f"The noise hides how many people there were, so {UNCOUNTED_PEOPLE} were made unless you asked for a number, each "
    "with one trajectory. Expect little likeness to the real data."
)


def from_release(folder: Path, settings: GenerateParameters, dataset: object) -> Order:
    release = Release.load(folder)
    frame, random, habits = release.frame, np.random.default_rng(settings.seed), Habits.of(release)
    days = pd.date_range(settings.start or frame.first_day, periods=settings.days or frame.n_days)
    counts = _trajectory_counts(release, settings.people, len(days), random)
    records = int(counts.sum() * min(habits.steps.sum() / habits.steps[:, END].sum(), LONGEST))
    require_output_size(records)
    ids, centres = new_ids(len(counts), folder, settings), frame.centres.iloc[release.sampled_zones]

    def chunks(progress: ProgressCallback) -> Iterator[pd.DataFrame]:
        at_once = max(min(PERIODS_AT_ONCE // (PARTS * len(days)), 10 * CHUNK_RECORDS * len(counts) // records), 1)
        for first in range(0, len(counts), at_once):
            person, day, seconds = _starts(habits, counts[first : first + at_once], days, random)
            trajectory, seconds, zone = _walk(habits, seconds, random)
            local = days[day[trajectory]] + pd.to_timedelta(seconds, unit="s")
            instants = local.tz_localize(release.timezone, np.ones(len(local), bool), nonexistent="NaT")
            made = centres.iloc[zone].assign(person=ids[first + person[trajectory]], instant=instants.tz_convert("UTC"))
            yield made[instants.notna()]
            progress(min((first + at_once) / len(counts), 1))

    provenance = Provenance.for_private_model(f"{PRIVATE_LABEL} (ε = {release.epsilon:g})", frame)
    return Order(provenance, release.timezone, len(counts), chunks, [TOO_NOISY] * (not release.people.any()))


def _trajectory_counts(release: Release, people: int | None, days: int, random: np.random.Generator) -> np.ndarray:
    known = release.people
    if not known.any():
        return np.ones(people or UNCOUNTED_PEOPLE, int)
    bins = random.choice(len(known), people or max(round(known.sum()), 1), p=known / known.sum())
    in_period = np.floor(TRAJECTORIES[bins] * 2 ** random.random(len(bins)))
    return np.clip(in_period * days / release.frame.n_days + random.random(len(bins)), 1, PARTS * days).astype(int)


def _starts(
    habits: Habits, counts: np.ndarray, days: pd.DatetimeIndex, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The person, the day and the second of each trajectory. One person's fall in different periods."""
    hours = habits.starts[days.day_of_week].reshape(-1, CUT_HOURS)
    turns = np.argsort(random.exponential(size=(len(counts), len(hours))) / hours.sum(axis=1), axis=1)
    person, turn = np.nonzero(np.arange(len(hours)) < counts[:, None])
    period = turns[person, turn]
    hour = period % PARTS * CUT_HOURS + Table(hours).draw(period, random)
    return person, period // PARTS, hour * 3600 + random.integers(3600, size=len(hour))


def _walk(habits: Habits, seconds: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """The trajectory, the second and the zone of each record."""
    steps, gaps = Table(habits.steps), Table(habits.gaps)
    trajectory, zone = np.arange(len(seconds)), Table(habits.visits).draw(seconds // 3600, random)
    records: list[tuple[np.ndarray, ...]] = []
    while len(trajectory) and len(records) < LONGEST:
        records.append((trajectory, seconds, zone))
        step, left = steps.draw(seconds // 3600, random), PERIOD_SECONDS - 1 - seconds % PERIOD_SECONDS
        goes_on = (step != END) & (left > 0)
        trajectory, seconds, zone, step, left = (each[goes_on] for each in (trajectory, seconds, zone, step, left))
        gap_bin = gaps.draw(step - STAY, random)
        gap = random.integers(GAP_SECONDS[gap_bin], GAP_SECONDS[gap_bin + 1]) + 1
        seconds = seconds + np.where(gap <= left, gap, random.integers(left) + 1)
        for hour in np.unique(seconds[step == MOVE] // 3600):
            movers = (step == MOVE) & (seconds // 3600 == hour)
            origins, rows = np.unique(zone[movers], return_inverse=True)
            onward = habits.onward(hour, origins)
            zone[movers] = Table(onward / onward.sum(axis=1, keepdims=True)).draw(rows, random)
    return [np.concatenate(column) for column in zip(*records, strict=True)]
