"""Takes a person's id out of names, since a data set is named after its file, and that perhaps after its person."""

from collections.abc import Iterator

from django.db.models import Q

from apps.accounts.log import subject_of
from apps.accounts.models import LogEntry, Project
from apps.catalog.models import NAME_LENGTH
from apps.jobs.forgetting import SHORTEST_ID_IN_NAMES, hidden
from apps.jobs.models import Erasure, Job


def redact_names(erasure: Erasure) -> Iterator[str]:
    """Of the project's assets, and wherever jobs and receipts repeat them."""
    person, project = erasure.person, erasure.project
    if len(person) < SHORTEST_ID_IN_NAMES:
        return
    named = project.assets.filter(Q(name__contains=person) | Q(description__contains=person))
    for asset in named.exclude(pk__in=erasure.left.all()).order_by("pk"):
        texts = [hidden(person, text, f"erased-{erasure.pk}") for text in (asset.name, asset.description)]
        if texts != [asset.name, asset.description]:
            asset.name, asset.description = texts[0][:NAME_LENGTH], texts[1]
            asset.save(update_fields=["name", "description"])
            yield f"Took the id out of the name or description of “{asset}”."
    for job in project.jobs.exclude(state__in=Job.ACTIVE).filter(
        Q(name__contains=person) | Q(cleared__contains=person)
    ):
        job.name, job.cleared = hidden(person, job.name)[:NAME_LENGTH], hidden(person, job.cleared)
        job.save(update_fields=["name", "cleared"])
    for earlier in project.erasures.filter(receipt__icontains=person).exclude(ended=None):
        earlier.receipt = [hidden(person, line) for line in earlier.receipt]
        earlier.save(update_fields=["receipt"])


def redact_log(project: Project, person: str) -> None:
    """Also the logs of the projects that its assets were moved from. Who did what to which number stays."""
    entries = LogEntry.objects.filter(name__contains=person).exclude(action__in=LogEntry.OF_MEMBERS)
    if len(person) < SHORTEST_ID_IN_NAMES or not entries.exists():
        return
    ours = [subject_of(row) for rows in (project.assets, project.jobs) for row in rows.defer("files")]
    for entry in entries.filter(Q(subject__in=ours) | Q(subject__in=project.log.values("subject"))):
        entry.name = hidden(person, entry.name)
        entry.save(update_fields=["name"])
