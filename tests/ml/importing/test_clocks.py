"""Whose clock a time with no zone shows, and which of two time columns is the time."""

import numpy as np
import pandas as pd
import pytest

from ml.contract import InputError

TOKYO, DENVER = "35.68,139.76", "39.74,-104.99"
DAY, NIGHT = range(7, 22), [22, 23, 0, 1, 2, 3, 4]


def visits(hours, zone, place=TOKYO, start="2023-05-08", days=5, extra=("", ""), people="abc"):
    """People are seen in these hours of Tokyo's day, and the file shows the clock of ``zone``."""
    times = pd.date_range(start, periods=24 * days, freq="h", tz="Asia/Tokyo")
    times = times[times.hour.isin(hours)].tz_convert(zone)
    rows = [f"{person},{time:%F %T},{place}{extra[1]}" for person in people for time in times]
    return [f"user,timestamp,lat,lon{extra[0]}", *rows]


def beside(name, others, times=("2023-05-13 18:21:07", "2023-05-14 03:40:30"), own="timestamp"):
    """In Denver, six hours behind UTC."""
    return [f"user,{own},{name},lat,lon", *(f"a,{a},{b},{DENVER}" for a, b in zip(times, others, strict=True))]


@pytest.mark.parametrize("settings", [{}, {"timezone": "Asia/Tokyo"}])
def test_a_day_that_lies_in_the_night_is_asked_about(read, settings):
    with pytest.raises(InputError, match=r"daily rhythm.*40% .* 0%.*--clock"):
        read(visits(DAY, "UTC"), **settings)


def test_the_rhythm_never_decides_and_a_setting_ends_the_question(read):
    assert min(read(visits(DAY, "UTC"), clock="utc").local_clocks) == "07:00"
    assert max(read(visits(NIGHT, "Asia/Tokyo"), clock="local").local_clocks) == "23:00"


@pytest.mark.parametrize(("hours", "days"), [(DAY, 5), (range(24), 5), (range(5), 1), (range(14), 1)])
def test_local_times_by_day_round_the_clock_or_of_one_night_need_no_setting(read, hours, days):
    assert min(read(visits(hours, "Asia/Tokyo", days=days, people="abcdefghijkl")).local_clocks) == f"{hours[0]:02}:00"


def test_phones_that_report_all_night_show_the_day_by_moving(read):
    times = pd.date_range("2023-05-08", periods=24 * 7, freq="h", tz="Asia/Tokyo")
    north = 35.6 + np.where(times.hour.isin(DAY), times.hour / 100, 0)
    rows = [f"a,{time:%F %T},{y},139.76" for time, y in zip(times.tz_convert("UTC"), north, strict=True)]
    with pytest.raises(InputError, match="daily rhythm"):
        read(["user,time,lat,lon", *rows])


def test_times_that_run_through_the_skipped_hour_are_asked_about(read):
    rows = [f"a,{time},{DENVER}" for time in pd.date_range("2023-03-12", periods=36, freq="10min")]
    with pytest.raises(InputError, match=r"6 lie in an hour that the local clocks skipped.*--clock"):
        read(["user,time,lat,lon", *rows])


def test_times_beside_offsets_are_local_only_if_the_rhythm_says_so(read):
    with pytest.raises(InputError, match=r"offsets.*--clock"):
        read(beside("utc_offset", ["-360", "-360"]))
    assert min(read(visits(DAY, "Asia/Tokyo", extra=(",utc_offset", ",540"))).local_clocks) == "07:00"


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
def test_a_second_column_proves_the_clock(read, name, others, hour):
    imported = read(beside(name, others))
    assert imported.instants[0][11:] == f"{hour}:21:07"
    assert f"as the column '{name}' shows" in imported.notes


@pytest.mark.parametrize(
    ("name", "others"),
    [("wall", ["2023-05-13 12:21:07", "2023-05-13 21:40:30"]), ("sent", ["1683994867", "1684028430"])],
)
def test_a_second_clock_that_proves_nothing_is_asked_about(read, name, others):
    with pytest.raises(InputError, match=r"different clocks.*--clock"):
        read(beside(name, others))


