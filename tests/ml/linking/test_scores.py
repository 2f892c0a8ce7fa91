import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support, top_k_accuracy_score

from ml.linking.parameters import TrainLinkerParameters
from ml.linking.ranking import CalibratedLinker, calibrate, highest, predict_with_ranks, rank_candidates
from ml.linking.scores import Scorer
from ml.traces.trajectories import cut_trajectories


class Given:
    """A linker that looks its scores up by the venue, which is the trajectory's number."""

    def __init__(self, scores):
        self.scores = scores

    def log_scores(self, trajectories):
        return self.scores[trajectories.records["venue"].astype(int)]


@pytest.fixture
def numbered(visits):
    def build(count):
        dataset = visits([("a", 6 * number, str(number), 0) for number in range(count)])
        return cut_trajectories(dataset, TrainLinkerParameters(), keep_split=False)

    return build


@pytest.fixture
def score(numbered):
    def compare(scores, labels):
        ranking = rank_candidates(CalibratedLinker(Given(scores)), numbered(len(scores)), labels, scores.shape[1])
        return Scorer(labels, scores.shape[1], seed=0).compare(ranking, ranking)

    return compare


def test_scores_agree_with_scikit_learn(score, monkeypatch):
    monkeypatch.setattr("ml.linking.ranking.CHUNK_RECORDS", 70)
    random = np.random.default_rng(0)
    labels = random.integers(-1, 17, 300)  # some are unknown, and three people are never true
    scores = random.normal(size=(300, 20)) + 1.5 * (np.arange(20) == labels[:, None])
    scores[:, [0, 19]] = -9 + random.random((300, 2))  # two are never named
    ours = {name: figures["model"]["value"] for name, figures in score(scores, labels).items()}

    scores, labels = scores[labels >= 0], labels[labels >= 0]
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, scores.argmax(1), average="macro", zero_division=0
    )
    assert ours == pytest.approx(
        {
            "acc_at_1": top_k_accuracy_score(labels, scores, k=1, labels=range(20)),
            "acc_at_5": top_k_accuracy_score(labels, scores, k=5, labels=range(20)),
            "macro_precision": precision,
            "macro_recall": recall,
            "macro_f1": f1,
            "paper_f1": 2 * precision * recall / (precision + recall),
        }
    )


def test_chance_is_what_guessing_scores(score):
    random = np.random.default_rng(0)
    labels = random.choice(10, 20_000, p=np.arange(1, 11) / 55)
    for figures in score(random.random((20_000, 10)), labels).values():
        assert figures["model"]["value"] == pytest.approx(figures["chance"], abs=0.012)


def test_firsts_and_ranks_are_those_of_a_stable_sort(numbered):
    random = np.random.default_rng(0)
    scores, labels = random.choice([0, 1, 2.5], (200, 12)), random.integers(12, size=200)
    order = np.argsort(-scores, axis=1, kind="stable")
    firsts, ranks = predict_with_ranks(Given(scores), numbered(200), labels, 12)
    assert (firsts == order[:, 0]).all()
    assert (order[np.arange(200), ranks - 1] == labels).all()


def test_a_tie_is_not_a_hit(score):
    assert score(np.zeros((100, 10)), np.arange(100) % 10)["acc_at_1"]["model"]["value"] == pytest.approx(0.1)


def test_intervals_widen_when_hits_cluster_in_people(score):
    labels = np.arange(2000) % 20

    def width(right):
        accuracy = score(np.eye(20)[np.where(right, labels, (labels + 1) % 20)], labels)["acc_at_1"]["model"]
        assert accuracy["value"] == 0.5
        return accuracy["high"] - accuracy["low"]

    assert width(np.arange(2000) < 1000) == pytest.approx(2 * 1.96 * (0.25 / 2000) ** 0.5, rel=0.05)
    assert width(labels < 10) == pytest.approx(2 * 1.96 * (0.25 / 20) ** 0.5, rel=0.15)


def test_macro_intervals_are_about_as_wide_as_the_scores_really_vary(score):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(100), 20)

    def study():
        right = random.random(2000) < random.beta(2, 2, 100)[labels]
        return score(np.eye(100)[np.where(right, labels, random.integers(0, 100, 2000))], labels)

    studies = [study() for _ in range(60)]
    for name in ("macro_precision", "macro_f1"):
        figures = pd.DataFrame([scores[name]["model"] for scores in studies])
        assert (figures["high"] - figures["low"]).mean() > 0.85 * 2 * 1.96 * figures["value"].std()


def test_four_disagreements_do_not_make_one_linker_better(numbered):
    labels = np.arange(40) % 20
    named = [labels, np.where(np.arange(40) < 4, labels + 1, labels)]
    rankings = [
        rank_candidates(CalibratedLinker(Given(np.eye(20)[choice])), numbered(40), labels, 20) for choice in named
    ]
    difference = Scorer(labels, 20, seed=0).compare(*rankings)["acc_at_1"]["difference"]
    assert difference["low"] < 0 < difference["value"]


def test_five_hits_out_of_five_leave_doubt(score):
    assert score(np.eye(5), np.arange(5))["acc_at_1"]["model"]["low"] == pytest.approx(0.566, abs=0.001)


def test_calibration_undoes_overconfidence(numbered):
    random = np.random.default_rng(0)
    honest = random.normal(size=(3000, 6))
    labels = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    assert calibrate(Given(4 * honest), numbered(3000), labels, 6).temperature.of_one_record == pytest.approx(
        4, rel=0.1
    )


def test_calibration_does_not_count_repeated_evidence_twice(visits):
    class Summing(Given):
        def log_scores(self, trajectories):
            return np.add.reduceat(super().log_scores(trajectories), trajectories.starts)

    random = np.random.default_rng(0)
    honest = random.normal(size=(3000, 6))
    labels = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    rows = [("a", 6 * number + again / 10, str(number), 0) for number in range(3000) for again in range(1 + number % 8)]
    trajectories = cut_trajectories(visits(rows), TrainLinkerParameters(), keep_split=False)
    assert calibrate(Summing(honest), trajectories, labels, 6).temperature == pytest.approx((1, 1), abs=0.15)


@pytest.mark.parametrize("count", [1, 5, 12, 20])
def test_the_highest_are_those_of_a_stable_sort(count):
    scores = np.random.default_rng(0).choice([-np.inf, 0, 1, 2.5], (200, 12))
    assert (highest(scores, count) == np.argsort(-scores, axis=1, kind="stable")[:, :count]).all()
