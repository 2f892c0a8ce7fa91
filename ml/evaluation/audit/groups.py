"""Who is attacked: the members, whom the model learnt from, and the control, whom chance kept from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.evaluation.compare.reading import read_generated, read_like_model, read_records
from ml.evaluation.parameters import member_and_control_parts, require_size
from ml.traces.geometry import h3_cells
from ml.traces.provenance import Provenance
from ml.traces.records import Source, Traces, count_records
from ml.traces.trajectories import Trajectories
from ml.traces.venues import CELL_RESOLUTION, fill_missing_venues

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
    visitors: pd.Series  # by place: how many people of the whole real data set went there

    @property
    def targets(self) -> pd.DataFrame:
        return self.real[self.real["person"].isin(self.is_member.index)]


def read_groups(synthetic: Path, real: Source, random: np.random.Generator, *, include_filled: bool) -> Groups:
    provenance = Provenance.read(synthetic)
    members, control = member_and_control_parts(provenance)
    assert provenance
    require_size("synthetic", count_records(synthetic))
    # Whoever gets the generated data gets its filled records too, so they are always attacked.
    generated = read_generated(read_records(synthetic, include_filled=True), provenance)
    whole = read_like_model(real, provenance, include_filled=include_filled)
    if not (whole.real and whole.recognises(members, control)):
        raise InputError(
            "The real data set does not hold the model's members and its control. Choose its training data."
        )

    reading = whole.before_cutoff()
    known = reading.part(*members, *control)
    # Venues count only where both sides name them. Dropping that column must not pass an audit.
    has_venues = all((side.records["venue"] != "").any() for side in (known, generated))
    known, generated = (_with_places(side, has_venues) for side in (known, generated))
    people = pd.Index(known.table["person"].unique()).sort_values()
    is_member = pd.Series(people.isin(reading.part(*members).table["person"]))
    targets = is_member.sample(frac=1, random_state=random).groupby(is_member).head(MOST_TARGETS).sort_index()

    records, places = _records(known.concat(generated))
    ours, theirs = records[: len(known.records)], records[len(known.records) :]
    ours = ours.assign(person=people.get_indexer(ours["person"]))
    theirs = theirs.assign(person=pd.factorize(theirs["person"])[0])
    ours, theirs = (each.sort_values(["person", "instant"], ignore_index=True) for each in (ours, theirs))
    everyone: Iterable[Traces]
    if provenance.zones:
        everyone = [
            Traces(whole.real.records.assign(person=whole.real.table["person"].array[whole.real.trajectory_index]))
        ]
    else:  # the reading holds only the model's people
        everyone = read_records(real, include_filled=include_filled)
    visitors = _visitors(everyone, has_venues).reindex(places, fill_value=0).reset_index(drop=True)
    return Groups(provenance, known, generated, ours, theirs, people, targets, visitors)


def _with_places(side: Trajectories, has_venues: bool) -> Trajectories:
    return fill_missing_venues(side if has_venues else side.with_venues(np.full(len(side.records), "")))


def _visitors(chunks: Iterable[Traces], has_venues: bool) -> pd.Series:
    """By the name of the place. No person is in two chunks."""
    counts = []
    for chunk in chunks:
        records = chunk.records
        places = records["venue"].astype("str").fillna("").to_numpy(object, copy=True)
        is_cell = (places == "") | (not has_venues)
        places[is_cell] = h3_cells(records[is_cell], CELL_RESOLUTION)
        counts.append(records["person"].groupby(places).nunique())
    return pd.concat(counts).groupby(level=0).sum()


def _records(both: Trajectories) -> tuple[pd.DataFrame, pd.Index]:
    """With the name of each place's number."""
    records, local = both.records, both.records["local"]
    place, places = pd.factorize(records["venue"])
    columns = {
        "person": both.table["person"].to_numpy()[both.trajectory_index],
        "instant": records["instant"],
        "weekday": local.dt.day_of_week,
        "hour": both.hours,
        "minute": (local - local.dt.normalize()).dt.total_seconds() / 60,
        "place": place,
        "block": pd.factorize(h3_cells(records, 9))[0],  # about 350 m across
        "district": pd.factorize(h3_cells(records, 8))[0],  # about 900 m
    }
    return pd.DataFrame(columns | dict(zip(AXES, both.points.T, strict=True))), places
