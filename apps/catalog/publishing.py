"""Turns the folder that a job wrote into an asset. The caller holds the transaction."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from apps.accounts.models import Project
from apps.catalog import storage, versions
from apps.catalog.models import Asset, Dataset, SavedModel, ZoneSet
from apps.catalog.zones import publish_zones
from ml.progress import ProgressCallback, silent
from ml.traces import provenance
from ml.traces.records import read_description


def publish(
    type: type[Asset],
    project: Project,
    name: str,
    source: Path,
    folder: str,
    progress: ProgressCallback = silent,
    file_names: Sequence[str] = (),
) -> Asset:
    """Publish `source`, which may come from uploaded files. Files that the asset keeps go to `folder` in storage."""
    if type is Dataset:
        return publish_dataset(project, name, source, folder, progress, file_names)
    if type is ZoneSet:
        return publish_zones(project, name, source, **_store_files(source, folder))
    return publish_model(project, name, source, folder)


def publish_dataset(
    project: Project,
    name: str,
    source: Path,
    folder: str = "",
    progress: ProgressCallback = silent,
    file_names: Sequence[str] = (),
) -> Dataset:
    timezone, origin = read_description(source)
    dataset = Dataset.create_named(project, name, timezone=timezone, origin=origin)
    keep_provenance(dataset, source, folder := folder or storage.new_folder())
    versions.first(dataset, source, folder, file_names, progress)
    return dataset


def keep_provenance(dataset: Dataset, source: Path, folder: str) -> None:
    """A generated data set's private files go to `folder` in storage. No route serves a data set's files."""
    if paths := [path for path in storage.files_in(source) if path.name in provenance.FILES]:
        dataset.folder, dataset.files = folder, storage.store(paths, folder)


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
