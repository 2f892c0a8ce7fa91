"""The input of every attack: the generated records, and the real records of members and of the control."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.evaluation.data import AXES, read_generated, read_records, record_people, recover_split
from ml.evaluation.parameters import member_and_control_parts, require_size
from ml.traces.geometry import h3_cells
from ml.traces.provenance import Provenance
from ml.traces.records import Source, Traces, count_records
from ml.traces.trajectories import Trajectories
from ml.traces.venues import CELL_RESOLUTION, fill_missing_venues

MAX_TARGETS = 5000  # members, and as many of the control
BLOCK_H3, DISTRICT_H3 = 9, 8  # cells of about 350 m and 900 m across


@dataclass(frozen=True, eq=False)
class AuditData:
    """No attack reads the values of ``is_member``, so each treats members and the control alike."""

    provenance: Provenance
    real_trajectories: Trajectories  # what the model was trained on or, for the control, would have been
    generated_trajectories: Trajectories
    real: pd.DataFrame  # the same records by person and time, with people and places as indices
    generated: pd.DataFrame
    people: pd.Index  # the id of each real person
    is_member: pd.Series  # indexed by the targets, the real people who are attacked
    visitors: pd.Series  # for each place, how many people of the whole real data set went there

    @property
    def target_records(self) -> pd.DataFrame:
        return self.real[self.real["person"].isin(self.is_member.index)]


def read_audit_data(synthetic: Path, real: Source, rng: np.random.Generator, *, include_filled: bool) -> AuditData:
    provenance = Provenance.read(synthetic)
    member_parts, control_parts = member_and_control_parts(provenance)
    assert provenance
    require_size("synthetic", count_records(synthetic))
    # Whoever gets the generated data gets its filled records too, so they are always attacked.
    generated = read_generated(read_records(synthetic, include_filled=True), provenance)
    all_dates = recover_split(real, provenance, include_filled=include_filled)
    if not (all_dates.trajectories and all_dates.covers(member_parts, control_parts)):
        raise InputError(
            "The real data set does not hold the model's members and its control. Choose its training data."
        )

    split = all_dates.before_cutoff()
    population = split.part(*member_parts, *control_parts)
    # Venues count only if both sides name them. Otherwise, dropping that column would pass an audit.
    uses_venues = all((side.records["venue"] != "").any() for side in (population, generated))
    population, generated = (_with_places(side, uses_venues) for side in (population, generated))
    people = pd.Index(population.table["person"].unique()).sort_values()
    is_member = pd.Series(people.isin(split.part(*member_parts).table["person"]))
    is_member = sample_targets(is_member, MAX_TARGETS, rng)

    records, place_ids = _encode_records(population.concat(generated))
    real_records, generated_records = records[: len(population.records)], records[len(population.records) :]
    real_records = real_records.assign(person=people.get_indexer(real_records["person"]))
    generated_records = generated_records.assign(person=pd.factorize(generated_records["person"])[0])
    real_records, generated_records = (
        side.sort_values(["person", "instant"], ignore_index=True) for side in (real_records, generated_records)
    )
    everyone: Iterable[Traces]
    if provenance.zones:
        everyone = [Traces(all_dates.trajectories.records.assign(person=record_people(all_dates.trajectories)))]
    else:  # a trajectory model's split holds only the people whom it kept
        everyone = read_records(real, include_filled=include_filled)
    visitors = _count_visitors(everyone, uses_venues).reindex(place_ids, fill_value=0).reset_index(drop=True)
    return AuditData(provenance, population, generated, real_records, generated_records, people, is_member, visitors)


def sample_targets(is_member: pd.Series, max_per_group: int, rng: np.random.Generator) -> pd.Series:
    return is_member.sample(frac=1, random_state=rng).groupby(is_member).head(max_per_group).sort_index()


def _with_places(side: Trajectories, uses_venues: bool) -> Trajectories:
    return fill_missing_venues(side if uses_venues else side.with_venues(np.full(len(side.records), "")))


def _count_visitors(chunks: Iterable[Traces], uses_venues: bool) -> pd.Series:
    """Indexed by the place's id. No person may be in two chunks."""
    counts = []
    for chunk in chunks:
        records = chunk.records
        places = records["venue"].astype("str").fillna("").to_numpy(object, copy=True)
        is_cell = (places == "") | (not uses_venues)
        places[is_cell] = h3_cells(records[is_cell], CELL_RESOLUTION)
        counts.append(records["person"].groupby(places).nunique())
    return pd.concat(counts).groupby(level=0).sum()


def _encode_records(trajectories: Trajectories) -> tuple[pd.DataFrame, pd.Index]:
    """Also returns the id of each place."""
    records, local = trajectories.records, trajectories.records["local"]
    place, place_ids = pd.factorize(records["venue"])
    columns = {
        "person": record_people(trajectories),
        "instant": records["instant"],
        "weekday": local.dt.day_of_week,
        "hour": trajectories.hours,
        "minute": (local - local.dt.normalize()).dt.total_seconds() / 60,
        "place": place,
        "block": pd.factorize(h3_cells(records, BLOCK_H3))[0],
        "district": pd.factorize(h3_cells(records, DISTRICT_H3))[0],
    }
    return pd.DataFrame(columns | dict(zip(AXES, trajectories.points.T, strict=True))), place_ids
