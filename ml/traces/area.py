"""A study area, given as text: GeoJSON, or west,south,east,north."""

import json

import h3
import numpy as np
import shapely

from ml.contract import InputError
from ml.traces.geometry import KM_PER_DEGREE
from ml.traces.polygons import repair

MAX_AREA_LENGTH = 200_000
FORMAT_HINT = (
    "Give the area as west,south,east,north in degrees, such as -122.52,37.70,-122.35,37.83, or as a GeoJSON polygon."
)


def parse_area(text: str) -> shapely.Geometry:
    """A valid shape, split at the antimeridian. Raises ValueError with a message for the user."""
    try:
        shape = _from_geojson(text) if text.lstrip().startswith("{") else _from_edges(text)
    except (ValueError, RecursionError, shapely.errors.GEOSException):
        raise ValueError(FORMAT_HINT) from None
    if not (np.abs(shapely.get_coordinates(shape)) <= [360, 90]).all():
        raise ValueError(f"The area is not in degrees with longitude first. {FORMAT_HINT}")
    (area,) = repair(np.array([shape])).shapes
    if area is None:
        raise ValueError(f"The area covers no ground. {FORMAT_HINT}")
    return area


def estimate_cell_count(text: str, resolution: int) -> float:
    """About how many H3 cells the area's bounding boxes hold."""
    west, south, east, north = shapely.bounds(shapely.get_parts(parse_area(text))).T
    square_km = (KM_PER_DEGREE**2 * (east - west) * (north - south) * np.cos(np.radians((north + south) / 2))).sum()
    return float(square_km / h3.average_hexagon_area(resolution))


def cells_in_area(text: str, resolution: int, max_cells: int) -> list[str]:
    """The sorted H3 cells whose centres lie in the area. Refuses an area that spans over ``max_cells``."""
    if (estimate := estimate_cell_count(text, resolution)) > max_cells:
        raise InputError(
            f"The area spans about {estimate:,.0f} cells of H3 resolution {resolution}, and {max_cells:,} is the most. "
            "Choose a smaller area or a lower resolution."
        )
    if not (cells := sorted(h3.geo_to_cells(parse_area(text), resolution))):
        raise InputError(f"The area holds no cell of H3 resolution {resolution}. Choose a larger area or resolution.")
    return cells


def _from_geojson(text: str) -> shapely.Geometry:
    return shapely.from_geojson(json.dumps(json.loads(text)))  # Python refuses nesting that would crash GEOS


def _from_edges(text: str) -> shapely.Geometry:
    west, south, east, north = edges = [float(edge) for edge in text.strip(" []()").split(",")]
    if south > north or not np.isfinite(edges).all():
        raise ValueError
    # A vertex at each third keeps a wide box from being read the short way round.
    longitudes = np.linspace(west, east if east >= west else east + 360, 4 if not 0 <= east - west <= 180 else 2)
    longitudes -= 360 * (longitudes.max() > 360)
    return shapely.Polygon([*((x, south) for x in longitudes), *((x, north) for x in longitudes[::-1])])
