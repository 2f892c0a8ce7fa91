"""The slides' trajectory segmentation. A waypoint lies so far out of the way that revealing it raises the entropy."""

from typing import Any

import numpy as np
import pandas as pd

from ml.entropy.data import StateSequences
from ml.entropy.order import Order
from ml.entropy.path_sums import entropy_ratio
from ml.metrics.intervals import clustered_margin
from ml.progress import ProgressCallback, silent
from ml.traces.trajectories import positions_within

MIN_THRESHOLD = 1.0
RTOL = 1e-4  # of a segment's entropy, or of 1 bit if that is more
MAX_DEPTH = 64  # of nested splits; a track that flickers between two zones would split off one point at a time
BATCH_SIZE = 2000  # trajectories
MIN_TRAJECTORIES = 10  # for an interval of the residence time


def waypoint_levels(
    order: Order, sequences: StateSequences, trajectories: np.ndarray, progress: ProgressCallback = silent
) -> np.ndarray:
    """[points]: the threshold below which each point of these trajectories is a waypoint, or 0 if it never is.

    A trajectory splits at the point with the highest ratio, if that passes the threshold, and so do both halves. So a
    point's level is the lowest ratio among its own split and the splits that led to it.
    """
    levels = np.zeros(len(sequences.states))
    for offset in range(0, len(trajectories), BATCH_SIZE):
        progress(offset / len(trajectories))
        batch = trajectories[offset : offset + BATCH_SIZE]
        starts, parent_levels = sequences.offsets[batch], np.full(len(batch), np.inf)
        ends = starts + sequences.lengths[batch] - 1
        for _ in range(MAX_DEPTH):
            has_middle = ends - starts > 1
            starts, ends, parent_levels = starts[has_middle], ends[has_middle], parent_levels[has_middle]
            if not len(starts):
                break
            points, ratios = highest_ratios(order, sequences.states, starts, ends)
            is_split = ratios > MIN_THRESHOLD
            points = points[is_split]
            levels[points] = np.minimum(ratios, parent_levels)[is_split]
            starts, ends = np.append(starts[is_split], points), np.append(points, ends[is_split])
            parent_levels = np.tile(levels[points], 2)
    return levels


def highest_ratios(
    order: Order, states: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Between each start and end, the first point u with the highest H(sd|u) / H(sd), and that ratio (0 if none)."""

    def bits(sources: np.ndarray, targets: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        # The closed form cancels at a point that only the destination leads to, which is not worth a direct solve.
        estimates, errors = order.estimate_segments(sources, targets, destinations)
        return np.where(errors < RTOL * np.fmax(estimates, 1), estimates, np.nan)

    sizes = ends - starts - 1
    segment = np.repeat(np.arange(len(sizes)), sizes)
    points = starts[segment] + 1 + positions_within(sizes)
    s, u, d = states[starts][segment], states[points], states[ends][segment]
    ratios = entropy_ratio(bits(s, u, d) + bits(u, d, d), bits(states[starts], states[ends], states[ends])[segment])
    # Rounded, so that a state on every path, whose ratio is 1, is no waypoint.
    ratios = np.where(np.isnan(ratios) | (u == d), 0, ratios).round(8)
    offsets = np.cumsum(sizes) - sizes
    highest = np.maximum.reduceat(ratios, offsets)
    return np.minimum.reduceat(np.where(ratios == highest[segment], points, len(states)), offsets), highest


def residence_by_threshold(
    minutes: np.ndarray, levels: np.ndarray, trajectory_index: np.ndarray
) -> dict[str, Any] | None:
    """The mean minutes spent at the waypoints of each threshold, and at all points. Each argument is [points]."""
    candidates = np.flatnonzero(levels > MIN_THRESHOLD)
    highest = pd.Series(levels[candidates]).groupby(trajectory_index[candidates]).max()
    if len(highest) < MIN_TRAJECTORIES:
        return None
    max_threshold = min(np.quantile(levels[candidates], 0.999), highest.nlargest(MIN_TRAJECTORIES).min())
    rows = []
    for threshold in np.unique(np.geomspace(MIN_THRESHOLD, max_threshold, 25)):
        if (highest > threshold).sum() >= MIN_TRAJECTORIES:
            points = candidates[levels[candidates] > threshold]
            mean, margin = minutes[points].mean(), clustered_margin(minutes[points], trajectory_index[points])
            interval = {"low": max(mean - margin, 0), "high": mean + margin}
            rows.append({"threshold": threshold, "minutes": mean, "waypoints": len(points), **interval})
    return {"thresholds": rows, "minutes": minutes.mean(), "points": len(minutes)}
