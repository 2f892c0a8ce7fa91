"""Was this person in the training data? The attacker holds the person's real records, and everyone else's."""

import numpy as np
import pandas as pd

from ml.evaluation.audit.copies import FAR
from ml.evaluation.audit.groups import Groups
from ml.evaluation.audit.likeness import look_alikes

PRIOR_PEOPLE = 0.5


def membership_scores(groups: Groups, copy_distances: pd.Series) -> pd.DataFrame:
    """By person, a column for each attack. Higher speaks for a member."""
    real, generated = groups.real, groups.generated
    scores = {
        "places": _surplus(real, generated, ["place"]),
        "hours": _surplus(real, generated, ["district", "hour"]),
        "steps": _surplus(_steps(real), _steps(generated), ["place", "onward"]),
        "look_alike": look_alikes(groups.targets, generated)["likeness"],
        "copies": (FAR - copy_distances).groupby(level=0).mean(),
    }
    # Rounded, so that the order of a sum cannot break a tie.
    return pd.DataFrame(scores).reindex(groups.is_member.index).fillna(0).astype(float).round(6)


def _steps(records: pd.DataFrame) -> pd.DataFrame:
    steps = records.assign(onward=records.groupby("person")["place"].shift(-1, fill_value=-1))
    return steps[(steps["onward"] >= 0) & (steps["onward"] != steps["place"])]


def _surplus(real: pd.DataFrame, generated: pd.DataFrame, keys: list[str]) -> pd.Series:
    """How much commoner a person's items are among generated people than the other real people would explain."""
    ours, theirs = (side[["person", *keys]].drop_duplicates() for side in (real, generated))
    others = ours.groupby(keys)["person"].transform("size") - 1
    found = ours.join(theirs.groupby(keys).size().rename("found"), on=keys)["found"].fillna(0)
    expected = others * len(theirs) / max(len(ours), 1)
    return np.log((found + PRIOR_PEOPLE) / (expected + PRIOR_PEOPLE)).groupby(ours["person"]).mean()
