"""Temporary folders on this machine. They hold records, so they are removed even after their process is killed."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from django.conf import settings


@contextmanager
def scratch_folder(name: str) -> Iterator[Path]:
    """A new folder, locked for as long as it is used. The kernel frees the lock of a process that dies."""
    with ExitStack() as stack:
        with _locked(root := _root()):
            stack.enter_context(_locked(folder := Path(mkdtemp(prefix=f"{name}-", dir=root))))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned() -> None:
    with _locked(root := _root()):  # so that no folder is listed after it is made but before it is locked
        folders = list(root.iterdir())
    for folder in folders:
        with suppress(BlockingIOError, FileNotFoundError), _locked(folder, fcntl.LOCK_NB):
            shutil.rmtree(folder, ignore_errors=True)


def _root() -> Path:
    root: Path = settings.HOME / "scratch"
    root.mkdir(mode=0o700, exist_ok=True)
    return root


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
