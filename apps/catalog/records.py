"""Records in PostGIS: one partition of `catalog_record` for each data set."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from django.db import connection

from apps.catalog.bulk import copy_in, copy_out
from apps.catalog.models import Dataset
from ml.traces.records import RECORDS_FILE, SCHEMA, put_in_order, write_description

PLAIN_COLUMNS = [name for name in SCHEMA.names if name not in ("longitude", "latitude")]
STORED = pa.schema([*(SCHEMA.field(name) for name in PLAIN_COLUMNS), ("point", pa.binary())])
# A point as PostGIS reads it in binary: little-endian, a point that has an SRID, 4326, x, y.
EWKB_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("srid", "<u4"), ("x", "<f8"), ("y", "<f8")])


def partition(dataset: Dataset) -> str:
    return f"catalog_record_{dataset.pk:d}"


def load(dataset: Dataset, batches: Iterable[pa.RecordBatch]) -> None:
    """Fill a bare table and then index it, which is several times faster than filling an indexed one."""
    table, pk = partition(dataset), dataset.pk
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {table} (LIKE catalog_record, CHECK (dataset_id = {pk}))")
        cursor.execute(f"ALTER TABLE {table} ALTER dataset_id SET DEFAULT {pk}")
        copy_in(table, STORED, map(_stored, batches))
        cursor.execute(f"CREATE INDEX ON {table} (person, instant)")
        cursor.execute(f"ANALYZE {table} (person, instant, venue)")


def attach(dataset: Dataset) -> None:
    """Make the loaded table a partition. Other publications wait from here until this one commits."""
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE catalog_record ATTACH PARTITION {partition(dataset)} FOR VALUES IN ({dataset.pk})")


def export(dataset: Dataset, folder: Path) -> None:
    """Write the data set as the folder that `Traces.read` takes."""
    coordinates = {"longitude": "ST_X(point) AS longitude", "latitude": "ST_Y(point) AS latitude"}
    columns = ", ".join(coordinates.get(name, name) for name in SCHEMA.names)
    write_description(folder, dataset.timezone, dataset.origin)  # type: ignore[arg-type]
    copy_out(f"SELECT {columns} FROM {partition(dataset)}", SCHEMA, folder / RECORDS_FILE)
    put_in_order(folder)  # rows nearly always come back as they were loaded, but nothing promises it


def has_person(dataset: Dataset, person: str) -> bool:
    if not dataset.people or "\0" in person:  # PostgreSQL's text cannot hold that character
        return False
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM {partition(dataset)} WHERE person = %s LIMIT 1", [person])
        return cursor.fetchone() is not None


def drop(dataset: Dataset) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE IF EXISTS {partition(dataset)}")


def _stored(batch: pa.RecordBatch) -> pa.RecordBatch:
    points = np.empty(len(batch), EWKB_POINT)
    points["order"], points["type"], points["srid"] = 1, 0x20000001, 4326
    points["x"], points["y"] = batch["longitude"].to_numpy(), batch["latitude"].to_numpy()
    ewkb = pa.FixedSizeBinaryArray.from_buffers(pa.binary(points.itemsize), len(batch), [None, pa.py_buffer(points)])
    return batch.select(PLAIN_COLUMNS).append_column("point", ewkb).cast(STORED)
