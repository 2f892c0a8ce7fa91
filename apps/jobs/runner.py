"""The one path that every job takes: claim, stage, compute, publish."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.db import InterfaceError, OperationalError, connection

from apps.catalog.models import Upload
from apps.core.scratch import scratch_folder
from apps.jobs import checkpoints, ledger
from apps.jobs.child import is_disk_full
from apps.jobs.computing import OUT_FOLDER, RESUMED_FOLDER, Crashed, JobFailed, Listener, compute, make_request
from apps.jobs.deleting import release_uploads
from apps.jobs.limits import Allowance
from apps.jobs.models import Job
from apps.jobs.results import publish_results
from apps.jobs.states import Attempt, Superseded, claim
from ml.contract import InputError

HEARTBEAT_SECONDS = 1
OUTAGE_SECONDS = 300
LOST_DATABASE = (OperationalError, InterfaceError)

logger = logging.getLogger(__name__)


def execute(job_id: int, worker: str = "") -> None:
    attempt = claim(job_id, worker)
    if attempt is None:
        return
    with suppress(Superseded), _heartbeat(attempt) as over:
        try:
            with scratch_folder(f"{job_id}-{attempt.number}") as scratch:
                _run(Job.objects.get(pk=job_id), attempt, scratch, over)
        except Superseded:
            raise
        except Exception as error:
            if not isinstance(error, JobFailed | InputError):
                logger.exception("Job %s failed outside its own process", job_id)
            patiently(_end_on, attempt, error)


def _run(job: Job, attempt: Attempt, scratch: Path, over: threading.Event) -> None:
    kind, inputs = job.declaration, {link.role: link.asset for link in job.inputs}
    request = make_request(kind, kind.entry_point, job.parameters, inputs, scratch)
    checkpoints.fetch(attempt, scratch / RESUMED_FOLDER)
    if job.spends:
        with attempt.atomic():
            ledger.charge(job, attempt.number, scratch / RESUMED_FOLDER)
            attempt.hold()
    listener = _Recorder(attempt)
    metrics = compute(listener, request, scratch, over, Allowance.of(**job.limits))
    listener.update(stage="Saving the result", seconds_left=None)
    publish_results(job, attempt, scratch / OUT_FOLDER, metrics)
    release_uploads(Upload.objects.filter(pk__in=[asset.pk for asset in inputs.values()]))


def _end_on(attempt: Attempt, error: Exception) -> None:
    """Another try is worth it only where the fault may pass."""
    if isinstance(error, Crashed):
        attempt.retry(str(error))
    elif isinstance(error, JobFailed | InputError):
        attempt.fail(str(error))
    elif is_disk_full(error):
        attempt.fail("A disk was full when the job's data was read or saved. Free some space, and run the job again.")
    elif isinstance(error, (*LOST_DATABASE, ConnectionError)):
        attempt.retry(f"The database or the storage broke off ({str(error).strip()}).", at_once=False)
    else:
        attempt.fail(f"The job's data could not be read or saved: {error}")


def patiently(write: Callable[..., Any], *arguments: Any, **fields: Any) -> Any:
    """Sit out a restart of the database. Meanwhile the job's process goes on."""
    deadline = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return write(*arguments, **fields)
        except LOST_DATABASE as error:
            if is_disk_full(error) or time.monotonic() > deadline:
                raise
            connection.close()
            time.sleep(HEARTBEAT_SECONDS)


class _Recorder(Listener):
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt

    def update(self, **fields: Any) -> None:
        patiently(self.attempt.update, **fields)

    def add_event(self, data: dict[str, Any]) -> None:
        patiently(self.attempt.add_event, data)

    def keep_checkpoint(self, file: Path) -> None:
        patiently(self.attempt.keep_checkpoint, file)


@contextmanager
def _heartbeat(attempt: Attempt) -> Iterator[threading.Event]:
    """Beat while the block runs. The event is set when the block ends, or the job is no longer this attempt's."""
    over = threading.Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            try:
                if not attempt.beat():
                    over.set()
            except LOST_DATABASE as error:
                logger.warning("Job %s missed a heartbeat: %s", attempt.job_id, error)
            finally:
                connection.close()

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield over
    finally:
        over.set()
        thread.join()
