"""Training: the initial network with its CBOW venue vectors, and epochs of gradient steps on eq. 13.

``ml.linking.neural.fit_network`` runs the epochs, validates after each, and decides when to stop.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.progress import ProgressCallback, silent
from ml.stulig.baselines import TULER, TULVAE
from ml.stulig.config import ModelConfig, RecurrentConfig, TrainConfig
from ml.stulig.data import SemiSupervisedData, TrajectoryDataset
from ml.stulig.model import (
    STULIG,
    ConvClassifier,
    LossTerms,
    SemiSupervisedVAE,
    TULNetwork,
    classifier_loss,
    labelled_loss,
    unlabelled_loss,
)
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues
from ml.training.checkpoints import Checkpointer, get_rng_state, load_checkpoint, set_rng_state
from ml.training.optim import TrainState, exponential_lr

CBOW_WINDOW = 3
CBOW_NEGATIVES = 5
CBOW_BATCH_SIZE = 512
CBOW_EPOCHS = 8


class Trainer:
    """``state.ema_model`` is a moving average of the model's weights. It is the one that is validated and kept."""

    def __init__(self, model: TULNetwork, config: TrainConfig) -> None:
        self.model, self.config, self.device = model, config, model.device
        fused = self.device.type != "mps"
        optimizer = torch.optim.AdamW(model.parameters(), config.lr, weight_decay=config.weight_decay, fused=fused)
        self.state = TrainState(model, optimizer)
        self.rng = np.random.default_rng(config.seed)
        self.epoch = 0  # the number that are done

    def train_epoch(self, data: SemiSupervisedData, progress: ProgressCallback = silent) -> dict[str, float]:
        """One pass over the labelled and the unlabelled trajectories. Returns the mean of each term of the loss."""
        config = self.config
        self.model.train()
        self.state.set_lr(exponential_lr(config.lr, config.lr_decay, self.epoch))
        batch_size = len(data.labelled) // config.steps_per_epoch
        batch_size = min(max(batch_size, config.min_batch_size), config.max_batch_size)
        labelled = self._shuffled_batches(data.labelled, batch_size, config.max_batch_records)
        unlabelled = []
        if data.unlabelled is not None:
            people_tried = self.model.config.num_people if data.shortlists is None else data.shortlists.shape[1]
            max_records = min(config.max_batch_records, config.max_batch_decodings // people_tried)
            unlabelled = self._shuffled_batches(data.unlabelled, batch_size, max_records)

        steps, terms = len(labelled), defaultdict(list)
        for step, indices in enumerate(labelled):
            warmup = min(1.0, (self.epoch + step / steps) / config.warmup_epochs)
            # Eq. 13 adds its labelled and its unlabelled sum here: their gradients accumulate until the step below.
            for loss, weight in self._losses(data, indices, unlabelled[step::steps], warmup):
                (loss.total.sum() * weight / batch_size).backward()
                for name, values in loss.terms.items():
                    terms[name].append(values.detach())
            # The first steps' weights are poor, so the average forgets faster then.
            ema_weight = max(1 / (config.ema_epochs * steps), min(1.0, 4 / (self.state.step + 1)))
            self.state.apply_gradients(config.max_grad_norm, ema_weight)
            progress((step + 1) / steps)
        self.epoch += 1
        return {name: torch.cat(values).mean().item() for name, values in terms.items()}

    def save_checkpoint(self, checkpointer: Checkpointer, history: dict[str, Any]) -> None:
        """Between epochs. It holds the random generators' states, so a resumed training ends as an unbroken one."""
        rng_state = get_rng_state(self.rng, self.device)
        checkpointer.save(self.state, {"epoch": self.epoch, "rng": rng_state, "history": history})

    def resume(self, checkpoint: Path) -> dict[str, Any]:
        """Returns the history that was saved with it."""
        metadata = load_checkpoint(self.state, checkpoint)
        self.epoch = metadata["epoch"]
        set_rng_state(self.rng, self.device, metadata["rng"])
        return dict(metadata["history"])

    def _losses(
        self, data: SemiSupervisedData, labelled: np.ndarray, unlabelled: list[np.ndarray], warmup: float
    ) -> Iterator[tuple[LossTerms, float]]:
        """One step's terms of eq. 13 with their weights, one at a time so that only one graph is in memory."""
        batch, people = data.labelled.collate(labelled), self._to_device(data.labels[labelled])
        if not isinstance(model := self.model, SemiSupervisedVAE):
            yield classifier_loss(model, batch, people), 1.0
            return

        def noise(indices: np.ndarray) -> Tensor:
            return torch.randn(len(indices), model.latent_dim, device=self.device)

        yield labelled_loss(model, batch, people, noise(labelled), self.config.alpha, kl_weight=warmup), 1.0
        if data.unlabelled is not None:
            for indices in unlabelled:
                batch = data.unlabelled.collate(indices)
                shortlists = None if data.shortlists is None else self._to_device(data.shortlists[indices])
                yield unlabelled_loss(model, batch, shortlists, noise(indices), kl_weight=warmup), warmup

    def _shuffled_batches(self, dataset: TrajectoryDataset, batch_size: int, max_records: int) -> list[np.ndarray]:
        indices = self.rng.permutation(len(dataset))
        indices = indices[np.cumsum(dataset.lengths[indices]) <= self.config.max_epoch_records]
        batches = dataset.bucket_by_length(indices, batch_size=batch_size, max_records=max_records)
        return [batches[index] for index in self.rng.permutation(len(batches))]

    def _to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def build_model(config: ModelConfig) -> TULNetwork:
    """The network that a config describes, with random weights."""
    if isinstance(config, RecurrentConfig):
        return TULVAE(config) if config.generative else TULER(config)
    return TULNetwork(config, ConvClassifier(config)) if config.classifier_only else STULIG(config)


def pretrain(
    model: TULNetwork,
    trajectories: Trajectories,
    venues: Venues,
    labels: np.ndarray,
    config: TrainConfig,
    progress: ProgressCallback = silent,
) -> None:
    """Set the venue vectors from all the ``trajectories``, and the prior p(u) from the training part's ``labels``."""
    model.embedding.venue.weight.data[1:] = cbow_embeddings(
        venues.encode(trajectories),
        trajectories.trajectory_index,
        len(venues),
        model.config.venue_dim,
        config.cbow_max_steps,
        progress,
    )
    if isinstance(model, SemiSupervisedVAE):
        counts = np.bincount(labels, minlength=model.config.num_people) + 1
        model.log_p_u.copy_(torch.from_numpy(np.log(counts / counts.sum())))


def cbow_embeddings(
    venue: np.ndarray,
    trajectory_index: np.ndarray,
    num_venues: int,
    dim: int,
    max_steps: int,
    progress: ProgressCallback = silent,
) -> Tensor:
    """Section IV-A: venue vectors [num_venues, dim], by CBOW with negative sampling (Mikolov et al., 2013).

    ``venue`` is -1 at unknown venues. A venue that is in no other's context keeps a vector of zeros.
    The context never crosses a trajectory's end, since a linker must not be told which trajectories belong together.
    """
    centres = np.flatnonzero(venue >= 0)
    if len(centres) > max_steps * CBOW_BATCH_SIZE:
        centres = centres[torch.randperm(len(centres))[: max_steps * CBOW_BATCH_SIZE].numpy()]
    window = centres[:, None] + np.array([step for step in range(-CBOW_WINDOW, CBOW_WINDOW + 1) if step])
    clipped = window.clip(0, len(venue) - 1)
    same_trajectory = trajectory_index[clipped] == trajectory_index[centres, None]
    is_context = (window == clipped) & same_trajectory & (venue[clipped] >= 0)
    has_context = is_context.any(axis=1)
    contexts = torch.from_numpy(np.where(is_context, venue[clipped], num_venues)[has_context])  # [examples, window]
    targets = torch.from_numpy(venue[centres][has_context])
    if not len(targets):
        return torch.zeros(num_venues, dim)

    context_embedding = nn.EmbeddingBag(num_venues + 1, dim, padding_idx=num_venues, sparse=True)
    target_embedding = nn.Embedding(num_venues, dim, sparse=True)
    nn.init.zeros_(context_embedding.weight)
    nn.init.normal_(target_embedding.weight, std=dim**-0.5)
    optimizer = torch.optim.SparseAdam([context_embedding.weight, target_embedding.weight], lr=0.01)
    negative_weights = torch.bincount(targets, minlength=num_venues) ** 0.75
    signs = torch.tensor([1.0] + [-1.0] * CBOW_NEGATIVES)

    steps = min(max_steps, CBOW_EPOCHS * math.ceil(len(targets) / CBOW_BATCH_SIZE))
    for step in range(steps):
        indices = torch.randint(len(targets), (CBOW_BATCH_SIZE,))
        negatives = torch.multinomial(negative_weights, CBOW_BATCH_SIZE * CBOW_NEGATIVES, replacement=True)
        candidates = torch.cat([targets[indices, None], negatives.view(-1, CBOW_NEGATIVES)], dim=1)
        logits = (target_embedding(candidates) * context_embedding(contexts[indices])[:, None]).sum(dim=-1)
        optimizer.zero_grad()
        functional.softplus(-signs * logits).mean().backward()
        optimizer.step()
        progress((step + 1) / steps)
    return context_embedding.weight.detach()[:num_venues]
