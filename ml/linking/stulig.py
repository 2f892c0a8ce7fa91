"""STULIG (Zhou et al.), sections IV-A to IV-D of the paper.

    generative model (eq. 2)   p(T, u, z1, z2) = p(u) p(z1) p(z2 | z1) p(T | u, z1, z2)
    inference model  (eq. 5)   q(u, z1, z2 | T) = q(u | T) q(z1 | T) q(z2 | T, u, z1)

Shapes: B trajectories of L records, Q people tried for each, N people in all, K components, Z latent dimensions.
"""

import math

import torch
from torch import Tensor, nn

from ml.linking.batches import Batch
from ml.linking.decoder import Decoder
from ml.linking.layers import Architecture, Convolution, Dropout, Gaussian, RecordEmbedding
from ml.stulig.model import Latents, SemiSupervisedVAE
from ml.stulig.timing import HOURS

HARMONICS = 3  # of the day


class Encoder(nn.Module):
    """Masked convolutions, then attention and max pooling over the records (table II and section IV-D)."""

    def __init__(self, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.project = nn.Linear(inputs, width)
        self.convolutions = nn.ModuleList(Convolution(width, causal=False) for _ in range(layers))
        self.attention = nn.Linear(width, 1)

    def forward(self, records: Tensor, mask: Tensor) -> Tensor:
        """[B, 2 * width] from records [B, L, inputs]."""
        mask = mask[..., None]
        x = self.project(records) * mask  # [B, L, width]
        for convolution in self.convolutions:
            x = x + self.dropout(convolution(x).relu()) * mask
        weights = self.attention(x).masked_fill(~mask, -math.inf).softmax(dim=1)
        return torch.cat([(weights * x).sum(dim=1), x.masked_fill(~mask, -math.inf).amax(dim=1)], dim=-1)


class Classifier(nn.Module):
    """q(u | T). A linear path beside the encoder lets the evidence of single records simply add up."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.embed = RecordEmbedding(shape)
        self.dropout = Dropout(shape.dropout)
        self.encoder = Encoder(self.embed.width, shape.encoder_width, shape.layers, shape.dropout)
        self.hidden = nn.Linear(2 * shape.encoder_width, shape.classifier_width)
        self.person = nn.Linear(shape.classifier_width, shape.people)
        self.linear = nn.Linear(self.embed.width, shape.people)

    def forward(self, batch: Batch) -> Tensor:
        """Logits, [B, N]."""
        records = self.embed(batch) * batch.mask[..., None]
        hidden = self.hidden(self.encoder(self.dropout(records), batch.mask)).relu()
        total = self.dropout(records).sum(dim=1) / batch.mask.sum(dim=1, keepdim=True).sqrt()
        return self.person(self.dropout(hidden)) + self.linear(total)


class PatternEncoder(nn.Module):
    """What the latents are inferred from: when a trajectory moves and how far, but not where.

    Where is the person's to explain. Given venues too, the latents collapse onto one component of their prior.
    """

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.encoder = Encoder(2 * HARMONICS + 2, shape.pattern_width, shape.layers, dropout=0)
        self.summary = nn.Linear(2 * shape.pattern_width, shape.decoder_width)

    def forward(self, batch: Batch) -> Tensor:
        harmonics = torch.arange(1, HARMONICS + 1, device=batch.hour.device)
        angle = batch.hour[..., None] * harmonics * (2 * math.pi / HOURS)
        km = batch.point.diff(dim=1, prepend=batch.point[:, :1]).norm(dim=-1, keepdim=True)
        is_first = batch.mask.cumsum(dim=1)[..., None] == 1
        records = torch.cat([angle.sin(), angle.cos(), (10 * km).log1p() / 2, is_first.float()], dim=-1)
        return self.summary(self.encoder(records, batch.mask))  # [B, decoder_width]


class Stulig(SemiSupervisedVAE):
    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape, Classifier(shape))
        z1, z2 = self.sizes
        self.pattern = PatternEncoder(shape)
        self.person = nn.Embedding(shape.people, shape.decoder_width)
        nn.init.normal_(self.person.weight, std=0.1)
        self.q_z2 = nn.Sequential(nn.ReLU(), nn.Linear(shape.decoder_width, 2 * z2))
        if shape.components:
            self.q_z1 = nn.Linear(shape.decoder_width, 2 * z1)
            self.given_z1 = nn.Linear(z1, shape.decoder_width)
            self.p_z2 = nn.Linear(z1, shape.components * 2 * z2)
            nn.init.normal_(self.p_z2.weight, std=0.02)
            nn.init.normal_(self.p_z2.bias.view(shape.components, 2, z2)[:, 0], std=0.8)  # the means start apart
        self.decoder = Decoder(shape, z1 + z2)

    def infer(self, batch: Batch, people: Tensor, noise: Tensor) -> Latents:
        """z1 and z2, by eq. 6."""
        noise1, noise2 = noise[:, None].split(self.sizes, dim=-1)
        summary = self.pattern(batch)[:, None]
        hidden = summary + self.person(people)  # [B, Q, decoder_width]
        if not self.shape.components:
            return Latents.standard(Gaussian.of(self.q_z2(hidden)), noise2)

        q_z1 = Gaussian.of(self.q_z1(summary.relu()))
        z1 = q_z1.at(noise1)  # [B, 1, Z1]
        q_z2 = Gaussian.of(self.q_z2(hidden + self.given_z1(z1)))
        z2 = q_z2.at(noise2)  # [B, Q, Z2]
        log_components = self.prior_of_z2(z1).log_density(z2[:, :, None]) - math.log(self.shape.components)
        # A KL to a mixture has no closed form, so it is estimated at the sample.
        kl = q_z1.kl_from_standard() + q_z2.log_density(z2) - log_components.logsumexp(dim=-1)
        return Latents(torch.cat([z1.expand(-1, people.shape[1], -1), z2], dim=-1), z2, kl, log_components)

    def draw_latents(self, count: int, component: int | None = None, source: torch.Generator | None = None) -> Tensor:
        """From the whole prior, or from one of its components."""
        z1, noise = super().draw_latents(count, source=source).split(self.sizes, dim=1)
        if not self.shape.components:
            return noise
        drawn = torch.randint(self.shape.components, (count,), generator=source, device=self.device)
        chosen = drawn if component is None else torch.full_like(drawn, component)
        z2 = self.prior_of_z2(z1).at(noise[:, None])[torch.arange(count, device=self.device), chosen]
        return torch.cat([z1, z2], dim=1)

    def prior_of_z2(self, z1: Tensor) -> Gaussian:
        """The K equally likely components of p(z2 | z1), eq. 3, along the last axis but one."""
        return Gaussian.of(self.p_z2(z1).unflatten(-1, (self.shape.components, -1)))