COUNTS, EARLIER, LATER = ["1684009260", "1684019260"], ["1684001111", "1684002222"], ["1684031111", "1684032222"]


@pytest.mark.parametrize(("own", "name"), [("created_at", "fix"), ("timestamp", "time"), ("timestamp", "gps_time")])
def test_two_likely_time_columns_that_differ_are_asked_about(read, own, name):
    with pytest.raises(InputError, match=f"'{own}'.*'{name}'.*--time-column"):
        read(beside(name, EARLIER, COUNTS, own))
    assert read(beside(name, EARLIER, COUNTS, own), time_column=own).instants[0] == "2023-05-13 20:21:00"
    assert "differs" not in read(beside(name, COUNTS, COUNTS, own)).notes


@pytest.mark.parametrize(("own", "name", "others"), [("created_at", "updated_at", LATER), ("time", "boot", EARLIER)])
def test_a_less_likely_time_column_is_pointed_out(read, own, name, others):
    assert f"taken from '{own}', not from '{name}'" in read(beside(name, others, COUNTS, own)).notes


def test_an_id_or_a_date_is_no_time(read):
    assert "differs" not in read(beside("utc_day", ["2023-05-13 00:00:00"] * 2)).notes
    assert "differs" not in read(beside("post_id", EARLIER, COUNTS, "created_at")).notes


def with_copy(lines, name, suffix=""):
    """A second column with the digits of the first, whatever clock it claims."""
    return [f"{lines[0]},{name}", *(f"{line},{line.split(',')[1]}{suffix}" for line in lines[1:])]


@pytest.mark.parametrize(("zone", "name", "suffix"), [("Asia/Tokyo", "sent", "Z"), ("UTC", "local_time", "")])
def test_a_second_column_does_not_overrule_the_rhythm(read, zone, name, suffix):
    with pytest.raises(InputError, match=f"'{name}'.*daily rhythm.*--clock"):
        read(with_copy(visits(DAY, zone), name, suffix))


def test_a_single_day_in_utc_is_asked_about(read):
    with pytest.raises(InputError, match=r"daily rhythm.*out at night"):
        read(visits(DAY, "UTC", days=1, people="abcdef"))


def test_a_server_whose_times_lag_behind_only_utc_is_asked_about(read):
    with pytest.raises(InputError, match="different clocks"):
        read(beside("received", ["2023-05-13T18:50:00Z", "2023-05-14T03:52:00Z"]))


def test_a_time_takes_the_date_of_its_own_clock(read):
    lines = ["user,GMT Date,GMT Time,Local Date,Local Time,lat,lon", f"a,2023-05-14,03:40,2023-05-13,21:40,{DENVER}"]
    assert read(lines).instants == read(lines, time_column="Local Time").instants == ["2023-05-14 03:40:00"]
    with pytest.raises(InputError, match=r"different clocks.*--date-column"):
        read(lines, date_column="Local Date")


def test_a_time_with_no_date_names_the_remedy(read):
    with pytest.raises(InputError, match="--date-column"):
        read(["user,when,time,lat,lon", f"a,2023-05-14,03:40,{DENVER}"])


@pytest.mark.parametrize(("name", "others"), [("member_since", EARLIER[:1] * 2), ("user_created_at", EARLIER)])
def test_the_date_of_an_account_is_no_rival(read, name, others):
    assert read(beside(name, others, COUNTS, "created_at")).instants[0] == "2023-05-13 20:21:00"


def test_one_choice_of_time_has_one_note(read):
    assert read(beside("created_at", LATER, COUNTS)).notes.count("The time was taken") == 1


@pytest.mark.parametrize(
    ("lines", "clock", "sign"),
    [
        (["user,local_time,lat,lon", f"a,2023-05-13 09:00,{DENVER}"], "utc", "the column's name"),
        (beside("received", ["1684002187", "1684035632"]), "local", "'received'"),
    ],
)
def test_a_clock_that_was_set_is_stated_and_warned_of_where_the_file_differs(read, lines, clock, sign):
    imported = read(lines, clock=clock)
    assert "as set" in imported.notes and sign in imported.report["warnings"][0]
    assert not read(lines, clock={"utc": "local", "local": "utc"}[clock]).report["warnings"]
