"""Files that parse without an error, but would give wrong numbers."""

import pytest

from ml.contract import InputError

pytestmark = pytest.mark.slow  # many edge cases, each a whole import

HEADER = "user_id,timestamp,latitude,longitude"


def rows(*people):
    return [HEADER, *(f"{person},2023-05-13 15:21,40.7,-73.9" for person in people)]


def test_dates_at_midnight_are_not_taken_for_times(run_import):
    lines = ["user_id,date,hour,lat,lon", "a,2023-05-13 00:00:00,15,40.7,-73.9", "a,2023-05-14 00:00:00,18,40.7,-73.9"]
    with pytest.raises(InputError, match=r"is midnight.*--time-column"):
        run_import(lines)
    assert run_import(lines, time_column="date").local_hours == ["00:00", "00:00"]


@pytest.mark.parametrize("names", ["Time (EST),note", "time [America/New_York],note", "time,timezone", "time,tz_name"])
def test_a_hinted_zone_needs_a_setting(run_import, names):
    lines = [f"user_id,{names},lat,lon", "a,2023-05-13 15:21,EST,34.05,-118.2"]
    with pytest.raises(InputError, match="--timezone"):
        run_import(lines)
    assert run_import(lines, timezone="America/New_York").instants == ["2023-05-13 19:21:00"]


@pytest.mark.parametrize(
    ("names", "flag"),
    [
        ("lat,Longitude (W),accuracy", "--longitude-column"),
        ("Latitude (°S),lon,accuracy", "--latitude-column"),
        ("lat [rad],lon,accuracy", "--latitude-column"),
        ("lat,lon,Accuracy (ft)", "--accuracy-column"),
    ],
)
def test_a_conflicting_unit_in_a_column_name_needs_a_setting(run_import, names, flag):
    with pytest.raises(InputError, match=flag):
        run_import([f"user,timestamp,{names}", "a,2023-05-13 15:21,40.7,73.9,100"])


def test_a_compatible_unit_in_a_column_name_is_accepted(run_import):
    lines = ["user,timestamp,Latitude (deg N),Longitude (WGS84),Accuracy (m)", "a,2023-05-13 15:21,40.7,-73.9,100"]
    assert run_import(lines).records[["latitude", "longitude", "accuracy"]].to_numpy().tolist() == [[40.7, -73.9, 100]]


def test_a_placeholder_is_not_a_person(run_import):
    imported = run_import(rows("#REF!", "#DIV/0!", "#NAME?", "00000000-0000-0000-0000-000000000000", "0", "#12"))
    assert sorted(imported.records.person) == ["#12", "0"]


def test_a_kind_of_device_is_not_a_person(run_import):
    with pytest.raises(InputError, match="--person-column"):
        run_import(["id,device,timestamp,lat,lon", "1,iPhone,2023-05-13 15:21,40.7,-73.9"])


def test_one_id_in_two_spellings_is_noted(run_import):
    assert "Both '7' and '7.0'" in run_import(rows("7", "7.0", "8")).notes
    assert "Both" not in run_import(rows("7", "8.0")).notes


def test_one_stray_date_does_not_decide_the_order_of_all(run_import):
    dates = [f"0{month}/0{day}/2023" for month in (3, 4) for day in range(1, 9)] + ["13/04/2023"]
    lines = [HEADER, *(f"a,{date} 10:00,40.7,-73.9" for date in dates)]
    with pytest.raises(InputError, match=r"13/04/2023.*--date-order"):
        run_import(lines)
    assert list(run_import(lines, date_order="month-first").reasons) == [18]


@pytest.mark.parametrize(("other", "is_alike"), [("Ana", True), ("ana.", True), ("\uff41na", True), ("anna", False)])
def test_ids_that_may_be_one_person_stay_apart_and_are_noted(run_import, other, is_alike):
    imported = run_import(["user,time,lat,lon", *(f"{person},1684009260,48.2,16.3" for person in ("ana", other))])
    assert (imported.metrics["people"], "differ from another only" in imported.notes) == (2, is_alike)


@pytest.mark.parametrize("settings", [{}, {"date_order": "day-first"}])
def test_dates_that_a_spreadsheet_half_converted_are_refused(run_import, settings):
    def lines(*dates):
        return [HEADER, *(f"a,{date} 10:00,40.7,-73.9" for date in dates)]

    with pytest.raises(InputError, match=r"2023-11-05.*swaps their day and month"):
        run_import(lines("2023-11-05", "2023-12-05", "13/05/2023", "14/05/2023"), **settings)
    assert len(run_import(lines("2023-05-12", "2023-05-13", "14/05/2023"), **settings).records) == 3


def test_a_short_year_that_seems_to_come_first_needs_a_setting(run_import):
    lines = [HEADER, *(f"a,23-05-{day} 10:00,40.7,-73.9" for day in (13, 14))]
    with pytest.raises(InputError, match=r"year may come first.*--time-format"):
        run_import(lines)
    assert run_import(lines, time_format="%y-%m-%d %H:%M").instants == ["2023-05-13 14:00:00", "2023-05-14 14:00:00"]


@pytest.mark.parametrize("time", ["2023-05-13 15:21", "1684009260"])
def test_the_first_row_of_a_narrow_file_is_no_header(run_import, time):
    lines = [f"{person},{time},POINT (-73.9 40.7)" for person in "ab"]
    assert list(run_import(lines, person_column="1", time_column="2", point_column="3").records.person) == ["a", "b"]
    with pytest.raises(InputError, match="Move it to the top"):
        run_import([lines[0], "user,time,wkt", lines[1]])


def test_created_at_is_not_taken_for_the_time_of_the_visit(run_import):
    lines = ["user,date,created_at,lat,lon", "a,2023-05-13 15:21,2024-01-01 03:00,40.7,-73.9"]
    with pytest.raises(InputError, match=r"'created_at' may only say.*--time-column"):
        run_import(lines)
    assert run_import(lines, time_column="date").local_hours == ["15:21"]


@pytest.mark.parametrize("sides", ["N/S,E/W", "GPSLatitudeRef,GPSLongitudeRef", "lat_dir,lon_dir"])
def test_hemispheres_in_columns_of_their_own_need_a_setting(run_import, sides):
    lines = [f"user,time,lat,lon,{sides}", "a,1684009260,40.7,-73.9,N,W"]
    with pytest.raises(InputError, match="gives a hemisphere"):
        run_import(lines)
    assert list(run_import(lines, longitude_column="lon", latitude_column="lat").records.longitude) == [-73.9]
