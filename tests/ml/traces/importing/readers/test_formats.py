import json
import os
from datetime import date
from pathlib import Path

import pandas as pd
import pytest

from ml.contract import InputError
from ml.traces.geometry import cartesian, distance
from tests.ml.traces.importing.samples import (
    FILES,
    LOCAL,
    TABLE,
    TEXT,
    csv,
    gpx,
    points,
    sheet_rows,
    workbook,
    written_files,
    zipped,
)

GRID = {"grid_longitude": 136.9, "grid_latitude": 35.1, "first_date": date(2020, 3, 2)}


def assert_is_the_table(imported):
    found = imported.records[["person", "instant", "latitude", "longitude"]].set_axis(list(TABLE), axis="columns")
    pd.testing.assert_frame_equal(found, TABLE, check_dtype=False, rtol=0, atol=1e-7)
    assert (imported.traces.timezone, imported.rejected) == ("America/Los_Angeles", [])


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_records(run_import, kind):
    assert_is_the_table(run_import(FILES[kind]()))


@pytest.mark.parametrize("kind", [kind for kind in FILES if "ines" not in kind])  # those lose only their last row
def test_a_file_that_was_cut_short_is_refused(run_import, kind):
    content = FILES[kind]()
    with pytest.raises(InputError, match=r"cut short|damaged"):
        run_import(content[: len(content) * 2 // 3])


def test_a_folder_of_files_and_zips_is_one_data_set(run_import, tmp_path):
    (folder := tmp_path / "upload").mkdir()
    (folder / "a.csv").write_bytes(csv(TEXT[:1]))
    (folder / "b.zip").write_bytes(zipped({"b.csv": csv(TEXT[1:]), "README.md": "Fixes, by day, of two people"}))
    (folder / "venues.csv").write_text("venue_id,name\n1,Bakery\n")
    assert_is_the_table(imported := run_import(folder))
    assert imported.report["files"] == ["a.csv", "b.zip/b.csv"]
    assert imported.report["passed_over"].keys() == {"b.zip/README.md", "venues.csv"}


def test_a_rejected_row_names_its_own_file_and_line(run_import):
    imported = run_import(zipped({"a.csv": csv(), "later/b.csv": csv(TEXT[:1]) + b"\n8,never,37,-122\n"}))
    assert [(row["file"], row["line"]) for row in imported.rejected] == [("later/b.csv", "2"), ("later/b.csv", "4")]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (csv(TEXT.rename(columns={"timestamp": "local_time"})), "the same header"),
        (csv(TEXT.drop(columns="latitude")), "b.csv: The column 'latitude'"),
        (b"<html lang='en'>Not found</html>", "b.csv: The file is XML or HTML"),
    ],
)
def test_a_file_of_records_is_never_dropped_silently(run_import, other, message):
    with pytest.raises(InputError, match=message):
        run_import(zipped({"a.csv": csv(pd.concat([TEXT] * 3)), "b.csv": other}))


def test_files_named_after_days_are_not_taken_for_people(run_import):
    archive = zipped({f"2023-05-{day}.csv": csv(TEXT.iloc[:, 1:]) for day in (13, 14)})
    with pytest.raises(InputError, match="--person-column"):
        run_import(archive)
    assert run_import(archive, person_column="file name").metrics["people"] == 2


@pytest.mark.parametrize(("name", "whole"), [("{}.gpx", "folder name"), ("{}/track.gpx", "file name")])
def test_files_that_follow_one_another_are_not_taken_for_people(run_import, name, whole):
    archive = zipped({name.format("ride"): gpx(TABLE[::2]), name.format("run"): gpx(TABLE[1::2])})
    with pytest.raises(InputError, match=f'one person.s.*?--person-column "{whole}"'):
        run_import(archive)
    assert run_import(archive, person_column=whole).metrics["people"] == 1


def test_files_that_start_at_one_instant_are_people(run_import):
    assert run_import(zipped({"ana.gpx": gpx(TABLE[:1]), "ben.gpx": gpx(TABLE[:1])})).metrics["people"] == 2


