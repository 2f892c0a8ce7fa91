"""Mends what a dead worker or a lost message leaves behind."""

from contextlib import suppress
from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Now

from apps.catalog import storage
from apps.catalog.models import Upload
from apps.jobs import states
from apps.jobs.models import Job

SILENCE = timedelta(seconds=30)
MAX_ATTEMPTS = 3
UNUSED_UPLOAD_LIFE = timedelta(days=1)


def recover(jobs: QuerySet[Job]) -> None:
    silent = jobs.filter(heartbeat__lt=Now() - SILENCE).order_by("pk")
    for job in silent.filter(state=Job.State.RUNNING):
        attempt = states.Attempt(job.pk, job.attempt)
        with suppress(states.Superseded):
            if job.attempt >= MAX_ATTEMPTS:
                attempt.fail(f"The job lost its worker {job.attempt} times, so it was not started again.")
            else:
                attempt.log("The worker stopped answering. The job starts again from the beginning.")
                attempt.requeue()
                states.send(job)
    for job in silent.filter(state=Job.State.QUEUED):
        if jobs.filter(pk=job.pk, state=Job.State.QUEUED).update(heartbeat=Now()):
            states.send(job)


def discard_unused_uploads() -> None:
    """A file that gave no data set is kept for a day, so that it can be tried again with other settings."""
    old = Upload.objects.filter(created__lt=Now() - UNUSED_UPLOAD_LIFE)
    for upload in old.exclude(links__job__state__in=[*Job.ACTIVE, Job.State.SUCCEEDED]):
        storage.delete(upload.folder)
        upload.delete()
