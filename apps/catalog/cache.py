"""This machine's copies of stored files, up to a bound. A key is a digest, and may go on after a dot."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from apps.catalog.models import Asset, Delivery, Upload


def cached(key: str, fill: Callable[[Path], object], scratch: Path) -> Path:
    """A folder in `scratch` with the key's files. They are hard links, so a job keeps what the cache evicts."""
    entry, folder = _root() / key, Path(tempfile.mkdtemp(dir=scratch))
    with suppress(FileNotFoundError, shutil.Error):
        found = entry.stat().st_ino
        _link(entry, folder)
        if entry.stat().st_ino == found:  # it was not evicted meanwhile
            os.utime(entry)
            return folder
    fill(folder := Path(tempfile.mkdtemp(dir=scratch)))
    _link(folder, new := Path(tempfile.mkdtemp(dir=scratch)))
    with suppress(OSError):  # another job cached the same files meanwhile
        new.rename(entry)
        os.utime(entry)
    _evict()
    return folder


def purge_cache() -> None:
    """Remove the copies of what has been deleted, has changed by an erasure, or has a newer version."""
    entries = list(_root().iterdir())
    digests = [entry.stem for entry in entries]
    assets = Asset.objects.filter(deleted=None, digest__in=digests).values_list("digest", "pk", "type")
    in_use = {f"{digest}.{pk}" if type == Upload.TYPE else digest for digest, pk, type in assets}
    in_use.update(Delivery.objects.filter(digest__in=digests).values_list("digest", flat=True))
    for entry in entries:
        if in_use.isdisjoint({entry.name, entry.stem}):
            _remove(entry)


def _evict() -> None:
    """Those that were used longest ago go first."""
    entries = []
    for entry in _root().iterdir():
        with suppress(FileNotFoundError):
            entries.append((entry.stat().st_mtime, sum(file.stat().st_size for file in entry.rglob("*")), entry))
    total = 0
    for _, size, entry in sorted(entries, reverse=True):
        if total + size > settings.CACHE_BYTES:
            _remove(entry)
        else:
            total += size


def _remove(entry: Path) -> None:
    """Renamed first, so that nobody finds half of its files. The new name is no digest, so a purge ends the work."""
    with suppress(FileNotFoundError):
        shutil.rmtree(entry.rename(entry.with_name(f"removed-{entry.stat().st_ino}")), ignore_errors=True)


def _link(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=os.link, dirs_exist_ok=True)


def _root() -> Path:
    root: Path = settings.HOME / "cache"
    root.mkdir(mode=0o700, exist_ok=True)
    return root
