"""Turns the folder that a job wrote into an asset. The caller holds the transaction."""

import glob
import json
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

from django.db import transaction
from duckdb import DuckDBPyConnection

from apps.accounts.models import Project
from apps.catalog import density, moves, owners, pending_tables, records, storage
from apps.catalog.models import Asset, Dataset, SavedModel, ZoneSet
from apps.catalog.zones import publish_zones
from apps.core.scratch import scratch_folder
from ml.cancelling import on_cancel
from ml.progress import ProgressCallback, between, side_by_side, silent
from ml.traces import provenance
from ml.traces.profile import Profile
from ml.traces.profiling.measure import measure
from ml.traces.records import RECORDS_FILE, open_duckdb, read_description

DUCKDB_MEMORY = "300MB"
DERIVED = (owners.OWNERS, density.CELLS, density.CELLS_WITH_FILLED, moves.MOVES, moves.MOVES_WITH_FILLED)


def publish(
    type: type[Asset], project: Project, name: str, source: Path, folder: str, progress: ProgressCallback = silent
) -> Asset:
    """Publish `source`. Files that the asset keeps go to `folder` in storage."""
    if type is Dataset:
        return publish_dataset(project, name, source, folder, progress)
    if type is ZoneSet:
        return publish_zones(project, name, source, **_store_files(source, folder))
    return publish_model(project, name, source, folder)


def publish_dataset(
    project: Project, name: str, source: Path, folder: str = "", progress: ProgressCallback = silent
) -> Dataset:
    timezone, origin = read_description(source)
    dataset = Dataset.create_named(project, name, timezone=timezone, origin=origin)
    keep_provenance(dataset, source, folder)
    fill_dataset(dataset, source, progress)
    return dataset


def keep_provenance(dataset: Dataset, source: Path, folder: str) -> None:
    """A generated data set's private files go to `folder` in storage. No route serves a data set's files."""
    if paths := [path for path in storage.files_in(source) if path.name in provenance.FILES]:
        dataset.folder, dataset.files = folder, storage.store(paths, folder)


def fill_dataset(dataset: Dataset, source: Path, progress: ProgressCallback = silent) -> None:
    """Give a new or emptied data set the records of this folder, and all that derives from them."""
    with _workspace(source) as (scratch, database), ThreadPoolExecutor(1) as thread:
        # PostgreSQL keeps one core busy with the records, which leaves another for the figures.
        on_measured, on_loaded = side_by_side(2, between(0, 0.8, progress))
        digest = thread.submit(copy_context().run, storage.digest, source)
        statistics = thread.submit(
            copy_context().run, _compute_statistics, dataset, source, scratch, database, on_measured
        )
        loaded = records.load(dataset, source, on_loaded)
        statistics.result()
        derived = _load_derived(dataset, scratch, database)
        dataset.digest, dataset.stored_bytes = digest.result(), pending_tables.publish([loaded, *derived])
    dataset.save()
    records.attach(dataset)


def empty_dataset(dataset: Dataset) -> None:
    """Free the records and all that derives from them."""
    for table in (records.RECORDS, *DERIVED):
        table.drop(dataset)
    _set_profile(dataset, None)
    dataset.venues, dataset.stored_bytes, dataset.density_peaks, dataset.density_peaks_with_filled = 0, 0, [], []
    dataset.save()


def recount_filled() -> None:
    """Recompute the statistics of data sets that counted filled records as observed. No record or digest changes."""
    for dataset in Dataset.objects.filter(filled_records=0, profile__filled_records__gt=0, deleted=None):
        with scratch_folder("recount") as folder, transaction.atomic():
            records.export(dataset, source := folder / "dataset")
            with _workspace(source) as (scratch, database):
                _compute_statistics(dataset, source, scratch, database)
                for table in DERIVED:
                    table.drop(dataset)
                derived = _load_derived(dataset, scratch, database)
                dataset.stored_bytes = records.RECORDS.size(dataset) + pending_tables.publish(derived)
            dataset.save()


@contextmanager
def _workspace(source: Path) -> Iterator[tuple[Path, DuckDBPyConnection]]:
    with (
        tempfile.TemporaryDirectory(dir=source.parent) as name,
        open_duckdb(Path(name), DUCKDB_MEMORY) as database,
        on_cancel(database.interrupt),
    ):
        yield Path(name), database


def _compute_statistics(
    dataset: Dataset, source: Path, scratch: Path, database: DuckDBPyConnection, progress: ProgressCallback = silent
) -> None:
    """Compute the profile, the venue count and the map cells. None of this uses PostgreSQL."""
    _set_profile(dataset, measure(source, scratch, progress=progress))
    database.read_parquet(glob.escape(str(source / RECORDS_FILE)), hive_partitioning=False).create_view("records")
    venues = "SELECT count(DISTINCT venue) FROM records WHERE probability IS NULL"
    [(dataset.venues,)] = database.execute(venues).fetchall()
    dataset.density_peaks = density.count(database)
    if dataset.filled_records:
        dataset.density_peaks_with_filled = density.count(database, include_filled=True)


def _load_derived(dataset: Dataset, scratch: Path, database: DuckDBPyConnection) -> list[pending_tables.PendingTable]:
    loaded = [owners.load(dataset, scratch), density.load(dataset, database), moves.load(dataset, scratch)]
    if dataset.filled_records:
        loaded.append(density.load(dataset, database, include_filled=True))
        loaded.append(moves.load(dataset, scratch, include_filled=True))
    return loaded


def _set_profile(dataset: Dataset, profile: Profile | None) -> None:
    dataset.profile = profile and profile.model_dump(mode="json")
    dataset.records = profile.observed_records if profile else 0
    dataset.filled_records = profile.filled_records if profile else 0
    # Someone with nothing but filled records is still named here, and an erasure must find them.
    dataset.people = (profile.with_filled or profile).owners if profile and profile.owner == "person" else 0
    dataset.first_day = profile.period.first_day if profile else None
    dataset.last_day = profile.period.last_day if profile else None
    dataset.bounds = profile.bounds if profile else []


def publish_model(project: Project, name: str, source: Path, folder: str) -> SavedModel:
    method = json.loads((source / "model.json").read_text())["type"]
    return SavedModel.create_named(project, name, method=method, **_store_files(source, folder))


def _store_files(source: Path, folder: str) -> dict[str, Any]:
    paths = storage.files_in(source)
    return {
        "digest": storage.digest(source),
        "folder": folder,
        "files": storage.store(paths, folder),
        "stored_bytes": sum(path.stat().st_size for path in paths),
    }
