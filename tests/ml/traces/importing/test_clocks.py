"""Local time or UTC for naive times, and the choice between two time columns."""

import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError
from tests.ml.traces.importing.samples import DAY, DENVER, NIGHT, hourly_visits, two_time_columns


@pytest.mark.parametrize("settings", [{}, {"timezone": "Asia/Tokyo"}])
def test_utc_times_read_as_local_fail_the_activity_check(run_import, settings):
    with pytest.raises(InputError, match=r"daily rhythm.*40% .* 0%.*--clock"):
        run_import(hourly_visits(DAY, "UTC"), **settings)


def test_the_clock_setting_overrides_the_activity_check(run_import):
    assert min(run_import(hourly_visits(DAY, "UTC"), clock="utc").local_hours) == "07:00"
    assert max(run_import(hourly_visits(NIGHT, "Asia/Tokyo"), clock="local").local_hours) == "23:00"


@pytest.mark.slow
@pytest.mark.parametrize(("hours", "days"), [(DAY, 5), (range(24), 5), (range(5), 1), (range(14), 1)])
def test_local_times_by_day_round_the_clock_or_of_one_night_need_no_setting(run_import, hours, days):
    assert (
        min(run_import(hourly_visits(hours, "Asia/Tokyo", days=days, people="abcdefghijkl")).local_hours)
        == f"{hours[0]:02}:00"
    )


def test_the_activity_check_uses_movement_where_phones_report_all_night(run_import):
    times = pd.date_range("2023-05-08", periods=24 * 7, freq="h", tz="Asia/Tokyo")
    north = 35.6 + np.where(times.hour.isin(DAY), times.hour / 100, 0)
    rows = [f"a,{time:%F %T},{y},139.76" for time, y in zip(times.tz_convert("UTC"), north, strict=True)]
    with pytest.raises(InputError, match="daily rhythm"):
        run_import(["user,time,lat,lon", *rows])


def test_times_that_run_through_the_skipped_hour_need_a_setting(run_import):
    rows = [f"a,{time},{DENVER}" for time in pd.date_range("2023-03-12", periods=36, freq="10min")]
    with pytest.raises(InputError, match=r"6 lie in an hour that the local clocks skipped.*--clock"):
        run_import(["user,time,lat,lon", *rows])


def test_times_beside_offsets_are_local_only_if_the_activity_check_confirms_it(run_import):
    with pytest.raises(InputError, match=r"offsets.*--clock"):
        run_import(two_time_columns("utc_offset", ["-360", "-360"]))
    assert min(run_import(hourly_visits(DAY, "Asia/Tokyo", extra=(",utc_offset", ",540"))).local_hours) == "07:00"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "others", "hour"),
    [
        ("local_time", ["2023-05-13 12:21:07", "2023-05-13 21:40:30"], "18"),
        ("Local", ["5/13/2023 12:21 PM", "5/13/2023 9:40 PM"], "18"),
        ("local_time", ["13 May 2023 12:21", "13 May 2023 21:40"], "18"),
        ("local_time", ["12:21:07", "21:40:30"], "18"),
        ("seen", ["2023-05-13T12:21:07-06:00", "2023-05-13T21:40:30-06:00"], "18"),
        ("received", ["1684002187000", "1684035632000"], "18"),
        ("received", ["1684023667", "1684057230"], "00"),
    ],
)
def test_a_second_column_proves_the_clock(run_import, name, others, hour):
    imported = run_import(two_time_columns(name, others))
    assert imported.instants[0][11:] == f"{hour}:21:07"
    assert f"as the column '{name}' shows" in imported.notes


@pytest.mark.parametrize(
    ("name", "others"),
    [("wall", ["2023-05-13 12:21:07", "2023-05-13 21:40:30"]), ("sent", ["1683994867", "1684028430"])],
)
def test_a_second_clock_that_proves_nothing_needs_a_setting(run_import, name, others):
    with pytest.raises(InputError, match=r"different clocks.*--clock"):
        run_import(two_time_columns(name, others))


EPOCHS, EARLIER, LATER = ["1684009260", "1684019260"], ["1684001111", "1684002222"], ["1684031111", "1684032222"]


