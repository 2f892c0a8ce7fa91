import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.entropy import scores
from tests.ml.entropy.toy_data import make_dataset, make_records, make_zones, random_paths


def test_trajectories_are_cut_at_stays_and_gaps(run):
    day = make_records("aabcccdeefg", minutes=[0, 30, 31, 32, 45, 60, 61, 62, 68, 69, 500])
    assert run(day).paths == ["abc", "cdef", "g"]
    assert run(day, stay_minutes=5, gap_minutes=1000, silence_minutes=1000).paths == ["abc", "cde", "efg"]


def test_the_files_trajectories_are_kept_whole_unless_that_is_switched_off(run):
    days = pd.concat([make_records("abbc", person, "1", minutes=[0, 1, 40, 900]) for person in "pq"])
    result = run(days, silence_minutes=1000)
    assert result.paths == ["abc", "abc"] and result.table.index.is_unique
    assert run(days, own_trajectories=False).paths == ["ab", "c"] * 2


def test_no_step_skips_over_one_of_the_files_trajectories(run):
    assert run(make_records("abcdef", trajectory=[None, None, "t", "t", None, None])).paths == ["cd", "ab", "ef"]


def test_records_outside_the_zones_are_skipped(run):
    zones = make_zones("abc")
    result = run(make_dataset("axbc", "xy", "bc", "z"), zones=zones, max_speed=1e6)
    assert result.paths == ["abc", "", "bc", ""] and result.report["outside"] == 4
    assert result.table["reason"].iloc[1] == scores.OUTSIDE
    away = make_records("abxxbc", trajectory="t", minutes=[0, 1, 3, 300, 301, 305])
    assert run(away, zones=zones, max_speed=1e6).rows["minutes"][0].tolist() == [1, 6, 0]
    with pytest.raises(InputError, match="No record lies in a zone"):
        run(make_dataset("xy"), zones=zones)
    with pytest.raises(InputError, match="not both"):
        run(make_dataset("ab"), zones=zones, h3=8)


def test_too_many_zones_are_refused_with_advice(run, monkeypatch):
    monkeypatch.setattr("ml.entropy.data.MAX_STATES", 2)
    with pytest.raises(InputError, match="lower H3 resolution"):
        run(make_dataset("abc"))


def test_the_order_of_rows_changes_nothing(run):
    dataset = make_dataset(*random_paths())
    shuffled = dataset.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(run(dataset, reveal="random").table, run(shuffled, reveal="random").table)


def test_filled_records_are_left_out_of_every_input_unless_asked_for(run):
    filled = make_dataset("abd", "acd").assign(probability=np.float32([np.nan, 0.5, np.nan] * 2))
    unconditional = make_dataset("abd", "acd")
    result = run(filled)
    assert result.paths == ["ad"] * 2 and result.report["cleaning"]["filled"] == 2
    assert pd.read_csv(result.out / "people.csv")["visits"].tolist() == [2, 2]
    assert run(filled, include_filled=True).paths == ["abd", "acd"]
    for include, P, checkins in [(False, 2, 4), (True, 4, 6)]:
        report = run(unconditional, filled, filled, reveal="checkins", include_filled=include).report
        assert (report["chain"]["steps"], report["checkins"][1]) == (P, checkins)
    with pytest.raises(InputError, match="filled in every record of the population"):
        run(unconditional, unconditional.assign(probability=np.float32(0.5)))


def test_each_way_to_reveal(run):
    day = make_records("abccdefg", minutes=[0, 1, 2, 8, 9, 10, 11, 12])

    def revealed(**settings):
        return np.flatnonzero(run(day, **settings).rows["shown"][0]).tolist()

    assert revealed(every=2) == [2, 4]
    assert revealed(reveal="stays") == [2]
    assert (revealed(reveal="random", share=0), revealed(reveal="random", share=1)) == ([], [1, 2, 3, 4, 5])
    assert revealed(reveal="random", share=0.5) == revealed(reveal="random", share=0.5)
    # Early, in the wrong zone, on time, too late, and somebody else's.
    checkins = pd.concat([make_records("bzef", minutes=[-5, 9, 10, 60]), make_records("d", "q", minutes=[9])])
    assert revealed(reveal="checkins", checkins=checkins) == [1, 4]
    assert run(day, reveal="checkins", checkins=checkins).report["checkins"] == [2, 5]
