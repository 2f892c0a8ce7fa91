"""Waits for a job on the command line, and runs it in this process if no worker serves its queue."""

import os
import threading
import time

from django.db import connection
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from apps.catalog.pending_tables import drop_abandoned
from apps.core.formatting import counted, duration
from apps.jobs import states
from apps.jobs.models import Job, Worker
from apps.jobs.queues import queue_for, why_waiting
from apps.jobs.runner import execute, retry_on_outage
from apps.jobs.sweeper import clean_up_home, recover
from mobilityweb.celery import app

POLL_SECONDS = 0.2
LOOK_FOR_WORKERS_SECONDS = 5


def wait_for(job: Job) -> Job:
    """Return the job once it has ended. Ctrl-C cancels it."""
    ended = threading.Event()
    local_runner = threading.Thread(target=_run_locally, args=(job.pk, ended), daemon=True)
    local_runner.start()
    console = Console(stderr=True, highlight=False)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    try:
        with Progress(*columns, console=console, disable=not console.is_terminal, transient=True) as progress:
            bar, last_printed = progress.add_task("", total=1), 0
            while True:
                last_printed = retry_on_outage(_print_restarts, console, job, last_printed)
                if not job.is_active:
                    break
                status = retry_on_outage(why_waiting, job) if job.state == Job.State.QUEUED else job.stage
                progress.update(bar, completed=job.progress, description=status)
                time.sleep(POLL_SECONDS)
                retry_on_outage(job.refresh_from_db)
    except KeyboardInterrupt:
        states.cancel(job.pk)
        job.refresh_from_db()
    ended.set()
    local_runner.join()
    if job.restart_count:
        console.out(f"{job} took {duration(job.elapsed)} in all, with {counted(job.restart_count, 'restart')}.")
    return job


def _print_restarts(console: Console, job: Job, after: int) -> int:
    """Print the restarts after this event number, and return the last event's number."""
    for event in job.events.restarts().filter(number__gt=after, number__lte=job.last_event):
        console.out(event.data["message"])
    return job.last_event


def _run_locally(job_id: int, ended: threading.Event) -> None:
    """Run the job here, by the workers' own path, whenever it waits on a queue that no worker serves."""
    try:
        retry_on_outage(clean_up_home)
        retry_on_outage(_run_if_unserved, job_id)
        while not ended.wait(LOOK_FOR_WORKERS_SECONDS):
            retry_on_outage(_run_if_unserved, job_id)
    finally:
        connection.close()


def _run_if_unserved(job_id: int) -> None:
    recover(job := Job.objects.filter(pk=job_id))
    waiting = job.filter(state=Job.State.QUEUED).first()
    if waiting and (waiting.queue or queue_for(waiting)) not in _served_queues():
        execute(job_id, Worker.name_for("terminal", os.getpid()))
        drop_abandoned()  # of a save that failed, since there may be no sweeper either


def _served_queues() -> set[str]:
    replies = app.control.inspect(timeout=0.5).active_queues() or {}
    return {queue["name"] for queues in replies.values() for queue in queues}
