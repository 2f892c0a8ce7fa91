"""The box that a map opens on. frontend/src/map/layers.ts has the same rule, for the points that it is handed."""

import numpy as np

STRAY_SHARES = (0.125, 0.05, 0.02)  # left out on each side, from the core outwards
MOST_STRETCH = 5  # of one box by the next
ALWAYS_NEAR, TOUCHING = 0.1, 0.01  # degrees


def bulk_bounds(longitudes: np.ndarray, latitudes: np.ndarray) -> list[float]:
    """A few long journeys must not shrink the town where everything else happens to a speck."""
    bulk, *wider = (_bounds(longitudes, latitudes, [share, 1 - share]) for share in STRAY_SHARES)
    for box in wider:
        if dwarfs(box, bulk):
            break
        bulk = box
    return bulk


def dwarfs(outer: list[float], inner: list[float]) -> bool:
    outer_span, inner_span = (max(east - west, north - south) for west, south, east, north in (outer, inner))
    return outer_span > max(MOST_STRETCH * inner_span, ALWAYS_NEAR)


def overlap(a: list[float], b: list[float]) -> bool:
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
