import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from ml.traces.geometry import BLOCK_ROWS, EARTH_RADIUS, cartesian, distance
from ml.traces.records import Traces
from ml.traces.trajectories import cut_records


def traces(*times, timezone="UTC", **columns):
    instants = pd.to_datetime([f"2024-03-{time}" for time in times], utc=True)
    return Traces(
        pd.DataFrame({"person": "a", "instant": instants, "longitude": 0.0, "latitude": 0.0} | columns), timezone
    )


def numbers(dataset, **rule):
    return cut_records(dataset, **rule)["number"].tolist()


def test_periods_are_fixed_quarters_of_a_day_not_gaps():
    assert numbers(traces("01 00:00", "01 05:59", "01 06:00", "02 06:00")) == [0, 0, 1, 2]


def test_periods_follow_the_local_clock_across_daylight_saving():
    # New York sprang forward on 10 March: 10:00 UTC was 05:00 the day before, and 06:00 on that day.
    dataset = traces("09 09:30", "09 10:00", "10 09:30", "10 10:00", timezone="America/New_York")
    assert numbers(dataset) == [0, 0, 1, 2]


def test_a_records_own_offset_beats_the_time_zone():
    assert numbers(traces("01 04:30", "01 05:30", utc_offset=3600)) == [0, 1]


def test_a_jump_of_over_50_km_cuts():
    dataset = traces("01 01:00", "01 02:00", "01 03:00", latitude=[0, 0.449, 0.9])
    assert numbers(dataset) == [0, 0, 1]
    assert numbers(dataset, kilometres=51) == [0, 0, 0]


def test_the_date_line_is_no_jump():
    assert numbers(traces("01 01:00", "01 02:00", longitude=[179.99, -179.99])) == [0, 0]


@pytest.mark.parametrize("column", [{"person": ["7", "007"]}, {"split": ["train", "test"]}])
def test_no_trajectory_spans_two_people_or_two_parts(column):
    assert numbers(traces("01 01:00", "01 02:00", **column)) == [0, 1]


def test_the_files_trajectories_stay_whole_and_their_ids_may_restart():
    dataset = traces("01 01:00", "05 01:00", "01 01:00", person=["a", "a", "b"], trajectory="1", latitude=[0, 40, 0])
    assert numbers(dataset) == [0, 0, 1]


def test_records_with_neither_person_nor_trajectory_are_left_out():
    assert numbers(traces("01 01:00", "01 02:00", person=None, trajectory=["t", None])) == [0]
    assert numbers(traces("01 01:00", person=None)) == []


def test_records_at_one_instant_come_in_the_same_order_from_any_file():
    forth, back = (traces("01 01:00", "01 01:00", venue=venues) for venues in (["x", "y"], ["y", "x"]))
    assert cut_records(forth)["venue"].tolist() == cut_records(back)["venue"].tolist()


def test_distances_agree_with_pyproj():
    random = np.random.default_rng(0)
    a, b = (pd.DataFrame(random.uniform(-1, 1, (50, 2)) * [180, 90], columns=["longitude", "latitude"]) for _ in "ab")
    expected = Geod(ellps="WGS84").inv(a["longitude"], a["latitude"], b["longitude"], b["latitude"])[2]
    assert distance(cartesian(a), cartesian(b)) == pytest.approx(expected, rel=0.006)


def test_points_are_exact_at_the_poles_and_the_antimeridian_and_in_every_block():
    degrees = np.random.default_rng(0).uniform(-1, 1, (BLOCK_ROWS + 9, 2)) * [180, 90]
    degrees[:5] = [[180, 0], [-180, 45], [0, 90], [77, -90], [0, 0]]
    east, north = np.radians(degrees).T
    expected = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    points = cartesian(pd.DataFrame(degrees, columns=["longitude", "latitude"]))
    assert np.abs(points - EARTH_RADIUS * expected).max() < 1e-7
