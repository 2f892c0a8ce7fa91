import json
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from ml.contract import InputError, Reporter
from ml.linking import neural
from ml.linking.tables import SCHEMA
from ml.traces.records import Traces
from tests.ml import nvidia

cards = nvidia.cards


def test_stulig_learns_who_is_who(trained):
    busiest_share = trained.table["person"].value_counts(normalize=True).max()
    assert trained.metrics["acc_at_1"] > 2 * busiest_share
    losses = trained.charts["Loss"]
    assert all(losses[-1][part] < losses[0][part] for part in ("Labelled bound", "Unlabelled bound", "Classifier"))


def test_the_table_the_download_the_report_and_the_metrics_agree(trained, marked):
    download = pd.read_csv(trained.out / "predictions.csv", dtype=str)
    test = marked.records[marked.records["split"] == "test"]
    assert dict(zip(download["trajectory_id"], download["user_id"], strict=True)) == dict(
        zip(test["trajectory"], test["person"], strict=True)
    )
    five = download[["predicted_user_id", *(f"candidate_{place}" for place in range(2, 6))]]
    metrics, report = trained.metrics, trained.report
    assert metrics["acc_at_1"] == pytest.approx((download["user_id"] == download["predicted_user_id"]).mean())
    assert metrics["acc_at_5"] == pytest.approx(five.eq(download["user_id"], axis=0).any(axis=1).mean())
    assert metrics["counts_acc_at_1"] == pytest.approx((download["user_id"] == download["counts_user_id"]).mean())
    assert metrics["acc_at_1"] == pytest.approx((trained.table["rank"] == 1).mean())
    by_length = pd.DataFrame(report["by_length"])
    assert metrics["acc_at_1"] == pytest.approx(np.average(by_length["model"], weights=by_length["trajectories"]))
    assert sum(report["parts"].values()) == report["funnel"][-1]["trajectories"]


def test_the_table_has_exact_types_and_local_times(trained, marked):
    assert list(pq.read_schema(trained.out / "tables" / "trajectories.parquet"))[: len(SCHEMA)] == list(SCHEMA)
    table = trained.table
    assert (
        table["times"].str[0].tolist() == table["started"].dt.tz_convert(marked.timezone).dt.strftime("%F %R").tolist()
    )
    assert table[["component", "x", "y"]].notna().all(axis=None)


def test_a_networks_links_have_reasons_that_are_true_of_its_own_candidate(trained, marked):
    learned = marked.records[marked.records["split"] == "train"]
    shares = learned.groupby("person")["venue"].value_counts(normalize=True)
    links = trained.table.explode(["reasons", "reason_shares"])
    links = links.assign(venue=links["reasons"].str.extract("Venue (.*), at")[0].to_numpy()).dropna(subset="venue")
    assert (links["candidate"] != links["counts_candidate"]).any()
    assert links["reason_shares"].tolist() == pytest.approx(
        shares[zip(links["candidate"], links["venue"], strict=True)].tolist()
    )
    assert pd.read_csv(trained.out / "predictions.csv")["reasons"].notna().mean() > 0.9


def test_progress_only_rises_and_the_charts_are_live(trained):
    assert np.diff(trained.shares).min() > -1e-9
    assert (trained.shares[0], trained.shares[-1]) == (0, 1)
    assert set(trained.charts["Validation accuracy"][0]) == {"STULIG", "Count linker"}
    assert (
        len(trained.charts["Loss"])
        == trained.report["training"]["epochs"] + trained.report["training"]["closing_epochs"]
    )
    assert trained.devices


def test_the_model_is_a_flat_folder_without_pickles(trained):
    assert {file.suffix for file in trained.model.iterdir()} == {".json", ".parquet", ".safetensors"}
    description = json.loads((trained.model / "model.json").read_text())
    assert (description["format"], description["type"]) == (2, "stulig")


def test_the_baseline_is_the_count_linker_trained_alone(trained, train, marked):
    alone = train(marked, split="given", method="counts")
    assert alone.table["probability"].equals(trained.table["counts_probability"])
    assert (alone.report["transductive"], alone.report["training"], alone.report["shortlist"]) == (False, None, None)


