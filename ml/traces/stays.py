"""Stay detection, by the rule of Li et al. (2008), "Mining user similarity based on location history"."""

import math

import numpy as np
import pandas as pd

from ml.traces.geometry import cartesian, chord

STAY_METRES, STAY_MINUTES, MAX_GAP_HOURS = 200, 20, 6
MIN_VECTORISED_RUNS = 100  # with fewer, a plain loop is faster than numpy


def find_stays(
    records: pd.DataFrame,
    *,
    metres: float = STAY_METRES,
    minutes: float = STAY_MINUTES,
    gap_hours: float = MAX_GAP_HOURS,
) -> pd.DataFrame:
    """Find the stays in records that are sorted by owner and time.

    A run of fixes starts at an anchor. It ends before the first fix that is more than ``metres`` from the anchor,
    follows a gap of more than ``gap_hours``, or has another owner. That fix is the next anchor. A run is a stay if it
    lasts ``minutes`` or more from its first fix to its last, so travel time never counts.

    The result has a row for each stay: ``first`` (the position of its first fix in ``records``), ``fixes`` (their
    number), ``person``, ``start``, ``end``, ``minutes``, and the mean ``longitude`` and ``latitude``.
    """
    points, min_duration = cartesian(records), np.timedelta64(round(minutes * 60e6), "us")
    times = records["instant"].to_numpy("datetime64[us]")
    is_connected, gaps = same_owner_as_previous(records), np.diff(times, prepend=times[:1])
    if (is_connected & (gaps < np.timedelta64(0))).any():
        raise ValueError("Sort the records by person and time.")
    is_connected &= gaps <= np.timedelta64(round(gap_hours * 3600e6), "us")

    # A step longer than twice the radius always ends a run. Cutting there first leaves few fixes to scan.
    is_anchor = ~is_connected
    is_anchor[1:] |= chord(points[:-1], points[1:]) > 2 * metres
    is_anchor[_find_inner_anchors(points, *_long_runs(is_anchor, times, min_duration), metres)] = True

    # Noise can split a stay whose anchor is at its edge. Join neighbours that have nearly the same centre.
    first, last = _long_runs(is_anchor, times, min_duration)
    shifts = np.linalg.norm(np.diff(_centres(points, first, last), axis=0), axis=1)
    is_anchor[first[1:][(first[1:] == last[:-1] + 1) & is_connected[first[1:]] & (shifts < metres / 2)]] = False

    first, last = _long_runs(is_anchor, times, min_duration)
    x, y, z = _centres(points, first, last).T
    return pd.DataFrame(
        {
            "first": first,
            "fixes": last - first + 1,
            "person": records["person"].array.take(first),
            "start": records["instant"].array.take(first),
            "end": records["instant"].array.take(last),
            "minutes": (times[last] - times[first]) / np.timedelta64(1, "m"),
            "longitude": np.degrees(np.arctan2(y, x)).round(7),
            "latitude": np.degrees(np.arctan2(z, np.hypot(x, y))).round(7),
        }
    )


def same_owner_as_previous(records: pd.DataFrame) -> np.ndarray:
    """Whether each record has the same person as the previous one or, if anonymous, the same trajectory."""
    owners = records["person"]
    if "trajectory" in records and owners.isna().all():
        owners = records["trajectory"]
    return owners.eq(owners.shift()).to_numpy(bool, na_value=False, copy=True)


def _find_inner_anchors(points: np.ndarray, first: np.ndarray, last: np.ndarray, metres: float) -> list[int]:
    """The anchors inside the runs from ``first`` to ``last``.

    Each anchor depends on the previous one, so all runs advance together, one fix at a time. A plain loop finishes the
    longest few.
    """
    new_anchors: list[int] = []
    anchors = rows = first
    while len(rows) >= MIN_VECTORISED_RUNS:
        has_left = chord(points.take(anchors, axis=0), points.take(rows, axis=0)) > metres
        new_anchors += rows[has_left].tolist()
        is_active = rows < last
        anchors, rows, last = np.where(has_left, rows, anchors)[is_active], rows[is_active] + 1, last[is_active]

    x, y, z = (axis.data for axis in points.T)  # views that give plain floats, and copy nothing
    for anchor, start, end in zip(points[anchors].tolist(), rows.tolist(), (last + 1).tolist(), strict=True):
        for row, point in enumerate(zip(x[start:end], y[start:end], z[start:end], strict=True), start):
            if math.dist(anchor, point) > metres:
                anchor = point
                new_anchors.append(row)
    return new_anchors


def _long_runs(is_anchor: np.ndarray, times: np.ndarray, min_duration: np.timedelta64) -> tuple[np.ndarray, np.ndarray]:
    """The first and last row of each run that lasts ``min_duration`` or more."""
    is_last = np.roll(is_anchor, -1)
    first, last = np.flatnonzero(is_anchor & ~is_last), np.flatnonzero(is_last & ~is_anchor)  # one fix is no stay
    is_long = times[last] - times[first] >= min_duration
    return first[is_long], last[is_long]


def _centres(points: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    edges = np.column_stack([first, last + 1]).ravel()
    return np.add.reduceat(points, edges[edges < len(points)])[::2] / (last - first + 1)[:, None]
