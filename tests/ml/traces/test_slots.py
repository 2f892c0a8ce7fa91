import numpy as np

from ml.traces.records import Traces, read_chunks
from ml.traces.slots import MISSING, OUTSIDE_ZONES, SlotClock, SlotObservations
from ml.traces.zones import Cells
from tests.ml.pmt.factories import CELLS, TWO_ZONES, commuters, observe, records


def cells(sequences):
    return [code if code < 0 else CELLS.index(sequences.zones[code]) for code in sequences.codes]


def test_a_slot_holds_its_last_zone_by_local_time_whatever_the_order_of_rows():
    rows = [("a", "2024-05-06 04:44", 2), ("a", "2024-05-06 04:15", 1), ("a", "2024-05-06 05:45", 3)]
    sequences = observe(records(rows, "Asia/Kathmandu")).sequences()  # 5:45 ahead, so these are 10:29, 10:00 and 11:30
    assert cells(sequences) == [2, MISSING, MISSING, 3]
    assert sequences.clock.start_of(sequences.first_slots[0]) == np.datetime64("2024-05-06T10:00")
    assert sequences.first_slots[0] % 336 == 20  # a Monday


def test_the_hour_that_clocks_repeat_takes_its_later_record():
    rows = [("a", "2024-10-27 00:20", 1), ("a", "2024-10-27 01:10", 2)]  # 2:20 in summer time, then 2:10
    assert cells(observe(records(rows, "Europe/Vienna")).sequences()) == [2]


def test_a_record_outside_every_zone_gives_way_to_one_inside():
    rows = [
        ("a", f"2024-05-06 {time}", cell) for time, cell in [("10:00", 0), ("10:05", 1), ("10:20", 30), ("10:40", 30)]
    ]
    assert cells(observe(records(rows), TWO_ZONES).sequences()) == [1, OUTSIDE_ZONES]


def test_imputed_records_are_no_observations():
    traces = records([("a", "2024-05-06 10:00", 0), ("a", "2024-05-06 10:40", 1)])
    observations = observe(Traces(traces.records.assign(probability=[None, 0.9])))
    assert (cells(observations.sequences()), observations.imputed_records) == ([0], 1)


def test_streaming_gives_the_same_sequences(tmp_path):
    (traces := commuters(5, 2)).write(tmp_path)
    whole, streamed = (
        observe(traces).sequences(),
        SlotObservations.read(read_chunks(tmp_path, 50), Cells(8), SlotClock(30)).sequences(),
    )
    assert (cells(streamed), list(streamed.people)) == (cells(whole), list(whole.people))
