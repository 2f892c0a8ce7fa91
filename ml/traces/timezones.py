"""Time zones: their names, the zone at a point, and conversion between local time and UTC. Datetimes are naive."""

from collections.abc import Callable
from functools import cache, partial
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import tzfpy

STEPS_PER_DEGREE = 1000  # points share a look-up within about 100 m
ROW_STEPS = 181 * STEPS_PER_DEGREE
CACHE_SIZE = 200_000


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
    """Looks up time zones on a grid, with a cache, since traces revisit the same places."""

    def __init__(self, default: str = "UTC") -> None:
        self._dtype, self._code_by_name = _timezone_categories(default)
        self._default = self._code_by_name[default]  # for (0, 0), which is a placeholder
        self._cache = pd.Series([], np.array([], np.int64), np.int16)  # the zone's code, by grid square

    def timezones_at(self, longitude: np.ndarray, latitude: np.ndarray) -> pd.Categorical:
        east, north = (np.rint(axis * STEPS_PER_DEGREE).astype(np.int64) for axis in (longitude + 180, latitude + 90))
        rows, squares = pd.factorize(east * ROW_STEPS + north)
        codes = self._cache.reindex(squares, fill_value=-1).to_numpy(copy=True)
        new = squares[codes < 0]
        x, y = new // ROW_STEPS / STEPS_PER_DEGREE - 180, new % ROW_STEPS / STEPS_PER_DEGREE - 90
        names = map(tzfpy.get_tz, x.tolist(), y.tolist())
        new_codes = np.array([self._code_by_name.get(name, self._default) for name in names], np.int16)
        new_codes[(x == 0) & (y == 0)] = self._default
        codes[codes < 0] = new_codes
        self._cache = pd.concat([self._cache, pd.Series(new_codes, new, np.int16)]).iloc[-CACHE_SIZE:]
        return pd.Categorical.from_codes(codes[rows], dtype=self._dtype)


@cache
def _timezone_categories(extra: str) -> tuple[pd.CategoricalDtype, dict[str, int]]:
    names = sorted({*tzfpy.timezonenames(), extra})
    return pd.CategoricalDtype(names), {name: code for code, name in enumerate(names)}


def constant_timezone(name: str, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), [name])


def utc_offsets(instants: np.ndarray, zones: pd.Categorical) -> np.ndarray:
    """The UTC offset at each instant in its zone, in seconds."""
    wall_times = _by_zone(
        instants, zones, lambda times, zone: times.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    )
    return (wall_times - instants) / np.timedelta64(1, "s")


def local_to_utc(wall_times: np.ndarray, zones: pd.Categorical) -> tuple[np.ndarray, np.ndarray]:
    """The first and last UTC instant of each local time. They differ in a repeated hour; a skipped time is NaT."""
    summer, winter = (_by_zone(wall_times, zones, partial(_localize, is_summer)) for is_summer in (True, False))
    return np.minimum(summer, winter), np.maximum(summer, winter)


def _localize(is_summer: bool, wall_times: pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    return wall_times.tz_localize(zone, np.full(len(wall_times), is_summer), "NaT").tz_convert(None)


def _by_zone(
    times: np.ndarray, zones: pd.Categorical, convert: Callable[[pd.DatetimeIndex, str], pd.DatetimeIndex]
) -> np.ndarray:
    converted = np.empty_like(times)
    for code in np.flatnonzero(np.bincount(zones.codes)):
        inside = zones.codes == code
        converted[inside] = convert(pd.DatetimeIndex(times[inside]), zones.categories[code])
    return converted
