"""The STULIG network and its objective, in the order of section IV of the paper.

    generative model (eq. 2)   p(T, u, z1, z2) = p(u) p(z1) p(z2 | z1) p(T | u, z1, z2)
    inference model  (eq. 5)   q(u, z1, z2 | T) = q(u | T) q(z1 | T) q(z2 | T, u, z1)

T is a trajectory, u is its person (the paper's user), and a record is a check-in.

Shapes: B trajectories, padded to L records; N people, of whom Q are tried for each trajectory; K mixture components;
Z = Z1 + Z2 latent dimensions.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.stulig.config import ModelConfig
from ml.stulig.data import TrajectoryBatch
from ml.stulig.timing import HOURS_PER_DAY

PERSON_GAIN = 3.0  # each person is in few batches, so their embedding must move further at each step
MAX_POSITIONS = 8  # the decoder tells this many positions apart, from a trajectory's start and from its end
HOUR_HARMONICS = 3


# Section IV-A: contextual POI embedding


class VenueEmbedding(nn.Module):
    """The vector of each record's venue. Training starts it from CBOW's vectors (``train.cbow_embeddings``)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.venue_dropout = config.venue_dropout
        self.venue = nn.Embedding(config.num_venues + 1, config.venue_dim)  # row 0 stands for every unknown venue
        nn.init.zeros_(self.venue.weight)
        self.output_dim = config.venue_dim

    def forward(self, batch: TrajectoryBatch) -> Tensor:
        venue = batch.venue + 1
        if self.training:  # random venues become unknown, so that the network learns to cope with new ones
            venue = venue * (torch.rand(venue.shape, device=venue.device) >= self.venue_dropout)
        return self.venue(venue)  # [B, L, venue_dim]


class RecordEmbedding(VenueEmbedding):
    """The paper's v: the venue's vector, the one-hot hour and the location's vector, concatenated."""

    frequencies: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        # Random Fourier features, with wavelengths from a city block to a continent.
        cycles_per_km = torch.logspace(0.2, -3.8, config.num_frequencies)
        self.register_buffer("frequencies", torch.randn(3, config.num_frequencies) * cycles_per_km)
        self.location = nn.Linear(2 * config.num_frequencies, config.location_dim)
        self.output_dim = config.venue_dim + HOURS_PER_DAY + config.location_dim

    def forward(self, batch: TrajectoryBatch) -> Tensor:
        cycles = (batch.point[..., None] * self.frequencies).sum(dim=-2)  # no matmul: a GPU may round that to 10 bits
        phase = 2 * math.pi * cycles.frac()
        location = self.location(torch.cat([phase.sin(), phase.cos()], dim=-1)).relu()
        hour = functional.one_hot(batch.hour, HOURS_PER_DAY)
        return torch.cat([super().forward(batch), hour.float(), location], dim=-1)  # [B, L, output_dim]


# Section IV-B1: the generative model (eq. 2 to 4)


