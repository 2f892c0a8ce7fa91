import pytest

from ml.contract import InputError

# Zone 33's central meridian is 15° east, and 48° north lies 5,316,300 m up it.
VIENNA_UTM = "500000;5316300"


def table(*points, names="lon;lat"):
    return [f"user;time;{names}"] + [f"{number};1684009260;{point}" for number, point in enumerate(points)]


def points(imported):
    return list(zip(imported.records.longitude, imported.records.latitude, strict=True))


def test_one_zero_coordinate_the_date_line_and_the_pole_are_valid(run_import):
    imported = run_import(
        table("0;51.5", "32.5;0", "180;-16.8", "-180;-16.8", "10;90", "0;0", "181;5", "5;91", "inf;5", ";5")
    )
    assert points(imported) == [(0, 51.5), (32.5, 0), (180, -16.8), (-180, -16.8), (10, 90)]
    assert list(imported.reasons) == [7, 8, 9, 10, 11]


def test_points_may_be_well_known_text(run_import):
    imported = run_import(
        table("POINT (16.37 48.2)", "POINT Z (16.38 48.3 170)", "LINESTRING (1 2, 3 4)", names="geom")
    )
    assert points(imported) == [(16.37, 48.2), (16.38, 48.3)]


def test_columns_that_can_only_be_swapped_are_swapped(run_import):
    imported = run_import(table("35.68;139.76", "35.69;139.7"))
    assert (points(imported), imported.traces.timezone) == ([(139.76, 35.68), (139.7, 35.69)], "Asia/Tokyo")
    assert "swapped" in imported.notes


@pytest.mark.parametrize("given", [["40.7;-74.0"], ["35.6;139.7"] * 2 + ["48.2;16.3"] * 3])
def test_columns_that_may_be_swapped_need_a_setting(run_import, given):
    with pytest.raises(InputError, match="--latitude-column"):
        run_import(table(*given))
    assert not run_import(table(*given), longitude_column="lat", latitude_column="lon").rejected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("time", "offset", "point", "evidence"),
    [
        ("2023-05-13 12:00+02:00", "", "POINT (48.2 16.37)", "those of Europe/Vienna"),
        ("1684009260", "120", "POINT (48.2 16.37)", "those of Europe/Vienna"),
        ("1684009260", "", "POINT (51.5 -0.12)", "open sea"),
        ("1684009260", "", "POINT (40.7 -74.0)", "Antarctica"),
    ],
)
def test_points_that_may_have_the_latitude_first_need_a_setting(run_import, time, offset, point, evidence):
    lines, (first, second) = ["user;time;utc_offset;at", f"a;{time};{offset};{point}"], point[7:-1].split()
    with pytest.raises(InputError, match=f"{evidence}.*--axis-order.*latitude-first to swap"):
        run_import(lines, point_column="at")
    assert points(run_import(lines, point_column="at", axis_order="latitude-first")) == [(float(second), float(first))]
    assert points(run_import(lines, point_column="at", axis_order="longitude-first")) == [(float(first), float(second))]


def test_an_assumed_axis_order_is_noted(run_import):
    assert "longitude first" in run_import(table("POINT (48.2 16.37)", names="geom")).notes
    with pytest.raises(InputError, match="is for points in one column"):
        run_import(table("16.37;48.2"), axis_order="latitude-first")


def test_a_placeholder_with_noise_is_rejected(run_import):
    imported = run_import(table("0.00001;-0.00003", "0.004;0.002", "-1;-1", "1.0;1.0", "16.37;48.2"))
    assert (points(imported), imported.traces.timezone) == ([(16.37, 48.2)], "Europe/Vienna")


def test_a_letter_may_give_the_hemisphere(run_import):
    good = ["70.51W;33.5S", "w 70.51;s33,5°", "70°30.6'W;33 30 S", "70°30'36''W;33°30\u203200\u2033S", "-70.51;-33.5"]
    imported = run_import(table(*good, "33.5S;70.51W", "-70.51W;33.5S", "07030.6W;3330.0S", "70°61'W;33.5S"))
    assert points(imported) == [pytest.approx((-70.51, -33.5))] * len(good)


def test_antarctica_can_be_confirmed(run_import):
    assert points(run_import(table("40.7;-74.0"), longitude_column="lon", latitude_column="lat")) == [(40.7, -74.0)]


def test_metres_need_their_projection(run_import):
    lines = table(VIENNA_UTM, "500,000.0;5,316,300.0", "500.000,0;5 316 300", names="x;y")
    with pytest.raises(InputError, match="--crs"):
        run_import(lines)
    assert points(run_import(lines, crs="EPSG:32633")) == [pytest.approx((15, 48), abs=1e-5)] * 3


@pytest.mark.parametrize(
    ("point", "crs", "cause"),
    [
        ("16.37;48.2", "EPSG:32633", "too small"),
        ("5316300;500000", "EPSG:32633", "far outside"),
        (VIENNA_UTM, "EPSG:4326", "too large"),
        (VIENNA_UTM, "EPSG:5703", "not a map projection"),
        (VIENNA_UTM, "metres", "not a map projection"),
    ],
)
def test_a_projection_that_cannot_be_right_is_refused(run_import, point, crs, cause):
    with pytest.raises(InputError, match=cause):
        run_import(table(point, point), crs=crs)


def test_the_corners_of_the_map_are_placeholders(run_import):
    assert points(run_import(table("180;90", "-180;-90", "0;90", "16.37;48.2"))) == [(16.37, 48.2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("power", "given"), [(7, "-705100000;-335000000"), (7, "3589867296;3959967296"), (6, "-70510000;-33500000")]
)
def test_a_name_may_give_the_scale_of_whole_numbers(run_import, power, given):
    names = f"longitudeE{power};latitudeE{power}"
    assert points(run_import(table(given, names=names))) == points(run_import(table("-70.51;-33.5", names=names)))


def test_one_outlier_does_not_rescale_coordinates_that_are_already_degrees(run_import):
    rows = table("16.37;48.2", "999;999", "16.38;48.2", names="longitudeE7;latitudeE7")
    assert points(run_import(rows)) == [(16.37, 48.2), (16.38, 48.2)]


def test_a_malformed_point_error_shows_the_expected_form(run_import):
    with pytest.raises(InputError, match=r"POINT \(x y\)"):
        run_import(table("48.2, 16.37", names="at"), point_column="at")
