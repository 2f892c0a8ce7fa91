"""Stretches of three records that a generated person repeats, at the same time of any day."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ml.evaluation.audit.groups import AXES

STRETCH = 3
NEAR_METRES, NEAR_MINUTES = 300, 30
EXACT = 1 / 30  # of those: 10 m and a minute
FAR = 2
MOST_STRETCHES = 40  # of one real person


def copy_distances(real: pd.DataFrame, generated: pd.DataFrame, random: np.random.Generator) -> pd.Series:
    """By real person, for each of their stretches: its worst gap from the nearest generated one. 1 is still near."""
    (people, ours), (_, theirs) = _stretches(real), _stretches(generated)
    picked = people.sample(frac=1, random_state=random).groupby(people).head(MOST_STRETCHES)
    tree = KDTree(theirs, balanced_tree=False)
    gaps = tree.query(ours[picked.index], p=np.inf, distance_upper_bound=FAR)[0]
    return pd.Series(np.minimum(gaps, FAR), picked.to_numpy())


def _stretches(records: pd.DataFrame) -> tuple[pd.Series, np.ndarray]:
    """Those with some movement. The time of day lies on a circle, so that midnight is no border."""
    person, place, angle = records["person"], records["place"], records["minute"] * 2 * np.pi / 1440
    moves = (place != place.shift(-1)) | (place != place.shift(1 - STRETCH))
    firsts = np.flatnonzero((person == person.shift(1 - STRETCH)) & moves)
    clock = np.column_stack([np.cos(angle), np.sin(angle)]) * 1440 / (2 * np.pi * NEAR_MINUTES)
    points = np.column_stack([records[AXES] / NEAR_METRES, clock])
    return person.iloc[firsts].reset_index(drop=True), np.hstack([points[firsts + step] for step in range(STRETCH)])
