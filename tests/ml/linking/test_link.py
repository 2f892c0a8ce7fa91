import shutil

import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.linking.counts import VISITS_FILE, CountLinker
from ml.traces.records import Traces


@pytest.fixture(scope="module")
def linked(apply, trained, town):
    return apply(trained.model, town.anonymous)


def test_a_loaded_model_repeats_the_predictions_of_its_training(apply, trained, marked):
    run = apply(trained.model, Traces(marked.records[marked.records["split"] == "test"], marked.timezone))
    assert run.predictions == trained.predictions
    assert run.report["scores"] == trained.report["scores"]
    assert run.report["naming"] == trained.report["naming"]
    assert "Transductive" in run.notes


def test_anonymous_trajectories_get_ranked_candidates(linked, town):
    truth = linked.table["trajectory"].map(town.answers.set_index("trajectory")["person"])
    assert (linked.table["candidate"] == truth).mean() > 2 * truth.value_counts(normalize=True).max()
    probabilities = np.stack(linked.table["probabilities"])
    assert (np.diff(probabilities) <= 0).all()
    assert (probabilities.sum(axis=1) <= 1 + 1e-9).all()
    assert (linked.report["scores"], linked.report["scored"]) == (None, 0)
    assert linked.table[["person", "rank", "counts_rank"]].isna().all(axis=None)


def test_what_the_model_was_trained_on_is_not_scored(apply, trained, marked):
    run = apply(trained.model, marked)
    assert run.report["scored"] == trained.report["scored"] < run.report["trajectories"]
    assert run.metrics["acc_at_1"] == trained.metrics["acc_at_1"]
    assert run.people["pooled_records"].to_dict() == trained.people["pooled_records"].to_dict()
    assert run.metrics["people_named"] == trained.metrics["people_named"]
    assert "proves nothing" in run.notes


@pytest.mark.parametrize("export", ["coordinates", "minutes", "a record"])
def test_training_data_is_known_again_after_an_export_that_lost_something(apply, trained, marked, export):
    records = marked.records
    records = {
        "coordinates": records.round({"longitude": 3, "latitude": 3}),
        "minutes": records.assign(instant=records["instant"].dt.floor("15min")),
        "a record": records[records.duplicated("trajectory") | ~records.duplicated("trajectory", keep=False)],
    }[export]
    run = apply(trained.model, Traces(records, marked.timezone))
    scored, tested = set(run.table.dropna(subset="rank")["trajectory"]), set(trained.table["trajectory"])
    assert scored <= tested
    assert len(scored) > 0.95 * len(tested)


def test_the_download_reproduces_the_scores_and_traces_back_to_the_records(apply, trained, marked):
    run = apply(trained.model, marked)
    rows = pd.read_csv(run.out / "predictions.csv", dtype={"trajectory_id": str}).set_index("trajectory_id")
    scored = rows.dropna(subset="rank")
    assert (len(scored), (scored["rank"] == 1).mean()) == pytest.approx(
        (run.metrics["scored"], run.metrics["acc_at_1"])
    )
    instants = marked.records.groupby("trajectory")["instant"]
    assert pd.to_datetime(rows["ended"]).to_dict() == instants.max().to_dict()
    assert rows["records"].to_dict() == instants.size().to_dict()


@pytest.fixture(scope="module")
def swapped(marked):
    """The test part, with each person under the id of another; and who is really behind each id."""
    records = marked.records[marked.records["split"] == "test"]
    people = records["person"].unique()
    ids = dict(zip(people, np.roll(people, 1), strict=True))
    return Traces(records.assign(person=records["person"].map(ids)), marked.timezone), {
        new: old for old, new in ids.items()
    }


@pytest.mark.parametrize("same_ids", [True, False])
def test_ids_that_match_by_accident_are_pooled_but_not_scored(apply, trained, swapped, same_ids):
    dataset, behind = swapped
    run = apply(trained.model, dataset, same_ids=same_ids)
    assert (run.report["scores"], run.metrics["people_assessed"]) == (None, 0)
    assert not {"people_named", "acc_at_1"} & run.metrics.keys()
    assert ("taken for pseudonyms" in run.notes) == same_ids
    assert run.people["why_not_assessed"].str.startswith("A pseudonym").all()
    assert run.people["predicted_user_id"].rename(behind).to_dict() == trained.people["predicted_user_id"].to_dict()


def test_ids_that_are_known_to_be_the_same_are_scored_however_badly_they_link(apply, trained, swapped):
    run = apply(trained.model, swapped[0], check_ids=False)
    assert run.metrics["people_assessed"] == len(swapped[1])
    assert run.metrics["people_named"] < 0.2
    assert "do not mean the same people" in run.notes
    assert "do not mean the same people" not in trained.notes


