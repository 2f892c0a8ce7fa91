"""Reads two data sets into like terms, and finds the part of the real one that a generator did not train on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ml.comparing.parameters import CompareParameters
from ml.comparing.reading import cut_side, read_like_model, recognises, require_size, unmasked
from ml.linking.splitting import LEARNED
from ml.linking.trajectories import Trajectories
from ml.sources import Source, chunks_of, size_of
from ml.synthesis.provenance import WHOLE, Provenance
from ml.traces.records import Traces

MOST_GENERATED = 2_000_000  # beyond this, generated people are left unread


@dataclass(frozen=True)
class Sides:
    real: Trajectories  # only the held-out part, if there is a trained one
    synthetic: Trajectories  # under real people's ids, where it stands for them
    trained: Trajectories | None
    provenance: Provenance | None
    notes: list[str] = field(default_factory=list)

    @property
    def in_slots(self) -> bool:
        return bool(self.provenance and self.provenance.slot_minutes)

    @property
    def are_same_people(self) -> bool:
        return bool(self.provenance and self.provenance.repeats_people)

    @property
    def names_people(self) -> bool:
        return all(side.table["person"].notna().all() for side in (self.real, self.synthetic))


def read_sides(real: Source, synthetic: Source, settings: CompareParameters) -> Sides:
    provenance, notes = _provenance_of(synthetic), []
    if provenance is None:
        require_size(real=real, synthetic=synthetic)
        if _provenance_of(real):
            notes.append("The data set given as real is a generated one. To score its generator, swap the two.")
        sides = Sides(
            cut_side(chunks_of(real), WHOLE, "real"),
            cut_side(chunks_of(synthetic), WHOLE, "synthetic"),
            None,
            None,
            notes,
        )
        return sides if settings.same_ids else _apart(sides)

    generated, whole, parts = read_like_model(_first_people(synthetic, provenance), real, provenance)
    if size_of(synthetic) > MOST_GENERATED:
        notes.append(f"Of the generated records, those of {generated.table['person'].nunique():,} people were read.")
    if recognises(parts, provenance, ["test"], LEARNED):
        held_out, trained = whole.take(parts == "test"), whole.take(parts.isin(LEARNED))
        return Sides(held_out, generated, trained, provenance, notes + provenance.notes)
    if provenance.frame and len(parts):
        return Sides(whole, generated, None, provenance, [*notes, "Nobody was held out, so everyone is compared."])

    notes.append("The real data set is not the one that the model was trained and tested on, so all of it is compared.")
    if provenance.cutting:
        require_size(real=real)
        whole = cut_side(chunks_of(real), replace(provenance.cutting, keep_split=False), "real")
        whole = unmasked(whole, _provenance_of(real))
    sides = Sides(whole, generated, None, provenance, notes)
    return sides if settings.same_ids else _apart(sides)


def _provenance_of(source: Source) -> Provenance | None:
    return Provenance.read(source) if isinstance(source, Path) else None


def _first_people(synthetic: Source, provenance: Provenance) -> Iterator[Traces]:
    """Generated ids are in random order, so the first are a fair sample. Of too many, repeated people go first."""
    is_too_many = provenance.repeats_people and size_of(synthetic) > MOST_GENERATED
    read, scored = 0, provenance.stands_for.index if is_too_many else None
    for chunk in chunks_of(synthetic):
        if scored is not None:
            chunk = replace(chunk, records=chunk.records[chunk.records["person"].isin(scored)])
        yield chunk
        if (read := read + len(chunk.records)) > MOST_GENERATED:
            return


def _apart(sides: Sides) -> Sides:
    real, synthetic = (
        side.with_table(person=mark + side.table["person"])
        for side, mark in [(sides.real, "r"), (sides.synthetic, "s")]
    )
    return replace(sides, real=real, synthetic=synthetic)
