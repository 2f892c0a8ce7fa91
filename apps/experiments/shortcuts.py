"""The jobs that a page's query names."""

from collections.abc import Collection

from django.http import Http404

from apps.accounts.models import Project
from apps.dashboard.shortcuts import with_related
from apps.jobs.models import Job

MAX_ID_DIGITS = 18  # digits


def get_jobs_or_404(project: Project, texts: Collection[str]) -> list[Job]:
    """The project's jobs with these ids. Another project's job is a 404, even for one of its members."""
    if not all(text.isdecimal() and len(text) <= MAX_ID_DIGITS for text in texts):
        raise Http404
    ids = set(map(int, texts))
    jobs = list(with_related(project.jobs.filter(pk__in=ids)))
    if len(jobs) < len(ids):
        raise Http404
    return jobs
