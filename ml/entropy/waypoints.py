"""Intermediate destinations: points so far out of the way that revealing them opens up many more paths."""

import numpy as np

from ml.entropy.order import Order
from ml.entropy.paths import ratio
from ml.entropy.routes import Routes
from ml.progress import ProgressCallback, silent
from ml.traces.trajectories import positions_within

LEAST_THRESHOLD = 1.0
MOST_ERROR = 1e-4  # of the bits, or of one bit
MOST_DEPTH = 64  # of splits within splits; a track that flickers between two zones would peel off a point at a time
BATCH = 2000  # trajectories


def levels(order: Order, routes: Routes, chosen: np.ndarray, progress: ProgressCallback = silent) -> np.ndarray:
    """For each point of the chosen trajectories, the threshold below which it is a waypoint; 0 if there is none.

    A trajectory splits at the point of the highest ratio if that passes the threshold, and so do both halves. So a
    point's level is the lowest ratio among its own split and those that led to it.
    """
    found = np.zeros(len(routes.states))
    for done in range(0, len(chosen), BATCH):
        progress(done / len(chosen))
        batch = chosen[done : done + BATCH]
        starts, ceilings = routes.starts[batch], np.full(len(batch), np.inf)
        ends = starts + routes.lengths[batch] - 1
        for _ in range(MOST_DEPTH):
            has_middle = ends - starts > 1
            starts, ends, ceilings = starts[has_middle], ends[has_middle], ceilings[has_middle]
            if not len(starts):
                break
            points, ratios = highest_ratios(order, routes.states, starts, ends)
            splits = ratios > LEAST_THRESHOLD
            points, ceilings = points[splits], np.minimum(ratios, ceilings)[splits]
            found[points] = ceilings
            starts, ends = np.append(starts[splits], points), np.append(points, ends[splits])
            ceilings = np.tile(ceilings, 2)
    return found


def highest_ratios(
    order: Order, states: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Between each start and end, the first point with the highest ratio, and that ratio; 0 if no point has one."""

    def bits(*segments: np.ndarray) -> np.ndarray:
        # What cancels here is a point that only the destination leads to, which is not worth a direct solve.
        estimate, error = order.estimates(*segments)
        return np.where(error < MOST_ERROR * np.fmax(estimate, 1), estimate, np.nan)

    sizes = ends - starts - 1
    piece = np.repeat(np.arange(len(sizes)), sizes)
    points = starts[piece] + 1 + positions_within(sizes)
    source, place, destination = states[starts][piece], states[points], states[ends][piece]
    given = bits(source, place, destination) + bits(place, destination, destination)
    ratios = ratio(given, bits(states[starts], states[ends], states[ends])[piece])
    # Rounded, so that a place on every path, whose ratio is 1, is no waypoint.
    ratios = np.where(np.isnan(ratios) | (place == destination), 0, ratios).round(8)
    edges = np.cumsum(sizes) - sizes
    highest = np.maximum.reduceat(ratios, edges)
    return np.minimum.reduceat(np.where(ratios == highest[piece], points, len(states)), edges), highest
