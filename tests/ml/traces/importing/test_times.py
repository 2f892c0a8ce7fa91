import zoneinfo

import pytest
import tzfpy

from ml.contract import InputError

CHICAGO, TOKYO, DELHI = "41.88,-87.63", "35.68,139.76", "28.61,77.21"


def table(*times, name="time", place=CHICAGO):
    return [f"user,{name},lat,lon"] + [f'{number:02},"{time}",{place}' for number, time in enumerate(times)]


def test_every_time_format_gives_the_same_instant(run_import):
    spellings = [
        *("1684009260", "1684009260.0", "1684009260000", "1684009260000000", "1684009260000000000", "1.684009260E+09"),
        *("2023-05-13T20:21:00Z", "2023-05-13 20:21:00 UTC", "2023-05-13T15:21:00.000-05:00", "2023-05-13 22:21+02"),
        *("2023-05-14 01:51:00 +0530", "20230513T202100Z", "Sat May 13 20:21:00 +0000 2023"),
        *("Sat, 13 May 2023 20:21:00 GMT", "2023-05-13 15:21", "2023/5/13 3:21 pm", "2023-05-13 15:21:00,000"),
        *("20230513152100", "13.05.2023 15:21", "13/05/23 15:21:00", "13-May-23 15:21", "May 13, 2023 3:21\u202fPM"),
        *("13 May 2023, 3:21 p.m.", "2023-05-13T15:21:00.000000000"),
    ]
    imported = run_import(table(*spellings))
    assert (imported.rejected, set(imported.instants)) == ([], {"2023-05-13 20:21:00"})
    assert set(imported.local_hours) == {"15:21"}


def test_fractions_of_a_second_are_kept(run_import):
    imported = run_import(table("1684009260.123456", "1684009260123456", "2023-05-13T20:21:00.123456Z"))
    assert list(imported.records.instant.dt.microsecond) == [123456] * 3


def test_inexact_and_invalid_times_are_rejected(run_import):
    invalid = {
        "0": "exact count",
        "1.68401E+12": "exact count",
        "45059.64": "spreadsheet-days",
        "202305131521": "exact count",
        "9999999999": "exact count",
        "2023-05-13": "no time of day",
        "13/05/2023": "no time of day",
        "15:21:00": "no date",
        "1970-01-01T00:00:00Z": "year",
        "9999-12-31 23:59:59": "year",
        "2023-02-30 10:00:00": "cannot be read",
        "2023-05-13 15:21:00 CST": "cannot be read",
        "2023-05-13 15:21:00+25:00": "cannot be read",
        "infinity": "cannot be read",
        "2023-03-12 02:30:00": "went forward",
    }
    imported = run_import(table(*invalid, "1684009260"))
    assert len(imported.records) == 1
    for reason, expected in zip(imported.reasons.values(), invalid.values(), strict=True):
        assert expected in reason


def test_the_order_of_day_and_month_comes_from_the_whole_file(run_import):
    imported = run_import(table(*["03/04/2023 12:00 AM"] * 300, *["03/25/2023 12:00 PM"] * 40), timezone="UTC")
    assert set(imported.instants) == {"2023-03-04 00:00:00", "2023-03-25 12:00:00"}


@pytest.mark.parametrize("times", [["03/04/2023 10:00"], ["25/03/2023 10:00", "03/25/2023 10:00"]])
def test_an_ambiguous_date_order_needs_a_setting(run_import, times):
    with pytest.raises(InputError, match=r"on line 2 .*--date-order"):
        run_import(table(*times))


@pytest.mark.parametrize(("order", "day"), [("day-first", "2023-04-03"), ("month-first", "2023-03-04")])
def test_the_date_order_can_be_set(run_import, order, day):
    assert run_import(table("03/04/2023 10:00"), date_order=order).instants[0].startswith(day)


def test_date_and_time_may_be_two_columns(run_import):
    days = ["5/13/2023", "2023-05-13 00:00:00"]
    imported = run_import(["uid,Date,Time,lat,lon"] + [f"{n},{day},3:21:00 PM,{CHICAGO}" for n, day in enumerate(days)])
    assert imported.instants == ["2023-05-13 20:21:00"] * 2


def test_the_name_of_an_unused_date_column_says_nothing_about_the_time(run_import):
    imported = run_import(["uid,utc_date,timestamp,lat,lon", f"1,2023-05-13,2023-05-13 15:21:00,{CHICAGO}"])
    assert imported.instants == ["2023-05-13 20:21:00"]


