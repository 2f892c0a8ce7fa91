"""A saved mapping's fallbacks apply to an ambiguous file, and never override a file's own evidence."""

import pytest
from pydantic import ValidationError

from ml.contract import InputError
from ml.traces.importing.parameters import ImportParameters
from tests.ml.traces.importing.samples import DAY, hourly_visits, two_time_columns

pytestmark = pytest.mark.slow  # many edge cases, each a whole import


def lines_with_dates(*dates):
    return ["user,time,lat,lon", *(f"p{number},{date} 10:00,48.2,16.3" for number, date in enumerate(dates))]


def test_the_report_has_both_detected_and_given_fallbacks(run_import):
    lines = ["user,timestamp,local_time,wkt", "a,13/05/2023 03:00,13/05/2023 12:00,POINT (35.68 139.76)"]
    proven = run_import(lines).report["fallbacks"]
    assert proven == "day-first, utc, latitude-first"
    later = run_import(["user,timestamp,wkt", "a,02/06/2023 03:00,POINT (41.01 28.97)"], fallbacks=proven)
    assert (later.instants, later.records.latitude[0]) == (["2023-06-02 03:00:00"], 41.01)
    assert (later.report["fallbacks"], later.report["warnings"]) == (proven, [])
    assert later.notes.count("earlier files") == 3
    assert run_import(lines_with_dates("03/03/2023")).report["fallbacks"] is None


def test_swapped_columns_stay_swapped_where_the_latitudes_cannot_tell(run_import):
    proven = run_import(["user,time,lat,lon", "a,2023-05-13 10:00,139.76,35.68"]).report["fallbacks"]
    assert (
        run_import(["user,time,lat,lon", "a,2023-05-13 10:00,28.97,41.01"], fallbacks=proven).records.latitude[0]
        == 41.01
    )


@pytest.mark.parametrize(
    ("lines", "earlier", "proven"),
    [
        (lines_with_dates("03/25/2023"), "day-first", "month-first"),
        (two_time_columns("received", ["1684023667", "1684057230"]), "utc", "local"),
        (["user,time,wkt", "a,2023-05-13 10:00,POINT (139.76 35.68)"], "latitude-first", "longitude-first"),
    ],
)
def test_a_files_own_evidence_overrides_a_fallback_with_a_warning(run_import, lines, earlier, proven):
    imported = run_import(lines, fallbacks=earlier)
    assert imported.records.equals(run_import(lines).records)
    assert imported.report["fallbacks"] == proven and earlier in imported.report["warnings"][0]


@pytest.mark.parametrize(
    ("lines", "earlier", "flag"),
    [
        (lines_with_dates(*["03/04/2023"] * 15, "03/25/2023"), "day-first", "--date-order"),
        (hourly_visits(DAY, "Asia/Tokyo"), "utc", "--clock"),
        (hourly_visits(DAY, "UTC"), "local", "--clock"),
        (["user,time,wkt", "a,2023-05-13T10:00+01:00,POINT (9.19 45.46)"], "latitude-first", "--axis-order"),
    ],
)
def test_weak_evidence_against_a_fallback_needs_a_setting(run_import, lines, earlier, flag):
    with pytest.raises(InputError, match=flag):
        run_import(lines, fallbacks=earlier)


def test_weak_evidence_for_a_fallback_is_enough(run_import):
    assert (
        run_import(lines_with_dates(*["03/04/2023"] * 15, "25/04/2023"), fallbacks="day-first")
        .instants[0]
        .startswith("2023-04-03")
    )
    assert min(run_import(hourly_visits(DAY, "UTC"), fallbacks="utc").local_hours) == "07:00"


def test_dates_that_contradict_the_date_order_setting_are_reported(run_import):
    with pytest.raises(InputError, match=r"03/25/2023.*--date-order"):
        run_import(lines_with_dates("03/04/2023", "03/25/2023"), date_order="day-first")
    slip = run_import(lines_with_dates(*["03/04/2023"] * 15, "03/25/2023"), date_order="day-first")
    assert "03/25/2023" in slip.report["warnings"][0]


@pytest.mark.parametrize("text", ["sideways", "utc, local"])
def test_invalid_fallbacks_are_refused(text):
    with pytest.raises(ValidationError, match="day-first"):
        ImportParameters(fallbacks=text)
