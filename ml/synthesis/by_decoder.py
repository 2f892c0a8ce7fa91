"""Generates trajectories from the decoder of STULIG, STUL or TULVAE."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ml.linking.model import DIVERGENCES_FILE, Model
from ml.linking.neural import NeuralLinker
from ml.stulig.model import SemiSupervisedVAE
from ml.stulig.sample import TrajectorySampler
from ml.stulig.timing import TimeSampler
from ml.synthesis.by_trajectory import in_place_of_real
from ml.synthesis.order import Order
from ml.synthesis.parameters import GenerateParameters
from ml.training.devices import device_name

TRANSDUCTIVE = (
    "The model was transductive: it saw the held-out trajectories too, without their people, which flatters it. "
    "For a strict test, train it with “Transductive” off."
)


def from_linker(folder: Path, settings: GenerateParameters, dataset: object) -> Order:
    model = Model.load(folder)
    linker = model.method.linker
    assert isinstance(linker, NeuralLinker) and isinstance(linker.network, SemiSupervisedVAE)
    sampler = TrajectorySampler(
        linker.network, TimeSampler.load(folder), settings.temperature, settings.nucleus, settings.component
    )

    def draw(plan: pd.DataFrame, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return sampler.sample(model.people.get_indexer(plan["person"]), plan["length"].to_numpy(), random)

    divergences = json.loads((folder / DIVERGENCES_FILE).read_text())
    notes = [TRANSDUCTIVE] * model.settings.is_transductive
    order = in_place_of_real(folder, settings, model, linker.venues, draw, divergences, notes)
    return replace(order, device=device_name(linker.network.device))
