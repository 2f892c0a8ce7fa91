import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from ml.linking.best import evidence, linker, rehearsal
from ml.linking.best.evidence import Witness
from ml.linking.best.rehearsal import STRANGER, comes_later, rehearse
from ml.linking.model import Model
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.strangers import judge_answers
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from ml.traces.geometry import distance
from ml.traces.trajectories import cut_trajectories


@pytest.fixture(scope="module", autouse=True)
def one_reranker():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linker, "RERANKERS", 1)
        yield


@pytest.fixture(scope="module")
def crowd():
    return simulate(CityParameters(people=40, days=28)).checkins


@pytest.fixture(scope="module")
def best(train, crowd):
    return train(crowd, method="best", epochs=4, learns=True, control_share=0.2)


def as_trajectories(dataset):
    return cut_trajectories(dataset, TrainLinkerParameters(), keep_split=False)


def test_it_links_at_least_as_well_as_counts_and_knows_how_sure_it_is(best):
    assert best.metrics["acc_at_1"] >= best.metrics["counts_acc_at_1"] - 0.01
    scored = best.table[best.table["rank"].notna()]
    stated = scored["probability"]

    def error(is_right):
        return (stated - is_right).groupby(np.minimum(stated // 0.1, 9)).sum().abs().sum() / len(stated)

    assert best.metrics["calibration_error"] == pytest.approx(error(scored["rank"] == 1))
    # On so few trajectories even true probabilities show an error, and the re-rankers have little to learn from.
    if_true = [error(draw < stated) for draw in np.random.default_rng(0).random((200, len(stated)))]
    assert best.metrics["calibration_error"] < np.mean(if_true) + 0.06
    assert best.shares == sorted(best.shares)


def test_the_control_is_never_learned_and_is_told_from_the_candidates(best, crowd):
    model = Model.load(best.model)
    is_stranger = ~best.table["person"].isin(model.people)
    assert best.table.loc[is_stranger, "person"].nunique() == 8
    assert best.table.loc[is_stranger, "rank"].isna().all()
    assert (
        len(model.method.linker.witness.habits.records)
        == model.split.query("part in ['train', 'validation']")["length"].sum()
    )
    auc = roc_auc_score(is_stranger, best.table["stranger_probability"])
    assert best.metrics["stranger_auc"] == pytest.approx(auc)
    assert auc > 0.8
    nobody = pd.read_csv(best.out / "predictions.csv")["nobody_known"]
    answers = best.report["answers"]
    assert (answers["caught"], answers["false_alarms"]) == (nobody[is_stranger].mean(), nobody[~is_stranger].mean())


def test_a_saved_model_answers_alike_and_heeds_the_expected_share_of_strangers(best, apply, crowd):
    again = apply(best.model, crowd, stranger_share=0.5).table.set_index(["person", "started"])
    first = best.table.set_index(["person", "started"])
    again = again.loc[first.index]
    assert again["probability"].to_numpy() == pytest.approx(first["probability"].to_numpy(), abs=1e-4)
    assert (again["reasons"].map(list) == first["reasons"].map(list)).all()
    shift = logit(again["stranger_probability"]) - logit(first["stranger_probability"])
    assert shift.to_numpy() == pytest.approx(np.log(9), abs=1e-3)


def test_neither_people_nor_places_of_the_test_part_inform_the_model(train, marked, changed):
    records, tested = marked.records, marked.records["split"] == "test"
    other = changed(
        marked,
        person=records["person"].mask(tested, records["person"].iloc[0]),
        latitude=records["latitude"] + 0.01 * tested,
    )
    first, second = (train(dataset, method="best", split="given") for dataset in (marked, other))
    for name in ("rerankers.safetensors", "weights.safetensors", "habits.parquet", "best.json"):
        assert (first.model / name).read_bytes() == (second.model / name).read_bytes()
    assert not first.report["transductive"]


@pytest.mark.parametrize("split", ["chronological", "random"])
def test_the_smallest_study_links_without_claiming_to_know_strangers(train, visits, split):
    rows = [(person, 24 * day, person, km) for person, km in [("a", 0), ("b", 9)] for day in range(4)]
    run = train(visits(rows), method="best", min_trajectories=2, split=split)
    assert run.metrics["acc_at_1"] == 1
    assert run.report["answers"] is None
    assert "too few people or trajectories" in run.notes


@pytest.mark.parametrize("source", ["habits", "counts"])
def test_reasons_are_the_persons_own_places_and_hours_with_their_true_shares(visits, source):
    past = [("a", 9 + 24 * day, "gym", 0) for day in range(3)] + [("a", 108, "station", 30)]
    past += [("b", 12 + 24 * day, "station", 30) for day in range(5)] + [("b", 140, "gym", 0)]
    asked = [("a", 9, "gym", 0), ("a", 9.5, "gym", 0), ("a", 10, "new", 0.001), ("a", 36, "station", 30)]
    witness = Witness.fit(as_trajectories(visits(past)), pd.Index(["a", "b"]))
    found = getattr(witness, source).reasons(as_trajectories(visits(asked)), np.array([0, 0]))
    assert found.to_numpy().tolist() == [
        [0, "Venue gym, at 09:00", 3 / 4, 1 / 6],
        [0, "The 400 m area of the record at 10:00", 3 / 4, 1 / 6],
        [0, "The hour from 09:00", 3 / 4, 0],
    ]


def test_distances_are_to_the_candidates_own_nearest_venues(town):
    trajectories = as_trajectories(town.checkins)
    people = pd.Index(trajectories.table["person"].unique())
    habits = Witness.fit(trajectories, people).habits
    points, theirs = trajectories.points[:20], trajectories.points[habits.person == 3]
    nearest = [distance(theirs, np.broadcast_to(point, theirs.shape)).min() for point in points]
    assert habits.metres(points, np.full((20, 1), 3))[:, 0, 0] == pytest.approx(nearest, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("by_time", [True, False])
def test_a_rehearsed_trajectory_is_never_part_of_its_own_evidence(visits, monkeypatch, by_time):
    rows = [(f"p{person}", 24 * day, f"{person}-{day}", person) for person in range(20) for day in range(10)]
    labelled, known = as_trajectories(visits(rows)), []
    case = Witness.case
    monkeypatch.setattr(
        Witness, "case", lambda self, asked: known.extend(self.counts.venues.encode(asked) >= 0) or case(self, asked)
    )
    people = pd.Index(labelled.table["person"].unique())
    rehearsals = rehearse(labelled, people, by_time=by_time, random=np.random.default_rng(0), progress=float)
    answers = np.concatenate([it.answers for it in rehearsals])
    assert len(known) == len(answers) > len(labelled)
    assert not any(known)
    assert (answers == STRANGER).mean() == pytest.approx(rehearsal.STRANGER_SHARE, abs=0.04)


def test_people_off_the_shortlist_are_ranked_too(best, crowd):
    model = Model.load(best.model)
    assert len(model.people) > evidence.SHORTLIST
    assert np.isfinite(model.method.linker.log_scores(as_trajectories(crowd).take(slice(50)))).all()


def test_a_split_is_read_as_following_time_only_if_it_does():
    starts = pd.Series(pd.date_range("2024-01-01", periods=100, tz="UTC"))
    assert comes_later(starts[60:], starts[:60])
    assert not comes_later(starts[1::2], starts[::2])


def test_the_count_linker_gets_no_more_false_alarms_than_the_model():
    known = np.array([True, True, True, False, False])
    answers = judge_answers(np.array([0.9, 0.1, 0.2, 0.8, 0.7]), np.array([0.2, 0.5, 0.9, 0.3, 0.6]), known, ~known)
    assert (answers["false_alarms"], answers["caught"], answers["auc"]) == pytest.approx((1 / 3, 1, 4 / 6))
    assert (answers["counts_false_alarms"], answers["counts_caught"], answers["counts_auc"]) == (1 / 3, 0.5, 0.5)
