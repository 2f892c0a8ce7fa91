"""Layouts that are known by their names, and JSON that keeps its records inside an object."""

import json

import pytest

from ml.contract import InputError
from tests.ml.traces.importing.samples import TEXT, csv, zipped

OSLO, NOON = (59.91, 10.75), "2023-05-13T12:00:00Z"
FIX = {"_type": "location", "tid": "kn", "acc": 7, "lat": 59.91, "lon": 10.75, "tst": 1683979200}
FILES = {
    "Movebank": "event-id,timestamp,location-long,location-lat,individual-local-identifier\n"
    "1,2023-05-13 12:00:00.000,10.75,59.91,stork",
    "OwnTracks": json.dumps(FIX | {"created_at": 1683999999}),
    "OwnTracks' recorder": f"{NOON}\t*       \t{json.dumps(FIX)}",
    "Takeout": json.dumps(
        {
            "locations": [
                {"timestampMs": "1683979200000", "latitudeE7": 599100000, "longitudeE7": 107500000}
                | {"accuracy": 7, "deviceTag": 5, "activity": [{"type": "STILL"}]}
            ]
        }
    ),
    "Spectus": "cuebiq_id,event_timestamp,lat,lng,accuracy_meters\n4,1683979200,59.91,10.75,7",
    "e-mission": json.dumps(
        [{"user_id": {"$uuid": "k"}, "data": {"ts": 1683979200, "latitude": 59.91, "longitude": 10.75, "accuracy": 7}}]
    ),
}


def fixes(imported):
    records = imported.records
    return list(zip(records.instant.dt.strftime("%H:%M:%S"), records.latitude, records.longitude, strict=True))


@pytest.mark.parametrize("name", FILES)
def test_a_known_layout_needs_no_setting(run_import, name):
    imported = run_import(FILES[name])
    assert (fixes(imported), imported.metrics["people"]) == ([("12:00:00", *OSLO)], 1)
    assert imported.records.trajectory.isna().all()
    assert name == "Movebank" or imported.records.accuracy[0] == 7


def test_a_setting_overrides_a_layout(run_import):
    assert run_import(FILES["Movebank"], clock="local").instants == ["2023-05-13 10:00:00"]
    assert run_import(FILES["OwnTracks"], time_column="created_at").instants == ["2023-05-13 17:46:39"]


@pytest.mark.parametrize("is_android", [True, False])
def test_a_timeline_gives_its_visits_activities_and_paths(run_import, is_android):
    def point(north):
        return f"{north}°, 10.75°" if is_android else f"geo:{north},10.75"

    def place(north):
        return {"latLng": point(north)} if is_android else point(north)

    def entry(start, end, **content):
        return {"startTime": f"2023-05-13T{start}:00+02:00", "endTime": f"2023-05-13T{end}:00+02:00", **content}

    when = {"time": NOON} if is_android else {"durationMinutesOffsetFromStartTime": "90"}
    entries = [
        entry("08:00", "11:00", visit={"topCandidate": {"placeLocation": place(59.91)}}),
        entry("11:05", "11:30", activity={"start": place(59.92), "end": place(59.93)}),
        entry("12:30", "14:30", timelinePath=[{"point": point(59.94), **when}]),
        entry("15:00", "16:00", timelinePath=[{}]),
    ]
    signals = [{"wifiScan": {}}, {"position": {"LatLng": point(59.95), "timestamp": "2023-05-13T17:00:00+02:00"}}]
    imported = run_import(json.dumps({"semanticSegments": entries, "rawSignals": signals} if is_android else entries))
    expected = {"06:00": 59.91, "09:00": 59.91, "09:05": 59.92, "09:30": 59.93, "12:00": 59.94}
    expected |= {"15:00": 59.95} if is_android else {}
    assert fixes(imported) == [(f"{time}:00", north, 10.75) for time, north in expected.items()]
    assert list(imported.reasons) == [4]


def test_a_polyline_gives_a_record_for_each_fix(run_import):
    imported = run_import(
        [
            "TRIP_ID,TAXI_ID,TIMESTAMP,MISSING_DATA,POLYLINE",
            "1,5,1683979000,False,[]",
            '2,5,1683979200,False,"[[10.75,59.91], [10.76,59.92]]"',
            '3,5,1683979800,True,"[[10.75,59.91]]"',
            '4,5,1683982800,False,"[[10.77,59.93]]"',
        ]
    )
    assert fixes(imported) == [("12:00:00", *OSLO), ("12:00:15", 59.92, 10.76), ("13:00:00", 59.93, 10.77)]
    assert (list(imported.records.trajectory), list(imported.reasons)) == (["2", "2", "4"], [2, 4])


@pytest.mark.parametrize("indent", [None, 1])
def test_records_may_be_the_one_list_inside_an_object(run_import, indent):
    records = TEXT.to_dict("records")
    assert len(run_import(json.dumps({"tags": ["a"], "result": {"rows": records}}, indent=indent)).records) == 4
    with pytest.raises(InputError, match="several lists"):
        run_import(json.dumps({"may": records[:2], "june": records[2:]}, indent=indent))


