"""Every change to a job's state, each a conditional UPDATE.

    queued --claim--> running --succeed, fail--> succeeded, failed
    running --retry, hand_back--> queued    queued, running --cancel--> cancelled

A claim raises the attempt number, and the runner's every write must match it. So a runner whose job was cancelled or
taken over learns it at its next write, and can change nothing.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asgiref.sync import async_to_sync
from celery import current_app
from channels.layers import get_channel_layer
from django.db import connection, transaction
from django.db.models import F, QuerySet, TextField, Value
from django.db.models.functions import Coalesce, Now, NullIf
from kombu.exceptions import OperationalError
from redis import RedisError

from apps.jobs import checkpoints
from apps.jobs.models import Discarded, Event, Job
from apps.jobs.queues import queue_for

MAX_ATTEMPTS = 3

logger = logging.getLogger(__name__)


class Superseded(Exception):
    """The job was cancelled, or given to another runner."""


@dataclass(frozen=True)
class Attempt:
    job_id: int
    number: int

    @property
    def _row(self) -> QuerySet[Job]:
        return Job.objects.filter(pk=self.job_id, attempt=self.number, state=Job.State.RUNNING)

    @property
    def _label(self) -> str:
        return f"mobilityweb job {self.job_id}/{self.number}"

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """A transaction that `break_locks` can find."""
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute("SELECT set_config('application_name', %s, true)", [self._label])
            yield

    def break_locks(self) -> None:
        """End the attempt's transaction, even inside a long statement. It would hold up whoever takes over."""
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE application_name = %s AND datname = current_database()",
                [self._label],
            )

    def beat(self, **fields: Any) -> bool:
        """Show that the runner lives, and say whether the job is still its own."""
        return bool(self._row.update(heartbeat=Now(), **fields))

    def has_succeeded(self) -> bool:
        return Job.objects.filter(pk=self.job_id, attempt=self.number, state=Job.State.SUCCEEDED).exists()

    def hold(self) -> None:
        """Lock the job's row until the caller's transaction ends. Raises Superseded if the attempt has lost it."""
        if not self.beat():
            raise Superseded

    def update(self, **fields: Any) -> None:
        if not _change(self.job_id, self._row, **fields):
            raise Superseded

    def add_event(self, data: dict[str, Any]) -> None:
        with self.atomic():
            self.update(last_event=F("last_event") + 1)
            number = self._row.values_list("last_event", flat=True).get()
            Event.objects.create(job_id=self.job_id, number=number, attempt=self.number, data=data)

    def log(self, message: str) -> None:
        self.add_event({"type": "log", "message": message})

    def keep_checkpoint(self, file: Path) -> None:
        try:
            checkpoints.save(self.job_id, file, self._held())
        except OSError as error:  # a job is worth more than its checkpoint
            self.log(f"A checkpoint could not be stored, and the job goes on without it: {error}")

    def fetch_checkpoints(self, target: Path) -> None:
        for name in checkpoints.fetch(self.job_id, target):
            self.log(f"The checkpoint {name} is no longer in storage, so its work is done again.")

    def succeed(self, **results: Any) -> None:
        device = Coalesce(NullIf("device", Value("")), Value("CPU"), output_field=TextField())  # only others are named
        self.update(state=Job.State.SUCCEEDED, progress=1, device=device, **_ended_fields(), **results)

    def fail(self, error: str) -> None:
        self.update(state=Job.State.FAILED, error=error, **_ended_fields())

    def requeue(self) -> None:
        self.update(state=Job.State.QUEUED, heartbeat=Now(), progress=0, stage="", seconds_left=None)

    def retry(self, cause: str, *, at_once: bool = True) -> None:
        """Queue the job again, unless it has had its tries. If not `at_once`, the sweeper sends it after a while."""
        with self.atomic():
            job = self._abandon()
            if (tries := self.number - job.handed_back) >= MAX_ATTEMPTS:
                return self.fail(f"{cause} The job was interrupted {tries} times, so it was not started again.")
            self._start_again(job, cause)
        if at_once:
            send(job)

    def hand_back(self) -> None:
        """Queue the job again, without counting this try."""
        with self.atomic():
            job = self._abandon()
            self.update(handed_back=F("handed_back") + 1)
            self._start_again(job, "The worker was stopped.")
        send(job)

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self.atomic():
            self.hold()
            yield

    def _abandon(self) -> Job:
        self.hold()
        job = self._row.get()
        _discard_outputs(job)
        return job

    def _start_again(self, job: Job, cause: str) -> None:
        start = "its last checkpoint" if job.checkpoints.exists() else "the beginning"
        self.add_event({"type": "log", "message": f"{cause} The job starts again from {start}.", "restart": True})
        self.requeue()


@transaction.atomic
def claim(job_id: int, worker: str = "") -> Attempt | None:
    """Take the job if it still waits. A message that arrives twice finds it taken."""
    row = Job.objects.filter(pk=job_id)
    started = Coalesce("started", Now())
    start = {"state": Job.State.RUNNING, "attempt": F("attempt") + 1, "started": started, "heartbeat": Now()}
    if not _change(job_id, row.filter(state=Job.State.QUEUED), stage="Starting", device="", worker=worker, **start):
        return None
    return Attempt(job_id, row.values_list("attempt", flat=True).get())


@transaction.atomic
def cancel(job_id: int) -> bool:
    row = Job.objects.filter(pk=job_id)
    if changed := _change(job_id, row.filter(state__in=Job.ACTIVE), state=Job.State.CANCELLED, **_ended_fields()):
        _discard_outputs(row.get())
    return changed


def send(job: Job) -> None:
    job.queue = queue_for(job)
    if Job.objects.filter(pk=job.pk, state=Job.State.QUEUED).update(queue=job.queue, heartbeat=Now()):
        send_task("jobs.run", job.pk, job.queue)


def send_task(name: str, row_id: int, queue: str) -> None:
    """Tell the workers, once they can see the row. If Redis is down or loses the message, the sweeper sends it."""

    def send_now() -> None:
        try:
            current_app.send_task(name, [row_id], queue=queue, retry=False)
        except OperationalError as error:
            logger.warning("Could not send %s for %s: %s", name, row_id, error)

    transaction.on_commit(send_now)


def group_name(job_id: int) -> str:
    return f"job.{job_id}"


def _discard_outputs(job: Job) -> None:
    """Mark the attempt's stored files for removal, since its runner may be dead."""
    Discarded.objects.bulk_create(Discarded(folder=folder) for folder in job.output_folders(job.attempt).values())


def _ended_fields() -> dict[str, Any]:
    return {"ended": Now(), "stage": "", "seconds_left": None}


def _change(job_id: int, row: QuerySet[Job], **fields: Any) -> bool:
    changed = bool(row.update(**fields))
    if changed:
        transaction.on_commit(lambda: _announce(job_id))
        if "ended" in fields:
            transaction.on_commit(lambda: checkpoints.remove(job_id), robust=True)
    return changed


def _announce(job_id: int) -> None:
    try:
        async_to_sync(get_channel_layer().group_send)(group_name(job_id), {"type": "job.changed"})
    except (RedisError, OSError) as error:  # pages also ask by themselves, so they only lag
        logger.warning("Could not announce job %s: %s", job_id, error)
