from itertools import pairwise

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.entropy import cutting, scoring
from ml.entropy.inspecting import Inspector
from ml.entropy.summary import residence_by_threshold
from ml.traces.zones import Cells, Polygons
from tests.ml.entropy import plain
from tests.ml.entropy.towns import CELLS, records, town, wandering

FIGURES = ["entropy_bits", "conditional_bits", "ratio", "given_away_bits"]


def test_two_equal_roads_hold_one_bit_and_a_checkin_gives_it_away(run):
    result = run(town("abd", "aaccd"), every=1, fit_on="everyone")
    assert result.table.columns[:3].tolist() == FIGURES[:3]
    assert result.table[FIGURES].to_numpy() == pytest.approx(np.array([[1, 0, 0, 1]] * 2))
    assert (result.metrics["trajectories"], result.metrics["scored"]) == (2, 2)
    zones = pd.read_csv(result.out / "zones.csv", index_col=0)
    assert zones.loc[CELLS["b"], ["given_away_bits", "points"]].tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("chain", ["trips", "paper"])
@pytest.mark.parametrize("attacker", ["order", "steps"])
def test_the_table_and_the_page_agree_with_the_plain_methods(run, attacker, chain):
    paths = wandering()
    result = run(town(*paths), every=2, attacker=attacker, chain=chain, fit_on="everyone")
    steps = np.zeros((6, 6))
    routes = [["abcdef".index(letter) for letter in path] for path in paths]
    for route in routes:
        np.add.at(steps, (route[:-1], route[1:]), 1)
    steps *= result.metrics["going_on"] / steps.sum(axis=1, keepdims=True)
    assert (result.metrics["going_on"] == 1) == (chain == "paper")

    def expected(route, every):
        known = {at: state for at, state in enumerate(route) if at % every == 0 or at == len(route) - 1}
        if attacker == "steps":
            return plain.enumerated(steps, len(route) - 1, known)
        places = [state for at, state in enumerate(route) if at in known or state == route[-1]]
        return sum(plain.segment(steps, *pair, route[-1])[0] for pair in pairwise(places))

    for number, route in enumerate(routes):
        row = result.table.loc[f"t{number}"]
        assert [row["entropy_bits"], row["conditional_bits"]] == pytest.approx(
            [expected(route, 99), expected(route, 2)]
        )
    assert result.report["arriving_early"] > 0

    inspector = Inspector(result.stored, 0)
    for row in result.rows.itertuples():
        whole, left, visits = inspector.belief(row.states, row.shown, attacker)
        assert [whole, left] == pytest.approx([row.entropy_bits, row.conditional_bits])
        assert attacker == "order" or visits.sum() == pytest.approx(len(row.states))
        if row.steps == 2 and not row.early_arrivals and whole:
            alone = inspector.belief(row.states, np.array([False, True, False]), attacker)[1]
            assert inspector.ratios(row.states, attacker)[row.states[1]] == pytest.approx(alone / whole)


def test_trajectories_are_cut_at_stays_and_gaps(run):
    day = records("aabcccdeefg", minutes=[0, 30, 31, 32, 45, 60, 61, 62, 68, 69, 500])
    assert run(day).paths == ["abc", "cdef", "g"]
    assert run(day, stay_minutes=5, gap_minutes=1000, silence_minutes=1000).paths == ["abc", "cde", "efg"]


def test_the_files_trajectories_are_kept_whole_unless_that_is_switched_off(run):
    days = pd.concat([records("abbc", person, "1", minutes=[0, 1, 40, 900]) for person in "pq"])
    result = run(days, silence_minutes=1000)
    assert result.paths == ["abc", "abc"] and result.table.index.is_unique
    assert run(days, own_trajectories=False).paths == ["ab", "c"] * 2


def test_no_step_leaps_over_a_trajectory_of_the_files_own(run):
    assert run(records("abcdef", trajectory=[None, None, "t", "t", None, None])).paths == ["cd", "ab", "ef"]


def test_a_detour_from_an_all_but_certain_path_is_a_waypoint(run):
    population = town("ah", "abcdefgh", "bcxefgh")
    assert run(town("abcdefgh"), population, going_on=0.01, max_speed=1e6).rows["levels"][0].max() > 1e6


def test_a_revealed_early_arrival_is_kept_for_the_other_attacker(run):
    row = run(town("abcbdb"), every=1, attacker="order").rows.iloc[0]
    assert (np.flatnonzero(row["shown"]).tolist(), row["revealed"]) == ([1, 2, 3, 4], 2)


def test_an_interval_of_residence_needs_many_trajectories():
    minutes, levels = np.random.default_rng(0).random(60), np.linspace(3, 1.1, 60)
    assert residence_by_threshold(minutes, levels, np.zeros(60, int)) is None
    rows = residence_by_threshold(minutes, levels, np.maximum(np.arange(60) - 30, 0))["thresholds"]
    assert min(row["waypoints"] for row in rows) >= 40


