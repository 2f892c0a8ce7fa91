"""What a saved model says about itself, which can be read without torch."""

from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ml.forecasting.clock import MINUTES_A_DAY, Clock
from ml.forecasting.parameters import METHOD_LABELS
from ml.forecasting.shapes import Shape
from ml.models import read_model_file, write_model_file
from ml.traces.zones import Cells, Polygons, Zones

VOCABULARY_FILE = "vocabulary.parquet"
PEOPLE_FILE = "people.parquet"


@dataclass(frozen=True, eq=False)
class Description:
    shape: Shape
    zones: Zones
    vocabulary: pd.DataFrame  # zone, visits and people, a row for each row of the embedding
    people: pd.DataFrame  # person, part and the fingerprint of their sightings
    settings: dict[str, Any]
    timezone: str
    first_day: date  # on which most training people had begun

    @property
    def clock(self) -> Clock:
        return Clock(MINUTES_A_DAY // self.shape.slots_a_day)

    @property
    def zone_ids(self) -> pd.Index:
        return pd.Index(self.vocabulary["zone"])

    @property
    def learnt_from(self) -> pd.Index:
        return pd.Index(self.people["person"][self.people["part"] != "test"])

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_model_file(
            folder, METHOD_LABELS, "This is not a mobility model. Choose one that “Train PMT” made."
        )
        return cls(
            Shape(**stored["shape"]),
            Zones.read(folder) if stored["h3"] is None else Cells(stored["h3"]),
            pd.read_parquet(folder / VOCABULARY_FILE),
            pd.read_parquet(folder / PEOPLE_FILE),
            stored["settings"],
            stored["timezone"],
            date.fromisoformat(stored["first_day"]),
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
        )
        self.vocabulary.to_parquet(folder / VOCABULARY_FILE, index=False)
        self.people.to_parquet(folder / PEOPLE_FILE, index=False)
        if isinstance(self.zones, Polygons):
            self.zones.write(folder)
