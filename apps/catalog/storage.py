"""Folders of files in Django's storage, which need not be a disk that workers share."""

import hashlib
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from uuid import NAMESPACE_OID, uuid4, uuid5

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction

from apps.catalog.models import StorageMark
from ml.cancelling import on_cancel

WRONG_STORAGE_MESSAGE = (
    "This storage is not the one that holds the database's files. All machines need the same MOBILITYWEB_STORAGE_URL. "
    "To move the files, use `mobilityweb backup` and `restore`."
)


def files_in(source: Path) -> list[Path]:
    return sorted(path for path in source.iterdir() if path.is_file())


def digest(source: Path) -> str:
    combined = hashlib.sha256()
    for path in files_in(source):
        with path.open("rb") as file, on_cancel(file.close):
            combined.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()


def store(paths: Iterable[Path], folder: str) -> list[str]:
    names = []
    for path in paths:
        with path.open("rb") as file, on_cancel(file.close):
            default_storage.save(f"{folder}/{path.name}", File(file))
        names.append(path.name)
    return names


def fetch(folder: str, names: Iterable[str], target: Path) -> None:
    for name in names:
        path = target / name
        if "/" in name:
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as copy, on_cancel(copy.close):
            try:
                _download(f"{folder}/{name}", copy)
            except Exception:
                path.unlink()  # or it would pass for the whole file
                raise


def _download(name: str, copy: BinaryIO) -> None:
    if hasattr(default_storage, "download"):  # a bucket, whose `open` fetches the whole file and cannot be interrupted
        default_storage.download(name, copy)
    else:
        with default_storage.open(name) as stored:
            shutil.copyfileobj(stored, copy)


def open_ranges(name: str) -> Any:
    """A stored file, of which only the parts that are read are fetched."""
    return getattr(default_storage, "open_ranges", default_storage.open)(name)


def new_folder(key: str = "") -> str:
    """The same key gives the same folder."""
    return f"results/{(uuid5(NAMESPACE_OID, key) if key else uuid4()).hex}"


def delete(folder: str) -> None:
    if not folder:
        raise ValueError("An empty name would delete all of storage.")
    with suppress(FileNotFoundError):
        folders, names = default_storage.listdir(folder)
        for name in folders:
            delete(f"{folder}/{name}")
        for name in names:
            default_storage.delete(f"{folder}/{name}")
        default_storage.delete(folder)


def storage_problem() -> str:
    """Checks that this is the database's own storage, by a marker file that the first caller writes.

    A worker with storage of its own would publish files that nobody else can read.
    """
    try:
        with transaction.atomic():
            mark, is_new = StorageMark.objects.get_or_create(pk=1)
            if is_new:
                default_storage.save(mark.file, ContentFile(b"This file tells mobilityweb that its files are here.\n"))
        return "" if default_storage.exists(mark.file) else WRONG_STORAGE_MESSAGE
    except OSError as error:
        return f"Cannot reach the storage. Check MOBILITYWEB_STORAGE_URL and the AWS_ variables.\n{error}"
