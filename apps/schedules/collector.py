"""Copies what is new in an inbox into an upload, and starts the step that waits for it."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from uuid import uuid4

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import OperationalError, connection
from django.db.models import F
from django.utils import timezone

from apps.accounts.models import Project
from apps.catalog import uploads
from apps.catalog.models import Dataset, Upload
from apps.core.formatting import counted
from apps.core.scratch import scratch_folder
from apps.jobs import guards
from apps.jobs.deletion import release_uploads
from apps.jobs.models import Job
from apps.schedules import overdue, transitions
from apps.schedules.locations import Entry, Unreadable
from apps.schedules.models import Inbox, Run, TakenFile
from apps.schedules.steps import INBOX, Step
from ml.traces.importing.readers.paths import SUFFIXES

MAX_TRIES = 3
MAX_WAIT = timedelta(minutes=5)  # for a delivery that is still being written

logger = logging.getLogger(__name__)


@dataclass
class Batch:
    """The new files for one input."""

    inbox: Inbox
    files: list[uploads.FileSlice] = field(default_factory=list)
    digests: list[tuple[str, str]] = field(default_factory=list)  # of each file's listing and content
    unsettled: int = 0
    surplus: int = 0
    empty: int = 0
    repeated: int = 0

    def notes(self) -> Iterator[str]:
        if self.unsettled:
            yield f"Left for a later run, as still being written: {counted(self.unsettled, 'file')}."
        if self.surplus:
            yield f"Left for a later run, as more than one upload may hold: {counted(self.surplus, 'file')}."
        if self.empty:
            yield f"Left for a later run, as empty: {counted(self.empty, 'file')}."
        if self.repeated:
            yield f"Passed over, as delivered again with no change: {counted(self.repeated, 'file')}."


def collect(run_id: int) -> None:
    waiting = Run.objects.filter(pk=run_id, state=Run.State.RUNNING, errand_due__isnull=False)
    if not (project := Project.objects.filter(schedules__runs__in=waiting).first()):
        return
    with _collector_lock(project) as is_locked:
        if not (is_locked and waiting.update(errand_tries=F("errand_tries") + 1) and (run := waiting.first())):
            return
        batches: dict[str, Batch] = {}
        saved: dict[str, Upload] = {}
        problem = ""
        try:
            if run.errand_tries > MAX_TRIES:
                raise ValidationError(f"The worker that read the inbox was lost {MAX_TRIES} times.")
            # The copies that failed imports left are about to be made again.
            release_uploads(
                Upload.objects.filter(links__job__scheduled_steps__run__schedule=run.schedule), even_unused=True
            )
            with scratch_folder("inbox") as scratch:
                batches = _gather(project, run.chain[run.started.count()], scratch)
                for role, batch in batches.items() if all(batch.files for batch in batches.values()) else ():
                    saved[role] = _save(project, batch)
        except ValidationError as error:
            problem = error.messages[0]
        except OperationalError:  # the database is down, and the task will be sent again
            raise
        except Exception as error:
            logger.exception("Run %s could not collect its files", run_id)
            problem = f"Its files could not be stored: {getattr(error, 'strerror', '') or type(error).__name__}."
        with guards.lock_projects(project):
            if run := waiting.first():  # unless it was cancelled or deleted meanwhile
                _continue_run(run, batches, saved, problem)
        release_uploads(
            Upload.objects.filter(pk__in=[upload.pk for upload in saved.values()], links=None), even_unused=True
        )


def _continue_run(run: Run, batches: dict[str, Batch], saved: dict[str, Upload], problem: str) -> None:
    is_arriving = any(batch.unsettled and not batch.files for batch in batches.values())
    if is_arriving and not problem and timezone.now() - run.created < MAX_WAIT:
        return transitions.wait_for_files(run)  # a skip would leave them for a week
    for batch in batches.values():
        for note in batch.notes():
            run.add_note(note)
    if problem:
        transitions.fail_to_start(run, problem)
    elif empty := next((batch for batch in batches.values() if not batch.files), None):
        _check_overdue(run)
        transitions.end(run, Run.State.SKIPPED, f"Nothing was new in the inbox “{empty.inbox}”.")
    else:
        transitions.start_step(run, saved)


def _check_overdue(run: Run) -> None:
    step = run.chain[run.started.count()]
    for spec, *source in step.sources():
        with suppress(ValidationError):  # the data set is gone, which the next run with a file reports
            if spec.grows and (asset := transitions.find_input(run, step, spec, *source)):
                overdue.check(run, Dataset.of(asset))


def _gather(project: Project, step: Step, scratch: Path) -> dict[str, Batch]:
    # A file whose import failed or was cancelled is new again.
    taken = project.taken_files.filter(upload__links__job__state__in=[*Job.ACTIVE, Job.State.SUCCEEDED])
    rows = list(taken.values_list("listing", "content", "upload"))
    listings, contents = {row[0] for row in rows}, {row[1]: row[2] for row in rows}
    batches = {}
    for spec, source_type, source_id in step.sources():
        if source_type != INBOX:
            continue
        if not (inbox := project.inboxes.filter(pk=int(source_id)).first()):
            raise ValidationError("Its inbox is no longer allowed for this project. Edit the schedule.")
        pattern = step.patterns.get(spec.name, "")
        try:
            batches[spec.name] = batch = _copy_new(inbox, pattern, listings, contents, scratch)
        except Unreadable as error:
            raise ValidationError(f"The inbox “{inbox}” could not be read. {error}.") from error
        listings |= {listing for listing, _ in batch.digests}
    return batches


def _copy_new(inbox: Inbox, pattern: str, listings: set[str], contents: dict[str, int], scratch: Path) -> Batch:
    """Copy new files, the oldest first, up to one upload's limits. Empty files are taken only along with others."""
    batch, location, bytes_left = Batch(inbox), inbox.open_location(), settings.MAX_UPLOAD_BYTES
    new = [entry for entry in location.entries() if entry.digest not in listings and _is_wanted(entry, pattern)]
    for entry in sorted(new, key=lambda entry: (not entry.size, entry.modified, entry.name)):
        if not entry.is_settled:
            batch.unsettled += 1
            continue
        if batch.surplus or entry.size > bytes_left or len(batch.files) == uploads.max_files():
            if not batch.files:
                raise ValidationError(f"A file in the inbox “{inbox}” is too large. {uploads.size_limit_message()}")
            batch.surplus += 1
            continue
        with (path := scratch / uuid4().hex).open("w+b") as copy:
            is_whole = location.copy(entry, copy)
            copy.seek(0)
            content = hashlib.sha256(os.fsencode(entry.name) + hashlib.file_digest(copy, "sha256").digest()).hexdigest()
        if is_whole and (content not in contents or not entry.size):  # each empty delivery gets its warning
            batch.files.append(uploads.FileSlice(entry.name, path, entry.size))
            batch.digests.append((entry.digest, content))
            bytes_left -= entry.size
            continue
        path.unlink()
        if is_whole:  # only touched, or delivered again
            batch.repeated += 1
            inbox.project.taken_files.create(upload_id=contents[content], listing=entry.digest, content=content)
        else:
            batch.unsettled += 1
    if not any(file.size for file in batch.files):
        batch.empty, batch.files, batch.digests = len(batch.files), [], []
    return batch


