"""Reads generated and real data as the generator read its own, and recognises the parts of the real data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.forecasting.clock import Clock
from ml.forecasting.sightings import Sightings
from ml.linking.trajectories import Trajectories, cut_trajectories
from ml.private.frame import lots
from ml.sources import Source, chunks_of, size_of
from ml.synthesis.provenance import WHOLE, Cutting, Provenance
from ml.traces.records import Traces
from ml.traces.zones import Zones

MOST_RECORDS = 6_000_000  # of each side
RECOGNISED_SHARE = 0.95  # with less, a filter has changed the data, and what is intact is not typical

Reading = tuple[Trajectories, Trajectories, pd.Series]  # generated, real, and the part of each real trajectory


def read_like_model(synthetic: Iterable[Traces], real: Source, provenance: Provenance) -> Reading:
    read = _in_frame if provenance.frame else _by_slot if provenance.slot_minutes else _by_trajectory
    return read(synthetic, real, provenance)


def recognises(parts: pd.Series, provenance: Provenance, *groups: Sequence[str]) -> bool:
    """Whether the real data holds something of each group of parts, and nearly all that the model knew of them."""
    names = [name for group in groups for name in group]
    known = provenance.parts.dropna()["part"].isin(names).sum()
    return all(parts.isin(group).any() for group in groups) and parts.isin(names).sum() >= RECOGNISED_SHARE * known


def _in_frame(synthetic: Iterable[Traces], real: Source, provenance: Provenance) -> Reading:
    """Of too large a data set, a share of the people is read."""
    frame = provenance.frame
    assert frame
    generated, share, theirs = cut_side(synthetic, WHOLE, "synthetic"), MOST_RECORDS / max(size_of(real), 1), []
    for chunk in map(frame.inside, chunks_of(real)):
        records = chunk.records.assign(venue=None)
        theirs.append(replace(chunk, records=records[lots(records["person"], "reading") < share]))
    if not any(len(chunk.records) for chunk in theirs):
        return generated, generated, pd.Series([], dtype="str")
    whole = cut_side(theirs, WHOLE, "real")
    return generated, whole, pd.Series(np.where(frame.holds_out(whole.table["person"]), "test", "train"))


def _by_trajectory(synthetic: Iterable[Traces], real: Source, provenance: Provenance) -> Reading:
    """The real trajectories are recognised by their people and fingerprints."""
    assert provenance.cutting
    generated = unmasked(cut_side(synthetic, provenance.cutting, "synthetic"), provenance)
    people = provenance.parts["person"].dropna().unique()
    theirs = [replace(chunk, records=chunk.records[chunk.records["person"].isin(people)]) for chunk in chunks_of(real)]
    if not any(len(chunk.records) for chunk in theirs):
        return generated, generated, pd.Series([], dtype="str")
    whole, key = cut_side(theirs, provenance.cutting, "real"), ["person", "fingerprint"]
    ours, known = (table.assign(twin=table.groupby(key).cumcount()) for table in (whole.table[key], provenance.parts))
    return generated, whole, ours.merge(known.dropna(), "left", [*key, "twin"])["part"]


def unmasked(part: Trajectories, provenance: Provenance | None) -> Trajectories:
    if provenance is None or provenance.aliases is None:
        return part
    aliases = part.table["person"]
    return part.with_table(person=aliases.map(provenance.stands_for).fillna(aliases).astype("str"))


def _by_slot(synthetic: Iterable[Traces], real: Source, provenance: Provenance) -> Reading:
    """A fix a minute cannot be held against a zone a slot, so both sides are read as the model reads."""
    assert provenance.zones and provenance.slot_minutes
    clock = Clock(provenance.slot_minutes)
    ours, theirs = (Sightings.read(each, provenance.zones, clock).located() for each in (synthetic, chunks_of(real)))
    generated, whole = _slots(ours, provenance.zones, "synthetic"), _slots(theirs, provenance.zones, "real")
    known = provenance.parts.set_index("person")
    known = known[known["fingerprint"] == theirs.fingerprints().reindex(known.index, fill_value=0)]
    return generated, whole, whole.table["person"].map(known["part"])


def _slots(sightings: Sightings, zones: Zones, role: str) -> Trajectories:
    table = sightings.table
    if table.empty:
        raise InputError(f"No named person of the {role} data set is ever in the model's zones.")
    if len(table) > MOST_RECORDS:
        raise InputError(_too_large(role, f"{len(table):,} slots"))
    records = zones.centres(sightings.zones).iloc[table["code"]]
    local = pd.DatetimeIndex(sightings.clock.start_of(table["slot"]), tz="UTC")
    return cut_side([Traces(records.assign(person=sightings.people[table["person"]], instant=local))], WHOLE, role)


def cut_side(chunks: Iterable[Traces], cutting: Cutting, role: str) -> Trajectories:
    parts = [chunk for chunk in chunks if chunk.records[["person", "trajectory"]].notna().any(axis=None)]
    if not parts:
        raise InputError(f"The {role} data set has no record with a person or a trajectory, so nothing to compare.")
    whole = Traces(pd.concat([part.records for part in parts]), parts[0].timezone)
    return cut_trajectories(whole, cutting, keep_split=cutting.keep_split)


def require_size(**sources: Source) -> None:
    for role, source in sources.items():
        if size_of(source) > MOST_RECORDS:
            raise InputError(_too_large(role, f"{size_of(source):,} records"))


def _too_large(role: str, amount: str) -> str:
    return (
        f"The {role} data set has {amount}, and this job takes {MOST_RECORDS:,}. "
        "Prepare one with fewer people or days, or with stays."
    )