def test_one_persons_own_id_passes_the_check(apply, trained, marked):
    records = marked.records.query("split == 'test' and person == @trained.people.index[0]")
    assert apply(trained.model, Traces(records, marked.timezone)).metrics["people_assessed"] == 1


def test_a_model_that_was_stored_without_its_counts_gives_the_same_reasons(apply, trained, town, linked, tmp_path):
    visits = shutil.copytree(trained.model, tmp_path / "model") / VISITS_FILE
    pd.read_parquet(visits).drop(columns="records").to_parquet(visits)
    columns = ["reasons", "reason_shares", "reason_others"]
    assert linked.table["reasons"].explode().str.contains("area").any()
    assert apply(visits.parent, town.anonymous).table[columns].to_json() == linked.table[columns].to_json()


def test_counts_that_cannot_be_recovered_give_no_reasons(train, visits):
    rows = [(name, 24 * day, name, 2 * (day % 2)) for name in "ab" for day in range(10)] + [("a", 1, "c", 2)]
    model = train(visits(rows), method="counts").model
    whole = pd.read_parquet(model / VISITS_FILE)
    whole.drop(columns="records").to_parquet(model / VISITS_FILE)
    recovered = CountLinker.load(model).visits["records"]
    assert ((recovered == whole["records"]) | (recovered == 0)).all()
    assert 0 < (recovered == 0).sum() < len(whole)


def test_trajectories_that_mix_people_are_pointed_out(apply, trained, town, changed, linked):
    records = town.anonymous.records
    numbers = town.answers.assign(number=town.answers.groupby("person").cumcount().astype(str))
    restarted = records["trajectory"].map(numbers.set_index("trajectory")["number"])
    assert "mix several people" in apply(trained.model, changed(town.anonymous, trajectory=restarted)).notes
    assert "mix several people" not in linked.notes


@pytest.mark.parametrize("ids", ["renumbered", "new", "absent"])
def test_venues_with_other_ids_are_matched_by_position(apply, trained, town, changed, linked, ids):
    venue = town.anonymous.records["venue"]
    names = venue.unique()
    venues = {
        "renumbered": venue.map(dict(zip(names, np.roll(names, 1), strict=True))),
        "new": "x" + venue,
        "absent": None,
    }
    run = apply(trained.model, changed(town.anonymous, venue=venues[ids]))
    assert run.report["unseen_venue_share"] == pytest.approx(linked.report["unseen_venue_share"], abs=0.03)
    assert (run.table["candidate"] == linked.table["candidate"]).mean() > 0.9
    assert ("matched by position" in run.notes) == (ids != "absent")


def test_another_city_is_linked_with_warnings(apply, trained, town):
    records = town.anonymous.records
    run = apply(trained.model, Traces(records.assign(longitude=records["longitude"] + 100), "Europe/Paris"))
    assert run.report["unseen_venue_share"] == 1
    assert run.table["probability"].between(0, 1).all()
    assert "are guesses" in run.notes
    assert "Europe/Paris" in run.notes


def test_people_who_are_not_candidates_are_not_scored(apply, trained, town, changed):
    renamed = changed(town.anonymous, person="stranger")
    as_strangers, as_pseudonyms = apply(trained.model, renamed, check_ids=False), apply(trained.model, renamed)
    assert as_strangers.report["scores"] is as_pseudonyms.report["scores"] is None
    assert ("not candidates" in as_strangers.notes, "not candidates" in as_pseudonyms.notes) == (True, False)
    assert "taken for pseudonyms" in as_pseudonyms.notes


def test_one_record_can_be_linked(apply, trained, town):
    assert len(apply(trained.model, Traces(town.anonymous.records.head(1), town.anonymous.timezone)).table) == 1


def test_short_trajectories_can_be_left_out(apply, trained, town, linked):
    run = apply(trained.model, town.anonymous, min_records=3)
    assert len(run.table) == (linked.table["length"] >= 3).sum() < len(linked.table)


def test_what_cannot_be_linked_is_refused_with_the_reason(apply, trained, town, changed, tmp_path):
    with pytest.raises(InputError, match="neither people nor trajectories"):
        apply(trained.model, changed(town.anonymous, trajectory=None))
    with pytest.raises(InputError, match="Lower 'Shortest trajectory'"):
        apply(trained.model, town.anonymous, min_records=1000)
    with pytest.raises(InputError, match="not a linker"):
        apply(tmp_path, town.anonymous)


def test_a_model_that_could_not_calibrate_says_so_when_applied(train, apply, visits):
    dataset = visits([(name, 24 * day, name, 0) for name in "ab" for day in range(10)])
    assert "too small to calibrate" in apply(train(dataset, method="counts").model, dataset).notes
