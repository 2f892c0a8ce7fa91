"""The recurrent baselines of table III: TULER (Gao et al., 2017), and HTULER and TULVAE (Zhou et al., 2018).

Shapes are named as in ``model``.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from ml.stulig.config import RecurrentConfig
from ml.stulig.data import TrajectoryBatch
from ml.stulig.model import (
    ConvDecoder,
    DiagonalGaussian,
    FastDropout,
    Latents,
    RecordEmbedding,
    SemiSupervisedVAE,
    TULNetwork,
    VenueEmbedding,
)

RNN_CLASSES: dict[str, type[nn.LSTM] | type[nn.GRU]] = {"lstm": nn.LSTM, "gru": nn.GRU}


class TULER(TULNetwork):
    """An RNN reads the venues' vectors, and its last hidden state is classified. If hierarchical, it is HTULER."""

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config, RNNClassifier(config))


class TULVAE(SemiSupervisedVAE):
    """TULER inside a semi-supervised VAE. Its objective is STULIG's, with a single KL term.

    generative model   p(T, u, z) = p(u) p(z) p(T | u, z), with a standard normal p(z)
    inference model    q(u, z | T) = q(u | T) q(z | T, u)
    """

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config, RNNClassifier(config))
        self.encoder = RNNEncoder(self.embedding.output_dim, config.pattern_dim, config)
        self.encoder_proj = nn.Linear(self.encoder.output_dim, config.decoder_dim)
        self.person_embedding = nn.Embedding(config.num_people, config.decoder_dim)
        nn.init.normal_(self.person_embedding.weight, std=0.1)
        self.q_z = nn.Sequential(nn.ReLU(), nn.Linear(config.decoder_dim, 2 * self.latent_dim))
        self.decoder = LSTMDecoder(config)

    def encode(self, batch: TrajectoryBatch, people: Tensor, noise: Tensor) -> Latents:
        hidden = self.encoder_proj(self.encoder(self.embedding(batch)[batch.mask], batch.mask.sum(dim=1)))
        q_z = DiagonalGaussian.from_output(self.q_z(hidden[:, None] + self.person_embedding(people)))
        return Latents.with_standard_prior(q_z, noise[:, None])


class RNNClassifier(nn.Module):
    """q(u | T). If hierarchical, one RNN encodes each run of records in one hour, and a second reads those runs."""

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__()
        self.embedding = VenueEmbedding(config) if config.venues_only else RecordEmbedding(config)
        self.dropout = FastDropout(config.dropout)
        self.record_encoder = RNNEncoder(self.embedding.output_dim, config.classifier_dim, config)
        dim = self.record_encoder.output_dim
        self.segment_encoder = RNNEncoder(dim, config.classifier_dim, config) if config.hierarchical else None
        self.head = nn.Linear(dim, config.num_people)

    def forward(self, batch: TrajectoryBatch) -> Tensor:
        """Logits, [B, N]."""
        records = self.dropout(self.embedding(batch)[batch.mask])
        if self.segment_encoder is None:
            hidden = self.record_encoder(records, batch.mask.sum(dim=1))
        else:
            starts_segment = batch.mask & (batch.hour.diff(dim=1, prepend=batch.hour[:, :1] - 1) != 0)  # [B, L]
            segments = self.record_encoder(records, starts_segment[batch.mask].cumsum(0).bincount()[1:])
            hidden = self.segment_encoder(self.dropout(segments), starts_segment.sum(dim=1))
        return self.head(self.dropout(hidden))


class RNNEncoder(nn.Module):
    """The last hidden state of an LSTM or a GRU. Sequences are packed, so that neither direction reads padding."""

    def __init__(self, input_dim: int, hidden_size: int, config: RecurrentConfig) -> None:
        super().__init__()
        self.num_directions = 2 if config.bidirectional else 1
        self.output_dim = hidden_size * self.num_directions
        dropout = config.dropout if config.num_layers > 1 else 0
        self.rnn = RNN_CLASSES[config.cell](
            input_dim, hidden_size, config.num_layers, dropout=dropout, bidirectional=config.bidirectional
        )

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """[sequences, output_dim] from inputs [sum of lengths, input_dim], one sequence after another."""
        # Indices are padded in place of the vectors, since one long sequence among short ones would waste memory.
        indices = (lengths.cumsum(0) - lengths) + torch.arange(int(lengths.max()), device=inputs.device)[:, None]
        packed = pack_padded_sequence(indices, lengths.cpu(), enforce_sorted=False)
        _, state = self.rnn(packed._replace(data=inputs[packed.data]))
        hidden = state[0] if isinstance(state, tuple) else state  # an LSTM's is (hidden, cell)
        return torch.cat(tuple(hidden[-self.num_directions :]), dim=-1)


class LSTMDecoder(ConvDecoder):
    """STULIG's decoder with an LSTM in place of the convolutions, so that a state depends on all earlier records."""

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(replace(config, num_layers=0))
        self.rnn = nn.LSTM(config.decoder_dim, config.decoder_dim, batch_first=True)

    def forward(self, batch: TrajectoryBatch, people: Tensor, z: Tensor, offset: int = 0) -> Tensor:
        x = self.embed(batch, people, z, offset)  # [B, L, Q, decoder_dim]
        output, _ = self.rnn(x.transpose(1, 2).flatten(0, 1))
        return x + output.unflatten(0, people.shape).transpose(1, 2)

    def decode_steps(self, batch: TrajectoryBatch, people: Tensor, z: Tensor) -> Iterator[Tensor]:
        state = None
        for window, offset in batch.windows(context=1):
            active = len(window.mask)
            x = self.embed(window, people[:active], z[:active], offset)[:, -1]  # [active, 1, decoder_dim]
            output, state = self.rnn(x, state and tuple(part[:, :active] for part in state))
            yield (x + output)[:, None]
