"""The files from which a job's next attempt resumes. They hold personal data, so none outlives its job.

Each is written to a new folder in storage before its row points at it, so a crash leaves the earlier one intact.
"""

import logging
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from uuid import uuid4

from django.core.files.storage import default_storage

from apps.catalog import storage
from apps.jobs.models import Checkpoint, Job

ROOT = "checkpoints"

logger = logging.getLogger(__name__)


def save(job_id: int, file: Path, transaction: AbstractContextManager[None]) -> None:
    """Replace the job's checkpoint of this name. Its row is written inside `transaction`, which may refuse."""
    folder = f"{ROOT}/{job_id}/{uuid4().hex}"
    row = Checkpoint.objects.filter(job=job_id, name=file.name)
    earlier = list(row.values_list("folder", flat=True))
    try:
        storage.store([file], folder)
        with transaction:
            Checkpoint.objects.update_or_create(job_id=job_id, name=file.name, defaults={"folder": folder})
    finally:
        for candidate in [folder, *earlier]:
            if not row.filter(folder=candidate).exists():
                _delete(candidate)


def fetch(job_id: int, target: Path) -> list[str]:
    """Copy the job's checkpoints into this folder. Returns the names of those that storage has lost."""
    missing = []
    for checkpoint in Checkpoint.objects.filter(job=job_id):
        try:
            storage.fetch(checkpoint.folder, [checkpoint.name], target)
        except FileNotFoundError:
            missing.append(checkpoint.name)
    return missing


def remove(job_id: int) -> None:
    Checkpoint.objects.filter(job=job_id).delete()
    _delete(f"{ROOT}/{job_id}")


def remove_abandoned() -> None:
    """Remove the checkpoints of ended jobs, which a crash or a late save can leave behind."""
    with suppress(FileNotFoundError):
        # Listed first, so that no new job's folder is hit.
        found = {int(name) for name in default_storage.listdir(ROOT)[0] if name.isdecimal()}
        for job_id in found - set(Job.objects.filter(state__in=Job.ACTIVE).values_list("pk", flat=True)):
            remove(job_id)


def _delete(folder: str) -> None:
    try:
        storage.delete(folder)
    except OSError as error:  # the sweeper tries again once the job has ended
        logger.warning("Could not remove %s: %s", folder, error)
