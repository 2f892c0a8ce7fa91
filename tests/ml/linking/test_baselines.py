"""TULER, HTULER and TULVAE: the networks against plain recurrences, and each method from training to linking."""

import itertools
import shutil
from functools import cache

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from ml.contract import Reporter
from ml.linking import neural
from ml.linking.batches import Batch
from ml.linking.bounds import labelled_bound, unlabelled_bound
from ml.linking.layers import Gaussian
from ml.linking.methods import architecture, new_network
from ml.linking.parameters import BASELINE_LABELS, GENERATIVE_METHODS, TrainLinkerParameters
from ml.traces.records import Traces
from ml.training.devices import one_thread

VENUES, PEOPLE = 7, 4
LENGTHS = [2, 12, 1, 5]  # unsorted, and one is beyond the reach of STULIG's decoder


def network_of(method, **settings):
    torch.manual_seed(0)
    network = new_network(architecture(TrainLinkerParameters(method=method, **settings), VENUES, PEOPLE))
    torch.nn.init.normal_(network.embed.venue.weight)  # they start at 0, which would hide every fault
    return network.eval().requires_grad_(False)


def alone(batch, row):
    return Batch(*(column[row : row + 1, : LENGTHS[row]] for column in batch))


@pytest.fixture(autouse=True)
def single_threaded():
    with one_thread():
        yield


@pytest.fixture
def batch():
    torch.manual_seed(1)
    mask = torch.arange(max(LENGTHS)) < torch.tensor(LENGTHS)[:, None]
    hour = torch.randint(2, mask.shape).cumsum(dim=1)
    return Batch(torch.randint(-1, VENUES, mask.shape), hour, torch.randn(*mask.shape, 3), mask)


@pytest.fixture(scope="module")
def baseline(train, marked):
    return cache(lambda method: train(marked, split="given", method=method, epochs=3, learns=True))


def test_no_two_baselines_are_the_same_network():
    shapes = {architecture(TrainLinkerParameters(method=method), VENUES, PEOPLE) for method in BASELINE_LABELS}
    assert len(shapes) == len(BASELINE_LABELS)


@pytest.mark.parametrize("venues_only", [True, False])
@pytest.mark.parametrize("method", BASELINE_LABELS)
def test_neither_padding_nor_the_rest_of_the_batch_changes_a_score(method, venues_only, batch):
    classifier = network_of(method, venues_only=venues_only).classifier
    expected = torch.cat([classifier(alone(batch, row)) for row in range(len(LENGTHS))])
    torch.testing.assert_close(classifier(batch), expected)


def last_state(reader, steps):
    """Of the top layer: forwards after the last step, and backwards after the first."""
    outputs, width = reader.cells(steps)[0], reader.cells.hidden_size
    return torch.cat([outputs[-1, :width], outputs[0, width:]])


@pytest.mark.parametrize("method", BASELINE_LABELS)
def test_a_score_is_that_of_the_plain_recurrence(method, batch):
    network, one = network_of(method), alone(batch, 1)
    classifier, steps = network.classifier, network.embed(one)[0]
    if network.shape.hierarchical:
        sizes = [len(list(run)) for _, run in itertools.groupby(one.hour[0].tolist())]
        assert 1 < len(sizes) < len(steps)
        hours = torch.stack([last_state(classifier.records, segment) for segment in steps.split(sizes)])
        summary = last_state(classifier.segments, hours)
    else:
        summary = last_state(classifier.records, steps)
    torch.testing.assert_close(classifier(batch)[1], classifier.person(summary))


@pytest.mark.parametrize("venues_only", [True, False])
@pytest.mark.parametrize("method", ["tuler", "htuler-b", "tulvae"])
def test_hours_and_positions_count_only_when_asked_for(method, venues_only, batch):
    classifier = network_of(method, venues_only=venues_only).classifier
    for moved in (batch._replace(hour=batch.hour + 3), batch._replace(point=batch.point + 3)):
        assert classifier(moved).equal(classifier(batch)) == venues_only


def test_tulvaes_bound_has_one_latent_with_a_standard_normal_prior(batch):
    network, one, person = network_of("tulvae"), alone(batch, 3), torch.tensor([[2]])
    noise = torch.randn(1, sum(network.sizes))
    summary = network.summary(last_state(network.encoder, network.embed(one)[0]))
    mean, log_sigma = Gaussian.of(network.q_z(summary + network.person(person)))
    expected = (
        network.decoder.log_likelihood(one, person, mean + log_sigma.exp() * noise)
        + torch.tensor(1 / PEOPLE).log()
        - kl_divergence(Normal(mean, log_sigma.exp()), Normal(0, 1)).sum()
    )
    torch.testing.assert_close(labelled_bound(network, one, person, noise), expected)


