import json

import geopandas as gpd
import numpy as np
import pytest
import shapely

from ml.contract import InputError
from ml.traces.polygons import split_at_antimeridian, total_bounds, unwrap_polygon
from ml.traces.zones import Cells, Polygons, Zones


def polygons(**shapes):
    return Polygons(gpd.GeoDataFrame({"zone": list(shapes)}, geometry=list(shapes.values()), crs=4326))


def test_a_point_on_a_border_falls_in_one_zone_whatever_the_order_of_rows():
    squares = {f"z{x}{y}": shapely.box(x, y, x + 1, y + 1) for x in range(3) for y in range(3)}
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(0, 3.1, 0.5), np.arange(0, 3.1, 0.5)))
    found = polygons(**squares).locate(x, y)
    assert all(shapely.intersects_xy(squares[zone], *point) for zone, *point in zip(found, x, y, strict=True))
    assert list(polygons(**dict(reversed(squares.items()))).locate(x[::-1], y[::-1]))[::-1] == list(found)


def test_a_nested_zone_keeps_its_points_and_a_hole_has_none():
    county = shapely.box(0, 0, 10, 10).difference(shapely.box(7, 7, 8, 8))
    found = polygons(county=county, stadium=shapely.box(1, 1, 2, 2)).locate([1.5, 5, 7.5, 11], [1.5, 5, 7.5, 5])
    assert (list(found.categories), list(found.codes)) == (["county", "stadium"], [1, 0, -1, -1])


def test_locating_agrees_with_a_spatial_join():
    rng = np.random.default_rng(0)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(rng.random((60, 2)))))
    zones = polygons(**{f"{number:02d}": cell for number, cell in enumerate(cells)})
    x, y = rng.random((2, 5000))
    joined = gpd.GeoDataFrame(geometry=shapely.points(x, y), crs=4326).sjoin(zones.table).sort_index()
    assert list(zones.locate(x, y)) == list(joined["zone"])


def test_a_zone_across_the_antimeridian_has_both_sides_and_its_centre_there():
    island = split_at_antimeridian(unwrap_polygon(shapely.Polygon([(179, 0), (-177, 0), (-177, 2), (179, 2)])))
    zones = polygons(island=island, shore=shapely.box(179, 3, 180, 4))
    assert list(zones.locate([179.5, -178, 180, -180, 0, -180], [1, 1, 1, 1, 1, 3.5]).codes) == [0, 0, 0, 0, -1, 1]
    assert zones.centres(["island"]).to_numpy().tolist() == [[-179, 1]]
    assert total_bounds(zones.table.geometry.to_numpy()) == [179, 0, 183, 4]


def test_the_centre_of_a_ring_lies_on_the_ring():
    zones = polygons(ring=shapely.box(0, 0, 3, 3).difference(shapely.box(1, 1, 2, 2)))
    assert list(zones.locate(*zones.centres(["ring"]).to_numpy().T)) == ["ring"]


@pytest.mark.parametrize("point", [(-97.7, 30.3), (179.999, -17), (-179.999, 65), (20, 89.99)])
def test_a_cell_holds_its_point_and_its_centre(point):
    cells = Cells(4)
    (cell,) = cells.locate([point[0]], [point[1]])
    shape = cells.shapes([cell])[cell]
    assert shape.is_valid and shape.area < 200 and shapely.intersects_xy(shape, *point)
    assert list(Cells(4).locate(*cells.centres([cell]).to_numpy().T)) == [cell]


def test_a_stored_zone_set_comes_back_unless_its_format_is_unknown(tmp_path):
    polygons(**{"007": shapely.box(0, 0, 1, 1), "7": shapely.box(1, 0, 2, 1)}).write(tmp_path)
    assert list(Zones.read(tmp_path).locate([0.5, 1.5], [0.5, 0.5])) == ["007", "7"]
    (tmp_path / "zones.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="Import it again"):
        Zones.read(tmp_path)
