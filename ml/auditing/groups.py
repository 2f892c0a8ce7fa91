"""Who is attacked: the members, whom the model learnt from, and the control, whom chance kept from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ml.comparing.reading import read_like_model, recognises, require_size
from ml.contract import InputError
from ml.linking.splitting import CONTROL, LEARNED
from ml.linking.trajectories import Trajectories
from ml.linking.venues import cells_for_missing_venues
from ml.sources import Source, chunks_of
from ml.synthesis.provenance import Provenance
from ml.traces.geometry import h3_cells

MOST_TARGETS = 5000  # of each side
AXES = ["x", "y", "z"]


@dataclass(frozen=True, eq=False)
class Groups:
    """Attacks read ``real`` and ``generated``, and never ``is_member``, so they treat both sides alike."""

    provenance: Provenance
    real_trajectories: Trajectories  # what the model learnt from or, of the control, would have
    generated_trajectories: Trajectories
    real: pd.DataFrame  # their records by person and time, with persons and places as numbers
    generated: pd.DataFrame
    people: pd.Index  # the id of each real person's number
    is_member: pd.Series  # by number, of the people who are attacked

    @property
    def targets(self) -> pd.DataFrame:
        return self.real[self.real["person"].isin(self.is_member.index)]


def read_groups(synthetic: Path, real: Source, random: np.random.Generator) -> Groups:
    provenance = Provenance.read(synthetic)
    if provenance is None:
        raise InputError("This data set was not generated here, so nothing says whom its model learnt from.")
    # A model of trajectories tests on its own people. The others test on people whom they never saw.
    members, control = (list(LEARNED), [CONTROL]) if provenance.repeats_people else (["train"], ["test"])
    if not (provenance.frame.control_share if provenance.frame else provenance.parts["part"].isin(control).any()):
        raise InputError(
            "The model held nobody out, so there is no control to judge the attacks by. "
            "Train it again with a “Control share” (--control-share) such as 0.2, and generate from that."
        )
    require_size(synthetic=synthetic)
    generated, whole, parts = read_like_model(chunks_of(synthetic), real, provenance)
    if not recognises(parts, provenance, members, control):
        raise InputError(
            "The real data set does not hold the model's members and its control. Choose its training data."
        )

    is_known = parts.isin(members + control)
    known, generated = _with_places(whole.take(is_known), generated)
    people = pd.Index(known.table["person"].unique()).sort_values()
    is_member = pd.Series(people.isin(whole.table["person"][parts.isin(members)]))
    targets = is_member.sample(frac=1, random_state=random).groupby(is_member).head(MOST_TARGETS).sort_index()
    records = _records(known.joined(generated))
    ours, theirs = records[: len(known.records)], records[len(known.records) :]
    ours = ours.assign(person=people.get_indexer(ours["person"]))
    theirs = theirs.assign(person=pd.factorize(theirs["person"])[0])
    ours, theirs = (each.sort_values(["person", "instant"], ignore_index=True) for each in (ours, theirs))
    return Groups(provenance, known, generated, ours, theirs, people, targets)


def _with_places(*sides: Trajectories) -> list[Trajectories]:
    """Venues count only where both sides name them. Dropping that column must not pass an audit."""
    if any((side.records["venue"] == "").all() for side in sides):
        sides = tuple(side.with_venues(np.full(len(side.records), "")) for side in sides)
    return [cells_for_missing_venues(side) for side in sides]


def _records(both: Trajectories) -> pd.DataFrame:
    records, local = both.records, both.records["local"]
    columns = {
        "person": both.table["person"].to_numpy()[both.owners],
        "instant": records["instant"],
        "weekday": local.dt.day_of_week,
        "hour": both.hours,
        "minute": (local - local.dt.normalize()).dt.total_seconds() / 60,
        "place": pd.factorize(records["venue"])[0],
        "block": pd.factorize(h3_cells(records, 9))[0],  # about 350 m across
        "district": pd.factorize(h3_cells(records, 8))[0],  # about 900 m
    }
    return pd.DataFrame(columns | dict(zip(AXES, both.points.T, strict=True)))
