"""TULVAE (Zhou et al., 2018): a recurrent classifier inside a semi-supervised variational autoencoder.

    generative model   p(T, u, z) = p(u) p(z) p(T | u, z), with a standard normal p(z)
    inference model    q(u, z | T) = q(u | T) q(z | T, u)

Its bounds are those of ``bounds``, with one KL term. Shapes are named as in ``stulig``.
"""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor, nn

from ml.linking.batches import Batch
from ml.linking.decoder import Decoder
from ml.linking.layers import Gaussian
from ml.linking.tuler import Reader, RecurrentArchitecture, RecurrentClassifier
from ml.stulig.model import Latents, SemiSupervisedVAE


class RecurrentDecoder(Decoder):
    """An LSTM in place of the convolutions, so a state depends on all earlier records."""

    def __init__(self, shape: RecurrentArchitecture, latents: int) -> None:
        super().__init__(replace(shape, layers=0), latents)
        self.cells = nn.LSTM(shape.decoder_width, shape.decoder_width, batch_first=True)

    def states(self, batch: Batch, people: Tensor, z: Tensor, skipped: int = 0) -> Tensor:
        x = self.inputs(batch, people, z, skipped)  # [B, L, Q, width]
        read, _ = self.cells(x.transpose(1, 2).flatten(0, 1))
        return x + read.unflatten(0, people.shape).transpose(1, 2)

    def walk(self, batch: Batch, people: Tensor, z: Tensor) -> Iterator[Tensor]:
        memory = None
        for window, skipped in self.windows(batch, reach=1):
            going = len(window.mask)
            x = self.inputs(window, people[:going], z[:going], skipped)[:, -1]  # [going, 1, width]
            read, memory = self.cells(x, memory and tuple(part[:, :going] for part in memory))
            yield (x + read)[:, None]


class Tulvae(SemiSupervisedVAE):
    def __init__(self, shape: RecurrentArchitecture) -> None:
        super().__init__(shape, RecurrentClassifier(shape))
        latents, width = sum(self.sizes), shape.decoder_width
        self.encoder = Reader(self.embed.width, shape.pattern_width, shape)
        self.summary = nn.Linear(self.encoder.width, width)
        self.person = nn.Embedding(shape.people, width)
        nn.init.normal_(self.person.weight, std=0.1)
        self.q_z = nn.Sequential(nn.ReLU(), nn.Linear(width, 2 * latents))
        self.decoder = RecurrentDecoder(shape, latents)

    def infer(self, batch: Batch, people: Tensor, noise: Tensor) -> Latents:
        summary = self.summary(self.encoder(self.embed(batch)[batch.mask], batch.mask.sum(dim=1)))
        return Latents.standard(Gaussian.of(self.q_z(summary[:, None] + self.person(people))), noise[:, None])
