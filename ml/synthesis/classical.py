"""A classical generator as a folder: where people go, when, and the split that it was fitted on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from safetensors.numpy import load_file, save_file

from ml.linking.model import SPLIT_FILE
from ml.model_files import read_model_file, write_model_file
from ml.stulig.timing import TimeSampler
from ml.synthesis.chains import HiddenMarkov, Markov
from ml.synthesis.exploration import Exploration
from ml.synthesis.parameters import TrainGeneratorParameters
from ml.traces.venues import Venues

VENUES_FILE = "venues.parquet"
ARRAYS_FILE = "arrays.safetensors"

Router = Markov | HiddenMarkov | Exploration
ROUTERS: dict[str, type[Router]] = {"markov": Markov, "hmm": HiddenMarkov, "epr": Exploration}


@dataclass(frozen=True)
class Classical:
    settings: TrainGeneratorParameters
    timezone: str
    split: pd.DataFrame  # as a linker's
    venues: Venues
    timing: TimeSampler
    router: Router

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = read_model_file(folder, ROUTERS, "This model is not a classical generator.")
        return cls(
            # A model that does not say learnt from every record.
            TrainGeneratorParameters(**{"include_filled": True} | description["settings"]),
            description["timezone"],
            pd.read_parquet(folder / SPLIT_FILE),
            Venues(pd.read_parquet(folder / VENUES_FILE)),
            TimeSampler.load(folder),
            ROUTERS[description["type"]](**load_file(folder / ARRAYS_FILE)),
        )

    def save(self, folder: Path) -> None:
        write_model_file(folder, self.settings.method, settings=self.settings.model_dump(), timezone=self.timezone)
        self.split.to_parquet(folder / SPLIT_FILE)
        self.venues.table.to_parquet(folder / VENUES_FILE)
        self.timing.save(folder)
        save_file({name: array.copy(order="C") for name, array in vars(self.router).items()}, folder / ARRAYS_FILE)
