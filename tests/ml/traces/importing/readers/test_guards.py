"""Limits, and uploads that point outside themselves. All that they point at is made by the test."""

import json
import socket
import sqlite3
import stat
import zipfile
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest

from ml.contract import InputError
from ml.traces.importing import limits
from ml.traces.importing.readers import gdal, json_objects
from tests.ml.traces.importing.samples import (
    FILES,
    TABLE,
    TEXT,
    csv,
    geopackage,
    gpx,
    points,
    sheet_rows,
    workbook,
    written_files,
    zipped,
)


@pytest.fixture
def outside(tmp_path):
    (path := tmp_path / "outside.csv").write_bytes(csv(TEXT.assign(user_id="secret")))
    return path


@pytest.fixture
def address():
    """A server of our own, which nothing may call."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "value", "content"),
    [
        ("MEMBERS", 2, lambda: zipped({f"{number}.csv": csv() for number in range(3)})),
        ("UNPACKED_MB", 1, lambda: zipped({f"{number}.csv": csv() * 3000 for number in range(3)})),
        ("PACKING_RATIO", 200, lambda: zipped({"a.csv": csv() + b"\n" * 40_000_000})),
        ("WORKBOOK_MB", 1, lambda: workbook({"A": sheet_rows() * 2000})),
        ("JSON_DEPTH", 4, FILES["GeoJSON"]),
        ("LINE_LENGTH", 60, lambda: TEXT.to_json(orient="records", lines=True)),
        ("LINE_LENGTH", 60, lambda: TABLE.assign(user_id="x" * 61).to_parquet()),
    ],
)
def test_each_limit_is_a_setting_that_its_refusal_names(run_import, monkeypatch, variable, value, content):
    monkeypatch.setenv(f"MOBILITYWEB_MAX_{variable}", str(value))
    with pytest.raises(InputError, match=f"MOBILITYWEB_MAX_{variable}"):
        run_import(content())


@pytest.mark.parametrize("start", ['[{"user": ', '{"type": "FeatureCollection", "features": [{"properties": '])
@pytest.mark.parametrize("level", ["[", '{"a": '])
def test_deeply_nested_json_is_refused(run_import, start, level):
    with pytest.raises(InputError, match="MOBILITYWEB_MAX_JSON_DEPTH"):
        run_import(start + level * 2000)


@pytest.mark.parametrize("block_bytes", [7, 1000])
def test_brackets_in_json_text_are_not_nesting(run_import, monkeypatch, block_bytes):
    monkeypatch.setattr(json_objects, "BLOCK_BYTES", block_bytes)
    people = ["\\", '"' + "[" * 60, '\\"' * 9 + "{" * 60, "[" * 60]
    assert set(run_import(TEXT.assign(user_id=people).to_json(orient="records")).records.person) == set(people)


@pytest.mark.slow
def test_a_tiny_parquet_file_is_refused_for_equal_rows_but_not_for_records(run_import, tmp_path, monkeypatch):
    def written(seconds):
        rows = len(seconds)
        table = pa.table({"user": ["a"] * rows, "time": seconds, "lat": [48.2] * rows, "lon": [16.3] * rows})
        packing = {"use_dictionary": ["user", "lat", "lon"], "column_encoding": {"time": "DELTA_BINARY_PACKED"}}
        pq.write_table(table, path := tmp_path / "a.parquet", compression="zstd", **packing)
        assert path.stat().st_size < rows / 10
        return path

    monkeypatch.setattr(limits, "RATIO_EXEMPT_BYTES", 100_000)
    with pytest.raises(InputError, match=r"rows repeat.*MOBILITYWEB_MAX_PACKING_RATIO"):
        run_import(written(np.full(30_000, 1684009260)))
    assert run_import(written(1684009260 + np.arange(30_000))).metrics["rows_kept"] == 30_000
    monkeypatch.setenv("MOBILITYWEB_MAX_PACKING_RATIO", "10")
    with pytest.raises(InputError, match="more than 10 times its size"):
        run_import(written(1684009260 + np.arange(120_000)))


def test_a_members_name_never_becomes_a_path(run_import, tmp_path):
    names = ["../../escaped.parquet", str(tmp_path / "absolute.parquet")]
    assert run_import(zipped(dict.fromkeys(names, TABLE.to_parquet()))).metrics["rows_kept"] == 4
    assert not list(tmp_path.parent.rglob("escaped.parquet")) + list(tmp_path.rglob("absolute.parquet"))


def test_links_are_not_followed(run_import, outside, tmp_path):
    link = zipfile.ZipInfo("link.csv")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    (folder := tmp_path / "upload").mkdir()
    (folder / "a.zip").write_bytes(zipped({"a.csv": csv(), link: str(outside)}))
    (folder / "b.csv").symlink_to(outside)
    imported = run_import(folder)
    assert set(imported.records.person) == {"007", "7"}
    assert imported.report["passed_over"].keys() == {"link.csv", "b.csv"}


@pytest.mark.parametrize("name", ["a.vrt", "a.gpkg", "a.shp", "a.geojson"])
def test_a_virtual_data_source_is_not_opened_under_any_name(run_import, outside, address, name):
    for source in (outside, f"/vsicurl/{address}a.csv"):
        layer = f'<OGRVRTLayer name="outside"><SrcDataSource>{source}</SrcDataSource></OGRVRTLayer>'
        with pytest.raises(InputError, match="XML"):
            run_import(zipped({name: f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"}))


def test_gdal_keeps_only_safe_drivers_until_the_others_are_restored(run_import):
    run_import(geopackage())
    assert set(pyogrio.list_drivers()) <= {"GPKG", "ESRI Shapefile", "MEM"}
    gdal.restore_drivers()
    assert "GeoJSON" in pyogrio.list_drivers()


def test_a_geopackage_runs_no_view(run_import, tmp_path):
    (path := tmp_path / "a.gpkg").write_bytes(geopackage())
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE VIEW everything AS SELECT * FROM a")
    with pytest.raises(InputError, match="views or virtual tables"):
        run_import(path)


def test_a_projection_fetches_nothing(run_import, outside, address):
    linked = {"crs": {"type": "link", "properties": {"href": address}}} | json.loads(points().to_json())
    with pytest.raises(InputError, match="is a link"):
        run_import(json.dumps(linked))
    shapefile = written_files("a.shp", points().to_file) | {"a.prj": f"+proj=longlat +ellps=GRS80 +nadgrids={outside}"}
    with pytest.raises(InputError, match="outside it"):
        run_import(zipped(shapefile))


def test_gpx_expands_no_entity(run_import, outside):
    declared = f'<!DOCTYPE gpx [<!ENTITY other SYSTEM "{outside.as_uri()}">]><gpx '.encode()
    with pytest.raises(InputError, match="entities"):
        run_import(gpx(TABLE, "&other;").replace(b"<gpx ", declared))
