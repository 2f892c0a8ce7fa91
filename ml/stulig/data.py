"""Trajectories as padded tensors, in batches of similar length."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues


class TrajectoryBatch(NamedTuple):
    """B trajectories, padded to L records. This is all that a network ever sees of them."""

    venue: Tensor  # [B, L]: an index into the vocabulary, or -1 for an unknown venue
    hour: Tensor  # [B, L]: of the local day
    point: Tensor  # [B, L, 3]: kilometres from the Earth's centre
    mask: Tensor  # [B, L]: true at records, false at padding

    def windows(self, context: int) -> Iterator[tuple["TrajectoryBatch", int]]:
        """For each position: a view of it and the ``context`` records before it, and the offset of that view.

        The batch is sorted longest first, and a view leaves out the trajectories that have ended.
        """
        for position, active in enumerate(self.mask.sum(dim=0).tolist()):
            offset = max(position - context, 0)
            view = slice(active), slice(offset, position + 1)
            yield TrajectoryBatch(self.venue[view], self.hour[view], self.point, self.mask[:active]), offset


class TrajectoryDataset:
    def __init__(self, trajectories: Trajectories, venues: Venues, device: torch.device) -> None:
        self.lengths = trajectories.lengths
        self.starts = trajectories.starts
        self.venue = venues.encode(trajectories)
        self.hour = trajectories.hours
        self.point = (trajectories.points / 1000).astype(np.float32)
        self.device = device

    def __len__(self) -> int:
        return len(self.lengths)

    def collate(self, indices: np.ndarray) -> TrajectoryBatch:
        lengths = self.lengths[indices, None]
        position = np.arange(lengths.max())
        records = self.starts[indices, None] + np.minimum(position, lengths - 1)
        arrays = self.venue[records], self.hour[records], self.point[records], position < lengths
        return TrajectoryBatch(*(torch.from_numpy(array).to(self.device) for array in arrays))

    def bucket_by_length(self, indices: np.ndarray, *, batch_size: int, max_records: int) -> list[np.ndarray]:
        """``indices`` sorted by length, and split into batches within both limits. Padding counts as records."""
        indices = indices[np.argsort(self.lengths[indices], kind="stable")]
        batches = []
        while len(indices):
            lengths = self.lengths[indices[:batch_size]]
            size = max(1, int((lengths * np.arange(1, len(lengths) + 1) <= max_records).sum()))
            batches.append(indices[:size])
            indices = indices[size:]
        return batches


class SemiSupervisedData(NamedTuple):
    """The two sets of eq. 13, D_l and D_u."""

    labelled: TrajectoryDataset
    labels: np.ndarray
    unlabelled: TrajectoryDataset | None = None
    shortlists: np.ndarray | None = None  # [unlabelled trajectories, Q]; without them, eq. 12 sums over everyone
