"""A saved linking model: the method's linker, the count linker, and what both were trained on."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

import numpy as np
import pandas as pd

from ml.linking.counts import CountLinker
from ml.linking.parameters import NEURAL_METHODS, TrainLinkerParameters
from ml.linking.ranking import CalibratedLinker, Temperature
from ml.linking.splits import LABELLED_PARTS
from ml.model_files import read_model_file, write_model_file
from ml.traces.venues import Venues

PEOPLE_FILE = "people.parquet"
SPLIT_FILE = "split.parquet"
DIVERGENCES_FILE = "divergences.json"
SPLIT_COLUMNS = ["person", "part", "started", "utc_offset", "ended", "length", "fingerprint"]

# Each method's linker class. They are given by name, so that a count linker loads without importing torch.
LOADERS = {
    **dict.fromkeys(NEURAL_METHODS, "ml.linking.neural:NeuralLinker"),
    "counts": "ml.linking.counts:CountLinker",
    "best": "ml.linking.best.linker:BestLinker",
}


@dataclass(frozen=True)
class Model:
    settings: TrainLinkerParameters
    timezone: str
    people: pd.Index  # the candidates, in the order of a linker's scores
    split: pd.DataFrame  # SPLIT_COLUMNS, with a row for each trajectory of every part
    method: CalibratedLinker
    counts: CalibratedLinker

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_model_file(folder, LOADERS, "This model is not a linker. Choose one that “Train linker” made.")
        linker = resolve_name(LOADERS[stored["type"]]).load(folder)
        return cls(
            # Not validated: a bound that has since tightened, or a setting that has gone, must not lock a model out.
            TrainLinkerParameters.model_construct(**stored["settings"]),
            stored["timezone"],
            pd.Index(pd.read_parquet(folder / PEOPLE_FILE)["person"]),
            pd.read_parquet(folder / SPLIT_FILE),
            CalibratedLinker(linker, Temperature(**stored["temperature"])),
            CalibratedLinker(CountLinker.load(folder), Temperature(**stored["counts_temperature"])),
        )

    def save(self, folder: Path) -> None:
        write_model_file(
            folder,
            self.settings.method,
            settings=self.settings.model_dump() | self.settings.method_defaults,
            timezone=self.timezone,
            temperature=self.method.temperature._asdict(),
            counts_temperature=self.counts.temperature._asdict(),
        )
        pd.DataFrame({"person": self.people}).to_parquet(folder / PEOPLE_FILE)
        self.split.to_parquet(folder / SPLIT_FILE)
        self.method.linker.save(folder)
        self.counts.linker.save(folder)

    @property
    def prior(self) -> np.ndarray:
        """Each candidate's share of the labelled trajectories."""
        labelled = self.split.loc[self.split["part"].isin(LABELLED_PARTS), "person"]
        return labelled.value_counts(normalize=True).reindex(self.people).to_numpy()

    @property
    def venues(self) -> Venues:
        """Every venue that the model has seen, in labelled or unlabelled trajectories."""
        return self.counts.linker.venues.union(self.method.linker.venues)