class DiagonalGaussian(NamedTuple):
    """Over the last axis. Every prior and posterior of the latents is made of these."""

    mean: Tensor
    log_std: Tensor

    @classmethod
    def from_output(cls, output: Tensor) -> Self:
        """From a layer's output, whose first half is the mean."""
        mean, raw_log_std = output.chunk(2, dim=-1)
        return cls(mean, 3 * torch.tanh(raw_log_std / 3) - 1)  # bounded, so that no density can diverge

    def rsample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, z: Tensor) -> Tensor:
        standardised = (z - self.mean) * (-self.log_std).exp()
        return -(standardised.square() / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(dim=-1)

    def kl_to_standard_normal(self) -> Tensor:
        return ((self.mean.square() + (2 * self.log_std).exp() - 1) / 2 - self.log_std).sum(dim=-1)


class MixturePrior(nn.Linear):
    """Eq. 3: p(z2 | z1), a mixture of K equally likely Gaussians whose parameters depend on z1."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.z1_dim, config.num_components * 2 * config.z2_dim)
        self.num_components = config.num_components
        nn.init.normal_(self.weight, std=0.02)
        nn.init.normal_(self.bias.view(self.num_components, 2, -1)[:, 0], std=0.8)  # the means start apart

    def components(self, z1: Tensor) -> DiagonalGaussian:
        """[..., K, Z2] from z1 [..., Z1]."""
        return DiagonalGaussian.from_output(self(z1).unflatten(-1, (self.num_components, -1)))

    def component_log_probs(self, z1: Tensor, z2: Tensor) -> Tensor:
        """[..., K]: log pi_k N(z2 | mu_k(z1), sigma_k(z1)). Their logsumexp is log p(z2 | z1)."""
        return self.components(z1).log_prob(z2[..., None, :]) - math.log(self.num_components)


class ConvDecoder(nn.Module):
    """Eq. 4: p(T | u, z1, z2). It is autoregressive and categorical, where the paper's is a Gaussian over embeddings.

    For each record it predicts the hour, then a cluster of nearby venues, then the venue within that cluster.
    A cluster holds about sqrt(num_venues), so the softmax is exact and costs only 2 sqrt(num_venues) per record.
    """

    padding_mask: Tensor  # [clusters, cluster_size]: true where the last cluster has no venue

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        dim, size = config.decoder_dim, config.cluster_size
        num_clusters = math.ceil(config.num_venues / size)
        self.cluster_size = size
        self.receptive_field = 2 * config.num_layers + 1  # the earlier records that a hidden state depends on

        self.person_embedding = nn.Embedding(config.num_people, dim)
        self.latent_proj = nn.Linear(config.z1_dim + config.z2_dim, dim)
        self.position_embedding = nn.Embedding(MAX_POSITIONS * MAX_POSITIONS, dim)
        self.prev_hour_embedding = nn.Embedding(HOURS_PER_DAY, dim)
        self.prev_cluster_embedding = nn.Embedding(num_clusters, dim)
        self.convs = nn.ModuleList(Conv3(dim, causal=True) for _ in range(config.num_layers))

        self.hour_head = nn.Linear(dim, HOURS_PER_DAY)
        self.hour_embedding = nn.Embedding(HOURS_PER_DAY, dim)
        self.cluster_head = nn.Linear(dim, num_clusters)
        self.venue_weight = nn.Parameter(torch.randn(num_clusters, size, dim) * 0.02)  # for input and output alike
        self.register_buffer("padding_mask", torch.arange(num_clusters * size).view(-1, size) >= config.num_venues)
        for module in self.children():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=0.1)

    def log_prob(self, batch: TrajectoryBatch, people: Tensor, z: Tensor) -> Tensor:
        """[B, Q] from people [B, Q] and z [B, Q, Z]. Of a record at an unknown venue, only the hour counts."""
        hidden = self(batch, people, z)
        venue = batch.venue.clamp(min=0)
        cluster = venue // self.cluster_size
        hour_log_prob = _gather_log_prob(self.hour_logits(hidden), batch.hour)  # [B, L, Q]
        cluster_log_prob = _gather_log_prob(self.cluster_logits(hidden, batch.hour), cluster)
        within_log_prob = _gather_log_prob(self.venue_logits(hidden, batch.hour, cluster), venue % self.cluster_size)
        venue_log_prob = (cluster_log_prob + within_log_prob) * (batch.venue >= 0)[..., None]
        return ((hour_log_prob + venue_log_prob) * batch.mask[..., None]).sum(dim=1)

    def forward(self, batch: TrajectoryBatch, people: Tensor, z: Tensor, offset: int = 0) -> Tensor:
        """Hidden states, [B, L, Q, decoder_dim]. The state at a record depends only on earlier records.

        The batch's venues and hours may be a window that starts at record ``offset``. Its mask is always whole.
        """
        x = self.embed(batch, people, z, offset)
        for conv in self.convs:
            x = x + conv(x).relu()
        return x

    def embed(self, batch: TrajectoryBatch, people: Tensor, z: Tensor, offset: int) -> Tensor:
        """The input at each record: the previous record, its own position, the person and the latents."""
        venue = batch.venue.clamp(min=0)
        cluster = self.prev_cluster_embedding(venue // self.cluster_size)
        place = cluster + functional.embedding(venue, self.venue_weight.flatten(0, 1))
        records = self.prev_hour_embedding(batch.hour) + place * (batch.venue >= 0)[..., None]
        previous = functional.pad(records[:, :-1], (0, 0, 1, 0))  # [B, L, decoder_dim]

        from_start = offset + torch.arange(venue.shape[1], device=venue.device)
        from_end = batch.mask.sum(dim=1, keepdim=True) - 1 - from_start
        position = from_start.clamp(max=MAX_POSITIONS - 1) * MAX_POSITIONS + from_end.clamp(0, MAX_POSITIONS - 1)
        per_record = previous + self.position_embedding(position)
        per_person = self.person_embedding(people) * PERSON_GAIN + self.latent_proj(z)  # [B, Q, decoder_dim]
        return per_record[:, :, None] + per_person[:, None]

    def hour_logits(self, hidden: Tensor) -> Tensor:
        return self.hour_head(hidden)  # [B, L, Q, 24]

    def cluster_logits(self, hidden: Tensor, hour: Tensor) -> Tensor:
        return self.cluster_head(hidden + self.hour_embedding(hour)[:, :, None])  # [B, L, Q, clusters]

    def venue_logits(self, hidden: Tensor, hour: Tensor, cluster: Tensor) -> Tensor:
        weight = functional.embedding(cluster, self.venue_weight.flatten(1)).unflatten(-1, (self.cluster_size, -1))
        logits = (weight @ (hidden + self.hour_embedding(hour)[:, :, None]).mT).mT  # [B, L, Q, cluster_size]
        return logits.masked_fill(self.padding_mask[cluster][:, :, None], -math.inf)

    def decode_steps(self, batch: TrajectoryBatch, people: Tensor, z: Tensor) -> Iterator[Tensor]:
        """For sampling: the hidden states of one position at a time, [unfinished trajectories, 1, 1, decoder_dim].

        The batch is sorted longest first. The caller writes each sampled record into it before the next step.
        """
        for window, offset in batch.windows(self.receptive_field):
            active = len(window.mask)
            yield self(window, people[:active], z[:active], offset)[:, -1:]


def _gather_log_prob(logits: Tensor, targets: Tensor) -> Tensor:
    """[B, L, Q] from logits [B, L, Q, classes] and targets [B, L]."""
    index = targets[:, :, None, None].expand(-1, -1, logits.shape[2], 1)
    return logits.log_softmax(dim=-1).gather(-1, index).squeeze(-1)


# Section IV-B2: the inference model (eq. 5 and 6)


class ConvClassifier(nn.Module):
    """q(u | T) of eq. 5, which links a trajectory. A linear path beside the encoder sums the records' evidence."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.embedding = RecordEmbedding(config)
        self.dropout = FastDropout(config.dropout)
        self.encoder = ConvEncoder(self.embedding.output_dim, config.encoder_dim, config.num_layers, config.dropout)
        self.hidden = nn.Linear(2 * config.encoder_dim, config.classifier_dim)
        self.head = nn.Linear(config.classifier_dim, config.num_people)
        self.linear_head = nn.Linear(self.embedding.output_dim, config.num_people)

    def forward(self, batch: TrajectoryBatch) -> Tensor:
        """Logits, [B, N]."""
        records = self.embedding(batch) * batch.mask[..., None]
        hidden = self.hidden(self.encoder(self.dropout(records), batch.mask)).relu()
        summed = self.dropout(records).sum(dim=1) / batch.mask.sum(dim=1, keepdim=True).sqrt()
        return self.head(self.dropout(hidden)) + self.linear_head(summed)


class PatternEncoder(nn.Module):
    """The T of eq. 6, as one vector. It sees the moving pattern (hours and step lengths), but no venue or location.

    Places are left for u to explain. If this sees them too, the latents collapse onto one component of their prior.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.encoder = ConvEncoder(2 * HOUR_HARMONICS + 2, config.pattern_dim, config.num_layers, dropout=0)
        self.output_proj = nn.Linear(2 * config.pattern_dim, config.decoder_dim)

    def forward(self, batch: TrajectoryBatch) -> Tensor:
        harmonics = torch.arange(1, HOUR_HARMONICS + 1, device=batch.hour.device)
        angle = batch.hour[..., None] * harmonics * (2 * math.pi / HOURS_PER_DAY)
        step_km = batch.point.diff(dim=1, prepend=batch.point[:, :1]).norm(dim=-1, keepdim=True)
        is_first = batch.mask.cumsum(dim=1)[..., None] == 1
        features = torch.cat([angle.sin(), angle.cos(), (10 * step_km).log1p() / 2, is_first.float()], dim=-1)
        return self.output_proj(self.encoder(features, batch.mask))  # [B, decoder_dim]


class Latents(NamedTuple):
    """One sample from q(z1, z2 | T, u) for each of Q people."""

    z: Tensor  # [B, Q, Z]: z1 and z2, concatenated
    z2: Tensor  # [B, Q, Z2]
    kl: Tensor  # [B, Q]: the sum of both KL terms of eq. 9
    component_log_probs: Tensor  # [B, Q, K]

    @classmethod
    def with_standard_prior(cls, q_z: DiagonalGaussian, noise: Tensor) -> Self:
        """Eq. 1, for STUL and TULVAE: a single latent, whose prior is a standard normal."""
        z, kl = q_z.rsample(noise), q_z.kl_to_standard_normal()
        return cls(z, z, kl, torch.zeros_like(kl)[..., None])


# The whole network (figure 1). The baselines share its two base classes.


class TULNetwork(nn.Module):
    """A network for trajectory-user linking. Its ``classifier`` is q(u | T), from a batch to logits [B, N]."""

    def __init__(self, config: ModelConfig, classifier: nn.Module) -> None:
        super().__init__()
        self.config = config
        self.classifier = classifier

    @property
    def embedding(self) -> VenueEmbedding:
        assert isinstance(self.classifier.embedding, VenueEmbedding)
        return self.classifier.embedding

    @property
    def device(self) -> torch.device:
        return self.embedding.venue.weight.device


class SemiSupervisedVAE(TULNetwork, ABC):
    """A network that also models trajectories, so that it can learn from unlabelled ones and generate new ones."""

    decoder: ConvDecoder
    log_p_u: Tensor  # [N]: the prior over people of eq. 2, which training sets to their shares of the trajectories

    def __init__(self, config: ModelConfig, classifier: nn.Module) -> None:
        super().__init__(config, classifier)
        self.latent_dim = config.z1_dim + config.z2_dim
        self.register_buffer("log_p_u", torch.full((config.num_people,), -math.log(config.num_people)))

    @abstractmethod
    def encode(self, batch: TrajectoryBatch, people: Tensor, noise: Tensor) -> Latents:
        """Sample the latents for ``people`` [B, Q]. All Q share the ``noise`` [B, Z], so that it favours none."""

    def sample_prior(self, n: int, component: int | None = None, generator: torch.Generator | None = None) -> Tensor:
        """Latents, [n, Z]."""
        return torch.randn(n, self.latent_dim, generator=generator, device=self.device)


class STULIG(SemiSupervisedVAE):
    """With ``num_components`` 0 it is the variant STUL (section IV-D2): z1 goes, and z2 has a standard normal prior."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, ConvClassifier(config))  # q(u | T)
        dim = config.decoder_dim
        self.has_mixture = config.num_components > 0
        self.latent_dims = (config.z1_dim, config.z2_dim) if self.has_mixture else (0, self.latent_dim)
        z1_dim, z2_dim = self.latent_dims

        self.pattern_encoder = PatternEncoder(config)
        self.person_embedding = nn.Embedding(config.num_people, dim)
        nn.init.normal_(self.person_embedding.weight, std=0.1)
        self.q_z2 = nn.Sequential(nn.ReLU(), nn.Linear(dim, 2 * z2_dim))  # q(z2 | T, u, z1)
        if self.has_mixture:
            self.q_z1 = nn.Linear(dim, 2 * z1_dim)  # q(z1 | T)
            self.z1_proj = nn.Linear(z1_dim, dim)
            self.p_z2 = MixturePrior(config)  # p(z2 | z1)
        self.decoder = ConvDecoder(config)  # p(T | u, z1, z2)

    def encode(self, batch: TrajectoryBatch, people: Tensor, noise: Tensor) -> Latents:
        """Eq. 6, and the two KL terms of eq. 9."""
        noise1, noise2 = noise[:, None].split(self.latent_dims, dim=-1)
        pattern = self.pattern_encoder(batch)[:, None]  # [B, 1, decoder_dim]
        hidden = pattern + self.person_embedding(people)  # [B, Q, decoder_dim]
        if not self.has_mixture:
            return Latents.with_standard_prior(DiagonalGaussian.from_output(self.q_z2(hidden)), noise2)

        q_z1 = DiagonalGaussian.from_output(self.q_z1(pattern.relu()))
        z1 = q_z1.rsample(noise1)  # [B, 1, Z1]
        q_z2 = DiagonalGaussian.from_output(self.q_z2(hidden + self.z1_proj(z1)))
        z2 = q_z2.rsample(noise2)  # [B, Q, Z2]
        component_log_probs = self.p_z2.component_log_probs(z1, z2)  # [B, Q, K]
        # The KL to a mixture has no closed form, so it is estimated at the sample.
        kl = q_z1.kl_to_standard_normal() + q_z2.log_prob(z2) - component_log_probs.logsumexp(dim=-1)
        z = torch.cat([z1.expand(-1, people.shape[1], -1), z2], dim=-1)
        return Latents(z, z2, kl, component_log_probs)

    def sample_prior(self, n: int, component: int | None = None, generator: torch.Generator | None = None) -> Tensor:
        """Eq. 2: z1 from p(z1), then z2 from p(z2 | z1), or from just one ``component`` of it."""
        z1, noise = super().sample_prior(n, generator=generator).split(self.latent_dims, dim=1)
        if not self.has_mixture:
            return noise
        components = torch.randint(self.config.num_components, (n,), generator=generator, device=self.device)
        if component is not None:
            components.fill_(component)
        z2 = self.p_z2.components(z1).rsample(noise[:, None])[torch.arange(n, device=self.device), components]
        return torch.cat([z1, z2], dim=1)


# Section IV-B3: the objective (eq. 9, 12 and 13)


def labelled_elbo(
    model: SemiSupervisedVAE, batch: TrajectoryBatch, people: Tensor, noise: Tensor, kl_weight: float = 1.0
) -> Tensor:
    """Eq. 9, for each of ``people`` [B, Q]: L_l = log p(T | u, z1, z2) + log p(u) - KL(z1) - KL(z2)."""
    latents = model.encode(batch, people, noise)
    return model.decoder.log_prob(batch, people, latents.z) + model.log_p_u[people] - kl_weight * latents.kl


def unlabelled_elbo(
    model: SemiSupervisedVAE, batch: TrajectoryBatch, shortlists: Tensor | None, noise: Tensor, kl_weight: float = 1.0
) -> Tensor:
    """Eq. 12, as [B]: L_u = the sum over u of q(u | T) L_l, plus the entropy of q(u | T).

    The sum runs over everyone, or over the ``shortlists`` [B, Q] of section IV-C2, which are padded with -1.
    q is renormalised over a shortlist, which keeps this a lower bound on log p(T). An empty shortlist is replaced by
    the classifier's top Q.
    """
    logits = model.classifier(batch)
    if shortlists is None:
        shortlists = torch.arange(logits.shape[1], device=logits.device).expand(len(logits), -1)
    else:
        is_empty = (shortlists < 0).all(dim=1, keepdim=True)
        shortlists = torch.where(is_empty, logits.topk(shortlists.shape[1]).indices, shortlists)
    people, is_padding = shortlists.clamp(min=0), shortlists < 0
    log_q = logits.gather(1, people).masked_fill(is_padding, -math.inf).log_softmax(dim=1)  # [B, Q]
    elbo = labelled_elbo(model, batch, people, noise, kl_weight)
    return (log_q.exp() * (elbo - log_q.masked_fill(is_padding, 0))).sum(dim=1)


class LossTerms(NamedTuple):
    total: Tensor  # [B]
    terms: dict[str, Tensor]  # each [B], by its name in the live chart


def labelled_loss(
    model: SemiSupervisedVAE,
    batch: TrajectoryBatch,
    people: Tensor,
    noise: Tensor,
    alpha: float,
    kl_weight: float = 1.0,
) -> LossTerms:
    """Eq. 13, first sum: -(L_l + alpha log q(u | T)), for the true ``people`` [B].

    Both sums divide the ELBO by the trajectory's length, so that alpha means the same for every data set.
    """
    logits = model.classifier(batch)
    elbo = labelled_elbo(model, batch, people[:, None], noise, kl_weight)[:, 0] / batch.mask.sum(dim=1)
    nll = functional.cross_entropy(logits, people, reduction="none")
    return LossTerms(alpha * nll - elbo, {"Labelled bound": -elbo, "Classifier": nll})


def unlabelled_loss(
    model: SemiSupervisedVAE, batch: TrajectoryBatch, shortlists: Tensor | None, noise: Tensor, kl_weight: float = 1.0
) -> LossTerms:
    """Eq. 13, second sum: -L_u. ``train.Trainer.train_epoch`` adds it to the first."""
    elbo = unlabelled_elbo(model, batch, shortlists, noise, kl_weight) / batch.mask.sum(dim=1)
    return LossTerms(-elbo, {"Unlabelled bound": -elbo})


def classifier_loss(model: TULNetwork, batch: TrajectoryBatch, people: Tensor) -> LossTerms:
    """-log q(u | T) alone, for a network without a decoder."""
    nll = functional.cross_entropy(model.classifier(batch), people, reduction="none")
    return LossTerms(nll, {"Classifier": nll})


# Section IV-D: trajectory convolution and attention (table II)


class ConvEncoder(nn.Module):
    """Residual convolutions over the records, then attention pooling and max pooling. Padding is masked throughout."""

    def __init__(self, input_dim: int, dim: int, num_layers: int, dropout: float) -> None:
        super().__init__()
        self.dropout = FastDropout(dropout)
        self.input_proj = nn.Linear(input_dim, dim)
        self.convs = nn.ModuleList(Conv3(dim, causal=False) for _ in range(num_layers))
        self.attention = nn.Linear(dim, 1)

    def forward(self, records: Tensor, mask: Tensor) -> Tensor:
        """[B, 2 * dim] from records [B, L, input_dim]."""
        mask = mask[..., None]
        x = self.input_proj(records) * mask  # [B, L, dim]
        for conv in self.convs:
            x = x + self.dropout(conv(x).relu()) * mask
        weights = self.attention(x).masked_fill(~mask, -math.inf).softmax(dim=1)
        return torch.cat([(weights * x).sum(dim=1), x.masked_fill(~mask, -math.inf).amax(dim=1)], dim=-1)


class Conv3(nn.Module):
    """A convolution of kernel size 3 along axis 1. As two linear layers, it costs a third for a single record."""

    def __init__(self, dim: int, *, causal: bool) -> None:
        super().__init__()
        self.lags = (1, 2) if causal else (1, -1)
        self.current = nn.Linear(dim, dim)
        self.neighbours = nn.Linear(2 * dim, dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        length = x.shape[1]
        if length == 1:
            return self.current(x)
        padded = functional.pad(x, (0, 0) * (x.dim() - 2) + (2, 2))
        shifted = [padded[:, 2 - lag : 2 - lag + length] for lag in self.lags]
        return self.current(x) + self.neighbours(torch.cat(shifted, dim=-1))


class FastDropout(nn.Dropout):
    """Equivalent to torch's, whose Bernoulli sampler is several times slower on a CPU than uniform numbers are."""

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rand_like(x).ge_(self.p).div_(1 - self.p) if self.training and self.p else x
