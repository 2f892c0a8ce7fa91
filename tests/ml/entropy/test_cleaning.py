import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.traces.zones import Cells, Polygons
from tests.ml.entropy.towns import CELLS, records, town

# The zones lie 1.1 km apart, so a zone a minute is 67 km/h.
ROAD = "abcdefgh"
CALM = town(*[ROAD] * 5)


def beside_others(run, *more, **settings):
    result = run(pd.concat([CALM, *more]), **settings)
    result.mine = [path for path, person in zip(result.paths, result.rows["person"], strict=True) if person == "p"]
    return result


def test_a_wild_fix_is_dropped_from_the_data_and_from_the_population(run):
    result = beside_others(run, records("abzcd"))
    assert result.mine == ["abcd"] and result.metrics["records_dropped"] == 1
    assert CELLS["z"] not in result.stored.zones
    assert beside_others(run, records("abzcd"), max_speed=2000).mine == ["abzcd"]
    result = run(CALM, pd.concat([CALM, records("abzcd")]))
    assert result.report["population_cleaning"]["wild"] == 1 and CELLS["z"] not in result.stored.zones


@pytest.mark.parametrize("minutes", [[0, 0, 60, 60], np.arange(4) / 60])
def test_a_coarse_or_nominal_clock_makes_no_fix_wild(run, minutes):
    paths = ["abcd", "bcde", "cdef", "defg", "efgh", "fghz"]
    result = run(pd.concat(records(path, path, minutes=minutes) for path in paths))
    assert ["".join(sorted(path)) for path in result.paths] == paths


def test_the_top_speed_suits_fast_travellers(run):
    trains = town(*["aeimquy"] * 3, "aeiyquy")  # 270 km/h
    result = run(trains)
    assert result.metrics["records_dropped"] == 1 and 500 < result.report["cleaning"]["max_speed"] < 600


def test_no_speed_is_taken_across_a_gap_or_between_the_files_trajectories(run):
    flown = records("abcd", minutes=[0, 1, 420, 421])
    flown.loc[2:, "longitude"] += 90
    assert run(pd.concat([CALM, flown])).metrics["records_dropped"] == 0
    assert beside_others(run, records("abc", trajectory="u"), records("xyz", trajectory="v")).mine == ["abc", "xyz"]


@pytest.mark.parametrize("trajectory", [None, "trip"])
def test_dense_gps_is_cut_at_a_silence_between_zones_but_not_within_one(run, trajectory):
    day = records("abbcfg", trajectory=trajectory, minutes=[0, 1, 11, 12, 22, 23])
    result = beside_others(run, day)
    assert result.mine == ["abc", "fg"] and result.metrics["silences_cut"] == 1
    assert result.report["cleaning"]["silence_minutes"] == 3
    assert not trajectory or {"t0", "trip", "trip part 2"} < set(result.table.index)
    assert beside_others(run, day, silence_minutes=10).mine == ["abcfg"]


def test_checkins_hours_apart_are_not_cut(run):
    minutes = np.cumsum([0, 10, 200, 30, 5, 300, 60, 15])
    assert run(pd.concat(records(ROAD, person, minutes=minutes) for person in "pq")).paths == [ROAD] * 2


def test_a_device_that_reports_seldom_keeps_its_steps(run):
    slow = records("abcdefghijkl", minutes=10 * np.arange(12))
    assert beside_others(run, slow).mine == ["abcdefghijkl"]


def test_no_step_leaps_over_a_long_way_outside_the_zones(run):
    shapes = Cells(9).shapes([CELLS[letter] for letter in ROAD])
    zones = Polygons(gpd.GeoDataFrame({"zone": shapes.index, "geometry": shapes.to_numpy()}, crs=shapes.crs))
    assert beside_others(run, records("ghijkjigf"), zones=zones).mine == ["gh", "gf"]


def test_filled_records_count_in_no_input_unless_asked_for(run):
    filled = town("abd", "acd").assign(probability=np.float32([np.nan, 0.5, np.nan] * 2))
    whole = town("abd", "acd")
    result = run(filled)
    assert result.paths == ["ad"] * 2 and result.report["cleaning"]["filled"] == 2
    assert pd.read_csv(result.out / "people.csv")["visits"].tolist() == [2, 2]
    assert run(filled, include_filled=True).paths == ["abd", "acd"]
    for include, steps, checkins in [(False, 2, 4), (True, 4, 6)]:
        report = run(whole, filled, filled, reveal="checkins", include_filled=include).report
        assert (report["chain"]["steps"], report["checkins"][1]) == (steps, checkins)
    with pytest.raises(InputError, match="filled in every record of the population"):
        run(whole, whole.assign(probability=np.float32(0.5)))
