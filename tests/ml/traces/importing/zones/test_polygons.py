import geopandas as gpd
import pytest
import shapely

from ml.contract import InputError

BOW_TIE = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])


def austin_blocks(count=2, **columns):
    shapes = [shapely.box(-97.8 + x / 100, 30.2, -97.79 + x / 100, 30.21) for x in range(count)]
    return gpd.GeoDataFrame(columns or {"GEOID": ["007", "7"]}, geometry=shapes, crs=4326)


def zones_from_shapes(*shapes, crs=4326):
    return gpd.GeoDataFrame({"id": list("abcdefgh"[: len(shapes)])}, geometry=list(shapes), crs=crs)


@pytest.mark.slow
@pytest.mark.parametrize("crs", [4326, 4269, 32614, 2277])
@pytest.mark.parametrize("name", ["a.shp.zip", "parts/a.shp", "a.geojson", "a.gpkg", "a.parquet"])
def test_every_format_and_projection_gives_the_same_zones(run_import, save_file, name, crs):
    path = save_file(austin_blocks(GEOID=["007", "7"], name=["Peña", "=1+1"], people=[12, 3.5]).to_crs(crs), name)
    result = run_import(path.parent if "/" in name else path)
    assert list(result.zones.locate([-97.7999, -97.7801, -97.7799], [30.2001, 30.2099, 30.205]).codes) == [0, 1, -1]
    assert (list(result.zones.ids), result.values) == (["007", "7"], {"name": ["Peña", "=1+1"], "people": [12, 3.5]})
    assert (result.metrics["overlaps"], result.metrics["features_repaired"]) == (0, 0)


def test_a_missing_or_wrong_projection_needs_a_setting(run_import, save_file):
    folder = save_file(austin_blocks().to_crs(32614), "parts/a.shp").parent
    (folder / "a.prj").unlink()
    with pytest.raises(InputError, match=r"too large to be degrees.*--crs"):
        run_import(folder)
    with pytest.raises(InputError, match="outside the area of"):
        run_import(folder, crs="EPSG:27700")
    assert run_import(folder, crs="EPSG:32614").zones.table.total_bounds == pytest.approx(austin_blocks().total_bounds)
    with pytest.raises(InputError, match="look like degrees"):
        run_import(austin_blocks(), crs="EPSG:32614")
    with pytest.raises(InputError, match="longitude first"):
        run_import(zones_from_shapes(shapely.box(30, -98, 31, -97)))
    assert "declares no projection" in run_import(austin_blocks().set_crs(None, allow_override=True)).notes


def test_a_long_edge_keeps_its_shape_when_reprojected(run_import):
    square = zones_from_shapes(shapely.box(300_000, 6_600_000, 700_000, 7_000_000), crs=32633)
    just_inside = gpd.GeoSeries([shapely.Point(500_000, 6_999_990)], crs=32633).to_crs(4326)
    assert list(run_import(square).zones.locate(just_inside.x, just_inside.y)) == ["a"]


def test_invalid_polygons_are_repaired_whole_and_listed(run_import):
    doubled = shapely.MultiPolygon([shapely.box(3, 0, 5, 1), shapely.box(4, 0, 6, 1)])
    islands = shapely.MultiPolygon([shapely.box(7, 0, 8, 1), shapely.box(9, 0, 10, 1)])
    mixed = shapely.GeometryCollection([shapely.Point(0, 9), shapely.force_3d(shapely.box(11, 0, 12, 1))])
    flat = shapely.Polygon([(0, 5), (1, 5), (2, 5)])
    result = run_import(zones_from_shapes(BOW_TIE, doubled, islands, mixed, flat, None, shapely.Point(0, 0)))
    assert list(shapely.area(result.zones.table.geometry.to_numpy())) == [2, 3, 2, 1]
    changes = dict(zip(result.changes["id"], result.changes["change"], strict=True))
    assert changes == {"a": "Repaired", "b": "Repaired", "e": "Left out", "f": "Left out", "g": "Left out"}
    assert (result.changes["reason"][0], result.changes["feature"][0]) == ("Self-intersection", "1")


def test_a_projected_bow_tie_keeps_both_halves(run_import):
    result = run_import(
        zones_from_shapes(shapely.transform(BOW_TIE, lambda points: points * 1e4 + [5e5, 3e6]), crs=32614)
    )
    assert result.metrics["features_repaired"] == 1
    assert result.zones.table.to_crs(32614).area[0] == pytest.approx(2e8, rel=0.01)


