import json
from itertools import compress

import numpy as np
import pandas as pd
import pytest

from tests.ml.entropy.toy_data import CELLS, make_dataset, make_records, make_zones

# The zones lie 1.1 km apart, so a zone a minute is 67 km/h.
ROAD = "abcdefgh"
BACKGROUND = make_dataset(*[ROAD] * 5)


def with_background(*records):
    return pd.concat([BACKGROUND, *records])


def paths_of_p(loaded):
    return list(compress(loaded.paths, loaded.dataset.trajectories["person"] == "p"))


def test_a_speed_outlier_is_dropped_unless_the_limit_is_raised(load):
    records = with_background(make_records("abzcd"))
    loaded = load(records)
    assert paths_of_p(loaded) == ["abcd"] and CELLS["z"] not in loaded.vocabulary.ids
    assert paths_of_p(load(records, max_speed=2000)) == ["abzcd"]


def test_the_job_cleans_the_data_and_the_population_and_counts_what_it_did(run):
    outlier, silence = make_records("abzcd"), make_records("abef", "q", minutes=[0, 1, 20, 21])
    result = run(with_background(outlier, silence), with_background(outlier, make_records("bczde", "r")), folds=2)
    assert (result.metrics["records_dropped"], result.metrics["silences_cut"]) == (1, 1)
    assert result.report["population_cleaning"]["wild"] == 2 and CELLS["z"] not in result.chains.zones


@pytest.mark.parametrize("minutes", [[0, 0, 60, 60], np.arange(4) / 60])
def test_a_coarse_or_nominal_clock_gives_no_outliers(load, minutes):
    paths = ["abcd", "bcde", "cdef", "defg", "efgh", "fghz"]
    loaded = load(pd.concat(make_records(path, path, minutes=minutes) for path in paths))
    assert ["".join(sorted(path)) for path in loaded.paths] == paths
    json.dumps(loaded.cleaning, allow_nan=False)  # an infinite limit must still fit in the report


def test_the_speed_limit_adapts_to_fast_travellers(load):
    cleaning = load(make_dataset(*["aeimquy"] * 3, "aeiyquy")).cleaning  # 270 km/h
    assert cleaning["wild"] == 1 and 500 < cleaning["max_speed"] < 600


def test_no_speed_is_taken_across_a_gap_or_between_the_files_trajectories(load):
    flown = make_records("abcd", minutes=[0, 1, 420, 421])
    flown.loc[2:, "longitude"] += 90
    assert load(with_background(flown)).cleaning["wild"] == 0
    simultaneous = with_background(make_records("abc", trajectory="u"), make_records("xyz", trajectory="v"))
    assert paths_of_p(load(simultaneous)) == ["abc", "xyz"]


@pytest.mark.parametrize("trajectory", [None, "trip"])
def test_dense_gps_is_cut_at_a_silence_between_zones_but_not_within_one(load, trajectory):
    records = with_background(make_records("abbcfg", trajectory=trajectory, minutes=[0, 1, 11, 12, 22, 23]))
    loaded = load(records)
    assert paths_of_p(loaded) == ["abc", "fg"]
    assert (loaded.cleaning["cuts"], loaded.cleaning["silence_minutes"]) == (1, 3)
    assert not trajectory or {"t0", "trip", "trip part 2"} < set(loaded.dataset.trajectories["id"])
    assert paths_of_p(load(records, silence_minutes=10)) == ["abcfg"]


def test_checkins_hours_apart_are_not_cut(load):
    minutes = np.cumsum([0, 10, 200, 30, 5, 300, 60, 15])
    assert load(pd.concat(make_records(ROAD, person, minutes=minutes) for person in "pq")).paths == [ROAD] * 2


def test_a_device_that_reports_seldom_keeps_its_steps(load):
    records = with_background(make_records("abcdefghijkl", minutes=10 * np.arange(12)))
    assert paths_of_p(load(records)) == ["abcdefghijkl"]


def test_a_long_time_outside_the_zones_cuts_the_trajectory(load):
    assert paths_of_p(load(with_background(make_records("ghijkjigf")), make_zones(ROAD))) == ["gh", "gf"]
