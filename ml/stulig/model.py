"""What training, scoring and sampling ask of a neural linker. Shapes are named as in ``stulig``."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ml.linking.batches import Batch
from ml.linking.decoder import Decoder
from ml.linking.layers import Architecture, Gaussian, VenueEmbedding


class Latents(NamedTuple):
    z: Tensor  # [B, Q, Z]: z1 and z2 side by side, as the decoder takes them
    z2: Tensor  # [B, Q, Z2]
    kl: Tensor  # [B, Q]: both KL terms of eq. 9
    log_components: Tensor  # [B, Q, K]: log of pi_k N(z2 | mu_k(z1), sigma_k(z1))

    @classmethod
    def standard(cls, q_z: Gaussian, noise: Tensor) -> "Latents":
        """One latent, whose prior is a standard normal."""
        z, kl = q_z.at(noise), q_z.kl_from_standard()
        return cls(z, z, kl, torch.zeros_like(kl)[..., None])


class Network(nn.Module):
    """What every neural linker has: a classifier from a batch to logits, whose ``embed`` holds the venue vectors."""

    def __init__(self, shape: Architecture, classifier: nn.Module) -> None:
        super().__init__()
        self.shape = shape
        self.classifier = classifier

    @property
    def embed(self) -> VenueEmbedding:
        assert isinstance(self.classifier.embed, VenueEmbedding)
        return self.classifier.embed

    @property
    def device(self) -> torch.device:
        return self.embed.venue.weight.device


class SemiSupervisedVAE(Network, ABC):
    """A linker that also models trajectories, so it can learn from unlabelled ones and generate new ones."""

    decoder: Decoder
    log_prior: Tensor

    def __init__(self, shape: Architecture, classifier: nn.Module) -> None:
        super().__init__(shape, classifier)
        self.sizes = (shape.z1, shape.z2) if shape.components else (0, shape.z1 + shape.z2)
        self.register_buffer("log_prior", torch.full((shape.people,), -math.log(shape.people)))

    @abstractmethod
    def infer(self, batch: Batch, people: Tensor, noise: Tensor) -> Latents:
        """Draw the latents with ``noise`` [B, Z]. All Q people share it, so chance favours none of them."""

    def draw_latents(self, count: int, component: int | None = None, source: torch.Generator | None = None) -> Tensor:
        """[count, Z] from the prior, as the decoder takes them."""
        return torch.randn(count, sum(self.sizes), generator=source, device=self.device)
