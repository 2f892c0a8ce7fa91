from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from ml.forecasting.cohort import Census
from ml.forecasting.guessing import guess
from ml.forecasting.lessons import Lessons
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.preview import preview_training
from ml.forecasting.sequences import ELSEWHERE, MISSING
from ml.forecasting.splitting import deal, make_split
from ml.traces.clock import Clock
from ml.traces.records import Traces, read_chunks
from ml.traces.slots import Sightings
from ml.traces.zones import Cells, Polygons
from tests.ml.forecasting.making import CELLS, commuters, records, shaken, written

NOBODY = pd.Index([])
TWO_ZONES = Polygons(Cells(8).shapes(CELLS[:2]).rename("geometry").rename_axis("zone").reset_index())


def read(traces, zones=None, minutes=30):
    return Sightings.read([traces], zones or Cells(8), Clock(minutes))


def cells(sequences):
    return [code if code < 0 else CELLS.index(sequences.zones[code]) for code in sequences.codes]


def test_a_slot_holds_its_last_zone_by_local_time_whatever_the_order_of_rows():
    rows = [("a", "2024-05-06 04:44", 2), ("a", "2024-05-06 04:15", 1), ("a", "2024-05-06 05:45", 3)]
    sequences = read(records(rows, "Asia/Kathmandu")).sequences()  # 5:45 ahead, so these are 10:29, 10:00 and 11:30
    assert cells(sequences) == [2, MISSING, MISSING, 3]
    assert sequences.clock.start_of(sequences.firsts[0]) == np.datetime64("2024-05-06T10:00")
    assert sequences.firsts[0] % 336 == 20  # a Monday


def test_the_hour_that_clocks_repeat_takes_its_later_record():
    rows = [("a", "2024-10-27 00:20", 1), ("a", "2024-10-27 01:10", 2)]  # 2:20 in summer time, then 2:10
    assert cells(read(records(rows, "Europe/Vienna")).sequences()) == [2]


def test_a_record_outside_every_zone_gives_way_to_one_inside():
    rows = [
        ("a", f"2024-05-06 {time}", cell) for time, cell in [("10:00", 0), ("10:05", 1), ("10:20", 30), ("10:40", 30)]
    ]
    assert cells(read(records(rows), TWO_ZONES).sequences()) == [1, ELSEWHERE]


def test_filled_records_are_no_sightings():
    traces = records([("a", "2024-05-06 10:00", 0), ("a", "2024-05-06 10:40", 1)])
    sightings = read(Traces(traces.records.assign(probability=[None, 0.9])))
    assert (cells(sightings.sequences()), sightings.filled_records) == ([0], 1)


def test_streaming_gives_the_same_sequences(tmp_path):
    (traces := commuters(5, 2)).write(tmp_path)
    whole, streamed = (
        read(traces).sequences(),
        Sightings.read(read_chunks(tmp_path, 50), Cells(8), Clock(30)).sequences(),
    )
    assert (cells(streamed), list(streamed.people)) == (cells(whole), list(whole.people))


def test_the_papers_figure_has_its_occupancy_and_a_stray_date_does_not_lower_it():
    times = pd.date_range("2024-05-06", periods=8, freq="30min")[[0, 1, 3, 6, 7]]
    rows = [*(("a", time, 0) for time in times), ("a", pd.Timestamp("1970-01-01"), 0)]
    assert Census(read(records(rows)), TrainPmtParameters()).people["occupancy"].tolist() == [0.625]


def test_sparse_data_gets_advice_that_works(run):
    hourly = commuters()  # so at most 40% of the half hours
    report = run(preview_training, TrainPmtParameters(), dataset=hourly).report
    assert (report["people"], report["passing"]) == (12, 0)
    assert "too sparse" in report["problem"]
    assert "“Slot length” of 30 minutes and a “Least occupancy” of 0.3, 12 people" in report["problem"]
    for row in report["alternatives"]:
        settings = TrainPmtParameters(min_occupancy=row["min_occupancy"])
        assert len(Census(read(hourly, minutes=row["slot_minutes"]), settings).passing) == row["people"]
    advised = run(preview_training, TrainPmtParameters(min_occupancy=0.3), dataset=hourly).report
    assert "problem" not in advised
    assert advised["parts"] == {"train": 7, "validation": 1, "test": 4}


@pytest.mark.parametrize(
    ("traces", "zones", "words"),
    [
        (commuters(2), None, "too few people"),
        (commuters(days=3), None, "Lower “Fewest days” to 3"),
        (commuters(first_home=5), TWO_ZONES, "covers this data"),
        (records((person, f"2024-05-{day:02}", 0) for person in "abc" for day in (1, 20)), None, "suits linking"),
    ],
)
def test_other_obstacles_are_named(traces, zones, words):
    with pytest.raises(InputError, match=words):
        Census(read(traces, zones, 60), TrainPmtParameters()).passing_sightings()


