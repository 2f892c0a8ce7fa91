"""Takes a person's id out of names, since a data set is named after its file, and that perhaps after its person."""

from django.db.models import Q, QuerySet

from apps.accounts.log import subject_of
from apps.accounts.models import LogEntry
from apps.catalog.models import NAME_LENGTH, Asset, Upload
from apps.jobs import guards
from apps.jobs.forgetting import SHORTEST_ID_IN_NAMES, hidden, is_distinctive
from apps.jobs.models import Erasure, Job


def redact(erasure: Erasure) -> None:
    """In the whole project for a distinctive id. Another, such as 20240101, goes only from what the erasure covers."""
    person, project, instead = erasure.person, erasure.project, f"erased-{erasure.pk}"
    if len(person) < SHORTEST_ID_IN_NAMES:
        return
    assets, jobs, earlier = project.assets.defer("files"), project.jobs.defer("files"), project.erasures.all()
    if not is_distinctive(person):
        jobs = jobs.filter(links__asset__erasures=erasure).distinct()
        assets = assets.filter(Q(erasures=erasure) | Q(type=Upload.TYPE, links__job__in=jobs)).distinct()
        earlier = earlier.filter(assets__erasures=erasure).distinct()
    with guards.changing(project):  # no deletion runs meanwhile, which locks these rows in another order
        renamed = _redact_assets(assets.exclude(pk__in=erasure.left.all()), person, instead)
        _redact_jobs(jobs, person)
        for other in earlier.filter(receipt__icontains=person).exclude(ended=None):
            other.receipt = [hidden(person, line) for line in other.receipt]
            other.save(update_fields=["receipt"])
        _redact_log(erasure, assets, jobs)
    erasure.receipt = [hidden(person, line, instead) for line in erasure.receipt]
    erasure.receipt += [f"Took the id out of the name or description of “{asset}”." for asset in renamed]


def _redact_assets(assets: QuerySet[Asset], person: str, instead: str) -> list[Asset]:
    renamed = []
    for asset in assets.filter(Q(name__contains=person) | Q(description__contains=person)).order_by("pk"):
        texts = [hidden(person, text, instead) for text in (asset.name, asset.description)]
        if texts != [asset.name, asset.description]:
            asset.name, asset.description = texts[0][:NAME_LENGTH], texts[1]
            asset.save(update_fields=["name", "description"])
            renamed.append(asset)
    return renamed


def _redact_jobs(jobs: QuerySet[Job], person: str) -> None:
    named = jobs.filter(Q(name__contains=person) | Q(cleared__contains=person))
    for job in named.exclude(state__in=Job.ACTIVE).order_by("pk"):
        job.name, job.cleared = hidden(person, job.name)[:NAME_LENGTH], hidden(person, job.cleared)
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
        entry.name = hidden(erasure.person, entry.name)
        entry.save(update_fields=["name"])
