"""Decide how a file's coordinates become longitudes and latitudes: the projection, and the order of the axes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyproj

from ml.contract import InputError
from ml.traces.importing.columns import AXES
from ml.traces.importing.crs import in_area_of_use
from ml.traces.importing.parameters import InconclusiveError, mention
from ml.traces.importing.state import ImportState
from ml.traces.importing.workspace import Workspace
from ml.traces.timezones import TimezoneFinder, utc_offsets

SAMPLE_ROWS = 20_000
SUSPICIOUS_SHARE = 0.1
ANTARCTIC_LATITUDE = -60
MIN_AGREEMENT = 0.9  # phones are slow to change their clocks after a flight
WINTER_AND_SUMMER = np.array(["2020-01-15", "2020-07-15"], "datetime64[us]")
SEA_TIMEZONE_PREFIX = "Etc/"
SAMPLE_HASH = "hash(x, y, epoch_number, wall, wall_day_first, wall_month_first)"
DEGREES = "longitude and latitude in degrees (WGS 84)"
VALID_POINTS = "parsed WHERE isfinite(x) AND isfinite(y) AND NOT is_placeholder(x, y)"


@dataclass(frozen=True)
class CoordinateTransform:
    transformer: pyproj.Transformer | None = None
    swapped: bool = False
    runs_to_360: bool = False

    def to_degrees(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (y, x) if self.swapped else (x, y)
        if self.runs_to_360:
            x = np.where((x > 180) & (x <= 360), (x - 360).round(12), x)
        return self.transformer.transform(x, y) if self.transformer else (x, y)


def choose_transform(
    workspace: Workspace, state: ImportState, crs: pyproj.CRS | None, offset: str
) -> CoordinateTransform:
    """Choose the transform, or raise if the axes may be swapped. ``offset`` is the SQL for a record's UTC offset."""
    settings, columns, notes = state.settings, state.columns, state.notes
    is_named_degrees = crs is not None or columns.names.get("longitude", "").casefold() not in ("x", "easting", "")
    transform, state.projection = CoordinateTransform(swapped=settings.axis_order == "latitude-first"), DEGREES
    if crs and not crs.equals(4326, ignore_axis_order=True):
        transform = replace(transform, transformer=pyproj.Transformer.from_crs(crs, 4326, always_xy=True))
        code = crs.to_authority(min_confidence=100)
        state.projection = f"{crs.name} ({':'.join(code)})" if code else crs.name
        notes.append(f"Coordinates were converted from {crs.name}.")
    if crs and crs.is_projected:
        _check_projection(workspace, crs, transform)
        return transform

    points, not_degrees, only_swapped, only_as_named, antarctic, west, past_180, near_180 = workspace.fetch_one(f"""
        SELECT count(*),
            count(*) FILTER (greatest(abs(x), abs(y)) > 180),
            count(*) FILTER (abs(y) > 90 AND abs(y) <= 180 AND abs(x) <= 90),
            count(*) FILTER (abs(x) > 90 AND abs(x) <= 180 AND abs(y) <= 90),
            count(*) FILTER (y BETWEEN -90 AND {ANTARCTIC_LATITUDE} AND abs(x) <= 90),
            count(*) FILTER (x < 0 AND x >= -180),
            count(*) FILTER (x > 180 AND x <= 360 AND abs(y) <= 90),
            count(*) FILTER (x BETWEEN 179 AND 180 AND abs(y) <= 90)
        FROM {VALID_POINTS}
    """)
    if is_named_degrees and past_180 and not west and (near_180 or past_180 > max(points * SUSPICIOUS_SHARE, 1)):
        notes.append(f"Longitudes were read as running from 0 to 360. Those past 180 lie west: {past_180:,}.")
        transform, not_degrees = replace(transform, runs_to_360=True), not_degrees - past_180
    if not_degrees > points / 2 and points > 1:
        raise InputError(
            "The coordinates are too large to be degrees. If they are projected, in metres or feet, "
            f"set {mention('crs')} to their code, such as EPSG:32614."
        )

    if not is_named_degrees:
        notes.append(f"Coordinates were taken as degrees (WGS 84). If they are not, set {mention('crs')}.")
    if state.is_export or settings.axis_order or columns.explicit >= AXES:
        return transform
    if only_swapped > points / 2 and not only_as_named:
        notes.append("Longitude and latitude were swapped: the latitudes given can only be longitudes.")
        return replace(transform, swapped=True)
    if settings.fallback_values.get("axis_order") == "latitude-first" and only_as_named <= points / 2:
        transform = replace(transform, swapped=True)
        only_swapped, only_as_named, antarctic = only_as_named, only_swapped, 0
        notes.append("Longitude and latitude were swapped, as in earlier files.")
    evidence = None
    if only_swapped > max(only_as_named, points * SUSPICIOUS_SHARE, 1) or antarctic > points / 2:
        evidence = "many of the latitudes given lie in Antarctica or beyond a pole"
    elif only_as_named < points / 2:
        evidence = _evidence_of_swap(sample_points(workspace, transform, f"({offset})::DOUBLE AS given"))
    is_point = "point" in columns.positions
    if evidence:
        remedy = f"Say which is which with {mention('longitude_column')} and {mention('latitude_column')}."
        if is_point:
            remedy = f"Set {mention('axis_order')} to longitude-first to keep them, or latitude-first to swap them."
        if transform.swapped:
            raise InconclusiveError(
                f"Earlier files had the latitude first, but these points speak against that. {remedy}"
            )
        raise InconclusiveError(f"Longitude and latitude may be swapped: {evidence}. {remedy}")
    if is_point:
        first = "latitude" if transform.swapped else "longitude"
        notes.append(f"Points were read with the {first} first. {mention('axis_order')} changes that.")
    return transform


