"""What an attacker who knows a little of a person can learn. Each attack gives a share of successes by person."""

import numpy as np
import pandas as pd

from ml.evaluation.audit.groups import AXES, Groups
from ml.evaluation.audit.likeness import incidence, look_alikes, products
from ml.evaluation.parameters import RARE_PLACE_MAX_VISITORS
from ml.traces.geometry import distance

DRAWS = 5
RIGHT_METRES = 500


def singling_out(groups: Groups, points: int, random: np.random.Generator) -> pd.Series:
    """Whether exactly one generated person has all of some random points of theirs. A point is a block and an hour."""
    ours, theirs = (
        side.assign(point=side["block"] * 24 + side["hour"])[["person", "point"]].drop_duplicates()
        for side in (groups.targets, groups.generated)
    )
    ours = ours[ours.groupby("person")["point"].transform("size") >= points]
    if ours.empty:
        return pd.Series([], dtype=float)
    width = max(ours["point"].max(), theirs["point"].max()) + 1
    generated, draws = incidence(theirs["person"], theirs["point"], width), []
    for _ in range(DRAWS):
        known = ours.sample(frac=1, random_state=random).groupby("person").head(points)
        rows, people = pd.factorize(known["person"])
        matches = products(incidence(rows, known["point"], width), generated)
        draws.append(pd.Series(np.concatenate([(chunk == points).sum(axis=1) == 1 for chunk in matches]), people))
    return pd.concat(draws).groupby(level=0).mean()


def at_night(records: pd.DataFrame) -> pd.Series:
    return ~records["hour"].between(7, 19)


def in_working_hours(records: pd.DataFrame) -> pd.Series:
    return records["hour"].between(9, 16) & (records["weekday"] < 5)


def anchor_inference(real: pd.DataFrame, generated: pd.DataFrame, ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """Knowing a person's other blocks, find their look-alike, and read off its commonest block among marked records."""
    truth, guesses = _anchors(real[ours]), _anchors(generated[theirs])
    known = real[real["person"].isin(truth.index) & (real["block"] != real["person"].map(truth["block"]))]
    if known.empty:
        return pd.Series([], dtype=float)
    alike = look_alikes(known, generated)
    metres = distance(truth.loc[alike.index, AXES].to_numpy(), guesses.reindex(alike["person"])[AXES].to_numpy())
    return (alike["likeness"] > 0) & (metres <= RIGHT_METRES)


def _anchors(records: pd.DataFrame) -> pd.DataFrame:
    blocks = records.groupby(["person", "block"]).agg(visits=("x", "size"), **{axis: (axis, "mean") for axis in AXES})
    return blocks.sort_values("visits", kind="stable").reset_index().groupby("person").last()


def rare_places(groups: Groups) -> pd.Series:
    """Of a person's places that few people visit, the share that turn up in the generated data."""
    visits = groups.real[["person", "place"]].drop_duplicates()
    rare = visits[visits.groupby("place")["person"].transform("size") <= RARE_PLACE_MAX_VISITORS]
    return rare["place"].isin(groups.generated["place"]).groupby(rare["person"]).mean()
