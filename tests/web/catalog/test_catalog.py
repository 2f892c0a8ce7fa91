import io
import math

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
from django.contrib.gis.gdal import libgdal
from django.contrib.gis.geos import Point, libgeos
from django.core.management import call_command
from django.db import transaction

from apps.catalog import density, records
from apps.catalog.publishing import publish_dataset
from apps.catalog.staging import stage
from ml.traces.records import Traces
from tests.web.factories import csv_for, make_dataset


def publish(team, folder, timezone="UTC", **columns):
    columns["instant"] = pd.to_datetime(
        columns.get("instant", ["2024-01-01"] * len(columns["latitude"])), utc=True, format="ISO8601"
    )
    Traces(pd.DataFrame(columns), timezone).write(folder / "source")
    with transaction.atomic():
        return publish_dataset(team.project, "traces", folder / "source")


def read_tile(team, asset, zoom, x, y, folder):
    file = folder / str(zoom) / str(x) / f"{y}.pbf"  # GDAL takes the tile's place from its path
    file.parent.mkdir(parents=True)
    file.write_bytes(team.visitor.get(f"{asset.get_absolute_url()}tiles/{zoom}/{x}/{y}.mvt").content)
    return pyogrio.read_dataframe(file).to_crs(4326)


def test_the_migrations_match_the_models(database):
    output = io.StringIO()
    call_command("makemigrations", check=True, dry_run=True, stdout=output)
    assert "No changes detected" in output.getvalue()


def test_geodjango_works_with_the_libraries_inside_the_wheels():
    assert "pyogrio" in libgdal.lgdal._name
    assert "shapely" in libgeos.lgeos._name
    assert Point(90, 0, srid=4326).transform(3857, clone=True).x == pytest.approx(6378137 * math.pi / 2)


def test_records_come_back_from_storage_and_postgis_unchanged(team, tmp_path):
    dataset = publish(
        team,
        tmp_path,
        "Asia/Kolkata",
        person=["007", "7", "tab\there, \\N and 'é'"],
        instant=["1969-12-31T23:59:59.000001Z", "2024-11-03T05:30:00Z", "2024-11-03T06:30:00Z"],
        longitude=[-73.98945450779999, 180, 0],
        latitude=[40.741388197, -90, 1e-9],
        venue=["", None, "NULL"],
        accuracy=[None, 1.5, 0],
        utc_offset=[None, -14400, -18000],
    )
    records.export(dataset, tmp_path / "exported")
    staged, source = Traces.read(stage(dataset, tmp_path)), Traces.read(tmp_path / "source")
    pd.testing.assert_frame_equal(Traces.read(tmp_path / "exported").records, source.records, check_exact=True)
    pd.testing.assert_frame_equal(staged.records, source.records, check_exact=True)
    assert (staged.timezone, dataset.people, dataset.records) == ("Asia/Kolkata", 3, 3)
    assert {hour: n for hour, n in enumerate(np.sum(dataset.profile["week"], axis=0)) if n} == {1: 2, 5: 1}


def test_every_zoom_counts_every_record_once(team, tmp_path):
    random = np.random.default_rng(0)
    longitudes, latitudes = [*random.uniform(-180, 180, 500), 180, -180], [*random.uniform(-90, 90, 500), 90, -90]
    dataset = publish(team, tmp_path, longitude=longitudes, latitude=latitudes)
    for zoom in (0, 7, density.MAX_ZOOM):
        cells = pd.read_csv(io.StringIO(team.page(f"{dataset.get_absolute_url()}density/{zoom}.csv")))
        assert (cells["records"].sum(), cells["records"].max()) == (502, dataset.density_peaks[zoom])
    assert read_tile(team, dataset, 0, 0, 0, tmp_path)["records"].sum() == 502


def test_a_tile_shows_records_where_they_are(team, tmp_path):
    dataset = publish(team, tmp_path, longitude=[-73.9857] * 3 + [2.35], latitude=[40.7484] * 3 + [48.85])
    [cell] = read_tile(team, dataset, 12, 1206, 1539, tmp_path).itertuples()
    assert (cell.records, cell.geometry.x, cell.geometry.y) == pytest.approx((3, -73.9857, 40.7484), abs=1e-4)


@pytest.mark.parametrize("tile", ["1/2/0", "0/0/1", "99/0/0"])
def test_a_tile_off_the_map_does_not_exist(linker_project, tile):
    assert (
        linker_project.team.visitor.get(f"{linker_project.checkins.get_absolute_url()}tiles/{tile}.mvt").status_code
        == 404
    )


def test_the_map_opens_on_the_bulk_of_the_data_even_across_the_antimeridian(team, tmp_path):
    dataset = publish(team, tmp_path, longitude=[179.5, -179.5] * 100 + [0], latitude=[-17, -16] * 100 + [0])
    assert dataset.bounds == [179.5, -17, 180.5, -16]


def test_zones_download_whole_and_draw_with_their_attributes(linker_project, tmp_path):
    zones = geopandas.read_file(
        io.StringIO(linker_project.team.page(f"{linker_project.neighbourhoods.get_absolute_url()}zones.geojson"))
    )
    assert len(zones) == linker_project.city.metrics["zones"]
    centre = zones.geometry[0].representative_point()
    x, y = int((centre.x + 180) / 360 * 256), int((1 - math.asinh(math.tan(math.radians(centre.y))) / math.pi) * 128)
    drawn = read_tile(linker_project.team, linker_project.neighbourhoods, 8, x, y, tmp_path).set_index("zone")
    assert drawn.loc[zones["zone"][0], "name"] == zones["name"][0]


def test_simulated_data_is_labelled_wherever_it_is_shown(linker_project, team):
    label = "not real people"
    for shown in (
        linker_project.checkins,
        linker_project.neighbourhoods,
        linker_project.training,
        linker_project.linking,
        linker_project.model,
        linker_project.team.project,
    ):
        assert label in linker_project.team.page(shown.get_absolute_url()), shown
    real = make_dataset(team, csv_for("a"))
    assert label not in team.page(real.get_absolute_url())