def test_tulvaes_bounds_depend_on_no_padding_and_no_other_person(batch):
    network = network_of("tulvae")
    noise, everyone = torch.randn(len(LENGTHS), sum(network.sizes)), torch.arange(PEOPLE).expand(len(LENGTHS), -1)
    labelled, unlabelled = (
        labelled_bound(network, batch, everyone, noise),
        unlabelled_bound(network, batch, None, noise),
    )
    for row in range(len(LENGTHS)):
        one, own = alone(batch, row), noise[row : row + 1]
        torch.testing.assert_close(labelled_bound(network, one, torch.tensor([[2]]), own)[0, 0], labelled[row, 2])
        torch.testing.assert_close(unlabelled_bound(network, one, None, own)[0], unlabelled[row])


@pytest.mark.parametrize("method", GENERATIVE_METHODS)
def test_sampling_walks_through_the_states_that_training_reads(method, batch):
    """The walk is given a record only after its state, so this also shows that no state sees ahead."""
    network, order = network_of(method), torch.tensor(LENGTHS).argsort(descending=True)
    batch = Batch(*(column[order] for column in batch))
    people, z = torch.arange(PEOPLE)[:, None], network.draw_latents(PEOPLE)[:, None]
    expected, walked = network.decoder.states(batch, people, z), []
    drawn = batch._replace(venue=torch.zeros_like(batch.venue), hour=torch.zeros_like(batch.hour))
    for column, states in enumerate(network.decoder.walk(drawn, people, z)):
        walked.append(states[:, 0])
        drawn.venue[:, column], drawn.hour[:, column] = batch.venue[:, column], batch.hour[:, column]
    torch.testing.assert_close(torch.cat(walked), expected.transpose(0, 1)[batch.mask.T])


@pytest.mark.parametrize("method", BASELINE_LABELS)
def test_each_baseline_learns_and_its_stored_model_repeats_its_links(method, baseline, apply, marked):
    run = baseline(method)
    assert run.metrics["acc_at_1"] > 2 * run.table["person"].value_counts(normalize=True).max()
    assert (run.report["label"], run.report["shortlist"]) == (BASELINE_LABELS[method], None)
    assert "links by venues alone" in run.notes
    generates = method in GENERATIVE_METHODS
    assert run.table["x"].notna().any() == (run.model / "timing.parquet").exists() == generates
    assert ("Unlabelled bound" in run.charts["Loss"][0]) == generates
    linked = apply(run.model, Traces(marked.records[marked.records["split"] == "test"], marked.timezone))
    assert linked.predictions == run.predictions


def test_the_people_of_the_test_part_inform_nothing_that_tulvae_learns(train, marked, changed):
    records = marked.records
    renamed = changed(marked, person=records["person"].where(records["split"] == "train", records["person"].iloc[0]))
    first, second = (train(dataset, split="given", method="tulvae") for dataset in (marked, renamed))
    assert (first.model / "weights.safetensors").read_bytes() == (second.model / "weights.safetensors").read_bytes()


def test_a_stacked_baseline_goes_on_from_a_checkpoint_as_if_unbroken(train, marked, tmp_path, monkeypatch):
    settings, first = {"split": "given", "method": "tuler-gru-s", "epochs": 2, "venues_only": False}, tmp_path / "first"
    monkeypatch.setattr(neural, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Reporter, "checkpoint", lambda _, file: first.exists() or shutil.move(file, first))
    whole = train(marked, **settings)
    monkeypatch.setattr(Reporter, "last_checkpoint", lambda _, name: first)
    assert train(marked, **settings).predictions == whole.predictions
    assert "venues alone" not in whole.notes


@pytest.mark.parametrize("method", ["htuler-b", "tulvae"])
def test_two_people_with_one_record_a_trajectory_train(method, train, visits):
    dataset = visits([(name, 24 * day, name, 0) for name in "ab" for day in range(4)])
    run = train(dataset, method=method, min_trajectories=2, components=3)
    assert run.metrics["scored"] == 4
    assert f"no effect on this run ({BASELINE_LABELS[method]}): “Components (K)”." in run.notes


@pytest.mark.parametrize(
    ("settings", "read", "unread"),
    [
        ({"method": "stulig"}, {"components", "region_metres"}, {"venues_only"}),
        ({"method": "tuler"}, {"transductive", "venues_only"}, {"alpha", "unlabelled_term", "shortlist_size"}),
        ({"method": "tulvae"}, {"alpha", "shortlist_size"}, {"components", "region_metres"}),
        ({"method": "tulvae", "transductive": False}, {"alpha", "transductive"}, {"unlabelled_term", "shortlist"}),
        ({"method": "stul", "shortlist": False}, {"shortlist"}, {"shortlist_size", "region_metres"}),
    ],
)
def test_a_run_knows_which_settings_it_does_not_read(settings, read, unread):
    assert TrainLinkerParameters(**settings).unused & (read | unread) == unread
