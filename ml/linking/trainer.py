"""Gradient steps on equation 13, an epoch at a time."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ml.linking.batches import Batcher
from ml.linking.bounds import Loss, labelled_loss, unlabelled_loss
from ml.linking.network import Stulig
from ml.linking.parameters import TrainLinkerParameters

LEARNING_RATE = 3e-3
LEARNING_RATE_DECAY = 0.95  # each epoch
WEIGHT_DECAY = 0.05
WARM_UP_EPOCHS = 5  # for the KL terms and the unlabelled term
AVERAGED_EPOCHS = 2.0

BATCH_TRAJECTORIES = 64
BATCH_RECORDS = 256
BATCH_DECODINGS = 8192  # records x people in one pass of the decoder
FEWEST_STEPS = 16  # an epoch; small data gets small batches
EPOCH_RECORDS = 100_000  # of each kind; larger data is sampled anew each epoch


@dataclass
class Lesson:
    labelled: Batcher
    labels: np.ndarray
    unlabelled: Batcher | None = None
    shortlists: np.ndarray | None = None  # of the unlabelled trajectories; without them, everyone is tried


class Trainer:
    """``average`` follows ``network`` as a moving average of its weights, and is what gets validated and kept."""

    def __init__(self, network: Stulig, settings: TrainLinkerParameters) -> None:
        self.network = network
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.device = network.device
        self.alpha = settings.alpha
        self.optimiser = torch.optim.AdamW(
            network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=self.device.type != "mps"
        )
        self.random = np.random.default_rng(settings.seed)
        self.epochs = 0
        self.steps = 0

    def restart_from(self, weights: dict[str, Tensor]) -> None:
        self.network.load_state_dict(weights)
        self.average.load_state_dict(weights)

    def run_epoch(self, lesson: Lesson, progress: Callable[[float], None]) -> dict[str, float]:
        """One pass over both sets. Gives the mean of each part of the loss."""
        self.network.train()
        labelled, labels, unlabelled, shortlists = lesson.labelled, lesson.labels, lesson.unlabelled, lesson.shortlists
        for group in self.optimiser.param_groups:
            group["lr"] = LEARNING_RATE * LEARNING_RATE_DECAY**self.epochs
        size = int(np.clip(len(labelled) // FEWEST_STEPS, 4, BATCH_TRAJECTORIES))
        steps = self._shuffled_batches(labelled, size, BATCH_RECORDS)
        extras = []
        if unlabelled is not None:
            tried = self.network.shape.people if shortlists is None else shortlists.shape[1]
            extras = self._shuffled_batches(unlabelled, size, min(BATCH_RECORDS, BATCH_DECODINGS // tried))

        sums: dict[str, Tensor] = {}
        counts: Counter[str] = Counter()

        def descend(loss: Loss, weight: float) -> None:
            (loss.total.sum() * weight / size).backward()
            for name, values in loss.parts.items():
                sums[name] = sums.get(name, 0) + values.detach().sum()
                counts[name] += len(values)

        for step, rows in enumerate(steps):
            warmth = min(1.0, (self.epochs + step / len(steps)) / WARM_UP_EPOCHS)
            people = self._tensor(labels[rows])
            descend(labelled_loss(self.network, labelled.batch(rows), people, self._noise(rows), self.alpha, warmth), 1)
            for rows in extras[step :: len(steps)]:
                assert unlabelled is not None
                tried_people = None if shortlists is None else self._tensor(shortlists[rows])
                loss = unlabelled_loss(self.network, unlabelled.batch(rows), tried_people, self._noise(rows), warmth)
                descend(loss, warmth)
            self._step(memory=AVERAGED_EPOCHS * len(steps))
            progress((step + 1) / len(steps))
        self.epochs += 1
        return {name: total.item() / counts[name] for name, total in sums.items()}

    def _shuffled_batches(self, batcher: Batcher, trajectories: int, records: int) -> list[np.ndarray]:
        rows = self.random.permutation(len(batcher))
        rows = rows[np.cumsum(batcher.lengths[rows]) <= EPOCH_RECORDS]
        batches = batcher.group(rows, most_trajectories=trajectories, most_records=records)
        return [batches[index] for index in self.random.permutation(len(batches))]

    @torch.no_grad()
    def _step(self, memory: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 10.0, foreach=self.device.type != "mps")
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.steps += 1
        weight = max(1 / memory, min(1.0, 4 / self.steps))  # early weights are poor, so they are soon forgotten
        for mean, current in zip(self.average.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(current, weight)

    def _noise(self, rows: np.ndarray) -> Tensor:
        return torch.randn(len(rows), sum(self.network.sizes), device=self.device)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)
