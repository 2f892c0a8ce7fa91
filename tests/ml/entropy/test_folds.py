from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from ml.entropy import folds, scoring
from ml.entropy.inspecting import Inspector
from ml.entropy.stored import StoredChain
from tests.ml.entropy import plain
from tests.ml.entropy.towns import records, town, wandering

BITS = ["entropy_bits", "conditional_bits"]


def habit(path, times, person="me"):
    return pd.concat(
        records(path, person, f"{person} {day}", 1440 * day + np.arange(len(path))) for day in range(times)
    )


@pytest.mark.parametrize(("attacker", "chain"), [("steps", "trips"), ("order", "trips"), ("order", "paper")])
def test_the_table_and_the_page_use_the_chain_of_the_other_folds(run, attacker, chain):
    result = run(town(*wandering(trajectories=12)), every=2, attacker=attacker, chain=chain)
    assert result.metrics["folds"] == 5 and result.metrics["scored"] == 12
    for row in result.rows.itertuples():
        inspector, counts = Inspector(result.stored, row.fold), np.zeros((6, 6))
        for other in result.rows["states"][result.rows["fold"] != row.fold]:
            np.add.at(counts, (other[:-1], other[1:]), 1)
        assert (inspector.counts.toarray() == counts).all()
        assert row.unseen_steps == (counts[row.states[:-1], row.states[1:]] == 0).sum()

        steps, path = plain.dense(inspector.chain), row.states.tolist()
        known = {at: state for at, state in enumerate(path) if at % 2 == 0 or at == row.steps}
        if attacker == "steps":
            left = plain.enumerated(steps, row.steps, known)
            chance = plain.paths_of(steps, row.steps, known)[tuple(path)]
            assert result.table.loc[row.trajectory, "surprisal_bits"] == pytest.approx(-np.log2(chance), abs=1e-9)
        else:
            places = [state for at, state in enumerate(path) if at in known or state == path[-1]]
            left = sum(plain.segment(steps, *pair, path[-1])[0] for pair in pairwise(places))
        assert row.conditional_bits == pytest.approx(left)
        whole, left, _ = inspector.belief(row.states, row.shown, attacker)
        assert [whole, left] == pytest.approx([row.entropy_bits, row.conditional_bits])
        if row.steps == 2 and not row.early_arrivals:
            alone = inspector.belief(row.states, np.array([False, True, False]), attacker)[1]
            assert inspector.ratios(row.states, attacker)[row.states[1]] == pytest.approx(alone / whole)


@pytest.mark.parametrize("where", ["dataset", "population"])
def test_a_persons_own_records_teach_their_attacker_nothing(run, where):
    def bits(times, **settings):
        everyone = pd.concat([town("abd", "abd", "acd", "dcb"), habit("acd", times)])
        inputs = [everyone] if where == "dataset" else [habit("acd", 1), everyone]
        return run(*inputs, **settings).table.loc["me 0", "entropy_bits"]

    assert bits(50) == pytest.approx(bits(1))
    assert bits(50, fit_on="everyone") < bits(1, fit_on="everyone") / 2


def test_a_population_of_strangers_is_one_chain_for_all(run):
    result = run(town("abd", "acd", "ce"), habit("abd", 3, "stranger"))
    assert (result.metrics["folds"], result.metrics["scored"]) == (0, 3)
    assert result.table["unseen_steps"].tolist() == [0, 2, 1]


def test_a_population_of_the_same_one_person_scores_nothing(run):
    assert run(habit("abd", 1), habit("acd", 3)).report["reasons"] == {scoring.NO_CHAIN: 1}


def test_a_path_that_nobody_else_took_is_scored_and_not_ruled_out(run):
    # Unsmoothed, the others' only way from a to d would leave 0 bits, and be wrong.
    row = run(pd.concat([habit("abd", 100, "commuter"), habit("acd", 1)])).table.loc["me 0"]
    assert row["unseen_steps"] == 2
    assert row["conditional_bits"] > 0.1 and row["surprisal_bits"] < 7


def test_steps_that_many_people_share_make_the_attacker_sure_and_need_no_pin(run):
    table = run(town(*["abcde"] * 40, "acbde")).table
    assert table.loc["t0", "entropy_bits"] < 0.2 and table.loc["t0", "points_to_pin"] == 0
    assert table.loc["t40", "points_to_pin"] == 3 and table.loc["t40", "surprisal_bits"] > 5


def test_one_person_or_nobody_named_is_scored_by_the_other_trajectories(run):
    dataset = pd.concat([habit("abd", 3), records("acd", "me", "odd", [5000, 5001, 5002])])
    for given in (dataset, dataset.assign(person=None)):
        result = run(given)
        assert (result.report["chain"]["held_out"], result.metrics["scored"]) == ("trajectory", 4)
        assert result.table["unseen_steps"].to_dict() == {"me 0": 0, "me 1": 0, "me 2": 0, "odd": 2}


def test_two_folds_do_only_where_steps_are_many_and_shared(run, monkeypatch):
    monkeypatch.setattr(folds, "MANY_STEPS", 12)
    shared, own = ["abc"] * 6, ["abc", "bcd", "def", "fed", "dca", "ace"]
    assert [run(town(*paths)).metrics["folds"] for paths in (shared, shared[1:], own)] == [2, 5, 5]
    assert run(town(*shared), folds=100).metrics["folds"] == 6


def test_the_share_that_gives_away_less_than_nothing_is_a_metric(run):
    result = run(town(*wandering()), every=2, attacker="order")
    revealing = result.table[result.table["revealed"] > 0]
    assert 0 < result.metrics["negative_share"] == (revealing["given_away_bits"] < 0).mean()


def test_the_map_shows_how_unlikely_the_attacker_found_each_point(run):
    result, surprisals = run(town(*wandering(trajectories=12))), {}
    for row in result.rows.itertuples():
        ends = {0: row.states[0], row.steps: row.states[-1]}
        paths = plain.paths_of(plain.dense(result.stored.chain(row.fold)), row.steps, ends)
        for at, state in enumerate(row.states[1:-1], 1):
            chance = sum(chance for path, chance in paths.items() if path[at] == state)
            surprisals.setdefault(state, []).append(-np.log2(chance))
    shown = pd.read_csv(result.out / "zones.csv")["given_away_bits"].dropna().to_dict()
    assert shown == pytest.approx({state: np.mean(bits) for state, bits in surprisals.items()})


def test_a_chain_of_format_1_answers_as_it_did(tmp_path):
    counts = {"sources": [0, 0, 1, 2], "targets": [1, 2, 3, 3], "counts": [5, 5, 5, 5]}
    zones = {"zones": list("abcd"), "centres": np.zeros((4, 2)), "returns": np.zeros((2, 4))}
    np.savez(tmp_path / "chain.npz", format=1, going_on=0.9, **counts, **zones)
    with (tmp_path / "chain.npz").open("rb") as file:
        inspector, path = Inspector(StoredChain.read(file), 0), np.array([0, 1, 3])
    for attacker in ("order", "steps"):
        assert inspector.belief(path, np.array([False, True, False]), attacker)[:2] == pytest.approx((1, 0))
        assert inspector.ratios(path, attacker)[1:3] == pytest.approx([0, 0])
    assert inspector.pin(path).tolist() == [False, True, False]
