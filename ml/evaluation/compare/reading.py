"""Reads generated and real data as the generator read its own, and recognises the parts of the real data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ml.contract import InputError
from ml.evaluation.parameters import MAX_RECORDS, require_size
from ml.traces.provenance import DEFAULT_SEGMENTATION, Provenance, Segmentation
from ml.traces.records import Source, Traces, count_records, read_batches, read_chunks
from ml.traces.release_domain import uniform_hash
from ml.traces.slots import SlotClock, SlotObservations
from ml.traces.trajectories import Trajectories, cut_trajectories
from ml.traces.zones import Zones

RECOGNISED_SHARE = 0.95  # with less, a filter has changed the data, and what is intact is not typical

NO_PARTS = pd.Series([], dtype="str")


@dataclass(frozen=True, eq=False)
class Reading:
    """Real data, as a model would have read it."""

    provenance: Provenance
    real: Trajectories | None  # None if it holds nobody whom the model could know
    parts: pd.Series  # of each trajectory
    found: pd.Series  # the part of each row of the provenance that was found unchanged
    share_read: float = 1.0  # of the people
    has_filled: bool = False

    def recognises(self, *groups: Sequence[str]) -> bool:
        """Whether the real data holds something of each group of parts, and nearly all that the model knew of them."""
        names = [name for group in groups for name in group]
        known = self.provenance.split.dropna()["part"].isin(names).sum()
        parts = self.before_cutoff().parts
        has_each = all(parts.isin(group).any() for group in groups)
        return has_each and self.found.isin(names).sum() >= RECOGNISED_SHARE * known

    def part(self, *names: str) -> Trajectories:
        assert self.real
        return self.real.take(self.parts.isin(names))

    def before_cutoff(self) -> Self:
        """Without the dates that the model held out, for members and everyone else alike."""
        if not (self.real and self.provenance.cutoff):
            return self
        return self.where((self.real.records["local"] < self.provenance.cutoff).to_numpy())

    def where(self, is_kept: np.ndarray) -> Self:
        """With only these records."""
        assert self.real
        table, kept = self.real.table, np.bincount(self.real.trajectory_index[is_kept], minlength=len(self.real))
        table = table.assign(kept=kept, length=table["length"] - table["kept"] + kept)[kept > 0]
        real = Trajectories(table.reset_index(drop=True), self.real.records[is_kept].reset_index(drop=True))
        return replace(self, real=real, parts=self.parts[kept > 0].reset_index(drop=True))


def read_records(source: Source, *, include_filled: bool) -> Iterator[Traces]:
    """Filled records are left out, or else pass for observed ones, so that no later step drops them."""
    for chunk in read_chunks(source):
        yield replace(chunk, records=chunk.records.assign(probability=np.nan)) if include_filled else chunk.observed()


def count_filled(source: Source) -> int:
    if isinstance(source, Traces):
        return int(source.records["probability"].count())
    return sum(len(batch) - batch["probability"].null_count for batch in read_batches(source, columns=["probability"]))


def read_generated(chunks: Iterable[Traces], provenance: Provenance) -> Trajectories:
    if provenance.slot_minutes:
        return read_slots(chunks, provenance, "synthetic")
    assert provenance.segmentation
    return unmasked(cut_side(chunks, provenance.segmentation, "synthetic"), provenance)


def read_slots(chunks: Iterable[Traces], provenance: Provenance, role: str) -> Trajectories:
    return _slots(_sightings(chunks, provenance), provenance, role)


def read_at_centres(real: Iterable[Traces], size: int, zones: Zones) -> tuple[Trajectories, float]:
    """As a private model's records lie, with the share of the people that was read. Records in no zone do not move."""
    share, chunks = _share_to_read(size), []
    for chunk in real:
        owners = chunk.records["person"].fillna(chunk.records["trajectory"]).fillna("")
        records = chunk.records[uniform_hash(owners, "reading") < share].assign(venue=None)
        found = zones.locate(records["longitude"], records["latitude"])
        centres = zones.centres(found.categories)[["longitude", "latitude"]].to_numpy()
        records.loc[found.codes >= 0, ["longitude", "latitude"]] = centres[found.codes[found.codes >= 0]]
        chunks.append(replace(chunk, records=records))
    return cut_side(chunks, DEFAULT_SEGMENTATION, "real"), share


def _share_to_read(size: int) -> float:
    return min(MAX_RECORDS / max(size, 1), 1)


