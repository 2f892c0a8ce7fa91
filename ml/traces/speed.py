"""The most fixes that one traveller could have left.

Dropping both ends of each fast step would lose a wild fix's good neighbours, and trusting the first fix would lose a
whole track to a bad start. So this keeps the longest chain of fixes in which each can be reached from the one before.
"""

import numpy as np
import pandas as pd

from ml.traces.geometry import cartesian, distance
from ml.traces.stays import same_owner_as_previous

NOISE_METRES = 50  # fixes a second apart differ by this much with no one moving


def within_speed(records: pd.DataFrame, km_per_hour: float) -> np.ndarray:
    """Which to keep of the records of whole people, sorted by person and time."""
    points, follows = cartesian(records), same_owner_as_previous(records)
    # How far one could have come since 1970, so that a difference is how far one could have gone between two fixes.
    reach = records["instant"].to_numpy("datetime64[us]").astype(np.int64) * (km_per_hour / 3.6e6)
    too_fast = np.zeros(len(records), bool)
    too_fast[1:] = follows[1:] & ~is_possible(distance(points[:-1], points[1:]), np.diff(reach))

    keep, edges = np.ones(len(records), bool), np.append(np.flatnonzero(~follows), len(records))
    for person in np.unique(np.searchsorted(edges, np.flatnonzero(too_fast), side="right")):
        rows = slice(edges[person - 1], edges[person])
        keep[rows] = _longest_chain(points[rows], reach[rows], too_fast[rows])
    return keep


def is_possible(metres: np.ndarray, reach: np.ndarray) -> np.ndarray:
    return metres <= np.maximum(reach, NOISE_METRES)


def _longest_chain(points: np.ndarray, reach: np.ndarray, too_fast: np.ndarray) -> np.ndarray:
    """Of equally long chains the one with the shortest path wins, since a wild fix is a detour."""
    size = len(points)
    # Of the best chain that ends at each fix: its fixes, its metres, and the fix before. `most` is the running maximum.
    fixes, path, before, most = np.ones(size, int), np.zeros(size), np.arange(size) - 1, np.ones(size, int)
    run_ends = np.append(np.flatnonzero(too_fast), size)
    row = 1
    while row < size:
        if not too_fast[row] and (row == 1 or fixes[row - 1] > most[row - 2]):
            # The chain in the lead stays there until the next fast step.
            end = run_ends[np.searchsorted(run_ends, row)]
            most[row:end] = fixes[row:end] = fixes[row - 1] + np.arange(1, end - row + 1)
            path[row:end] = path[row - 1] + np.cumsum(distance(points[row - 1 : end - 1], points[row:end]))
            row = end
            continue
        look_back = 32
        while True:
            start = max(row - look_back, 0)
            metres = distance(points[start:row], points[row])
            reached = fixes[start:row] * is_possible(metres, reach[row] - reach[start:row])
            longest = reached.max()
            if start == 0 or longest > most[start - 1]:
                break
            look_back *= 4
        before[row] = -1
        if longest:
            paths = np.where(reached == longest, path[start:row] + metres, np.inf)
            fixes[row], path[row], before[row] = longest + 1, paths.min(), start + paths.argmin()
        most[row] = max(most[row - 1], fixes[row])
        row += 1

    kept, links = [], before.tolist()
    row = int(np.where(fixes == most[-1], path, np.inf).argmin())
    while row >= 0:
        kept.append(row)
        row = links[row]
    return np.bincount(kept, minlength=size) > 0
