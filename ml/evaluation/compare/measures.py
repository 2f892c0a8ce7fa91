"""What is compared. Each measure turns a sample into categories, one for each record, step, day or person."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd

from ml.metrics.divergence import DURATION_BINS, common_share, duration_bins, jsd
from ml.traces.geometry import distance
from ml.traces.trajectories import CUT_HOURS, Trajectories

METRES = [50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 200_000]
MINUTES = [5, 15, 31, 61, 121, 241, 481, 721]  # a stay of whole slots falls in the bin that ends with it
SPEEDS = [0.1, 1, 3, 6, 15, 30, 60, 120, 300]  # km/h
PLACES = [2, 3, 4, 5, 6, 8, 11, 16, 21, 31]
AXES = ["x", "y", "z"]
NONE = -1

Sample: TypeAlias = pd.DataFrame  # a row for each record; whole trajectories can be picked from it, or from several
Items = tuple[np.ndarray, np.ndarray]  # the category of each, and its person


def sample_of(part: Trajectories, people: pd.Index, zones: int) -> Sample:
    """An anonymous trajectory counts as a person."""
    records, points = part.records, part.points
    person = people.get_indexer(part.table["person"].fillna(part.table["name"]))[part.trajectory_index]
    zone, place, is_last = records["zone"].to_numpy(), records["place"].to_numpy(), np.isnan(part.gaps)
    onward, metres = np.roll(zone, -1), distance(points, np.roll(points, -1, axis=0))
    columns = {
        "person": person,
        "trajectory": part.trajectory_index,
        "day": records["local"].to_numpy("datetime64[D]").view(np.int64),
        "hour": part.hours,
        "place": place,
        "zone": zone,
        "duration": duration_bins(part.gaps),
        "jump": np.where(is_last, NONE, np.digitize(metres, METRES)),
        "speed": np.where(is_last, NONE, np.digitize(3.6 * metres / np.fmax(part.gaps, 1), SPEEDS)),
        "stay": _stays(person, records["instant"].to_numpy("datetime64[s]").view(np.int64), place),
    }
    flow = np.where(is_last | (onward == zone), NONE, zone * zones + onward)
    sample = pd.DataFrame(columns, dtype=np.int32).assign(flow=flow)
    return sample.assign(**dict(zip(AXES, points.T.astype(np.float32), strict=True)))


def _stays(person: np.ndarray, seconds: np.ndarray, place: np.ndarray) -> np.ndarray:
    """At each arrival, the time until the person is seen elsewhere, unless they fall silent for hours before that."""
    order = np.lexsort((seconds, person))
    person, seconds, place = person[order], seconds[order], place[order]
    is_cut = np.append(True, (np.diff(person) != 0) | (np.diff(seconds) > CUT_HOURS * 3600))
    arrivals = np.flatnonzero(is_cut | np.append(True, np.diff(place) != 0))
    stays = np.full(len(order), NONE)
    bins = np.digitize(np.diff(seconds[arrivals]) / 60, MINUTES)
    stays[order[arrivals[:-1]]] = np.where(is_cut[arrivals[1:]], NONE, bins)
    return stays


def _column(name: str) -> Callable[[Sample], Items]:
    return lambda sample: (sample[name].to_numpy(np.int64), sample["person"].to_numpy())


def _place_by(name: str, size: int) -> Callable[[Sample], Items]:
    return lambda sample: _column("key")(sample.assign(key=sample["place"].astype(np.int64) * size + sample[name]))


def _gyration(sample: Sample) -> Items:
    radii = sample[AXES].astype(float).groupby(sample["person"]).var(ddof=0).sum(axis=1) ** 0.5
    return np.digitize(radii, METRES), radii.index.to_numpy()


def _places_a_day(sample: Sample) -> Items:
    counts = sample.groupby(["person", "day"])["place"].nunique()
    return np.digitize(counts, PLACES), counts.index.get_level_values("person").to_numpy()


def _length(metres: int) -> str:
    return f"{metres} m" if metres < 1000 else f"{metres // 1000} km"


def _time(minutes: int) -> str:
    return f"{minutes // 5 * 5} min" if minutes < 60 else f"{minutes // 60} h"


@dataclass(frozen=True)
class Measure:
    items: Callable[[Sample], Items]
    bins: list[str] | None = None  # their labels; without them, categories are too many to draw one by one
    needs_people: bool = False
    score: Callable[[np.ndarray, np.ndarray], float | None] = jsd


LENGTH_BINS = [*map(_length, METRES), "more"]
PLACE_BINS = [str(low) if high - low == 1 else f"{low}-{high - 1}" for low, high in pairwise([1, *PLACES])]

MEASURES = {
    "jsd_place_time": Measure(_place_by("hour", 24)),
    "jsd_place_duration": Measure(_place_by("duration", DURATION_BINS)),
    "jsd_density": Measure(_column("zone")),
    "jsd_hour": Measure(_column("hour"), [str(hour) for hour in range(24)]),
    "jsd_jump": Measure(_column("jump"), LENGTH_BINS),
    "jsd_speed": Measure(_column("speed"), [*map(str, SPEEDS), "more"]),
    "jsd_gyration": Measure(_gyration, LENGTH_BINS, needs_people=True),
    "jsd_stay": Measure(_column("stay"), [*map(_time, MINUTES), "more"], needs_people=True),
    "jsd_places_a_day": Measure(_places_a_day, [*PLACE_BINS, "more"], needs_people=True),
    "common_flows": Measure(_column("flow"), score=common_share),
}
PAPER_MEASURES = ["jsd_place_time", "jsd_place_duration"]
PLACE_MEASURES = [*PAPER_MEASURES, "jsd_density", "common_flows"]
