"""TULER (Gao et al., 2017) and its hierarchical form (Zhou et al., 2018): a recurrent network reads venue vectors.

Shapes are named as in ``stulig``.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from ml.linking.batches import Batch
from ml.linking.layers import Architecture, Dropout, RecordEmbedding, VenueEmbedding
from ml.stulig.model import Network

CELLS: dict[str, type[nn.LSTM] | type[nn.GRU]] = {"lstm": nn.LSTM, "gru": nn.GRU}


@dataclass(frozen=True)
class RecurrentArchitecture(Architecture):
    components: int = 0
    layers: int = 1
    cell: Literal["lstm", "gru"] = "lstm"
    two_way: bool = False
    hierarchical: bool = False
    generates: bool = False
    venues_only: bool = True


class Reader(nn.Module):
    """A recurrent network's last state. Sequences are packed, so neither direction reads padding."""

    def __init__(self, inputs: int, width: int, shape: RecurrentArchitecture) -> None:
        super().__init__()
        self.directions = 2 if shape.two_way else 1
        self.width = width * self.directions
        between_layers = shape.dropout if shape.layers > 1 else 0
        self.cells = CELLS[shape.cell](inputs, width, shape.layers, dropout=between_layers, bidirectional=shape.two_way)

    def forward(self, steps: Tensor, lengths: Tensor) -> Tensor:
        """[sequences, width] from steps [sum of lengths, inputs], one sequence after another."""
        # Row numbers are padded in place of the vectors, which one long sequence among short ones would multiply.
        rows = (lengths.cumsum(0) - lengths) + torch.arange(int(lengths.max()), device=steps.device)[:, None]
        packed = pack_padded_sequence(rows, lengths.cpu(), enforce_sorted=False)
        _, last = self.cells(packed._replace(data=steps[packed.data]))
        hidden = last[0] if isinstance(last, tuple) else last  # an LSTM also gives its memory
        return torch.cat(tuple(hidden[-self.directions :]), dim=-1)


def segment_starts(batch: Batch) -> Tensor:
    """[B, L]: true at the first of each run of records in one hour of the clock."""
    return batch.mask & (batch.hour.diff(dim=1, prepend=batch.hour[:, :1] - 1) != 0)


class RecurrentClassifier(nn.Module):
    """q(u | T). In the hierarchical form one reader sums up each segment, and a second reads those summaries."""

    def __init__(self, shape: RecurrentArchitecture) -> None:
        super().__init__()
        width = shape.classifier_width
        self.embed = VenueEmbedding(shape) if shape.venues_only else RecordEmbedding(shape)
        self.dropout = Dropout(shape.dropout)
        self.records = Reader(self.embed.width, width, shape)
        self.segments = Reader(self.records.width, width, shape) if shape.hierarchical else None
        self.person = nn.Linear(self.records.width, shape.people)

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [B, N]."""
        records = self.dropout(self.embed(batch)[batch.mask])
        if self.segments is None:
            summary = self.records(records, batch.mask.sum(dim=1))
        else:
            starts = segment_starts(batch)
            segments = self.records(records, starts[batch.mask].cumsum(0).bincount()[1:])
            summary = self.segments(self.dropout(segments), starts.sum(dim=1))
        return self.person(self.dropout(summary))


class Tuler(Network):
    def __init__(self, shape: RecurrentArchitecture) -> None:
        super().__init__(shape, RecurrentClassifier(shape))
