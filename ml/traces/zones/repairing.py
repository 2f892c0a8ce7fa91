"""Shapes as files hold them, into valid polygons on a map from -180 to 180."""

from dataclasses import dataclass

import numpy as np
import shapely

from ml.traces.zones import antimeridian

ROUNDING_DEGREES = 1e-9


@dataclass(frozen=True)
class Repaired:
    shapes: np.ndarray  # polygons and multipolygons; None where nothing with an area was there
    faults: dict[int, str]  # by row, what was invalid
    crossing: np.ndarray  # the rows that were cut at the antimeridian


def repair(shapes: np.ndarray) -> Repaired:
    """Takes degrees. An edge that spans more than 180 of longitude is read the short way, across the antimeridian."""
    parts, rows = _polygons_in(shapely.transform(shapes, _snap_to_edges))
    west, _, east, _ = shapely.bounds(parts).T
    for part in np.flatnonzero((east - west > 180) | (west < -180) | (east > 180)):
        parts[part] = antimeridian.unwrap(parts[part])
    beyond = np.flatnonzero(shapely.bounds(parts)[:, 2] > 180)

    faults = _mend(parts, rows)
    parts[beyond] = [antimeridian.cut(part) for part in parts[beyond]]
    pieces, of_part = _polygons_in(parts)
    whole = np.full(len(shapes), None, object)
    if len(pieces):
        shapely.multipolygons(pieces, indices=rows[of_part], out=whole)
    faults = _mend(whole, np.arange(len(whole))) | faults  # valid parts may still overlap one another
    return Repaired(whole, faults, np.unique(rows[beyond]))


def _snap_to_edges(points: np.ndarray) -> np.ndarray:
    edges = np.copysign([180, 90], points)
    return np.where(np.abs(points - edges) < ROUNDING_DEGREES, edges, points)


def _polygons_in(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each single polygon, however deep in collections, with the row that it came from."""
    rows = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
        shapes, of_row = shapely.get_parts(shapes, return_index=True)
        rows = rows[of_row]
    wanted = (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(shapes)
    return shapes[wanted], rows[wanted]


def _mend(shapes: np.ndarray, rows: np.ndarray) -> dict[int, str]:
    invalid = np.flatnonzero(~shapely.is_valid(shapes) & ~shapely.is_missing(shapes))
    reasons = [reason.partition("[")[0] for reason in shapely.is_valid_reason(shapes[invalid])]
    # The other method, "linework", would turn ground that is covered twice into a hole.
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return dict(zip(rows[invalid].tolist(), reasons, strict=True))
