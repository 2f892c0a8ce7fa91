"""Files in layouts that went wrong for their users. They are not part of the project."""

import os
from pathlib import Path

import pytest

from ml.contract import InputError

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("MOBILITYWEB_BENCH_DATA" not in os.environ, reason="MOBILITYWEB_BENCH_DATA is not set"),
]

QUESTIONS = {  # the flag that the refusal names, and the answer
    "gmt-without-zone.csv": ("--clock", {"clock": "utc"}),
    "point-lat-first.txt": ("--axis-order", {"axis_order": "latitude-first"}),
    "activities": ('--person-column "folder name"', {"person_column": "folder name"}),
    "20240514.csv": ('--person-column "file name"', {"person_column": "file name"}),
    "chinese.csv": (
        "--encoding",
        {"encoding": "gbk", "person_column": "1", "time_column": "2", "longitude_column": "3", "latitude_column": "4"},
    ),
}
PATH = [("2024-05-14 07:10:00", 48.205, 16.311), ("2024-05-14 07:20:00", 48.215, 16.331)]
OWNTRACKS = [("2024-05-14 07:00:00", 48.2, 16.3, 15), ("2024-05-14 07:30:00", 48.23, 16.3, 15)]
RESULTS = {  # records, people, and some of the records: instant, latitude, longitude and perhaps accuracy
    "gmt-without-zone.csv": (336, 3, [("2009-03-01 23:10:00", 31.207, 121.414)]),
    "two-clocks.csv": (3, 2, [("2024-05-14 14:00:00", 30.27, -97.74), ("2024-05-15 02:00:00", 30.29, -97.76)]),
    "owntracks.jsonl": (4, 2, OWNTRACKS),
    "owntracks.rec": (4, 1, OWNTRACKS),
    "point-lat-first.txt": (4, 2, [("2014-02-01 07:00:00", 45.46, 9.19)]),
    "null-island.csv": (3, 1, [("2023-10-20 06:00:00", 48.2, 16.3)]),
    "activities": (6, 1, [("2024-05-11 07:00:00", 48.2, 16.3)]),
    "takeout-records.json": (3, 1, [("2023-05-14 07:02:00", 48.203, 16.301)]),
    "timeline-android.json": (5, 1, PATH),
    "timeline-ios.json": (5, 1, [*PATH, ("2024-05-14 05:00:00", 48.201, 16.301)]),
    "porto.csv": (5, 2, [("2014-05-13 16:53:20", 41.55, -8.41), ("2014-05-13 16:53:50", 41.552, -8.412)]),
    "dms.csv": (2, 1, [("2024-05-14 07:01:00", 48.201, 16.301)]),
    "spectus.csv": (2, 1, [("2024-05-14 07:00:00", 30.27, -97.74, 1500), ("2024-05-14 07:10:00", 30.28, -97.74, 10)]),
    "emission.json": (3, 1, [("2024-05-14 07:00:30", 48.201, 16.3, 10)]),
    "20240514.csv": (3, 1, [("2024-05-14 07:02:00", 48.202, 16.3, 8)]),
    "chinese.csv": (2, 1, [("2024-05-14 01:00:00", 22.54, 114.05)]),
}


@pytest.mark.parametrize("name", RESULTS)
def test_each_reported_file_imports_correctly_or_needs_a_setting(run_import, name):
    file = Path(os.environ["MOBILITYWEB_BENCH_DATA"]) / "imports" / "reported" / name
    flag, answer = QUESTIONS.get(name, (None, {}))
    if flag:
        with pytest.raises(InputError, match=flag):
            run_import(file)
    imported, (count, people, some) = run_import(file, **answer), RESULTS[name]
    assert (len(imported.records), imported.metrics["people"]) == (count, people)
    assert name == "porto.csv" or imported.records.trajectory.isna().all()
    values = imported.records[["latitude", "longitude", "accuracy"]].to_numpy().round(6)
    found = {(instant, *row)[: len(some[0])] for instant, row in zip(imported.instants, values, strict=True)}
    assert found >= set(some)
