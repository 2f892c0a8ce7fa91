"""Points on the globe. Angles are degrees (WGS 84) and lengths are metres."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import h3
import numpy as np
import pandas as pd

EARTH_RADIUS = 6_371_008.8
KM_PER_DEGREE = 111.2  # of latitude
BLOCK_ROWS = 32_768  # whose working arrays stay in the processor's cache


def cartesian(places: pd.DataFrame) -> np.ndarray:
    """The longitude and latitude columns as [n, 3] from the Earth's centre, where no date line or pole is special."""
    longitudes, latitudes = places["longitude"].to_numpy(float), places["latitude"].to_numpy(float)
    points = np.empty((len(places), 3))

    def fill(rows: slice) -> None:
        (x, y), (ring, z) = _on_circle(longitudes[rows], 1), _on_circle(latitudes[rows], EARTH_RADIUS)
        points[rows, 0], points[rows, 1], points[rows, 2] = ring * x, ring * y, z

    in_blocks(fill, len(places))
    return points


def in_blocks(work: Callable[[slice], None], rows: int) -> None:
    """On two threads, since numpy computes without the interpreter's lock."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS))))


def _on_circle(degrees: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """By the tangent of half the angle, which takes numpy a fraction of the time of a cosine and a sine."""
    tangent = np.tan(degrees * (np.pi / 360))
    scale = 2 * radius / (1 + tangent * tangent)
    return scale - radius, scale * tangent


def chord(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The straight line between ``cartesian`` points, row by row. Within a town it is their distance."""
    squares = (a - b) ** 2
    return np.sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2])  # numpy sums slowly along so short an axis


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The great-circle distance between ``cartesian`` points, row by row."""
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chord(a, b) / (2 * EARTH_RADIUS), 1))


def h3_cells(places: pd.DataFrame, resolution: int) -> np.ndarray:
    """The H3 cell of each row, as text."""
    codes, points = pd.factorize(places["longitude"].to_numpy(float) + 1j * places["latitude"].to_numpy(float))
    return np.array([h3.latlng_to_cell(point.imag, point.real, resolution) for point in points.tolist()], object)[codes]


STRAY_SHARES = (0.125, 0.05, 0.02)  # left out on each side, from the core outwards
MOST_STRETCH = 5  # of one box by the next
ALWAYS_NEAR, TOUCHING = 0.1, 0.01  # degrees


def bulk_bounds(longitudes: np.ndarray, latitudes: np.ndarray) -> list[float]:
    """A few long journeys must not shrink the town where everything else happens to a speck."""
    bulk, *wider = (_bounds(longitudes, latitudes, [share, 1 - share]) for share in STRAY_SHARES)
    for box in wider:
        if is_much_larger(box, bulk):
            break
        bulk = box
    return bulk


def is_much_larger(outer: list[float], inner: list[float]) -> bool:
    outer_span, inner_span = (max(east - west, north - south) for west, south, east, north in (outer, inner))
    return outer_span > max(MOST_STRETCH * inner_span, ALWAYS_NEAR)


def boxes_overlap(a: list[float], b: list[float]) -> bool:
    """Or nearly so. Either may lie a turn of the globe away from the other."""
    apart = abs((a[0] + a[2] - b[0] - b[2]) / 2) % 360
    gaps = (min(apart, 360 - apart) - (a[2] - a[0] + b[2] - b[0]) / 2, a[1] - b[3], b[1] - a[3])
    return max(gaps) <= TOUCHING


def _bounds(longitudes: np.ndarray, latitudes: np.ndarray, quantiles: list[float]) -> list[float]:
    south, north = np.quantile(latitudes, quantiles, method="nearest")
    # Counted from 0 to 360, data that straddles the antimeridian is in one piece.
    spans = [np.quantile(values, quantiles, method="nearest") for values in (longitudes, longitudes % 360)]
    west, east = min(spans, key=lambda span: round(span[1] - span[0], 6))
    return [float(edge) for edge in (west, south, east, north)]
