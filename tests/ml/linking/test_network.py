"""The network and its bounds, against the paper's equations written out with torch.distributions."""

import itertools

import pytest
import torch
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal, kl_divergence

from ml.linking.batches import Batch
from ml.linking.bounds import labelled_bound, labelled_loss, unlabelled_bound, unlabelled_loss
from ml.linking.layers import Architecture, Gaussian
from ml.linking.model import Model
from ml.linking.splits import split_dataset
from ml.linking.stulig import Stulig
from ml.training.devices import one_thread

VENUES, PEOPLE = 7, 4
EVERYONE = torch.arange(PEOPLE).expand(3, -1)


def new_network(components=3):
    torch.manual_seed(0)
    network = Stulig(Architecture(VENUES, PEOPLE, components)).eval().requires_grad_(False)
    network.log_prior.copy_(torch.tensor([0.1, 0.2, 0.3, 0.4]).log())
    return network


def normal(gaussian):
    return Independent(Normal(gaussian.mean, gaussian.log_sigma.exp()), 1)


def standard(like):
    return Independent(Normal(torch.zeros_like(like), 1), 1)


@pytest.fixture(autouse=True)
def single_threaded():
    with one_thread():
        yield


@pytest.fixture
def network():
    return new_network()


@pytest.fixture
def batch(network):
    mask = torch.arange(4) < torch.tensor([[4], [2], [1]])
    return Batch(torch.randint(VENUES, (3, 4)), torch.randint(24, (3, 4)), torch.randn(3, 4, 3), mask)


@pytest.fixture
def noise(network):
    return torch.randn(3, sum(network.sizes))


def test_the_labelled_bound_is_equation_9(network, batch, noise):
    people, summary = torch.tensor([2, 0, 3]), network.pattern(batch)
    noise1, noise2 = noise.split(network.sizes, dim=1)
    q_z1 = normal(Gaussian.of(network.q_z1(summary.relu())))
    z1 = q_z1.mean + q_z1.stddev * noise1
    q_z2 = normal(Gaussian.of(network.q_z2(summary + network.person(people) + network.given_z1(z1))))
    z2 = q_z2.mean + q_z2.stddev * noise2
    p_z2 = MixtureSameFamily(Categorical(torch.ones(3, 3)), normal(network.prior_of_z2(z1)))
    expected = (
        network.decoder.log_likelihood(batch, people[:, None], torch.cat([z1, z2], dim=1)[:, None])[:, 0]
        + torch.tensor([0.3, 0.1, 0.4]).log()
        - kl_divergence(q_z1, standard(z1))
        - (q_z2.log_prob(z2) - p_z2.log_prob(z2))
    )
    torch.testing.assert_close(labelled_bound(network, batch, people[:, None], noise)[:, 0], expected)


def test_stul_has_one_latent_with_a_standard_normal_prior(batch, noise):
    network = new_network(components=0)
    summary, people = network.pattern(batch), torch.tensor([2, 0, 3])
    q_z = normal(Gaussian.of(network.q_z2(summary + network.person(people))))
    latents = network.infer(batch, people[:, None], noise)
    torch.testing.assert_close(latents.z[:, 0], q_z.mean + q_z.stddev * noise)
    torch.testing.assert_close(latents.kl[:, 0], kl_divergence(q_z, standard(noise)))


def equation_12(network, batch, noise, row, people):
    logits = network.classifier(batch)
    q = Categorical(logits=logits[row, people])
    bounds = [labelled_bound(network, batch, torch.full((3, 1), person), noise)[row, 0] for person in people]
    return q.probs @ torch.stack(bounds) + q.entropy()


def test_the_unlabelled_bound_is_equation_12(network, batch, noise):
    expected = torch.stack([equation_12(network, batch, noise, row, [0, 1, 2, 3]) for row in range(3)])
    torch.testing.assert_close(unlabelled_bound(network, batch, None, noise), expected)
    torch.testing.assert_close(unlabelled_bound(network, batch, EVERYONE.flip(1), noise), expected)


def test_a_shortlist_is_renormalised_and_an_empty_one_falls_back_on_the_classifier(network, batch, noise):
    favourites = network.classifier(batch)[2].topk(2).indices.tolist()
    expected = [equation_12(network, batch, noise, *case) for case in enumerate([[3, 1], [2], favourites])]
    shortlists = torch.tensor([[3, 1], [2, -1], [-1, -1]])
    torch.testing.assert_close(unlabelled_bound(network, batch, shortlists, noise), torch.stack(expected))


