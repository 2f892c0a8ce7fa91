"""Polygons in degrees: repair, and the antimeridian. A shape that crosses it is stored split in two, as in GeoJSON."""

from dataclasses import dataclass

import numpy as np
import shapely

ROUNDING_DEGREES = 1e-9

EAST_OF_180, WORLD = shapely.box(180, -90, 540, 90), shapely.box(-180, -90, 180, 90)


@dataclass(frozen=True)
class RepairedPolygons:
    shapes: np.ndarray  # polygons and multipolygons; None where the input had no area
    problems: dict[int, str]  # by row, why the input was invalid
    crossing: np.ndarray  # the rows that were cut at the antimeridian


def repair(shapes: np.ndarray) -> RepairedPolygons:
    """Make valid polygons within ±180. An edge that spans over 180 degrees is read as crossing the antimeridian."""
    parts, rows = _explode(shapely.transform(shapes, _snap_to_edges))
    west, _, east, _ = shapely.bounds(parts).T
    for part in np.flatnonzero((east - west > 180) | (west < -180) | (east > 180)):
        parts[part] = unwrap_polygon(parts[part])
    beyond = np.flatnonzero(shapely.bounds(parts)[:, 2] > 180)

    problems = _make_valid(parts, rows)
    parts[beyond] = [split_at_antimeridian(part) for part in parts[beyond]]
    pieces, part_index = _explode(parts)
    repaired = np.full(len(shapes), None, object)
    if len(pieces):
        shapely.multipolygons(pieces, indices=rows[part_index], out=repaired)
    problems = _make_valid(repaired, np.arange(len(repaired))) | problems  # valid parts may still overlap one another
    return RepairedPolygons(repaired, problems, np.unique(rows[beyond]))


def _snap_to_edges(points: np.ndarray) -> np.ndarray:
    edges = np.copysign([180, 90], points)
    return np.where(np.abs(points - edges) < ROUNDING_DEGREES, edges, points)


def _explode(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flatten collections into single polygons, and return them with their source rows."""
    rows = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
        shapes, row_index = shapely.get_parts(shapes, return_index=True)
        rows = rows[row_index]
    is_polygon = (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(shapes)
    return shapes[is_polygon], rows[is_polygon]


def _make_valid(shapes: np.ndarray, rows: np.ndarray) -> dict[int, str]:
    """Repair the shapes in place, and return the reason for each repaired row."""
    invalid = np.flatnonzero(~shapely.is_valid(shapes) & ~shapely.is_missing(shapes))
    reasons = [reason.partition("[")[0] for reason in shapely.is_valid_reason(shapes[invalid])]
    # The other method, "linework", would turn ground that is covered twice into a hole.
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    return dict(zip(rows[invalid].tolist(), reasons, strict=True))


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
    """Shift western parts east of 180 where that makes a shape narrower, so that its centre is meaningful."""
    shapes = shapes.copy()
    west, _, east, _ = shapely.bounds(shapes).T
    for row in np.flatnonzero(east - west > 180):
        moved = shapely.transform(shapes[row], lambda points: points + (points[:, :1] < 0) * [360, 0])
        if moved.bounds[2] - moved.bounds[0] < east[row] - west[row] - 1:
            shapes[row] = moved
    return shapes


def total_bounds(shapes: np.ndarray) -> list[float]:
    """The box around all the shapes. East is greater than 180 if the narrowest box crosses the antimeridian."""
    west, south, east, north = shapely.bounds(shapely.get_parts(shapes)).T
    spans = [(west.min(), east.max()), ((west % 360).min(), (east + 360 * (west < 0)).max())]
    left, right = min(spans, key=lambda span: round(span[1] - span[0], 6))
    return [float(edge) for edge in (left, south.min(), right, north.max())]
