"""What gets recorded of the trips: check-ins that people choose to make, and the fixes that their phones report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ml.simulation.layout import CityLayout, day_starts, to_degrees, to_instants
from ml.simulation.people import HOME, Residents

BLOCK_KM = 0.7  # between main streets
MOVING_RATE_FACTOR = 8  # phones report this many times as often on the move
BATCH_SIZE = 1000  # people; it bounds the memory that fixes take


def sample_checkins(
    layout: CityLayout, residents: Residents, trips: pd.DataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    """Records at venues, with the ``day`` of their trip. ``person`` is a row number of ``residents``."""
    visits = trips[trips["venue"] != HOME]
    at_work = (layout.venues["category"] == "Office").to_numpy()[visits["venue"]]
    visits = visits[rng.random(len(visits)) < residents.checkin_prob[visits["person"]] * np.where(at_work, 0.7, 1)]
    longitude, latitude = to_degrees(layout.venues[["x", "y"]].to_numpy()).round(6)[visits["venue"]].T
    return pd.DataFrame(
        {
            "person": visits["person"].to_numpy(),
            "day": visits["day"].to_numpy(),
            "instant": to_instants(visits["arrive"].to_numpy() + rng.uniform(0, 0.1, len(visits))),
            "longitude": longitude,
            "latitude": latitude,
            "venue": make_ids("v", len(layout.venues)).take(visits["venue"]),
            "category": layout.venues["category"].array.take(visits["venue"].to_numpy()),
        }
    )


def sample_fixes(
    residents: Residents, trips: pd.DataFrame, days: int, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """GPS fixes over the first days, by person and time. ``person`` is a row number of ``residents``."""
    for first in range(0, len(residents), BATCH_SIZE):
        batch = np.arange(first, min(first + BATCH_SIZE, len(residents)))
        start, stop = trips["person"].searchsorted([first, first + BATCH_SIZE])
        yield _batch_fixes(residents, batch, trips.iloc[start:stop], days, rng)


def make_ids(prefix: str, n: int) -> pd.Index:
    """Ids of one width, so that they sort as their numbers do."""
    return pd.Index([f"{prefix}{number:0{len(str(n))}d}" for number in range(1, n + 1)])


def _batch_fixes(
    residents: Residents, batch: np.ndarray, trips: pd.DataFrame, days: int, rng: np.random.Generator
) -> pd.DataFrame:
    person, hour = _fix_times(residents, batch, trips, days, rng)
    accuracy = np.where(rng.random(len(hour)) < 0.03, 20, 1) * rng.lognormal(np.log(14), 0.6, len(hour)) + 3
    # An accuracy is the radius that holds 68% of fixes, which is 1.51 standard deviations in two dimensions.
    error_km = rng.normal(size=(len(hour), 2)) * accuracy[:, None] / 1510
    longitude, latitude = to_degrees(_positions(residents, trips, person, hour) + error_km).round(6).T
    fixes = pd.DataFrame(
        {
            "person": person,
            "instant": to_instants(hour),
            "longitude": longitude,
            "latitude": latitude,
            "accuracy": accuracy.round().astype(np.float32),
        }
    )
    return fixes.drop_duplicates(["person", "instant"])


def _fix_times(
    residents: Residents, batch: np.ndarray, trips: pd.DataFrame, days: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The person and hour of each fix. A phone reports steadily, more often on the move, and never while off."""
    starts = day_starts(days + 1)
    rate = residents.fixes_per_hour
    steady = np.repeat(batch, rng.poisson(rate[batch] * starts[-1]))
    depart, length = trips["depart"].to_numpy(), (trips["arrive"] - trips["depart"]).to_numpy()
    trip = np.repeat(np.arange(len(trips)), rng.poisson(rate[trips["person"]] * (MOVING_RATE_FACTOR - 1) * length))
    person = np.concatenate([steady, trips["person"].to_numpy()[trip]])
    hour = np.concatenate(
        [rng.uniform(0, starts[-1], len(steady)), depart[trip] + rng.random(len(trip)) * length[trip]]
    )
    person, hour = person[hour < starts[-1]], hour[hour < starts[-1]]

    # Some days a phone is left off, and on others its battery dies. Either way it is back by the next day.
    shape = (len(batch), days)
    off_prob = rng.beta(1.5, 12, (len(batch), 1))
    dies_at = np.where(rng.random(shape) < 2 * off_prob, rng.uniform(13, 23, shape), np.inf)
    dies_at[rng.random(shape) < off_prob] = 0
    day = starts.searchsorted(hour, side="right") - 1
    asleep = (hour - starts[day] < 6) & (rng.random(len(hour)) < 0.5)
    is_recorded = (hour - starts[day] < dies_at[person - batch[0], day]) & ~asleep
    order = np.lexsort((hour[is_recorded], person[is_recorded]))
    return person[is_recorded][order], hour[is_recorded][order]


def _positions(residents: Residents, trips: pd.DataFrame, person: np.ndarray, hour: np.ndarray) -> np.ndarray:
    """Where each person truly is at that hour: at home, where their last trip led, or on its way."""
    queries = pd.DataFrame({"person": person, "hour": hour}).sort_values("hour")
    origins = trips.groupby("person")[["x", "y"]].shift().add_prefix("from_")
    by_departure = pd.concat([trips, origins], axis=1).sort_values("depart")
    last = (
        pd.merge_asof(queries, by_departure, left_on="hour", right_on="depart", by="person")
        .set_index(queries.index)
        .sort_index()
    )
    home = residents.home[person]
    origin, target = (last[columns].to_numpy() for columns in (["from_x", "from_y"], ["x", "y"]))
    origin, target = np.where(np.isnan(origin), home, origin), np.where(np.isnan(target), home, target)
    share = ((last["hour"] - last["depart"]) / (last["arrive"] - last["depart"])).to_numpy()
    moving = share < 1
    target[moving] = _along_streets(origin[moving], target[moving], share[moving])
    return target


def _along_streets(origin: np.ndarray, target: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The point at that share of a route: across to a main street, up it, along another, and up to the door."""
    low, high = np.minimum(origin, target), np.maximum(origin, target)
    nearest_streets = np.round(np.column_stack([origin[:, 0], target[:, 1]]) / BLOCK_KM) * BLOCK_KM
    crossing = np.where(high - low > BLOCK_KM, nearest_streets, np.clip(nearest_streets, low, high))
    legs = np.column_stack([crossing - origin, target - crossing])  # east, north, east, north
    lengths = np.abs(legs)
    before = lengths.cumsum(axis=1) - lengths
    covered = np.sign(legs) * np.clip((share * lengths.sum(axis=1))[:, None] - before, 0, lengths)
    return origin + covered[:, :2] + covered[:, 2:]
