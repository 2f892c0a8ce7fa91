"""Looks for a person outside the records: in uploads, rejected rows, failed jobs' messages and generated data."""

import csv
import threading
from collections.abc import Iterable
from pathlib import Path
from tempfile import mkdtemp

from django.db import transaction
from django.db.models import Q, QuerySet

from apps.accounts.models import Project
from apps.catalog import storage
from apps.catalog.models import Dataset, Upload
from apps.core.scratch import scratch_folder
from apps.jobs.computing import JobFailed, Listener, compute, make_request
from apps.jobs.forgetting import SHORTEST_ID_IN_NAMES, is_in
from apps.jobs.limits import Allowance
from apps.jobs.models import Job
from apps.jobs.registry import all_kinds
from ml.spreadsheets import protect
from ml.synthesis.provenance import Provenance

IMPORT = "import-traces"
REJECTED_FILE = "rejected.csv"
LONGEST_NUMBER_IN_MESSAGES = 9  # digits of a line's number or a count


def is_distinctive(person: str) -> bool:
    """Whether a text that has the id can only mean the person, as “line 2” and “line 10234” do not."""
    return len(person) > LONGEST_NUMBER_IN_MESSAGES if person.isdecimal() else len(person) >= SHORTEST_ID_IN_NAMES


def upload_has(upload: Upload, person: str) -> bool | None:
    """None if some of it cannot be read. The search is a process like a job's, so a bad file cannot hurt the worker."""
    if any(_names(name, person) for name in upload.files):
        return True
    kind, tried = all_kinds()[IMPORT], Job.objects.filter(kind=IMPORT, links__asset=upload).first()
    with scratch_folder("search") as scratch:
        parameters = tried.parameters if tried else {}
        request = make_request(kind, "ml.traces.reading.searching:search", parameters, {"file": upload}, scratch)
        request["arguments"] = {"person": person, "anywhere": is_distinctive(person)}
        try:
            result = compute(Listener(), request, scratch, threading.Event(), Allowance.of())
        except JobFailed:
            return None
    return True if result["found"] else False if result["whole"] else None


def imports_naming(project: Project, person: str) -> list[int]:
    """The jobs that rejected a row of the person, or list a file that is named after them."""

    imports = project.jobs.filter(kind=IMPORT, state=Job.State.SUCCEEDED, cleared="")
    found = []
    for pk in imports.values_list("pk", flat=True):
        with transaction.atomic():  # the lock keeps its files from a deletion, and the rollback frees it
            found += [pk for job in imports.select_for_update(no_key=True).filter(pk=pk) if _import_names(job, person)]
            transaction.set_rollback(True)
    return found


def _import_names(job: Job, person: str) -> bool:
    if any(_names(name, person) for name in [*job.report["files"], *job.report["passed_over"]]):
        return True
    if not job.metrics["rows_rejected"]:
        return False
    with scratch_folder("search") as scratch:
        storage.fetch(job.folder, [REJECTED_FILE], scratch)
        with (scratch / REJECTED_FILE).open(encoding="utf-8", newline="") as file:
            return protect(person) in (row["person"] for row in csv.DictReader(file))


def unfinished(project: Project) -> QuerySet[Job]:
    """The jobs that have no result, but whose message and log may quote what they read."""
    return project.jobs.filter(state__in=[Job.State.FAILED, Job.State.CANCELLED])


def jobs_quoting(project: Project, person: str) -> list[Job]:
    """The unfinished jobs that have the id in their message or log, where that is all there is to go by.

    It is proof if the id is distinctive. Otherwise it counts, as a doubt, only where the job's input is gone.
    """
    jobs = unfinished(project).filter(Q(error__contains=person) | Q(events__data__message__icontains=person))
    if not is_distinctive(person):
        jobs = jobs.filter(links__asset__deleted__isnull=False)

    def texts(job: Job) -> list[str]:
        return [job.error, *(event.data["message"] for event in job.events.filter(data__type="log"))]

    return [job for job in jobs.distinct().order_by("pk") if any(is_in(person, text) for text in texts(job))]


def provenances(datasets: Iterable[Dataset], scratch: Path) -> dict[Dataset, Provenance]:
    """Of those that were generated."""

    def read(dataset: Dataset) -> Provenance | None:
        storage.fetch(dataset.folder, dataset.files, folder := Path(mkdtemp(dir=scratch)))
        return Provenance.read(folder)

    return {each: found for each in datasets if (found := read(each))}


def _names(name: str, person: str) -> bool:
    return len(person) >= SHORTEST_ID_IN_NAMES and is_in(person, name)
