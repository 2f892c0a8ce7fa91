"""Where people stopped, by the sliding rule of Li et al. (2008), "Mining user similarity based on location history"."""

import math

import numpy as np
import pandas as pd

from ml.traces.geometry import cartesian, chord

STAY_METRES, STAY_MINUTES, MAX_GAP_HOURS = 200, 20, 6
FEWEST_TOGETHER = 100  # runs; for fewer, a step in numpy costs more than it saves


def find_stays(
    records: pd.DataFrame,
    *,
    metres: float = STAY_METRES,
    minutes: float = STAY_MINUTES,
    gap_hours: float = MAX_GAP_HOURS,
) -> pd.DataFrame:
    """The stays in the records of whole people, sorted by person and time (by trajectory, where there is no person).

    A run of fixes starts at an anchor, and ends before the first fix that is more than ``metres`` from the anchor,
    comes after a silence of more than ``gap_hours``, or is someone else's. That fix is the next anchor. A run is a stay
    if ``minutes`` or more lie between its own first and last fix, so the time spent getting there or away never counts.

    Each stay has the position in ``records`` of its ``first`` fix, and its ``fixes``, ``person``, ``start``, ``end``,
    ``minutes`` and mean ``longitude`` and ``latitude``.
    """
    points, least = cartesian(records), np.timedelta64(round(minutes * 60e6), "us")
    times = records["instant"].to_numpy("datetime64[us]")
    follows, pauses = same_owner_as_previous(records), np.diff(times, prepend=times[:1])
    if (follows & (pauses < np.timedelta64(0))).any():
        raise ValueError("Sort the records by person and time.")
    follows &= pauses <= np.timedelta64(round(gap_hours * 3600e6), "us")

    # No run survives a step longer than its diameter. Cutting there first leaves few fixes to look at one by one.
    is_anchor = ~follows
    is_anchor[1:] |= chord(points[:-1], points[1:]) > 2 * metres
    is_anchor[_later_anchors(points, *_lasting_runs(is_anchor, times, least), metres)] = True

    # An anchor at the edge of a place lets noise cut one stay in two. The halves have nearly the same centre.
    first, last = _lasting_runs(is_anchor, times, least)
    shifts = np.linalg.norm(np.diff(_centres(points, first, last), axis=0), axis=1)
    is_anchor[first[1:][(first[1:] == last[:-1] + 1) & follows[first[1:]] & (shifts < metres / 2)]] = False

    first, last = _lasting_runs(is_anchor, times, least)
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
    """Whether each record is of the same person as the one before it or, with no person, of the same trajectory."""
    owners = records["person"]
    if "trajectory" in records and owners.isna().all():
        owners = records["trajectory"]
    return owners.eq(owners.shift()).to_numpy(bool, na_value=False, copy=True)


def _later_anchors(points: np.ndarray, first: np.ndarray, last: np.ndarray, metres: float) -> list[int]:
    """Each anchor depends on the one before. So all runs take a step together, and the longest few end one by one."""
    found: list[int] = []
    anchors = rows = first
    while len(rows) >= FEWEST_TOGETHER:
        has_left = chord(points.take(anchors, axis=0), points.take(rows, axis=0)) > metres
        found += rows[has_left].tolist()
        goes_on = rows < last
        anchors, rows, last = np.where(has_left, rows, anchors)[goes_on], rows[goes_on] + 1, last[goes_on]

    x, y, z = (axis.data for axis in points.T)  # views that give plain floats, and copy nothing
    for anchor, start, end in zip(points[anchors].tolist(), rows.tolist(), (last + 1).tolist(), strict=True):
        for row, point in enumerate(zip(x[start:end], y[start:end], z[start:end], strict=True), start):
            if math.dist(anchor, point) > metres:
                anchor = point
                found.append(row)
    return found


def _lasting_runs(is_anchor: np.ndarray, times: np.ndarray, least: np.timedelta64) -> tuple[np.ndarray, np.ndarray]:
    is_last = np.roll(is_anchor, -1)
    first, last = np.flatnonzero(is_anchor & ~is_last), np.flatnonzero(is_last & ~is_anchor)  # one fix is no stay
    lasting = times[last] - times[first] >= least
    return first[lasting], last[lasting]


def _centres(points: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    edges = np.column_stack([first, last + 1]).ravel()
    return np.add.reduceat(points, edges[edges < len(points)])[::2] / (last - first + 1)[:, None]
