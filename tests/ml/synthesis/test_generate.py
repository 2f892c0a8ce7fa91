import numpy as np
import pandas as pd
import pytest
import torch

from ml.contract import InputError
from ml.forecasting.missingness import MissingnessModel, RunState
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.splits import split_dataset
from ml.metrics.divergence import jsd
from ml.synthesis import by_trajectory
from ml.synthesis.baum_welch import fit_hidden_markov
from ml.synthesis.chains import Markov
from ml.synthesis.classical import Classical
from ml.synthesis.exploration import Exploration
from ml.synthesis.generate import generate
from ml.synthesis.parameters import GenerateParameters, TrainGeneratorParameters
from ml.synthesis.train import train_generator
from ml.traces.notices import NO_GUARANTEE, STILL_PERSONAL
from ml.traces.records import Traces
from ml.training.sampling import sampler
from tests.ml.pmt.factories import commuters, sequences_from_text

BY_TRAJECTORY = ["stulig", "stul", "tulvae", "markov", "hmm", "epr"]


@pytest.mark.parametrize("method", [*BY_TRAJECTORY, "pmt", "lstm"])
def test_a_seed_decides_the_data_and_no_real_id_is_in_it(generated, checkins, method):
    first, again, other = (generated(method, seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.records, again.records)
    assert sorted(first.records["longitude"]) != sorted(other.records["longitude"])
    assert first.dataset.origin == "generated"
    assert first.metrics == {"people": first.records["person"].nunique(), "records": len(first.records)}
    assert not first.records["person"].isin([*first.provenance.split["person"], *other.records["person"]]).any()
    assert first.report["caution"] == (STILL_PERSONAL if method in BY_TRAJECTORY else NO_GUARANTEE)


@pytest.mark.parametrize("method", BY_TRAJECTORY)
def test_each_person_gets_as_many_whole_trajectories_as_long_as_their_real_ones(generated, model, checkins, method):
    made = generated(method)
    records = made.records.assign(real=made.records["person"].map(made.provenance.aliases.set_index("alias")["person"]))
    split = pd.read_parquet(model(method) / "split.parquet").query("part in ('train', 'validation')")
    lengths = records.groupby(["real", "trajectory"]).size()
    assert sorted(zip(lengths.index.get_level_values("real"), lengths, strict=True)) == sorted(
        zip(split["person"], split["length"], strict=True)
    )
    assert not records.duplicated(["trajectory", "instant"]).any()
    place = ["venue", "longitude", "latitude"]
    assert len(records[place].round(6).merge(checkins.records[place].round(6).drop_duplicates())) == len(records)


def test_records_keep_a_clock_of_their_own(run, checkins):
    real = Traces(checkins.records.assign(utc_offset=-6 * 3600), "UTC")
    model = run(train_generator, TrainGeneratorParameters(method="markov"), dataset=real).out / "model"
    made = Traces.read(run(generate, GenerateParameters(), model=model).out / "dataset")
    assert set(made.records["utc_offset"]) == {-6 * 3600}
    assert jsd(*(each.records["instant"].dt.hour.to_numpy() for each in (real, made))) < 0.02


def test_any_number_of_trajectories_comes_in_chunks(generated, monkeypatch):
    monkeypatch.setattr(by_trajectory, "CHUNK_RECORDS", 1000)
    made = generated("markov", trajectories=5000, length=3)
    assert made.records.groupby("trajectory").size().to_list() == [3] * 5000
    assert made.provenance.aliases["alias"].is_unique
    assert set(made.provenance.aliases["alias"]) == set(made.records["person"])


def test_a_component_changes_what_stulig_draws(generated):
    first, second = (generated("stulig", component=component).records for component in (0, 1))
    assert sorted(first["instant"]) != sorted(second["instant"])


@pytest.mark.parametrize(
    ("method", "settings", "words"),
    [
        ("counts", {}, "cannot generate"),
        ("tuler-gru", {}, "cannot generate"),
        ("tulvae", {"component": 0}, "“Component” does not apply"),
        ("stulig", {"component": 99}, "The components are 0 to"),
        ("stul", {"component": 0}, "“Component” does not apply"),
        ("stulig", {"days": 2}, "“Days” does not apply"),
        ("markov", {"temperature": 0.5}, "“Temperature” does not apply"),
        ("markov", {"trajectories": 50_000_000, "length": 2}, "is the most"),
        ("pmt", {"length": 2}, "“Length” does not apply"),
        ("pmt", {"people": 1_000_000, "days": 300}, "is the most"),
        ("pmt", {"prefix_hours": 5}, "Choose a data set"),
        ("pmt", {"prefix_hours": 5, "start": "2020-01-01", "dataset": commuters()}, "Nobody was in the model's zones"),
        ("pmt", {"start": "0001-01-01"}, "Choose a day from"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(generated, method, settings, words):
    with pytest.raises(InputError, match=words):
        generated(method, **settings)


def test_pmt_fills_every_slot_of_whole_days(generated):
    records = generated("pmt", people=5, days=2, start="2031-02-03", gaps=False).records
    hours = pd.date_range("2031-02-03 00:30", periods=48, freq="h", tz="UTC")
    assert [list(own["instant"]) for _, own in records.groupby("person")] == [list(hours)] * 5


def test_pmt_leaves_as_many_gaps_as_its_people_did(generated):
    assert len(generated("pmt", people=40, days=3).records) / (40 * 72) == pytest.approx(0.8, abs=0.04)


def test_silence_is_learnt_by_zone_and_by_its_length():
    silence = MissingnessModel.fit(
        sequences_from_text(*["ab" * (1 + row % 5) + "c..." + "ab" * 3 for row in range(300)]), 3
    )
    chances = silence.predict_proba(RunState.at_each_slot(sequences_from_text("abc...a")), 3)
    assert list(chances > 0.5) == [False, False, True, True, True, False, False]
    assert (
        MissingnessModel.fit(sequences_from_text(*["ab" * 50] * 50), 2)
        .predict_proba(RunState.at_each_slot(sequences_from_text("ab")), 0)
        .max()
        < 0.01
    )


def test_a_prefix_continues_its_own_person_and_makes_the_data_personal(generated):
    made = generated("pmt", commuters(), prefix_hours=24, days=1, nucleus=0.5)
    assert made.report["caution"] == STILL_PERSONAL
    ours = made.records.assign(person=made.records["person"].map(made.provenance.aliases.set_index("alias")["person"]))
    homes = [
        records[records["instant"].dt.hour > 18].groupby("person")["longitude"].median().round(5)
        for records in (ours, commuters().records)
    ]
    assert (homes[0] == homes[1]).mean() > 0.8


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [0.2, 0.5, 0, 0.3]),
        ({"temperature": 0.5}, np.array([4, 25, 0, 9]) / 38),
        ({"nucleus": 0.7}, [0, 5 / 8, 0, 3 / 8]),
        ({"nucleus": 0.01}, [0, 1, 0, 0]),
    ],
)
def test_sampling_follows_the_temperature_and_the_nucleus(settings, shares):
    drawn = sampler(0, torch.device("cpu"), **settings)(torch.tensor([0.2, 0.5, 0, 0.3]).expand(40_000, -1))
    assert np.bincount(drawn, minlength=4) / 40_000 == pytest.approx(shares, abs=0.01)


def test_the_chain_walks_only_where_people_did_and_starts_anew_at_a_dead_end():
    chain = Markov.fit(np.array([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 3]), np.array([3, 3, 3, 3]))
    walks = chain.places(np.zeros(4000), np.full(4000, 4), np.random.default_rng(0)).reshape(-1, 4)
    assert (walks[:, [0, 1, 3]] == [0, 1, 0]).all()
    assert (walks[:, 2] == 3).mean() == pytest.approx(0.25, abs=0.03)


def test_the_hidden_chain_learns_an_order_that_its_districts_do_not_start_with():
    random, points = np.random.default_rng(0), np.array([[0.0, 0], [0, 1], [900, 0], [900, 1]])
    places, lengths = np.tile([0, 2], 1000) + random.integers(2, size=2000), np.full(200, 10)
    drawn = fit_hidden_markov(places, lengths, points, 2, 0, lambda share: None).places(lengths, lengths, random)
    assert (drawn // 2 == places // 2).mean() > 0.98
    assert set(drawn) == {0, 1, 2, 3}


def test_exploration_recovers_the_law_that_it_sampled():
    random = np.random.default_rng(0)
    points, people = random.uniform(0, 1e4, (500, 3)), np.arange(200)
    places = Exploration(points, np.ones(500), np.array(0.6), np.array(0.3)).places(people, np.full(200, 150), random)
    fitted = Exploration.fit(places, np.repeat(people, 150), points)
    assert (fitted.rho, fitted.gamma) == pytest.approx((0.6, 0.3), abs=0.04)


def test_a_classical_model_leaves_out_filled_records_and_holds_out_what_a_linker_does(run, checkins):
    filled = checkins.records.assign(
        venue="filled", probability=0.5, instant=checkins.records["instant"] + pd.Timedelta(seconds=1)
    )
    dataset = Traces(pd.concat([checkins.records, filled]), checkins.timezone, "imputed")
    for asked in ({}, {"include_filled": True}):
        out = run(train_generator, TrainGeneratorParameters(method="markov", **asked), dataset=dataset).out
        model = Classical.load(out / "model")
        assert ("filled" in set(model.venues.table["venue"])) == bool(asked)
        linkers = split_dataset(dataset, TrainLinkerParameters(method="stulig", **asked)).trajectories.table
        pd.testing.assert_frame_equal(model.split, linkers[list(model.split)])


def test_by_default_nothing_is_taken_from_held_out_trajectories(generated):
    assert generated("markov").provenance.notes == []
    assert generated("markov", like="held-out").provenance.notes == [by_trajectory.SHAPED_LIKE_TEST]
