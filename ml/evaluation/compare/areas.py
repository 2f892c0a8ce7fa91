"""Whether two data sets cover the same area. That is plain from the records, however few people left them."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ml.evaluation.parameters import FAR_KILOMETRES
from ml.traces.trajectories import Trajectories


def far_shares(real: Trajectories, synthetic: Trajectories) -> dict[str, float]:
    """For each side, the share of its records that lie far from every record of the other."""
    ours, theirs = (pd.DataFrame((side.points / 1000).round()).value_counts() for side in (real, synthetic))
    return {"real": _far_share(ours, theirs), "synthetic": _far_share(theirs, ours)}


def _far_share(counts: pd.Series, others: pd.Series) -> float:
    """Both count records by their point, in whole kilometres."""
    kilometres = KDTree(others.index.to_frame()).query(counts.index.to_frame(), distance_upper_bound=FAR_KILOMETRES)[0]
    return float(np.average(np.isinf(kilometres), weights=counts))
