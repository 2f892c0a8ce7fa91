"""Generating trajectories (sections IV-D4 and V-B), and how close they come to real ones during training."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ml.metrics.divergence import DURATION_BINS, duration_bins, jsd
from ml.stulig.data import TrajectoryBatch
from ml.stulig.model import SemiSupervisedVAE
from ml.stulig.timing import HOUR, HOURS_PER_DAY, TimeSampler
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues
from ml.training.devices import one_thread
from ml.training.sampling import Choose, sampler

BATCH_SIZE = 2048
MAX_MONITORED_RECORDS = 10_000


@dataclass(frozen=True)
class TrajectorySampler:
    """Fixes the person, samples the latents from their prior, and decodes one record at a time."""

    model: SemiSupervisedVAE
    time_sampler: TimeSampler
    temperature: float = 1.0
    nucleus: float = 1.0
    component: int | None = None  # of the mixture prior, from 0; otherwise each trajectory samples its own

    @one_thread()
    @torch.inference_mode()
    def sample(
        self, people: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The venue and the time (as ``TimeSampler`` counts it) of each record, one trajectory after another."""
        self.time_sampler.check_lengths(lengths)
        device = self.model.eval().device
        choose = sampler(int(rng.integers(2**62)), device, self.temperature, self.nucleus)
        generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
        starts = lengths.cumsum() - lengths
        venues, times = np.empty((2, lengths.sum()), np.int64)
        longest_first = np.argsort(-lengths, kind="stable")
        for indices in np.array_split(longest_first, math.ceil(len(lengths) / BATCH_SIZE)):
            z = self.model.sample_prior(len(indices), self.component, generator)
            mask = np.arange(lengths[indices[0]]) < lengths[indices, None]
            batch = self._decode(
                torch.from_numpy(people[indices]).to(device), torch.from_numpy(mask).to(device), z, choose
            )
            records = (starts[indices, None] + np.arange(mask.shape[1]))[mask]
            venues[records] = batch.venue.cpu().numpy()[mask]
            times[records] = self.time_sampler.sample_within_hours(batch.hour.cpu().numpy(), lengths[indices], rng)[
                mask
            ]
        return venues, times

    def _decode(self, people: Tensor, mask: Tensor, z: Tensor, choose: Choose) -> TrajectoryBatch:
        """The longest trajectory comes first, so the unfinished ones are always the first ``active`` rows."""
        decoder, device = self.model.decoder, mask.device
        venues, hours = torch.zeros((2, *mask.shape), dtype=torch.long, device=device)
        batch = TrajectoryBatch(venues, hours, torch.empty(0), mask)
        is_unseen_step = ~torch.from_numpy(self.time_sampler.seen_hour_steps).to(device)
        for position, hidden in enumerate(decoder.decode_steps(batch, people[:, None], z[:, None])):
            active = len(hidden)
            logits = decoder.hour_logits(hidden).flatten(1)
            if position:  # without this mask, an hour before the previous one would put the record on the next day
                step = (torch.arange(HOURS_PER_DAY, device=device) - hours[:active, position - 1, None]) % HOURS_PER_DAY
                logits = logits.masked_fill(is_unseen_step[step], -math.inf)
            hour = choose(logits.softmax(-1))[:, None]
            cluster = choose(decoder.cluster_logits(hidden, hour).flatten(1).softmax(-1))
            within = choose(decoder.venue_logits(hidden, hour, cluster[:, None]).flatten(1).softmax(-1))
            hours[:active, position], venues[:active, position] = hour[:, 0], cluster * decoder.cluster_size + within
        return batch


class DivergenceMonitor:
    """Figure 5: the Jensen-Shannon divergence (eq. 14) between the model's samples and the validation part.

    The samples take the people and the lengths of some training trajectories. Those real trajectories give the floor,
    which is the divergence that chance alone leaves at this size.
    """

    def __init__(
        self, model: SemiSupervisedVAE, venues: Venues, train: Trajectories, val: Trajectories, people: pd.Index
    ) -> None:
        indices = np.random.default_rng(0).permutation(len(train))
        subset = train.take(indices[np.cumsum(train.lengths[indices]) <= MAX_MONITORED_RECORDS])
        self.people, self.lengths = subset.labels(people), subset.lengths
        self.sampler = TrajectorySampler(model, TimeSampler.fit(train))
        # Venues outside the vocabulary stay distinct, as they do in a comparison.
        ids = venues.ids.append(pd.Index(subset.concat(val).records["venue"])).unique()
        train_bins, self.val_bins = (
            _bins(ids.get_indexer(part.records["venue"]), part.hours, part.gaps) for part in (subset, val)
        )
        self.floor = {f"floor_{name}": value for name, value in self._divergences(train_bins).items()}

    def evaluate(self) -> dict[str, float]:
        venues, times = self.sampler.sample(self.people, self.lengths, np.random.default_rng(0))
        gaps = np.diff(times, append=0).astype(float)
        gaps[self.lengths.cumsum() - 1] = np.nan
        return self._divergences(_bins(venues, times // HOUR % HOURS_PER_DAY, gaps)) | self.floor

    def _divergences(self, bins: dict[str, np.ndarray]) -> dict[str, float]:
        return {name: jsd(bins[name], self.val_bins[name]) or 0.0 for name in bins}


def _bins(venues: np.ndarray, hours: np.ndarray, gaps: np.ndarray) -> dict[str, np.ndarray]:
    """Each record's bin in the paper's p(c) and p(c, d)."""
    return {
        "place_time": venues * HOURS_PER_DAY + hours,
        "place_duration": venues * DURATION_BINS + duration_bins(gaps),
    }
