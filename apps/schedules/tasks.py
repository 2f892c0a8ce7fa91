"""Celery's tasks. As with jobs, a message holds only a row's id, and the row decides what is done."""

from celery import shared_task

from apps.schedules import collector, emails, scheduler


@shared_task(name="schedules.tick")
def tick() -> None:
    scheduler.tick()


@shared_task(name="schedules.collect")
def collect(run_id: int) -> None:
    collector.collect(run_id)


@shared_task(name="schedules.mail")
def mail(run_id: int) -> None:
    emails.send_failure_email(run_id)
