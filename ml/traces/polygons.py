"""Shapes in degrees: their repair, and the antimeridian."""

from dataclasses import dataclass

import numpy as np
import shapely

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
        parts[part] = unwrap_polygon(parts[part])
    beyond = np.flatnonzero(shapely.bounds(parts)[:, 2] > 180)

    faults = _mend(parts, rows)
    parts[beyond] = [split_at_antimeridian(part) for part in parts[beyond]]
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


EAST_OF_180, WORLD = shapely.box(180, -90, 540, 90), shapely.box(-180, -90, 180, 90)


def unwrap_polygon(polygon: shapely.Polygon) -> shapely.Polygon:
    """The polygon with no jump in longitude, so that it may reach past 180 (but never past -180)."""
    shell, *holes = (_unwrap_ring(shapely.get_coordinates(ring)) for ring in shapely.get_rings(polygon))
    west = shell[:, 0].min()
    holes = [hole - [360 * np.floor((hole[:, 0].mean() - west) / 360), 0] for hole in holes]
    turns = [360 * np.floor((west + 180) / 360), 0]
    return shapely.Polygon(shell - turns, [hole - turns for hole in holes])


def _unwrap_ring(ring: np.ndarray) -> np.ndarray:
    steps = np.diff(ring[:, 0], prepend=ring[0, 0])
    jumps = np.abs(steps) > 180
    if (np.abs(steps[jumps]) == 360).all() and shapely.LinearRing(ring).is_simple:
        return ring  # drawn from edge to edge of the map on purpose, as along the foot of Antarctica
    ring[:, 0] -= 360 * np.cumsum(np.sign(steps) * jumps)
    if abs(ring[0, 0] - ring[-1, 0]) < 180:
        return ring
    pole = np.copysign(90, ring[:, 1].mean())  # the ring went once round the world
    return np.vstack([ring, [ring[-1, 0], pole], [ring[0, 0], pole], ring[0]])


def split_at_antimeridian(shape: shapely.Geometry) -> shapely.Geometry:
    """A valid shape that reaches past 180, with that part moved to the other side of the map."""
    beyond = shapely.transform(shape.intersection(EAST_OF_180), lambda points: points - [360, 0])
    parts = shapely.get_parts([shape.intersection(WORLD), beyond])
    return shapely.union_all(parts[shapely.area(parts) > 0])


def join_across_antimeridian(shapes: np.ndarray) -> np.ndarray:
    """The shapes with their western halves moved east of 180 where that makes them narrower, for centres and bounds."""
    shapes = shapes.copy()
    west, _, east, _ = shapely.bounds(shapes).T
    for row in np.flatnonzero(east - west > 180):
        moved = shapely.transform(shapes[row], lambda points: points + (points[:, :1] < 0) * [360, 0])
        if moved.bounds[2] - moved.bounds[0] < east[row] - west[row] - 1:
            shapes[row] = moved
    return shapes


def total_bounds(shapes: np.ndarray) -> list[float]:
    """West, south, east and north of all the shapes. East lies past 180 if the short way round crosses it."""
    west, south, east, north = shapely.bounds(shapely.get_parts(shapes)).T
    spans = [(west.min(), east.max()), ((west % 360).min(), (east + 360 * (west < 0)).max())]
    left, right = min(spans, key=lambda span: round(span[1] - span[0], 6))
    return [float(edge) for edge in (left, south.min(), right, north.max())]
