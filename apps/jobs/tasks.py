"""Celery's tasks. A message holds only a row's id, and is acknowledged early: the row decides what runs."""

from celery import shared_task

from apps.jobs import sweeper
from apps.jobs.models import Job


@shared_task(name="jobs.run")
def run(job_id: int) -> None:
    from apps.jobs.runner import execute  # brings in pandas and Arrow, which beat and the sweeper never need

    execute(job_id)


@shared_task(name="jobs.erase")
def erase(erasure_id: int) -> None:
    from apps.jobs import erasing

    erasing.erase(erasure_id)


@shared_task(name="jobs.sweep")
def sweep() -> None:
    sweeper.recover(Job.objects.all())
    sweeper.tidy()