def test_names_that_are_not_recognised_come_with_their_remedy(run_import):
    with pytest.raises(InputError, match='--person-column "file name"'):
        run_import(["time,lat,lon,provider", "1684009260,48.2,16.3,gps"])
    with pytest.raises(InputError, match=r"No person.*--encoding"):
        run_import("кто,когда,широта,долгота\na,1684009260,48.2,16.3\n".encode("cp1251"))


def test_several_sheets_need_a_setting(run_import):
    book = workbook({"May": sheet_rows(LOCAL[:1]), "June": sheet_rows(LOCAL[1:])})
    with pytest.raises(InputError, match="--sheet"):
        run_import(book)
    assert run_import(book, sheet="June").metrics["rows_kept"] == 3
    assert_is_the_table(run_import(book, sheet="*"))


def test_an_id_too_long_for_a_spreadsheet_is_rejected(run_import):
    header, first, second, *_ = sheet_rows()
    assert "rounded" in run_import(workbook({"A": [header, first, [1234567890123450000, *second[1:]]]})).reasons[3]


def test_several_layers_need_a_setting(run_import):
    def write(path):
        points().to_file(path, layer="fixes")
        points()[:1].to_file(path, layer="homes")

    package = written_files("a.gpkg", write)["a.gpkg"]
    with pytest.raises(InputError, match="--layer"):
        run_import(package)
    assert_is_the_table(run_import(package, layer="fixes"))


def test_features_that_are_no_points_are_rejected(run_import):
    collection = json.loads(points().to_json())
    collection["features"][1]["geometry"] = {"type": "LineString", "coordinates": [[1, 2], [3, 4]]}
    collection["features"][2]["geometry"] = None
    assert run_import(json.dumps(collection)).reasons == {
        2: "The geometry is not a point",
        3: "A coordinate is missing",
    }


def test_a_broken_json_line_is_the_only_one_rejected(run_import):
    lines = FILES["JSON Lines"]().decode().splitlines()
    assert list(run_import([*lines[:2], lines[2][:20], lines[3]]).reasons) == [3]


def test_waypoints_beside_a_track_are_not_records(run_import):
    imported = run_import(gpx(TABLE, '<wpt lat="37.7" lon="-122.4"><time>2023-05-13T01:00:00Z</time></wpt>'))
    assert (imported.metrics["rows_kept"], "waypoint" in imported.reasons[2]) == (4, True)


def test_a_grid_needs_its_origin_and_first_date(run_import):
    rows = ["uid,d,t,x,y", "0,0,0,1,1", "0,1,47,3,1", "0,2,1,3,5", "0,3,0,999,999", "0,3,48,1,1"]
    with pytest.raises(InputError, match=r"--grid-longitude.*--first-date"):
        run_import(rows)
    imported = run_import(rows, **GRID)
    assert list(imported.traces.local_times().dt.strftime("%d %H:%M")) == ["02 00:00", "03 23:30", "04 00:30"]
    assert (imported.traces.timezone, imported.records.longitude[0]) == ("Asia/Tokyo", 136.9)
    places = cartesian(imported.records)
    assert distance(places[:-1], places[1:]) == pytest.approx([1000, 2000], rel=0.005)
    assert "masked" in imported.reasons[5]
    assert "within the grid" in imported.reasons[6]


@pytest.mark.slow
@pytest.mark.skipif("MOBILITYWEB_BENCH_DATA" not in os.environ, reason="MOBILITYWEB_BENCH_DATA is not set")
def test_the_cabs_import_as_they_were_published(run_import):
    imported = run_import(Path(os.environ["MOBILITYWEB_BENCH_DATA"]) / "data/gps/sf-cabs-three-raw.zip")
    assert (imported.metrics["rows_kept"], imported.metrics["people"]) == (50_911, 3)


def test_the_folder_name_is_that_of_the_level_at_which_the_files_differ(run_import):
    paths = ["ana/rides/a.gpx", "ana/rides/b.gpx", "ben/rides/c.gpx", "ben/rides/d.gpx"]
    archive = zipped({path: gpx(TABLE[at : at + 1]) for at, path in enumerate(paths)})
    with pytest.raises(InputError, match='--person-column "folder name"'):
        run_import(archive)
    assert list(run_import(archive, person_column="folder name").records.person) == ["ana", "ana", "ben", "ben"]
