"""Removes a person's id from CSV files, names and logs. A data set may be named after its file, and so its person."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

from django.db.models import Q, QuerySet

from apps.accounts.log import subject_of
from apps.accounts.models import LogEntry
from apps.catalog.models import NAME_LENGTH, Asset, Upload
from apps.jobs import guards
from apps.jobs.models import Erasure, Job
from ml.spreadsheets import protect

ERASED = "(erased)"
MIN_DISTINCTIVE_LENGTH = 5  # “Week 7” is not about the person 7
MAX_AMBIGUOUS_DIGITS = 9  # digits of a line's number, a count or a date

csv.field_size_limit(2**31 - 1)  # a rejected cell may be as long as its line


def forget_in_csv(path: Path, person: str, *, owner: str, change: Callable[[str, dict[str, str]], str]) -> None:
    """Drop the rows whose `owner` column holds the person, and `change` each other cell, given its column and row."""
    escaped_id, original = protect(person), path.rename(path.with_suffix(".whole"))
    with original.open(encoding="utf-8", newline="") as source, path.open("w", encoding="utf-8", newline="") as target:
        reader = csv.DictReader(source)
        writer = csv.DictWriter(target, reader.fieldnames or [])
        writer.writeheader()
        writer.writerows(
            {column: change(column, row) for column in row} for row in reader if row.get(owner) != escaped_id
        )
    original.unlink()


def redact_text(person: str, name: str, replacement: str = ERASED) -> str:
    """Replace the id wherever it stands as a whole word."""
    return re.sub(rf"(?<![^\W_]){re.escape(person)}(?![^\W_])", replacement, name)


def is_distinctive(person: str) -> bool:
    """Whether the id is long enough that a text with it must mean the person, unlike “line 2” or “Vendor 20240101”."""
    return len(person) > MAX_AMBIGUOUS_DIGITS if person.isdecimal() else len(person) >= MIN_DISTINCTIVE_LENGTH


def mentions(person: str, text: str) -> bool:
    return redact_text(person, text, "") != text


def redact(erasure: Erasure) -> None:
    """Redact a distinctive id in the whole project, and any other only in what the erasure covers."""
    person, project, replacement = erasure.person, erasure.project, f"erased-{erasure.pk}"
    if len(person) < MIN_DISTINCTIVE_LENGTH:
        return
    assets, jobs, earlier = project.assets.defer("files"), project.jobs.defer("files"), project.erasures.all()
    if not is_distinctive(person):
        jobs = jobs.filter(links__asset__erasures=erasure).distinct()
        assets = assets.filter(Q(erasures=erasure) | Q(type=Upload.TYPE, links__job__in=jobs)).distinct()
        earlier = earlier.filter(assets__erasures=erasure).distinct()
    with guards.lock_projects(project):  # no deletion runs meanwhile, which locks these rows in another order
        renamed = _redact_assets(assets.exclude(pk__in=erasure.left.all()), person, replacement)
        _redact_jobs(jobs, person)
        for other in earlier.filter(receipt__icontains=person).exclude(ended=None):
            other.receipt = [redact_text(person, line) for line in other.receipt]
            other.save(update_fields=["receipt"])
        _redact_log(erasure, assets, jobs)
    erasure.receipt = [redact_text(person, line, replacement) for line in erasure.receipt]
    erasure.receipt += [f"Took the id out of the name or description of “{asset}”." for asset in renamed]


def _redact_assets(assets: QuerySet[Asset], person: str, replacement: str) -> list[Asset]:
    renamed = []
    for asset in assets.filter(Q(name__contains=person) | Q(description__contains=person)).order_by("pk"):
        texts = [redact_text(person, text, replacement) for text in (asset.name, asset.description)]
        if texts != [asset.name, asset.description]:
            asset.name, asset.description = texts[0][:NAME_LENGTH], texts[1]
            asset.save(update_fields=["name", "description"])
            renamed.append(asset)
    return renamed


def _redact_jobs(jobs: QuerySet[Job], person: str) -> None:
    named = jobs.filter(Q(name__contains=person) | Q(cleared__contains=person))
    for job in named.exclude(state__in=Job.ACTIVE).order_by("pk"):
        job.name, job.cleared = redact_text(person, job.name)[:NAME_LENGTH], redact_text(person, job.cleared)
        job.save(update_fields=["name", "cleared"])


def _redact_log(erasure: Erasure, assets: QuerySet[Asset], jobs: QuerySet[Job]) -> None:
    """Redact the names in log entries, also in the projects that these assets were moved from."""
    entries = LogEntry.objects.filter(name__contains=erasure.person).exclude(action__in=LogEntry.OF_MEMBERS)
    if not entries.exists():
        return
    in_scope = Q(subject__in=[subject_of(row) for row in (*assets, *jobs)])
    if is_distinctive(erasure.person):  # also of what was deleted without a trace
        in_scope |= Q(subject__in=erasure.project.log.values("subject"))
    for entry in entries.filter(in_scope):
        entry.name = redact_text(erasure.person, entry.name)
        entry.save(update_fields=["name"])
