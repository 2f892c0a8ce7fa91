"""Reads two data sets into like terms, and finds the part of the real one that a generator did not train on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from ml.evaluation.compare.identity import are_unrelated
from ml.evaluation.compare.reading import (
    count_filled,
    cut_side,
    read_at_centres,
    read_generated,
    read_like_model,
    read_records,
    read_slots,
    unmasked,
)
from ml.evaluation.parameters import CompareParameters, require_size
from ml.linking.splits import LABELLED_PARTS
from ml.traces.provenance import DEFAULT_SEGMENTATION, Provenance
from ml.traces.records import Source, Traces, count_records, read_chunks
from ml.traces.trajectories import Trajectories

MOST_GENERATED = 2_000_000  # beyond this, generated people are left unread

SWAPPED = "The data set given as real is a generated one. To score its generator, swap the two."
UNRELATED = "An id is no more like itself across the two data sets than like any other, so ids are taken as unrelated."
NOBODY_HELD_OUT = "Nobody was held out, so the data is compared with the people whom its model learnt from."
OTHER_DATA = "The real data set is not the one that the model was trained and tested on, so all of it is compared."
FILLED_UNREAD = "The model never read the real data set's filled records, so those stay out."
OVERLAPS = "It holds some of what the model learnt from, which flatters the generated data."


@dataclass(frozen=True)
class Sides:
    real: Trajectories  # only the held-out part, if there is a trained one
    synthetic: Trajectories  # under real people's ids, where it stands for them
    trained: Trajectories | None
    provenance: Provenance | None
    notes: list[str] = field(default_factory=list)
    shares_read: tuple[float, float] = (1, 1)  # of the real and of the synthetic data set
    is_flattered: bool = False  # the real side had a hand in the generated data
    is_imputation: bool = False  # the sides have the same observed records, so the filled ones count

    @property
    def in_slots(self) -> bool:
        return bool(self.provenance and self.provenance.slot_minutes)

    @property
    def are_same_people(self) -> bool:
        return bool(self.provenance and self.provenance.is_paired)

    @property
    def names_people(self) -> bool:
        return all(side.table["person"].notna().all() for side in (self.real, self.synthetic))


def read_sides(real: Source, synthetic: Source, settings: CompareParameters, *, is_training_data: bool) -> Sides:
    filled = [count_filled(source) for source in (real, synthetic)]
    # Without its filled records, an imputed data set would be its source, and alike in everything.
    is_imputation = any(filled) and _observed_hash(real) == _observed_hash(synthetic)
    settings = settings.model_copy(update={"include_filled": settings.include_filled or is_imputation})
    provenance = None if is_imputation else _provenance_of(synthetic)
    if provenance:
        sides = _beside_generated(real, synthetic, provenance, settings, is_training_data)
    else:
        sides = _side_by_side(real, synthetic, settings)
    notes = [_about_filled(sum(filled), settings.include_filled)] * any(filled)
    return replace(sides, notes=sides.notes + notes, is_imputation=is_imputation)


def _side_by_side(real: Source, synthetic: Source, settings: CompareParameters) -> Sides:
    require_size("real", count_records(real))
    require_size("synthetic", count_records(synthetic))
    first, second = (
        cut_side(read_records(source, include_filled=settings.include_filled), DEFAULT_SEGMENTATION, role)
        for role, source in [("real", real), ("synthetic", synthetic)]
    )
    sides = Sides(first, second, None, None, [SWAPPED] * bool(_provenance_of(real) and not _provenance_of(synthetic)))
    if settings.same_ids and are_unrelated(first, second):
        return _apart(replace(sides, notes=[*sides.notes, UNRELATED]))
    return sides if settings.same_ids else _apart(sides)


def _beside_generated(
    real: Source, synthetic: Source, provenance: Provenance, settings: CompareParameters, is_training_data: bool
) -> Sides:
    chunks, size = read_records(synthetic, include_filled=settings.include_filled), count_records(synthetic)
    generated, notes, share = read_generated(_first_people(chunks, size, provenance), provenance), [], 1.0
    if size > MOST_GENERATED:
        notes.append(f"Of the generated records, those of {generated.table['person'].nunique():,} people were read.")
        share = generated.table["length"].sum() / (size - count_filled(synthetic) * (not settings.include_filled))
    chunks = read_records(real, include_filled=settings.include_filled)
    if provenance.domain and not is_training_data:  # its rule would give a "held-out part" to any data
        whole, share_read = read_at_centres(chunks, count_records(real), provenance.domain.zones)
        return Sides(whole, generated, None, provenance, [*notes, OTHER_DATA], (share_read, share))

    reading = read_like_model(real, provenance, include_filled=settings.include_filled)
    if reading.recognises(["test"], LABELLED_PARTS):
        notes += provenance.notes + [FILLED_UNREAD] * (settings.include_filled and not reading.has_filled)
        reading, shares = reading.before_cutoff(), (reading.share_read, share)
        held_out, trained = reading.part("test"), reading.part(*LABELLED_PARTS)
        return Sides(held_out, generated, trained, provenance, notes, shares, is_flattered=bool(provenance.notes))
    if provenance.domain and reading.real:
        shares = reading.share_read, share
        return Sides(reading.real, generated, None, provenance, [*notes, NOBODY_HELD_OUT], shares, is_flattered=True)

    if provenance.segmentation:
        require_size("real", count_records(real))
        whole = unmasked(
            cut_side(chunks, replace(provenance.segmentation, keep_split=False), "real"), _provenance_of(real)
        )
    else:
        whole = read_slots(chunks, provenance, "real")
    overlaps = bool(reading.found.isin(LABELLED_PARTS).any())
    notes += [OTHER_DATA, *[OVERLAPS] * overlaps]
    sides = Sides(whole, generated, None, provenance, notes, (1, share), is_flattered=overlaps)
    return sides if settings.same_ids else _apart(sides)


def _observed_hash(source: Source) -> int:
    """The same for the same observed records, in any order."""
    tables = (chunk.observed().records[["person", "instant", "longitude", "latitude"]] for chunk in read_chunks(source))
    hashes = (
        pd.util.hash_pandas_object(table.assign(instant=table["instant"].dt.as_unit("us")), index=False)
        for table in tables
    )
    return sum(int(each.sum()) for each in hashes) % 2**64


def _about_filled(count: int, are_included: bool) -> str:
    if are_included:
        return f"The {count:,} records that a model filled in count as if they had been observed."
    return f"The {count:,} records that a model filled in are left out. “Include filled records” counts them."


def _provenance_of(source: Source) -> Provenance | None:
    return Provenance.read(source) if isinstance(source, Path) else None


def _first_people(chunks: Iterable[Traces], size: int, provenance: Provenance) -> Iterator[Traces]:
    """Generated ids are in random order, so the first are a fair sample. Of too many, repeated people go first."""
    is_too_many = provenance.is_paired and size > MOST_GENERATED
    read, scored = 0, provenance.person_by_alias.index if is_too_many else None
    for chunk in chunks:
        if scored is not None:
            chunk = replace(chunk, records=chunk.records[chunk.records["person"].isin(scored)])
        yield chunk
        if (read := read + len(chunk.records)) > MOST_GENERATED:
            return


def _apart(sides: Sides) -> Sides:
    real, synthetic = (
        side.assign(person=mark + side.table["person"]) for side, mark in [(sides.real, "r"), (sides.synthetic, "s")]
    )
    return replace(sides, real=real, synthetic=synthetic)