def _is_wanted(entry: Entry, pattern: str) -> bool:
    if not entry.size and not SUFFIXES.search(entry.name):  # a marker, such as _SUCCESS
        return False
    names = (entry.name, entry.name.rpartition("/")[2])
    return not pattern or any(fnmatchcase(name.lower(), pattern.lower()) for name in names)


def _save(project: Project, batch: Batch) -> Upload:
    try:
        upload = uploads.save_upload(project, *batch.files)
    except ValidationError as error:
        raise ValidationError(re.sub("“.*”", "“…”", error.messages[0])) from error
    # The name outlives the upload, and would be that of its first file.
    upload.name = f"{counted(len(batch.files), 'file')} from {batch.inbox} #{upload.pk}"
    upload.save(update_fields=["name"])
    TakenFile.objects.bulk_create(
        TakenFile(project=project, upload=upload, listing=listing, content=content)
        for listing, content in batch.digests
    )
    return upload


@contextmanager
def _collector_lock(project: Project) -> Iterator[bool]:
    """One collector a project, so that no file is taken twice. A killed worker's lock goes with its connection."""
    lock = "(hashtextextended('schedules.collect', %s))"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_try_advisory_lock{lock}", [project.pk])
        [(is_locked,)] = cursor.fetchall()
        cursor.execute("SET idle_session_timeout = '1h'")  # a frozen worker's lock is freed after this long
        try:
            yield is_locked
        finally:
            cursor.execute("RESET idle_session_timeout")
            if is_locked:
                cursor.execute(f"SELECT pg_advisory_unlock{lock}", [project.pk])
