"""The network and its objective, against the paper's equations written out with torch.distributions."""

import itertools

import pytest
import torch
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal, kl_divergence

from ml.stulig.config import ModelConfig
from ml.stulig.data import TrajectoryBatch
from ml.stulig.model import STULIG, DiagonalGaussian, labelled_elbo, labelled_loss, unlabelled_elbo, unlabelled_loss

VENUES, PEOPLE = 7, 4
EVERYONE = torch.arange(PEOPLE).expand(3, -1)


def make_model(components=3):
    torch.manual_seed(0)
    model = STULIG(ModelConfig(VENUES, PEOPLE, components)).eval().requires_grad_(False)
    model.log_p_u.copy_(torch.tensor([0.1, 0.2, 0.3, 0.4]).log())
    return model


def normal(gaussian):
    return Independent(Normal(gaussian.mean, gaussian.log_std.exp()), 1)


def standard_normal(like):
    return Independent(Normal(torch.zeros_like(like), 1), 1)


@pytest.fixture
def model():
    return make_model()


@pytest.fixture
def batch(model):
    mask = torch.arange(4) < torch.tensor([[4], [2], [1]])
    return TrajectoryBatch(torch.randint(VENUES, (3, 4)), torch.randint(24, (3, 4)), torch.randn(3, 4, 3), mask)


@pytest.fixture
def noise(model):
    return torch.randn(3, model.latent_dim)


def test_the_labelled_elbo_is_equation_9(model, batch, noise):
    people, pattern = torch.tensor([2, 0, 3]), model.pattern_encoder(batch)
    noise1, noise2 = noise.split(model.latent_dims, dim=1)
    q_z1 = normal(DiagonalGaussian.from_output(model.q_z1(pattern.relu())))
    z1 = q_z1.mean + q_z1.stddev * noise1
    q_z2 = normal(
        DiagonalGaussian.from_output(model.q_z2(pattern + model.person_embedding(people) + model.z1_proj(z1)))
    )
    z2 = q_z2.mean + q_z2.stddev * noise2
    p_z2 = MixtureSameFamily(Categorical(torch.ones(3, 3)), normal(model.p_z2.components(z1)))
    expected = (
        model.decoder.log_prob(batch, people[:, None], torch.cat([z1, z2], dim=1)[:, None])[:, 0]
        + torch.tensor([0.3, 0.1, 0.4]).log()
        - kl_divergence(q_z1, standard_normal(z1))
        - (q_z2.log_prob(z2) - p_z2.log_prob(z2))
    )
    torch.testing.assert_close(labelled_elbo(model, batch, people[:, None], noise)[:, 0], expected)


def test_stul_has_one_latent_with_a_standard_normal_prior(batch, noise):
    model = make_model(components=0)
    pattern, people = model.pattern_encoder(batch), torch.tensor([2, 0, 3])
    q_z = normal(DiagonalGaussian.from_output(model.q_z2(pattern + model.person_embedding(people))))
    latents = model.encode(batch, people[:, None], noise)
    torch.testing.assert_close(latents.z[:, 0], q_z.mean + q_z.stddev * noise)
    torch.testing.assert_close(latents.kl[:, 0], kl_divergence(q_z, standard_normal(noise)))


def equation_12(model, batch, noise, row, people):
    logits = model.classifier(batch)
    q = Categorical(logits=logits[row, people])
    elbos = [labelled_elbo(model, batch, torch.full((3, 1), person), noise)[row, 0] for person in people]
    return q.probs @ torch.stack(elbos) + q.entropy()


def test_the_unlabelled_elbo_is_equation_12(model, batch, noise):
    expected = torch.stack([equation_12(model, batch, noise, row, [0, 1, 2, 3]) for row in range(3)])
    torch.testing.assert_close(unlabelled_elbo(model, batch, None, noise), expected)
    torch.testing.assert_close(unlabelled_elbo(model, batch, EVERYONE.flip(1), noise), expected)


