"""The one path that every job takes: claim, stage, compute, publish."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.db import InterfaceError, OperationalError, connection
from django.db.models.functions import Greatest

from apps.catalog.models import Upload
from apps.core.scratch import scratch_folder
from apps.jobs import ledger
from apps.jobs.child import is_disk_full
from apps.jobs.deletion import release_uploads
from apps.jobs.eta import EtaEstimator
from apps.jobs.executor import OUT_FOLDER, RESUMED_FOLDER, Crashed, JobFailed, Listener, compute, make_request
from apps.jobs.limits import ResourceLimits
from apps.jobs.models import Job
from apps.jobs.results import publish_results
from apps.jobs.states import Attempt, Superseded, claim
from ml.cancelling import CancelScope, cancel_scope
from ml.contract import InputError
from ml.progress import between

HEARTBEAT_SECONDS = 1
OUTAGE_SECONDS = 300
CONNECTION_ERRORS = (OperationalError, InterfaceError)

logger = logging.getLogger(__name__)


def execute(job_id: int, worker: str = "") -> None:
    attempt = claim(job_id, worker)
    if attempt is None:
        return
    eta = EtaEstimator()
    with suppress(Superseded), cancel_scope() as scope:
        try:
            job = Job.objects.get(pk=job_id)
            limits = ResourceLimits.of(**job.limits)
            with _heartbeat(attempt, scope, eta, limits), scratch_folder(f"{job_id}-{attempt.number}") as scratch:
                _run(job, attempt, scratch, scope.cancelled, eta, limits)
        except Superseded:
            raise
        except Exception as error:
            if scope.cancelled.is_set():  # whatever was interrupted fails in its own way
                return
            if not isinstance(error, JobFailed | InputError):
                logger.exception("Job %s failed outside its own process", job_id)
            retry_on_outage(_fail_or_retry, attempt, error)


def _run(
    job: Job, attempt: Attempt, scratch: Path, stop: threading.Event, eta: EtaEstimator, limits: ResourceLimits
) -> None:
    kind, inputs = job.declaration, {link.role: link.read for link in job.inputs}
    request = make_request(kind, kind.entry_point, job.parameters, inputs, scratch)
    attempt.fetch_checkpoints(scratch / RESUMED_FOLDER)
    if job.spends:
        with attempt.atomic():
            ledger.charge(job, attempt.number, scratch / RESUMED_FOLDER)
            attempt.hold()
    computed = 1 - kind.saving_share
    metrics = compute(_Recorder(attempt, eta, computed), request, scratch, stop, limits) if kind.entry_point else {}
    eta.report(computed, time.monotonic())
    retry_on_outage(attempt.update, stage="Saving the result", progress=computed, seconds_left=None)
    # The heartbeat stores this progress, since a write from within the transaction would lock the job's row.
    saving = between(computed, 1, lambda share: eta.report(share, time.monotonic()))
    publish_results(job, attempt, scratch / OUT_FOLDER, metrics, saving)
    release_uploads(Upload.objects.filter(pk__in=[asset.pk for asset in inputs.values()]))


def _fail_or_retry(attempt: Attempt, error: Exception) -> None:
    """Retry only after a fault that may be transient."""
    if isinstance(error, Crashed):
        attempt.retry(str(error))
    elif isinstance(error, JobFailed | InputError):
        attempt.fail(str(error))
    elif is_disk_full(error):
        attempt.fail("A disk was full when the job's data was read or saved. Free some space, and run the job again.")
    elif isinstance(error, (*CONNECTION_ERRORS, ConnectionError)):
        attempt.retry(f"The database or the storage broke off ({str(error).strip()}).", at_once=False)
    else:
        attempt.fail(f"The job's data could not be read or saved: {error}")


def retry_on_outage(write: Callable[..., Any], *arguments: Any, **fields: Any) -> Any:
    """Call `write` again and again while the database restarts. The job's process goes on meanwhile."""
    deadline = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return write(*arguments, **fields)
        except CONNECTION_ERRORS as error:
            if is_disk_full(error) or time.monotonic() > deadline:
                raise
            connection.close()
            time.sleep(HEARTBEAT_SECONDS)


class _Recorder(Listener):
    def __init__(self, attempt: Attempt, eta: EtaEstimator, end: float) -> None:
        self.attempt, self.eta, self.end = attempt, eta, end

    def progress(self, share: float, stage: str) -> None:
        self.eta.report(share * self.end, time.monotonic())
        self.update(progress=self.eta.share, stage=stage)

    def update(self, **fields: Any) -> None:
        retry_on_outage(self.attempt.update, **fields)

    def add_event(self, data: dict[str, Any]) -> None:
        retry_on_outage(self.attempt.add_event, data)

    def keep_checkpoint(self, file: Path) -> None:
        retry_on_outage(self.attempt.keep_checkpoint, file)


@contextmanager
def _heartbeat(attempt: Attempt, scope: CancelScope, eta: EtaEstimator, limits: ResourceLimits) -> Iterator[None]:
    """Beat while the block runs. Once the job is no longer this attempt's, interrupt whatever the block is doing."""
    start, ended = time.monotonic(), threading.Event()

    def is_wanted() -> bool:
        now = time.monotonic()
        if violation := limits.time_violation(now - start):
            with suppress(Superseded):
                attempt.fail(violation)
        return attempt.beat(progress=Greatest("progress", eta.share), seconds_left=eta.seconds_left(now))

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            try:
                if scope.cancelled.is_set() or not (is_wanted() or attempt.has_succeeded()):
                    scope.cancel()
                    attempt.break_locks()
            except CONNECTION_ERRORS as error:
                logger.warning("Job %s missed a heartbeat: %s", attempt.job_id, error)
            finally:
                connection.close()

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