@pytest.mark.parametrize(
    ("name", "settings", "hour"),
    [
        ("time", {}, "17"),
        ("Time (UTC)", {}, "12"),
        ("time", {"clock": "utc"}, "12"),
        ("utc_time", {"clock": "local"}, "17"),
        ("Time (UTC+2)", {"timezone": "Europe/Vienna"}, "10"),
    ],
)
def test_the_name_or_a_setting_gives_the_clock_of_naive_times(run_import, name, settings, hour):
    imported = run_import(table("2023-05-13 12:00:00", name=name), **settings)
    assert imported.instants == [f"2023-05-13 {hour}:00:00"]
    assert "clock" in settings or "--clock" in imported.notes


def test_a_name_that_contradicts_the_times_needs_a_setting(run_import):
    with pytest.raises(InputError, match="--timezone"):
        run_import(table("2023-05-13 12:00:00", name="Time (UTC+2)"))
    with pytest.raises(InputError, match="--clock"):
        run_import(table("1684009260", name="local_timestamp"))
    assert run_import(table("1684009260", name="local_timestamp"), clock="local").local_hours == ["20:21"]


def worldwide_lines(time):
    return ["user,time,lat,lon"] + [f"{n},{time},{place}" for n, place in enumerate([CHICAGO, CHICAGO, TOKYO, DELHI])]


def test_records_far_from_the_rest_keep_their_own_local_hours(run_import):
    imported = run_import(worldwide_lines("2023-05-13T12:00:00Z"))
    assert imported.traces.timezone == imported.report["timezone"] == "America/Chicago"
    assert imported.local_hours == ["07:00", "07:00", "21:00", "17:30"]
    assert list(imported.records.utc_offset.isna()) == [True, True, False, False]


def test_local_times_are_read_on_the_clock_of_their_place(run_import):
    imported = run_import(worldwide_lines("2023-05-13 12:00:00"))
    assert [instant[11:16] for instant in imported.instants] == ["17:00", "17:00", "03:00", "06:30"]
    assert set(imported.local_hours) == {"12:00"}


def test_a_given_time_zone_holds_everywhere(run_import):
    assert set(run_import(worldwide_lines("2023-05-13T12:00:00Z"), timezone="UTC").local_hours) == {"12:00"}


def test_every_timezone_of_the_finder_is_in_zoneinfo():
    assert set(tzfpy.timezonenames()) <= zoneinfo.available_timezones()


@pytest.mark.slow
@pytest.mark.parametrize("offsets", [("-5", "5.5"), ("-300", "330"), ("-18000", "19800"), ("-05:00", "+0530")])
def test_an_offset_column_in_any_unit(run_import, offsets):
    rows = [f"1,2023-05-13 12:00,{place},{offset}" for place, offset in zip([CHICAGO, DELHI], offsets, strict=True)]
    imported = run_import(["user,time,lat,lon,utc_offset", *rows], timezone="UTC")
    assert imported.instants == ["2023-05-13 06:30:00", "2023-05-13 17:00:00"]
    assert list(imported.records.utc_offset) == [19800, -18000]


def test_a_servers_offset_fixes_the_instant_but_not_the_local_hour(run_import):
    imported = run_import(table("2023-05-13T22:21:00+02:00"))
    assert (imported.instants, imported.local_hours) == (["2023-05-13 20:21:00"], ["15:21"])
    assert "do not match" in imported.notes


def test_local_times_with_offsets_of_the_wrong_sign_need_a_setting(run_import):
    lines = ["user,time,lat,lon,tz_offset", f"1,2023-05-13 12:00,{CHICAGO},300"]
    with pytest.raises(InputError, match="--offset-column"):
        run_import(lines)
    assert run_import(lines, timezone="America/Chicago").instants == ["2023-05-13 17:00:00"]
    assert run_import(lines, offset_column="tz_offset").instants == ["2023-05-13 07:00:00"]


def fall_back_lines(*clocks, person="a"):
    return [f"{person},2023-11-05 {clock},{CHICAGO}" for clock in clocks]