def _evidence_of_swap(sample: pd.DataFrame) -> str | None:
    """Why the axes seem swapped, if they do. It is no proof: offsets may be a server's, and people go to sea."""
    sample = sample[sample["longitude"].abs() <= 90][:1000]
    swapped_zones = TimezoneFinder().timezones_at(sample["latitude"].to_numpy(), sample["longitude"].to_numpy())
    zones = sample["zone"].array, swapped_zones
    given, threshold = sample["given"].to_numpy(), len(sample) * MIN_AGREEMENT
    at_sea, swapped_at_sea = (pd.Series(timezones).str.startswith(SEA_TIMEZONE_PREFIX).sum() for timezones in zones)
    agree, swapped_agree = (
        np.any([given == utc_offsets(np.full(len(given), day), timezones) for day in WINTER_AND_SUMMER], axis=0).sum()
        for timezones in zones
    )
    if len(sample) - swapped_at_sea <= threshold or agree > threshold:
        return None
    if swapped_agree > threshold:
        return f"as given the points lie in {zones[0][0]}, but their offsets from UTC are those of {zones[1][0]}"
    return f"as given the points lie in the open sea, and swapped in {zones[1][0]}" if at_sea > threshold else None


def sample_points(
    workspace: Workspace, transform: CoordinateTransform, extra_columns: str = "", where: str = "true"
) -> pd.DataFrame:
    """Sample points with their time zones. A hash of the values selects them, so the order of rows is irrelevant."""
    (rows,) = workspace.fetch_one("SELECT count(*) FROM parsed")
    # Thinning the rows first makes the sort cheap, but may leave too few.
    for stride in dict.fromkeys([rows // (2 * SAMPLE_ROWS) or 1, 1]):
        sample = workspace.connection.execute(f"""
            SELECT x, y, {extra_columns} FROM {VALID_POINTS} AND {where} AND {SAMPLE_HASH} % {stride} = 0
            ORDER BY {SAMPLE_HASH} LIMIT {SAMPLE_ROWS}
        """).df()
        if len(sample) > SAMPLE_ROWS / 10:
            break
    longitude, latitude = transform.to_degrees(*(sample.pop(axis).to_numpy(float) for axis in "xy"))
    on_earth = (abs(longitude) <= 180) & (abs(latitude) <= 90)
    sample = sample.assign(longitude=longitude, latitude=latitude)[on_earth]
    return sample.assign(zone=TimezoneFinder().timezones_at(longitude[on_earth], latitude[on_earth]))


def _check_projection(workspace: Workspace, crs: pyproj.CRS, transform: CoordinateTransform) -> None:
    x, y = workspace.fetch_one(f"SELECT approx_quantile(x, 0.5), approx_quantile(y, 0.5) FROM {VALID_POINTS}")
    if x is None:
        return
    if max(abs(x), abs(y)) < 1000:
        raise InputError(
            f"The coordinates are too small for {crs.name}. If they are degrees, leave {mention('crs')} empty."
        )
    if not in_area_of_use(*transform.to_degrees(x, y), crs):
        raise InputError(
            f"The points fall far outside the area of {crs.name}. Check {mention('crs')}, "
            f"and that {mention('longitude_column')} is the easting."
        )
