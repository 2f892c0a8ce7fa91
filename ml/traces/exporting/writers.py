"""One function for each format. Each streams the rows to a file, and returns the names of its columns."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pyogrio

from ml.spreadsheets import protect
from ml.traces.export_format import APOSTROPHE_COLUMN
from ml.traces.exporting.rows import USERS_TEXT, Survey
from ml.traces.importing.cells import map_texts
from ml.traces.importing.geo.points import PLAIN_POINT
from ml.traces.records import open_duckdb

AXES = ["longitude", "latitude"]
Rows = Iterator[pa.RecordBatch]


def write_csv(path: Path, rows: Rows, *, has_formulas: bool, needs_quotes: bool) -> list[str]:
    texts = (_times_as_text(batch, "timestamp", "local_time") for batch in rows)
    reader = _reader(map(_protected, texts) if has_formulas else texts)
    # Arrow quotes either every text or none.
    options = pyarrow.csv.WriteOptions(quoting_style="needed" if needs_quotes else "none", quoting_header="none")
    with pyarrow.csv.CSVWriter(str(path), reader.schema, write_options=options) as file:
        for batch in reader:
            file.write_batch(batch)
    return reader.schema.names


def write_parquet(path: Path, rows: Rows, found: Survey) -> list[str]:
    reader = _reader(map(_with_geometry, rows))
    # With no `crs`, GeoParquet means longitude and latitude in WGS 84.
    points = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": found.corners.ravel().tolist()}
    about = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": points}}
    schema = reader.schema.with_metadata({"geo": json.dumps(about)})
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts) as file:
        for batch in reader:
            file.write_batch(batch)
    return schema.names


def write_geopackage(path: Path, rows: Rows, found: Survey) -> list[str]:
    # A GeoPackage's own times are UTC, and end at the millisecond.
    as_text = ["local_time", "timestamp"] if found.time_unit == "us" else ["local_time"]
    reader = _reader(_times_as_text(_with_geometry(batch), *as_text).drop_columns(AXES) for batch in rows)
    pyogrio.write_arrow(
        reader,
        path,
        layer="traces",
        driver="GPKG",
        geometry_name="geometry",
        geometry_type="Point",
        crs="EPSG:4326",
        dataset_options={"VERSION": "1.2"},  # older QGIS warns about later ones
        layer_options={"GEOMETRY_NAME": "geometry"},
    )
    return reader.schema.names


def write_geojson(path: Path, rows: Rows) -> list[str]:
    """Not through GDAL, which rounds coordinates and times."""
    reader = _reader(_times_as_text(batch, "timestamp", "local_time") for batch in rows)
    names = [name for name in reader.schema.names if name not in AXES]
    # By way of text, so that a short float keeps the digits that were meant.
    values = {
        name: f"{name}::VARCHAR::DOUBLE" if reader.schema.field(name).type == pa.float32() else name for name in names
    }
    query = f"""
        SELECT to_json({{
            type: 'Feature',
            properties: {{{", ".join(f"'{name}': {value}" for name, value in values.items())}}},
            geometry: {{type: 'Point', coordinates: [longitude, latitude]}}
        }})::VARCHAR FROM batch
    """
    with open_duckdb(path.parent) as database, path.open("w", encoding="utf-8", newline="") as file:
        for number, batch in enumerate(reader):
            features = database.register("batch", batch).sql(query).to_arrow_table()[0].to_pylist()
            file.write(",\n" if number else '{"type":"FeatureCollection","features":[\n')
            file.write(",\n".join(features))
        file.write("\n]}\n")
    return [*names, "geometry"]


def _reader(rows: Rows) -> pa.RecordBatchReader:
    first = next(rows)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], rows))


def _times_as_text(batch: pa.RecordBatch, *names: str) -> pa.RecordBatch:
    for name in names:
        times = batch[name]
        text = pc.binary_replace_slice(times.cast(pa.timestamp(times.type.unit)).cast(pa.string()), 10, 11, "T")
        stamps = pc.binary_join_element_wise(text, "Z" if times.type.tz else "", "")
        batch = batch.set_column(batch.schema.names.index(name), name, stamps)
    return batch


def _protected(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_changed = pa.repeat(False, len(batch))
    for position, name in enumerate(batch.schema.names):
        if name in USERS_TEXT:
            texts = map_texts(protect, batch[name])
            is_changed = pc.or_(is_changed, pc.not_equal(texts, batch[name]).fill_null(False))
            batch = batch.set_column(position, name, texts)
    return batch.append_column(APOSTROPHE_COLUMN, is_changed)


def _with_geometry(batch: pa.RecordBatch) -> pa.RecordBatch:
    points = np.ones(len(batch), PLAIN_POINT)
    points["x"], points["y"] = (batch[axis].to_numpy() for axis in AXES)
    wkb = pa.FixedSizeBinaryArray.from_buffers(pa.binary(points.itemsize), len(batch), [None, pa.py_buffer(points)])
    return batch.append_column("geometry", wkb.cast(pa.binary()))
