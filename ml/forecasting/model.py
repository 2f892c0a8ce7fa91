"""A saved mobility model: its card, the two networks, the Markov baseline and the model of missing slots."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd
import torch
from safetensors.torch import save_file
from scipy import sparse

from ml.forecasting.baselines import MarkovBaseline
from ml.forecasting.missingness import MissingnessModel
from ml.forecasting.model_card import ModelCard
from ml.model_files import read_weights
from ml.pmt.baselines import build_model
from ml.pmt.model import PMT
from ml.training.optim import cpu_state_dict

PREDICTOR_FILE = "predictor.safetensors"
IMPUTER_FILE = "imputer.safetensors"
MISSINGNESS_FILE = "silence.safetensors"
TRANSITIONS_FILE = "transitions.parquet"


@dataclass(frozen=True)
class MobilityModel:
    card: ModelCard
    predictor: PMT  # causal
    imputer: PMT  # bidirectional
    markov: MarkovBaseline
    missingness: MissingnessModel

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        card = ModelCard.load(folder)
        predictor, imputer = build_model(card.config), build_model(replace(card.config, bidirectional=True))
        predictor.load_state_dict(read_weights(folder / PREDICTOR_FILE))
        imputer.load_state_dict(read_weights(folder / IMPUTER_FILE))
        table, size = pd.read_parquet(folder / TRANSITIONS_FILE), card.config.vocab_size
        counts = sparse.csr_array((table["count"], (table["origin"], table["destination"])), (size, size))
        missingness = MissingnessModel(read_weights(folder / MISSINGNESS_FILE, "numpy")["weights"])
        return cls(card, predictor.to(device), imputer.to(device), MarkovBaseline(counts), missingness)

    def save(self, folder: Path) -> None:
        self.card.save(folder)
        save_file(cpu_state_dict(self.predictor), folder / PREDICTOR_FILE)
        save_file(cpu_state_dict(self.imputer), folder / IMPUTER_FILE)
        save_file({"weights": torch.tensor(self.missingness.weights)}, folder / MISSINGNESS_FILE)
        counts = self.markov.counts.tocoo()
        table = pd.DataFrame({"origin": counts.row, "destination": counts.col, "count": counts.data})
        table.to_parquet(folder / TRANSITIONS_FILE, index=False)
