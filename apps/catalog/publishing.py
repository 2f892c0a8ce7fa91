"""Turns the folder that a job wrote into an asset. The caller holds the transaction."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from django.db import connection

from apps.accounts.models import Project
from apps.catalog import density, records, storage
from apps.catalog.bulk import BATCH_ROWS
from apps.catalog.models import Asset, Dataset, SavedModel, ZoneSet
from apps.catalog.zones import publish_zones
from ml.traces.records import RECORDS_FILE, Traces, read_description

BULK_QUANTILES = [0.02, 0.98]
BOUNDS_SAMPLE = 200_000


def publish(type: type[Asset], project: Project, name: str, source: Path, folder: str) -> Asset:
    """Publish `source`. Files that the asset keeps go to `folder` in storage."""
    if type is Dataset:
        return publish_dataset(project, name, source)
    if type is ZoneSet:
        return publish_zones(project, name, source, **_kept_files(source, folder))
    return publish_model(project, name, source, folder)


def publish_dataset(project: Project, name: str, source: Path) -> Dataset:
    timezone, origin = read_description(source)
    dataset = Dataset.create_named(project, name, timezone=timezone, origin=origin)
    fill_dataset(dataset, source)
    return dataset


def fill_dataset(dataset: Dataset, source: Path) -> None:
    """Give a new or emptied data set the records of this folder, and all that derives from them."""
    dataset.digest = storage.digest(source)
    file = pq.ParquetFile(source / RECORDS_FILE)
    records.load(dataset, file.iter_batches(BATCH_ROWS))
    table = records.partition(dataset)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT count(DISTINCT person) FROM {table}")
        (dataset.people,) = cursor.fetchone()
        cursor.execute(f"SELECT count(*) FROM (SELECT DISTINCT venue FROM {table} WHERE venue IS NOT NULL) AS venues")
        (dataset.venues,) = cursor.fetchone()
        cursor.execute("SELECT pg_total_relation_size(%s)", [table])
        (dataset.stored_bytes,) = cursor.fetchone()
    if file.metadata.num_rows:
        _summarise(dataset, file)
        dataset.density_peaks = density.build(dataset, table)
    dataset.save()
    records.attach(dataset)


def empty_dataset(dataset: Dataset) -> None:
    """Free the records and all that derives from them."""
    records.drop(dataset)
    dataset.cells.all().delete()
    dataset.records = dataset.people = dataset.venues = dataset.stored_bytes = 0
    dataset.first_day = dataset.last_day = None
    dataset.records_by_hour, dataset.bounds, dataset.density_peaks = [], [], []
    dataset.save()


def _summarise(dataset: Dataset, file: pq.ParquetFile) -> None:
    dataset.records = file.metadata.num_rows
    stride = -(-dataset.records // BOUNDS_SAMPLE)
    hours, extremes, points = np.zeros(24, int), [], []
    for batch in file.iter_batches(BATCH_ROWS, columns=["instant", "utc_offset", "longitude", "latitude"]):
        traces = Traces(batch.to_pandas(), dataset.timezone)
        times = traces.local_times()
        hours += np.bincount(times.dt.hour, minlength=24)
        extremes += [times.min(), times.max()]
        points.append(traces.records[["longitude", "latitude"]].to_numpy()[::stride].copy())
    dataset.records_by_hour = hours.tolist()
    dataset.first_day, dataset.last_day = min(extremes).date(), max(extremes).date()
    dataset.bounds = _bulk_bounds(*np.concatenate(points).T)


def _bulk_bounds(longitudes: np.ndarray, latitudes: np.ndarray) -> list[float]:
    south, north = np.quantile(latitudes, BULK_QUANTILES, method="nearest")
    # Counted from 0 to 360, data that straddles the antimeridian is in one piece.
    spans = [np.quantile(values, BULK_QUANTILES, method="nearest") for values in (longitudes, longitudes % 360)]
    west, east = min(spans, key=lambda span: round(span[1] - span[0], 6))
    return [float(edge) for edge in (west, south, east, north)]


def publish_model(project: Project, name: str, source: Path, folder: str) -> SavedModel:
    method = json.loads((source / "model.json").read_text())["type"]
    return SavedModel.create_named(project, name, method=method, **_kept_files(source, folder))


def _kept_files(source: Path, folder: str) -> dict[str, Any]:
    paths = storage.files_in(source)
    return {
        "digest": storage.digest(source),
        "folder": folder,
        "files": storage.store(paths, folder),
        "stored_bytes": sum(path.stat().st_size for path in paths),
    }
