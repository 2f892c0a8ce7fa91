import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from ml.contract import InputError
from ml.linking import pooling
from ml.linking.counts import CountLinker
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.pooling import Pools, log_likelihood_ratios, rank_and_pool
from ml.linking.ranking import CalibratedLinker, Temperature, rank_candidates
from ml.linking.splits import LABELLED_PARTS, split_dataset


@pytest.fixture(scope="module")
def counted(train, town):
    return train(town.checkins, method="counts")


def daily(**days):
    return [(person, 24 * day, person, 0) for person, count in days.items() for day in range(count)]


def test_a_busy_person_does_not_win_by_the_prior_of_every_trajectory():
    prior = np.array([0.9, 0.1])
    posterior = np.log(prior * [1, 2])  # each trajectory is twice as likely for the quiet one
    assert posterior.argmax() == 0
    assert log_likelihood_ratios(np.tile(posterior, (5, 1)), prior).sum(axis=0).argmax() == 1


def test_one_odd_trajectory_cannot_rule_a_person_out():
    scores = np.vstack([np.tile(np.log([0.8, 0.2]), (5, 1)), [-1000, 0]])
    assert log_likelihood_ratios(scores, np.full(2, 0.5)).sum(axis=0).argmax() == 0


@pytest.mark.parametrize("block_cells", [pooling.BLOCK_CELLS, 300])
def test_each_step_scores_exactly_the_records_that_it_allows(town, monkeypatch, block_cells):
    monkeypatch.setattr(pooling, "BLOCK_CELLS", block_cells)
    monkeypatch.setattr("ml.linking.ranking.CHUNK_RECORDS", 40)
    study = split_dataset(town.checkins, TrainLinkerParameters(test_share=0.9))
    test, people = study.trajectories.part("test"), study.people
    linker = CalibratedLinker(CountLinker.fit(study.trajectories.part(*LABELLED_PARTS), people), Temperature(2, 0.5))
    labels, prior = test.labels(people), np.random.default_rng(0).dirichlet(np.full(len(people), 5))
    owners = test.table["person"].mask(np.arange(len(test)) % 7 == 0)
    pools = Pools.of(owners, test.lengths, seed=0)
    ranking, pooled = rank_and_pool(linker, test, labels, pools, prior)

    alone = rank_candidates(linker, test, labels, len(people))
    assert (ranking.candidates == alone.candidates).all()
    assert ranking.probs == pytest.approx(alone.probs)
    assert len(np.unique(pooled.ranks)) > 2
    for number, person in enumerate(pools.pseudonyms):
        theirs = np.flatnonzero(owners == person)
        for step, limit in enumerate([*pools.limits, 10**6]):
            lengths = np.minimum(test.lengths[theirs], limit - pools.before[theirs])
            held = test.take(theirs[lengths > 0]).truncate(lengths[lengths > 0])
            assert len(held.records) == min(limit, test.lengths[theirs].sum())
            scores = linker.temperature.apply(linker.linker.log_scores(held), held.lengths)
            totals = log_likelihood_ratios(scores, prior).sum(axis=0)
            assert pooled.ranks[number, step] == (totals > totals[people.get_loc(person)]).sum() + 1
        assert pooled.candidates[number] == totals.argmax()
        assert pooled.margins[number] == pytest.approx(np.ptp(np.sort(totals)[-2:]), abs=1e-3)


def test_the_curve_rises_on_the_same_people_to_the_headline(counted):
    curve, people, metrics = counted.report["naming"]["curve"], counted.people.query("assessed"), counted.metrics
    assert metrics["people_assessed"] == len(people)
    assert (
        metrics["people_named"] == curve[-1]["model"]["value"] == (people["predicted_user_id"] == people.index).mean()
    )
    assert metrics["people_named"] > max(metrics["acc_at_1"], curve[0]["model"]["value"])
    for step in curve:
        assert step["mean_records"] == people["pooled_records"].clip(upper=step["limit"]).mean()
        wilson = binomtest(round(step["model"]["value"] * len(people)), len(people)).proportion_ci(method="wilson")
        assert (step["model"]["low"], step["model"]["high"]) == pytest.approx(wilson)


def test_people_who_move_alike_are_named_no_better_than_chance(train, visits):
    random = np.random.default_rng(0)
    rows = [(str(person), 24 * day, str(random.integers(9)), 0) for person in range(100) for day in range(10 + person)]
    assert train(visits(rows), method="counts").metrics["people_named"] < 0.06


def test_everyone_has_a_row_that_says_why_they_were_not_assessed(train, visits):
    dataset = visits(daily(a=14, b=13, c=12, d=11, quiet=10, brief=9, filled=1), probability=[None] * 69 + [0.5])
    run = train(dataset, method="counts", max_people=4, control_share=0.25)
    why = run.people["why_not_assessed"]
    assert why[["quiet", "brief", "filled"]].tolist() == [
        "Not among the 4 people with the most trajectories",
        "Fewer than 10 trajectories",
        "Only filled records",
    ]
    assert why[list("abcd")].dropna().tolist() == ["Left out at random, as a control"]
    assert run.people["assessed"].equals(why.isna())
    assert run.people["named"].isna().equals(why.notna())
    assert (run.metrics["people_assessed"], run.metrics["people_not_assessed"], run.metrics["people_named"]) == (
        3,
        4,
        1,
    )
    assert "Only the busiest" in run.notes


def test_a_given_split_assesses_only_candidates_with_a_test_part(train, visits):
    dataset = visits(daily(a=4, b=4, stranger=1), split=["train"] * 3 + ["test"] + ["train"] * 4 + ["test"])
    why = train(dataset, method="counts", split="given").people["why_not_assessed"]
    assert why.fillna("").str[:13].to_dict() == {"a": "", "b": "No trajectory", "stranger": "Not one of th"}


def test_filled_records_count_only_if_asked_for(train, apply, town, changed, counted):
    records = town.checkins.records
    guesses = records.assign(instant=records["instant"] + pd.Timedelta(days=70), probability=0.5)
    filled = type(town.checkins)(pd.concat([records, guesses], ignore_index=True), town.checkins.timezone)
    run = train(filled, method="counts")
    assert (run.predictions, run.metrics) == (counted.predictions, counted.metrics)
    assert f"less {len(guesses):,} filled records" in run.report["funnel"][0]["step"]
    assert train(filled, method="counts", include_filled=True).people["records"].sum() == 2 * len(records)
    assert apply(run.model, filled).table["length"].sum() == len(records)
    assert apply(run.model, filled, include_filled=True).table["length"].sum() == 2 * len(records)
    with pytest.raises(InputError, match="Include filled records"):
        apply(run.model, changed(town.checkins, probability=0.5))
