"""Trajectories from a decoder (section V-B): hold the person, draw the latents, and name a record at a time."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ml.linking.batches import Batch
from ml.stulig.model import SemiSupervisedVAE
from ml.stulig.timing import HOURS, TimeSampler
from ml.training.devices import one_thread
from ml.training.sampling import Choose, sampler

BATCH_TRAJECTORIES = 2048


@dataclass(frozen=True)
class TrajectorySampler:
    network: SemiSupervisedVAE
    timing: TimeSampler
    temperature: float = 1.0
    nucleus: float = 1.0
    component: int | None = None  # of the prior, from 0; otherwise each trajectory draws its own

    @one_thread()
    @torch.inference_mode()
    def sample(
        self, people: np.ndarray, lengths: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The venue and the time of each record, one trajectory after another."""
        self.timing.require_steps(lengths)
        device = self.network.eval().device
        choose = sampler(int(random.integers(2**62)), device, self.temperature, self.nucleus)
        noise = torch.Generator(device).manual_seed(int(random.integers(2**62)))
        starts, venues, times = lengths.cumsum() - lengths, *np.empty((2, lengths.sum()), np.int64)
        by_length = np.argsort(-lengths, kind="stable")
        for rows in np.array_split(by_length, math.ceil(len(lengths) / BATCH_TRAJECTORIES)):
            z = self.network.draw_latents(len(rows), self.component, noise)
            mask = np.arange(lengths[rows[0]]) < lengths[rows, None]
            whose, within = (torch.from_numpy(each).to(device) for each in (people[rows], mask))
            venue, hour = self._decode(whose, within, z, choose)
            records = (starts[rows, None] + np.arange(mask.shape[1]))[mask]
            venues[records] = venue.cpu().numpy()[mask]
            times[records] = self.timing.within(hour.cpu().numpy(), lengths[rows], random)[mask]
        return venues, times

    def _decode(self, people: Tensor, mask: Tensor, z: Tensor, choose: Choose) -> tuple[Tensor, Tensor]:
        """The longest trajectory comes first, so those that go on are the first rows."""
        decoder, device = self.network.decoder, mask.device
        venue, hour = torch.zeros((2, *mask.shape), dtype=torch.long, device=device)
        unseen = ~torch.from_numpy(self.timing.advances).to(device)
        batch = Batch(venue, hour, torch.empty(0), mask)
        for column, states in enumerate(decoder.walk(batch, people[:, None], z[:, None])):
            going = len(states)
            logits = decoder.hour_logits(states).flatten(1)
            if column:  # an hour before the last one would put the record on the next day
                advance = (torch.arange(HOURS, device=device) - hour[:going, column - 1, None]) % HOURS
                logits = logits.masked_fill(unseen[advance], -math.inf)
            when = choose(logits.softmax(-1))[:, None]
            district = choose(decoder.district_logits(states, when).flatten(1).softmax(-1))
            slot = choose(decoder.venue_logits(states, when, district[:, None]).flatten(1).softmax(-1))
            hour[:going, column], venue[:going, column] = when[:, 0], district * decoder.size + slot
        return venue, hour
