"""Gradient steps on equation 13, or on a classifier alone, an epoch at a time."""

import copy
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ml.linking.batches import Batcher
from ml.linking.bounds import Loss, classifier_loss, labelled_loss, unlabelled_loss
from ml.linking.parameters import TrainLinkerParameters
from ml.stulig.model import Network, SemiSupervisedVAE
from ml.training import checkpoints as checkpointing

LEARNING_RATE = 3e-3
LEARNING_RATE_DECAY = 0.95  # each epoch
WEIGHT_DECAY = 0.05
LONGEST_GRADIENT = 10.0
WARM_UP_EPOCHS = 5  # for the KL terms and the unlabelled term
AVERAGED_EPOCHS = 2

BATCHES = 48  # an epoch aims at this many, as far as the limits on a batch allow
BATCH_TRAJECTORIES = (8, 256)
BATCH_RECORDS = 1024
BATCH_DECODINGS = 8192  # records x people in one pass of the decoder
EPOCH_RECORDS = 100_000  # of each kind; larger data is sampled anew each epoch


@dataclass
class Lesson:
    labelled: Batcher
    labels: np.ndarray
    unlabelled: Batcher | None = None
    shortlists: np.ndarray | None = None  # of the unlabelled trajectories; without them, everyone is tried


class Trainer:
    """``average`` follows ``network`` as a moving average of its weights, and is what gets validated and kept."""

    def __init__(self, network: Network, settings: TrainLinkerParameters) -> None:
        self.network = network
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.device = network.device
        self.alpha = settings.alpha
        self.optimizer = torch.optim.AdamW(
            network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=self.device.type != "mps"
        )
        self.random = np.random.default_rng(settings.seed)
        self.epochs = 0
        self.steps = 0
        self.best: dict[str, Tensor] = {}

    def keep_as_best(self) -> None:
        self.best = {name: tensor.to("cpu", copy=True) for name, tensor in self.average.state_dict().items()}

    def restart_from_best(self) -> None:
        self.network.load_state_dict(self.best)
        self.average.load_state_dict(self.best)

    def save(self, file: Path, history: dict[str, Any]) -> None:
        """Between two epochs. With the generators' states, so that going on gives what an unbroken training would."""
        generators = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if self.device.type == "cuda" else [])]
        randomness = [self.random.bit_generator.state, *(state.tolist() for state in generators)]
        checkpointing.save(self, file, {"place": json.dumps([self.epochs, self.steps, randomness, history])})

    def restore(self, file: Path) -> dict[str, Any]:
        """Returns the history that was saved."""
        self.epochs, self.steps, randomness, history = json.loads(checkpointing.restore(self, file)["place"])
        self.random.bit_generator.state, on_cpu, *on_gpu = randomness
        torch.set_rng_state(torch.ByteTensor(on_cpu))
        if on_gpu and self.device.type == "cuda":  # the next try may be on another kind of device
            torch.cuda.set_rng_state(torch.ByteTensor(on_gpu[0]))
        return dict(history)

    def run_epoch(self, lesson: Lesson, progress: Callable[[float], None]) -> dict[str, float]:
        """One pass over both sets. Gives the mean of each part of the loss."""
        self.network.train()
        for group in self.optimizer.param_groups:
            group["lr"] = LEARNING_RATE * LEARNING_RATE_DECAY**self.epochs
        size = int(np.clip(len(lesson.labelled) // BATCHES, *BATCH_TRAJECTORIES))
        labelled = self._shuffled_batches(lesson.labelled, size, BATCH_RECORDS)
        unlabelled = []
        if lesson.unlabelled is not None:
            tried = self.network.shape.people if lesson.shortlists is None else lesson.shortlists.shape[1]
            unlabelled = self._shuffled_batches(lesson.unlabelled, size, min(BATCH_RECORDS, BATCH_DECODINGS // tried))

        parts = defaultdict(list)
        for step, rows in enumerate(labelled):
            warmth = min(1.0, (self.epochs + step / len(labelled)) / WARM_UP_EPOCHS)
            for loss, weight in self._losses(lesson, rows, unlabelled[step :: len(labelled)], warmth):
                (loss.total.sum() * weight / size).backward()
                for name, values in loss.parts.items():
                    parts[name].append(values.detach())
            self._step(memory=AVERAGED_EPOCHS * len(labelled))
            progress((step + 1) / len(labelled))
        self.epochs += 1
        return {name: torch.cat(values).mean().item() for name, values in parts.items()}

    def _losses(
        self, lesson: Lesson, labelled: np.ndarray, unlabelled: list[np.ndarray], warmth: float
    ) -> Iterator[tuple[Loss, float]]:
        """One step's losses with their weights, one at a time so that only one graph is in memory."""
        batch, people = lesson.labelled.batch(labelled), self._tensor(lesson.labels[labelled])
        if not isinstance(network := self.network, SemiSupervisedVAE):
            yield classifier_loss(network, batch, people), 1.0
            return

        def noise(rows: np.ndarray) -> Tensor:
            return torch.randn(len(rows), sum(network.sizes), device=self.device)

        yield labelled_loss(network, batch, people, noise(labelled), self.alpha, warmth), 1.0
        if lesson.unlabelled is not None:
            for rows in unlabelled:
                batch = lesson.unlabelled.batch(rows)
                shortlists = None if lesson.shortlists is None else self._tensor(lesson.shortlists[rows])
                yield unlabelled_loss(network, batch, shortlists, noise(rows), warmth), warmth

    def _shuffled_batches(self, batcher: Batcher, trajectories: int, records: int) -> list[np.ndarray]:
        rows = self.random.permutation(len(batcher))
        rows = rows[np.cumsum(batcher.lengths[rows]) <= EPOCH_RECORDS]
        batches = batcher.group(rows, most_trajectories=trajectories, most_records=records)
        return [batches[index] for index in self.random.permutation(len(batches))]

    @torch.no_grad()
    def _step(self, memory: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), LONGEST_GRADIENT, foreach=self.device.type != "mps")
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.steps += 1
        weight = max(1 / memory, min(1.0, 4 / self.steps))  # early weights are poor, so they are soon forgotten
        for mean, current in zip(self.average.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(current, weight)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)
