"""The sizes and the layers that all neural linkers share. Shapes are named as in ``stulig``."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.linking.batches import Batch
from ml.stulig.timing import HOURS


@dataclass(frozen=True)
class Architecture:
    """Stored with the weights. With no components, z2 has a standard normal prior and z1 goes: that is STUL."""

    venues: int
    people: int
    components: int
    venue_width: int = 128
    location_width: int = 128
    waves: int = 192
    encoder_width: int = 128
    classifier_width: int = 300
    pattern_width: int = 32
    decoder_width: int = 64
    z1: int = 4
    z2: int = 4
    layers: int = 3
    dropout: float = 0.5
    venue_dropout: float = 0.3

    @property
    def district_size(self) -> int:
        return math.isqrt(self.venues - 1) + 1


class Gaussian(NamedTuple):
    """Diagonal, over the last axis."""

    mean: Tensor
    log_sigma: Tensor

    @classmethod
    def of(cls, both: Tensor) -> "Gaussian":
        mean, raw = both.chunk(2, dim=-1)
        return cls(mean, 3 * torch.tanh(raw / 3) - 1)  # bounded, so that no density can run away

    def at(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_sigma.exp() * noise

    def log_density(self, z: Tensor) -> Tensor:
        standard = (z - self.mean) * (-self.log_sigma).exp()
        return -(standard.square() / 2 + self.log_sigma + math.log(2 * math.pi) / 2).sum(dim=-1)

    def kl_from_standard(self) -> Tensor:
        return ((self.mean.square() + (2 * self.log_sigma).exp() - 1) / 2 - self.log_sigma).sum(dim=-1)


class Dropout(nn.Dropout):
    """The same as torch's, whose Bernoulli sampler is several times slower on a CPU than comparing uniform numbers."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rand_like(x).ge_(self.p).div_(1 - self.p) if self.training and self.p else x


class Convolution(nn.Module):
    """Three records wide along axis 1. It is a matrix product, so that a lone record costs a third."""

    def __init__(self, width: int, *, causal: bool) -> None:
        super().__init__()
        self.shifts = (1, 2) if causal else (1, -1)
        self.here = nn.Linear(width, width)
        self.beside = nn.Linear(2 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[1]
        if length == 1:
            return self.here(x)
        padded = functional.pad(x, (0, 0) * (x.dim() - 2) + (2, 2))
        return self.here(x) + self.beside(torch.cat([padded[:, 2 - by : 2 - by + length] for by in self.shifts], -1))


class VenueEmbedding(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.venue_dropout = shape.venue_dropout
        self.venue = nn.Embedding(shape.venues + 1, shape.venue_width)  # row 0 is every unknown venue
        nn.init.zeros_(self.venue.weight)
        self.width = shape.venue_width

    def forward(self, batch: Batch) -> Tensor:
        venue = batch.venue + 1
        if self.training:  # hiding venues teaches the network to do without, as it must at new ones
            venue = venue * (torch.rand(venue.shape, device=venue.device) >= self.venue_dropout)
        return self.venue(venue)  # [B, L, width]


class RecordEmbedding(VenueEmbedding):
    """Section IV-A: venue vector, one-hot hour and location, side by side."""

    frequencies: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape)
        # Plane waves in random directions, from a city block to a continent long.
        cycles_per_km = torch.logspace(0.2, -3.8, shape.waves)
        self.register_buffer("frequencies", torch.randn(3, shape.waves) * cycles_per_km)
        self.location = nn.Linear(2 * shape.waves, shape.location_width)
        self.width = shape.venue_width + HOURS + shape.location_width

    def forward(self, batch: Batch) -> Tensor:
        cycles = (batch.point[..., None] * self.frequencies).sum(dim=-2)  # no matmul: a GPU may round that to 10 bits
        phase = 2 * math.pi * cycles.frac()
        location = self.location(torch.cat([phase.sin(), phase.cos()], dim=-1)).relu()
        hour = functional.one_hot(batch.hour, HOURS)
        return torch.cat([super().forward(batch), hour.float(), location], dim=-1)  # [B, L, width]
