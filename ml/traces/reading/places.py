"""How a file's coordinates become longitudes and latitudes."""

from dataclasses import dataclass

import numpy as np
import pyproj

from ml.contract import InputError
from ml.traces.reading.columns import AXES, Columns
from ml.traces.reading.parameters import mention
from ml.traces.reading.workspace import Workspace

SUSPICIOUS_SHARE = 0.1
ANTARCTIC = -60
AREA_MARGIN = 10  # degrees; countries stretch one UTM zone well past its edges
POINTS = "parsed WHERE isfinite(x) AND isfinite(y) AND (x <> 0 OR y <> 0)"


@dataclass(frozen=True)
class Places:
    swapped: bool
    transformer: pyproj.Transformer | None
    notes: list[str]

    def to_degrees(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (y, x) if self.swapped else (x, y)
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


def settle_places(workspace: Workspace, columns: Columns, crs: pyproj.CRS | None) -> Places:
    points, not_degrees, only_swapped, only_as_named, antarctic = workspace.one(f"""
        SELECT count(*),
            count(*) FILTER (greatest(abs(x), abs(y)) > 180),
            count(*) FILTER (abs(y) > 90 AND abs(y) <= 180 AND abs(x) <= 90),
            count(*) FILTER (abs(x) > 90 AND abs(x) <= 180 AND abs(y) <= 90),
            count(*) FILTER (y BETWEEN -90 AND {ANTARCTIC} AND abs(x) <= 90)
        FROM {POINTS}
    """)
    is_declared = crs is not None
    crs = None if crs and crs.equals(4326, ignore_axis_order=True) else crs
    transformer = pyproj.Transformer.from_crs(crs, 4326, always_xy=True) if crs else None
    notes = [f"Coordinates were converted from {crs.name}."] if crs else []
    if crs and crs.is_projected:
        places = Places(False, transformer, notes)
        if points:
            _check_projection(workspace, crs, places)
        return places
    if not_degrees > points / 2 and points > 1:
        raise InputError(
            "The coordinates are too large to be degrees. If they are projected, in metres or feet, "
            f"set {mention('crs')} to their code, such as EPSG:32614."
        )

    if not is_declared and columns.names.get("longitude", "").casefold() in ("x", ""):
        notes.append(f"Coordinates were taken as degrees (WGS 84). If they are not, set {mention('crs')}.")
    if columns.chosen >= AXES or "point" in columns.chosen:
        return Places(False, transformer, notes)
    if only_swapped > points / 2 and not only_as_named:
        notes.append("Longitude and latitude were swapped: the latitudes given can only be longitudes.")
        return Places(True, transformer, notes)
    if only_swapped > max(only_as_named, points * SUSPICIOUS_SHARE, 1) or antarctic > points / 2:
        raise InputError(
            "Longitude and latitude may be swapped: many of the latitudes given lie in Antarctica or beyond a pole. "
            f"Say which is which with {mention('longitude_column')} and {mention('latitude_column')}."
        )
    return Places(False, transformer, notes)


def _check_projection(workspace: Workspace, crs: pyproj.CRS, places: Places) -> None:
    x, y = workspace.one(f"SELECT approx_quantile(x, 0.5), approx_quantile(y, 0.5) FROM {POINTS}")
    if max(abs(x), abs(y)) < 1000:
        raise InputError(
            f"The coordinates are too small for {crs.name}. If they are degrees, leave {mention('crs')} empty."
        )
    longitude, latitude = places.to_degrees(x, y)
    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
    width = east - west if east >= west else east - west + 360
    within_width = (longitude - west + AREA_MARGIN) % 360 <= width + 2 * AREA_MARGIN
    if not (within_width and south - AREA_MARGIN <= latitude <= north + AREA_MARGIN):
        raise InputError(
            f"The points fall far outside the area of {crs.name}. Check {mention('crs')}, "
            f"and that {mention('longitude_column')} is the easting."
        )
