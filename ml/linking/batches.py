"""Trajectories as padded tensors, in batches of like length."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues


class Batch(NamedTuple):
    """B trajectories, padded to L records. This is all that the network ever sees of them."""

    venue: Tensor  # [B, L]: a row of the vocabulary, or -1
    hour: Tensor  # [B, L]
    point: Tensor  # [B, L, 3]: kilometres from the Earth's centre
    mask: Tensor  # [B, L]: true at records, false at padding


class Batcher:
    def __init__(self, trajectories: Trajectories, venues: Venues, device: torch.device) -> None:
        self.lengths = trajectories.lengths
        self.starts = trajectories.starts
        self.venue = venues.encode(trajectories)
        self.hour = trajectories.hours
        self.point = (trajectories.points / 1000).astype(np.float32)
        self.device = device

    def __len__(self) -> int:
        return len(self.lengths)

    def batch(self, rows: np.ndarray) -> Batch:
        lengths = self.lengths[rows, None]
        position = np.arange(lengths.max())
        record = self.starts[rows, None] + np.minimum(position, lengths - 1)
        columns = self.venue[record], self.hour[record], self.point[record], position < lengths
        return Batch(*(torch.from_numpy(column).to(self.device) for column in columns))

    def group(self, rows: np.ndarray, *, most_trajectories: int, most_records: int) -> list[np.ndarray]:
        """``rows`` by length, cut into batches within both limits. Padding counts as records."""
        rows = rows[np.argsort(self.lengths[rows], kind="stable")]
        groups = []
        while len(rows):
            lengths = self.lengths[rows[:most_trajectories]]
            size = max(1, int((lengths * np.arange(1, len(lengths) + 1) <= most_records).sum()))
            groups.append(rows[:size])
            rows = rows[size:]
        return groups
