import numpy as np
import pandas as pd
import pytest

from ml.traces.stays import find_stays

METRE = 1 / 111_195  # in degrees, along the equator


def fixes(minutes, metres, person="a", longitude=0.0):
    return pd.DataFrame(
        {
            "person": person,
            "instant": pd.Timestamp("2024-05-01", tz="UTC") + pd.to_timedelta(list(minutes), unit="m"),
            "longitude": (longitude + np.array(metres, float) * METRE + 180) % 360 - 180,
            "latitude": 0.0,
        }
    )


def test_a_stay_lasts_from_its_first_fix_to_its_last():
    stays = find_stays(fixes([0, 10, 20, 40, 90, 100], [-900, 0, 50, 100, 900, 900]))
    assert stays[["first", "fixes", "minutes"]].to_numpy().tolist() == [[1, 3, 30]]
    assert stays["longitude"][0] == pytest.approx(50 * METRE, abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("min_runs", [1, 8, 1000])
def test_stays_match_a_naive_implementation(monkeypatch, seed, min_runs):
    monkeypatch.setattr("ml.traces.stays.MIN_VECTORISED_RUNS", min_runs)
    rng = np.random.default_rng(seed)
    minutes = rng.integers(1, 9, 500).cumsum()
    metres = (rng.choice([10, 120, 600], 500, p=[0.7, 0.2, 0.1]) * rng.normal(size=500)).cumsum()
    runs = [[0]]
    for row in range(1, 500):
        if abs(metres[row] - metres[runs[-1][0]]) > 200:
            runs.append([])
        runs[-1].append(row)
    expected = [row for run in runs if minutes[run[-1]] - minutes[run[0]] >= 20 for row in run]
    stays = find_stays(fixes(minutes, metres))
    assert [stay.first + step for stay in stays.itertuples() for step in range(stay.fixes)] == expected != []


def test_a_slow_walk_is_no_stay():
    assert find_stays(fixes(range(120), np.arange(120) * 15)).empty


def test_a_long_gap_ends_a_stay():
    records = fixes([0, 30, 600, 630], [0] * 4)
    assert list(find_stays(records)["minutes"]) == [30, 30]
    assert list(find_stays(records, gap_hours=12)["minutes"]) == [630]


def test_noise_does_not_halve_a_stay_that_was_entered_at_its_edge():
    assert list(find_stays(fixes(range(0, 100, 10), [-190, 0, 0, 0, 0, 20, 0, 0, 0, 0]))["minutes"]) == [90]


def test_no_stay_spans_two_people_or_two_anonymous_trajectories():
    records = pd.concat([fixes([0, 15], [0, 0], "007"), fixes([20, 35], [0, 0], "7")])
    assert find_stays(records).empty
    anonymous = records.assign(trajectory=records["person"], person=None)
    assert list(find_stays(anonymous, minutes=15)["fixes"]) == [2, 2]


def test_a_stay_on_the_antimeridian_stays_there():
    stays = find_stays(fixes([0, 15, 30], [-40, 40, 30], longitude=180))
    assert list(stays["longitude"]) == pytest.approx([-180 + 10 * METRE], abs=1e-7)


def test_no_records_have_no_stays_and_unsorted_ones_are_refused():
    assert find_stays(fixes([], [])).empty
    with pytest.raises(ValueError, match="Sort"):
        find_stays(fixes([30, 0], [0, 0]))