@pytest.mark.slow
@pytest.mark.parametrize(("own", "name"), [("created_at", "fix"), ("timestamp", "time"), ("timestamp", "gps_time")])
def test_two_likely_time_columns_that_differ_need_a_setting(run_import, own, name):
    with pytest.raises(InputError, match=f"'{own}'.*'{name}'.*--time-column"):
        run_import(two_time_columns(name, EARLIER, EPOCHS, own))
    assert (
        run_import(two_time_columns(name, EARLIER, EPOCHS, own), time_column=own).instants[0] == "2023-05-13 20:21:00"
    )
    assert "differs" not in run_import(two_time_columns(name, EPOCHS, EPOCHS, own)).notes


@pytest.mark.parametrize(("own", "name", "others"), [("created_at", "updated_at", LATER), ("time", "boot", EARLIER)])
def test_a_less_likely_time_column_is_noted(run_import, own, name, others):
    assert f"taken from '{own}', not from '{name}'" in run_import(two_time_columns(name, others, EPOCHS, own)).notes


def test_an_id_or_a_date_is_no_time(run_import):
    assert "differs" not in run_import(two_time_columns("utc_day", ["2023-05-13 00:00:00"] * 2)).notes
    assert "differs" not in run_import(two_time_columns("post_id", EARLIER, EPOCHS, "created_at")).notes


def with_copy(lines, name, suffix=""):
    """A second column with the digits of the first, whatever clock it claims."""
    return [f"{lines[0]},{name}", *(f"{line},{line.split(',')[1]}{suffix}" for line in lines[1:])]


@pytest.mark.parametrize(("zone", "name", "suffix"), [("Asia/Tokyo", "sent", "Z"), ("UTC", "local_time", "")])
def test_a_second_column_does_not_override_the_activity_check(run_import, zone, name, suffix):
    with pytest.raises(InputError, match=f"'{name}'.*daily rhythm.*--clock"):
        run_import(with_copy(hourly_visits(DAY, zone), name, suffix))


def test_a_single_day_in_utc_needs_a_setting(run_import):
    with pytest.raises(InputError, match=r"daily rhythm.*out at night"):
        run_import(hourly_visits(DAY, "UTC", days=1, people="abcdef"))


def test_server_times_that_only_fit_utc_need_a_setting(run_import):
    with pytest.raises(InputError, match="different clocks"):
        run_import(two_time_columns("received", ["2023-05-13T18:50:00Z", "2023-05-14T03:52:00Z"]))


def test_a_time_takes_the_date_of_its_own_clock(run_import):
    lines = ["user,GMT Date,GMT Time,Local Date,Local Time,lat,lon", f"a,2023-05-14,03:40,2023-05-13,21:40,{DENVER}"]
    assert run_import(lines).instants == run_import(lines, time_column="Local Time").instants == ["2023-05-14 03:40:00"]
    with pytest.raises(InputError, match=r"different clocks.*--date-column"):
        run_import(lines, date_column="Local Date")


def test_a_time_with_no_date_names_the_remedy(run_import):
    with pytest.raises(InputError, match="--date-column"):
        run_import(["user,when,time,lat,lon", f"a,2023-05-14,03:40,{DENVER}"])


@pytest.mark.parametrize(("name", "others"), [("member_since", EARLIER[:1] * 2), ("user_created_at", EARLIER)])
def test_an_accounts_creation_date_is_no_candidate_for_the_time(run_import, name, others):
    assert run_import(two_time_columns(name, others, EPOCHS, "created_at")).instants[0] == "2023-05-13 20:21:00"


def test_the_choice_of_time_column_is_noted_once(run_import):
    assert run_import(two_time_columns("created_at", LATER, EPOCHS)).notes.count("The time was taken") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "clock", "evidence"),
    [
        (["user,local_time,lat,lon", f"a,2023-05-13 09:00,{DENVER}"], "utc", "the column's name"),
        (two_time_columns("received", ["1684002187", "1684035632"]), "local", "'received'"),
    ],
)
def test_a_clock_setting_that_contradicts_the_file_gives_a_warning(run_import, lines, clock, evidence):
    imported = run_import(lines, clock=clock)
    assert "as set" in imported.notes and evidence in imported.report["warnings"][0]
    assert not run_import(lines, clock={"utc": "local", "local": "utc"}[clock]).report["warnings"]
