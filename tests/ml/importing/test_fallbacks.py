"""What earlier files of a source proved holds for a file that cannot tell, and never against one that can."""

import pytest
from pydantic import ValidationError

from ml.contract import InputError
from ml.traces.importing.parameters import ImportParameters
from tests.ml.importing.test_clocks import DAY, beside, visits


def dated(*dates):
    return ["user,time,lat,lon", *(f"p{number},{date} 10:00,48.2,16.3" for number, date in enumerate(dates))]


def test_a_file_hands_on_what_it_proved_and_what_it_was_handed(read):
    lines = ["user,timestamp,local_time,wkt", "a,13/05/2023 03:00,13/05/2023 12:00,POINT (35.68 139.76)"]
    proven = read(lines).report["fallbacks"]
    assert proven == "day-first, utc, latitude-first"
    later = read(["user,timestamp,wkt", "a,02/06/2023 03:00,POINT (41.01 28.97)"], fallbacks=proven)
    assert (later.instants, later.records.latitude[0]) == (["2023-06-02 03:00:00"], 41.01)
    assert (later.report["fallbacks"], later.report["warnings"]) == (proven, [])
    assert later.notes.count("earlier files") == 3
    assert read(dated("03/03/2023")).report["fallbacks"] is None


def test_swapped_columns_stay_swapped_where_the_latitudes_cannot_tell(read):
    proven = read(["user,time,lat,lon", "a,2023-05-13 10:00,139.76,35.68"]).report["fallbacks"]
    assert read(["user,time,lat,lon", "a,2023-05-13 10:00,28.97,41.01"], fallbacks=proven).records.latitude[0] == 41.01


@pytest.mark.parametrize(
    ("lines", "earlier", "proven"),
    [
        (dated("03/25/2023"), "day-first", "month-first"),
        (beside("received", ["1684023667", "1684057230"]), "utc", "local"),
        (["user,time,wkt", "a,2023-05-13 10:00,POINT (139.76 35.68)"], "latitude-first", "longitude-first"),
    ],
)
def test_a_files_own_proof_wins_with_a_warning(read, lines, earlier, proven):
    imported = read(lines, fallbacks=earlier)
    assert imported.records.equals(read(lines).records)
    assert imported.report["fallbacks"] == proven and earlier in imported.report["warnings"][0]


@pytest.mark.parametrize(
    ("lines", "earlier", "flag"),
    [
        (dated(*["03/04/2023"] * 15, "03/25/2023"), "day-first", "--date-order"),
        (visits(DAY, "Asia/Tokyo"), "utc", "--clock"),
        (visits(DAY, "UTC"), "local", "--clock"),
        (["user,time,wkt", "a,2023-05-13T10:00+01:00,POINT (9.19 45.46)"], "latitude-first", "--axis-order"),
    ],
)
def test_a_sign_against_the_earlier_files_is_asked_about(read, lines, earlier, flag):
    with pytest.raises(InputError, match=flag):
        read(lines, fallbacks=earlier)


def test_a_weak_sign_for_the_earlier_files_is_enough(read):
    assert read(dated(*["03/04/2023"] * 15, "25/04/2023"), fallbacks="day-first").instants[0].startswith("2023-04-03")
    assert min(read(visits(DAY, "UTC"), fallbacks="utc").local_clocks) == "07:00"


def test_a_date_order_that_was_set_does_not_pass_silently_over_dates_of_the_other(read):
    with pytest.raises(InputError, match=r"03/25/2023.*--date-order"):
        read(dated("03/04/2023", "03/25/2023"), date_order="day-first")
    slip = read(dated(*["03/04/2023"] * 15, "03/25/2023"), date_order="day-first")
    assert "03/25/2023" in slip.report["warnings"][0]


@pytest.mark.parametrize("text", ["sideways", "utc, local"])
def test_fallbacks_that_mean_nothing_are_refused(text):
    with pytest.raises(ValidationError, match="day-first"):
        ImportParameters(fallbacks=text)
