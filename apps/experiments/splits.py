"""What a job was really tested on. Equal settings can hold out different items, and different settings the same."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from apps.core.formatting import counted
from apps.jobs.models import Job

CountsByPerson = dict[str, Mapping[str, Any]]  # by person


class Split(NamedTuple):
    digest: str
    size: str  # in words


def counts_by_person(job: Job) -> CountsByPerson:
    """Empty where the job has not ended, its result is gone, or it never kept any."""
    scoring = job.declaration.scoring
    return {row["person"]: row for row in scoring.held_out.tallies(job)} if scoring and scoring.held_out else {}


def held_out(counts: CountsByPerson) -> set[tuple[str, int, int]]:
    """Two jobs share an entry for each person on whom they were tested alike."""
    return {(person, row["items"], row["fingerprint"]) for person, row in counts.items()}


def size(counts: CountsByPerson, noun: str) -> str:
    return f"{counted(sum(row['items'] for row in counts.values()), noun)} of {counted(len(counts), 'person,people')}"


def split_of(job: Job) -> Split | None:
    return _cached_split(job.pk, job.folder) if job.folder else None


@lru_cache(maxsize=4096)
def _cached_split(job_id: int, folder: str) -> Split | None:
    """`folder` is in the cache's key because an erasure changes it."""
    job = Job.objects.get(pk=job_id)
    scoring, counts = job.declaration.scoring, counts_by_person(job)
    if not (counts and scoring and scoring.held_out):
        return None
    digest = hashlib.sha256(repr(sorted(held_out(counts))).encode()).hexdigest()
    return Split(digest, size(counts, scoring.held_out.noun))