def test_three_folds_test_everyone_once_whatever_their_order():
    people = pd.Index([f"{number:03}" for number in range(31)])
    folds = [deal(people, TrainPmtParameters(fold=fold), NOBODY) for fold in (1, 2, 3)]
    assert (sum(parts == "test" for parts in folds) == 1).all()
    assert (deal(people[::-1], TrainPmtParameters(), NOBODY)[::-1] == folds[0]).all()
    assert (deal(people, TrainPmtParameters(seed=1), NOBODY) != folds[0]).any()


def split_of(traces, minutes=60, **settings):
    split = make_split(read(traces, minutes=minutes), TrainPmtParameters(**settings), NOBODY)
    return split, split.sightings.clock.text_of(split.cutoff)


@pytest.mark.parametrize(
    ("days", "cutoff"),
    [(1, "2024-05-06T18:00"), (2, "2024-05-07T00:00"), (7, "2024-05-12T00:00"), (30, "2024-05-30T00:00")],
)
def test_about_a_fifth_of_the_dates_is_held_out_however_short_the_data(days, cutoff):
    hours = pd.date_range("2024-05-06", periods=24 * days, freq="h")
    split, found = split_of(records((person, hour, 0) for person in "abc" for hour in hours))
    parts = split.parts()
    assert found == cutoff
    assert [*parts.train.lasts, *parts.validation.lasts] == [split.cutoff - 1] * 2
    assert parts.test.lengths.tolist() == [len(hours)]


def test_the_cutoff_leaves_something_to_test_and_nobody_is_trained_on_who_came_after_it():
    traces = commuters()
    split, _ = split_of(traces)
    person, day = traces.records["person"], traces.records["instant"].dt.day
    late = split.ids("validation")[0]
    uneven = Traces(traces.records[~(person.isin(split.ids("test")) & (day > 10)) & ~((person == late) & (day < 12))])
    split, cutoff = split_of(uneven)
    assert (cutoff, list(split.ids("unused"))) == ("2024-05-10T00:00", [late])
    assert split.sizes() == {"train": 6, "validation": 1, "test": 4}
    with pytest.raises(InputError, match="No test person is seen from 2024-05-13 on"):
        split_of(uneven, test_days=2)


def test_the_preview_names_the_cutoff_or_asks_for_fewer_days(run):
    fits, too_many = (
        run(preview_training, TrainPmtParameters(slot_minutes=60, test_days=days), dataset=commuters()).report
        for days in (1, 9)
    )
    assert fits["cutoff"] == "2024-05-14T00:00"
    assert "lower “Held-out days”" in too_many["problem"]
    assert too_many["asks"] == ["test_days", "fold"]


@pytest.mark.parametrize("two_way", [False, True])
def test_a_batch_asks_only_for_known_slots_that_it_does_not_show(two_way):
    sequences, network = written("ab.cd", "efg" * 20, first=100), shaken(two_way=two_way)
    batch = Lessons(sequences, network.shape, 200, np.ones(7)).batch(np.random.default_rng(0))
    is_short = ((batch.codes < 4) & (batch.targets < 4)).all(1) & (batch.firsts == 100)
    assert 0 < is_short.sum() < 200
    truth = sequences.windows(np.where(is_short, 0, 1), batch.firsts - 100 + (not two_way), 24)
    asked = batch.targets >= 0
    assert (batch.targets == truth)[asked].all()
    assert (batch.codes[asked] == MISSING).all() if two_way else (asked == (truth >= 0)).all()


@pytest.mark.parametrize("context", [6, 7, 24])
def test_a_long_sequence_is_scored_without_its_future_or_its_neighbours(context):
    network, random = shaken(context=context), np.random.default_rng(0)
    sequences = written(*("".join(random.choice(list("abcdefgh."), length)) for length in (70, 3, 41)))
    wanted = sequences.positions > 0
    before = guess(network, sequences, wanted)
    for cut in (1, 12, 24, 25, 69):
        is_changed = (np.arange(114) >= cut) & (sequences.rows == 0)
        changed = replace(sequences, codes=np.where(is_changed, (sequences.codes + 2) % 7, sequences.codes))
        differs = ~np.isclose(guess(network, changed, wanted).chances, before.chances, rtol=0, atol=1e-6)
        assert not differs[:cut].any()  # up to the guess for the first changed slot itself
        assert differs[cut:69].any() == (cut < 69)
        assert not differs[69:].any()
