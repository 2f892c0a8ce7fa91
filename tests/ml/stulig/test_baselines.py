"""TULER, HTULER and TULVAE, against plain recurrences on unpadded sequences."""

import itertools
from dataclasses import replace

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from ml.linking.neural import model_config
from ml.linking.parameters import BASELINE_LABELS, GENERATIVE_METHODS, TrainLinkerParameters
from ml.stulig.data import TrajectoryBatch
from ml.stulig.model import DiagonalGaussian, labelled_elbo, unlabelled_elbo
from ml.stulig.train import build_model
from tests.ml.linking.short_training import SMALL

VENUES, PEOPLE = 7, 4
LENGTHS = [2, 12, 1, 5]  # unsorted, and one is beyond the receptive field of STULIG's decoder


def make_model(method, **settings):
    torch.manual_seed(0)
    config = model_config(TrainLinkerParameters(method=method, **settings), VENUES, PEOPLE)
    model = build_model(replace(config, **SMALL))
    torch.nn.init.normal_(model.embedding.venue.weight)  # they start at 0, which would hide every fault
    return model.eval().requires_grad_(False)


def unpadded(batch, row):
    return TrajectoryBatch(*(column[row : row + 1, : LENGTHS[row]] for column in batch))


@pytest.fixture
def batch():
    torch.manual_seed(1)
    mask = torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]
    hour = torch.randint(2, mask.shape).cumsum(dim=1)
    return TrajectoryBatch(torch.randint(-1, VENUES, mask.shape), hour, torch.randn(*mask.shape, 3), mask)


def test_no_two_baselines_are_the_same_network():
    configs = {model_config(TrainLinkerParameters(method=method), VENUES, PEOPLE) for method in BASELINE_LABELS}
    assert len(configs) == len(BASELINE_LABELS)


@pytest.mark.parametrize("venues_only", [True, False])
@pytest.mark.parametrize("method", BASELINE_LABELS)
def test_neither_padding_nor_the_rest_of_the_batch_changes_a_score(method, venues_only, batch):
    classifier = make_model(method, venues_only=venues_only).classifier
    expected = torch.cat([classifier(unpadded(batch, row)) for row in range(len(LENGTHS))])
    torch.testing.assert_close(classifier(batch), expected)


def last_state(encoder, steps):
    """Of the top layer: forwards after the last step, and backwards after the first."""
    outputs, width = encoder.rnn(steps)[0], encoder.rnn.hidden_size
    return torch.cat([outputs[-1, :width], outputs[0, width:]])


@pytest.mark.parametrize("method", BASELINE_LABELS)
def test_a_score_is_that_of_the_plain_recurrence(method, batch):
    model, single = make_model(method), unpadded(batch, 1)
    classifier, steps = model.classifier, model.embedding(single)[0]
    if model.config.hierarchical:
        sizes = [len(list(run)) for _, run in itertools.groupby(single.hour[0].tolist())]
        assert 1 < len(sizes) < len(steps)
        hours = torch.stack([last_state(classifier.record_encoder, segment) for segment in steps.split(sizes)])
        hidden = last_state(classifier.segment_encoder, hours)
    else:
        hidden = last_state(classifier.record_encoder, steps)
    torch.testing.assert_close(classifier(batch)[1], classifier.head(hidden))


@pytest.mark.parametrize("venues_only", [True, False])
@pytest.mark.parametrize("method", ["tuler", "htuler-b", "tulvae"])
def test_hours_and_positions_count_only_when_asked_for(method, venues_only, batch):
    classifier = make_model(method, venues_only=venues_only).classifier
    for moved in (batch._replace(hour=batch.hour + 3), batch._replace(point=batch.point + 3)):
        assert classifier(moved).equal(classifier(batch)) == venues_only


def test_tulvaes_elbo_has_one_latent_with_a_standard_normal_prior(batch):
    model, single, person = make_model("tulvae"), unpadded(batch, 3), torch.tensor([[2]])
    noise = torch.randn(1, model.latent_dim)
    hidden = model.encoder_proj(last_state(model.encoder, model.embedding(single)[0]))
    mean, log_std = DiagonalGaussian.from_output(model.q_z(hidden + model.person_embedding(person)))
    expected = (
        model.decoder.log_prob(single, person, mean + log_std.exp() * noise)
        + torch.tensor(1 / PEOPLE).log()
        - kl_divergence(Normal(mean, log_std.exp()), Normal(0, 1)).sum()
    )
    torch.testing.assert_close(labelled_elbo(model, single, person, noise), expected)


def test_tulvaes_elbo_depends_on_no_padding_and_no_other_person(batch):
    model = make_model("tulvae")
    noise, everyone = torch.randn(len(LENGTHS), model.latent_dim), torch.arange(PEOPLE).expand(len(LENGTHS), -1)
    labelled, unlabelled = (
        labelled_elbo(model, batch, everyone, noise),
        unlabelled_elbo(model, batch, None, noise),
    )
    for row in range(len(LENGTHS)):
        single, own = unpadded(batch, row), noise[row : row + 1]
        torch.testing.assert_close(labelled_elbo(model, single, torch.tensor([[2]]), own)[0, 0], labelled[row, 2])
        torch.testing.assert_close(unlabelled_elbo(model, single, None, own)[0], unlabelled[row])


@pytest.mark.parametrize("method", GENERATIVE_METHODS)
def test_decoding_step_by_step_gives_the_states_of_training(method, batch):
    """Each record is filled in only after its state, so this also shows that the decoder is causal."""
    model, order = make_model(method), torch.tensor(LENGTHS).argsort(descending=True)
    batch = TrajectoryBatch(*(column[order] for column in batch))
    people, z = torch.arange(PEOPLE)[:, None], model.sample_prior(PEOPLE)[:, None]
    expected, stepwise = model.decoder(batch, people, z), []
    sampled = batch._replace(venue=torch.zeros_like(batch.venue), hour=torch.zeros_like(batch.hour))
    for position, states in enumerate(model.decoder.decode_steps(sampled, people, z)):
        stepwise.append(states[:, 0])
        sampled.venue[:, position], sampled.hour[:, position] = batch.venue[:, position], batch.hour[:, position]
    torch.testing.assert_close(torch.cat(stepwise), expected.transpose(0, 1)[batch.mask.T])
