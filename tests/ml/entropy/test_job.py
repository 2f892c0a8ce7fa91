from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.entropy import scores
from ml.entropy.inspector import TrajectoryInspector
from tests.ml.entropy import reference
from tests.ml.entropy.toy_data import CELLS, make_dataset, make_records, random_paths

FIGURES = ["entropy_bits", "conditional_bits", "ratio", "given_away_bits"]


def test_two_equally_likely_paths_have_one_bit_and_a_revealed_point_gives_it_away(run):
    result = run(make_dataset("abd", "aaccd"), every=1, fit_on="everyone")
    assert result.table.columns[:3].tolist() == FIGURES[:3]
    assert result.table[FIGURES].to_numpy() == pytest.approx(np.array([[1, 0, 0, 1]] * 2))
    assert (result.metrics["trajectories"], result.metrics["scored"]) == (2, 2)
    zones = pd.read_csv(result.out / "zones.csv", index_col=0)
    assert zones.loc[CELLS["b"], ["given_away_bits", "points"]].tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("chain", ["trips", pytest.param("paper", marks=pytest.mark.slow)])
@pytest.mark.parametrize("attacker", ["order", "steps"])
def test_the_job_and_the_inspector_agree_with_the_reference(run, attacker, chain):
    paths = random_paths()
    result = run(make_dataset(*paths), every=2, attacker=attacker, chain=chain, fit_on="everyone")
    P = np.zeros((6, 6))
    sequences = [["abcdef".index(letter) for letter in path] for path in paths]
    for states in sequences:
        np.add.at(P, (states[:-1], states[1:]), 1)
    P *= result.metrics["going_on"] / P.sum(axis=1, keepdims=True)
    assert (result.metrics["going_on"] == 1) == (chain == "paper")

    def expected(states, every):
        known = {i: state for i, state in enumerate(states) if i % every == 0 or i == len(states) - 1}
        if attacker == "steps":
            return reference.bridge_entropy(P, len(states) - 1, known)
        places = [state for i, state in enumerate(states) if i in known or state == states[-1]]
        return sum(reference.segment(P, *pair, states[-1])[0] for pair in pairwise(places))

    for number, states in enumerate(sequences):
        row = result.table.loc[f"t{number}"]
        assert [row["entropy_bits"], row["conditional_bits"]] == pytest.approx(
            [expected(states, 99), expected(states, 2)]
        )
    assert result.report["arriving_early"] > 0

    inspector = TrajectoryInspector(result.chains, 0)
    for row in result.rows.itertuples():
        unconditional, conditional, visits = inspector.belief(row.states, row.shown, attacker)
        assert [unconditional, conditional] == pytest.approx([row.entropy_bits, row.conditional_bits])
        assert attacker == "order" or visits.sum() == pytest.approx(len(row.states))
        if row.steps == 2 and not row.early_arrivals and unconditional:
            alone = inspector.belief(row.states, np.array([False, True, False]), attacker)[1]
            assert inspector.ratios(row.states, attacker)[row.states[1]] == pytest.approx(alone / unconditional)


def test_a_revealed_early_arrival_is_kept_for_the_other_attacker(run):
    row = run(make_dataset("abcbdb"), every=1, attacker="order").rows.iloc[0]
    assert (np.flatnonzero(row["shown"]).tolist(), row["revealed"]) == ([1, 2, 3, 4], 2)


@pytest.mark.slow
def test_negative_share_counts_the_trajectories_whose_entropy_rose(run):
    result = run(make_dataset(*random_paths()), every=2, attacker="order", folds=2)
    revealing = result.table[result.table["revealed"] > 0]
    assert 0 < result.metrics["negative_share"] == (revealing["given_away_bits"] < 0).mean()


def test_a_zones_figure_is_the_mean_surprisal_of_its_points(run):
    result, surprisals = run(make_dataset(*random_paths(trajectories=12))), {}
    for row in result.rows.itertuples():
        ends = {0: row.states[0], row.steps: row.states[-1]}
        paths = reference.bridge_paths(reference.dense(result.chains.chain(row.fold)), row.steps, ends)
        for i, state in enumerate(row.states[1:-1], 1):
            prob = sum(prob for path, prob in paths.items() if path[i] == state)
            surprisals.setdefault(state, []).append(-np.log2(prob))
    shown = pd.read_csv(result.out / "zones.csv")["given_away_bits"].dropna().to_dict()
    assert shown == pytest.approx({state: np.mean(bits) for state, bits in surprisals.items()})


@pytest.mark.parametrize("attacker", ["order", "steps"])
def test_what_cannot_be_scored_has_a_reason_and_no_figure(run, attacker):
    result = run(make_dataset("abc", "aa"), attacker=attacker)
    assert result.table["reason"].tolist() == [scores.NO_CHAIN, scores.ONE_ZONE]
    assert result.report["reasons"] == {scores.NO_CHAIN: 1, scores.ONE_ZONE: 1}
    assert result.table[FIGURES].isna().all(axis=None)
    assert "nan" not in (result.out / "trajectories.csv").read_text().lower()


@pytest.mark.parametrize("attacker", ["order", "steps"])
def test_a_data_set_in_which_nobody_moves_still_gets_its_table(run, attacker):
    assert run(make_dataset("a", "bb"), attacker=attacker).metrics["scored"] == 0
    with pytest.raises(InputError, match="part of a stay"):
        run(make_records("aa", minutes=[0, 60]), attacker=attacker)


def test_an_anonymous_data_set_has_no_people(run):
    result = run(make_dataset("abd", "acd").assign(person=None))
    assert result.metrics["scored"] == 2 and pd.read_csv(result.out / "people.csv").empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reveal": "checkins"}, "Choose the data set whose check-ins"),
        ({"checkins": make_dataset("a")}, "Set what is revealed to checkins"),
        ({"reveal": "checkins", "checkins": make_records("a", "stranger")}, "name none of the data set's people"),
        ({"reveal": "checkins", "checkins": make_records("b", "p0", minutes=[300])}, "right time zone"),
        ({"population": make_dataset("aa")}, "No trajectory of the population changes zone"),
        ({"chain": "paper", "going_on": 0.5}, "always goes on"),
    ],
)
def test_settings_that_cannot_work_say_why(run, settings, message):
    with pytest.raises(InputError, match=message):
        run(make_dataset("abc"), **settings)


@pytest.mark.slow
def test_a_few_distant_trajectories_do_not_widen_the_map_bounds(run):
    away = make_dataset(*random_paths(trajectories=3)).assign(
        person="away", trajectory=lambda rows: "away" + rows["trajectory"]
    )
    both = pd.concat([make_dataset(*random_paths()), away.assign(longitude=away["longitude"] + 3)])
    west, _, east, _ = run(both, fit_on="everyone").report["bounds"]
    assert 10.9 < west <= east < 11.1
