import json

import pytest

from ml.contract import Reporter
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.preview import preview_traces
from tests.ml.traces.importing.samples import DAY, hourly_visits

HEADER = "ip,user,time,lat,lon"


@pytest.fixture
def preview(tmp_path):
    def preview(lines, **settings):
        file, out = tmp_path / "traces.csv", tmp_path / "preview"
        file.write_text("".join(f"{line}\n" for line in lines))
        preview_traces(ImportParameters(**settings), out, Reporter(), file=file)
        assert [path.name for path in out.iterdir()] == ["report.json"]
        return json.loads((out / "report.json").read_text())

    return preview


def rows(*times):
    return [HEADER, *(f"192.0.2.1,{number:03},{time},41.88,-87.63" for number, time in enumerate(times))]


def test_a_preview_shows_what_the_import_does(preview, run_import):
    lines = rows("1684009260", "1684012860", "never")
    report, imported = preview(lines), run_import(lines)
    assert (report["problem"], report["asks"], report["is_whole"]) == (None, [], True)
    assert report["column_names"] == HEADER.split(",")
    assert report["rows"] == [line.split(",") for line in lines[1:]]
    assert report["columns"] == {"person": 1, "time": 2, "latitude": 3, "longitude": 4}
    assert (report["time_format"], report["timezone"]) == ("seconds since 1970", "America/Chicago")
    assert report["points"] == [[-87.63, 41.88]] * 2
    assert report["records_by_hour"] == [0] * 15 + [1, 1] + [0] * 7
    assert all(report[key] == imported.metrics[key] for key in ("rows_read", "rows_kept", "people"))
    assert all(report[key] == imported.report[key] for key in ("reasons", "notes", "files", "projection"))


def test_the_hours_show_a_wrong_zone(preview):
    assert preview(rows("1684009260"), timezone="Asia/Tokyo")["records_by_hour"].index(1) == 5


def test_swapped_columns_are_shown_as_they_are_used(preview):
    report = preview(["user,time,lon,lat", "a,1684009260,35.68,139.76"])
    assert (report["columns"]["longitude"], report["points"]) == (3, [[139.76, 35.68]])


def test_an_ambiguous_column_still_shows_the_other_roles_and_the_first_rows(preview):
    report = preview(["id,time,lat,lon", "1,1684009260,41.88,-87.63"])
    assert (report["asks"], report["rows"]) == (["person_column"], [["1", "1684009260", "41.88", "-87.63", "traces"]])
    assert report["columns"] == {"time": 1, "latitude": 2, "longitude": 3}


def test_a_problem_with_the_times_still_shows_the_map(preview):
    report = preview(rows("03/04/2023 10:00"))
    assert (report["asks"], report["may_settle"]) == (["date_order"], False)
    assert (report["points"], report["timezone"]) == ([[-87.63, 41.88]], "America/Chicago")
    assert preview(rows("03/04/2023 10:00"), date_order="day-first")["time_format"].startswith("day-first")


def test_a_problem_that_the_whole_file_may_resolve_says_so(preview, run_import, monkeypatch):
    monkeypatch.setattr("ml.traces.importing.preview.SAMPLE_ROWS", 5)
    lines = rows(*["03/04/2023 10:00"] * 5, "03/25/2023 10:00")
    report = preview(lines)
    assert (report["is_whole"], report["rows_read"], report["may_settle"]) == (False, 5, True)
    assert "the whole file may settle it" in report["problem"]
    assert len(run_import(lines).records) == 6
    assert preview(lines[:-1])["is_whole"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lines", "settings", "asks"),
    [
        ([], {}, []),
        ([HEADER], {}, []),
        (rows(*(f"2023-05-{day} 0{hour}:00" for day in range(10, 20) for hour in range(4))), {}, ["clock"]),
        (["user,time,wkt", "a,1684009260,POINT (51.5 -0.12)"], {}, ["axis_order"]),
        (rows("13h21"), {}, ["time_format"]),
        (rows("1684009260"), {"crs": "metres"}, ["crs"]),
        (["user,time,x,y", *["a,1684009260,500000,5316300"] * 2], {}, ["crs"]),
    ],
)
def test_a_refusal_is_reported_and_not_raised(preview, lines, settings, asks):
    report = preview(lines, **settings)
    assert report["problem"] and report["asks"] == asks


def test_an_ambiguous_clock_is_not_reported_as_local(preview):
    report = preview(hourly_visits(DAY, "UTC"))
    assert "clock" in report["asks"] and "local" not in f"{report['notes']} {report['time_format']}"