def read_like_model(real: Source, provenance: Provenance, *, include_filled: bool) -> Reading:
    """A model's parts are recognised only in the records that it read, which may or may not include filled ones."""
    read = _in_frame if provenance.domain else _by_slot if provenance.slot_minutes else _by_trajectory

    def reading(has_filled: bool) -> Reading:
        chunks = read_records(real, include_filled=has_filled)
        return replace(read(chunks, count_records(real), provenance), has_filled=has_filled)

    asked = reading(include_filled)
    if provenance.domain or not count_filled(real):
        return asked
    best = max(asked, reading(not include_filled), key=lambda each: len(each.found))
    return _observed(best, real) if best.has_filled and not include_filled else best


def _observed(reading: Reading, real: Source) -> Reading:
    assert reading.real
    filled = pd.concat(chunk.records.dropna(subset="probability")[["person", "instant"]] for chunk in read_chunks(real))
    people = reading.real.table["person"].array[reading.real.trajectory_index]
    is_filled = pd.MultiIndex.from_arrays([people, reading.real.records["instant"]]).isin(
        pd.MultiIndex.from_frame(filled)
    )
    return replace(reading.where(~is_filled), has_filled=False)


def _in_frame(real: Iterable[Traces], size: int, provenance: Provenance) -> Reading:
    """The rule gives a part to anyone at all, so the caller must know that this is the model's own data."""
    frame = provenance.domain
    assert frame
    share, theirs = _share_to_read(size), []
    for chunk in map(frame.project, real):
        records = chunk.records.assign(venue=None)
        theirs.append(replace(chunk, records=records[uniform_hash(records["person"], "reading") < share]))
    if not any(len(chunk.records) for chunk in theirs):
        return Reading(provenance, None, NO_PARTS, NO_PARTS)
    whole = cut_side(theirs, DEFAULT_SEGMENTATION, "real")
    parts = pd.Series(np.where(frame.in_control(whole.table["person"]), "test", "train"))
    return Reading(provenance, whole, parts, NO_PARTS, share)


def _by_trajectory(real: Iterable[Traces], size: int, provenance: Provenance) -> Reading:
    """The real trajectories are recognised by their people and fingerprints."""
    assert provenance.segmentation
    people = provenance.split["person"].dropna().unique()
    theirs = [replace(chunk, records=chunk.records[chunk.records["person"].isin(people)]) for chunk in real]
    if not any(len(chunk.records) for chunk in theirs):
        return Reading(provenance, None, NO_PARTS, NO_PARTS)
    whole, key = cut_side(theirs, provenance.segmentation, "real"), ["person", "fingerprint"]
    ours, known = (table.assign(twin=table.groupby(key).cumcount()) for table in (whole.table[key], provenance.split))
    parts = ours.merge(known.dropna(), "left", [*key, "twin"])["part"]
    return Reading(provenance, whole, parts, parts.dropna())


def unmasked(part: Trajectories, provenance: Provenance | None) -> Trajectories:
    if provenance is None or provenance.aliases is None:
        return part
    aliases = part.table["person"]
    return part.assign(person=aliases.map(provenance.person_by_alias).fillna(aliases).astype("str"))


def _by_slot(real: Iterable[Traces], size: int, provenance: Provenance) -> Reading:
    """A fix a minute cannot be held against a zone a slot, so both sides are read as the model reads."""
    sightings = _sightings(real, provenance)
    whole, known = _slots(sightings, provenance, "real"), provenance.split.set_index("person")
    found = known["part"][known["fingerprint"] == sightings.fingerprints().reindex(known.index, fill_value=0)]
    return Reading(provenance, whole, whole.table["person"].map(found), found)


def _sightings(chunks: Iterable[Traces], provenance: Provenance) -> SlotObservations:
    assert provenance.zones and provenance.slot_minutes
    return SlotObservations.read(chunks, provenance.zones, SlotClock(provenance.slot_minutes)).located()


def _slots(sightings: SlotObservations, provenance: Provenance, role: str) -> Trajectories:
    assert provenance.zones
    table = sightings.table
    if table.empty:
        raise InputError(f"No named person of the {role} data set is ever in the model's zones.")
    require_size(role, len(table), "slots")
    records = provenance.zones.centres(sightings.zones).iloc[table["code"]]
    local = pd.DatetimeIndex(sightings.clock.start_of(table["slot"]), tz="UTC")
    return cut_side(
        [Traces(records.assign(person=sightings.people[table["person"]], instant=local))], DEFAULT_SEGMENTATION, role
    )


def cut_side(chunks: Iterable[Traces], cutting: Segmentation, role: str) -> Trajectories:
    parts = [chunk for chunk in chunks if chunk.records[["person", "trajectory"]].notna().any(axis=None)]
    if not parts:
        raise InputError(f"The {role} data set has no record with a person or a trajectory, so nothing to compare.")
    whole = Traces(pd.concat([part.records for part in parts]), parts[0].timezone)
    return cut_trajectories(whole, cutting, keep_split=cutting.keep_split)
