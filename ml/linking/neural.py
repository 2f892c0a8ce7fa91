"""A trained network as a linker."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save

from ml.linking.batches import Batch, Batcher
from ml.linking.methods import new_network, stored_architecture
from ml.linking.network import Autoencoder, Network
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues
from ml.training.devices import best_device, one_thread

WEIGHTS_FILE = "weights.safetensors"
ARCHITECTURE_FILE = "architecture.json"
VENUES_FILE = "venues.parquet"


@dataclass(frozen=True)
class NeuralLinker:
    network: Network
    venues: Venues  # in the decoder's order

    @classmethod
    def load(cls, folder: Path) -> Self:
        network = new_network(stored_architecture(json.loads((folder / ARCHITECTURE_FILE).read_text())))
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return cls(network.to(best_device()), Venues(pd.read_parquet(folder / VENUES_FILE)))

    def save(self, folder: Path) -> None:
        (folder / ARCHITECTURE_FILE).write_text(json.dumps(asdict(self.network.shape), indent=2))
        (folder / WEIGHTS_FILE).write_bytes(save({name: it.cpu() for name, it in self.network.state_dict().items()}))
        self.venues.table.to_parquet(folder / VENUES_FILE)

    def batcher(self, trajectories: Trajectories) -> Batcher:
        return Batcher(trajectories, self.venues, self.network.device)

    @one_thread()
    @torch.inference_mode()
    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        """The logits of q(u | T), over all people: the shortlist serves training only."""
        scores = np.empty((len(trajectories), self.network.shape.people), np.float32)
        for rows, batch in self._batches(trajectories):
            scores[rows] = self.network.classifier(batch).cpu().numpy()
        return scores

    @one_thread()
    @torch.inference_mode()
    def latents(self, trajectories: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """The mean of z2 for the likeliest person, and the component of the prior that explains it best."""
        assert isinstance(self.network, Autoencoder)
        z2 = np.empty((len(trajectories), self.network.sizes[1]), np.float32)
        component = np.empty(len(trajectories), np.int32)
        for rows, batch in self._batches(trajectories):
            logits = self.network.classifier(batch)
            no_noise = torch.zeros(len(rows), sum(self.network.sizes), device=self.network.device)
            latents = self.network.infer(batch, logits.argmax(dim=1, keepdim=True), no_noise)
            z2[rows] = latents.z2[:, 0].cpu().numpy()
            component[rows] = latents.log_components[:, 0].argmax(dim=-1).cpu().numpy()
        return z2, component

    def _batches(self, trajectories: Trajectories) -> Iterator[tuple[np.ndarray, Batch]]:
        self.network.eval()
        batcher = self.batcher(trajectories)
        for rows in batcher.group(np.arange(len(batcher)), most_trajectories=512, most_records=4096):
            yield rows, batcher.batch(rows)
