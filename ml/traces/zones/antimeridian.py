"""Shapes in degrees that cross longitude 180. They are stored cut in two there, as GeoJSON asks."""

import numpy as np
import shapely

EAST_OF_180, WORLD = shapely.box(180, -90, 540, 90), shapely.box(-180, -90, 180, 90)


def unwrap(polygon: shapely.Polygon) -> shapely.Polygon:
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


def cut(shape: shapely.Geometry) -> shapely.Geometry:
    """A valid shape that reaches past 180, with that part moved to the other side of the map."""
    beyond = shapely.transform(shape.intersection(EAST_OF_180), lambda points: points - [360, 0])
    parts = shapely.get_parts([shape.intersection(WORLD), beyond])
    return shapely.union_all(parts[shapely.area(parts) > 0])


def in_one_piece(shapes: np.ndarray) -> np.ndarray:
    """The shapes with their western halves moved east of 180 where that makes them narrower, for centres and bounds."""
    shapes = shapes.copy()
    west, _, east, _ = shapely.bounds(shapes).T
    for row in np.flatnonzero(east - west > 180):
        moved = shapely.transform(shapes[row], lambda points: points + (points[:, :1] < 0) * [360, 0])
        if moved.bounds[2] - moved.bounds[0] < east[row] - west[row] - 1:
            shapes[row] = moved
    return shapes


def bounds(shapes: np.ndarray) -> list[float]:
    """West, south, east and north of all the shapes. East lies past 180 if the short way round crosses it."""
    west, south, east, north = shapely.bounds(shapely.get_parts(shapes)).T
    spans = [(west.min(), east.max()), ((west % 360).min(), (east + 360 * (west < 0)).max())]
    left, right = min(spans, key=lambda span: round(span[1] - span[0], 6))
    return [float(edge) for edge in (left, south.min(), right, north.max())]
