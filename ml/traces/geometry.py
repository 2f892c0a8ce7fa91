"""Points on the globe. Angles are degrees (WGS 84) and lengths are metres."""

import h3
import numpy as np
import pandas as pd

EARTH_RADIUS = 6_371_008.8
KM_PER_DEGREE = 111.2  # of latitude


def cartesian(places: pd.DataFrame) -> np.ndarray:
    """The longitude and latitude columns as [n, 3] from the Earth's centre, where no date line or pole is special."""
    longitude = np.radians(places["longitude"].to_numpy(float))
    latitude = np.radians(places["latitude"].to_numpy(float))
    ring = np.cos(latitude)
    return EARTH_RADIUS * np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=-1)


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The great-circle distance between ``cartesian`` points, row by row."""
    chord = np.linalg.norm(a - b, axis=-1)
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS), 1))


def h3_cells(places: pd.DataFrame, resolution: int) -> np.ndarray:
    """The H3 cell of each row, as text."""
    codes, points = pd.factorize(places["longitude"].to_numpy(float) + 1j * places["latitude"].to_numpy(float))
    return np.array([h3.latlng_to_cell(point.imag, point.real, resolution) for point in points.tolist()], object)[codes]
