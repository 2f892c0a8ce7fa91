import pytest

from ml.contract import InputError

# Zone 33's central meridian is 15° east, and 48° north lies 5,316,300 m up it.
VIENNA_UTM = "500000;5316300"


def table(*points, names="lon;lat"):
    return [f"user;time;{names}"] + [f"{number};1684009260;{point}" for number, point in enumerate(points)]


def points(imported):
    return list(zip(imported.records.longitude, imported.records.latitude, strict=True))


def test_one_zero_the_date_line_and_the_pole_are_places(read):
    imported = read(
        table("0;51.5", "32.5;0", "180;-16.8", "-180;-16.8", "10;90", "0;0", "181;5", "5;91", "inf;5", ";5")
    )
    assert points(imported) == [(0, 51.5), (32.5, 0), (180, -16.8), (-180, -16.8), (10, 90)]
    assert list(imported.reasons) == [7, 8, 9, 10, 11]


def test_points_may_be_well_known_text(read):
    imported = read(table("POINT (16.37 48.2)", "POINT Z (16.38 48.3 170)", "LINESTRING (1 2, 3 4)", names="geom"))
    assert points(imported) == [(16.37, 48.2), (16.38, 48.3)]


def test_columns_that_can_only_be_swapped_are_swapped(read):
    imported = read(table("35.68;139.76", "35.69;139.7"))
    assert (points(imported), imported.traces.timezone) == ([(139.76, 35.68), (139.7, 35.69)], "Asia/Tokyo")
    assert "swapped" in imported.notes


@pytest.mark.parametrize("given", [["40.7;-74.0"], ["35.6;139.7"] * 2 + ["48.2;16.3"] * 3])
def test_columns_that_may_be_swapped_are_asked_about(read, given):
    with pytest.raises(InputError, match="--latitude-column"):
        read(table(*given))
    assert not read(table(*given), longitude_column="lat", latitude_column="lon").rejected


def test_antarctica_can_be_confirmed(read):
    assert points(read(table("40.7;-74.0"), longitude_column="lon", latitude_column="lat")) == [(40.7, -74.0)]


def test_metres_need_their_projection(read):
    lines = table(VIENNA_UTM, "500,000.0;5,316,300.0", "500.000,0;5 316 300", names="x;y")
    with pytest.raises(InputError, match="--crs"):
        read(lines)
    assert points(read(lines, crs="EPSG:32633")) == [pytest.approx((15, 48), abs=1e-5)] * 3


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
def test_a_projection_that_cannot_be_right_is_refused(read, point, crs, cause):
    with pytest.raises(InputError, match=cause):
        read(table(point, point), crs=crs)