def test_the_count_linker_has_no_say_in_stuligs_output(train, marked, monkeypatch):
    before = train(marked, split="given").table
    monkeypatch.setattr("ml.linking.counts.FLOOR", 1.0)
    after = train(marked, split="given").table
    assert after["probability"].equals(before["probability"])
    assert not after["counts_probability"].equals(before["counts_probability"])


def test_the_switches_reach_the_training(train, marked):
    variants = [{}, {"method": "stul"}, {"shortlist": False}, {"unlabelled_term": False}]
    runs = [train(marked, split="given", **settings) for settings in variants]
    assert len({run.predictions for run in runs}) == 4
    assert ["shortlist_recall" in run.metrics for run in runs] == [True, True, False, False]
    assert ["Unlabelled bound" in run.charts["Loss"][0] for run in runs] == [True, True, True, False]


def test_phone_traces_without_venues_train_and_link(train, apply, town):
    run = train(town.phones, max_length=4, test_share=0.1, learns=True)
    assert run.metrics["acc_at_1"] > 2 / run.metrics["people"]
    assert run.table["venues"].map(len).max() == 4 < run.table["length"].max()
    assert "H3 cell" in run.notes
    assert apply(run.model, town.anonymous).report["unseen_venue_share"] < 1


def test_the_smallest_data_set_trains_and_its_names_are_safe_in_a_spreadsheet(train, visits):
    run = train(
        visits([(name, 24 * day, "home", 0) for name in ("=1+1", "007") for day in range(4)]), min_trajectories=2
    )
    download = pd.read_csv(run.out / "predictions.csv", dtype=str)
    assert set(download["user_id"]) == {"'=1+1", "007"}
    assert download["candidate_3"].isna().all()
    assert "too small to calibrate" in run.notes


def test_with_nothing_to_validate_on_only_counts_can_train(train, visits):
    dataset = visits([(name, 24 * day, name, 0) for name in "ab" for day in range(2)])
    assert train(dataset, min_trajectories=2, method="counts").metrics["acc_at_1"] == 1
    with pytest.raises(InputError, match="choose the count linker"):
        train(dataset, min_trajectories=2)


def test_copies_of_training_in_a_given_test_part_are_pointed_out(train, marked, trained):
    records = marked.records
    copies = records[records["trajectory"].isin(records["trajectory"][records["split"] == "train"].unique()[:7])]
    run = train(
        Traces(pd.concat([records, copies.assign(split="test")]), marked.timezone), split="given", method="counts"
    )
    assert "7 of the" in run.notes
    assert "very times and places" not in trained.notes


def test_ids_that_start_again_in_each_part_stay_apart_under_any_split(train, marked, changed):
    numbers = marked.records.groupby(["person", "split"])["trajectory"].transform(lambda ids: pd.factorize(ids)[0])
    run = train(changed(marked, trajectory=numbers.astype(str)), method="counts")
    assert run.report["funnel"][0]["trajectories"] == marked.records["trajectory"].nunique()


def test_a_given_split_with_nobody_to_train_on_is_refused(train, visits):
    rows = [(None, 0, "v", 0), ("a", 24, "v", 0), ("b", 24, "w", 0), ("a", 48, "v", 0)]
    with pytest.raises(InputError, match="left to train on"):
        train(visits(rows, split=["train", "validation", "validation", "test"]), split="given")


def test_a_training_that_goes_on_from_a_checkpoint_ends_as_an_unbroken_one(train, marked, tmp_path, monkeypatch):
    kept = []
    monkeypatch.setattr(neural, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(
        Reporter, "checkpoint", lambda _, file: kept.append(shutil.move(file, tmp_path / str(len(kept))))
    )
    whole = train(marked, split="given", epochs=3)
    monkeypatch.setattr(Reporter, "last_checkpoint", lambda _, name: kept[1])
    resumed = train(marked, split="given", epochs=3)
    assert len(kept) == 3 + 1
    assert resumed.charts == whole.charts
    assert (resumed.model / "weights.safetensors").read_bytes() == (whole.model / "weights.safetensors").read_bytes()


def test_a_linker_trains_and_links_in_spite_of_an_old_driver(cards, train, apply, marked):
    cards("The NVIDIA driver on your system is too old (found version 12040).")
    trained = train(marked, split="given", method="tuler")
    for run in (trained, apply(trained.model, marked)):
        assert run.devices[-1].startswith("CPU, because the NVIDIA driver is too old")
