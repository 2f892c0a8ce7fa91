"""Where and when the city is.

The simulation runs on a plan: kilometres east and north of the centre, with straight streets. One smooth warp lays
that plan on the Earth, so that streets and borders bend together and every point stays in its neighbourhood.
"""

import numpy as np
import pandas as pd

from ml.traces.geometry import KM_PER_DEGREE

TIMEZONE = "America/Chicago"
CENTRE = (-99.85, 42.2)  # open grassland in the Nebraska Sandhills, so that no real address gets a visit
FIRST_DAY = "2024-04-01"  # a Monday

# Amplitude (km), wavelength (km) and heading (radians). The slopes add up to less than 1, so the warp never folds.
WAVES = [(0.55, 17.0, 0.5), (0.22, 7.1, 2.1), (0.09, 3.1, 4.0), (0.035, 1.3, 1.2), (0.015, 0.7, 2.9)]


def to_degrees(plan: np.ndarray) -> np.ndarray:
    """Longitudes and latitudes of points of the plan. Both arrays are (points, 2)."""
    ground = plan.copy()
    for amplitude, wavelength, heading in WAVES:
        along = np.array([np.cos(heading), np.sin(heading)])
        across = np.array([-along[1], along[0]])
        ground += amplitude * np.sin(2 * np.pi * (plan * along).sum(axis=1) / wavelength + heading)[:, None] * across
    return CENTRE + ground / (KM_PER_DEGREE * np.array([np.cos(np.radians(CENTRE[1])), 1.0]))


def midnights(days: int) -> np.ndarray:
    """When each day starts, in hours since the first did. Counted back from noon, so habits follow clock changes."""
    noons = pd.date_range(f"{FIRST_DAY} 12:00", periods=days, freq="D", tz=TIMEZONE)
    return np.asarray((noons - noons[0]) / pd.Timedelta(hours=1))


def to_instants(hours: np.ndarray) -> pd.DatetimeIndex:
    """Hours since the first midnight as UTC instants, to the second."""
    start = pd.Timestamp(FIRST_DAY, tz=TIMEZONE).timestamp()
    return pd.to_datetime((start + hours * 3600).astype(np.int64), unit="s", utc=True).as_unit("us")