def test_a_shortlist_is_renormalised_and_an_empty_one_falls_back_on_the_classifier(model, batch, noise):
    top_two = model.classifier(batch)[2].topk(2).indices.tolist()
    expected = [equation_12(model, batch, noise, *case) for case in enumerate([[3, 1], [2], top_two])]
    shortlists = torch.tensor([[3, 1], [2, -1], [-1, -1]])
    torch.testing.assert_close(unlabelled_elbo(model, batch, shortlists, noise), torch.stack(expected))


def test_the_losses_are_equation_13_with_the_elbo_per_record(model, batch, noise):
    people, logits, lengths = torch.tensor([2, 0, 3]), model.classifier(batch), torch.tensor([4, 2, 1])
    elbo = labelled_elbo(model, batch, people[:, None], noise)[:, 0]
    expected = -(elbo / lengths + 0.3 * Categorical(logits=logits).log_prob(people))
    torch.testing.assert_close(labelled_loss(model, batch, people, noise, alpha=0.3).total, expected)
    expected = -unlabelled_elbo(model, batch, None, noise) / lengths
    torch.testing.assert_close(unlabelled_loss(model, batch, None, noise).total, expected)


def test_the_unlabelled_loss_has_a_gradient_for_the_classifier(model, batch, noise):
    model.requires_grad_(True)
    unlabelled_loss(model, batch, torch.tensor([[3, 1], [2, -1], [-1, -1]]), noise).total.sum().backward()
    gradients = torch.cat([weights.grad.flatten() for weights in model.classifier.parameters()])
    assert gradients.isfinite().all()
    assert gradients.abs().sum() > 0


def test_the_decoder_is_a_distribution_over_all_trajectories_of_a_length(model):
    """The sum would not be 1 if a record saw itself or a later one, or if padding had any probability."""
    records = list(itertools.product(range(VENUES), range(24)))
    venue, hour = torch.tensor(list(itertools.product(records, repeat=2))).unbind(dim=-1)
    batch = TrajectoryBatch(venue, hour, torch.zeros(*venue.shape, 3), torch.ones_like(venue, dtype=torch.bool))
    z = torch.randn(model.latent_dim).expand(len(venue), 1, -1)
    likelihoods = model.decoder.log_prob(batch, torch.ones(len(venue), 1, dtype=torch.long), z).exp()
    assert likelihoods.sum().item() == pytest.approx(1, abs=1e-4)


def test_padding_changes_nothing(model, batch, noise):
    for row, length in [(1, 2), (2, 1)]:
        unpadded = TrajectoryBatch(*(column[row : row + 1, :length] for column in batch))
        torch.testing.assert_close(model.classifier(unpadded)[0], model.classifier(batch)[row])
        expected = unlabelled_elbo(model, batch, None, noise)[row]
        torch.testing.assert_close(unlabelled_elbo(model, unpadded, None, noise[row : row + 1])[0], expected)


def test_the_decoders_softmaxes_stay_small_for_a_large_vocabulary():
    config = ModelConfig(100_000, 2, 1)
    decoder = STULIG(config).decoder
    venue = torch.tensor([[0, 99_999]])
    batch = TrajectoryBatch(venue, torch.zeros_like(venue), torch.zeros(1, 2, 3), torch.ones(1, 2, dtype=torch.bool))
    z = torch.zeros(1, 1, config.z1_dim + config.z2_dim)
    assert decoder.log_prob(batch, torch.tensor([[0]]), z).isfinite().all()
    assert decoder.cluster_head.out_features + config.cluster_size < 700


@pytest.mark.parametrize("components", [0, 3])
def test_every_tensor_follows_the_network_to_its_device(components, batch):
    """Like a GPU, the meta device refuses to mix its tensors with the CPU's."""
    model = make_model(components).to("meta").train()
    batch = TrajectoryBatch(*(column.to("meta") for column in batch))
    for shortlists in (None, EVERYONE.to("meta")):
        loss = unlabelled_loss(model, batch, shortlists, model.sample_prior(3)).total
        assert (loss.device.type, loss.dtype) == ("meta", torch.float32)
