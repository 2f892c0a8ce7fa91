"""What a generated data set keeps in private: who stands for whom, and what its model learnt from.

The files lie beside the records. Comparisons and erasures read them; no page offers them and no export holds them.
"""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Self

import pandas as pd

from ml.contract import InputError
from ml.synthesis.private.frame import FRAME_FILE, Frame
from ml.synthesis.private.guarantee import describe_epsilon, epsilon_in
from ml.traces.cutting import HOURS, KILOMETRES
from ml.traces.zones import Cells, Polygons, Zones, locating

FORMAT = 1
DESCRIPTION_FILE = "provenance.json"
PARTS_FILE = "parts.parquet"
ALIASES_FILE = "aliases.parquet"
FILES = [DESCRIPTION_FILE, PARTS_FILE, ALIASES_FILE, FRAME_FILE, locating.ZONES_FILE, locating.DESCRIPTION_FILE]

ALIAS = r"g[0-9a-f]{6}-\d+"

NO_GUARANTEE = "Generated data is not anonymous by itself: a model can repeat the people whom it learnt from."
GUARANTEE = (
    "Its model has differential privacy for each person. The guarantee covers these records, but not a comparison or "
    "an audit, which read the real ones. Each further model of the same people weakens it."
)
STILL_PERSONAL = (
    "This is still personal data. Each generated person stands for one real person, and new ids do not hide who. "
    "Guard it as you guard the real data."
)


@dataclass(frozen=True)
class Cutting:
    """How a model of trajectories read its data."""

    cut_hours: int
    cut_kilometres: float
    max_length: int
    keep_split: bool


WHOLE = Cutting(HOURS, KILOMETRES, sys.maxsize, keep_split=False)


@dataclass(frozen=True, eq=False)
class Provenance:
    label: str
    parts: pd.DataFrame  # person, part and fingerprint; with a cutting, a row for each trajectory
    aliases: pd.DataFrame | None  # alias, and the person whom it stands for
    cutting: Cutting | None = None
    slot_minutes: int | None = None  # with zones, in place of a cutting
    zones: Zones | None = None
    divergences: list[dict[str, float]] = field(default_factory=list)  # by epoch
    notes: list[str] = field(default_factory=list)  # what flatters a comparison with the held-out part
    frame: Frame | None = None  # of a private model, which knows no parts but has a rule for them
    cutoff: datetime | None = None  # the local time from which a mobility model read nothing

    @classmethod
    def of_release(cls, label: str, frame: Frame) -> Self:
        nobody = pd.DataFrame(columns=["person", "part"], dtype="str").assign(fingerprint=0)
        return cls(label, nobody, None, WHOLE, zones=frame.zones, frame=frame)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (folder / DESCRIPTION_FILE).exists():
            return None
        stored = json.loads((folder / DESCRIPTION_FILE).read_text())
        if stored["format"] > FORMAT:
            raise InputError("A newer version of mobilityweb generated this data set. Upgrade to use it.")
        frame = Frame.read(folder) if (folder / FRAME_FILE).exists() else None
        zones = frame.zones if frame else None
        if stored["slot_minutes"]:
            zones = Zones.read(folder) if stored["h3"] is None else Cells(stored["h3"])
        return cls(
            stored["label"],
            pd.read_parquet(folder / PARTS_FILE),
            pd.read_parquet(folder / ALIASES_FILE) if (folder / ALIASES_FILE).exists() else None,
            stored["cutting"] and Cutting(**stored["cutting"]),
            stored["slot_minutes"],
            zones,
            stored["divergences"],
            stored["notes"],
            frame,
            datetime.fromisoformat(stored["cutoff"]) if stored.get("cutoff") else None,
        )

    def write(self, folder: Path) -> None:
        stored = {
            "format": FORMAT,
            "label": self.label,
            "cutting": self.cutting and asdict(self.cutting),
            "slot_minutes": self.slot_minutes,
            "h3": self.zones.resolution if isinstance(self.zones, Cells) else None,
            "divergences": self.divergences,
            "notes": self.notes,
            "cutoff": self.cutoff and self.cutoff.isoformat(),
        }
        (folder / DESCRIPTION_FILE).write_text(json.dumps(stored))
        self.parts.to_parquet(folder / PARTS_FILE, index=False)
        if self.aliases is not None:
            self.aliases.to_parquet(folder / ALIASES_FILE, index=False)
        if self.frame:
            self.frame.write(folder)
        elif isinstance(self.zones, Polygons):
            self.zones.write(folder)

    @property
    def repeats_people(self) -> bool:
        """Whether each generated person has the days and the trajectory lengths of one in training."""
        return self.cutting is not None and self.aliases is not None

    @property
    def stands_for(self) -> pd.Series:
        """The person of each alias. Where a person was generated several times, only the first stands for them."""
        assert self.aliases is not None
        return self.aliases.drop_duplicates("person").set_index("alias")["person"]

    def is_traceable(self, others: Iterable["Provenance"]) -> bool:
        """Not if it stands for generated people whose own data set is gone, and with it the way to the real ones."""
        if self.aliases is None:
            return True
        people = self.aliases["person"]
        found = {alias for each in others if each.aliases is not None for alias in each.aliases["alias"]}
        return bool(people[people.str.fullmatch(ALIAS)].isin(found).all())

    def names_any(self, ids: list[str]) -> bool:
        return any(
            table.isin(ids).any(axis=None) for table in (self.parts[["person"]], self.aliases) if table is not None
        )

    def without(self, ids: list[str]) -> Self:
        """Without these people or aliases."""
        aliases = self.aliases if self.aliases is None else self.aliases[~self.aliases.isin(ids).any(axis=1)]
        return replace(self, parts=self.parts[~self.parts["person"].isin(ids)], aliases=aliases)


def with_aliases(person: str, provenances: Iterable[Provenance]) -> list[str]:
    """The id, and every generated one that stands for it, also by way of a model of generated data."""
    ids, tables = {person}, [each.aliases for each in provenances if each.aliases is not None]
    while new := {alias for table in tables for alias in table["alias"][table["person"].isin(ids)]} - ids:
        ids |= new
    return sorted(ids)


def guarantee(label: str) -> str:
    """What a private model of this label promises."""
    epsilon = epsilon_in(label)
    return f"{describe_epsilon(epsilon)} {GUARANTEE}" if epsilon else GUARANTEE


def caution(files: list[str], label: str) -> str:
    """What to tell anyone who holds a generated data set with these files, from a model of this label."""
    return STILL_PERSONAL if ALIASES_FILE in files else guarantee(label) if FRAME_FILE in files else NO_GUARANTEE


def with_epsilon(stored: str, label: str | None) -> str:
    """A stored caution may claim the guarantee without its epsilon, which the model's label still has."""
    return guarantee(label or "") if stored == GUARANTEE else stored


def caution_in(folder: Path) -> str:
    file = folder / DESCRIPTION_FILE
    label = json.loads(file.read_text())["label"] if file.exists() else ""
    return caution([path.name for path in folder.iterdir()], label)
