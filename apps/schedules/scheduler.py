"""Fires due schedules and advances runs. It shares a thread with the sweeper, so it never blocks or reads files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import islice, takewhile

from django.core.exceptions import ValidationError
from django.db import OperationalError, transaction
from django.utils import timezone

from apps.accounts.models import Account, Project
from apps.core.formatting import counted
from apps.jobs import states
from apps.schedules import crontab, transitions
from apps.schedules.models import Run, Schedule

LATE = timedelta(minutes=1)
MAX_MISSED_COUNTED = 1000
RESEND = timedelta(seconds=30)

logger = logging.getLogger(__name__)


def tick() -> None:
    # Runs first, so that one which has just ended does not make the next skip.
    for run_id, project_id in Run.objects.filter(state=Run.State.RUNNING).values_list("pk", "schedule__project"):
        with _try_lock(project_id) as is_locked:
            if is_locked and (run := Run.objects.filter(pk=run_id, state=Run.State.RUNNING).first()):
                _advance(run)
    for schedule_id, project_id in Schedule.objects.filter(next_due__lte=timezone.now()).values_list("pk", "project"):
        with _try_lock(project_id) as is_locked:
            if is_locked:
                fire(schedule_id, timezone.now())
    _send_due_tasks()


def fire(schedule_id: int, now: datetime) -> None:
    """Begin one run for all the times that are due. The caller holds the project's lock."""
    schedule = Schedule.objects.filter(pk=schedule_id, next_due__lte=now).first()
    if schedule is None or (due := schedule.next_due) is None:
        return
    schedule.next_due = schedule.due_after(now)
    schedule.save(update_fields=["next_due"])
    if schedule.runs.filter(due=due).exists():  # the machine's clock was set back
        return
    run = Run(schedule=schedule, due=due, account=schedule.owner, steps=schedule.steps, created=now)
    if now - due >= LATE:
        run.add_note(_late_note(schedule, due, now))
    if schedule.runs.filter(state=Run.State.RUNNING).exists():
        transitions.end(run, Run.State.SKIPPED, "The run before it had not ended.")
    else:
        run.save()
        _advance(run)


def run_now(schedule: Schedule, account: Account) -> Run:
    """The caller holds the project's lock."""
    _require_idle(schedule)
    run = schedule.runs.create(account=account, steps=schedule.steps, created=timezone.now())
    _advance(run)
    return run


def try_again(schedule: Schedule, account: Account, run_id: int | None = None) -> Run:
    """Resume this run, or the last that stopped. `run_now` would skip it, since its files are imported already.

    The caller holds the project's lock.
    """
    _require_idle(schedule)
    run_ids = [run_id] if run_id else [run.pk for run in schedule.unfinished]
    if not (earlier := schedule.runs.retriable().filter(pk__in=run_ids).first()):
        raise ValidationError("No such failed or cancelled run is left to try again.")
    _advance(run := transitions.retry(earlier, account))
    return run


def _require_idle(schedule: Schedule) -> None:
    if schedule.runs.filter(state=Run.State.RUNNING).exists():
        raise ValidationError("A run is under way. Wait for it, or cancel it.")


@contextmanager
def _try_lock(project_id: int) -> Iterator[bool]:
    """Take the lock of `guards.lock_projects` if it is free. If not, the next tick tries again."""
    try:
        with transaction.atomic():
            yield bool(Project.objects.select_for_update(no_key=True, skip_locked=True).filter(pk=project_id))
    except OperationalError:
        raise
    except Exception:  # one schedule must not hold up the others
        logger.exception("A schedule of project %s could not be served", project_id)


def _advance(run: Run) -> None:
    try:
        with transaction.atomic():
            transitions.advance(run)
    except OperationalError:  # the database is away, and the next tick goes on from the rows
        raise
    except Exception as error:
        logger.exception("Run %s could not go on", run.pk)
        transitions.end(
            run, Run.State.FAILED, f"The run could not go on, because of an unexpected {type(error).__name__}."
        )


def _late_note(schedule: Schedule, due: datetime, now: datetime) -> str:
    later = takewhile(lambda time: time <= now, crontab.due_times(schedule.cron, schedule.timezone, due))
    missed = len(list(islice(later, MAX_MISSED_COUNTED)))
    note = f"It began late: it was due on {crontab.format_local(due, schedule.timezone)}."
    if missed:
        note += f" It also stands for {'at least ' * (missed == MAX_MISSED_COUNTED)}{counted(missed, 'later time')}."
    return note


@transaction.atomic
def _send_due_tasks() -> None:
    """Send each run's pending task repeatedly until it is done, since a message can be lost or a worker killed."""
    now = timezone.now()
    for run in Run.objects.select_for_update(no_key=True, skip_locked=True).filter(errand_due__lte=now):
        Run.objects.filter(pk=run.pk).update(errand_due=now + RESEND)
        task = "schedules.collect" if run.state == Run.State.RUNNING else "schedules.mail"
        states.send_task(task, run.pk, "io")
