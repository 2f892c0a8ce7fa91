"""Brings an asset out of storage onto this machine's disk, for a job to read."""

import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from django.core.files.storage import FileSystemStorage, default_storage

from apps.catalog import storage
from apps.catalog.cache import cached
from apps.catalog.models import Asset, Dataset, Delivery, Upload
from ml.traces import parts
from ml.traces.records import RECORDS_FILE, write_description


def stage(asset: Asset, scratch: Path, with_records: bool = True) -> Path:
    """The asset's local path, to be read only. An upload on this disk is read where it lies."""
    if asset.type == Dataset.TYPE:
        return _stage_dataset(Dataset.of(asset), scratch) if with_records else Path(tempfile.mkdtemp(dir=scratch))
    if asset.type != Upload.TYPE:
        return cached(asset.digest, partial(storage.fetch, asset.folder, asset.files), scratch)
    folder = _local(asset.folder, asset.files, f"{asset.digest}.{asset.pk}", scratch)  # its digest leaves out names
    return folder / asset.files[0] if len(asset.files) == 1 and "/" not in asset.files[0] else folder


def delivery_files(deliveries: Iterable[Delivery], scratch: Path) -> list[Path]:
    return [_local(each.folder, [RECORDS_FILE], f"{each.digest}.part", scratch) / RECORDS_FILE for each in deliveries]


def _stage_dataset(dataset: Dataset, scratch: Path) -> Path:
    deliveries, since = dataset.held_deliveries(), dataset.since

    def combine(folder: Path) -> None:
        needed = (each for each in deliveries if not since or any(day >= since for day in each.dates))
        files = delivery_files(needed, scratch)
        parts.write_tables(folder, parts.combine(files, dataset.timezone, since), *dataset.timezone_and_origin)

    if len(deliveries) == 1 and not since:
        write_description(folder := Path(tempfile.mkdtemp(dir=scratch)), *dataset.timezone_and_origin)
        (folder / RECORDS_FILE).symlink_to(delivery_files(deliveries, scratch)[0])
    else:
        folder = cached(f"{dataset.digest}.{since or 'all'}", combine, scratch)
    storage.fetch(dataset.folder, dataset.files, folder)
    return folder


def _local(folder: str, names: list[str], key: str, scratch: Path) -> Path:
    if isinstance(default_storage, FileSystemStorage):
        return Path(default_storage.path(folder))
    return cached(key, partial(storage.fetch, folder, names), scratch)