def test_json_that_describes_the_records_is_skipped(run_import):
    fields = [{"name": name, "type": "text", "unit": "", "title": name} for name in TEXT]
    about = {"a.json": {"fields": fields}, "b.json": {"fields": fields, "sources": [{"title": "A survey"}]}}
    imported = run_import(
        zipped({"fixes.csv": csv()} | {name: json.dumps(value, indent=1) for name, value in about.items()})
    )
    assert imported.report["passed_over"].keys() == about.keys()


@pytest.mark.parametrize("count", [1, 4])
def test_json_lines_may_hold_lists_of_their_own(run_import, count):
    lines = [json.dumps({"modes": [{"type": "walk"}]} | record) for record in TEXT[:count].to_dict("records")]
    assert len(run_import(lines).records) == count


def test_json_keys_that_first_appear_late_are_noted(run_import):
    first, *_, last = TEXT.to_dict("records")
    assert "'accuracy'" in run_import([json.dumps(first)] * 3000 + [json.dumps(last | {"accuracy": 5})]).notes


def owntracks_lines(*messages):
    return "".join(f"{NOON}\t*\t{json.dumps(FIX | message)}\n" for message in messages)


@pytest.mark.parametrize("path", ["store/rec/{}/phone/2023-05.rec", "{}.rec"])
def test_owntracks_users_with_one_tracker_id_stay_apart(run_import, path):
    imported = run_import(
        zipped({path.format("kari"): owntracks_lines({}), path.format("ola"): owntracks_lines({"lat": 60.39})})
    )
    assert list(imported.records.person) == ["kari", "ola"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (
            owntracks_lines({"topic": "a/b/c"}, {"_type": "waypoint", "lat": 60.39, "topic": "a/b/c/waypoint"}),
            "no location",
        ),
        (
            "visible,timestamp,location-long,location-lat,individual-local-identifier\n"
            "true,2023-05-13 12:00:00,10.75,59.91,stork\nFALSE,2023-05-13 12:05:00,30.75,59.91,stork",
            "outlier",
        ),
        (
            "TAXI_ID,TIMESTAMP,MISSING_DATA,POLYLINE\n"
            '5,1683979200,False,"[[10.75,59.91]]"\n5,1683979800,False,"[[10.76,59.92],[10.77,5"',
            "cut short",
        ),
        (
            "TAXI_ID,TIMESTAMP,MISSING_DATA,POLYLINE\n"
            '5,1683979200,False,"[[10.75,59.91]]"\n5,2023-05-13 13:00,False,"[[10.76,59.92]]"',
            "count of seconds",
        ),
    ],
)
def test_rows_that_a_layout_shows_to_be_no_fix_are_rejected(run_import, content, reason):
    imported = run_import(content)
    assert fixes(imported) == [("12:00:00", *OSLO)]
    assert all(reason in row["reason"] for row in imported.rejected) and imported.rejected


def test_a_file_of_several_devices_needs_a_setting(run_import):
    (fix,) = json.loads(FILES["Takeout"])["locations"]
    takeout = json.dumps({"locations": [fix, fix | {"deviceTag": 6, "latitudeE7": 603900000}]})
    with pytest.raises(InputError, match=r"several devices.*--person-column deviceTag"):
        run_import(takeout)
    assert run_import(takeout, person_column="deviceTag").metrics["people"] == 2
    assert run_import(takeout, person_column="file name").metrics["people"] == 1


def test_a_list_of_people_is_not_read_in_place_of_their_records(run_import):
    fix = {"time": NOON, "lat": 59.91, "lon": 10.75}
    members = json.dumps({"members": [{"user": "kari", **fix, "track": [fix, fix]}]})
    with pytest.raises(InputError, match=r"list of records under 'track'.*--time-column"):
        run_import(members)
    assert len(run_import(members, time_column="time").records) == 1


def test_the_month_of_an_owntracks_file_is_no_person(run_import, tmp_path):
    (file := tmp_path / "2023-05.rec").write_text(owntracks_lines({"topic": "owntracks/kari/phone"}))
    with pytest.raises(InputError, match="--person-column"):
        run_import(file)
    assert list(run_import(file, person_column="topic").records.person) == ["owntracks/kari/phone"]


def test_files_with_a_layouts_columns_but_not_its_names_are_still_people(run_import):
    rows = "latitude,longitude,occupied,unix_time\n37.75,-122.39,0,1213084687\n37.76,-122.39,1,1213084787\n"
    assert set(run_import(zipped({"kari.csv": rows, "ola.csv": rows})).records.person) == {"kari", "ola"}


def test_a_timeline_may_hold_raw_positions_alone(run_import):
    signals = [{"position": {"LatLng": "59.91°, 10.75°", "timestamp": NOON}}]
    assert fixes(run_import(json.dumps({"semanticSegments": [], "rawSignals": signals}))) == [("12:00:00", *OSLO)]


def test_googles_other_files_are_refused_by_name(run_import):
    with pytest.raises(InputError, match="Semantic Location History"):
        run_import(json.dumps({"timelineObjects": [{"placeVisit": {"location": {"latitudeE7": 599100000}}}]}))
