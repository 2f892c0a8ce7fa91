"""Time zones: the one at each point, and the way between its clock and UTC. Times here carry no zone."""

from collections.abc import Callable
from functools import cache, partial
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import tzfpy

STEPS_A_DEGREE = 1000  # points share a look-up within about 100 m
ROW_STEPS = 181 * STEPS_A_DEGREE
REMEMBERED_SQUARES = 200_000


_available_timezones = cache(available_timezones)  # listing them opens hundreds of files


def is_timezone(name: str) -> bool:
    # "localtime" is the server's own setting, which some systems list among the zones.
    return name in _available_timezones() and name not in ("localtime", "Factory")


def validate_timezone(name: str | None) -> str | None:
    """The validator of a time zone setting."""
    if name is not None and not is_timezone(name):
        raise ValueError(f"{name!r} is not a time zone. Give an IANA name such as America/New_York, or UTC.")
    return name


class TimezoneFinder:
    """Remembers what it has looked up, since traces keep to the same streets."""

    def __init__(self, unknown: str = "UTC") -> None:
        self._unknown = unknown  # the zone of (0, 0), which is no place
        self._names = pd.Index(sorted({*tzfpy.timezonenames(), unknown}))
        self._known = pd.Series([], np.array([], np.int64), np.int16)  # by square, the position in `_names`

    def timezones_at(self, longitude: np.ndarray, latitude: np.ndarray) -> pd.Categorical:
        east, north = (np.rint(axis * STEPS_A_DEGREE).astype(np.int64) for axis in (longitude + 180, latitude + 90))
        rows, squares = pd.factorize(east * ROW_STEPS + north)
        codes = self._known.reindex(squares, fill_value=-1).to_numpy(copy=True)
        new = squares[codes < 0]
        x, y = new // ROW_STEPS / STEPS_A_DEGREE - 180, new % ROW_STEPS / STEPS_A_DEGREE - 90
        found = self._names.get_indexer(list(map(tzfpy.get_tz, x.tolist(), y.tolist())))
        found[(found < 0) | ((x == 0) & (y == 0))] = self._names.get_loc(self._unknown)
        codes[codes < 0] = found
        self._known = pd.concat([self._known, pd.Series(found, new, np.int16)]).iloc[-REMEMBERED_SQUARES:]
        return pd.Categorical.from_codes(codes[rows], self._names)


def one_zone(name: str, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), [name])


def offsets_at(instants: np.ndarray, zones: pd.Categorical) -> np.ndarray:
    """In seconds."""
    walls = _by_zone(instants, zones, lambda times, zone: times.tz_localize("UTC").tz_convert(zone).tz_localize(None))
    return (walls - instants) / np.timedelta64(1, "s")


def instants_of(walls: np.ndarray, zones: pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last instant at which the clock showed each time. NaT for a time that it skipped."""
    summer, winter = (_by_zone(walls, zones, partial(_localize, is_summer)) for is_summer in (True, False))
    return np.minimum(summer, winter), np.maximum(summer, winter)


def _localize(is_summer: bool, walls: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    return walls.tz_localize(zone, np.full(len(walls), is_summer), "NaT").tz_convert(None)


def _by_zone(
    times: np.ndarray, zones: pd.Categorical, convert: Callable[[pd.DatetimeIndex, str], pd.DatetimeIndex]
) -> np.ndarray:
    converted = np.empty_like(times)
    for code in np.flatnonzero(np.bincount(zones.codes)):
        inside = zones.codes == code
        converted[inside] = convert(pd.DatetimeIndex(times[inside]), zones.categories[code])
    return converted
