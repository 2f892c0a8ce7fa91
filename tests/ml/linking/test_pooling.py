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
from tests.ml.linking.datasets import daily_rows, make_traces, with_columns


@pytest.fixture(scope="module")
def counts_run(run_training, city):
    return run_training(city.checkins, method="counts")


def test_the_prior_does_not_add_up_over_trajectories():
    prior = np.array([0.9, 0.1])
    posterior = np.log(prior * [1, 2])  # each trajectory is twice as likely for the quiet one
    assert posterior.argmax() == 0
    assert log_likelihood_ratios(np.tile(posterior, (5, 1)), prior).sum(axis=0).argmax() == 1


def test_one_outlier_cannot_rule_a_person_out():
    scores = np.vstack([np.tile(np.log([0.8, 0.2]), (5, 1)), [-1000, 0]])
    assert log_likelihood_ratios(scores, np.full(2, 0.5)).sum(axis=0).argmax() == 0


@pytest.mark.parametrize("block_scores", [pooling.MAX_BLOCK_SCORES, pytest.param(300, marks=pytest.mark.slow)])
def test_each_step_scores_exactly_the_records_that_it_allows(city, monkeypatch, block_scores):
    monkeypatch.setattr(pooling, "MAX_BLOCK_SCORES", block_scores)
    monkeypatch.setattr("ml.linking.ranking.MAX_CHUNK_RECORDS", 40)
    data = split_dataset(city.checkins, TrainLinkerParameters(test_share=0.9))
    test, people = data.trajectories.part("test"), data.people
    linker = CalibratedLinker(CountLinker.fit(data.trajectories.part(*LABELLED_PARTS), people), Temperature(2, 0.5))
    labels, prior = test.labels(people), np.random.default_rng(0).dirichlet(np.full(len(people), 5))
    pseudonyms = test.table["person"].mask(np.arange(len(test)) % 7 == 0)
    pools = Pools.from_pseudonyms(pseudonyms, test.lengths, seed=0)
    ranking, pooled = rank_and_pool(linker, test, labels, pools, prior)

    unpooled = rank_candidates(linker, test, labels, len(people))
    assert (ranking.candidates == unpooled.candidates).all()
    assert ranking.probs == pytest.approx(unpooled.probs)
    assert len(np.unique(pooled.ranks)) > 2
    for number, person in enumerate(pools.pseudonyms):
        own = np.flatnonzero(pseudonyms == person)
        for step, limit in enumerate([*pools.limits, 10**6]):
            lengths = np.minimum(test.lengths[own], limit - pools.offsets[own])
            prefixes = test.take(own[lengths > 0]).truncate(lengths[lengths > 0])
            assert len(prefixes.records) == min(limit, test.lengths[own].sum())
            scores = linker.temperature.apply(linker.linker.log_scores(prefixes), prefixes.lengths)
            totals = log_likelihood_ratios(scores, prior).sum(axis=0)
            assert pooled.ranks[number, step] == (totals > totals[people.get_loc(person)]).sum() + 1
        assert pooled.candidates[number] == totals.argmax()
        assert pooled.margins[number] == pytest.approx(np.ptp(np.sort(totals)[-2:]), abs=1e-3)


def test_the_curve_covers_the_same_people_and_ends_at_people_named(counts_run):
    curve, people, metrics = (
        counts_run.report["naming"]["curve"],
        counts_run.people.query("assessed"),
        counts_run.metrics,
    )
    assert metrics["people_assessed"] == len(people)
    assert (
        metrics["people_named"] == curve[-1]["model"]["value"] == (people["predicted_user_id"] == people.index).mean()
    )
    assert metrics["people_named"] > max(metrics["acc_at_1"], curve[0]["model"]["value"])
    for step in curve:
        assert step["mean_records"] == people["pooled_records"].clip(upper=step["limit"]).mean()
        wilson = binomtest(round(step["model"]["value"] * len(people)), len(people)).proportion_ci(method="wilson")
        assert (step["model"]["low"], step["model"]["high"]) == pytest.approx(wilson)


@pytest.mark.slow
def test_people_who_move_alike_are_named_no_better_than_chance(run_training):
    rng = np.random.default_rng(0)
    rows = [(str(person), 24 * day, str(rng.integers(9)), 0) for person in range(100) for day in range(10 + person)]
    assert run_training(make_traces(rows), method="counts").metrics["people_named"] < 0.06


def test_everyone_has_a_row_that_says_why_they_were_not_assessed(run_training):
    dataset = make_traces(
        daily_rows(a=14, b=13, c=12, d=11, quiet=10, brief=9, filled=1), probability=[None] * 69 + [0.5]
    )
    run = run_training(dataset, method="counts", max_people=4, control_share=0.25)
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


def test_a_given_split_assesses_only_candidates_with_a_test_part(run_training):
    dataset = make_traces(daily_rows(a=4, b=4, stranger=1), split=["train"] * 3 + ["test"] + ["train"] * 4 + ["test"])
    why = run_training(dataset, method="counts", split="given").people["why_not_assessed"]
    assert why.fillna("").str[:13].to_dict() == {"a": "", "b": "No trajectory", "stranger": "Not one of th"}


@pytest.mark.slow
def test_filled_records_count_only_if_asked_for(run_training, run_link, city, counts_run):
    records = city.checkins.records
    imputed = records.assign(instant=records["instant"] + pd.Timedelta(days=70), probability=0.5)
    filled = type(city.checkins)(pd.concat([records, imputed], ignore_index=True), city.checkins.timezone)
    run = run_training(filled, method="counts")
    assert (run.predictions, run.metrics) == (counts_run.predictions, counts_run.metrics)
    assert f"less {len(imputed):,} filled records" in run.report["funnel"][0]["step"]
    assert run_training(filled, method="counts", include_filled=True).people["records"].sum() == 2 * len(records)
    assert run_link(run.model, filled).table["length"].sum() == len(records)
    assert run_link(run.model, filled, include_filled=True).table["length"].sum() == 2 * len(records)
    with pytest.raises(InputError, match="Include filled records"):
        run_link(run.model, with_columns(city.checkins, probability=0.5))
