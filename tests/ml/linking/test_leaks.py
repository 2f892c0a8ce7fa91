"""Leaks: what must not affect a prediction. Each run is compared with the first to the last digit."""

import numpy as np
import pytest

from ml.traces.records import Traces
from tests.ml.linking.datasets import with_columns


@pytest.fixture(scope="module")
def original(run_training, presplit):
    return run_training(presplit, split="given", tsne_points=30)


def test_the_people_of_the_test_part_affect_no_prediction(run_training, presplit, original):
    records = presplit.records
    names = [*records["person"].unique(), "a stranger", None]
    new_labels = {name: np.random.default_rng(int(name)).choice(names) for name in records["trajectory"].unique()}
    people = records["person"].where(records["split"] == "train", records["trajectory"].map(new_labels))
    run = run_training(with_columns(presplit, person=people), split="given", tsne_points=30)
    assert run.predictions == original.predictions
    assert run.table[["x", "y", "component"]].equals(original.table[["x", "y", "component"]])
    assert run.metrics["acc_at_1"] < original.metrics["acc_at_1"]


@pytest.mark.slow
def test_trajectory_ids_affect_no_prediction_even_if_they_name_the_person(run_training, presplit, original):
    ids = presplit.records["person"].str[::-1] + presplit.records["trajectory"].str[::-1]
    assert run_training(with_columns(presplit, trajectory=ids), split="given").predictions == original.predictions


@pytest.mark.slow
def test_the_order_of_rows_affects_no_prediction(run_training, presplit, original):
    shuffled = Traces(presplit.records.sample(frac=1, random_state=0), presplit.timezone)
    assert run_training(shuffled, split="given").predictions == original.predictions


@pytest.mark.parametrize("split", ["chronological", "random"])
def test_the_order_of_rows_does_not_move_a_split(run_training, city, split):
    shuffled = Traces(city.checkins.records.sample(frac=1, random_state=0), city.checkins.timezone)
    first, second = (run_training(dataset, method="counts", split=split) for dataset in (city.checkins, shuffled))
    assert first.predictions == second.predictions


@pytest.mark.slow
def test_the_comparison_would_notice_a_change(run_training, presplit, original):
    assert run_training(presplit, split="given", seed=1).predictions != original.predictions


@pytest.mark.parametrize("transductive", [True, False])
@pytest.mark.slow
def test_only_a_transductive_run_learns_from_the_test_trajectories(run_training, presplit, transductive):
    records = presplit.records
    moved = with_columns(presplit, latitude=records["latitude"] + 0.01 * (records["split"] == "test"))
    runs = [run_training(dataset, split="given", transductive=transductive) for dataset in (presplit, moved)]
    first, second = ((run.model / "weights.safetensors").read_bytes() for run in runs)
    assert (first != second) == transductive == runs[0].report["transductive"]
