from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from ml.entropy import scores
from ml.entropy.config import EntropyParameters
from ml.entropy.data import StateSequences
from ml.entropy.fit import StoredChains, TripSample, assign_folds, fit_continue_prob
from ml.entropy.inspector import TrajectoryInspector
from tests.ml.entropy import reference
from tests.ml.entropy.toy_data import make_dataset, make_records, random_paths


def daily_trips(path, times, person="me"):
    days, minutes = np.divmod(np.arange(times * len(path)), len(path))
    return make_records(path * times, person, [f"{person} {day}" for day in days], 1440 * days + minutes)


@pytest.mark.parametrize(
    ("attacker", "chain"),
    [("steps", "trips"), ("order", "trips"), pytest.param("order", "paper", marks=pytest.mark.slow)],
)
def test_the_job_and_the_inspector_use_the_chain_of_the_other_folds(run, attacker, chain):
    result = run(make_dataset(*random_paths(trajectories=12)), every=2, attacker=attacker, chain=chain)
    assert result.metrics["folds"] == 5 and result.metrics["scored"] == 12
    inspectors = [TrajectoryInspector(result.chains, fold) for fold in range(5)]
    for row in result.rows.itertuples():
        inspector, counts = inspectors[row.fold], np.zeros((6, 6))
        for other in result.rows["states"][result.rows["fold"] != row.fold]:
            np.add.at(counts, (other[:-1], other[1:]), 1)
        assert (inspector.counts.toarray() == counts).all()
        assert row.unseen_steps == (counts[row.states[:-1], row.states[1:]] == 0).sum()

        P, path = reference.dense(inspector.chain), row.states.tolist()
        known = {i: state for i, state in enumerate(path) if i % 2 == 0 or i == row.steps}
        if attacker == "steps":
            conditional = reference.bridge_entropy(P, row.steps, known)
            prob = reference.bridge_paths(P, row.steps, known)[tuple(path)]
            assert result.table.loc[row.trajectory, "surprisal_bits"] == pytest.approx(-np.log2(prob), abs=1e-9)
        else:
            places = [state for i, state in enumerate(path) if i in known or state == path[-1]]
            conditional = sum(reference.segment(P, *pair, path[-1])[0] for pair in pairwise(places))
        assert row.conditional_bits == pytest.approx(conditional)
        unconditional, conditional, _ = inspector.belief(row.states, row.shown, attacker)
        assert [unconditional, conditional] == pytest.approx([row.entropy_bits, row.conditional_bits])
        if row.steps == 2 and not row.early_arrivals:
            alone = inspector.belief(row.states, np.array([False, True, False]), attacker)[1]
            assert inspector.ratios(row.states, attacker)[row.states[1]] == pytest.approx(alone / unconditional)


@pytest.mark.parametrize("where", ["dataset", pytest.param("population", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_persons_own_records_do_not_leak_into_their_chain(run, where):
    def bits(times, **settings):
        everyone = pd.concat([make_dataset("abd", "abd", "acd", "dcb"), daily_trips("acd", times)])
        inputs = [everyone] if where == "dataset" else [daily_trips("acd", 1), everyone]
        return run(*inputs, **settings).table.loc["me 0", "entropy_bits"]

    assert bits(50) == pytest.approx(bits(1))
    assert bits(50, fit_on="everyone") < bits(1, fit_on="everyone") / 2


def test_a_population_of_other_people_needs_no_folds(run):
    result = run(make_dataset("abd", "acd", "ce"), daily_trips("abd", 3, "stranger"))
    assert (result.metrics["folds"], result.metrics["scored"]) == (0, 3)
    assert result.table["unseen_steps"].tolist() == [0, 2, 1]


def test_a_population_of_the_same_one_person_scores_nothing(run):
    assert run(daily_trips("abd", 1), daily_trips("acd", 3)).report["reasons"] == {scores.NO_CHAIN: 1}


def test_a_path_that_nobody_else_took_is_scored_and_not_ruled_out(run):
    # Unsmoothed, the others' only way from a to d would leave 0 bits, and be wrong.
    row = run(pd.concat([daily_trips("abd", 100, "commuter"), daily_trips("acd", 1)])).table.loc["me 0"]
    assert row["unseen_steps"] == 2
    assert row["conditional_bits"] > 0.1 and row["surprisal_bits"] < 7


def test_trajectories_are_held_out_if_one_person_or_none_is_named(run):
    dataset = pd.concat([daily_trips("abd", 3), make_records("acd", "me", "odd", [5000, 5001, 5002])])
    for records in (dataset, dataset.assign(person=None)):
        result = run(records)
        assert (result.report["chain"]["held_out"], result.metrics["scored"]) == ("trajectory", 4)
        assert result.table["unseen_steps"].to_dict() == {"me 0": 0, "me 1": 0, "me 2": 0, "odd": 2}


def test_two_folds_are_used_only_where_steps_are_many_and_shared(load, monkeypatch):
    def n_folds(paths, **settings):
        dataset = load(make_dataset(*paths)).dataset
        return assign_folds(dataset, dataset, 6, EntropyParameters(**settings)).n_folds

    monkeypatch.setattr("ml.entropy.fit.TWO_FOLDS_MIN_STEPS", 12)
    shared, unshared = ["abc"] * 6, ["abc", "bcd", "def", "fed", "dca", "ace"]
    assert [n_folds(paths) for paths in (shared, shared[1:], unshared)] == [2, 5, 5]
    assert n_folds(shared, folds=100) == 6


def test_the_fitted_continue_prob_gives_paths_of_the_real_length():
    # From 0 a path loops through 1 with weight g^2 / 2, so it takes 1 + 2 g^2 / (2 - g^2) steps: 2 at g^2 = 2 / 3.
    sequences = StateSequences(np.array([0, 2, 0, 1, 0, 2, 0, 1]), np.array([2, 4, 2]))
    trips = TripSample.draw(StateSequences(sequences.states[:6], sequences.lengths[:2]), seed=0)
    assert fit_continue_prob(sequences.count_steps(3), trips) == pytest.approx((2 / 3) ** 0.5, abs=0.002)


def test_a_chain_file_of_format_1_gives_the_same_answers(tmp_path):
    counts = {"sources": [0, 0, 1, 2], "targets": [1, 2, 3, 3], "counts": [5, 5, 5, 5]}
    zones = {"zones": list("abcd"), "centres": np.zeros((4, 2)), "returns": np.zeros((2, 4))}
    np.savez(tmp_path / "chain.npz", format=1, going_on=0.9, **counts, **zones)
    with (tmp_path / "chain.npz").open("rb") as file:
        inspector, path = TrajectoryInspector(StoredChains.load(file), 0), np.array([0, 1, 3])
    for attacker in ("order", "steps"):
        assert inspector.belief(path, np.array([False, True, False]), attacker)[:2] == pytest.approx((1, 0))
        assert inspector.ratios(path, attacker)[1:3] == pytest.approx([0, 0])
    assert inspector.pin(path).tolist() == [False, True, False]
