"""Brings an asset out of PostGIS or storage onto this machine's disk, for a job to read."""

import tempfile
from pathlib import Path

from django.conf import settings

from apps.catalog import records, storage
from apps.catalog.models import Asset, Dataset, Upload


def stage(asset: Asset, scratch: Path) -> Path:
    """The asset's local path. Data sets and models are cached by digest; an upload is read once, from `scratch`."""
    cached = settings.HOME / "cache" / asset.digest
    if asset.type != Upload.TYPE and cached.exists():
        return cached
    draft = Path(tempfile.mkdtemp(dir=scratch))
    if asset.type == Dataset.TYPE:
        records.export(Dataset.objects.get(pk=asset.pk), draft)
    else:
        storage.fetch(asset.folder, asset.files, draft)
    if asset.type == Upload.TYPE:
        return draft / asset.files[0]
    cached.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        draft.rename(cached)
    except OSError:  # another job cached the same asset meanwhile
        return draft
    return cached