def test_each_way_to_reveal(run):
    day = records("abccdefg", minutes=[0, 1, 2, 8, 9, 10, 11, 12])

    def revealed(**settings):
        return np.flatnonzero(run(day, **settings).rows["shown"][0]).tolist()

    assert revealed(every=2) == [2, 4]
    assert revealed(reveal="stays") == [2]
    assert (revealed(reveal="random", share=0), revealed(reveal="random", share=1)) == ([], [1, 2, 3, 4, 5])
    assert revealed(reveal="random", share=0.5) == revealed(reveal="random", share=0.5)
    # Early, in the wrong zone, on time, too late, and somebody else's.
    checkins = pd.concat([records("bzef", minutes=[-5, 9, 10, 60]), records("d", "q", minutes=[9])])
    assert revealed(reveal="checkins", checkins=checkins) == [1, 4]
    assert run(day, reveal="checkins", checkins=checkins).report["checkins"] == [2, 5]


@pytest.mark.parametrize("attacker", ["order", "steps"])
def test_what_cannot_be_scored_has_a_reason_and_no_figure(run, attacker):
    result = run(town("abc", "aa"), attacker=attacker)
    assert result.table["reason"].tolist() == [scoring.NO_CHAIN, scoring.STAYS_PUT]
    assert result.report["reasons"] == {scoring.NO_CHAIN: 1, scoring.STAYS_PUT: 1}
    assert result.table[FIGURES].isna().all(axis=None)
    assert "nan" not in (result.out / "trajectories.csv").read_text().lower()


@pytest.mark.parametrize("attacker", ["order", "steps"])
def test_a_data_set_in_which_nobody_moves_still_gets_its_table(run, attacker):
    assert run(town("a", "bb"), attacker=attacker).metrics["scored"] == 0
    with pytest.raises(InputError, match="part of a stay"):
        run(records("aa", minutes=[0, 60]), attacker=attacker)


def test_records_outside_the_zones_are_passed_over(run):
    shapes = Cells(9).shapes([CELLS[letter] for letter in "abc"])
    zones = Polygons(gpd.GeoDataFrame({"zone": shapes.index, "geometry": shapes.to_numpy()}, crs=shapes.crs))
    result = run(town("axbc", "xy", "bc", "z"), zones=zones, max_speed=1e6)
    assert result.paths == ["abc", "", "bc", ""] and result.report["outside"] == 4
    assert result.table["reason"].iloc[1] == scoring.OUTSIDE
    away = records("abxxbc", trajectory="t", minutes=[0, 1, 3, 300, 301, 305])
    assert run(away, zones=zones, max_speed=1e6).rows["minutes"][0].tolist() == [1, 6, 0]
    with pytest.raises(InputError, match="No record lies in a zone"):
        run(town("xy"), zones=zones)
    with pytest.raises(InputError, match="not both"):
        run(town("ab"), zones=zones, h3=8)


def test_an_anonymous_data_set_has_no_people(run):
    result = run(town("abd", "acd").assign(person=None))
    assert result.metrics["scored"] == 2 and pd.read_csv(result.out / "people.csv").empty


def test_the_second_attackers_table_says_what_to_reveal_and_what_to_withhold(run):
    table = run(town("abdeg", "acdeg", "xy"), fit_on="everyone", every=1, keep_bits=1).table
    assert table.loc["t0", ["points_to_pin", "pin", "points_to_withhold", "withhold"]].tolist() == [1, "1", 1, "1"]
    assert np.isnan(table.loc["t2", "points_to_withhold"])


def test_the_order_of_rows_changes_nothing(run):
    dataset = town(*wandering())
    shuffled = dataset.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(run(dataset, reveal="random").table, run(shuffled, reveal="random").table)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reveal": "checkins"}, "Choose the data set whose check-ins"),
        ({"checkins": town("a")}, "Set what is revealed to checkins"),
        ({"reveal": "checkins", "checkins": records("a", "stranger")}, "name none of the data set's people"),
        ({"reveal": "checkins", "checkins": records("b", "p0", minutes=[300])}, "right time zone"),
        ({"population": town("aa")}, "No trajectory of the population changes zone"),
        ({"chain": "paper", "going_on": 0.5}, "always goes on"),
    ],
)
def test_settings_that_cannot_work_say_why(run, settings, message):
    with pytest.raises(InputError, match=message):
        run(town("abc"), **settings)


def test_too_many_zones_are_refused_with_advice(run, monkeypatch):
    monkeypatch.setattr(cutting, "MOST_STATES", 2)
    with pytest.raises(InputError, match="lower H3 resolution"):
        run(town("abc"))


def test_a_few_long_journeys_do_not_widen_the_first_view(run):
    away = town(*wandering(trajectories=3)).assign(person="away", trajectory=lambda rows: "away" + rows["trajectory"])
    both = pd.concat([town(*wandering()), away.assign(longitude=away["longitude"] + 3)])
    west, _, east, _ = run(both).report["bounds"]
    assert 10.9 < west <= east < 11.1
