"""Brings an asset out of PostGIS or storage onto this machine's disk, for a job to read."""

import shutil
import tempfile
from pathlib import Path

from django.conf import settings
from django.core.files.storage import FileSystemStorage, default_storage

from apps.catalog import records, storage
from apps.catalog.models import Asset, Dataset, Upload


def stage(asset: Asset, scratch: Path) -> Path:
    """The asset's local path, to be read only. An upload on this disk is read where it lies; the rest is cached."""
    if asset.type != Upload.TYPE:
        return _cached(asset, asset.digest, scratch)
    if isinstance(default_storage, FileSystemStorage):
        folder = Path(default_storage.path(asset.folder))
    else:
        folder = _cached(asset, f"{asset.digest}.{asset.pk}", scratch)  # its digest leaves out the files' names
    return folder / asset.files[0] if len(asset.files) == 1 and "/" not in asset.files[0] else folder


def _cached(asset: Asset, key: str, scratch: Path) -> Path:
    cached: Path = settings.HOME / "cache" / key
    if cached.exists():
        return cached
    partial = Path(tempfile.mkdtemp(dir=scratch))
    if asset.type == Dataset.TYPE:
        records.export(Dataset.objects.get(pk=asset.pk), partial)
    storage.fetch(asset.folder, asset.files, partial)
    cached.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        partial.rename(cached)
    except OSError:  # another job cached the same asset meanwhile
        return partial
    return cached


def purge_cache() -> None:
    """Remove this machine's copies of what has been deleted, or has changed by an erasure."""
    cached = list((settings.HOME / "cache").glob("*"))
    assets = Asset.objects.filter(deleted=None, digest__in=[path.stem for path in cached])
    in_use = {key for digest, pk in assets.values_list("digest", "pk") for key in (digest, f"{digest}.{pk}")}
    for path in cached:
        if path.name not in in_use:
            shutil.rmtree(path, ignore_errors=True)
