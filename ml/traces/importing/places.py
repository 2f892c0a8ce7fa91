"""How a file's coordinates become longitudes and latitudes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyproj

from ml.contract import InputError
from ml.traces.importing.columns import AXES
from ml.traces.importing.findings import Findings
from ml.traces.importing.parameters import UnsettledError, mention
from ml.traces.importing.workspace import Workspace
from ml.traces.timezones import TimezoneFinder, offsets_at

SAMPLE_ROWS = 20_000
SUSPICIOUS_SHARE = 0.1
ANTARCTIC = -60
AGREEING_SHARE = 0.9  # phones are slow to change their clocks after a flight
SEASONS = np.array(["2020-01-15", "2020-07-15"], "datetime64[us]")
OPEN_SEA = "Etc/"  # how the names of its time zones start
AREA_MARGIN = 10  # degrees; countries stretch one UTM zone well past its edges
LOT = "hash(x, y, since_1970, wall, wall_day_first, wall_month_first)"
DEGREES = "longitude and latitude in degrees (WGS 84)"
POINTS = "parsed WHERE isfinite(x) AND isfinite(y) AND NOT is_placeholder(x, y)"


@dataclass(frozen=True)
class Places:
    transformer: pyproj.Transformer | None = None
    swapped: bool = False
    runs_to_360: bool = False

    def to_degrees(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (y, x) if self.swapped else (x, y)
        if self.runs_to_360:
            x = np.where((x > 180) & (x <= 360), (x - 360).round(12), x)
        return self.transformer.transform(x, y) if self.transformer else (x, y)


def find_crs(code: str | None) -> pyproj.CRS | None:
    if not code:
        return None
    try:
        crs = pyproj.CRS.from_user_input(code)
        if crs.is_projected or crs.is_geographic:
            pyproj.Transformer.from_crs(crs, 4326)
            return crs
    except pyproj.exceptions.ProjError:
        pass
    raise InputError(f"'{code}' is not a map projection. Set {mention('crs')} to a code such as EPSG:32614.")


def in_area_of_use(longitude: np.ndarray, latitude: np.ndarray, crs: pyproj.CRS) -> np.ndarray:
    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
    width = east - west if east >= west else east - west + 360
    is_across = (longitude - west + AREA_MARGIN) % 360 <= width + 2 * AREA_MARGIN
    return is_across & (latitude >= south - AREA_MARGIN) & (latitude <= north + AREA_MARGIN)


def settle_places(workspace: Workspace, found: Findings, crs: pyproj.CRS | None, offset: str) -> Places:
    """``offset`` is the SQL for a record's own offset from UTC."""
    settings, columns, notes = found.settings, found.columns, found.notes
    says_degrees = crs is not None or columns.names.get("longitude", "").casefold() not in ("x", "easting", "")
    places, found.projection = Places(swapped=settings.axis_order == "latitude-first"), DEGREES
    if crs and not crs.equals(4326, ignore_axis_order=True):
        places = replace(places, transformer=pyproj.Transformer.from_crs(crs, 4326, always_xy=True))
        code = crs.to_authority(min_confidence=100)
        found.projection = f"{crs.name} ({':'.join(code)})" if code else crs.name
        notes.append(f"Coordinates were converted from {crs.name}.")
    if crs and crs.is_projected:
        _check_projection(workspace, crs, places)
        return places

    points, not_degrees, only_swapped, only_as_named, antarctic, west, past_180, near_180 = workspace.one(f"""
        SELECT count(*),
            count(*) FILTER (greatest(abs(x), abs(y)) > 180),
            count(*) FILTER (abs(y) > 90 AND abs(y) <= 180 AND abs(x) <= 90),
            count(*) FILTER (abs(x) > 90 AND abs(x) <= 180 AND abs(y) <= 90),
            count(*) FILTER (y BETWEEN -90 AND {ANTARCTIC} AND abs(x) <= 90),
            count(*) FILTER (x < 0 AND x >= -180),
            count(*) FILTER (x > 180 AND x <= 360 AND abs(y) <= 90),
            count(*) FILTER (x BETWEEN 179 AND 180 AND abs(y) <= 90)
        FROM {POINTS}
    """)
    if says_degrees and past_180 and not west and (near_180 or past_180 > max(points * SUSPICIOUS_SHARE, 1)):
        notes.append(f"Longitudes were read as running from 0 to 360. Those past 180 lie west: {past_180:,}.")
        places, not_degrees = replace(places, runs_to_360=True), not_degrees - past_180
    if not_degrees > points / 2 and points > 1:
        raise InputError(
            "The coordinates are too large to be degrees. If they are projected, in metres or feet, "
            f"set {mention('crs')} to their code, such as EPSG:32614."
        )

    if not says_degrees:
        notes.append(f"Coordinates were taken as degrees (WGS 84). If they are not, set {mention('crs')}.")
    if found.is_export or settings.axis_order or columns.chosen >= AXES:
        return places
    if only_swapped > points / 2 and not only_as_named:
        notes.append("Longitude and latitude were swapped: the latitudes given can only be longitudes.")
        return replace(places, swapped=True)
    if settings.earlier.get("axis_order") == "latitude-first" and only_as_named <= points / 2:
        places, only_swapped, only_as_named, antarctic = replace(places, swapped=True), only_as_named, only_swapped, 0
        notes.append("Longitude and latitude were swapped, as in earlier files.")
    doubt = None
    if only_swapped > max(only_as_named, points * SUSPICIOUS_SHARE, 1) or antarctic > points / 2:
        doubt = "many of the latitudes given lie in Antarctica or beyond a pole"
    elif only_as_named < points / 2:
        doubt = _speaks_for_swapping(sample_points(workspace, places, f"({offset})::DOUBLE AS given"))
    is_point = "point" in columns.positions
    if doubt:
        remedy = f"Say which is which with {mention('longitude_column')} and {mention('latitude_column')}."
        if is_point:
            remedy = f"Set {mention('axis_order')} to longitude-first to keep them, or latitude-first to swap them."
        if places.swapped:
            raise UnsettledError(f"Earlier files had the latitude first, but these points speak against that. {remedy}")
        raise UnsettledError(f"Longitude and latitude may be swapped: {doubt}. {remedy}")
    if is_point:
        first = "latitude" if places.swapped else "longitude"
        notes.append(f"Points were read with the {first} first. {mention('axis_order')} changes that.")
    return places


