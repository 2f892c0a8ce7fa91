"""What must not inform a prediction. Each run is compared with the first to the last digit."""

import numpy as np
import pytest

from ml.traces.records import Traces


@pytest.fixture(scope="module")
def original(train, marked):
    return train(marked, split="given")


def test_the_people_of_the_test_part_inform_no_prediction(train, marked, changed, original):
    records = marked.records
    names = [*records["person"].unique(), "a stranger", None]
    drawn = {name: np.random.default_rng(int(name)).choice(names) for name in records["trajectory"].unique()}
    people = records["person"].where(records["split"] == "train", records["trajectory"].map(drawn))
    run = train(changed(marked, person=people), split="given")
    assert run.predictions == original.predictions
    assert run.table[["x", "y", "component"]].equals(original.table[["x", "y", "component"]])
    assert run.metrics["acc_at_1"] < original.metrics["acc_at_1"]


def test_trajectory_ids_inform_no_prediction_even_if_they_name_the_person(train, marked, changed, original):
    ids = marked.records["person"].str[::-1] + marked.records["trajectory"].str[::-1]
    assert train(changed(marked, trajectory=ids), split="given").predictions == original.predictions


def test_the_order_of_rows_informs_no_prediction(train, marked, original):
    shuffled = Traces(marked.records.sample(frac=1, random_state=0), marked.timezone)
    assert train(shuffled, split="given").predictions == original.predictions


@pytest.mark.parametrize("split", ["chronological", "random"])
def test_the_order_of_rows_does_not_move_a_split(train, town, split):
    shuffled = Traces(town.checkins.records.sample(frac=1, random_state=0), town.checkins.timezone)
    first, second = (train(dataset, method="counts", split=split) for dataset in (town.checkins, shuffled))
    assert first.predictions == second.predictions


def test_the_comparison_would_notice_a_change(train, marked, original):
    assert train(marked, split="given", seed=1).predictions != original.predictions


@pytest.mark.parametrize("transductive", [True, False])
def test_only_a_transductive_run_learns_from_the_test_trajectories(train, marked, changed, transductive):
    records = marked.records
    moved = changed(marked, latitude=records["latitude"] + 0.01 * (records["split"] == "test"))
    runs = [train(dataset, split="given", transductive=transductive) for dataset in (marked, moved)]
    first, second = ((run.model / "weights.safetensors").read_bytes() for run in runs)
    assert (first != second) == transductive == runs[0].report["transductive"]
