import numpy as np
import pandas as pd
import pytest

from tests.ml.entropy.toy_data import CELLS, make_dataset, make_records, make_zones

# The zones lie 1.1 km apart, so a zone a minute is 67 km/h.
ROAD = "abcdefgh"
BACKGROUND = make_dataset(*[ROAD] * 5)


def run_with_background(run, *more, **settings):
    result = run(pd.concat([BACKGROUND, *more]), **settings)
    result.own_paths = [path for path, person in zip(result.paths, result.rows["person"], strict=True) if person == "p"]
    return result


def test_a_speed_outlier_is_dropped_from_the_data_and_from_the_population(run):
    result = run_with_background(run, make_records("abzcd"))
    assert result.own_paths == ["abcd"] and result.metrics["records_dropped"] == 1
    assert CELLS["z"] not in result.chains.zones
    assert run_with_background(run, make_records("abzcd"), max_speed=2000).own_paths == ["abzcd"]
    result = run(BACKGROUND, pd.concat([BACKGROUND, make_records("abzcd")]))
    assert result.report["population_cleaning"]["wild"] == 1 and CELLS["z"] not in result.chains.zones


@pytest.mark.parametrize("minutes", [[0, 0, 60, 60], np.arange(4) / 60])
def test_a_coarse_or_nominal_clock_gives_no_outliers(run, minutes):
    paths = ["abcd", "bcde", "cdef", "defg", "efgh", "fghz"]
    result = run(pd.concat(make_records(path, path, minutes=minutes) for path in paths))
    assert ["".join(sorted(path)) for path in result.paths] == paths


def test_the_speed_limit_adapts_to_fast_travellers(run):
    trains = make_dataset(*["aeimquy"] * 3, "aeiyquy")  # 270 km/h
    result = run(trains)
    assert result.metrics["records_dropped"] == 1 and 500 < result.report["cleaning"]["max_speed"] < 600


def test_no_speed_is_taken_across_a_gap_or_between_the_files_trajectories(run):
    flown = make_records("abcd", minutes=[0, 1, 420, 421])
    flown.loc[2:, "longitude"] += 90
    assert run(pd.concat([BACKGROUND, flown])).metrics["records_dropped"] == 0
    assert run_with_background(
        run, make_records("abc", trajectory="u"), make_records("xyz", trajectory="v")
    ).own_paths == ["abc", "xyz"]


@pytest.mark.parametrize("trajectory", [None, "trip"])
def test_dense_gps_is_cut_at_a_silence_between_zones_but_not_within_one(run, trajectory):
    day = make_records("abbcfg", trajectory=trajectory, minutes=[0, 1, 11, 12, 22, 23])
    result = run_with_background(run, day)
    assert result.own_paths == ["abc", "fg"] and result.metrics["silences_cut"] == 1
    assert result.report["cleaning"]["silence_minutes"] == 3
    assert not trajectory or {"t0", "trip", "trip part 2"} < set(result.table.index)
    assert run_with_background(run, day, silence_minutes=10).own_paths == ["abcfg"]


def test_checkins_hours_apart_are_not_cut(run):
    minutes = np.cumsum([0, 10, 200, 30, 5, 300, 60, 15])
    assert run(pd.concat(make_records(ROAD, person, minutes=minutes) for person in "pq")).paths == [ROAD] * 2


def test_a_device_that_reports_seldom_keeps_its_steps(run):
    slow = make_records("abcdefghijkl", minutes=10 * np.arange(12))
    assert run_with_background(run, slow).own_paths == ["abcdefghijkl"]


def test_a_long_time_outside_the_zones_cuts_the_trajectory(run):
    zones = make_zones(ROAD)
    assert run_with_background(run, make_records("ghijkjigf"), zones=zones).own_paths == ["gh", "gf"]
