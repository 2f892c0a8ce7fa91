"""The jobs that a page's query names."""

from collections.abc import Collection

from django.http import Http404

from apps.accounts.models import Project
from apps.dashboard.rendering import listed
from apps.jobs.models import Job

LONGEST_ID = 18  # digits


def asked_jobs(project: Project, texts: Collection[str]) -> list[Job]:
    """One of another project is not found, whoever asks."""
    if not all(text.isdecimal() and len(text) <= LONGEST_ID for text in texts):
        raise Http404
    ids = set(map(int, texts))
    jobs = list(listed(project.jobs.filter(pk__in=ids)))
    if len(jobs) < len(ids):
        raise Http404
    return jobs
