"""Whether an id means the same person in two data sets. Two vendors may both number their people from 1."""

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from ml.evaluation.parameters import DEFAULT_H3
from ml.metrics.divergence import jsd_by_person
from ml.traces.geometry import h3_cells
from ml.traces.trajectories import Trajectories

FEWEST_TRIALS = 20
LEAST_WINS = 0.75  # people keep to their own districts, so they win far more of the trials than this


def are_unrelated(first: Trajectories, second: Trajectories) -> bool:
    """Each shared id is a trial: are its districts nearer to its own on the other side than to a stranger's?"""
    shared = pd.Index(first.table["person"].dropna().unique()).intersection(second.table["person"].dropna().unique())
    if len(shared) < FEWEST_TRIALS:
        return False
    shared = pd.Index(np.random.default_rng(0).permutation(shared.sort_values()))
    first, second = (side.take(side.labels(shared) >= 0) for side in (first, second))
    cells = pd.factorize(h3_cells(first.concat(second).records, DEFAULT_H3))[0]
    ours, theirs = (side.labels(shared)[side.trajectory_index] for side in (first, second))
    own, strangers = (
        jsd_by_person(cells[: len(ours)], cells[len(ours) :], (ours, (theirs + shift) % len(shared)), len(shared))
        for shift in (0, 1)
    )
    wins = (own < strangers)[~np.isclose(own, strangers)]
    if len(wins) < FEWEST_TRIALS:
        return False
    interval = binomtest(int(wins.sum()), len(wins)).proportion_ci()
    return bool(interval.low <= 0.5 and interval.high < LEAST_WINS)