@pytest.mark.parametrize(
    "island",
    [
        zones_from_shapes(shapely.Polygon([(179, -17), (-179, -17), (-179, -16), (179, -16)])),
        zones_from_shapes(shapely.box(179, -17, 181, -16)),
        zones_from_shapes(shapely.box(-181, -17, -179, -16)),
        zones_from_shapes(
            shapely.MultiPolygon([shapely.box(179, -17, 180 + 1e-13, -16), shapely.box(-180, -17, -179, -16)])
        ),
        zones_from_shapes(shapely.box(179, -17, 181, -16)).to_crs(3460),
        zones_from_shapes(
            shapely.Polygon(zip([179, 180, -180, -179, -179, -180, 180, 179], [-17] * 4 + [-16] * 4, strict=True))
        ),
    ],
)
def test_an_island_on_the_antimeridian_does_not_circle_the_world(run_import, island):
    zones = run_import(island).zones
    assert list(zones.locate([179.5, -179.5, 0], [-16.5] * 3).codes) == [0, 0, -1]
    assert zones.table.geometry[0].area == pytest.approx(2, rel=0.01)


def test_a_polar_cap_keeps_its_pole(run_import):
    for cap in (
        zones_from_shapes(shapely.Point(0, 0).buffer(1e6), crs=3031),
        zones_from_shapes(shapely.box(-180, -90, 180, -81)),
    ):
        assert list(run_import(cap).zones.locate([0, 120, -179, 0], [-85, -89.9, -85, -70]).codes) == [0, 0, 0, -1]


@pytest.mark.parametrize(
    ("columns", "chosen"),
    [
        ({"OBJECTID": [1, 2], "NAME": ["x", "y"], "GEOID20": ["01", "02"]}, "GEOID20"),
        ({"zone": ["Harbour", "Harbour"], "LocationID": [4, 9]}, "LocationID"),
        ({"OBJECTID": [1, 2], "ward": ["x", "y"], "area": [1.5, 2.5]}, "ward"),
        ({"name": ["x", "x"], "ward": ["x", "y"]}, "ward"),
        ({"kind": ["x", "x"]}, None),
    ],
)
def test_the_id_column_is_found(run_import, columns, chosen):
    result = run_import(austin_blocks(**columns))
    assert (result.report["id_column"], result.metrics["zones"]) == (chosen, 2)


def test_an_unclear_id_column_needs_a_setting_or_taken_from_the_table(run_import):
    wards = austin_blocks(ward=["x", "y"], zone_=[None, None], number=[4.0, 9.0])
    with pytest.raises(InputError, match=r"--id-column\) to one of: 'ward', 'number'"):
        run_import(wards)
    with pytest.raises(InputError, match="no column 'district'"):
        run_import(wards, id_column="district")
    assert list(run_import(wards, id_column="Number").zones.ids) == ["4", "9"]
    assert run_import(wards, "Ward,votes\ny,5\n").values["votes"] == [None, 5]


def test_repeated_ids_merge_only_if_nothing_differs_or_when_asked(run_import):
    alike = run_import(austin_blocks(4, GEOID=["1", "2", "1", None], people=[5, 6, 5, 7]))
    assert alike.values == {"people": [5, 6]} and list(alike.changes["change"]) == ["Merged", "Left out"]
    assert list(alike.zones.locate([-97.795, -97.775], [30.205] * 2)) == ["1", "1"]
    differing = austin_blocks(3, GEOID=["1", "2", "1"], people=[5, 6, 9], county=["a", "b", "a"])
    with pytest.raises(InputError, match=r"differ: '1'.*--merge-repeats"):
        run_import(differing)
    assert run_import(differing, merge_repeats=True).values == {"people": [None, 6], "county": ["a", "b"]}


def test_overlaps_are_reported_but_not_slivers_or_shared_borders(run_import):
    boxes = [(0, 0, 4, 1), (3, 0, 5, 1), (4.9999, 0, 6, 1), (0, 1, 4, 2), (1, 1.2, 2, 1.8)]
    result = run_import(zones_from_shapes(*(shapely.box(*box) for box in boxes)))
    assert result.overlaps.to_numpy().tolist() == [["d", "e", "1.0"], ["a", "b", "0.5"]]


def test_files_with_the_same_columns_make_one_set_and_others_need_a_setting(run_import, save_file):
    files = {
        "north.gpkg": save_file(austin_blocks()[:1], "n.gpkg"),
        "south.gpkg": save_file(austin_blocks()[1:].to_crs(3857), "s.gpkg"),
    }
    result = run_import(save_file(files | {"readme.txt": "Wards"}, "a.zip"))
    assert list(result.zones.ids) == ["007", "7"] and "readme.txt" in result.notes
    mixed = save_file(files | {"parks.gpkg": save_file(zones_from_shapes(BOW_TIE), "p.gpkg")}, "b.zip")
    with pytest.raises(InputError, match=r"--layer.*parks"):
        run_import(mixed)
    assert list(run_import(mixed, layer="parks.gpkg").zones.ids) == ["a"]


def test_a_file_without_polygons_is_refused(run_import):
    with pytest.raises(InputError, match="no polygons"):
        run_import(zones_from_shapes(shapely.Point(0, 0)))
