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
    written, whole = protect(person), path.rename(path.with_suffix(".whole"))
    with whole.open(encoding="utf-8", newline="") as source, path.open("w", encoding="utf-8", newline="") as target:
        reader = csv.DictReader(source)
        writer = csv.DictWriter(target, reader.fieldnames or [])
        writer.writeheader()
        writer.writerows({column: change(column, row) for column in row} for row in reader if row.get(owner) != written)
    whole.unlink()


def redact_text(person: str, name: str, instead: str = ERASED) -> str:
    """A name, such as a file's, without the id where it stands as a word of its own."""
    return re.sub(rf"(?<![^\W_]){re.escape(person)}(?![^\W_])", instead, name)


def is_distinctive(person: str) -> bool:
    """Whether a text that has a known person's id can only mean them, as “line 2” and “Vendor 20240101” do not."""
    return len(person) > MAX_AMBIGUOUS_DIGITS if person.isdecimal() else len(person) >= MIN_DISTINCTIVE_LENGTH


def mentions(person: str, text: str) -> bool:
    return redact_text(person, text, "") != text


def redact(erasure: Erasure) -> None:
    """In the whole project for a distinctive id. Another, such as 20240101, goes only from what the erasure covers."""
    person, project, instead = erasure.person, erasure.project, f"erased-{erasure.pk}"
    if len(person) < MIN_DISTINCTIVE_LENGTH:
        return
    assets, jobs, earlier = project.assets.defer("files"), project.jobs.defer("files"), project.erasures.all()
    if not is_distinctive(person):
        jobs = jobs.filter(links__asset__erasures=erasure).distinct()
        assets = assets.filter(Q(erasures=erasure) | Q(type=Upload.TYPE, links__job__in=jobs)).distinct()
        earlier = earlier.filter(assets__erasures=erasure).distinct()
    with guards.lock_projects(project):  # no deletion runs meanwhile, which locks these rows in another order
        renamed = _redact_assets(assets.exclude(pk__in=erasure.left.all()), person, instead)
        _redact_jobs(jobs, person)
        for other in earlier.filter(receipt__icontains=person).exclude(ended=None):
            other.receipt = [redact_text(person, line) for line in other.receipt]
            other.save(update_fields=["receipt"])
        _redact_log(erasure, assets, jobs)
    erasure.receipt = [redact_text(person, line, instead) for line in erasure.receipt]
    erasure.receipt += [f"Took the id out of the name or description of “{asset}”." for asset in renamed]


def _redact_assets(assets: QuerySet[Asset], person: str, instead: str) -> list[Asset]:
    renamed = []
    for asset in assets.filter(Q(name__contains=person) | Q(description__contains=person)).order_by("pk"):
        texts = [redact_text(person, text, instead) for text in (asset.name, asset.description)]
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
    """Also the logs of the projects that these were moved from. Who did what to which number stays."""
    entries = LogEntry.objects.filter(name__contains=erasure.person).exclude(action__in=LogEntry.OF_MEMBERS)
    if not entries.exists():
        return
    ours = Q(subject__in=[subject_of(row) for row in (*assets, *jobs)])
    if is_distinctive(erasure.person):  # also of what was deleted without a trace
        ours |= Q(subject__in=erasure.project.log.values("subject"))
    for entry in entries.filter(ours):
        entry.name = redact_text(erasure.person, entry.name)
        entry.save(update_fields=["name"])