@pytest.mark.parametrize("direction", [1, -1])
def test_the_order_of_rows_tells_the_two_passes_of_an_hour_apart(run_import, direction):
    clocks = ["00:40", "01:10", "01:40", "01:10", "01:40", "02:10"][::direction]
    interleaved = [
        line
        for pair in zip(fall_back_lines(*clocks), fall_back_lines(*clocks, person="b"), strict=True)
        for line in pair
    ]
    imported = run_import(["user,time,lat,lon", *interleaved])
    assert [instant[11:16] for instant in imported.instants] == [
        "05:40",
        "06:10",
        "06:40",
        "07:10",
        "07:40",
        "08:10",
    ] * 2


def test_an_ambiguous_repeated_hour_is_rejected_unless_a_pass_is_chosen(run_import):
    ambiguous = fall_back_lines("00:40", "01:30", "02:10") + fall_back_lines("01:40", "01:10", person="b")
    sorted_by_clock = fall_back_lines("00:40", "01:10", "01:10", "01:40", "01:40", person="c")
    imported = run_import(["user,time,lat,lon", *ambiguous, *sorted_by_clock])
    assert list(imported.reasons) == [3, 5, 6, 8, 9, 10, 11]
    assert "--repeated-hour" in imported.reasons[3]
    for choice, hour in [("first", "06"), ("second", "07")]:
        assert (
            run_import(["user,time,lat,lon", *ambiguous], repeated_hour=choice).instants[1]
            == f"2023-11-05 {hour}:30:00"
        )


def test_one_time_at_two_places_is_both_passes_only_for_a_lone_pair(run_import):
    lines = ["user,time,lat,lon", *fall_back_lines("00:30", "01:30"), "a,2023-11-05 01:30,41.9,-87.7"]
    assert [instant[11:16] for instant in run_import(lines).instants] == ["05:30", "06:30", "07:30"]
    assert list(run_import(lines + fall_back_lines("01:45")).reasons) == [3, 4, 5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("time_format", "text", "instant"),
    [
        ("seconds", "84009260", "1972-08-30 07:54:20"),
        ("milliseconds", "84009260000", "1972-08-30 07:54:20"),
        ("%Y%m%d%H%M", "202305131521", "2023-05-13 20:21:00"),
        ("%H:%M %d-%m-%Y", "15:21 04-05-2023", "2023-05-04 20:21:00"),
        ("%y-%m-%d %Hh%M'%S", "23-05-13 15h21'07", "2023-05-13 20:21:07"),
        ("%Y-%jT%H:%MZ", "2023-133T20:21Z", "2023-05-13 20:21:00"),
        ("%d/%b/%Y:%H:%M:%S %z", "13/May/2023:22:21:00 +0200", "2023-05-13 20:21:00"),
    ],
)
def test_a_given_time_format_is_the_only_one_read(run_import, time_format, text, instant):
    imported = run_import(table(text, "2023-05-13T20:21:00Z", "9" * 18), time_format=time_format)
    assert (imported.instants, list(imported.reasons)) == ([instant], [3, 4])


@pytest.mark.parametrize("time_format", ["hours", "%Y-%m-%d", "%m/%d %H:%M", "%Y-%m-%d %I:%M", "%Y-%m-%d %H:%M %Z"])
def test_a_time_format_that_leaves_part_of_the_time_open_is_refused(run_import, time_format):
    with pytest.raises(ValueError, match="is not a time format"):
        run_import(table("2023-05-13"), time_format=time_format)


def test_dates_years_from_the_rest_are_kept_and_flagged(run_import):
    times = ["2023-05-13T20:21Z", "2023-05-14T20:21Z", "2003-09-27T20:21Z", "2023-05-15T20:21Z", "2091-01-01T00:00Z"]
    imported = run_import(["user,time,lat,lon", *(f"a,{time},48.2,16.3" for time in times)])
    far, future = imported.report["warnings"]
    assert "2023-05-13 to 2023-05-15: 2, such as '2003-09-27T20:21Z' on line 4" in far
    assert ("in the future: 1" in future, len(imported.records)) == (True, 5)


def test_a_spreadsheets_count_of_days_is_read_when_asked(run_import):
    rows = ["user;time;lat;lon", *(f"a;{days};48,2;16,3" for days in ("45059,84797", "45060", "1e300"))]
    imported = run_import(rows, time_format="spreadsheet-days")
    assert (imported.instants, list(imported.reasons)) == (["2023-05-13 18:21:05", "2023-05-13 22:00:00"], [4])
