"""What stands in for equation 4 of STULIG. Shapes are named as in ``stulig``."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.linking.batches import Batch
from ml.linking.layers import Architecture, Convolution
from ml.stulig.timing import HOURS

PERSON_GAIN = 3.0  # each person is in few batches, so their vector must move further at each step
POSITIONS = 8  # the decoder tells this many places from a trajectory's start and end apart


class Decoder(nn.Module):
    """p(T | u, z1, z2), a record at a time: its hour, then its district, then its venue within the district.

    Districts are runs of about sqrt(venues) neighbours, so the softmax is exact and costs 2 sqrt(venues) a record.
    """

    empty_slots: Tensor

    def __init__(self, shape: Architecture, latents: int) -> None:
        super().__init__()
        width, size = shape.decoder_width, shape.district_size
        districts = -(-shape.venues // size)
        self.size = size
        self.reach = 2 * shape.layers + 1  # how many earlier records a state depends on
        self.person = nn.Embedding(shape.people, width)
        self.latents = nn.Linear(latents, width)
        self.position = nn.Embedding(POSITIONS * POSITIONS, width)
        self.last_hour = nn.Embedding(HOURS, width)
        self.last_district = nn.Embedding(districts, width)
        self.convolutions = nn.ModuleList(Convolution(width, causal=True) for _ in range(shape.layers))
        self.hour = nn.Linear(width, HOURS)
        self.given_hour = nn.Embedding(HOURS, width)
        self.district = nn.Linear(width, districts)
        self.venue = nn.Parameter(torch.randn(districts, size, width) * 0.02)
        self.register_buffer("empty_slots", torch.arange(districts * size).view(districts, size) >= shape.venues)
        for embedding in (self.person, self.position, self.last_hour, self.last_district, self.given_hour):
            nn.init.normal_(embedding.weight, std=0.1)

    def states(self, batch: Batch, people: Tensor, z: Tensor, skipped: int = 0) -> Tensor:
        """[B, L, Q, width] from people [B, Q] and z [B, Q, Z]. The state at a record sees only earlier records.

        The batch's venues and hours may leave out the first ``skipped`` records, and the last ones; its mask is whole.
        """
        x = self.inputs(batch, people, z, skipped)
        for convolution in self.convolutions:
            x = x + convolution(x).relu()
        return x

    def inputs(self, batch: Batch, people: Tensor, z: Tensor, skipped: int) -> Tensor:
        """At each record: the one before it, its position, the person and the latents."""
        venue = batch.venue.clamp(min=0)
        place = self.last_district(venue // self.size) + functional.embedding(venue, self.venue.flatten(0, 1))
        seen = self.last_hour(batch.hour) + place * (batch.venue >= 0)[..., None]
        seen = functional.pad(seen[:, :-1], (0, 0, 1, 0))
        done = skipped + torch.arange(venue.shape[1], device=venue.device)
        left = batch.mask.sum(dim=1, keepdim=True) - 1 - done
        position = self.position(done.clamp(max=POSITIONS - 1) * POSITIONS + left.clamp(0, POSITIONS - 1))
        return (seen + position)[:, :, None] + (self.person(people) * PERSON_GAIN + self.latents(z))[:, None]

    def walk(self, batch: Batch, people: Tensor, z: Tensor) -> Iterator[Tensor]:
        """For sampling, with Q = 1: each column's states, once the caller has filled in the column before it.

        The longest trajectory comes first, and states are given only for the rows that go on.
        """
        for window, skipped in self.windows(batch, self.reach):
            going = len(window.mask)
            yield self.states(window, people[:going], z[:going], skipped)[:, -1:]

    @staticmethod
    def windows(batch: Batch, reach: int) -> Iterator[tuple[Batch, int]]:
        """Each column with the ``reach`` before it, and the number of columns that this skips."""
        for column, going in enumerate(batch.mask.sum(dim=0).tolist()):
            read = slice(going), slice(max(column - reach, 0), column + 1)
            yield Batch(batch.venue[read], batch.hour[read], batch.point, batch.mask[:going]), read[1].start

    def hour_logits(self, states: Tensor) -> Tensor:
        return self.hour(states)  # [B, L, Q, 24]

    def district_logits(self, states: Tensor, hour: Tensor) -> Tensor:
        return self.district(states + self.given_hour(hour)[:, :, None])  # [B, L, Q, districts]

    def venue_logits(self, states: Tensor, hour: Tensor, district: Tensor) -> Tensor:
        venues = functional.embedding(district, self.venue.flatten(1)).unflatten(-1, (self.size, -1))
        logits = (venues @ (states + self.given_hour(hour)[:, :, None]).mT).mT  # [B, L, Q, size]
        return logits.masked_fill(self.empty_slots[district][:, :, None], -math.inf)

    def log_likelihood(self, batch: Batch, people: Tensor, z: Tensor) -> Tensor:
        """[B, Q]. Of a record at a venue outside the vocabulary, only the hour counts."""
        states = self.states(batch, people, z)
        venue = batch.venue.clamp(min=0)
        district = venue // self.size
        when = _log_probability(self.hour_logits(states), batch.hour)  # [B, L, Q]
        where = _log_probability(self.district_logits(states, batch.hour), district)
        where = where + _log_probability(self.venue_logits(states, batch.hour, district), venue % self.size)
        return ((when + where * (batch.venue >= 0)[..., None]) * batch.mask[..., None]).sum(dim=1)


def _log_probability(logits: Tensor, choice: Tensor) -> Tensor:
    """Logits [B, L, Q, choices] and choices [B, L] give [B, L, Q]."""
    index = choice[:, :, None, None].expand(-1, -1, logits.shape[2], 1)
    return logits.log_softmax(dim=-1).gather(-1, index).squeeze(-1)
