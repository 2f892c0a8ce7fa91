"""A job's chain is kept for a while, since every click asks it again."""

from functools import lru_cache

from django.core.files.storage import default_storage

from apps.entropy.models import ExposedTrajectory
from apps.jobs.models import Job
from ml.entropy.inspecting import Inspector
from ml.entropy.stored import CHAIN_FILE, StoredChain


def inspector_of(job: Job, row: ExposedTrajectory) -> Inspector:
    """With the chain that scored this trajectory."""
    return _read(job.folder, row.fold)


@lru_cache(maxsize=2)
def _read(folder: str, fold: int) -> Inspector:
    with default_storage.open(f"{folder}/{CHAIN_FILE}") as file:
        return Inspector(StoredChain.read(file), fold)
