"""What a saved model says about itself, which can be read without torch."""

from dataclasses import asdict, dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ml.forecasting.parameters import METHOD_LABELS
from ml.forecasting.shapes import Shape
from ml.metadata import Metadata
from ml.model_files import read_model_file, write_model_file
from ml.traces.clock import MINUTES_A_DAY, Clock
from ml.traces.slots import Sightings
from ml.traces.zones import Cells, Polygons, Zones

VOCABULARY_FILE = "vocabulary.parquet"
PEOPLE_FILE = "people.parquet"
LEARNT_FILE = "learnt.parquet"


def model_metadata(folder: Path) -> Metadata:
    refusal = "This is not a mobility model. Choose one that “Train PMT” made."
    return Metadata(model=read_model_file(folder, METHOD_LABELS, refusal))


@dataclass(frozen=True, eq=False)
class Description:
    shape: Shape
    zones: Zones
    vocabulary: pd.DataFrame  # zone, visits and people, a row for each row of the embedding
    people: pd.DataFrame  # person, part and the fingerprint of their sightings
    settings: dict[str, Any]
    timezone: str
    first_day: date  # on which most training people had begun
    cutoff: datetime | None  # the local time from which its own training read nothing
    learnt: pd.DataFrame  # person, fingerprint and the last_slot that was read, for each training that led to it

    @property
    def clock(self) -> Clock:
        return Clock(MINUTES_A_DAY // self.shape.slots_a_day)

    @property
    def zone_ids(self) -> pd.Index:
        return pd.Index(self.vocabulary["zone"])

    @property
    def learnt_from(self) -> pd.Index:
        return pd.Index(self.learnt["person"].unique())

    def last_learnt(self, sightings: Sightings) -> pd.Series:
        """By id, the last slot that it learnt of each person: -inf for a new one, and inf where it does not say.

        People are recognised by their id or, under another one, by having the very same sightings.
        """
        by_id, by_print = (self.learnt.groupby(key)["last_slot"].max() for key in ("person", "fingerprint"))
        renamed = sightings.fingerprints().map(by_print).reindex(sightings.people)
        return np.fmax(by_id.reindex(sightings.people, fill_value=-np.inf), renamed)

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = model_metadata(folder).model
        people = pd.read_parquet(folder / PEOPLE_FILE)
        if (folder / LEARNT_FILE).exists():
            learnt = pd.read_parquet(folder / LEARNT_FILE)
        else:  # no date can be ruled out for the people whom it learnt
            learnt = people.query("part != 'test'").drop(columns="part").assign(last_slot=np.inf)
        return cls(
            Shape(**stored["shape"]),
            Zones.read(folder) if stored["h3"] is None else Cells(stored["h3"]),
            pd.read_parquet(folder / VOCABULARY_FILE),
            people,
            stored["settings"],
            stored["timezone"],
            date.fromisoformat(stored["first_day"]),
            datetime.fromisoformat(stored["cutoff"]) if stored.get("cutoff") else None,
            learnt,
        )

    def save(self, folder: Path) -> None:
        write_model_file(
            folder,
            self.shape.method,
            h3=self.zones.resolution if isinstance(self.zones, Cells) else None,
            shape=asdict(self.shape),
            settings=self.settings,
            timezone=self.timezone,
            first_day=self.first_day.isoformat(),
            cutoff=self.cutoff and self.cutoff.isoformat(),
        )
        self.vocabulary.to_parquet(folder / VOCABULARY_FILE, index=False)
        self.people.to_parquet(folder / PEOPLE_FILE, index=False)
        self.learnt.to_parquet(folder / LEARNT_FILE, index=False)
        if isinstance(self.zones, Polygons):
            self.zones.write(folder)
