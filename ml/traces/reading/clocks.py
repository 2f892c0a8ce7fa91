"""Time zones: the one at each point, and the way between its clock and UTC. Times here carry no zone."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import tzfpy

STEPS_A_DEGREE = 1000  # points share a look-up within about 100 m


def zones_at(longitude: np.ndarray, latitude: np.ndarray, unknown: str = "UTC") -> pd.Categorical:
    """``unknown`` is the zone of (0, 0), which is no place."""
    rounded = np.rint(longitude * STEPS_A_DEGREE).astype(np.int64), np.rint(latitude * STEPS_A_DEGREE).astype(np.int64)
    codes, cells = pd.factorize(rounded[0] * 1000 * STEPS_A_DEGREE + rounded[1])
    member = np.empty(len(cells), np.int64)
    member[codes] = np.arange(len(codes))
    points = zip(*((axis[member] / STEPS_A_DEGREE).tolist() for axis in rounded), strict=True)
    return pd.Categorical([(any(point) and tzfpy.get_tz(*point)) or unknown for point in points]).take(codes)


def one_zone(name: str, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), [name])


def offsets_at(instants: np.ndarray, zones: pd.Categorical) -> np.ndarray:
    """In seconds."""
    walls = _by_zone(instants, zones, lambda times, zone: times.tz_localize("UTC").tz_convert(zone).tz_localize(None))
    return (walls - instants) / np.timedelta64(1, "s")


def instants_of(walls: np.ndarray, zones: pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last instant at which the clock showed each time. NaT for a time that it skipped."""

    def localize(is_summer: bool) -> np.ndarray:
        return _by_zone(
            walls,
            zones,
            lambda times, zone: times.tz_localize(zone, np.full(len(times), is_summer), "NaT").tz_convert(None),
        )

    summer, winter = localize(True), localize(False)
    return np.minimum(summer, winter), np.maximum(summer, winter)


def _by_zone(
    times: np.ndarray, zones: pd.Categorical, convert: Callable[[pd.DatetimeIndex, str], pd.DatetimeIndex]
) -> np.ndarray:
    converted = np.empty_like(times)
    for code in np.unique(zones.codes):
        inside = zones.codes == code
        converted[inside] = convert(pd.DatetimeIndex(times[inside]), zones.categories[code])
    return converted