def _speaks_for_swapping(sample: pd.DataFrame) -> str | None:
    """Neither sign is proof: offsets may be a server's, and people go to sea."""
    sample = sample[sample["longitude"].abs() <= 90][:1000]
    zones = (
        sample["zone"].array,
        TimezoneFinder().timezones_at(sample["latitude"].to_numpy(), sample["longitude"].to_numpy()),
    )
    given, least = sample["given"].to_numpy(), len(sample) * AGREEING_SHARE
    at_sea, swapped_at_sea = (pd.Series(each).str.startswith(OPEN_SEA).sum() for each in zones)
    agree, swapped_agree = (
        np.any([given == offsets_at(np.full(len(given), day), each) for day in SEASONS], axis=0).sum() for each in zones
    )
    if len(sample) - swapped_at_sea <= least or agree > least:
        return None
    if swapped_agree > least:
        return f"as given the points lie in {zones[0][0]}, but their offsets from UTC are those of {zones[1][0]}"
    return f"as given the points lie in the open sea, and swapped in {zones[1][0]}" if at_sea > least else None


def sample_points(workspace: Workspace, places: Places, also: str = "", where: str = "true") -> pd.DataFrame:
    """Points from all over the file, chosen by their values so that the order of rows does not matter."""
    (rows,) = workspace.one("SELECT count(*) FROM parsed")
    # Thinning the rows first makes the sort cheap, but may leave too few.
    for stride in dict.fromkeys([rows // (2 * SAMPLE_ROWS) or 1, 1]):
        sample = workspace.connection.execute(f"""
            SELECT x, y, {also} FROM {POINTS} AND {where} AND {LOT} % {stride} = 0 ORDER BY {LOT} LIMIT {SAMPLE_ROWS}
        """).df()
        if len(sample) > SAMPLE_ROWS / 10:
            break
    longitude, latitude = places.to_degrees(*(sample.pop(axis).to_numpy(float) for axis in "xy"))
    on_earth = (abs(longitude) <= 180) & (abs(latitude) <= 90)
    sample = sample.assign(longitude=longitude, latitude=latitude)[on_earth]
    return sample.assign(zone=TimezoneFinder().timezones_at(longitude[on_earth], latitude[on_earth]))


def _check_projection(workspace: Workspace, crs: pyproj.CRS, places: Places) -> None:
    x, y = workspace.one(f"SELECT approx_quantile(x, 0.5), approx_quantile(y, 0.5) FROM {POINTS}")
    if x is None:
        return
    if max(abs(x), abs(y)) < 1000:
        raise InputError(
            f"The coordinates are too small for {crs.name}. If they are degrees, leave {mention('crs')} empty."
        )
    if not in_area_of_use(*places.to_degrees(x, y), crs):
        raise InputError(
            f"The points fall far outside the area of {crs.name}. Check {mention('crs')}, "
            f"and that {mention('longitude_column')} is the easting."
        )