def test_the_losses_are_equation_13_with_bounds_for_each_record(network, batch, noise):
    people, logits, lengths = torch.tensor([2, 0, 3]), network.classifier(batch), torch.tensor([4, 2, 1])
    bound = labelled_bound(network, batch, people[:, None], noise)[:, 0]
    expected = -(bound / lengths + 0.3 * Categorical(logits=logits).log_prob(people))
    torch.testing.assert_close(labelled_loss(network, batch, people, noise, alpha=0.3).total, expected)
    expected = -unlabelled_bound(network, batch, None, noise) / lengths
    torch.testing.assert_close(unlabelled_loss(network, batch, None, noise).total, expected)


def test_unlabelled_trajectories_teach_the_classifier(network, batch, noise):
    network.requires_grad_(True)
    unlabelled_loss(network, batch, torch.tensor([[3, 1], [2, -1], [-1, -1]]), noise).total.sum().backward()
    gradients = torch.cat([weights.grad.flatten() for weights in network.classifier.parameters()])
    assert gradients.isfinite().all()
    assert gradients.abs().sum() > 0


def test_the_decoder_is_a_distribution_over_all_trajectories_of_a_length(network):
    """The sum would not be 1 if a record saw itself or a later one, or if an empty slot of a district took a share."""
    records = list(itertools.product(range(VENUES), range(24)))
    venue, hour = torch.tensor(list(itertools.product(records, repeat=2))).unbind(dim=-1)
    batch = Batch(venue, hour, torch.zeros(*venue.shape, 3), torch.ones_like(venue, dtype=torch.bool))
    z = torch.randn(sum(network.sizes)).expand(len(venue), 1, -1)
    likelihoods = network.decoder.log_likelihood(batch, torch.ones(len(venue), 1, dtype=torch.long), z).exp()
    assert likelihoods.sum().item() == pytest.approx(1, abs=1e-4)


def test_padding_changes_nothing(network, batch, noise):
    for row, length in [(1, 2), (2, 1)]:
        alone = Batch(*(column[row : row + 1, :length] for column in batch))
        torch.testing.assert_close(network.classifier(alone)[0], network.classifier(batch)[row])
        expected = unlabelled_bound(network, batch, None, noise)[row]
        torch.testing.assert_close(unlabelled_bound(network, alone, None, noise[row : row + 1])[0], expected)


@torch.no_grad()
def test_the_trained_decoder_depends_on_the_person(trained, marked):
    """Latents come from the prior, as in generation, so only the person can tell the decoder where to go."""
    model = Model.load(trained.model)
    linker, people = model.method.linker, len(model.people)
    test = split_dataset(marked, model.settings).trajectories.part("test")
    batch = linker.batcher(test).batch(torch.arange(len(test)).numpy())
    torch.manual_seed(0)
    z = linker.network.eval().draw_latents(len(test))[:, None].expand(-1, people, -1)
    everyone = torch.arange(people, device=z.device).expand(len(test), -1)
    named = linker.network.decoder.log_likelihood(batch, everyone, z).argmax(dim=1).cpu().numpy()
    truth = test.labels(model.people)
    busiest_share = test.table["person"].value_counts(normalize=True).max()
    assert (named == truth).mean() > 2 * busiest_share


def test_a_record_costs_the_square_root_of_a_large_vocabulary():
    shape = Architecture(100_000, 2, 1)
    decoder = Stulig(shape).decoder
    venue = torch.tensor([[0, 99_999]])
    batch = Batch(venue, torch.zeros_like(venue), torch.zeros(1, 2, 3), torch.ones(1, 2, dtype=torch.bool))
    z = torch.zeros(1, 1, shape.z1 + shape.z2)
    assert decoder.log_likelihood(batch, torch.tensor([[0]]), z).isfinite().all()
    assert decoder.district.out_features + shape.district_size < 700


@pytest.mark.parametrize("components", [0, 3])
def test_every_tensor_follows_the_network_to_its_device(components, batch):
    """Like a GPU, the meta device refuses to mix its tensors with the CPU's."""
    network = new_network(components).to("meta").train()
    batch = Batch(*(column.to("meta") for column in batch))
    for shortlists in (None, EVERYONE.to("meta")):
        loss = unlabelled_loss(network, batch, shortlists, network.draw_latents(3)).total
        assert (loss.device.type, loss.dtype) == ("meta", torch.float32)
