"""The machines that run jobs, and the queues that they serve."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Count, Min
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse

from apps.accounts.access import get_visible
from apps.accounts.models import Project
from apps.dashboard.rendering import project_page
from apps.jobs import queues
from apps.jobs.models import Job, Worker

WAITING_SHOWN = 30


def workers(request: HttpRequest, project_id: int) -> HttpResponse:
    """Workers serve all projects. Of jobs that the account may not see, it shows only that they take a slot."""
    project = get_visible(request, Project, project_id)
    running = list(Job.objects.filter(state=Job.State.RUNNING).defer("report").order_by("pk"))
    own = set(Job.objects.visible_to(request.user).filter(state=Job.State.RUNNING).values_list("pk", flat=True))
    answering = set(Worker.objects.answering())
    machines: dict[str, list[dict[str, Any]]] = {}
    for worker in sorted(Worker.objects.all(), key=lambda worker: worker not in answering):
        jobs = [job if job.pk in own else None for job in running if job.worker == worker.name]
        row = {"worker": worker, "role": worker.name.partition("@")[0], "answers": worker in answering, "jobs": jobs}
        machines.setdefault(worker.place, []).append(row)
    queued = Job.objects.filter(state=Job.State.QUEUED).order_by()
    counts = queued.values("queue").annotate(jobs=Count("pk"), longest=Now() - Min("created"))
    waiting = {row["queue"]: row for row in counts}
    context = {
        "warnings": queues.warnings(),
        "machines": [
            {"host": place.partition(":")[0], "rows": rows, "latest": rows[0]["worker"]}
            for place, rows in machines.items()
        ],
        "queues": [
            {
                "name": name,
                "purpose": purpose,
                "slots": sum(worker.slots for worker in answering if name in worker.queues),
                "running": sum(job.queue == name for job in running),
                "waiting": waiting.get(name),
            }
            for name, purpose in queues.PURPOSES.items()
        ],
        "waiting": list(_with_reasons(queued.filter(project=project).defer("report").order_by("pk")[:WAITING_SHOWN])),
    }
    return project_page(request, project, "workers", context)


def _with_reasons(jobs: Iterable[Job]) -> Iterator[tuple[Job, str]]:
    """Only the first of each queue is asked why, which costs queries. The others wait for it."""
    firsts: dict[str, Job] = {}
    for job in jobs:
        first = firsts.setdefault(job.queue, job)
        yield job, queues.why_waiting(job) if job is first else f"Behind {first}."
