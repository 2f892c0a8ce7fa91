import json
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

from ml.linking.parameters import TrainLinkerParameters
from ml.linking.splits import split_dataset
from ml.synthesis.classical import ARRAYS_FILE, ClassicalModel, EPRModel, HiddenMarkovModel, MarkovChain
from ml.traces.records import Traces
from tests.ml.synthesis.jobs import (
    fit_generator,
    generated,
    sample_from,
    simulated_checkins,
    trained_model,
)


def test_the_markov_chain_makes_only_observed_transitions_and_restarts_at_a_dead_end():
    chain = MarkovChain.fit(np.array([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 3]), np.array([3, 3, 3, 3]))
    samples = chain.sample(np.zeros(4000), np.full(4000, 4), np.random.default_rng(0)).reshape(-1, 4)
    assert (samples[:, [0, 1, 3]] == [0, 1, 0]).all()
    assert (samples[:, 2] == 3).mean() == pytest.approx(0.25, abs=0.03)


def test_the_hmm_learns_transitions_that_differ_from_its_initialisation():
    rng, points = np.random.default_rng(0), np.array([[0.0, 0], [0, 1], [900, 0], [900, 1]])
    places, lengths = np.tile([0, 2], 1000) + rng.integers(2, size=2000), np.full(200, 10)
    samples = HiddenMarkovModel.fit(places, lengths, points, n_states=2, seed=0).sample(lengths, lengths, rng)
    assert (samples // 2 == places // 2).mean() > 0.98
    assert set(samples) == {0, 1, 2, 3}


def test_epr_recovers_the_parameters_that_it_sampled_with():
    rng = np.random.default_rng(0)
    points, people = rng.uniform(0, 1e4, (500, 3)), np.arange(200)
    places = EPRModel(points, np.ones(500), np.array(0.6), np.array(0.3)).sample(people, np.full(200, 150), rng)
    fitted = EPRModel.fit(places, np.repeat(people, 150), points)
    assert (fitted.rho, fitted.gamma) == pytest.approx((0.6, 0.3), abs=0.04)


def test_a_classical_model_leaves_out_filled_records_and_holds_out_what_a_linker_does():
    filled = simulated_checkins().records.assign(
        venue="filled", probability=0.5, instant=simulated_checkins().records["instant"] + pd.Timedelta(seconds=1)
    )
    dataset = Traces(pd.concat([simulated_checkins().records, filled]), simulated_checkins().timezone, "imputed")
    for settings in ({}, {"include_filled": True}):
        model = ClassicalModel.load(fit_generator(dataset, method="markov", **settings))
        assert ("filled" in set(model.venues.table["venue"])) == bool(settings)
        linker_split = split_dataset(dataset, TrainLinkerParameters(method="stulig", **settings)).trajectories.table
        pd.testing.assert_frame_equal(model.split, linker_split[list(model.split)])


def test_a_model_still_samples_if_its_stored_settings_would_be_refused(tmp_path):
    model = shutil.copytree(trained_model("markov"), tmp_path / "model")
    stored = json.loads((model / "model.json").read_text())
    stored["settings"] |= {"states": 10_000, "removed_setting": 1}
    (model / "model.json").write_text(json.dumps(stored))
    assert sample_from(model).metrics == generated("markov").metrics


def test_an_hmm_of_format_1_is_migrated(tmp_path):
    model = shutil.copytree(trained_model("hmm"), tmp_path / "model")
    arrays, stored = load_file(model / ARRAYS_FILE), json.loads((model / "model.json").read_text())
    save_file({"moves": arrays["transitions"], "emissions": arrays["emissions"]}, model / ARRAYS_FILE)
    (model / "model.json").write_text(json.dumps(stored | {"format": 1}))
    np.testing.assert_array_equal(ClassicalModel.load(model).place_model.transitions, arrays["transitions"])
